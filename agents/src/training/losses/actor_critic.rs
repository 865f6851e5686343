//! The losses of PPO and SAC.

use thorndike_engine::{fused, prelude::*};

use crate::error::Result;
use crate::{ScalarTensor, Vector};

/// What [`clipped_surrogate`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Surrogate<T> {
    /// Each row's objective, which is to be maximised.
    pub objective: Vector<T>,
    /// The sum over the rows of `ratio - 1 - ln ratio`, an estimate of KL(old, new).
    pub approx_kl: Total,
    /// The number of rows whose ratio is outside the limits.
    pub clip_count: Total,
}

/// PPO's clipped surrogate objective (Schulman et al., 2017):
/// `min(ratio * advantage, clamp(ratio, low, high) * advantage)`.
///
/// `log_ratio` is `ln π(a|s) - ln π_old(a|s)`. The limits, usually `1 ± ε`, are tensors so that a
/// schedule does not change what a GPU replays.
pub fn clipped_surrogate<T: Tape>(
    log_ratio: Vector<T>,
    advantages: &Vector,
    limits: &[ScalarTensor; 2],
) -> Result<Surrogate<T>> {
    let rows = fused::clipped_surrogate(log_ratio, advantages, limits)?;
    let (approx_kl, clip_count) = (rows.approx_kl.try_total()?, rows.is_clipped.try_total()?);
    Ok(Surrogate { objective: rows.objective, approx_kl, clip_count })
}

/// `old_value + clamp(value - old_value, -limit, limit)`: a value that has moved further than
/// `limit` gets no gradient.
pub fn clipped_values<T: Tape>(values: Vector<T>, old: &Vector, limit: f64) -> Result<Vector<T>> {
    Ok(values.try_sub(old.clone())?.try_clamp(-limit, limit)? + old.clone())
}

/// `(value - return)²`.
pub fn value_loss<T: Tape>(values: Vector<T>, returns: &Vector) -> Result<Vector<T>> {
    Ok(fused::regression_loss(values, returns, None)?.losses)
}

/// SAC's estimate of the soft state value (Haarnoja et al., 2018), from twin critics' values of an
/// action that was drawn from the policy: `min(q1, q2) - alpha * ln π(a|s)`. The actor's loss is its
/// negative.
pub fn soft_values<T: Tape>(
    q: [Vector<T>; 2],
    log_probability: &Vector<T>,
    alpha: &ScalarTensor,
) -> Result<Vector<T>> {
    Ok(fused::soft_value(q, log_probability.clone(), alpha)?)
}

/// The loss that tunes SAC's temperature, as one row: `log_alpha * (entropy - target_entropy)`.
pub fn alpha_loss<T: Tape>(
    log_alpha: ScalarTensor<T>,
    entropy: &ScalarTensor,
    target_entropy: f64,
) -> Result<Vector<T>> {
    let entropy_error = entropy.clone() - target_entropy;
    Ok(log_alpha.try_mul(entropy_error)?.reshape_like(&(1,)))
}
