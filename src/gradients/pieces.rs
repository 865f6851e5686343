//! Runs the pieces of a batch on all cores, with the same bits as on one.

use alloc::vec::Vec;
use core::ops::{Deref, Range};

use super::parts::Part;
use super::{Cut, Gradients, OwnedTape, Parts};
use crate::backend::cpu::Threads;
use crate::backend::{Buffer, Kernel, Reduction, Span, Unary};
use crate::error::{Error, Result};
use crate::pooled::List;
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

/// What [`RowPieces::branch_gradients`] gives. It dereferences to the loss and its gradients.
#[derive(Debug)]
#[non_exhaustive]
pub struct BranchGradients<E: Dtype, D, Report> {
    batch: BatchGradients<E, D, ()>,
    /// What each piece returned beside its losses: branch after branch, in the order of the rows.
    pub reports: Reports<Report>,
}

impl<E: Dtype, D, Report> Deref for BranchGradients<E, D, Report> {
    type Target = BatchGradients<E, D, ()>;

    fn deref(&self) -> &Self::Target {
        &self.batch
    }
}

/// A slice of reports, in memory that is recycled.
#[derive(Debug)]
pub struct Reports<Report>(List<Report>);

impl<Report> Deref for Reports<Report> {
    type Target = [Report];

    fn deref(&self) -> &[Report] {
        &self.0
    }
}

impl<'a, Report> IntoIterator for &'a Reports<Report> {
    type Item = &'a Report;
    type IntoIter = core::slice::Iter<'a, Report>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Runs work on a batch in pieces, on the device's threads.
///
/// The cuts depend on the [`Cut`] alone, and gradients are added in a fixed tree over the pieces,
/// so the thread count never changes a result. That holds for random tensors and dropout
/// too, which each piece draws from a stream of its own. On a GPU the rows are one piece.
///
/// A piece goes to the same thread each time, and an optimiser then steps each parameter on the
/// threads that computed its gradient. So weights stay in the caches of the cores that use them.
pub trait RowPieces: Device<f32> {
    /// `work` on the range of rows of each piece, with the results in the order of the rows.
    fn map_rows<R: Send>(
        &self,
        cut: impl Into<Cut>,
        work: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let cut = cut.into();
        let (host, count) = (self.host(), cut.pieces_in(self.place()));
        let streams = host.seeds.streams(count, count > 1);
        let piece = |index| streams.run(index, || work(cut.piece(index, count)));
        host.threads.map(count, piece).into_iter().collect()
    }

    /// `work` on each of `pieces`, such as the chunks of a slice that it is to write. The first
    /// failure in their order is returned.
    fn for_each_piece<Piece: Send, Failure: Send>(
        &self,
        pieces: impl ExactSizeIterator<Item = Piece>,
        work: impl Fn(Piece) -> Result<(), Failure> + Sync,
    ) -> Result<(), Failure> {
        let streams = self.host().seeds.streams(pieces.len(), pieces.len() > 1);
        let run = |(index, piece)| streams.run(index, || work(piece));
        self.place().threads().each(pieces.enumerate(), run).into_iter().collect()
    }

    /// Within a piece, the index of the thread that it was given to; elsewhere 0. It can choose
    /// scratch space that is in this core's cache, but a result must never depend on it.
    #[doc(hidden)]
    fn thread_index(&self) -> usize {
        Threads::home().into()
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
        let cut = cut.into().in_branches(1);
        let BranchGradients { batch, reports } =
            self.branch_gradients(cut, |_, rows| losses(rows))?;
        let reports = reports.0.into_iter().collect();
        Ok(BatchGradients { loss: batch.loss, gradients: batch.gradients, reports })
    }

