//! Reinforcement-learning agents, and the parts that they are made of.
//!
//! An [`Agent`] owns one iteration of learning. It sees the envs only through a [`Collector`], as
//! tensors, and gives a [`Policy`]. A [`Trainer`] puts the two together. Files and logs are the
//! business of the `thorndike` crate.

mod action;
mod agent;
mod budget;
mod collect;
pub mod dqn;
mod error;
mod evaluate;
mod metrics;
pub mod network;
mod off_policy;
mod optimizer;
mod policy;
mod registry;
mod schedule;
mod tensors;
mod trainer;

pub use agent::{Agent, AgentConfig, Setup};
pub use collect::{Collector, Observations, Position, Transitions};
pub use error::Error;
pub use evaluate::{Scores, evaluate};
pub use metrics::Metrics;
pub use off_policy::{Replay, Target};
pub use optimizer::{AdamSettings, Learner, OptimizerConfig, SgdSettings};
pub use policy::{Player, Policy, PolicySpec, StoredArray};
pub use registry::{Named, Registry, Settings};
pub use schedule::{Progress, Ramp, Schedule};
pub use tensors::{Indices, Matrix, Vector};
pub use trainer::{Trainer, TrainerSettings};
