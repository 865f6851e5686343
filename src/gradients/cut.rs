//! How a batch is cut into pieces. It follows from sizes alone, never from the number of threads.

use core::ops::Range;

use crate::backend::Place;

/// How a batch is cut. A number of rows converts to one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Cut {
    pub(super) rows: usize,
    parameters: usize,
    pub(super) branches: usize,
    /// The rows that stay together.
    unit: usize,
    is_whole: bool,
}

impl Cut {
    /// For `rows` rows through a model with this many parameters. A small model gets fewer pieces,
    /// since each has a fixed cost that its arithmetic would not repay.
    pub fn new(rows: usize, parameters: usize) -> Self {
        Self { rows, parameters, branches: 1, unit: 1, is_whole: false }
    }

    /// Keeps the batch in one piece if `condition` holds, as batch norm needs in training mode.
    /// Its larger ops are then shared among the threads, unless it has branches.
    pub fn whole_if(self, condition: bool) -> Self {
        Self { is_whole: self.is_whole || condition, ..self }
    }

    /// For [`RowPieces::branch_gradients`](super::RowPieces::branch_gradients): the loss is a sum of
    /// `count` terms, each of which has about an equal share of the parameters to itself, as an
    /// actor and a critic do. Each works on all of the rows.
    pub fn in_branches(self, count: usize) -> Self {
        Self { branches: count.max(1), ..self }
    }

    /// Cuts only at multiples of `rows`, such as the length of a sequence.
    pub fn in_units_of(self, rows: usize) -> Self {
        Self { unit: rows.max(1), ..self }
    }

    /// The rows of the batch.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of pieces of each branch on a CPU.
    pub fn pieces(self) -> usize {
        if self.is_whole {
            return self.rows.min(1);
        }
        // Below 64 rows a piece wastes the matrix kernels, and each costs a copy of the gradients.
        // So pieces have up to 64 rows until there are 8, then up to 256 rows until there are 64.
        const PRODUCTS_WORTH_A_PIECE: usize = 1 << 20;
        let by_rows = self.rows.div_ceil(64).min(8).max(self.rows.div_ceil(256)).min(64);
        let by_work = (self.rows.saturating_mul(self.parameters) / PRODUCTS_WORTH_A_PIECE).max(2);
        // A power of two divides evenly among the usual numbers of cores.
        let pieces = by_rows.min(1 << (by_work / self.branches).max(1).ilog2());
        pieces.min(self.rows.div_ceil(self.unit))
    }

    pub(super) fn pieces_in(self, place: Place) -> usize {
        self.pieces().min(if place.is_gpu() { 1 } else { usize::MAX })
    }

    /// The rows of one of `count` pieces.
    pub(super) fn piece(self, index: usize, count: usize) -> Range<usize> {
        let units = self.rows.div_ceil(self.unit);
        let start = |index: usize| (index * units / count * self.unit).min(self.rows);
        start(index)..start(index + 1)
    }
}

impl From<usize> for Cut {
    fn from(rows: usize) -> Self {
        Self::new(rows, usize::MAX)
    }
}
