//! One step of any optimiser: matching parameters with gradients and moments, and clipping.

use super::WeightDecay;
use super::driver::{Driver, Moments, trained};
use crate::backend::{Buffer, Kernel, Kind, Place, Step};
use crate::error::{Error, Result};
use crate::gradients::{Gradient, Gradients};
use crate::nn::copies::Homes;
use crate::nn::{AnyParameter, TensorCollection, TensorVisitor};
use crate::pooled::List;
use crate::raw::Raw;
use crate::tensor::Total;

/// A larger model does not fit a core's cache. It has no replicas, and all threads share each kernel.
const MOST_CACHED_PARAMETERS: usize = 1 << 18;

/// One copy of one parameter, as its home thread steps it.
struct Task<'a, const MOMENTS: usize> {
    home: u16,
    is_replica: bool,
    /// Its place among the parameters.
    index: u32,
    parameter: &'a mut Raw,
    moments: &'a mut [Buffer; MOMENTS],
    gradient: Option<Gradient<'a>>,
    squares: f64,
}

impl<const MOMENTS: usize> Driver<MOMENTS> {
    /// Runs `rule`'s kernel on every parameter. `rates` are as [`Step::rates`] describes.
    pub fn update(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
        rates: &[f64],
        rule: impl for<'a> Fn(Step<'a>, &'a mut [Buffer; MOMENTS]) -> Kernel<'a> + Sync,
    ) -> Result<()> {
        self.norm = None;
        let parameters = TensorVisitor::unnamed(model).into_iter().map(|named| named.parameter);
        let parameters: List<_> = parameters.filter(|it| !it.is_statistic()).collect();
        if !parameters.iter().map(|it| it.stored().leaf_id()).eq(self.parameters.iter().copied()) {
            return Err(Error::ModelMismatch { op: "update" });
        }
        let homes = self.parameters.iter().map(|&leaf| gradients.0.homes(leaf));
        let Some(homes) = homes.collect::<Option<List<_>>>() else {
            drop(parameters);
            return Err(unused_parameters(model, gradients));
        };
        let Some(place) = parameters.first().map(|first| first.stored().place()) else {
            self.updates += 1;
            return Ok(());
        };
        if !parameters.iter().all(|it| it.stored().place().mixes_with(place)) {
            return Err(Error::DeviceMismatch { op: "update" });
        }
        let guard = loss.sole_buffer().filter(|loss| loss.place().mixes_with(place));
        if guard.is_none() && !loss.read()?.is_finite() {
            self.updates += 1;
            return Ok(());
        }
        let rates = match &mut self.rates {
            Some(buffer) => {
                buffer.upload(rates)?;
                &*buffer
            }
            empty => empty.insert(Buffer::uploaded(place, Kind::F64, rates)?),
        };
        let (l2_decay, decoupled_decay) = match self.weight_decay {
            None => (0.0, 0.0),
            Some(WeightDecay::L2(decay)) => (decay, 0.0),
            Some(WeightDecay::Decoupled(decay)) => (0.0, decay),
        };
        for parameter in &parameters[self.moments.len()..] {
            let zeros = || parameter.stored().buffer().sibling(Kernel::Fill { value: 0.0 });
            self.moments.push(Moments { first: several(|_| zeros())?, replica: None });
        }
        let mut tasks = tasks(parameters, homes, &mut self.moments)?;

        let wants_norm = self.tracks_norm || self.max_grad_norm.is_some();
        let known = self
            .parameters
            .iter()
            .try_fold(0.0, |sum, &leaf| Some(sum + gradients.0.squares(leaf)?));
        let known =
            known.map(|squares| Buffer::uploaded(place, Kind::F64, &[squares])).transpose()?;
        let measures = wants_norm && known.is_none();
        let sum = move |task: &mut Task<'_, MOMENTS>| -> Result<Option<Gradient<'_>>> {
            let gradient = gradients.0.sum(task.parameter.leaf_id())?;
            if let Some(gradient) = gradient.as_ref().filter(|_| measures && !task.is_replica) {
                task.squares = gradient.known_sum_of_squares().unwrap_or_default();
            }
            Ok(gradient)
        };
        let step = move |task: &mut Task<'_, MOMENTS>,
                         gradient: Option<Gradient<'_>>,
                         clip: Option<(&Buffer, f64)>| {
            let step = Step {
                gradient: &*gradient.ok_or(Error::NoGradient)?,
                rates,
                #[cfg(feature = "cuda")]
                guard,
                clip,
                l2_decay,
                decoupled_decay,
            };
            task.parameter.buffer_mut()?.run(rule(step, task.moments))
        };
        let (threads, home) = (place.threads(), |task: &Task<'_, MOMENTS>| task.home);
        let squares = if measures && (self.max_grad_norm.is_some() || place.is_gpu()) {
            threads
                .at_homes(&mut tasks, home, move |task| sum(task).map(|sum| task.gradient = sum))?;
            let squares = Some(squared_norm(&tasks, place)?);
            let clip = squares.as_ref().zip(self.max_grad_norm);
            threads.at_homes(&mut tasks, home, move |task| {
                let gradient = task.gradient.take();
                step(task, gradient, clip)
            })?;
            squares
        } else {
            // No step waits for the norm, so each thread goes straight on.
            let clip = known.as_ref().zip(self.max_grad_norm);
            threads.at_homes(&mut tasks, home, move |task| {
                sum(task).and_then(|sum| step(task, sum, clip))
            })?;
            measures.then(|| squared_norm(&tasks, place)).transpose()?.or(known)
        };
        self.norm =
            squares.as_ref().filter(|_| self.tracks_norm).map(Total::root_of).transpose()?;
        drop(tasks);
        blend_statistics(model, gradients)?;
        self.updates += 1;
        place.submit()
    }
}

/// Sorted by home.
fn tasks<'a, const MOMENTS: usize>(
    parameters: List<&'a mut AnyParameter>,
    homes: List<Homes>,
    moments: &'a mut [Moments<MOMENTS>],
) -> Result<List<Task<'a, MOMENTS>>> {
    let is_cached =
        parameters.iter().map(|it| it.elements()).sum::<usize>() <= MOST_CACHED_PARAMETERS;
    let mut tasks = List::with_capacity(2 * parameters.len());
    for (((index, parameter), homes), moments) in (0..).zip(parameters).zip(homes).zip(moments) {
        let (homes, Moments { first, replica }) =
            (if is_cached { homes } else { Homes::default() }, moments);
        if homes.replica.is_some() != replica.is_some() {
            *replica = homes.replica.map(|_| several(|at| first[at].duplicate())).transpose()?;
        }
        let moments = [(false, first)].into_iter().chain(replica.as_mut().map(|it| (true, it)));
        for ((home, parameter), (is_replica, moments)) in parameter.copies.at(homes)?.zip(moments) {
            tasks.push(Task {
                home,
                is_replica,
                index,
                parameter,
                moments,
                gradient: None,
                squares: 0.0,
            });
        }
    }
    tasks.sort_unstable_by_key(|task| (task.home, task.index));
    Ok(tasks)
}

