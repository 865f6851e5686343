//! DQN's arithmetic, as pure functions.
//!
//! A network gives `[rows, atoms * actions]`: a row of action values for each atom. An atom is a
//! quantile of the return or, if there is only one, its mean.

use thorndike_engine::{Error as EngineError, prelude::*};

use crate::actions::mean_of;
use crate::{Indices, Matrix, Observations, Transitions, Vector};

/// The best legal action of each row.
pub(super) fn best_actions(
    outputs: Matrix,
    atoms: usize,
    observations: &Observations,
) -> Result<Indices, EngineError> {
    observations.masked(mean_of(outputs, atoms)?)?.try_argmax()
}

/// `[rows, atoms]`: the atoms of one action for each row.
pub(super) fn atoms_of<T: Tape>(outputs: Matrix<T>, atoms: usize, actions: Indices) -> Matrix<T> {
    let (rows, width) = outputs.shape();
    outputs
        .reshape_like(&(rows, atoms, width / atoms))
        .select(actions.broadcast_like::<_, Axis<1>>(&(rows, atoms)))
}

/// `reward + discount * atom`, for each atom of each row's next action.
pub(super) fn target_atoms(batch: &Transitions, next_atoms: Matrix) -> Matrix {
    let [rewards, discounts] = [&batch.rewards, &batch.discounts]
        .map(|x| x.clone().broadcast_like::<_, Axis<1>>(&next_atoms));
    rewards + discounts * next_atoms
}

/// The quantile Huber loss of each row (Dabney et al., 2018): summed over the predicted quantiles,
/// and averaged over the target's. `levels` are the quantiles' probabilities.
pub(super) fn quantile_losses(
    predicted: Matrix<OwnedTape>,
    targets: Matrix,
    levels: &Vector,
) -> Vector<OwnedTape> {
    let (rows, atoms) = predicted.shape();
    let pairs = (rows, atoms, atoms);
    let shortfall = targets.broadcast_like::<_, Axis<1>>(&pairs)
        - predicted.broadcast_like::<_, Axis<2>>(&pairs);
    let cost = |excess: Tensor<_, _, _, OwnedTape>| {
        excess.relu().huber(1.0).mean::<(usize, usize), Axis<2>>()
    };
    let (too_low, too_high) = (cost(shortfall.clone()), cost(-shortfall));
    let levels = levels.clone().broadcast_like::<_, Axis<0>>(&(rows, atoms));
    (too_low * levels.clone() + too_high * (-levels + 1.0)).sum::<_, Axis<1>>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(values: &[f64]) -> Matrix {
        AnyDevice::cpu(Cpu::default(), Precision::F32).tensor_from_slice(values, (1, values.len()))
    }

    #[test]
    fn one_network_may_choose_the_action_that_another_values() {
        let (online, target) = (row(&[1.0, 2.0]), row(&[5.0, 3.0]));
        let value = |chooser: &Matrix, penalties| {
            let best =
                best_actions(chooser.clone(), 1, &Observations { features: row(&[]), penalties })
                    .unwrap();
            atoms_of(target.clone(), 1, best).as_vec()[0]
        };
        assert_eq!([value(&online, None), value(&target, None)], [3.0, 5.0]);
        assert_eq!(value(&target, Some(row(&[-1e30, 0.0]))), 3.0);
    }
}
