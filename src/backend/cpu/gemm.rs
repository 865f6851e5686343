//! The matrix product: cuts the work into strips that fit the caches, for `tile` to compute.

use core::ops::Range;

use super::elementwise::{unary_gradient, unary_in_place};
use super::lanes::Lanes;
use super::memory::Memory;
use super::real::Real;
use super::simd::{Level, Simd};
use super::threads::Threads;
use super::tile::{self, Slope, Strip};
use super::transpose::transpose;
use super::{Host, thin};
use crate::backend::{Matrix, Product, Unary};
use crate::error::Result;

const BLOCK_ROWS: usize = 256;
const BLOCK_DEPTH: usize = 256;
const WIDE_ROW_BYTES: usize = 1024;
/// An aligned copy of `b` pays for itself when this many rows of `a` share it.
const ROWS_WORTH_PACKING: usize = 24;
/// An output this narrow would leave most lanes idle.
const THIN_COLUMNS: usize = 4;
/// Fewer multiply-adds than this end before a second thread could help.
const PRODUCTS_WORTH_SHARING: usize = 1 << 22;

/// Where `a`'s element `(row, k)` is: at `offsets[0][row] + offsets[1][k]`.
pub(super) type Offsets<'a> = [&'a [usize]; 2];

/// One product for each `[m, n]` matrix of `out`. Only a single product may have a slope.
#[inline(always)]
pub(super) fn each_pair<F: Real>(
    simd: Simd,
    host: Host,
    product: &Product<&[F]>,
    out: &mut [F],
) -> Result<()> {
    match out.len() {
        0 => Ok(()),
        len if len == product.m * product.n => route(simd, host, product, None, out),
        _ => several_pairs(simd, host, *product, out),
    }
}

#[inline(never)]
fn several_pairs<F: Real>(
    simd: Simd,
    host: Host,
    product: Product<&[F]>,
    out: &mut [F],
) -> Result<()> {
    let Product { a, b, m, k, n, .. } = product;
    let threads = if out.len() * k < PRODUCTS_WORTH_SHARING { Threads::ONE } else { host.threads };
    let pair = |(index, out): (usize, &mut [F])| {
        let a = Matrix { data: &a.data[index * m * k..], ..a };
        let b = Matrix { data: &b.data[index * k * n..], ..b };
        gemm(simd, host, Product { a, b, ..product }, None, out)
    };
    threads.each(out.chunks_exact_mut(m * n).enumerate(), pair).into_iter().collect()
}

/// `out` is `[m, n]` and not empty.
pub(super) fn gemm<F: Real>(
    simd: Simd,
    host: Host,
    product: Product<&[F]>,
    offsets: Option<Offsets<'_>>,
    out: &mut [F],
) -> Result<()> {
    route(simd, host, &product, offsets, out)
}

#[inline(always)]
fn route<F: Real>(
    simd: Simd,
    host: Host,
    product: &Product<&[F]>,
    offsets: Option<Offsets<'_>>,
    out: &mut [F],
) -> Result<()> {
    let &Product { m, k, n, .. } = product;
    match offsets {
        _ if k == 0 => return without_terms(simd, host, product, out),
        #[cfg(feature = "cblas")]
        _ if host.blas => super::blas::gemm(simd, host.threads, *product, offsets, out)?,
        None if thin::fits(product) => thin::multiply(simd, product, out)?,
        None if is_faster_transposed(product) => transposed(simd, host, product, out)?,
        _ => {
            let threads =
                if out.len() * k < PRODUCTS_WORTH_SHARING { 1 } else { host.threads.available() };
            match threads {
                1 => part(simd, product, offsets, [0..m, 0..n], out)?,
                _ => in_parallel(simd, Threads(threads as u16), *product, offsets, out)?,
            }
            if product.slope.is_none_or(|(op, _)| Slope::of(op).is_some()) {
                return Ok(());
            }
        }
    }
    if let Some((op, y)) = product.slope {
        unary_gradient(simd, op, [y, y], out);
    }
    Ok(())
}

