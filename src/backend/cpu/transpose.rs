//! Matrix transposition, which every backward pass through a layer needs for its weights.

use super::real::Real;
use super::simd::Simd;

const BLOCK: usize = 8;

/// Transposes each matrix of `x`. `out` is the part of the result from `first`, in whole rows.
pub(super) fn each_matrix<F: Real>(
    simd: Simd,
    [rows, columns]: [usize; 2],
    x: &[F],
    mut first: usize,
    mut out: &mut [F],
) {
    while !out.is_empty() {
        let (matrix, column) = (first / (rows * columns), first / rows % columns);
        let count = (columns - column).min(out.len() / rows);
        transpose(simd, [rows, count], &x[matrix * rows * columns + column..], columns, out, rows);
        (first, out) = (first + count * rows, &mut out[count * rows..]);
    }
}

/// `to[c * to_stride + r] = from[r * from_stride + c]`.
pub(super) fn transpose<F: Real>(
    simd: Simd,
    [rows, columns]: [usize; 2],
    from: &[F],
    from_stride: usize,
    to: &mut [F],
    to_stride: usize,
) {
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    if simd.level() >= super::simd::Level::Avx2
        && size_of::<F>() == size_of::<f32>()
        && rows >= BLOCK
        && columns >= BLOCK / 2
    {
        let (from, to) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
        // SAFETY: a `Simd` holds only levels that were detected, and this one includes AVX2.
        return unsafe { x86::transpose([rows, columns], from, from_stride, to, to_stride) };
    }
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    if simd.level() == super::simd::Level::Baseline
        && size_of::<F>() == size_of::<f32>()
        && rows.min(columns) >= neon::SIDE
    {
        let (from, to) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
        return neon::transpose([rows, columns], from, from_stride, to, to_stride);
    }
    if (rows == 1 && to_stride == 1) || (columns == 1 && from_stride == 1) {
        return to[..rows * columns].copy_from_slice(&from[..rows * columns]);
    }
    // Four stacked frames, whose channels go last.
    if rows == 4 && to_stride == 4 {
        let [a, b, c, d] = [0, 1, 2, 3].map(|row| &from[row * from_stride..][..columns]);
        let to = &mut to.as_chunks_mut().0[..columns];
        return simd.vectorize(
            #[inline(always)]
            move || {
                for ((((to, &a), &b), &c), &d) in to.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *to = [a, b, c, d];
                }
            },
        );
    }
    // The inner loop runs along the longer side, so that a thin matrix is not all loop overhead.
    let (mut sides, mut from_steps, mut to_steps) =
        ([rows, columns], [from_stride, 1], [1, to_stride]);
    if rows > columns {
        [&mut sides, &mut from_steps, &mut to_steps].into_iter().for_each(|pair| pair.reverse());
    }
    for first in (0..sides[1]).step_by(BLOCK * BLOCK) {
        for short in 0..sides[0] {
            for long in first..sides[1].min(first + BLOCK * BLOCK) {
                to[short * to_steps[0] + long * to_steps[1]] =
                    from[short * from_steps[0] + long * from_steps[1]];
            }
        }
    }
}

#[cfg(all(target_arch = "x86_64", feature = "std"))]
mod x86 {
    use core::arch::x86_64::*;

    use super::BLOCK;

    /// Where a side is not a multiple of the block, its last block overlaps the one before.
    #[target_feature(enable = "avx2")]
    pub(super) fn transpose(
        [rows, columns]: [usize; 2],
        from: &[f32],
        from_stride: usize,
        to: &mut [f32],
        to_stride: usize,
    ) {
        assert!(rows >= BLOCK && (rows - 1) * from_stride + columns <= from.len());
        assert!(columns >= BLOCK / 2 && (columns - 1) * to_stride + rows <= to.len());
        for row in (0..rows).step_by(BLOCK) {
            let row = row.min(rows - BLOCK);
            for column in (0..columns).step_by(BLOCK / 2) {
                let column = column.min(columns - BLOCK / 2);
                // SAFETY: these 8 rows and 4 columns lie within the sizes that were checked above.
                unsafe {
                    let from = from.as_ptr().add(row * from_stride + column);
                    let to = to.as_mut_ptr().add(column * to_stride + row);
                    // Rows r and r + 4 share a register, so both halves do a 4 x 4 transpose.
                    let pair = |r: usize| {
                        _mm256_loadu2_m128(
                            from.add((r + 4) * from_stride),
                            from.add(r * from_stride),
                        )
                    };
                    let (r0, r1, r2, r3) = (pair(0), pair(1), pair(2), pair(3));
                    let (low01, low23) = (_mm256_unpacklo_ps(r0, r1), _mm256_unpacklo_ps(r2, r3));
                    let (high01, high23) = (_mm256_unpackhi_ps(r0, r1), _mm256_unpackhi_ps(r2, r3));
                    _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(low01, low23));
                    _mm256_storeu_ps(to.add(to_stride), _mm256_shuffle_ps::<0xEE>(low01, low23));
                    _mm256_storeu_ps(
                        to.add(2 * to_stride),
                        _mm256_shuffle_ps::<0x44>(high01, high23),
                    );
                    _mm256_storeu_ps(
                        to.add(3 * to_stride),
                        _mm256_shuffle_ps::<0xEE>(high01, high23),
                    );
                }
            }
        }
    }
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon {
    use core::arch::aarch64::*;

    pub const SIDE: usize = 4;

    /// Where a side is not a multiple of [`SIDE`], its last block overlaps the one before.
    pub(super) fn transpose(
        [rows, columns]: [usize; 2],
        from: &[f32],
        from_stride: usize,
        to: &mut [f32],
        to_stride: usize,
    ) {
        assert!(rows >= SIDE && (rows - 1) * from_stride + columns <= from.len());
        assert!(columns >= SIDE && (columns - 1) * to_stride + rows <= to.len());
        for row in (0..rows).step_by(SIDE) {
            let row = row.min(rows - SIDE);
            for column in (0..columns).step_by(SIDE) {
                let column = column.min(columns - SIDE);
                // SAFETY: the target has NEON, and this block lies within the sizes checked above.
                unsafe {
                    let from = from.as_ptr().add(row * from_stride + column);
                    let to = to.as_mut_ptr().add(column * to_stride + row);
                    let [r0, r1, r2, r3] =
                        [0, 1, 2, 3].map(|r| vld1q_f32(from.add(r * from_stride)));
                    let (even, odd) = (vzipq_f32(r0, r2), vzipq_f32(r1, r3));
                    let (low, high) = (vzipq_f32(even.0, odd.0), vzipq_f32(even.1, odd.1));
                    for (c, vector) in [low.0, low.1, high.0, high.1].into_iter().enumerate() {
                        vst1q_f32(to.add(c * to_stride), vector);
                    }
                }
            }
        }
    }
}
