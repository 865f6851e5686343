//! An optimiser as an experiment describes it.

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use crate::Schedule;

/// Which optimiser to use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OptimizerConfig {
    /// Adam, or AdamW if it has weight decay.
    Adam(AdamSettings),
    /// Stochastic gradient descent.
    Sgd(SgdSettings),
    /// RMSprop, as PyTorch has it.
    RmsProp(RmsPropSettings),
}

/// The settings of [`OptimizerConfig::Adam`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AdamSettings {
    /// The learning rate; 1e-3 by default.
    pub lr: Schedule,
    /// The decay rates of the first and second moments; 0.9 and 0.999 by default.
    pub betas: [f64; 2],
    /// Added to the root mean square in the denominator; 1e-8 by default.
    pub eps: f64,
    /// Decoupled, as in AdamW; 0 by default.
    pub weight_decay: f64,
}

/// The settings of [`OptimizerConfig::Sgd`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SgdSettings {
    /// The learning rate; 1e-2 by default.
    pub lr: Schedule,
    /// How much of the last step is kept; 0 by default.
    pub momentum: f64,
    /// Whether the momentum is Nesterov's.
    pub nesterov: bool,
    /// Added to the gradient, times the parameter; 0 by default.
    pub weight_decay: f64,
}

/// The settings of [`OptimizerConfig::RmsProp`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RmsPropSettings {
    /// The learning rate; 1e-2 by default.
    pub lr: Schedule,
    /// How much of the running mean square is kept; 0.99 by default.
    pub alpha: f64,
    /// Added to the root mean square in the denominator; 1e-8 by default.
    pub eps: f64,
    /// How much of the last step is kept; 0 by default.
    pub momentum: f64,
    /// Whether it divides by the gradient's standard deviation, and not by its root mean square.
    pub centered: bool,
    /// Added to the gradient, times the parameter; 0 by default.
    pub weight_decay: f64,
}

impl Default for RmsPropSettings {
    fn default() -> Self {
        let RMSpropConfig { lr, alpha, eps, centered, .. } = RMSpropConfig::default();
        Self { lr: lr.into(), alpha, eps, momentum: 0.0, centered, weight_decay: 0.0 }
    }
}

impl Default for AdamSettings {
    fn default() -> Self {
        let AdamConfig { lr, betas, eps, .. } = AdamConfig::default();
        Self { lr: lr.into(), betas, eps, weight_decay: 0.0 }
    }
}

impl Default for SgdSettings {
    fn default() -> Self {
        Self {
            lr: SgdConfig::default().lr.into(),
            momentum: 0.0,
            nesterov: false,
            weight_decay: 0.0,
        }
    }
}

impl OptimizerConfig {
    /// Adam with this learning rate, and its defaults otherwise.
    pub fn adam(lr: impl Into<Schedule>) -> Self {
        Self::Adam(AdamSettings { lr: lr.into(), ..AdamSettings::default() })
    }

    /// The learning rate.
    pub fn lr(&self) -> Schedule {
        let (Self::Adam(AdamSettings { lr, .. })
        | Self::Sgd(SgdSettings { lr, .. })
        | Self::RmsProp(RmsPropSettings { lr, .. })) = self;
        lr.clone()
    }

    pub(crate) fn build(
        &self,
        model: &dyn TensorCollection,
    ) -> Result<Box<dyn Optimizer>, SettingError> {
        // The kernels zero a tiny variance, which a smaller `eps` could not make up for.
        let check_eps = |eps| SettingError::check_range("eps", eps, 1e-12..=1e38);
        let check_share = |name, share| SettingError::check_range(name, share, 0.0..1.0);
        let decay = |kind: fn(f64) -> WeightDecay, amount| {
            SettingError::check_range("weight_decay", amount, 0.0..=1e38)
                .map(|()| Some(kind(amount)))
        };
        // The learner sets the rate before each update.
        let lr = 0.0;
        let optimizer: Box<dyn Optimizer> = match *self {
            Self::Adam(AdamSettings { betas, eps, weight_decay, .. }) => {
                check_share("betas.0", betas[0])?;
                check_share("betas.1", betas[1])?;
                check_eps(eps)?;
                let weight_decay = decay(WeightDecay::Decoupled, weight_decay)?;
                Box::new(Adam::new(model, AdamConfig { lr, betas, eps, weight_decay }))
            }
            Self::Sgd(SgdSettings { momentum, nesterov, weight_decay, .. }) => {
                check_share("momentum", momentum)?;
                if nesterov && momentum == 0.0 {
                    return Err(SettingError::new("nesterov", "has no effect without `momentum`"));
                }
                let kind = if nesterov { Momentum::Nesterov } else { Momentum::Classic };
                let weight_decay = decay(WeightDecay::L2, weight_decay)?;
                Box::new(Sgd::new(
                    model,
                    SgdConfig { lr, momentum: Some(kind(momentum)), weight_decay },
                ))
            }
            Self::RmsProp(RmsPropSettings {
                alpha, eps, momentum, centered, weight_decay, ..
            }) => {
                check_share("alpha", alpha)?;
                check_share("momentum", momentum)?;
                check_eps(eps)?;
                let (momentum, weight_decay) =
                    (Some(momentum), decay(WeightDecay::L2, weight_decay)?);
                Box::new(RMSprop::new(
                    model,
                    RMSpropConfig { lr, alpha, eps, momentum, centered, weight_decay },
                ))
            }
        };
        self.lr().check("lr", 0.0..=1e38)?;
        Ok(optimizer)
    }
}