/// An empty sum is zero, which is also the product of one zero with another.
#[cold]
fn without_terms<F: Real>(
    simd: Simd,
    host: Host,
    product: &Product<&[F]>,
    out: &mut [F],
) -> Result<()> {
    let zeros = alloc::vec![F::zero(); product.m.max(product.n)];
    let zeros = Matrix::plain(zeros.as_slice());
    gemm(simd, host, Product { a: zeros, b: zeros, k: 1, ..*product }, None, out)
}

/// A narrow output is better vectorised along its long side. And where `b` would have to be
/// transposed, a few rows of `a` and of the output are less to transpose than all of it.
#[inline(always)]
fn is_faster_transposed<Data>(product: &Product<Data>) -> bool {
    let &Product { m, k, n, .. } = product;
    let is_narrow = n <= THIN_COLUMNS && k > THIN_COLUMNS;
    let is_less = product.b.transposed && !product.a.transposed && 3 * m * (k + n) < 2 * k * n;
    m >= ROWS_WORTH_PACKING && (is_narrow || is_less)
}

/// The transpose of `bᵀ · aᵀ`, which has the same bits.
#[inline(never)]
fn transposed<F: Real>(
    simd: Simd,
    host: Host,
    product: &Product<&[F]>,
    out: &mut [F],
) -> Result<()> {
    let &Product { a, b, m, k, n, bias, activation, .. } = product;
    let [a, b] = [a, b].map(|matrix| Matrix { transposed: !matrix.transposed, ..matrix });
    let mut scratch = Memory::take(size_of_val(out))?;
    let columns = scratch.as_mut_slice();
    let (product, threads) = (Product::bare(b, a, [n, k, m]), host.threads.available());
    if threads == 1 || out.len() * k < PRODUCTS_WORTH_SHARING {
        part(simd, &product, None, [0..n, 0..m], columns)?;
    } else {
        in_parallel(simd, Threads(threads as u16), product, None, columns)?;
    }
    for (column, &bias) in columns.chunks_exact_mut(m).zip(bias.unwrap_or_default()) {
        column.iter_mut().for_each(|sum| *sum = *sum + bias);
    }
    transpose(simd, [n, m], columns, m, out, n);
    activation.into_iter().for_each(|op| unary_in_place(simd, op, out));
    Ok(())
}

/// Cuts the longer side of the output, so that each thread reads only part of the larger operand.
/// No sum is cut, so the bits are those of one thread.
#[inline(never)]
fn in_parallel<F: Real>(
    simd: Simd,
    threads: Threads,
    product: Product<&[F]>,
    offsets: Option<Offsets<'_>>,
    out: &mut [F],
) -> Result<()> {
    let Product { m, n, .. } = product;
    if m >= n {
        let share = m.div_ceil(threads.0.into());
        let rows = |(index, out): (usize, &mut [F])| {
            part(simd, &product, offsets, [index * share..m.min((index + 1) * share), 0..n], out)
        };
        return threads.each(out.chunks_mut(share * n).enumerate(), rows).into_iter().collect();
    }
    let share = n.div_ceil(threads.0.into()).next_multiple_of(16);
    let parts = threads.map(n.div_ceil(share), |index| {
        let columns = index * share..n.min((index + 1) * share);
        let len = m * columns.len();
        let mut scratch = Memory::take(len * size_of::<F>())?;
        part(simd, &product, offsets, [0..m, columns.clone()], &mut scratch.as_mut_slice()[..len])?;
        Result::<_>::Ok((columns, scratch))
    });
    for part in parts {
        let (columns, scratch) = part?;
        for (to, from) in
            out.chunks_exact_mut(n).zip(scratch.as_slice().chunks_exact(columns.len()))
        {
            to[columns.clone()].copy_from_slice(from);
        }
    }
    Ok(())
}

