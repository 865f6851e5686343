//! The innermost loops of the matrix product: a tile of the output, held in registers.

use super::gemm::Offsets;
use super::lanes::Lanes;

/// `c = a · b` for a strip of the output that is at most [`WIDEST`] vectors wide.
pub(super) struct Strip<'a, F> {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Element `(row, k)` is at `row * a_strides[0] + k * a_strides[1]`.
    pub a: &'a [F],
    pub a_strides: [usize; 2],
    /// If given, element `(row, k)` is at `offsets[0][row] + offsets[1][k]` instead.
    pub a_offsets: Option<Offsets<'a>>,
    pub b: &'a [F],
    pub b_stride: usize,
    pub c: &'a mut [F],
    pub c_stride: usize,
    /// Whether `c` holds the sums over earlier values of `k`, to be continued in the same order.
    pub resume: bool,
    pub bias: Option<&'a [F]>,
    pub relu: bool,
}

pub(super) const WIDEST: usize = 4;

/// How many of the `vectors` that are left the next strip takes. Its tiles fit the registers, and
/// no strip is left too narrow to be efficient. In particular, a ragged vector is never left alone.
pub(super) fn strip_vectors<V: Lanes>(rows: usize, vectors: usize) -> usize {
    let is_roomy = V::REGISTERS >= 32 || rows <= 2;
    match (vectors, is_roomy) {
        (0..=3, _) | (WIDEST, true) => vectors,
        (5 | 6 | 9, true) => 3,
        (_, true) => WIDEST,
        (_, false) => 2,
    }
}

/// # Safety
///
/// The processor must have `V`'s instruction set.
pub(super) unsafe fn multiply<V: Lanes>(strip: Strip<'_, V::Element>) {
    let Strip { rows, depth, columns, a_strides, .. } = strip;
    assert!(rows > 0 && depth > 0 && (1..=WIDEST * V::WIDTH).contains(&columns));
    if let Some([of_rows, of_ks]) = strip.a_offsets {
        let largest = |offsets: &[usize]| offsets.iter().copied().fold(0, usize::max);
        assert!(largest(&of_rows[..rows]) + largest(&of_ks[..depth]) < strip.a.len());
    } else {
        assert!((rows - 1) * a_strides[0] + (depth - 1) * a_strides[1] < strip.a.len());
    }
    assert!((depth - 1) * strip.b_stride + columns <= strip.b.len());
    assert!((rows - 1) * strip.c_stride + columns <= strip.c.len());
    assert!(strip.bias.is_none_or(|bias| columns <= bias.len()));
    // SAFETY: the caller vouches for the instruction set, the bounds were just checked, and each
    // arm's vector count covers `columns`.
    unsafe {
        match (columns.div_ceil(V::WIDTH), V::REGISTERS >= 32) {
            (1, _) => tiles::<V, 8, 1>(strip),
            (2, true) => tiles::<V, 8, 2>(strip),
            (3, true) => tiles::<V, 8, 3>(strip),
            (_, true) => tiles::<V, 6, 4>(strip),
            (2, false) => tiles::<V, 6, 2>(strip),
            (3, false) => tiles::<V, 3, 3>(strip),
            (_, false) => tiles::<V, 2, 4>(strip),
        }
    }
}

/// # Safety
///
/// As for [`tile`], over all of the strip's rows.
#[inline(always)]
unsafe fn tiles<V: Lanes, const ROWS: usize, const VECTORS: usize>(
    mut strip: Strip<'_, V::Element>,
) {
    // SAFETY: the caller's contract; a mask selects the columns of a strip narrower than a vector.
    unsafe {
        if strip.a_offsets.is_some() {
            V::enter(
                #[inline(always)]
                || {
                    let mask = if VECTORS == 1 { Some(V::mask(strip.columns)) } else { None };
                    down_the_rows::<V, ROWS, VECTORS, true>(&mut strip, mask);
                },
            );
        } else if VECTORS > 1 || strip.columns == V::WIDTH {
            V::enter(
                #[inline(always)]
                || down_the_rows::<V, ROWS, VECTORS, false>(&mut strip, None),
            );
        } else {
            V::enter(
                #[inline(always)]
                || {
                    let mask = Some(V::mask(strip.columns));
                    down_the_rows::<V, ROWS, VECTORS, false>(&mut strip, mask);
                },
            );
        }
    }
}

/// # Safety
///
/// As for [`tile`], over all of the strip's rows.
#[inline(always)]
unsafe fn down_the_rows<V: Lanes, const ROWS: usize, const VECTORS: usize, const OFFSETS: bool>(
    strip: &mut Strip<'_, V::Element>,
    mask: Option<V::Mask>,
) {
    let mut row = 0;
    // SAFETY: the caller's contract; each tile's rows are checked to lie within the strip.
    unsafe {
        while row + ROWS <= strip.rows {
            row += tile::<V, ROWS, VECTORS, OFFSETS>(strip, row, mask);
        }
        if ROWS > 4 && row + 4 <= strip.rows {
            row += tile::<V, 4, VECTORS, OFFSETS>(strip, row, mask);
        }
        if ROWS > 2 && row + 2 <= strip.rows {
            row += tile::<V, 2, VECTORS, OFFSETS>(strip, row, mask);
        }
        if row < strip.rows {
            tile::<V, 1, VECTORS, OFFSETS>(strip, row, mask);
        }
    }
}

