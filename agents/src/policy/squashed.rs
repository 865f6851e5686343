//! A Gaussian passed through `tanh`.

use thorndike_engine::prelude::*;

use crate::error::Result;
use crate::policy::distribution::LOG_ROOT_TAU;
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
    log_std: Matrix<T>,
    noise: Matrix,
}

impl<T: Tape> SquashedGaussian<T> {
    /// `noise` is `[rows, entries]` and standard normal. `outputs` begin with a mean for each entry,
    /// and then a log standard deviation for each.
    pub fn new(outputs: &Matrix<T>, noise: Matrix) -> Result<Self> {
        let (entries, [low, high]) = (noise.shape().1, LOG_STD_LIMITS);
        let log_std = outputs.try_columns(entries..2 * entries)?.clamp(low, high);
        let offsets = log_std.clone().exp().try_mul(noise.clone())?;
        let actions = offsets.try_add(outputs.try_columns(0..entries)?)?.tanh();
        Ok(Self { actions, log_std, noise })
    }

    /// `-Σ (log_std + noise² / 2 + ln √(2π) + ln(1 - action² + 1e-6))` over each row's entries.
    #[doc(alias = "log_prob")]
    pub fn log_probability(&self) -> Result<Vector<T>> {
        let gaussian = self.noise.clone().square() * 0.5 + LOG_ROOT_TAU;
        let slope = -self.actions.clone().square() + 1.0 + SLOPE_FLOOR;
        Ok(-(self.log_std.clone() + gaussian).try_add(slope.ln())?.sum::<_, Axis<1>>())
    }
}
