//! Sums and maxima along an axis, in an order that depends on the shape alone.

use num_traits::AsPrimitive;

use super::math;
use super::real::Real;
use super::simd::Simd;
use crate::backend::{Reduction, Span};

/// A contiguous run is folded into this many interleaved partial results on every processor.
const PARTIALS: usize = 32;

pub(super) fn reduce<F: Real>(simd: Simd, op: Reduction, x: &[F], span: Span, out: &mut [F]) {
    match op {
        Reduction::Sum => fold_axis(simd, x, span, out, F::zero(), |a, b| a + b),
        Reduction::Max => fold_axis(simd, x, span, out, F::neg_infinity(), math::maximum),
    }
}

/// In f64, in four interleaved partial sums.
pub(super) fn total<T: AsPrimitive<f64>>(x: &[T]) -> f64 {
    let (chunks, rest) = x.as_chunks::<4>();
    let add = |sums: [f64; 4], x: &[T; 4]| core::array::from_fn(|i| sums[i] + x[i].as_());
    let [a, b, c, d] = chunks.iter().fold([0.0; 4], add);
    rest.iter().fold((a + b) + (c + d), |sum, x| sum + x.as_())
}

/// In f64, since the square of a large but finite f32 gradient overflows f32.
pub(super) fn sum_of_squares<F: Real>(simd: Simd, x: &[F]) -> f64 {
    let add_square = |sum: f64, x: F| sum + x.as_() * x.as_();
    simd.vectorize(
        #[inline(always)]
        || fold_run(x, 0.0, add_square, |a, b| a + b),
    )
}

fn fold_axis<F: Real>(
    simd: Simd,
    x: &[F],
    Span { len, inner, .. }: Span,
    out: &mut [F],
    identity: F,
    combine: impl Fn(F, F) -> F + Copy,
) {
    out.fill(identity);
    if len == 0 {
        return;
    }
    simd.vectorize(
        #[inline(always)]
        || {
            for (block, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
                if inner == 1 {
                    out[0] = fold_run(block, identity, combine, combine);
                } else {
                    fold_rows(block, out, combine);
                }
            }
        },
    );
}

#[inline(always)]
pub(super) fn fold_run<F: Copy, Total: Copy>(
    x: &[F],
    identity: Total,
    absorb: impl Fn(Total, F) -> Total,
    combine: impl Fn(Total, Total) -> Total,
) -> Total {
    let (chunks, rest) = x.as_chunks::<PARTIALS>();
    let mut total = identity;
    if !chunks.is_empty() {
        let mut partials = [identity; PARTIALS];
        for chunk in chunks {
            for (partial, &x) in partials.iter_mut().zip(chunk) {
                *partial = absorb(*partial, x);
            }
        }
        // By halves, which vectorises.
        for half in [16, 8, 4, 2, 1] {
            for i in 0..half {
                partials[i] = combine(partials[i], partials[half + i]);
            }
        }
        total = partials[0];
    }
    rest.iter().copied().fold(total, absorb)
}

/// Folds rows of `out.len()` into `out`, each column from top to bottom.
#[inline(always)]
fn fold_rows<F: Real>(rows: &[F], out: &mut [F], combine: impl Fn(F, F) -> F + Copy) {
    let done = fold_columns::<F, 64>(rows, out, 0, combine);
    let done = fold_columns::<F, 16>(rows, out, done, combine);
    let done = fold_columns::<F, 4>(rows, out, done, combine);
    fold_columns::<F, 1>(rows, out, done, combine);
}

/// Folds strips of `WIDTH` columns, which stay in registers. Returns the first column left over.
#[inline(always)]
fn fold_columns<F: Real, const WIDTH: usize>(
    rows: &[F],
    out: &mut [F],
    mut first: usize,
    combine: impl Fn(F, F) -> F,
) -> usize {
    let row_len = out.len();
    for strip in out[first..].as_chunks_mut::<WIDTH>().0 {
        let mut totals = *strip;
        for row in rows.chunks_exact(row_len) {
            for (total, &x) in totals.iter_mut().zip(&row[first..][..WIDTH]) {
                *total = combine(*total, x);
            }
        }
        *strip = totals;
        first += WIDTH;
    }
    first
}
