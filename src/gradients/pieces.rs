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

/// Runs work on a batch in pieces, each on whichever of the device's threads is free.
///
/// The cuts depend on the number of rows alone, and gradients are added in the order of the
/// pieces, so the thread count never changes a result.
pub trait RowPieces: Device<f32> {
    /// `work` on each piece of `0..rows`, with the results in the order of the rows.
    fn map_rows<R: Send>(
        &self,
        rows: usize,
        work: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let count = piece_count(rows);
        let piece = |index: usize| work(index * rows / count..(index + 1) * rows / count);
        self.host().map(count, piece).into_iter().collect()
    }

    /// The gradients of the mean loss over `rows` rows.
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
        rows: usize,
        losses: impl Fn(Range<usize>) -> Result<(Tensor<(usize,), E, Self, OwnedTape>, Report)> + Sync,
    ) -> Result<BatchGradients<E, Self, Report>> {
        let pieces = self.map_rows(rows, |range| {
            let (losses, report) = losses(range.clone())?;
            Ok((Piece::of(&losses.raw, range.len(), rows)?, report))
        })?;
        let (pieces, reports) = pieces.into_iter().unzip();
        let (loss, gradients) = Piece::combine(pieces, rows)?;
        Ok(BatchGradients { loss: Tensor::from_raw(loss), gradients, reports })
    }
}

impl<D: Device<f32>> RowPieces for D {}

/// Below 64 rows a piece wastes the matrix kernels, and each piece costs a copy of the gradients.
/// So pieces have up to 64 rows until there are 8, then up to 256 rows until there are 64.
fn piece_count(rows: usize) -> usize {
    rows.div_ceil(64).min(8).max(rows.div_ceil(256)).min(64)
}

struct Piece {
    loss_sum: Buffer,
    gradients: Gradients,
}

impl Piece {
    fn of(losses: &Raw, rows: usize, batch_rows: usize) -> Result<Self> {
        if *losses.dims() != [rows] {
            return Err(Error::shapes("batch_gradients", &losses.dims(), &[rows]));
        }
        let span = Span { outer: 1, len: rows, inner: 1 };
        let sum = Kernel::Reduce { op: Reduction::Sum, x: losses.buffer(), span };
        let gradients = Gradients(losses.backward(1.0 / batch_rows as f64)?);
        Ok(Self { loss_sum: Buffer::computed(losses.kind(), 1, sum)?, gradients })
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
