//! TD3's settings.

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::network::{LayerSpec, Relu, mlp};
use crate::{OptimizerConfig, Replay, Schedule, Target};

/// Twin delayed DDPG, for continuous actions with finite limits. Intervals count env steps, and
/// noise is on the scale of actions within ±1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Td3 {
    /// The actor's hidden layers; two of 256 with ReLU by default.
    pub network: Vec<LayerSpec>,
    /// The hidden layers of each of the two critics; the actor's by default.
    pub critic_network: Option<Vec<LayerSpec>>,
    /// The actor's optimiser; Adam at 1e-3 by default.
    pub optimizer: OptimizerConfig,
    /// The critics' optimiser; the same as the actor's by default.
    pub critic_optimizer: Option<OptimizerConfig>,
    /// The discount; 0.99 by default.
    pub gamma: f64,
    /// Transitions in an update; 256 by default.
    pub batch_size: usize,
    /// The norm that the actor's and the critics' gradients are each clipped to; none by default.
    pub max_grad_norm: Option<f64>,
    /// The replay buffer; by default the last million transitions, drawn uniformly.
    pub replay: Replay,
    /// Steps of random actions before the first update; 100 by default.
    pub learning_starts: u64,
    /// Steps between rounds of updates; 1 by default.
    pub train_every: u64,
    /// Updates of the critics in a round; 1 by default.
    pub gradient_steps: u32,
    /// How the target networks follow; by default, Polyak averaging at 0.005 after each update of
    /// the actor.
    pub target: Target,
    /// The steps of reward in an n-step target; 1 by default.
    pub n_step: usize,
    /// Updates of the critics for each of the actor; 2 by default.
    pub policy_delay: u32,
    /// The standard deviation of the noise that is added to actions in training; 0.1 by default.
    pub exploration_noise: Schedule,
    /// Target policy smoothing: the standard deviation of the noise that is added to the next
    /// action in a target; 0.2 by default.
    pub target_noise: f64,
    /// The limit of that noise; 0.5 by default.
    pub target_noise_clip: f64,
}

impl Default for Td3 {
    fn default() -> Self {
        Self {
            network: mlp(&[256, 256], LayerSpec::new(Relu)),
            critic_network: None,
            optimizer: OptimizerConfig::adam(1e-3),
            critic_optimizer: None,
            gamma: 0.99,
            batch_size: 256,
            max_grad_norm: None,
            replay: Replay::Uniform { capacity: 1_000_000 },
            learning_starts: 100,
            train_every: 1,
            gradient_steps: 1,
            target: Target::Polyak { tau: 0.005 },
            n_step: 1,
            policy_delay: 2,
            exploration_noise: 0.1.into(),
            target_noise: 0.2,
            target_noise_clip: 0.5,
        }
    }
}

impl Td3 {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        SettingError::check_range("policy_delay", self.policy_delay, 1..=1000)?;
        self.exploration_noise.check("exploration_noise", 0.0..=1e6)?;
        SettingError::check_range("target_noise", self.target_noise, 0.0..=1e6)?;
        SettingError::check_positive("target_noise_clip", self.target_noise_clip)
    }
}
