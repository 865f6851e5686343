//! PPO's settings.

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::network::{LayerSpec, Tanh, mlp};
use crate::{ExtraLossConfig, ExtraRewardConfig, Named, OptimizerConfig, Schedule, Setup};

/// Proximal policy optimisation, for any actions, with masks and recurrent layers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Ppo {
    /// The actor's hidden layers; two of 64 with tanh by default. They may be recurrent.
    pub network: Vec<LayerSpec>,
    /// The critic's hidden layers; the same as the actor's by default.
    pub critic_network: Option<Vec<LayerSpec>>,
    /// Whether the value is one more output of the actor, in place of a network of its own.
    pub shared: bool,
    /// The optimiser; Adam at 3e-4 by default.
    pub optimizer: OptimizerConfig,
    /// The critic's own optimiser. By default one serves both networks, and their gradients are
    /// clipped together.
    pub critic_optimizer: Option<OptimizerConfig>,
    /// The discount; 0.99 by default.
    pub gamma: f64,
    /// Steps in a minibatch; 64 by default.
    pub batch_size: usize,
    /// The norm that gradients are clipped to; 0.5 by default.
    pub max_grad_norm: Option<f64>,
    /// Steps of each env between rounds of updates; 2,048 by default.
    pub rollout_steps: usize,
    /// Passes over each rollout; 10 by default.
    pub epochs: u32,
    /// The λ of generalised advantage estimation; 0.95 by default.
    pub gae_lambda: f64,
    /// The clip range ε: how far the probability ratio may move from 1 and still be rewarded;
    /// 0.2 by default.
    pub clip: Schedule,
    /// How far a value may move from the rollout's and still be trained; unlimited by default.
    pub value_clip: Option<f64>,
    /// The weight of the entropy bonus; 0 by default.
    pub entropy_coef: Schedule,
    /// The weight of the value's squared error; 0.5 by default.
    pub value_coef: f64,
    /// Ends a round early once a minibatch's approximate KL divergence is 1.5 times this.
    pub target_kl: Option<f64>,
    /// Gives each minibatch's advantages mean 0 and variance 1; true by default.
    pub normalize_advantage: bool,
    /// The first standard deviation of continuous actions, which are scaled to ±1; 1 by default.
    /// A run that starts from a policy takes it from there.
    pub initial_std: f64,
    /// For recurrent layers, the steps that gradients flow back through. By default it is the
    /// largest number up to 32 that divides both `rollout_steps` and `batch_size`.
    pub sequence_length: Option<usize>,
    /// Rewards of your own, added to the env's; none by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_rewards: Vec<Named<dyn ExtraRewardConfig>>,
    /// Loss terms of your own, added to the actor's; none by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_losses: Vec<Named<dyn ExtraLossConfig>>,
}

impl Default for Ppo {
    fn default() -> Self {
        Self {
            network: mlp(&[64, 64], LayerSpec::new(Tanh)),
            critic_network: None,
            shared: false,
            optimizer: OptimizerConfig::adam(3e-4),
            critic_optimizer: None,
            gamma: 0.99,
            batch_size: 64,
            max_grad_norm: Some(0.5),
            rollout_steps: 2048,
            epochs: 10,
            gae_lambda: 0.95,
            clip: 0.2.into(),
            value_clip: None,
            entropy_coef: 0.0.into(),
            value_coef: 0.5,
            target_kl: None,
            normalize_advantage: true,
            initial_std: 1.0,
            sequence_length: None,
            extra_rewards: Vec::new(),
            extra_losses: Vec::new(),
        }
    }
}

impl Ppo {
    pub(super) fn check(&self, setup: &mut Setup) -> Result<(), SettingError> {
        let has_own = self.critic_optimizer.is_some();
        setup.cannot_change("critic_optimizer", if has_own { "set" } else { "None" });
        SettingError::check_range("epochs", self.epochs, 1..=1_000_000)?;
        SettingError::check_range("gae_lambda", self.gae_lambda, 0.0..=1.0)?;
        self.clip.check("clip", 0.0..=1e6)?;
        self.entropy_coef.check("entropy_coef", 0.0..=1e6)?;
        SettingError::check_range("value_coef", self.value_coef, 0.0..=1e6)?;
        for (field, value) in [("value_clip", self.value_clip), ("target_kl", self.target_kl)] {
            value.map_or(Ok(()), |value| SettingError::check_positive(field, value))?;
        }
        if self.batch_size == 1 && self.normalize_advantage {
            return Err(SettingError::new(
                "batch_size",
                "must be at least 2 for `normalize_advantage`",
            ));
        }
        let critic = [
            ("critic_network", self.critic_network.is_some()),
            ("critic_optimizer", self.critic_optimizer.is_some()),
        ];
        match critic.into_iter().find(|&(_, is_set)| is_set && self.shared) {
            Some((field, _)) => {
                Err(SettingError::new(field, "has no effect when the network is `shared`"))
            }
            None => Ok(()),
        }
    }
}
