//! The matrix product: cuts the work into strips that fit the caches, for `tile` to compute.

use super::elementwise::unary_in_place;
use super::lanes::Lanes;
use super::memory::Memory;
use super::real::Real;
use super::simd::{Level, Simd};
use super::tile::{self, Strip};
use super::transpose::transpose;
use crate::backend::{Matrix, Product, Unary};
use crate::error::Result;

const BLOCK_ROWS: usize = 256;
const BLOCK_DEPTH: usize = 256;
const WIDE_ROW_BYTES: usize = 1024;
/// An aligned copy of `b` pays for itself when this many rows of `a` share it.
const ROWS_WORTH_PACKING: usize = 24;
/// An output this narrow would leave most lanes idle.
const THIN_COLUMNS: usize = 4;

/// `out` is `[m, n]` and not empty.
pub(super) fn gemm<F: Real>(simd: Simd, product: Product<&[F]>, out: &mut [F]) -> Result<()> {
    let Product { a, b, m, k, n, bias, activation } = product;
    if k == 0 {
        // An empty sum is zero, which is also the product of one zero with another.
        let zeros = alloc::vec![F::zero(); m.max(n)];
        let zeros = Matrix::plain(zeros.as_slice());
        return gemm(simd, Product { a: zeros, b: zeros, k: 1, ..product }, out);
    }
    if n <= THIN_COLUMNS && m >= ROWS_WORTH_PACKING && k > THIN_COLUMNS {
        // The transposed product vectorises along the long side, and has the same bits.
        let [a, b] = [a, b].map(|matrix| Matrix { transposed: !matrix.transposed, ..matrix });
        let mut scratch = Memory::take(size_of_val(out))?;
        let columns = &mut scratch.as_mut_slice()[..m * n];
        gemm(simd, Product::bare(b, a, [n, k, m]), columns)?;
        for (column, &bias) in columns.chunks_exact_mut(m).zip(bias.unwrap_or_default()) {
            column.iter_mut().for_each(|sum| *sum = *sum + bias);
        }
        transpose(simd, [n, m], columns, m, out, n);
        activation.into_iter().for_each(|op| unary_in_place(simd, op, out));
        return Ok(());
    }
    // SAFETY: a `Simd` holds only levels that were detected.
    unsafe {
        match simd.level() {
            Level::Portable => in_blocks::<[F; 4]>(simd, product, out),
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx2 => in_blocks::<F::Avx2>(simd, product, out),
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx512 => in_blocks::<F::Avx512>(simd, product, out),
        }
    }
}

/// # Safety
///
/// The processor must have `V`'s instruction set.
unsafe fn in_blocks<V: Lanes>(
    simd: Simd,
    Product { a, b, m, k, n, bias, activation }: Product<&[V::Element]>,
    out: &mut [V::Element],
) -> Result<()> {
    let a_strides = if a.transposed { [1, m] } else { [k, 1] };
    let widest = tile::widest_strip::<V>(m);
    // Rows that straddle cache lines, or are far enough apart to share cache sets, load slowly.
    let awkward =
        n * size_of::<V::Element>() >= WIDE_ROW_BYTES || (n > V::WIDTH && n % V::WIDTH != 0);
    let packs = b.transposed || (awkward && m >= ROWS_WORTH_PACKING);
    let packed_bytes = k.min(BLOCK_DEPTH) * widest * size_of::<V>();
    let mut packed = packs.then(|| Memory::take(packed_bytes)).transpose()?;

    for (block, out) in out.chunks_mut(BLOCK_ROWS * n).enumerate() {
        for first_k in (0..k).step_by(BLOCK_DEPTH) {
            let depth = BLOCK_DEPTH.min(k - first_k);
            let finishes = first_k + depth == k;
            let mut column = 0;
            while column < n {
                // Strips of even width, so that none is left too narrow to be efficient.
                let vectors = (n - column).div_ceil(V::WIDTH);
                let width = vectors.div_ceil(vectors.div_ceil(widest)) * V::WIDTH;
                let columns = width.min(n - column);
                let (b, b_stride) = match &mut packed {
                    None => (&b.data[first_k * n + column..], n),
                    Some(packed) => {
                        let packed = packed.as_mut_slice();
                        if b.transposed {
                            let from = &b.data[column * k + first_k..];
                            transpose(simd, [columns, depth], from, k, packed, width);
                        } else {
                            let from = &b.data[first_k * n + column..];
                            // SAFETY: the caller vouches for the instruction set.
                            unsafe { tile::pack::<V>([depth, columns], from, n, packed) };
                        }
                        (&*packed, width)
                    }
                };
                let strip = Strip {
                    rows: BLOCK_ROWS.min(m - block * BLOCK_ROWS),
                    depth,
                    columns,
                    a: &a.data[block * BLOCK_ROWS * a_strides[0] + first_k * a_strides[1]..],
                    a_strides,
                    b,
                    b_stride,
                    c: &mut out[column..],
                    c_stride: n,
                    resume: first_k > 0,
                    bias: bias.filter(|_| finishes).map(|bias| &bias[column..]),
                    relu: finishes && activation == Some(Unary::Relu),
                };
                // SAFETY: the caller vouches for the instruction set.
                unsafe { tile::multiply::<V>(strip) };
                column += columns;
            }
        }
        // ReLU was applied in registers. The others need too many, so they follow from the cache.
        if let Some(op) = activation.filter(|&op| op != Unary::Relu) {
            unary_in_place(simd, op, out);
        }
    }
    Ok(())
}
