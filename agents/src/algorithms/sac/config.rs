//! SAC's settings.

use serde::{Deserialize, Serialize};

use crate::network::{LayerSpec, Relu, mlp};
use crate::{ExtraLossConfig, ExtraRewardConfig, Named, OptimizerConfig, Replay, Target};

/// Soft actor-critic, for continuous actions with finite limits. Intervals count env steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sac {
    /// The actor's hidden layers; two of 256 with ReLU by default.
    pub network: Vec<LayerSpec>,
    /// The hidden layers of each of the two critics; the actor's by default.
    pub critic_network: Option<Vec<LayerSpec>>,
    /// Makes each critic a distribution over these values, trained by cross-entropy in place of the
    /// squared error; none by default.
    pub categorical: Option<Support>,
    /// The actor's optimiser; Adam at 3e-4 by default. The temperature uses Adam at the same rate.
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
    /// Updates in a round; 1 by default.
    pub gradient_steps: u32,
    /// The critics' updates for each of the actor and the temperature; 1 by default.
    pub policy_delay: u32,
    /// How the target critics follow; Polyak averaging at 0.005 by default.
    pub target: Target,
    /// The steps of reward in an n-step target; 1 by default.
    pub n_step: usize,
    /// The temperature, or entropy coefficient; by default it is tuned, from 1.
    pub alpha: Temperature,
    /// How alike the exploration noise of one step is to the last step's, from 0 up to but not
    /// including 1; 0 by default.
    pub noise_correlation: f64,
    /// Rewards of your own, added to the env's; none by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_rewards: Vec<Named<dyn ExtraRewardConfig>>,
    /// Loss terms of your own, added to the actor's; none by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_losses: Vec<Named<dyn ExtraLossConfig>>,
}

/// The values that a categorical critic can give. Targets beyond them are clipped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Support {
    /// The lowest discounted return.
    pub low: f64,
    /// The highest discounted return.
    pub high: f64,
    /// The outputs of each critic, from 8 to 1,024; 32 by default.
    #[serde(default = "usual_atoms")]
    pub atoms: usize,
}

impl Support {
    /// With the default number of atoms.
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, atoms: usual_atoms() }
    }
}

fn usual_atoms() -> usize {
    32
}

/// The entropy coefficient: the weight of the policy's entropy against reward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Temperature {
    /// Tuned so that the entropy stays near a target.
    Auto {
        /// The first value; 1 by default. A run that starts from a policy takes the temperature from there.
        #[serde(default = "one")]
        initial: f64,
        /// The entropy to aim for, with actions scaled to ±1; by default, minus their number of entries.
        #[serde(default)]
        target_entropy: Option<f64>,
    },
    /// Never changes.
    Fixed(f64),
}

fn one() -> f64 {
    1.0
}

impl Default for Sac {
    fn default() -> Self {
        Self {
            network: mlp(&[256, 256], LayerSpec::new(Relu)),
            critic_network: None,
            categorical: None,
            optimizer: OptimizerConfig::adam(3e-4),
            critic_optimizer: None,
            gamma: 0.99,
            batch_size: 256,
            max_grad_norm: None,
            replay: Replay::Uniform { capacity: 1_000_000 },
            learning_starts: 100,
            train_every: 1,
            gradient_steps: 1,
            policy_delay: 1,
            target: Target::Polyak { tau: 0.005 },
            n_step: 1,
            alpha: Temperature::Auto { initial: one(), target_entropy: None },
            noise_correlation: 0.0,
            extra_rewards: Vec::new(),
            extra_losses: Vec::new(),
        }
    }
}
