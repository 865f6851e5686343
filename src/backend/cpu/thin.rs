//! Products with a few columns, such as a network's head, as dot products. Tiles of the output
//! would leave most lanes idle.
//!
//! Term `k` goes to partial sum `k % 8`, and those are added as a balanced tree. Whether a product
//! is computed here does not depend on its rows, so a row has the same bits in any batch.

use super::elementwise::unary_in_place;
use super::lanes::Lanes;
use super::memory::Memory;
use super::real::Real;
use super::simd::Simd;
use crate::backend::Product;
use crate::error::Result;

const PARTIALS: usize = 8;
/// Rows whose sums are added up together.
const ROWS: usize = 4;
const MOST_COLUMNS: usize = 8;
const LEAST_DEPTH: usize = 16;

#[inline]
pub(super) fn fits<Data>(product: &Product<Data>) -> bool {
    !product.a.transposed && product.n <= MOST_COLUMNS && product.k >= LEAST_DEPTH
}

pub(super) fn multiply<F: Real>(simd: Simd, product: &Product<&[F]>, out: &mut [F]) -> Result<()> {
    let &Product { a, b, m, k, n, bias, activation, .. } = product;
    let mut transposed;
    // `[n, k]`.
    let columns = if b.transposed || n == 1 {
        &b.data[..n * k]
    } else {
        transposed = Memory::take(n * k * size_of::<F>())?;
        for (j, column) in transposed.as_mut_slice().chunks_exact_mut(k).enumerate() {
            column.iter_mut().zip(b.data.chunks_exact(n)).for_each(|(to, row)| *to = row[j]);
        }
        transposed.as_slice()
    };
    for (j, column) in columns.chunks_exact(k).enumerate() {
        // Adding a negative zero changes nothing.
        let bias = bias.map_or(F::neg_zero(), |bias| bias[j]);
        dots(simd, &a.data[..m * k], column, bias, (&mut out[j..], n));
    }
    activation.into_iter().for_each(|op| unary_in_place(simd, op, out));
    Ok(())
}

/// `out[r * stride]` is row `r` of `rows` times `column`, plus `bias`.
fn dots<F: Real>(simd: Simd, rows: &[F], column: &[F], bias: F, (out, stride): (&mut [F], usize)) {
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    if simd.level() >= super::simd::Level::Avx2 && size_of::<F>() == size_of::<f32>() {
        use bytemuck::{cast, cast_slice, cast_slice_mut};
        let (rows, column, out) = (cast_slice(rows), cast_slice(column), cast_slice_mut(out));
        // SAFETY: a `Simd` holds only levels that were detected, and this one has AVX2 and FMA.
        return unsafe { x86::dots(rows, column, cast(bias), out, stride) };
    }
    simd.vectorize(
        #[inline(always)]
        || in_lanes::<F, F::Baseline>(rows, column, bias, out, stride),
    );
}

/// `V` is the target's baseline, with two or four lanes.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
fn in_lanes<F: Real, V: Lanes<Element = F>>(
    rows: &[F],
    column: &[F],
    bias: F,
    out: &mut [F],
    stride: usize,
) {
    let (k, m, vectors) = (column.len(), rows.len() / column.len(), PARTIALS / V::WIDTH);
    let padded = |rest: &[F]| -> [F; PARTIALS] {
        core::array::from_fn(|i| rest.get(i).copied().unwrap_or(F::zero()))
    };
    let whole = k - k % PARTIALS;
    let last_weights = padded(&column[whole..]);
    for first in (0..m).step_by(ROWS) {
        // The last row stands in for any beyond it.
        let starts = [0, 1, 2, 3].map(|r| &rows[(first + r).min(m - 1) * k..][..k]);
        // SAFETY: every processor of the target has `V`. Each load and store is within `PARTIALS`
        // elements: those of an array, or those from `at` of a row or the column, which have `k`.
        unsafe {
            let mut sums = [[V::splat(F::zero()); PARTIALS / 2]; ROWS];
            for at in (0..whole).step_by(PARTIALS) {
                let terms = starts.map(|row| row.as_ptr().add(at));
                add_products(&mut sums, terms, column.as_ptr().add(at));
            }
            if whole < k {
                let last_terms = starts.map(|row| padded(&row[whole..]));
                let terms = last_terms.each_ref().map(|terms| terms.as_ptr());
                add_products(&mut sums, terms, last_weights.as_ptr());
            }
            for r in 0..ROWS {
                let mut partials = [F::zero(); PARTIALS];
                for v in 0..vectors {
                    sums[r][v].store(partials.as_mut_ptr().add(v * V::WIDTH), None);
                }
                let [a, b, c, d, e, f, g, h] = partials;
                if first + r < m {
                    out[(first + r) * stride] = (((a + b) + (c + d)) + ((e + f) + (g + h))) + bias;
                }
            }
        }
    }
}

/// # Safety
///
/// The processor must have `V`'s instruction set, and each pointer [`PARTIALS`] elements.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
unsafe fn add_products<V: Lanes>(
    sums: &mut [[V; PARTIALS / 2]; ROWS],
    terms: [*const V::Element; ROWS],
    weights: *const V::Element,
) {
    for v in 0..PARTIALS / V::WIDTH {
        for r in 0..ROWS {
            // SAFETY: the caller's contract.
            unsafe {
                let terms = V::load(terms[r].add(v * V::WIDTH), None);
                sums[r][v] = terms.mul_add(V::load(weights.add(v * V::WIDTH), None), sums[r][v]);
            }
        }
    }
}

#[cfg(all(target_arch = "x86_64", feature = "std"))]
mod x86 {
    use core::arch::x86_64::*;

    use super::{PARTIALS, ROWS};

    #[target_feature(enable = "avx2,fma")]
    pub(super) fn dots(rows: &[f32], column: &[f32], bias: f32, out: &mut [f32], stride: usize) {
        let (k, m) = (column.len(), rows.len() / column.len());
        let whole = k - k % PARTIALS;
        let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32((k - whole) as i32), lanes);
        for first in (0..m).step_by(ROWS) {
            let mut sums = [_mm256_setzero_ps(); ROWS];
            // SAFETY: each start is that of one of the `m` rows of `k`, and each load is within the
            // row and the column: the last is masked to what is left of them.
            unsafe {
                // The last row stands in for any beyond it.
                let starts = [0, 1, 2, 3].map(|r| rows.as_ptr().add((first + r).min(m - 1) * k));
                let mut at = 0;
                while at < whole {
                    let weights = _mm256_loadu_ps(column.as_ptr().add(at));
                    for (sum, start) in sums.iter_mut().zip(starts) {
                        *sum = _mm256_fmadd_ps(_mm256_loadu_ps(start.add(at)), weights, *sum);
                    }
                    at += PARTIALS;
                }
                if whole < k {
                    let weights = _mm256_maskload_ps(column.as_ptr().add(at), mask);
                    for (sum, start) in sums.iter_mut().zip(starts) {
                        *sum =
                            _mm256_fmadd_ps(_mm256_maskload_ps(start.add(at), mask), weights, *sum);
                    }
                }
            }
            let halves =
                _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
            let totals =
                _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves));
            let totals: [f32; ROWS] = bytemuck::cast(_mm_add_ps(totals, _mm_set1_ps(bias)));
            for (r, total) in totals.into_iter().enumerate() {
                if first + r < m {
                    out[(first + r) * stride] = total;
                }
            }
        }
    }
}
