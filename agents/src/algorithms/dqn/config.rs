//! DQN's settings.

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::network::{LayerSpec, Relu, mlp};
use crate::{OptimizerConfig, Replay, Schedule, Setup, Target};

/// Deep Q-learning, for `Discrete` actions. Intervals count env steps, summed over envs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Dqn {
    /// The hidden layers; two of 64 with ReLU by default.
    pub network: Vec<LayerSpec>,
    /// The optimiser; Adam at 1e-3 by default.
    pub optimizer: OptimizerConfig,
    /// The discount; 0.99 by default.
    pub gamma: f64,
    /// Transitions in an update; 128 by default.
    pub batch_size: usize,
    /// The norm that gradients are clipped to; 10 by default.
    pub max_grad_norm: Option<f64>,
    /// The replay buffer; by default the last 100,000 transitions, drawn uniformly.
    pub replay: Replay,
    /// Steps before the first update; 1,000 by default.
    pub learning_starts: u64,
    /// Steps between rounds of updates; 4 by default.
    pub train_every: u64,
    /// Updates in a round; 1 by default.
    pub gradient_steps: u32,
    /// How the target network follows; a copy every 500 steps by default.
    pub target: Target,
    /// The steps of reward in an n-step target; 1 by default.
    pub n_step: usize,
    /// The chance of a random action; by default it falls from 1 to 0.05 over a fifth of the run.
    pub epsilon: Schedule,
    /// The penalty on a TD error; Huber by default.
    pub loss: Loss,
    /// Double DQN: the online network chooses the next action, and the target network values it;
    /// off by default.
    pub double: bool,
    /// Dueling DQN: the head is a state's value plus each action's advantage; off by default.
    pub dueling: bool,
    /// QR-DQN: learns this many quantiles of each return, in place of its mean; off by default.
    pub quantiles: Option<usize>,
    /// Noisy networks: fully connected layers explore with learned noise, and `epsilon` still
    /// applies; off by default.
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

impl Dqn {
    pub(super) fn check(&self, setup: &mut Setup) -> Result<(), SettingError> {
        self.epsilon.check("epsilon", 0.0..=1.0)?;
        SettingError::check_range("quantiles", self.quantiles.unwrap_or(1), 1..=1000)?;
        if self.quantiles.is_some() && self.loss == Loss::Mse {
            let problem = "`quantiles` needs `Huber`: a squared error does not learn quantiles";
            return Err(SettingError::new("loss", problem));
        }
        setup.cannot_change("dueling", self.dueling);
        setup.cannot_change("noisy", self.noisy);
        setup.cannot_change("quantiles", self.quantiles.map_or("None".into(), |n| n.to_string()));
        Ok(())
    }
}
