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
//! | An agent of your own | [`AgentConfig`], [`Setup`], [`Collector`], [`Learner`], [`Distribution`], and [`check_agent`] to test it |
//! | Its parts, off-policy | [`ReplaySampler`], [`Cadence`], [`SquashedGaussian`], [`sac::Alpha`], [`sac::Exploration`] |
//! | Its parts, on-policy | [`Rollout`], [`ppo::ActorCritic`] |
//! | Its loss | [`losses`], [`loss_gradients`] |
//! | One more reward or loss term in PPO or SAC | [`ExtraReward`], [`ExtraLoss`] |
//! | A layer of your own | [`network::LayerConfig`] |
//! | Naming any of them in a file | [`Registry`] |

mod actions;
mod advantage;
mod agent;
mod agent_state;
mod budget;
mod check;
mod collect;
mod device;
mod distribution;
pub mod dqn;
mod error;
mod evaluate;
mod extra;
mod figures;
mod learner;
pub mod losses;
mod metrics;
pub mod network;
mod off_policy;
pub mod onnx;
mod optimizer;
mod phases;
mod policy;
pub mod ppo;
mod registry;
mod rollout;
pub mod sac;
mod schedule;
mod setup;
mod squashed;
#[cfg(test)]
mod stable_baselines_tests;
mod standard;
mod state;
mod tensors;
mod trainer;

pub use actions::Greedy;
pub use advantage::generalized_advantages;
pub use agent::{Agent, AgentConfig};
pub use agent_state::AgentState;
pub use check::check_agent;
pub use collect::{Actions, Collector, Normalize, Observations, Position, Transitions, Window};
pub use device::Device;
pub use distribution::{Distribution, Likelihood};
pub use error::{CustomError, Error};
pub use evaluate::{Playing, Scores, evaluate, evaluate_player, evaluate_while};
pub use extra::{
    ActorPass, ExtraContext, ExtraLoss, ExtraLossConfig, ExtraLosses, ExtraReward,
    ExtraRewardConfig, ExtraRewards, ExtraUpdate,
};
pub use learner::{Learner, loss_gradients};
pub use metrics::Metrics;
pub use off_policy::{Cadence, Due, Replay, ReplayBatch, ReplaySampler, Target};
pub use optimizer::{AdamSettings, OptimizerConfig, RmsPropSettings, SgdSettings};
pub use phases::Phases;
pub use policy::*;
pub use registry::{Named, Registry, Settings};
pub use rollout::{HiddenState, Minibatch, Rollout};
pub use schedule::{Progress, Ramp, Schedule};
pub use setup::{NetworkSummary, Plan, Setup};
pub use squashed::SquashedGaussian;
pub use tensors::{Indices, Matrix, ScalarTensor, Upload, Vector};
pub use trainer::{EndedEpisode, Metric, Trainer, TrainerSettings};
