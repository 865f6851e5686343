//! Reinforcement-learning agents, and the parts that they are made of.
//!
//! An [`Agent`] owns one iteration of learning. It sees the envs only through a [`Collector`], as
//! tensors, and gives a [`Policy`]. A [`Trainer`] puts the two together. Files and logs are the
//! business of the `thorndike` crate.
//!
//! | For | See |
//! |---|---|
//! | The built-in agents' settings | [`dqn::Dqn`], [`ppo::Ppo`], [`sac::Sac`] |
//! | A training loop of your own | [`Trainer`] |
//! | Acting and scoring | [`Policy::player`], [`evaluate`](fn@evaluate) |
//! | An agent of your own | [`AgentConfig`], [`Setup`], [`Collector`], [`Learner`], [`Distribution`] |
//! | A layer of your own | [`network::LayerConfig`] |
//! | Naming either in a file | [`Registry`] |

mod actions;
mod advantage;
mod agent;
mod budget;
mod collect;
mod device;
mod distribution;
pub mod dqn;
mod error;
mod evaluate;
mod figures;
mod footprint;
mod learner;
mod metrics;
pub mod network;
mod off_policy;
pub mod onnx;
mod optimizer;
mod phases;
mod policy;
pub mod ppo;
mod registry;
pub mod sac;
mod schedule;
mod setup;
#[cfg(test)]
mod stable_baselines_tests;
mod standard;
mod state;
mod tensors;
mod trainer;

pub use actions::Greedy;
pub use advantage::generalized_advantages;
pub use agent::{Agent, AgentConfig};
pub use collect::{Actions, Collector, Normalize, Observations, Position, Transitions, Window};
pub use device::Device;
pub use distribution::{Distribution, Likelihood};
pub use error::Error;
pub use evaluate::{Playing, Scores, evaluate, evaluate_player, evaluate_while};
pub use learner::Learner;
pub use metrics::Metrics;
pub use off_policy::{Replay, Target};
pub use optimizer::{AdamSettings, OptimizerConfig, RmsPropSettings, SgdSettings};
pub use phases::Phases;
pub use policy::*;
pub use registry::{Named, Registry, Settings};
pub use schedule::{Progress, Ramp, Schedule};
pub use setup::{NetworkSummary, Plan, Setup};
pub use state::AgentState;
pub use tensors::{Indices, Matrix, Vector};
pub use trainer::{EndedEpisode, Metric, Trainer, TrainerSettings};
