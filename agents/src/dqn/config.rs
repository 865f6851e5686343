//! DQN's settings.

use serde::{Deserialize, Serialize};

use crate::network::{LayerSpec, Relu, mlp};
use crate::{OptimizerConfig, Replay, Schedule, Target};

/// Deep Q-learning, for `Discrete` actions. Intervals count env steps, summed over envs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Dqn {
    /// The hidden layers; two of 64 with ReLU by default.
    pub network: Vec<LayerSpec>,
    /// Adam at 1e-3 by default.
    pub optimizer: OptimizerConfig,
    /// The discount; 0.99 by default.
    pub gamma: f64,
    /// Transitions in an update; 128 by default.
    pub batch_size: usize,
    /// The norm that gradients are clipped to; 10 by default.
    pub max_grad_norm: Option<f64>,
    /// The last 100,000 transitions by default, drawn uniformly.
    pub replay: Replay,
    /// Steps before the first update; 1,000 by default.
    pub learning_starts: u64,
    /// Steps between rounds of updates; 4 by default.
    pub train_every: u64,
    /// Updates in a round; 1 by default.
    pub gradient_steps: u32,
    /// A copy every 500 steps by default.
    pub target: Target,
    /// Steps of real reward in a target; 1 by default.
    pub n_step: usize,
    /// The chance of a random action; by default it falls from 1 to 0.05 over a fifth of the run.
    pub epsilon: Schedule,
    /// Huber by default.
    pub loss: Loss,
    /// Whether the trained network chooses the next action, for the target network to value.
    pub double: bool,
    /// Whether the head is a state's value plus each action's advantage.
    pub dueling: bool,
    /// Learns this many quantiles of each return, in place of its mean.
    pub quantiles: Option<usize>,
    /// Whether fully connected layers explore with learned noise. `epsilon` still applies.
    pub noisy: bool,
}

/// The penalty on a temporal-difference error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Loss {
    /// Half its square within 1 of zero, and linear beyond.
    Huber,
    /// Its square.
    Mse,
}

impl Default for Dqn {
    fn default() -> Self {
        Self {
            network: mlp(&[64, 64], LayerSpec::new(Relu)),
            optimizer: OptimizerConfig::adam(1e-3),
            gamma: 0.99,
            batch_size: 128,
            max_grad_norm: Some(10.0),
            replay: Replay::Uniform { capacity: 100_000 },
            learning_starts: 1_000,
            train_every: 4,
            gradient_steps: 1,
            target: Target::Copy { every: 500 },
            n_step: 1,
            epsilon: Schedule::linear(1.0, 0.05, 0.2),
            loss: Loss::Huber,
            double: false,
            dueling: false,
            quantiles: None,
            noisy: false,
        }
    }
}
