//! Agents on tiny envs whose right answers are known. One binary, to keep the build short.

mod dqn;
mod grids;
mod ppo;
mod probes;
mod sac;
mod training_mode;