/// Computes `ROWS` rows from `first`, and returns how many that is. Each output is one chain of
/// fused multiply-adds in the order of `k`, so neither the tile's shape nor `V` affects its bits.
///
/// # Safety
///
/// The processor must have `V`'s instruction set, the strip must pass the checks in [`multiply`],
/// the rows must lie within it, and `VECTORS` must be the fewest that cover its columns. If those
/// are less than a vector, `mask` must select them. `OFFSETS` must say whether it has `a_offsets`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
unsafe fn tile<V: Lanes, const ROWS: usize, const VECTORS: usize, const OFFSETS: bool>(
    strip: &mut Strip<'_, V::Element>,
    first: usize,
    mask: Option<V::Mask>,
) -> usize {
    // A ragged last vector overlaps the one before, since masks are slow on AMD. The shared
    // columns are computed twice, with the same bits.
    let mut starts: [usize; VECTORS] = core::array::from_fn(|v| v * V::WIDTH);
    if VECTORS > 1 {
        starts[VECTORS - 1] = strip.columns - V::WIDTH;
    }
    let Strip { a_strides: [row_stride, k_stride], b_stride, c_stride, .. } = *strip;
    // SAFETY: by the contract, every address formed here is of an element of `a`, `b`, `c` or
    // `bias` within the checked bounds, and masked-off lanes are never accessed.
    unsafe {
        let [of_rows, of_ks] = strip.a_offsets.unwrap_or_default();
        let mut a_rows = [strip.a.as_ptr(); ROWS];
        for r in 0..ROWS {
            let row = first + r;
            a_rows[r] = a_rows[r].add(if OFFSETS { of_rows[row] } else { row * row_stride });
        }
        // Hidden, so that all rows share one index, and are not each worked out from the last.
        let a_rows = if ROWS > 4 { core::hint::black_box(a_rows) } else { a_rows };
        let b = strip.b.as_ptr();
        let c = strip.c.as_mut_ptr().add(first * c_stride);
        let zero = V::splat(num_traits::zero());

        let mut sums = [[zero; VECTORS]; ROWS];
        if strip.resume {
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    sums[r][v] = V::load(c.add(r * c_stride + starts[v]), mask);
                }
            }
        }
        for k in 0..strip.depth {
            let mut b_row = [zero; VECTORS];
            for v in 0..VECTORS {
                b_row[v] = V::load(b.add(k * b_stride + starts[v]), mask);
            }
            let along = if OFFSETS { *of_ks.get_unchecked(k) } else { k * k_stride };
            for r in 0..ROWS {
                let a_element = V::splat(*a_rows[r].add(along));
                for v in 0..VECTORS {
                    sums[r][v] = a_element.mul_add(b_row[v], sums[r][v]);
                }
            }
        }

        if let Some(bias) = strip.bias {
            for v in 0..VECTORS {
                let bias = V::load(bias.as_ptr().add(starts[v]), mask);
                for r in 0..ROWS {
                    sums[r][v] = sums[r][v].add(bias);
                }
            }
        }
        if strip.relu {
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    sums[r][v] = sums[r][v].relu();
                }
            }
        }
        for r in 0..ROWS {
            for v in 0..VECTORS {
                sums[r][v].store(c.add(r * c_stride + starts[v]), mask);
            }
        }
    }
    ROWS
}

/// Copies a block of `b` so that each of its rows starts a vector, and follows the one before.
///
/// # Safety
///
/// The processor must have `V`'s instruction set.
pub(super) unsafe fn pack<V: Lanes>(
    [rows, columns]: [usize; 2],
    from: &[V::Element],
    stride: usize,
    to: &mut [V::Element],
) {
    assert!(rows > 0 && columns > 0 && (rows - 1) * stride + columns <= from.len());
    let width = columns.next_multiple_of(V::WIDTH);
    assert!(rows * width <= to.len());
    let (from, to) = (from.as_ptr(), to.as_mut_ptr());
    // SAFETY: the caller vouches for the instruction set. Each load is within the block's
    // columns, and each store is within `width`; both bounds were just checked.
    unsafe {
        V::enter(
            #[inline(always)]
            move || {
                // Along each row, so that a large `b` streams in from memory once.
                let last = width - V::WIDTH;
                let mask = Some(V::mask(columns - last));
                for row in 0..rows {
                    let (from, to) = (from.add(row * stride), to.add(row * width));
                    for column in (0..last).step_by(V::WIDTH) {
                        V::load(from.add(column), None).store(to.add(column), None);
                    }
                    V::load(from.add(last), mask).store(to.add(last), None);
                }
            },
        );
    }
}
