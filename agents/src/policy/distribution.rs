//! A stochastic policy's distribution over actions of any space.

use std::sync::Arc;

use thorndike_engine::{Error as EngineError, fused, prelude::*};
use thorndike_envs::{Batch, Layout, Rng};

use crate::error::Result;
use crate::experience::actions::{choice_columns, continuous_columns};
use crate::{Actions, Matrix, Observations, Sampler, Vector};

/// The action distribution of a stochastic policy.
///
/// Its parts are independent: a masked categorical for each discrete entry, and a Gaussian for
/// each continuous one. A network gives the logits and then the means. The standard deviations are
/// parameters of the distribution itself, so it must be part of what is optimised.
#[derive(Clone, Debug)]
#[doc(alias = "Categorical", alias = "Normal", alias = "DiagGaussian")]
pub struct Distribution {
    layout: Arc<Layout>,
    log_std: Option<Parameter<(usize,), AnyFloat, AnyDevice>>,
}

/// The log-probabilities of some actions under a [`Distribution`], and its entropies.
#[derive(Debug)]
#[non_exhaustive]
pub struct Likelihood<T> {
    /// Of each row's action.
    pub log_probability: Vector<T>,
    /// Of each row's distribution.
    pub entropy: Vector<T>,
}

/// `ln √(2π)`.
pub(crate) const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

impl Distribution {
    /// `initial_std` is on the agent's scale, where an action's limits are ±1.
    pub fn new(layout: &Arc<Layout>, initial_std: f64, device: &AnyDevice) -> Result<Self> {
        let floats = layout.width::<f32>();
        let initial =
            device.try_tensor_from_slice(&vec![libm::log(initial_std); floats], (floats,))?;
        Ok(Self {
            layout: layout.clone(),
            log_std: (floats > 0).then(|| Parameter::try_new(&initial)).transpose()?,
        })
    }

    /// The number of network outputs that it reads. Later columns are ignored.
    pub fn inputs(&self) -> usize {
        continuous_columns(&self.layout).end
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn log_std(&self) -> Option<&Parameter<(usize,), AnyFloat, AnyDevice>> {
        self.log_std.as_ref()
    }

    /// Draws a legal action for each row, and returns the log-probability of each. A [`Sampler`]
    /// does the same without allocating.
    pub fn sample(
        &self,
        outputs: &Matrix,
        observations: &Observations,
        rng: &mut Rng,
        actions: &mut Batch,
    ) -> Result<Vec<f64>> {
        Ok(Sampler::default().sample(self, outputs, observations, rng, actions)?.to_vec())
    }

    /// The log-probability of each row's action, and each row's entropy.
    #[doc(alias = "log_prob", alias = "entropy", alias = "evaluate_actions")]
    pub fn likelihood<T: Tape>(
        &self,
        outputs: &Matrix<T>,
        observations: &Observations,
        actions: &Actions,
    ) -> Result<Likelihood<T>, EngineError> {
        let continuous = continuous_columns(&self.layout);
        let mut total: Option<Likelihood<T>> = None;
        let mut add = |log_probability, entropy| {
            total = Some(match total.take() {
                Some(sum) => Likelihood {
                    log_probability: sum.log_probability + log_probability,
                    entropy: sum.entropy + entropy,
                },
                None => Likelihood { log_probability, entropy },
            });
        };
        if continuous.start > 0 {
            let logits = observations.masked(outputs.try_columns(0..continuous.start)?)?;
            for (columns, chosen) in choice_columns(&self.layout).zip(&actions.discrete) {
                let part = fused::categorical(logits.try_columns(columns)?, chosen)?;
                add(part.log_probability, part.entropy);
            }
        }
        if let Some((log_std, taken)) = self.log_std.as_ref().zip(actions.continuous.as_ref()) {
            let (log_std, shape) = (log_std.try_on_tape::<T>()?, taken.shape());
            let log_stds = log_std.clone().try_broadcast_like::<_, Axis<0>>(&shape)?;
            let log_p =
                fused::gaussian_log_density(outputs.try_columns(continuous)?, log_stds, taken)?;
            let entropy = (log_std + (LOG_ROOT_TAU + 0.5)).sum::<Rank0, _>();
            add(log_p.sum::<_, Axis<1>>(), entropy.broadcast_like(&(shape.0,)));
        }
        Ok(total.expect("a space has a leaf"))
    }
}

impl TensorCollection for Distribution {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("log_std", &self.log_std);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("log_std", &mut self.log_std);
    }
}

#[cfg(test)]
mod tests {
    use thorndike_envs::Space;

    use super::*;

    fn device() -> AnyDevice {
        AnyDevice::cpu(Cpu::default(), Precision::F32)
    }

