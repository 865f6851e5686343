//! Layer norm's arithmetic, a row at a time while the row is in the nearest cache.

use super::real::Real;
use super::reduce::fold_run;
use super::simd::Simd;

#[inline(always)]
fn mean<F: Real>(row: &[F], term: impl Fn(F) -> F) -> F {
    fold_run(row, F::zero(), |sum, x| sum + term(x), |a, b| a + b) / F::of(row.len() as f64)
}

/// As [`Kernel::Normalize`](crate::backend::Kernel::Normalize) says.
pub(super) fn forward<F: Real>(simd: Simd, x: &[F], epsilon: F, scales: &mut [F], out: &mut [F]) {
    let len = out.len() / scales.len();
    simd.vectorize(
        #[inline(always)]
        || {
            for ((x, out), scale) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)).zip(scales)
            {
                let centre = mean(x, |x| x);
                let variance = mean(x, |x| (x - centre) * (x - centre));
                let factor = (variance + epsilon).sqrt().recip();
                for (out, &x) in out.iter_mut().zip(x) {
                    *out = (x - centre) * factor;
                }
                *scale = factor;
            }
        },
    );
}

/// As [`Kernel::NormalizeGradient`](crate::backend::Kernel::NormalizeGradient) says.
pub(super) fn gradient<F: Real>(simd: Simd, [y, dy, scales]: [&[F]; 3], out: &mut [F]) {
    let len = out.len() / scales.len();
    let rows = y.chunks_exact(len).zip(dy.chunks_exact(len)).zip(scales);
    simd.vectorize(
        #[inline(always)]
        || {
            for (((y, dy), &scale), out) in rows.zip(out.chunks_exact_mut(len)) {
                for (out, (&y, &dy)) in out.iter_mut().zip(y.iter().zip(dy)) {
                    *out = dy * y;
                }
                let (shift, slope) = (mean(dy, |dy| dy), mean(out, |product| product));
                for (out, (&y, &dy)) in out.iter_mut().zip(y.iter().zip(dy)) {
                    *out = (dy - shift - y * slope) * scale;
                }
            }
        },
    );
}
