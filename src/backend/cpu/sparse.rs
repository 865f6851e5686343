//! A matrix product that skips the zeros of its left operand, such as the gradient behind a ReLU.
//!
//! Each nonzero adds a multiple of one row of `b` to a row of `c`. That takes a load for each
//! multiply-add, so a panel of `b` is kept small enough for the nearest cache.

use super::lanes::Lanes;
use super::real::Real;
use super::simd::{Level, Simd};

/// The columns of `a` that are taken at once: a bit for each in a `u64`.
const DEPTH: usize = 64;
/// The rows of `a` that share a panel of `b`.
const ROWS: usize = 128;
/// The chunks in a panel. `DEPTH` rows of them are 24 kB.
const PANEL: usize = 6;

/// The elements in a chunk, which is the size of a cache line.
pub(super) const fn chunk_len<F>() -> usize {
    64 / size_of::<F>()
}

/// A matrix whose row `i` is the chunks that start at each `rows[i] + chunks[j]`.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub rows: &'a [usize],
    pub chunks: &'a [usize],
}

impl Layout<'_> {
    fn fits<F>(self, data: &[F]) -> bool {
        let largest = |offsets: &[usize]| offsets.iter().copied().fold(0, usize::max);
        largest(self.rows) + largest(self.chunks) + chunk_len::<F>() <= data.len()
    }
}

/// `c += a · b`, where `a` is row-major. The rows of `c` may overlap.
///
/// The order of the sums depends on the sizes alone: by block of rows, block of columns of `a`,
/// panel and row, and within those by column of `a`.
pub(super) fn add_product<F: Real>(
    simd: Simd,
    a: &[F],
    (b, b_layout): (&[F], Layout<'_>),
    (c, c_layout): (&mut [F], Layout<'_>),
) {
    let (depth, chunks) = (b_layout.rows.len(), b_layout.chunks.len());
    assert!(a.len() == c_layout.rows.len() * depth && c_layout.chunks.len() == chunks);
    assert!(b_layout.fits(b) && c_layout.fits(c));
    let (panels, blocks) = (chunks.div_ceil(PANEL), depth.div_ceil(DEPTH));
    for (a, c_rows) in a.chunks(ROWS * depth).zip(c_layout.rows.chunks(ROWS)) {
        for block in 0..blocks {
            let columns = block * depth / blocks..(block + 1) * depth / blocks;
            let mut nonzeros = [0; ROWS];
            simd.vectorize(
                #[inline(always)]
                || {
                    for (bits, row) in nonzeros.iter_mut().zip(a.chunks_exact(depth)) {
                        *bits = nonzero_bits(&row[columns.clone()]);
                    }
                },
            );
            for panel in 0..panels {
                let within = panel * chunks / panels..(panel + 1) * chunks / panels;
                let panel = Panel {
                    a: &a[columns.start..],
                    a_stride: depth,
                    nonzeros: &nonzeros,
                    b,
                    b_layout: Layout {
                        rows: &b_layout.rows[columns.clone()],
                        chunks: &b_layout.chunks[within.clone()],
                    },
                    c: &mut *c,
                    c_layout: Layout { rows: c_rows, chunks: &c_layout.chunks[within] },
                };
                // SAFETY: a `Simd` holds only levels that were detected. The layouts are parts of
                // those that were checked to fit, and a row has a bit only for each of `columns`.
                unsafe {
                    match simd.level() {
                        #[cfg(test)]
                        Level::Portable => panel.run::<[F; 4]>(),
                        Level::Baseline => panel.run::<F::Baseline>(),
                        #[cfg(all(target_arch = "x86_64", feature = "std"))]
                        Level::Avx2 => panel.run::<F::Avx2>(),
                        #[cfg(all(target_arch = "x86_64", feature = "std"))]
                        Level::Avx512 => panel.run::<F::Avx512>(),
                    }
                }
            }
        }
    }
}

/// Bit `i` says whether `values[i]` is not zero. There are at most 64.
#[inline(always)]
fn nonzero_bits<F: Real>(values: &[F]) -> u64 {
    const RUN: usize = 16;
    let of_run = |run: &[F]| {
        run.iter().enumerate().fold(0, |bits, (i, &x)| bits | u32::from(x != F::zero()) << i)
    };
    let Some(last) = values.last_chunk::<RUN>() else { return of_run(values).into() };
    // The last run overlaps the one before, so that every run has a constant length.
    let mut bits = u64::from(of_run(last)) << (values.len() - RUN);
    for (index, run) in values[..values.len() - 1].as_chunks::<RUN>().0.iter().enumerate() {
        bits |= u64::from(of_run(run)) << (index * RUN);
    }
    bits
}

/// Up to [`DEPTH`] rows and [`PANEL`] chunks of `b`, and the rows of `a` and `c` that use them.
struct Panel<'a, F> {
    a: &'a [F],
    a_stride: usize,
    nonzeros: &'a [u64],
    b: &'a [F],
    b_layout: Layout<'a>,
    c: &'a mut [F],
    c_layout: Layout<'a>,
}

impl<F: Real> Panel<'_, F> {
    /// # Safety
    ///
    /// The processor must have `V`'s instruction set, and both layouts must fit their data. Each
    /// bit of `nonzeros` must be that of an element of `a` and of a row of `b`.
    unsafe fn run<V: Lanes<Element = F>>(self) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.b_layout.chunks.len() {
                1 => self.rows::<V, 1>(),
                2 => self.rows::<V, 2>(),
                3 => self.rows::<V, 3>(),
                4 => self.rows::<V, 4>(),
                5 => self.rows::<V, 5>(),
                _ => self.rows::<V, PANEL>(),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
    unsafe fn rows<V: Lanes<Element = F>, const CHUNKS: usize>(self) {
        let Self { a, a_stride, nonzeros, b, b_layout, c, c_layout } = self;
        // SAFETY: the caller vouches for the instruction set and for the bits. Every vector is
        // within a chunk of a row of a layout that fits.
        unsafe {
            let b: [_; CHUNKS] = core::array::from_fn(|j| b.as_ptr().add(b_layout.chunks[j]));
            let c: [_; CHUNKS] = {
                let c = c.as_mut_ptr();
                core::array::from_fn(|j| c.add(c_layout.chunks[j]))
            };
            V::enter(
                #[inline(always)]
                move || {
                    // The narrowest vector is a quarter of a chunk.
                    let parts = chunk_len::<F>() / V::WIDTH;
                    for (row, (&c_row, &bits)) in c_layout.rows.iter().zip(nonzeros).enumerate() {
                        if bits == 0 {
                            continue;
                        }
                        let (a, mut bits) = (a.as_ptr().add(row * a_stride), bits);
                        let mut sums = [[V::splat(F::zero()); 4]; CHUNKS];
                        while bits != 0 {
                            let k = bits.trailing_zeros() as usize;
                            bits &= bits - 1;
                            let (factor, b_row) =
                                (V::splat(*a.add(k)), *b_layout.rows.get_unchecked(k));
                            for j in 0..CHUNKS {
                                for part in 0..parts {
                                    let terms = V::load(b[j].add(b_row + part * V::WIDTH), None);
                                    sums[j][part] = factor.mul_add(terms, sums[j][part]);
                                }
                            }
                        }
                        for j in 0..CHUNKS {
                            for part in 0..parts {
                                let c = c[j].add(c_row + part * V::WIDTH);
                                V::load(c, None).add(sums[j][part]).store(c, None);
                            }
                        }
                    }
                },
            );
        }
    }
}
