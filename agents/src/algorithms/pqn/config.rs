//! PQN's settings.

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::network::{LayerNorm, LayerSpec, Linear, Relu};
use crate::{OptimizerConfig, Schedule};

/// Parallelised Q-learning, for `Discrete` actions. It has no replay buffer and no target network.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pqn {
    /// The hidden layers; two of 128 with layer norm and ReLU by default. The norm is what keeps
    /// training stable without a target network.
    pub network: Vec<LayerSpec>,
    /// The optimiser; Adam at 3e-4 by default.
    pub optimizer: OptimizerConfig,
    /// The discount; 0.99 by default.
    pub gamma: f64,
    /// Steps in a minibatch; 32 by default.
    pub batch_size: usize,
    /// The norm that gradients are clipped to; 10 by default.
    pub max_grad_norm: Option<f64>,
    /// Steps of each env between rounds of updates; 32 by default.
    pub rollout_steps: usize,
    /// Passes over each rollout; 2 by default.
    pub epochs: u32,
    /// The chance of a random action; by default it falls from 1 to 0.05 over a fifth of the run.
    pub epsilon: Schedule,
    /// The λ of Peng's Q(λ): 0 gives one-step targets, and 1 the return to the end of the rollout;
    /// 0.65 by default.
    pub q_lambda: f64,
}

impl Default for Pqn {
    fn default() -> Self {
        let block = [LayerSpec::new(Linear(128)), LayerSpec::new(LayerNorm), LayerSpec::new(Relu)];
        Self {
            network: [block.clone(), block].concat(),
            optimizer: OptimizerConfig::adam(3e-4),
            gamma: 0.99,
            batch_size: 32,
            max_grad_norm: Some(10.0),
            rollout_steps: 32,
            epochs: 2,
            epsilon: Schedule::linear(1.0, 0.05, 0.2),
            q_lambda: 0.65,
        }
    }
}

impl Pqn {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        SettingError::check_range("epochs", self.epochs, 1..=1_000_000)?;
        SettingError::check_range("q_lambda", self.q_lambda, 0.0..=1.0)?;
        self.epsilon.check("epsilon", 0.0..=1.0)
    }
}
