//! Reinforcement-learning agents, and the parts that they are made of.
//!
//! An [`Agent`] owns one iteration of learning. It sees the envs only through a [`Collector`], as
//! tensors, and gives a [`Policy`]. A [`Trainer`] puts the two together. Files and logs are the
//! business of the `thorndike` crate.
//!
//! | For | See |
//! |---|---|
//! | The built-in agents' settings | [`dqn::Dqn`], [`ppo::Ppo`], [`sac::Sac`], [`td3::Td3`], [`pqn::Pqn`] |
//! | A training loop of your own | [`Trainer`] |
//! | Acting and scoring | [`Policy::player`], [`evaluate`](fn@evaluate) |
//! | Games with several seats | [`SelfPlay`], [`PolicyOpponents`] |
//! | An agent of your own | [`AgentConfig`], [`Setup`], [`Collector`], [`Learner`], [`Distribution`], and [`check_agent`] to test it |
//! | Its parts, off-policy | [`ReplaySampler`], [`Cadence`], [`SquashedGaussian`], [`sac::Alpha`], [`sac::Exploration`] |
//! | Its parts, on-policy | [`Rollout`], [`Sampler`], [`ppo::ActorCritic`] |
//! | Its loss | [`losses`], [`loss_gradients`] |
//! | One more reward or loss term in PPO or SAC | [`ExtraReward`], [`ExtraLoss`] |
//! | A layer of your own | [`network::LayerConfig`] |
//! | Naming any of them in a file | [`Registry`] |

// The layers, lowest first. Each uses only those before it, which tests/agents/layering.rs checks.
mod budget;
mod error;
mod identifier;
mod metrics;
mod per_thread;
mod schedule;
mod state;
mod tensors;

mod registry;

pub mod onnx;

mod experience;

pub mod network;

mod policy;

mod training;

mod algorithms;

mod standard;

pub use algorithms::{dqn, ppo, pqn, sac, td3};
pub use error::{CustomError, Error};
pub use experience::{
    Actions, Collector, Greedy, Normalize, Observations, Phases, Position, TransitionReader,
    Transitions, Window,
};
pub use metrics::Metrics;
pub use policy::*;
pub use registry::{Named, Registry, Settings};
pub use schedule::{Progress, Ramp, Schedule};
pub use tensors::{Indices, Matrix, ScalarTensor, Upload, Vector};
pub use training::*;
