//! A Gaussian passed through `tanh`, drawn so that gradients flow through the draw.

use thorndike_engine::prelude::*;

use crate::distribution::LOG_ROOT_TAU;
use crate::{Matrix, Vector};

/// These two are Stable-Baselines3's.
pub(crate) const LOG_STD_LIMITS: [f64; 2] = [-20.0, 2.0];
const SLOPE_FLOOR: f64 = 1e-6;

pub(crate) struct Squashed<T> {
    /// Within ±1.
    pub actions: Matrix<T>,
    log_std: Matrix<T>,
    noise: Matrix,
}

impl<T: Tape> Squashed<T> {
    /// `outputs` are the means and then the log standard deviations. `noise` is standard normal.
    pub fn draw(outputs: &Matrix<T>, noise: Matrix) -> Self {
        let entries = noise.shape().1;
        let log_std =
            outputs.columns(entries..2 * entries).clamp(LOG_STD_LIMITS[0], LOG_STD_LIMITS[1]);
        let actions = (log_std.clone().exp() * noise.clone() + outputs.columns(0..entries)).tanh();
        Self { actions, log_std, noise }
    }

    pub fn log_probability(&self) -> Vector<T> {
        let gaussian = self.noise.clone().square() * 0.5 + LOG_ROOT_TAU;
        let slope = -self.actions.clone().square() + 1.0 + SLOPE_FLOOR;
        -(self.log_std.clone() + gaussian + slope.ln()).sum::<_, Axis<1>>()
    }
}
