//! Targets and losses for action values.
//!
//! A Q-network gives `[rows, atoms * actions]`: a row of action values for each atom. An atom is a
//! quantile of the return or, if there is only one, its mean.

use thorndike_engine::{fused, prelude::*};

use crate::error::Result;
use crate::experience::actions::mean_of;
use crate::{Indices, Matrix, Observations, Transitions, Vector};

/// The legal action of each row whose mean over the atoms is highest. `q` is `[rows, atoms * actions]`.
pub fn greedy_actions(q: Matrix, atoms: usize, observations: &Observations) -> Result<Indices> {
    Ok(observations.masked(mean_of(q, atoms)?)?.try_argmax()?)
}

/// `Q(s, a)` as `[rows, atoms]`, from `q` of `[rows, atoms * actions]` and an action for each row.
#[doc(alias = "gather")]
pub fn select_atoms<T: Tape>(q: Matrix<T>, atoms: usize, actions: Indices) -> Result<Matrix<T>> {
    let (rows, width) = q.shape();
    let actions = actions.try_broadcast_like::<_, Axis<1>>(&(rows, atoms))?;
    Ok(q.try_reshape_like(&(rows, atoms, width / atoms.max(1)))?.try_select(actions)?)
}

/// The TD target `reward + discount * next_atom`, for each of `[rows, atoms]`.
pub fn target_atoms(batch: &Transitions, next_atoms: Matrix) -> Result<Matrix> {
    let [rewards, discounts] = [&batch.rewards, &batch.discounts]
        .map(|x| x.clone().try_broadcast_like::<_, Axis<1>>(&next_atoms));
    Ok(rewards?.try_add(discounts?.try_mul(next_atoms)?)?)
}

/// What [`td_loss`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct TdLoss<T> {
    /// The loss of each row.
    pub losses: Vector<T>,
    /// The TD error of each row, `q - target`.
    pub errors: Vector,
}

/// The temporal-difference loss. With `e = q - target`, it is `e²` or, given a `huber_delta` δ,
/// `e² / 2` where `|e| ≤ δ` and `δ (|e| - δ / 2)` elsewhere.
pub fn td_loss<T: Tape>(
    q: Vector<T>,
    targets: &Vector,
    huber_delta: Option<f64>,
) -> Result<TdLoss<T>> {
    let fused::RegressionLoss { losses, errors, .. } =
        fused::regression_loss(q, targets, huber_delta)?;
    Ok(TdLoss { losses, errors })
}

/// The quantile Huber loss (Dabney et al., 2018). With `u = target[j] - quantile[i]`, it is
/// `Σ_i mean_j |level[i] - 1(u < 0)| huber(u)`, where δ is 1.
///
/// `quantiles` and `targets` are `[rows, atoms]`, and `levels` are the quantiles' probabilities.
pub fn quantile_huber_loss<T: Tape>(
    quantiles: Matrix<T>,
    targets: Matrix,
    levels: &Vector,
) -> Result<Vector<T>> {
    let (rows, atoms) = quantiles.shape();
    let pairs = (rows, atoms, atoms);
    let errors = (targets.try_broadcast_like::<_, Axis<1>>(&pairs)?.with_tape::<T>())
        .try_sub(quantiles.try_broadcast_like::<_, Axis<2>>(&pairs)?)?;
    let cost =
        |excess: Tensor<_, _, _, T>| excess.relu().huber(1.0).try_mean::<(usize, usize), Axis<2>>();
    let (too_low, too_high) = (cost(errors.clone())?, cost(-errors)?);
    let levels = levels.clone().try_broadcast_like::<_, Axis<0>>(&(rows, atoms))?;
    Ok((too_low.try_mul(levels.clone())? + too_high * (-levels + 1.0)).sum::<_, Axis<1>>())
}
