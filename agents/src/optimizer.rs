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
}

/// The settings of [`OptimizerConfig::Adam`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AdamSettings {
    /// The learning rate; 1e-3 by default.
    pub lr: Schedule,
    /// 0.9 and 0.999 by default.
    pub betas: [f64; 2],
    /// 1e-8 by default.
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
    /// 0 by default.
    pub momentum: f64,
    /// Whether the momentum is Nesterov's.
    pub nesterov: bool,
    /// Added to the gradient, times the parameter; 0 by default.
    pub weight_decay: f64,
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

    pub(crate) fn lr(&self) -> Schedule {
        let (Self::Adam(AdamSettings { lr, .. }) | Self::Sgd(SgdSettings { lr, .. })) = self;
        *lr
    }

    pub(crate) fn build(
        &self,
        model: &dyn TensorCollection,
    ) -> Result<(Box<dyn Optimizer>, Schedule), SettingError> {
        let (optimizer, lr, weight_decay): (Box<dyn Optimizer>, _, _) = match *self {
            Self::Adam(AdamSettings { lr, betas, eps, weight_decay }) => {
                SettingError::check_range("betas.0", betas[0], 0.0..1.0)?;
                SettingError::check_range("betas.1", betas[1], 0.0..1.0)?;
                // The kernel zeroes a tiny variance, which a smaller `eps` could not make up for.
                SettingError::check_range("eps", eps, 1e-12..=1e38)?;
                let decay = Some(WeightDecay::Decoupled(weight_decay));
                (
                    Box::new(Adam::new(
                        model,
                        AdamConfig { lr: 0.0, betas, eps, weight_decay: decay },
                    )),
                    lr,
                    weight_decay,
                )
            }
            Self::Sgd(SgdSettings { lr, momentum, nesterov, weight_decay }) => {
                SettingError::check_range("momentum", momentum, 0.0..1.0)?;
                if nesterov && momentum == 0.0 {
                    return Err(SettingError::new("nesterov", "has no effect without `momentum`"));
                }
                let momentum = Some(if nesterov {
                    Momentum::Nesterov(momentum)
                } else {
                    Momentum::Classic(momentum)
                });
                let decay = Some(WeightDecay::L2(weight_decay));
                (
                    Box::new(Sgd::new(model, SgdConfig { lr: 0.0, momentum, weight_decay: decay })),
                    lr,
                    weight_decay,
                )
            }
        };
        lr.check("lr", 0.0..=1e38)?;
        SettingError::check_range("weight_decay", weight_decay, 0.0..=1e38)?;
        Ok((optimizer, lr))
    }
}
