//! The innermost loops of the matrix product: a tile of the output, held in registers.

use super::gemm::Offsets;
use super::lanes::Lanes;
use crate::backend::Unary;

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
    /// With the activation's output for each element of `c`, and the distance between its rows.
    pub slope: Option<(Slope, &'a [F], usize)>,
}

/// An activation whose derivative a tile can apply in its registers.
#[derive(Clone, Copy)]
pub(super) enum Slope {
    Relu,
    Tanh,
}

impl Slope {
    #[inline]
    pub fn of(activation: Unary) -> Option<Self> {
        match activation {
            Unary::Relu => Some(Self::Relu),
            Unary::Tanh => Some(Self::Tanh),
            _ => None,
        }
    }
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
#[inline(always)]
pub(super) unsafe fn multiply<V: Lanes>(strip: &mut Strip<'_, V::Element>) {
    let Strip { rows, depth, columns, a_strides, .. } = *strip;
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
    assert!(strip.slope.is_none_or(|(_, y, stride)| (rows - 1) * stride + columns <= y.len()));
    // SAFETY: the caller vouches for the instruction set, the bounds were just checked, and each
    // arm's vector count covers `columns`.
    unsafe {
        // Some processors take twice as long over a whole vector as over a half.
        if const { V::Half::WIDTH < V::WIDTH }
            && (1..=V::Half::WIDTH).contains(&(columns % V::WIDTH))
            && strip.a_offsets.is_none()
        {
            match columns / V::WIDTH {
                0 => {}
                1 => return and_a_half::<V, 8, 1>(strip),
                2 => return and_a_half::<V, 8, 2>(strip),
                _ => return and_a_half::<V, 6, 3>(strip),
            }
        }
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
    strip: &mut Strip<'_, V::Element>,
) {
    // SAFETY: the caller's contract; a mask selects the columns of a strip narrower than a vector.
    unsafe {
        if strip.a_offsets.is_some() {
            V::enter(
                #[inline(always)]
                || {
                    let mask = if VECTORS == 1 { Some(V::mask(strip.columns)) } else { None };
                    down_the_rows::<V, ROWS, VECTORS, 0, true>(strip, mask);
                },
            );
        } else if VECTORS > 1 || strip.columns == V::WIDTH {
            V::enter(
                #[inline(always)]
                || down_the_rows::<V, ROWS, VECTORS, 0, false>(strip, None),
            );
        } else {
            V::enter(
                #[inline(always)]
                || {
                    let mask = Some(V::mask(strip.columns));
                    down_the_rows::<V, ROWS, VECTORS, 0, false>(strip, mask);
                },
            );
        }
    }
}

/// # Safety
///
/// As for [`tile`], over all of the strip's rows.
#[inline(always)]
unsafe fn and_a_half<V: Lanes, const ROWS: usize, const VECTORS: usize>(
    strip: &mut Strip<'_, V::Element>,
) {
    // SAFETY: the caller's contract.
    unsafe {
        V::enter(
            #[inline(always)]
            || down_the_rows::<V, ROWS, VECTORS, 1, false>(strip, None),
        );
    }
}

/// # Safety
///
/// As for [`tile`], over all of the strip's rows.
#[inline(always)]
unsafe fn down_the_rows<
    V: Lanes,
    const ROWS: usize,
    const VECTORS: usize,
    const HALVES: usize,
    const OFFSETS: bool,
>(
    strip: &mut Strip<'_, V::Element>,
    mask: Option<V::Mask>,
) {
    let mut row = 0;
    // SAFETY: the caller's contract; each tile's rows are checked to lie within the strip.
    unsafe {
        while row + ROWS <= strip.rows {
            row += tile::<V, ROWS, VECTORS, HALVES, OFFSETS>(strip, row, mask);
        }
        if ROWS > 4 && row + 4 <= strip.rows {
            row += tile::<V, 4, VECTORS, HALVES, OFFSETS>(strip, row, mask);
        }
        if ROWS > 2 && row + 2 <= strip.rows {
            row += tile::<V, 2, VECTORS, HALVES, OFFSETS>(strip, row, mask);
        }
        if row < strip.rows {
            tile::<V, 1, VECTORS, HALVES, OFFSETS>(strip, row, mask);
        }
    }
}

/// Computes `ROWS` rows from `first`, and returns how many that is. Each output is one chain of
/// fused multiply-adds in the order of `k`, so neither the tile's shape nor `V` affects its bits.
///
/// # Safety
///
/// The processor must have `V`'s instruction set, the strip must pass the checks in [`multiply`],
/// the rows must lie within it, and `VECTORS` and 0 or 1 `HALVES` must just cover its columns. If those
/// are less than a vector, `mask` must select them. `OFFSETS` must say whether it has `a_offsets`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
unsafe fn tile<
    V: Lanes,
    const ROWS: usize,
    const VECTORS: usize,
    const HALVES: usize,
    const OFFSETS: bool,
>(
    strip: &mut Strip<'_, V::Element>,
    first: usize,
    mask: Option<V::Mask>,
) -> usize {
    // A ragged last vector overlaps the one before, since masks are slow on AMD. The shared
    // columns are computed twice, with the same bits.
    let mut starts: [usize; VECTORS] = core::array::from_fn(|v| v * V::WIDTH);
    if VECTORS > 1 && HALVES == 0 {
        starts[VECTORS - 1] = strip.columns - V::WIDTH;
    }
    let Strip { a_strides: [row_stride, k_stride], b_stride, .. } = *strip;
    // SAFETY: by the contract, every address formed here is of an element of `a`, `b`, `c`,
    // `bias` or `slope` within the checked bounds, and masked-off lanes are never accessed.
    unsafe {
        let [of_rows, of_ks] = strip.a_offsets.unwrap_or_default();
        let mut a_rows = [strip.a.as_ptr(); ROWS];
        for r in 0..ROWS {
            let row = first + r;
            a_rows[r] = a_rows[r].add(if OFFSETS { of_rows[row] } else { row * row_stride });
        }
        // Hidden, so that all rows share one index, and are not each worked out from the last.
        let a_rows = if ROWS > 4 { core::hint::black_box(a_rows) } else { a_rows };
        let mut whole = Sums::<V, ROWS, VECTORS>::begin(strip, first, starts, mask);
        let half_starts = [strip.columns.wrapping_sub(V::Half::WIDTH); HALVES];
        let mut half = Sums::<V::Half, ROWS, HALVES>::begin(strip, first, half_starts, None);
        for k in 0..strip.depth {
            let b_row = strip.b.as_ptr().add(k * b_stride);
            let (b_whole, b_half) = (whole.load(b_row), half.load(b_row));
            let along = if OFFSETS { *of_ks.get_unchecked(k) } else { k * k_stride };
            for r in 0..ROWS {
                let a_element = *a_rows[r].add(along);
                whole.add_product(r, a_element, b_whole);
                half.add_product(r, a_element, b_half);
            }
        }
        whole.finish(strip, first);
        half.finish(strip, first);
    }
    ROWS
}

/// The sums of a tile that are in registers of one width.
///
/// # Safety
///
/// Every method has the contract of [`tile`], for the columns from `starts`.
struct Sums<V: Lanes, const ROWS: usize, const VECTORS: usize> {
    sums: [[V; VECTORS]; ROWS],
    starts: [usize; VECTORS],
    mask: Option<V::Mask>,
}

// Each body only loads, computes and stores within what the type's contract covers.
#[allow(unsafe_op_in_unsafe_fn)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
impl<V: Lanes, const ROWS: usize, const VECTORS: usize> Sums<V, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn begin(
        strip: &Strip<'_, V::Element>,
        first: usize,
        starts: [usize; VECTORS],
        mask: Option<V::Mask>,
    ) -> Self {
        let mut this = Self { sums: [[V::splat(num_traits::zero()); VECTORS]; ROWS], starts, mask };
        if strip.resume {
            for r in 0..ROWS {
                this.sums[r] = this.load(strip.c.as_ptr().add((first + r) * strip.c_stride));
            }
        }
        this
    }

    /// Its columns of a row.
    #[inline(always)]
    unsafe fn load(&self, row: *const V::Element) -> [V; VECTORS] {
        let mut vectors = [V::splat(num_traits::zero()); VECTORS];
        for v in 0..VECTORS {
            vectors[v] = V::load(row.add(self.starts[v]), self.mask);
        }
        vectors
    }

    #[inline(always)]
    unsafe fn add_product(&mut self, r: usize, a_element: V::Element, b_row: [V; VECTORS]) {
        for v in 0..VECTORS {
            self.sums[r][v] = V::splat(a_element).mul_add(b_row[v], self.sums[r][v]);
        }
    }

    #[inline(always)]
    unsafe fn finish(mut self, strip: &mut Strip<'_, V::Element>, first: usize) {
        let (c, c_stride) = (strip.c.as_mut_ptr().add(first * strip.c_stride), strip.c_stride);
        if let Some(bias) = strip.bias {
            let bias = self.load(bias.as_ptr());
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    self.sums[r][v] = self.sums[r][v].add(bias[v]);
                }
            }
        }
        /// Stores `$result` for each `$sum`, at row `$r` and column `$column`.
        macro_rules! store {
            (|$sum:ident, $r:ident, $column:ident| $result:expr) => {
                for $r in 0..ROWS {
                    for v in 0..VECTORS {
                        let ($sum, $column) = (self.sums[$r][v], self.starts[v]);
                        $result.store(c.add($r * c_stride + $column), self.mask);
                    }
                }
            };
        }
        match strip.slope.map(|(slope, y, stride)| (slope, y.as_ptr().add(first * stride), stride))
        {
            Some((Slope::Relu, y, stride)) => {
                store!(|sum, r, column| sum
                    .through_relu(V::load(y.add(r * stride + column), self.mask)))
            }
            Some((Slope::Tanh, y, stride)) => {
                store!(|sum, r, column| sum
                    .through_tanh(V::load(y.add(r * stride + column), self.mask)))
            }
            None if strip.relu => store!(|sum, r, column| sum.relu()),
            None => store!(|sum, r, column| sum),
        }
    }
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
