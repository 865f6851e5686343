//! Agents on tiny envs whose right answers are known. One binary, to keep the build short.

mod branching;
mod checker;
mod critic_only_policies;
mod dqn;
mod extras;
mod grids;
mod hindsight;
mod layering;
mod outside;
mod parts;
mod policies;
mod ppo;
mod pqn;
mod probes;
mod recurrent;
mod round_trips;
mod sac;
mod td3;
mod training_mode;

// For `outside`.
use thorndike_agents::*;
