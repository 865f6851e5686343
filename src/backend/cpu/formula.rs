//! The element-wise formulas of [`crate::fused`], each with its derivatives.

use super::math::{self, at_least, at_most};
use super::real::Real;
use super::simd::Simd;
use crate::backend::{Buffer, Formula};

/// `ln √(2π)`.
const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

pub(super) fn run<F: Real>(
    simd: Simd,
    formula: Formula,
    inputs: &[&Buffer],
    first: &mut Buffer,
    more: &mut [Buffer],
) {
    let (zero, half, one) = (F::zero(), F::of(0.5), F::one());
    let number = |index: usize| inputs[index].slice::<F>()[0];
    macro_rules! each {
        (|$inputs:pat_param| $body:expr) => {
            each(
                simd,
                inputs,
                first,
                more,
                #[inline(always)]
                move |$inputs: [F; _]| $body,
            )
        };
    }
    match formula {
        Formula::Scale => {
            let factor = number(1);
            each!(|[x]| [x * factor, factor]);
        }
        Formula::RegressionLoss(None) => each!(|[value, target]| {
            let error = value - target;
            [error * error, error + error, error]
        }),
        Formula::RegressionLoss(Some(delta)) => each!(|[value, target]| {
            let error = value - target;
            let slope = at_most(at_least(error, F::of(-delta)), F::of(delta));
            [slope * (error - half * slope), slope, error]
        }),
        Formula::ClippedSurrogate => {
            let (low, high) = (number(2), number(3));
            each!(|[log_ratio, advantage]| {
                let ratio = math::exp(log_ratio);
                let clipped = at_most(at_least(ratio, low), high);
                let (free, held) = (ratio * advantage, clipped * advantage);
                let slope = if held < free { zero } else { free };
                let is_clipped = if clipped == ratio { zero } else { one };
                [math::minimum(free, held), slope, ratio - one - log_ratio, is_clipped]
            });
        }
        Formula::SoftValue => {
            let alpha = number(3);
            each!(|[q1, q2, log_p]| {
                // A tie splits the gradient.
                let share = if q1 < q2 { one } else { zero };
                let share = if q1 == q2 { half } else { share };
                [math::minimum(q1, q2) - log_p * alpha, share, one - share, -alpha]
            });
        }
        Formula::Gaussian => each!(|[mean, log_std, x]| {
            let precision = math::exp(-log_std);
            let z = (x - mean) * precision;
            [-half * z * z - (log_std + F::of(LOG_ROOT_TAU)), z * precision, z * z - one]
        }),
        Formula::SquashedGaussian { log_std_limits: [low, high], slope_floor } => {
            each!(|[mean, free_log_std, noise]| {
                let (low, high) = (F::of(low), F::of(high));
                let log_std = at_most(at_least(free_log_std, low), high);
                let passes = if (free_log_std > low) & (free_log_std < high) { one } else { zero };
                let offset = math::exp(log_std) * noise;
                let action = math::tanh(offset + mean);
                let slope = action.mul_add(-action, one);
                let floored = slope + F::of(slope_floor);
                let gaussian = half * noise * noise + F::of(LOG_ROOT_TAU);
                let log_p = -(log_std + gaussian + math::ln(floored));
                let by_mean = (action + action) * slope / floored;
                let by_log_std = passes * (by_mean * offset - one);
                [action, slope, passes * slope * offset, log_p, by_mean, by_log_std]
            });
        }
    }
}

/// `formula` on each element of the first `INPUTS` inputs. It works on copies of a few elements,
/// which the compiler can see do not overlap.
#[inline(always)]
fn each<F: Real, const INPUTS: usize, const OUTPUTS: usize>(
    simd: Simd,
    inputs: &[&Buffer],
    first: &mut Buffer,
    more: &mut [Buffer],
    formula: impl Fn([F; INPUTS]) -> [F; OUTPUTS],
) {
    const RUN: usize = 64;
    let len = first.len();
    assert_eq!(1 + more.len(), OUTPUTS);
    let (mut from, mut to) = ([[F::zero(); RUN]; INPUTS], [[F::zero(); RUN]; OUTPUTS]);
    for start in (0..len).step_by(RUN) {
        let count = RUN.min(len - start);
        for (copy, input) in from.iter_mut().zip(inputs) {
            copy[..count].copy_from_slice(&input.slice()[start..][..count]);
        }
        simd.vectorize(
            #[inline(always)]
            || compute(&from, &mut to, count.next_multiple_of(16).min(RUN), &formula),
        );
        for (copy, output) in to.iter().zip([&mut *first].into_iter().chain(&mut *more)) {
            output.slice_mut()[start..][..count].copy_from_slice(&copy[..count]);
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
fn compute<F: Real, const INPUTS: usize, const OUTPUTS: usize, const RUN: usize>(
    from: &[[F; RUN]; INPUTS],
    to: &mut [[F; RUN]; OUTPUTS],
    count: usize,
    formula: &impl Fn([F; INPUTS]) -> [F; OUTPUTS],
) {
    for i in 0..count.min(RUN) {
        let mut inputs = [F::zero(); INPUTS];
        for input in 0..INPUTS {
            inputs[input] = from[input][i];
        }
        let outputs = formula(inputs);
        for output in 0..OUTPUTS {
            to[output][i] = outputs[output];
        }
    }
}
