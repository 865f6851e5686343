//! Running statistics that bring observations and rewards to a standard scale.

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::{Outcome, State};

use crate::error::Result;
use crate::state::finite_array;

/// This and the clip are Stable-Baselines3's.
const VARIANCE_FLOOR: f64 = 1e-8;

/// Which running statistics an agent keeps. Buffers and logs always hold raw values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[doc(alias = "VecNormalize")]
pub struct Normalize {
    /// Gives each `f32` entry mean 0 and variance 1, clipped to ±10; off by default.
    pub observations: bool,
    /// Divides rewards by the standard deviation of the discounted return, clipped to ±10; off by
    /// default.
    pub rewards: bool,
}

/// The mean and variance of each entry of all rows so far, by Welford's method.
#[derive(Clone, Debug)]
pub(crate) struct Moments {
    count: f64,
    mean: Vec<f64>,
    variance: Vec<f64>,
    /// Follows from `variance`.
    scale: Vec<f64>,
}

impl Moments {
    pub const CLIP: f64 = 10.0;

    pub fn new(width: usize) -> Self {
        Self::from_parts(0.0, vec![0.0; width], vec![1.0; width])
    }

    pub fn from_parts(count: f64, mean: Vec<f64>, variance: Vec<f64>) -> Self {
        let mut moments = Self { count, scale: variance.clone(), mean, variance };
        moments.rescale();
        moments
    }

    pub fn parts(&self) -> [(&'static str, &[f64]); 3] {
        [
            ("count", std::slice::from_ref(&self.count)),
            ("mean", &self.mean),
            ("variance", &self.variance),
        ]
    }

    pub fn means_and_scales(&self) -> (&[f64], &[f64]) {
        (&self.mean, &self.scale)
    }

    #[cfg(test)]
    pub fn add<T: Copy + Into<f64>>(&mut self, rows: &[T]) {
        self.add_but(rows, |_| false);
    }

    /// `rows` lie one after another.
    pub fn add_but<T: Copy + Into<f64>>(
        &mut self,
        rows: &[T],
        is_left_out: impl Fn(usize) -> bool,
    ) {
        let rows = rows.chunks_exact(self.mean.len().max(1)).enumerate();
        for (_, row) in rows.filter(|row| !is_left_out(row.0)) {
            self.count += 1.0;
            let weight = self.count.recip();
            for ((mean, variance), &value) in self.mean.iter_mut().zip(&mut self.variance).zip(row)
            {
                let offset = value.into() - *mean;
                *mean += weight * offset;
                *variance = (1.0 - weight) * (*variance + weight * offset * offset);
            }
        }
        self.rescale();
    }

    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        finite_array(state, "count", std::slice::from_mut(&mut self.count))?;
        finite_array(state, "mean", &mut self.mean)?;
        finite_array(state, "variance", &mut self.variance)?;
        self.rescale();
        Ok(())
    }

    fn rescale(&mut self) {
        for (scale, variance) in self.scale.iter_mut().zip(&self.variance) {
            *scale = (variance + VARIANCE_FLOOR).sqrt().recip();
        }
    }

    pub fn standardize(&self, row: &mut [f32]) {
        for ((value, mean), scale) in row.iter_mut().zip(&self.mean).zip(&self.scale) {
            *value = ((f64::from(*value) - mean) * scale).clamp(-Self::CLIP, Self::CLIP) as f32;
        }
    }

    /// [`Self::standardize`] for each row of a tensor, with the same bits.
    pub fn standardized(
        &self,
        rows: Tensor<(usize, usize), f32, AnyDevice>,
        device: &AnyDevice,
    ) -> Result<Tensor<(usize, usize), f32, AnyDevice>> {
        let [mean, scale] = [&self.mean, &self.scale].map(|row| {
            let row: Tensor<_, f64, _> = device.try_tensor_from_slice(row, (row.len(),))?;
            row.try_broadcast_like::<_, Axis<0>>(&rows)
        });
        let standard = rows.try_to_dtype::<f64>()?.try_sub(mean?)?.try_mul(scale?)?;
        Ok(standard.try_clamp(-Self::CLIP, Self::CLIP)?.try_to_dtype()?)
    }
}

/// Tracks each env's discounted return, whose spread is the scale of the rewards.
#[derive(Clone, Debug)]
pub(crate) struct RewardScale {
    pub moments: Moments,
    gamma: f64,
    returns: Vec<f64>,
}

impl RewardScale {
    pub fn new(moments: Moments, gamma: f64, envs: usize) -> Self {
        Self { moments, gamma, returns: vec![0.0; envs] }
    }

    pub fn add(&mut self, outcomes: &[Outcome]) {
        for (total, outcome) in self.returns.iter_mut().zip(outcomes) {
            *total = self.gamma * *total + outcome.reward;
        }
        self.moments.add_but(&self.returns, |env| outcomes[env].idle);
        for (total, _) in self.returns.iter_mut().zip(outcomes).filter(|pair| pair.1.ended()) {
            *total = 0.0;
        }
    }

    pub fn end_episode(&mut self, env: usize) {
        self.returns[env] = 0.0;
    }

    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        self.moments.state(state)?;
        finite_array(state, "unfinished", &mut self.returns)
    }

    pub fn apply(&self, reward: f64) -> f64 {
        (reward * self.moments.scale[0]).clamp(-Moments::CLIP, Moments::CLIP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_is_standardized_and_clipped() {
        let mut moments = Moments::new(2);
        moments.add(&[998.0f32, 5.0, 1002.0, 5.0]);
        moments.add(&[1002.0f32, 5.0, 998.0, 5.0]);
        let mut rows = [[1003.0, 5.0], [0.0, 6.0]];
        rows.iter_mut().for_each(|row| moments.standardize(row));
        assert_eq!(rows, [[1.5, 0.0], [-10.0, 10.0]]);
    }

    #[test]
    fn the_reward_scale_is_the_spread_of_discounted_returns_within_episodes() {
        let mut scale = RewardScale::new(Moments::new(1), 0.5, 1);
        // The returns are 8 and 12, twice over.
        for ends in [false, true, false, true] {
            scale.add(&[Outcome::new(8.0).truncate_if(ends)]);
        }
        assert!((scale.apply(3.0) - 1.5).abs() < 1e-8);
    }
}