    /// Like [`Self::batch_gradients`], for a loss that is the sum of [branches](Cut::in_branches),
    /// and that may fail with an error of its own. `losses` is given a branch and a range of the
    /// rows. Once warm, it allocates nothing.
    fn branch_gradients<E: Dtype, Report: Send, Failure: From<Error> + Send>(
        &self,
        cut: impl Into<Cut>,
        losses: impl Fn(usize, Range<usize>) -> Result<(Losses<E, Self>, Report), Failure> + Sync,
    ) -> Result<BranchGradients<E, Self, Report>, Failure> {
        let cut @ Cut { rows, branches, .. } = cut.into();
        let (threads, count) = (self.place().threads(), cut.pieces_in(self.place()));
        if count == 0 {
            return Err(Error::EmptyAxis { op: "batch_gradients" }.into());
        }
        let streams = self.host().seeds.streams(branches * count, count > 1);
        let (streams, losses) = (&streams, &losses);
        let piece = move |branch: usize, index: usize| {
            let range = cut.piece(index, count);
            let (losses, report) =
                streams.run(branch * count + index, || losses(branch, range.clone()))?;
            Ok::<_, Failure>(Sum::of(&losses.raw, report, (branch, range.len()), rows)?)
        };

        // Each task sums a subtree. A number of threads that divides no tree gets smaller ones.
        let available = threads.available().div_ceil(branches);
        let tasks = if available.is_power_of_two() { available } else { 4 * available };
        let depth = tasks.next_power_of_two().ilog2().min(count.ilog2());
        let tasks = 1 << depth;
        let task = move |task: usize| {
            let descend = |pieces, level: u32| halves(pieces)[task >> level & 1].clone();
            let pieces = (0..depth).rev().fold(0..count, descend);
            let mut sum = subtree(pieces, &|index| piece(task >> depth, index))?;
            if branches > 1 && depth == 0 {
                sum.part.squares = sum.part.leaves.squares();
            }
            Ok::<_, Failure>(sum)
        };
        let sums = threads.map(branches * tasks, task).into_iter().collect::<Result<_, _>>()?;
        let (loss, parts, reports) = Sum::finish(up_to_halves(sums, tasks, threads)?, rows)?;
        let (loss, gradients) = (Tensor::from_raw(loss), Gradients(parts));
        Ok(BranchGradients {
            batch: BatchGradients { loss, gradients, reports: Vec::new() },
            reports,
        })
    }
}

impl<D: Device<f32>> RowPieces for D {}

type Losses<E, D> = Tensor<(usize,), E, D, OwnedTape>;

/// Of some consecutive pieces of one branch.
struct Sum<Report> {
    loss: Buffer,
    part: Part,
    reports: List<Report>,
}

impl<Report> Sum<Report> {
    fn of(
        losses: &Raw,
        report: Report,
        (branch, rows): (usize, usize),
        batch_rows: usize,
    ) -> Result<Self> {
        if losses.buffer().len() != rows {
            return Err(Error::shapes("batch_gradients", &losses.dims(), &[rows]));
        }
        let span = Span { outer: 1, len: rows, inner: 1 };
        let sum = Kernel::Reduce { op: Reduction::Sum, x: losses.buffer(), span };
        let leaves = losses.backward(1.0 / batch_rows as f64)?;
        Ok(Self {
            loss: losses.buffer().resized(1, sum)?,
            part: Part::new(branch, leaves),
            reports: [report].into_iter().collect(),
        })
    }

    fn plus(mut self, next: Self) -> Result<Self> {
        self.loss.run(Kernel::Accumulate { x: &next.loss })?;
        self.part.leaves.accumulate(next.part.leaves)?;
        self.reports.extend(next.reports);
        Ok(self)
    }

    /// From one or two sums for each branch: the mean loss, the gradients and the reports.
    fn finish(sums: List<Self>, rows: usize) -> Result<(Raw, Parts, Reports<Report>)> {
        let (mut parts, mut reports) =
            (List::with_capacity(sums.len()), List::with_capacity(sums.len()));
        let mut losses = List::<Buffer>::with_capacity(sums.len());
        for Self { loss, part, reports: more } in sums {
            match losses.get_mut(part.branch) {
                Some(first_half) => first_half.run(Kernel::Accumulate { x: &loss })?,
                None => losses.push(loss),
            }
            parts.push(part);
            reports.extend(more);
        }
        let mut losses = losses.into_iter();
        let mut total = losses.next().expect("there is a branch");
        losses.try_for_each(|loss| total.run(Kernel::Accumulate { x: &loss }))?;
        let loss = Raw::new(total, Dims::default()).unary(Unary::Div(rows as f64))?;
        Ok((loss, Parts(parts), Reports(reports)))
    }
}

fn halves(pieces: Range<usize>) -> [Range<usize>; 2] {
    let middle = pieces.start + pieces.len().div_ceil(2);
    [pieces.start..middle, middle..pieces.end]
}

/// The sum of some pieces is that of their two [`halves`].
fn subtree<Report, Failure: From<Error>>(
    pieces: Range<usize>,
    piece: &impl Fn(usize) -> Result<Sum<Report>, Failure>,
) -> Result<Sum<Report>, Failure> {
    if pieces.len() == 1 {
        return piece(pieces.start);
    }
    let [first, second] = halves(pieces);
    Ok(subtree(first, piece)?.plus(subtree(second, piece)?)?)
}

/// Takes the `count` sums of each branch up the tree, a level at a time, until at most two are left.
/// `count` is a power of two.
fn up_to_halves<Report: Send>(
    mut sums: List<Sum<Report>>,
    mut count: usize,
    threads: Threads,
) -> Result<List<Sum<Report>>> {
    while count > 2 {
        let (mut pairs, mut level) = (List::with_capacity(sums.len() / 2), sums.into_iter());
        while let Some((left, right)) = level.next().zip(level.next()) {
            pairs.push((left.part.home, (left, right)));
        }
        let add = |(left, right)| Sum::plus(left, right);
        sums = threads.each_at(pairs.into_iter(), add).into_iter().collect::<Result<_>>()?;
        count /= 2;
    }
    Ok(sums)
}
