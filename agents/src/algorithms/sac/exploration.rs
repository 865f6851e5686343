//! How SAC acts while it learns.

use std::f64::consts::FRAC_1_SQRT_2;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, SettingError, State};

use crate::network::Network;
use crate::{Collector, Error, Setup, SquashedGaussian, Upload};

/// Steps the envs with actions drawn from a [`SquashedGaussian`], after a warm-up of random ones.
///
/// Its noise is standard normal at every step, whatever its correlation in
/// time, so each action still follows the distribution that the losses assume.
#[derive(Debug)]
pub struct Exploration {
    rng: Rng,
    /// Until then it acts at random. A policy that is being fine-tuned acts for itself.
    warm_up: u64,
    correlation: f64,
    /// `[envs, entries]`: the next step's noise. It is empty if the steps are independent.
    next_noise: Vec<f64>,
    noise: Upload<f64, (usize, usize)>,
    drawn: Vec<f64>,
    actions: Batch,
}

impl Exploration {
    /// Acts at random for `learning_starts` env steps, unless the run is fine-tuning. `correlation`
    /// is that of one step's noise with the last's; an error names it `noise_correlation`.
    pub fn new(learning_starts: u64, correlation: f64, setup: &Setup) -> Result<Self, Error> {
        setup.continuous_actions()?;
        SettingError::check_range("noise_correlation", correlation, 0.0..1.0)?;
        let actions = Batch::zeros(setup.action_layout(), setup.num_envs());
        let mut rng = setup.rng("acting");
        let kept = if correlation > 0.0 { actions.values::<f32>().len() } else { 0 };
        let next_noise = (0..kept).map(|_| rng.normal()).collect();
        let warm_up = if setup.is_fine_tuning() { 0 } else { learning_starts };
        let drawn = vec![0.0; actions.values::<f32>().len()];
        Ok(Self { rng, warm_up, correlation, next_noise, noise: Upload::default(), drawn, actions })
    }

    /// Takes one step in every env. `actor` gives the means and then the log standard deviations.
    pub fn step(&mut self, actor: &Network, collector: &mut Collector) -> Result<(), Error> {
        if collector.progress().steps < self.warm_up {
            self.choose_uniformly(collector);
        } else {
            self.choose_by(actor, collector)?;
        }
        let entries = self.actions.layout().width::<f32>();
        let outcomes = collector.step(&self.actions)?;
        for (noise, outcome) in self.next_noise.chunks_exact_mut(entries).zip(outcomes) {
            advance(noise, if outcome.ended() { 0.0 } else { self.correlation }, &mut self.rng);
        }
        Ok(())
    }

    fn choose_uniformly(&mut self, collector: &Collector) {
        if self.next_noise.is_empty() {
            for env in 0..collector.num_envs() {
                collector.randomize(&mut self.actions, env, &mut self.rng);
            }
        }
        // The normal distribution function makes normal noise uniform, and keeps it smooth.
        for (action, noise) in self.actions.values_mut().iter_mut().zip(&self.next_noise) {
            *action = libm::erf(noise * FRAC_1_SQRT_2) as f32;
        }
    }

    fn choose_by(&mut self, actor: &Network, collector: &mut Collector) -> Result<(), Error> {
        let shape = (collector.num_envs(), self.actions.layout().width::<f32>());
        self.noise.values.extend(&self.next_noise);
        self.noise.values.resize_with(shape.0 * shape.1, || self.rng.normal());
        let noise = self.noise.send(collector.device(), shape)?;
        let outputs = actor.try_forward(collector.observations()?.features)?;
        let drawn = SquashedGaussian::new(&outputs, noise)?;
        drawn.actions.try_copy_to(&mut self.drawn)?;
        for (action, &value) in self.actions.values_mut().iter_mut().zip(&self.drawn) {
            *action = value as f32;
        }
        Ok(())
    }

    /// Saves or loads its generator and its noise.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<(), Error> {
        state.value("exploration", &mut self.rng)?;
        // The correlation may have been 0 when the state was saved, or have become 0 since.
        match (self.next_noise.is_empty(), state.has("exploration_noise")) {
            (false, true) => state.array("exploration_noise", &mut self.next_noise)?,
            (true, true) if state.is_loading() => {
                state.list::<f64>("exploration_noise", &mut Vec::new())?;
            }
            _ => {}
        }
        match self.next_noise.iter().find(|noise| !noise.is_finite()) {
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
