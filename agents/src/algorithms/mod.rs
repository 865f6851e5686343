//! The built-in agents. They use only the crate's public names, as an outside crate would.

pub mod dqn;
pub mod ppo;
pub mod pqn;
pub mod sac;
#[cfg(test)]
mod stable_baselines_tests;
pub mod td3;
