//! A Gaussian passed through `tanh`.

use thorndike_engine::{fused, prelude::*};

use crate::error::Result;
use crate::{Matrix, Vector};

/// These two are Stable-Baselines3's.
pub(crate) const LOG_STD_LIMITS: [f64; 2] = [-20.0, 2.0];
const SLOPE_FLOOR: f64 = 1e-6;

/// A reparameterised sample of a tanh-squashed Gaussian, through which gradients flow:
/// `action = tanh(mean + exp(clamp(log_std, -20, 2)) * noise)`.
#[derive(Debug)]
#[doc(alias = "TanhNormal", alias = "rsample")]
pub struct SquashedGaussian<T = NoneTape> {
    /// `[rows, entries]`, within ±1.
    pub actions: Matrix<T>,
    log_densities: Matrix<T>,
}

impl<T: Tape> SquashedGaussian<T> {
    /// `noise` is `[rows, entries]` and standard normal. `outputs` begin with a mean for each entry,
    /// and then a log standard deviation for each.
    pub fn new(outputs: &Matrix<T>, noise: Matrix) -> Result<Self> {
        let entries = noise.shape().1;
        let (means, log_stds) =
            (outputs.try_columns(0..entries)?, outputs.try_columns(entries..2 * entries)?);
        let drawn = fused::squashed_gaussian(means, log_stds, &noise, LOG_STD_LIMITS, SLOPE_FLOOR)?;
        Ok(Self { actions: drawn.sample, log_densities: drawn.log_density })
    }

    /// `-Σ (log_std + noise² / 2 + ln √(2π) + ln(1 - action² + 1e-6))` over each row's entries.
    #[doc(alias = "log_prob")]
    pub fn log_probability(&self) -> Result<Vector<T>> {
        Ok(self.log_densities.clone().try_sum::<_, Axis<1>>()?)
    }
}
