//! Generalised advantage estimation (Schulman et al., 2016).

use crate::Window;

/// The generalised advantage estimate (GAE) of each step of a rollout:
/// `A[t] = reward + discount * (next_value + lambda * A[t + 1]) - value`.
///
/// All slices are time-major over `envs` envs. `steps` are one-step windows, `values` are those of
/// the observations before them, and `next_values` of the observations after. A truncated episode
/// bootstraps from its next value, and the sum stops at the end of any episode. An idle step's
/// advantage is 0.
#[doc(alias = "GAE")]
pub fn generalized_advantages(
    steps: &[Window],
    values: &[f64],
    next_values: &[f64],
    envs: usize,
    lambda: f64,
) -> Vec<f64> {
    let mut advantages = Vec::new();
    write_advantages(steps, [values, next_values], envs, lambda, &mut advantages);
    advantages
}

pub(super) fn write_advantages(
    steps: &[Window],
    [values, next_values]: [&[f64]; 2],
    envs: usize,
    lambda: f64,
    advantages: &mut Vec<f64>,
) {
    advantages.clear();
    advantages.resize(steps.len(), 0.0);
    for (index, step) in steps.iter().enumerate().rev().filter(|(_, step)| !step.is_idle) {
        let later = if step.ends_episode {
            0.0
        } else {
            advantages.get(index + envs).copied().unwrap_or(0.0)
        };
        advantages[index] =
            step.reward + step.discount * (next_values[index] + lambda * later) - values[index];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Position;

    #[test]
    fn the_sum_stops_at_either_kind_of_ending_and_only_truncation_bootstraps() {
        let step = |reward, discount, ends_episode| Window {
            reward,
            discount,
            ends_episode,
            is_idle: false,
            last: Position::FIRST,
        };
        // Env 0 is truncated at its second step, and env 1 terminates there. 1000 is a decoy.
        let steps = [
            step(1.0, 0.5, false),
            step(1.0, 0.5, false),
            step(2.0, 0.5, true),
            step(2.0, 0.0, true),
            step(1000.0, 0.5, false),
            step(1000.0, 0.5, false),
        ];
        let (values, next_values) =
            ([1.0, 1.0, 4.0, 4.0, 0.0, 0.0], [4.0, 4.0, 8.0, 1000.0, 2.0, 4.0]);
        let expected = [2.0 + 0.25 * 2.0, 2.0 + 0.25 * -2.0, 2.0, -2.0, 1001.0, 1002.0];
        assert_eq!(generalized_advantages(&steps, &values, &next_values, 2, 0.5), expected);
    }
}