fn several<const N: usize>(make: impl FnMut(usize) -> Result<Buffer>) -> Result<[Buffer; N]> {
    let mut buffers = (0..N).map(make).collect::<Result<List<_>>>()?.into_iter();
    Ok(core::array::from_fn(|_| buffers.next().expect("there are as many")))
}

/// One f64: the sum of each gradient's squares, in the order of the parameters.
fn squared_norm<const MOMENTS: usize>(tasks: &[Task<'_, MOMENTS>], place: Place) -> Result<Buffer> {
    if place.is_gpu() {
        let gradients: List<_> = tasks.iter().filter_map(|task| task.gradient.as_deref()).collect();
        return Buffer::computed(place, Kind::F64, 1, Kernel::SumSquares { of: &gradients });
    }
    let firsts = tasks.iter().filter(|task| !task.is_replica);
    let mut terms: List<_> = firsts.map(|task| (task.index, task.squares)).collect();
    terms.sort_unstable_by_key(|term| term.0);
    Buffer::uploaded(place, Kind::F64, &[terms.iter().fold(0.0, |sum, term| sum + term.1)])
}

/// Moves the model's running statistics toward those of the batches behind `gradients`.
fn blend_statistics(model: &mut dyn TensorCollection, gradients: &Gradients) -> Result<()> {
    if gradients.0.statistics().next().is_none() {
        return Ok(());
    }
    let parameters = TensorVisitor::unnamed(model).into_iter().map(|named| named.parameter);
    for running in parameters.filter(|parameter| parameter.is_statistic()) {
        let leaf = running.stored().leaf_id();
        for batch in gradients.0.statistics().filter(|batch| batch.leaf == leaf) {
            running.blend_buffer(&batch.value, batch.weight)?;
        }
    }
    Ok(())
}

fn unused_parameters(model: &dyn TensorCollection, gradients: &Gradients) -> Error {
    let parameters = trained(model).into_iter();
    let unused =
        parameters.filter(|it| gradients.0.homes(it.parameter.stored().leaf_id()).is_none());
    Error::UnusedParameters { names: unused.map(|named| named.name).collect() }
}
