//! A categorical critic's values, and its histogram loss, HL-Gauss (Imani and White, 2018).

use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use super::{CriticLoss, Support};
use crate::{Error, Matrix, Setup, Vector};

/// The standard deviation of a target's histogram, in atoms, as Farebrother et al. (2024) advise.
const SMOOTHING: f64 = 0.75;
/// The atoms beyond each end of the support, so that a histogram there still has the right mean.
const MARGIN: usize = 2;

/// Reads `[rows, atoms]` logits as distributions over evenly spaced values.
pub(crate) struct Histogram {
    support: Support,
    spacing: f64,
    /// The value of each atom.
    atoms: Vector,
}

/// Targets as histograms.
pub(super) struct Labels {
    targets: Vector,
    /// `[rows, atoms]`, and each row's sum.
    weights: (Matrix, Vector),
    /// How many targets were outside the support.
    pub clipped: Total,
}

/// A softmax before its division, which is then made once for each row.
struct Softmax<T> {
    /// Less their row's highest.
    logits: Matrix<T>,
    normalizer: Vector<T>,
    mean: Vector<T>,
}

impl Histogram {
    pub fn new(support: Support, setup: &mut Setup) -> Result<Self, Error> {
        let Support { low, high, atoms } = support;
        SettingError::check_range("categorical.atoms", atoms, 8..=1024)?;
        SettingError::check_range("categorical.low", low, -1e9..=1e9)?;
        SettingError::check_range("categorical.high", high, -1e9..=1e9)?;
        // In f32, closer limits would leave neighbouring atoms hardly apart.
        let least = low + 1e-3 * low.abs().max(1e-3);
        if high < least {
            let problem = format!("must be above `low`, at {least} or more, but is {high}");
            return Err(SettingError::new("categorical.high", problem).into());
        }
        setup.cannot_change("categorical", format!("(low: {low}, high: {high}, atoms: {atoms})"));
        let spacing = (high - low) / (atoms - 2 * MARGIN - 1) as f64;
        let values: Vec<_> =
            (0..atoms).map(|atom| low + spacing * (atom as f64 - MARGIN as f64)).collect();
        let atoms = setup.device().try_tensor_from_slice(&values, (atoms,))?;
        Ok(Self { support, spacing, atoms })
    }

    /// The mean of each row's distribution.
    pub fn values<T: Tape>(&self, logits: Matrix<T>) -> Result<Vector<T>, Error> {
        Ok(self.softmax(logits)?.mean)
    }

    pub(super) fn labels(&self, targets: &Vector) -> Result<Labels, Error> {
        let shape = (targets.shape().0, self.support.atoms);
        let within = targets.clone().try_clamp(self.support.low, self.support.high)?;
        let zeros = within.clone() * 0.0;
        let clipped =
            within.try_ne(targets)?.try_choose(zeros.clone() + 1.0, zeros)?.try_total()?;
        let distances = (within.clone().try_broadcast_like::<_, Axis<1>>(&shape)?)
            .try_sub(self.atoms.clone().try_broadcast_like::<_, Axis<0>>(&shape)?)?;
        let weights = (distances.square() * (-0.5 / (SMOOTHING * self.spacing).powi(2))).exp();
        let sums = weights.clone().try_sum::<_, Axis<1>>()?;
        Ok(Labels { targets: within, weights: (weights, sums), clipped })
    }

    /// The cross-entropy from the labels to each row's distribution.
    pub(super) fn loss(
        &self,
        logits: Matrix<OwnedTape>,
        labels: &Labels,
    ) -> Result<CriticLoss, Error> {
        let (Softmax { logits, normalizer, mean }, (weights, sums)) =
            (self.softmax(logits)?, labels.weights.clone());
        let labelled = logits.try_mul(weights)?.try_sum::<_, Axis<1>>()?.try_div(sums)?;
        let losses = normalizer.ln().try_sub(labelled)?;
        let errors = mean.detach().try_sub(labels.targets.clone())?;
        Ok(CriticLoss { losses, errors, q_sum: mean.try_total()? })
    }

    fn softmax<T: Tape>(&self, logits: Matrix<T>) -> Result<Softmax<T>, Error> {
        let shape @ (rows, atoms) = logits.shape();
        let highest = logits.detach().try_max::<(usize,), Axis<1>>()?;
        let logits = logits.try_sub(highest.try_broadcast_like::<_, Axis<1>>(&shape)?)?;
        let weights = logits.clone().exp();
        let normalizer = weights.clone().try_sum::<_, Axis<1>>()?;
        let weighted = weights.try_matmul(self.atoms.clone().try_reshape_like(&(atoms, 1))?)?;
        let mean = weighted.try_reshape_like(&(rows,))?.try_div(normalizer.clone())?;
        Ok(Softmax { logits, normalizer, mean })
    }
}