    fn matrix(row: &[f64], rows: usize) -> Matrix {
        device().tensor_from_slice(&row.repeat(rows), (rows, row.len()))
    }

    fn observations(legal: Option<&[bool]>, rows: usize) -> Observations {
        let penalties = legal.map(|legal| {
            legal.iter().map(|&legal| if legal { 0.0 } else { -1e30 }).collect::<Vec<_>>()
        });
        Observations {
            features: matrix(&[], rows),
            penalties: penalties.map(|row| matrix(&row, rows)),
        }
    }

    fn as_tensors(batch: &Batch) -> Actions {
        let (rows, entries) = (batch.rows(), batch.layout().width::<u32>());
        let column = |entry| {
            batch.values::<u32>()[entry..].iter().step_by(entries).copied().collect::<Vec<_>>()
        };
        let floats: Vec<_> = batch.values::<f32>().iter().map(|&value| f64::from(value)).collect();
        Actions {
            discrete: (0..entries)
                .map(|entry| device().tensor_from_slice(&column(entry), (rows,)))
                .collect(),
            continuous: Some(device().tensor_from_slice(&floats, (rows, floats.len() / rows))),
        }
    }

    #[test]
    fn an_action_beyond_its_limits_keeps_its_own_probability() {
        let layout = Layout::of(Space::vector(&[-1.0], &[1.0])).unwrap();
        let actions = Actions { discrete: Vec::new(), continuous: Some(matrix(&[2.0], 1)) };
        let distribution = Distribution::new(&layout, 1.0, &device()).unwrap();
        let found =
            distribution.likelihood(&matrix(&[0.0], 1), &observations(None, 1), &actions).unwrap();
        assert!((found.log_probability.as_vec()[0] + 2.9189).abs() < 1e-4);
        assert!((found.entropy.as_vec()[0] - 1.4189).abs() < 1e-4);
    }

    #[test]
    fn mixed_samples_follow_the_distribution_and_their_log_probabilities_add() {
        const ROWS: usize = 20_000;
        let space = Space::dict([
            ("gears", Space::MultiDiscrete(vec![3, 2])),
            ("amount", Space::array(&[1], -1.0, 1.0)),
        ]);
        let layout = Layout::of(space).unwrap();
        let distribution = Distribution::new(&layout, 0.5, &device()).unwrap();
        let outputs = matrix(&[0.0, 9.0, 3f64.ln(), 1.0, 1.0, 0.7], ROWS);
        let observations = observations(Some(&[true, false, true, true, true]), ROWS);
        let mut batch = Batch::zeros(&layout, ROWS);
        let drawn = distribution
            .sample(&outputs, &observations, &mut Rng::stream(0, "", 0), &mut batch)
            .unwrap();

        let share = |entry, choice| {
            (0..ROWS).filter(|&row| batch.row(row).all::<u32>()[entry] == choice).count() as f64
                / ROWS as f64
        };
        assert!(
            share(0, 1) == 0.0
                && (share(0, 2) - 0.75).abs() < 0.01
                && (share(1, 0) - 0.5).abs() < 0.01
        );
        let scored = distribution.likelihood(&outputs, &observations, &as_tensors(&batch)).unwrap();
        assert!(
            scored.log_probability.as_vec().iter().zip(&drawn).all(|(a, b)| (a - b).abs() < 1e-5)
        );
        let sample_entropy = -drawn.iter().sum::<f64>() / ROWS as f64;
        assert!((scored.entropy.as_vec()[0] - sample_entropy).abs() < 0.02);
    }

    #[test]
    fn illegal_choices_get_no_probability_and_no_gradient_even_with_large_logits() {
        let layout = Layout::of(Space::Discrete(1400)).unwrap();
        let distribution = Distribution::new(&layout, 1.0, &device()).unwrap();
        let outputs =
            matrix(&(0..1400).map(|i| if i < 2 { -1e6 } else { 1e6 }).collect::<Vec<_>>(), 1);
        for (count, expected) in [(2, 2f64.ln()), (1, 0.0)] {
            let observations =
                observations(Some(&(0..1400).map(|i| i < count).collect::<Vec<_>>()), 1);
            let actions = as_tensors(&Batch::zeros(&layout, 1));
            let found = distribution.likelihood(&outputs.trace(), &observations, &actions).unwrap();
            assert!((found.log_probability.as_vec()[0] + expected).abs() < 1e-7);
            assert!((found.entropy.as_vec()[0] - expected).abs() < 1e-7);
            let gradient = (found.log_probability + found.entropy)
                .sum::<Rank0, _>()
                .backward()
                .get(&outputs)
                .as_vec();
            assert!(gradient[count..].iter().all(|&slope| slope == 0.0) && gradient[0].is_finite());
        }
    }
}
