//! The likelihood of choices under a softmax. It is vectorised across rows, which are often short.

use super::math;
use super::memory::Memory;
use super::real::Real;
use super::simd::Simd;
use crate::error::Result;

const ROWS: usize = 16;

/// As [`Kernel::Categorical`](crate::backend::Kernel::Categorical) says, for choices within the rows.
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be vectorised")]
pub(super) fn likelihood<F: Real>(
    simd: Simd,
    logits: &[F],
    chosen: &[u32],
    log_p: &mut [F],
    [entropy, log_p_slopes, entropy_slopes]: [&mut [F]; 3],
) -> Result<()> {
    let width = logits.len() / chosen.len();
    // For each column of a block: its logits and then log-probabilities, and its probabilities.
    let mut scratch = Memory::take(width * size_of::<[[F; ROWS]; 2]>())?;
    let columns = scratch.as_mut_slice::<[[F; ROWS]; 2]>();
    columns.fill([[F::zero(); ROWS]; 2]);
    simd.vectorize(
        #[inline(always)]
        || {
            for first in (0..chosen.len()).step_by(ROWS) {
                let count = ROWS.min(chosen.len() - first);
                let block = first * width..(first + count) * width;
                let mut peaks = [F::neg_infinity(); ROWS];
                // Lanes beyond the last row hold whatever they held, and are never read.
                for (c, [column, _]) in columns.iter_mut().enumerate() {
                    let logits = logits[block.clone()][c..].iter().step_by(width);
                    column.iter_mut().zip(logits).for_each(|(to, &logit)| *to = logit);
                }
                for [column, _] in columns.iter() {
                    for r in 0..ROWS {
                        peaks[r] = math::maximum(peaks[r], column[r]);
                    }
                }
                let mut totals = [F::zero(); ROWS];
                for [column, weights] in columns.iter_mut() {
                    for r in 0..ROWS {
                        column[r] = column[r] - peaks[r];
                        weights[r] = math::exp(column[r]);
                        totals[r] = totals[r] + weights[r];
                    }
                }
                let (mut log_totals, mut entropies) = (totals, [F::zero(); ROWS]);
                for r in 0..ROWS {
                    log_totals[r] = math::ln(totals[r]);
                }
                for [column, weights] in columns.iter_mut() {
                    for r in 0..ROWS {
                        column[r] = column[r] - log_totals[r];
                        weights[r] = weights[r] / totals[r];
                        entropies[r] = entropies[r] - weights[r] * column[r];
                    }
                }

                let (by_log_p, by_entropy) =
                    (&mut log_p_slopes[block.clone()], &mut entropy_slopes[block]);
                for (c, [column, weights]) in columns.iter().enumerate() {
                    let mut slopes = [[F::zero(); ROWS]; 2];
                    for r in 0..ROWS {
                        (slopes[0][r], slopes[1][r]) =
                            (-weights[r], -weights[r] * (column[r] + entropies[r]));
                    }
                    for (all, slopes) in [&mut *by_log_p, &mut *by_entropy].into_iter().zip(&slopes)
                    {
                        all[c..].iter_mut().step_by(width).zip(slopes).for_each(|(to, &x)| *to = x);
                    }
                }
                for (r, &choice) in chosen[first..][..count].iter().enumerate() {
                    let slope = &mut by_log_p[r * width + choice as usize];
                    *slope = *slope + F::one();
                    (log_p[first + r], entropy[first + r]) =
                        (columns[choice as usize][0][r], entropies[r]);
                }
            }
        },
    );
    Ok(())
}
