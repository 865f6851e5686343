//! Cuts a batch into pieces of rows that run on all cores, with the same bits as on one.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Gradients, OwnedTape};
use crate::backend::{Buffer, Kernel, Reduction, Span, Unary};
use crate::error::{Error, Result};
use crate::raw::{Dims, Raw};
use crate::shapes::{Dtype, Rank0};
use crate::tensor::{Device, Tensor};

/// The mean loss over a batch, and its gradients.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchGradients<E: Dtype, D, Report> {
    /// The mean of the rows' losses.
    pub loss: Tensor<Rank0, E, D>,
    /// The gradients of `loss`.
    pub gradients: Gradients,
    /// What each piece returned beside its losses, in the order of the rows.
    pub reports: Vec<Report>,
}

/// How a batch is cut. A number of rows converts to one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Cut {
    rows: usize,
    parameters: usize,
    is_whole: bool,
}

impl Cut {
    /// For `rows` rows through a model with this many parameters. A small model gets fewer pieces,
    /// since each has a fixed cost that its arithmetic would not repay.
    pub fn new(rows: usize, parameters: usize) -> Self {
        Self { rows, parameters, is_whole: false }
    }

    /// Keeps the batch in one piece if `condition` holds, as batch norm needs in training mode.
    /// Its larger ops are then shared among the threads.
    pub fn whole_if(self, condition: bool) -> Self {
        Self { is_whole: self.is_whole || condition, ..self }
    }

    /// The number of pieces on a CPU.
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
        by_rows.min(1 << by_work.ilog2())
    }
}

impl From<usize> for Cut {
    fn from(rows: usize) -> Self {
        Self::new(rows, usize::MAX)
    }
}

/// Runs work on a batch in pieces, each on whichever of the device's threads is free.
///
/// The cuts depend on the [`Cut`] alone, and gradients are added in the order of the
/// pieces, so the thread count never changes a result. That holds for random tensors and dropout
/// too, which each piece draws from a stream of its own. On a GPU the batch is one piece.
pub trait RowPieces: Device<f32> {
    /// `work` on the range of rows of each piece, with the results in the order of the rows.
    fn map_rows<R: Send>(
        &self,
        cut: impl Into<Cut>,
        work: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let cut = cut.into();
        let most = if self.place().is_gpu() { 1 } else { usize::MAX };
        let (rows, count) = (cut.rows, cut.pieces().min(most));
        let piece = |index: usize| work(index * rows / count..(index + 1) * rows / count);
        let host = self.host();
        host.seeds.map_pieces(host.threads, count, piece).into_iter().collect()
    }

    /// The gradients of the mean loss over a batch.
    ///
    /// `losses` is given a range of the rows. It returns one loss for each, and anything else that
    /// it has to report. Whatever needs the whole batch at once must be computed beforehand.
    ///
    /// ```
    /// # use thorndike_engine::prelude::*;
    /// let dev = Cpu::default();
    /// let model = dev.build_module::<Linear<3, 1>, f32>();
    /// let x: Tensor<Rank2<256, 3>> = dev.sample_normal();
    /// let batch = dev.batch_gradients(256, |rows| {
    ///     let y = model.try_forward(x.try_rows(rows)?.taped())?;
    ///     Ok((y.square().try_sum::<(usize,), _>()?, ()))
    /// })?;
    /// assert_eq!(batch.gradients.get(&model.weight).shape(), (Const::<1>, Const::<3>));
    /// # Ok::<(), thorndike_engine::Error>(())
    /// ```
    fn batch_gradients<E: Dtype, Report: Send>(
        &self,
        cut: impl Into<Cut>,
        losses: impl Fn(Range<usize>) -> Result<(Tensor<(usize,), E, Self, OwnedTape>, Report)> + Sync,
    ) -> Result<BatchGradients<E, Self, Report>> {
        let cut @ Cut { rows, .. } = cut.into();
        let pieces = self.map_rows(cut, |range| {
            let (losses, report) = losses(range.clone())?;
            Ok((Piece::of(&losses.raw, range.len(), rows)?, report))
        })?;
        let (pieces, reports) = pieces.into_iter().unzip();
        let (loss, gradients) = Piece::combine(pieces, rows)?;
        Ok(BatchGradients { loss: Tensor::from_raw(loss), gradients, reports })
    }
}

impl<D: Device<f32>> RowPieces for D {}

struct Piece {
    loss_sum: Buffer,
    gradients: Gradients,
}

impl Piece {
    fn of(losses: &Raw, rows: usize, batch_rows: usize) -> Result<Self> {
        if losses.buffer().len() != rows {
            return Err(Error::shapes("batch_gradients", &losses.dims(), &[rows]));
        }
        let span = Span { outer: 1, len: rows, inner: 1 };
        let sum = Kernel::Reduce { op: Reduction::Sum, x: losses.buffer(), span };
        let gradients = Gradients(losses.backward(1.0 / batch_rows as f64)?);
        Ok(Self { loss_sum: losses.buffer().resized(1, sum)?, gradients })
    }

    fn combine(pieces: Vec<Self>, batch_rows: usize) -> Result<(Raw, Gradients)> {
        let mut pieces = pieces.into_iter();
        let mut total = pieces.next().ok_or(Error::EmptyAxis { op: "batch_gradients" })?;
        for piece in pieces {
            total.loss_sum.run(Kernel::Accumulate { x: &piece.loss_sum })?;
            total.gradients.try_accumulate(piece.gradients)?;
        }
        let loss =
            Raw::new(total.loss_sum, Dims::default()).unary(Unary::Div(batch_rows as f64))?;
        Ok((loss, total.gradients))
    }
}
