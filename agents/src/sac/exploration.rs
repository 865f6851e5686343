//! How SAC acts while it learns.

use std::f64::consts::FRAC_1_SQRT_2;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, SettingError, State};

use super::{Sac, Squashed};
use crate::error::Result;
use crate::network::Network;
use crate::tensors::Upload;
use crate::{Collector, Setup};

/// Draws from the policy. Its noise is standard normal at every step, whatever its correlation in
/// time, so each action still follows the distribution that the losses assume.
pub(super) struct Exploration {
    rng: Rng,
    /// Until then it acts at random. A policy that is being fine-tuned acts for itself.
    warm_up: u64,
    correlation: f64,
    /// `[envs, entries]`: the next step's noise. It is empty if the steps are independent.
    coming: Vec<f64>,
    noise: Upload<f64, (usize, usize)>,
    actions: Batch,
}

impl Exploration {
    pub fn new(config: &Sac, setup: &Setup) -> Result<Self> {
        let correlation = config.noise_correlation;
        SettingError::check_range("noise_correlation", correlation, 0.0..1.0)?;
        let actions = Batch::zeros(setup.action_layout(), setup.num_envs());
        let mut rng = setup.rng("acting");
        let kept = if correlation > 0.0 { actions.values::<f32>().len() } else { 0 };
        let coming = (0..kept).map(|_| rng.normal()).collect();
        let warm_up = if setup.is_fine_tuning() { 0 } else { config.learning_starts };
        Ok(Self { rng, warm_up, correlation, coming, noise: Upload::default(), actions })
    }

    /// Takes one step in every env.
    pub fn step(&mut self, actor: &Network, collector: &mut Collector) -> Result<()> {
        if collector.progress().steps < self.warm_up {
            self.choose_uniformly(collector);
        } else {
            self.choose_by(actor, collector)?;
        }
        let entries = self.actions.layout().width::<f32>();
        let outcomes = collector.step(&self.actions)?;
        for (noise, outcome) in self.coming.chunks_exact_mut(entries).zip(outcomes) {
            advance(noise, if outcome.ended() { 0.0 } else { self.correlation }, &mut self.rng);
        }
        Ok(())
    }

    fn choose_uniformly(&mut self, collector: &Collector) {
        if self.coming.is_empty() {
            for env in 0..collector.num_envs() {
                collector.randomize(&mut self.actions, env, &mut self.rng);
            }
        }
        // The normal distribution function makes normal noise uniform, and keeps it smooth.
        for (action, noise) in self.actions.values_mut().iter_mut().zip(&self.coming) {
            *action = libm::erf(noise * FRAC_1_SQRT_2) as f32;
        }
    }

    fn choose_by(&mut self, actor: &Network, collector: &mut Collector) -> Result<()> {
        let shape = (collector.num_envs(), self.actions.layout().width::<f32>());
        self.noise.values.extend(&self.coming);
        self.noise.values.resize_with(shape.0 * shape.1, || self.rng.normal());
        let noise = self.noise.send(collector.device(), shape)?;
        let drawn = Squashed::draw(&actor.try_forward(collector.observations()?.features)?, noise);
        for (action, value) in self.actions.values_mut().iter_mut().zip(drawn.actions.as_vec()) {
            *action = value as f32;
        }
        Ok(())
    }

    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        state.value("exploration", &mut self.rng)?;
        if !self.coming.is_empty() {
            state.array("exploration_noise", &mut self.coming)?;
        }
        match self.coming.iter().find(|noise| !noise.is_finite()) {
            Some(noise) => Err(state.refuse("exploration_noise", format!("it is {noise}")).into()),
            None => Ok(()),
        }
    }
}

/// One step of a first-order autoregressive process whose variance stays 1.
fn advance(noise: &mut [f64], correlation: f64, rng: &mut Rng) {
    let fresh = (1.0 - correlation * correlation).sqrt();
    noise.iter_mut().for_each(|noise| *noise = correlation * *noise + fresh * rng.normal());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_has_unit_variance_and_the_correlation_that_was_asked_for() {
        let mut rng = Rng::stream(0, "test", 0);
        let start: Vec<_> = (0..50_000).map(|_| rng.normal()).collect();
        let mut noise = start.clone();
        let mean_product =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / 5e4;
        for expected in [0.8, 0.64, 0.512] {
            advance(&mut noise, 0.8, &mut rng);
            assert!((mean_product(&noise, &noise) - 1.0).abs() < 0.02);
            assert!((mean_product(&noise, &start) - expected).abs() < 0.02);
        }
    }
}
