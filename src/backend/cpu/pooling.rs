//! The maximum or the mean of each window of each channel.

use core::ops::Range;

use super::math;
use super::real::Real;
use super::simd::Simd;
use crate::backend::{Patches, Pooling};

/// The pixels of an axis that the window at `position` covers. There is at least one.
#[inline(always)]
fn covered(patches: Patches, axis: usize, position: usize) -> Range<usize> {
    let start = position * patches.stride;
    let end = patches.images[axis].min(start + patches.kernel - patches.padding);
    start.saturating_sub(patches.padding)..end
}

/// `planes` and `out` hold the same whole channels.
pub(super) fn pool<F: Real>(
    simd: Simd,
    op: Pooling,
    patches: Patches,
    planes: &[F],
    out: &mut [F],
) {
    match op {
        Pooling::Max => fold_windows(simd, patches, planes, out, F::neg_infinity(), math::maximum),
        Pooling::Mean => {
            fold_windows(simd, patches, planes, out, F::zero(), |a, b| a + b);
            let area = F::of(patches.kernel as f64).powi(2);
            out.iter_mut().for_each(|sum| *sum = *sum / area);
        }
    }
}

/// Down the columns and then along the line, at every pixel, so that both loops vectorise.
fn fold_windows<F: Real>(
    simd: Simd,
    patches: Patches,
    planes: &[F],
    out: &mut [F],
    identity: F,
    combine: impl Fn(F, F) -> F,
) {
    let Patches { images: [.., height, width], kernel, stride, padding, .. } = patches;
    let [rows, columns] = patches.positions();
    let mut line = alloc::vec![identity; width + 2 * padding];
    let mut windows = alloc::vec![identity; line.len() + 1 - kernel];
    simd.vectorize(
        #[inline(always)]
        || {
            for (index, out) in out.chunks_exact_mut(columns).enumerate() {
                let plane = &planes[index / rows * height * width..];
                line.fill(identity);
                for row in covered(patches, 2, index % rows) {
                    for (total, &x) in
                        line[padding..].iter_mut().zip(&plane[row * width..][..width])
                    {
                        *total = combine(*total, x);
                    }
                }
                windows.fill(identity);
                for shift in 0..kernel {
                    for (total, &x) in windows.iter_mut().zip(&line[shift..]) {
                        *total = combine(*total, x);
                    }
                }
                for (column, out) in out.iter_mut().enumerate() {
                    *out = windows[column * stride];
                }
            }
        },
    );
}

/// `planes`, `dy` and `out` hold the same whole channels.
pub(super) fn pool_gradient<F: Real>(
    op: Pooling,
    patches: Patches,
    [planes, dy]: [&[F]; 2],
    out: &mut [F],
) {
    let ([.., height, width], [rows, columns]) = (patches.images, patches.positions());
    let area = F::of(patches.kernel as f64).powi(2);
    out.fill(F::zero());
    for (index, dy) in dy.chunks_exact(columns).enumerate() {
        let lines =
            covered(patches, 2, index % rows).map(|row| (index / rows * height + row) * width);
        for (column, &dy) in dy.iter().enumerate() {
            let across = covered(patches, 3, column);
            let pixels = lines.clone().flat_map(|line| line + across.start..line + across.end);
            match op {
                Pooling::Mean => pixels.for_each(|pixel| out[pixel] = out[pixel] + dy / area),
                Pooling::Max => {
                    let first_largest = |best: usize, pixel: usize| {
                        if planes[pixel] > planes[best] || planes[pixel].is_nan() {
                            pixel
                        } else {
                            best
                        }
                    };
                    let best = pixels.reduce(first_largest).expect("a window covers a pixel");
                    out[best] = out[best] + dy;
                }
            }
        }
    }
}