/// `out` is just the given rows and columns of the product. It applies a slope that tiles can.
#[inline(always)]
fn part<F: Real>(
    simd: Simd,
    product: &Product<&[F]>,
    offsets: Option<Offsets<'_>>,
    ranges: [Range<usize>; 2],
    out: &mut [F],
) -> Result<()> {
    // SAFETY: a `Simd` holds only levels that were detected.
    unsafe {
        match simd.level() {
            #[cfg(test)]
            Level::Portable => in_blocks::<[F; 4]>(simd, product, offsets, ranges, out),
            Level::Baseline => in_blocks::<F::Baseline>(simd, product, offsets, ranges, out),
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx2 => in_blocks::<F::Avx2>(simd, product, offsets, ranges, out),
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx512 => in_blocks::<F::Avx512>(simd, product, offsets, ranges, out),
        }
    }
}

/// # Safety
///
/// The processor must have `V`'s instruction set.
#[inline(never)]
unsafe fn in_blocks<V: Lanes>(
    simd: Simd,
    &Product { a, b, m, k, n, bias, activation, slope }: &Product<&[V::Element]>,
    offsets: Option<Offsets<'_>>,
    [rows, wanted]: [Range<usize>; 2],
    out: &mut [V::Element],
) -> Result<()> {
    let a_strides = match offsets {
        Some(_) => [0, 0],
        None if a.transposed => [1, m],
        None => [k, 1],
    };
    // Rows load slowly if they are far enough apart to share cache sets.
    let awkward = n * size_of::<V::Element>() >= WIDE_ROW_BYTES;
    let packs = b.transposed || offsets.is_some() || (awkward && m >= ROWS_WORTH_PACKING);
    let packed_bytes = k.min(BLOCK_DEPTH) * tile::WIDEST * size_of::<V>();
    let mut packed = packs.then(|| Memory::take(packed_bytes)).transpose()?;

    let slope = slope.and_then(|(op, y)| Some((Slope::of(op)?, y)));

    // Plain loops, since stepping by a range or by chunks divides.
    let mut first_row = rows.start;
    while first_row < rows.end {
        let block_rows = BLOCK_ROWS.min(rows.end - first_row);
        let out = &mut out[(first_row - rows.start) * wanted.len()..][..block_rows * wanted.len()];
        let mut first_k = 0;
        while first_k < k {
            let depth = BLOCK_DEPTH.min(k - first_k);
            let finishes = first_k + depth == k;
            let mut column = wanted.start;
            while column < wanted.end {
                let vectors = (wanted.end - column).div_ceil(V::WIDTH);
                let width = tile::strip_vectors::<V>(m, vectors) * V::WIDTH;
                let columns = width.min(wanted.end - column);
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
                let mut strip = Strip {
                    rows: block_rows,
                    depth,
                    columns,
                    a: &a.data[first_row * a_strides[0] + first_k * a_strides[1]..],
                    a_strides,
                    a_offsets: offsets
                        .map(|[of_rows, of_ks]| [&of_rows[first_row..], &of_ks[first_k..]]),
                    b,
                    b_stride,
                    c: &mut out[column - wanted.start..],
                    c_stride: wanted.len(),
                    resume: first_k > 0,
                    bias: bias.filter(|_| finishes).map(|bias| &bias[column..]),
                    relu: finishes && activation == Some(Unary::Relu),
                    slope: slope
                        .filter(|_| finishes)
                        .map(|(op, y)| (op, &y[first_row * n + column..], n)),
                };
                // SAFETY: the caller vouches for the instruction set.
                unsafe { tile::multiply::<V>(&mut strip) };
                column += columns;
            }
            first_k += depth;
        }
        // ReLU was applied in registers. The others need too many, so they follow from the cache.
        if let Some(op) = activation.filter(|&op| op != Unary::Relu) {
            unary_in_place(simd, op, out);
        }
        first_row += block_rows;
    }
    Ok(())
}
