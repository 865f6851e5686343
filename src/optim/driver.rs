//! What all optimisers share: matching parameters with gradients and moments, and clipping.

use alloc::{format, vec, vec::Vec};
use core::fmt;

use super::{OptimizerState, WeightDecay};
use crate::backend::{Buffer, Kernel, Kind, Step};
use crate::error::{Error, Result};
use crate::gradients::Gradients;
use crate::nn::{
    AnyParameter, NamedParameter, TensorCollection, TensorCollectionExt, TensorVisitor,
};
use crate::raw::{LeafId, Raw};
use crate::tensor::Total;

/// Runs a rule that keeps `MOMENTS` running values for each element of a parameter.
pub(super) struct Driver<const MOMENTS: usize> {
    pub max_grad_norm: Option<f64>,
    pub tracks_norm: bool,
    /// Of the last update's gradients, if it is tracked.
    pub norm: Option<Total>,
    pub updates: u64,
    names: [&'static str; MOMENTS],
    weight_decay: Option<WeightDecay>,
    parameters: Vec<LeafId>,
    /// Allocated by the first update, so that making an optimiser cannot fail.
    moments: Vec<[Buffer; MOMENTS]>,
    rates: Option<Buffer>,
}

impl<const MOMENTS: usize> Driver<MOMENTS> {
    pub fn new(
        model: &dyn TensorCollection,
        names: [&'static str; MOMENTS],
        weight_decay: Option<WeightDecay>,
    ) -> Self {
        let parameters = trained(model);
        let parameters = parameters.iter().map(|named| named.parameter.stored.leaf_id()).collect();
        Self {
            max_grad_norm: None,
            tracks_norm: false,
            norm: None,
            updates: 0,
            names,
            weight_decay,
            parameters,
            moments: Vec::new(),
            rates: None,
        }
    }

    /// Runs `rule`'s kernel on every parameter. `rates` are as [`Step::rates`] describes.
    pub fn update(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
        rates: &[f64],
        rule: impl for<'a> Fn(Step<'a>, &'a mut [Buffer; MOMENTS]) -> Kernel<'a>,
    ) -> Result<()> {
        self.norm = None;
        let found =
            self.parameters.iter().map(|&id| gradients.0.get(id)).collect::<Option<Vec<_>>>();
        let mut parameters = TensorVisitor::unnamed(model);
        parameters.retain(|named| !named.parameter.is_statistic());
        let ids = parameters.iter().map(|named| named.parameter.stored.leaf_id());
        if !ids.eq(self.parameters.iter().copied()) {
            return Err(Error::ModelMismatch { op: "update" });
        }
        let all_gradients = gradients;
        let Some(gradients) = found else { return Err(unused_parameters(model, gradients)) };

        for gradient in &gradients[self.moments.len()..] {
            let zeros = (0..MOMENTS).map(|_| gradient.sibling(Kernel::Fill { value: 0.0 }));
            self.moments.extend(zeros.collect::<Result<Vec<_>>>()?.try_into().ok());
        }
        let Some(place) = gradients.first().map(|gradient| gradient.place()) else {
            self.updates += 1;
            return Ok(());
        };
        if !gradients.iter().all(|gradient| gradient.place().mixes_with(place)) {
            return Err(Error::DeviceMismatch { op: "update" });
        }
        let guard = loss.sole_buffer().filter(|loss| loss.place().mixes_with(place));
        if guard.is_none() && !loss.read()?.is_finite() {
            self.updates += 1;
            return Ok(());
        }
        let squares =
            || Buffer::computed(place, Kind::F64, 1, Kernel::SumSquares { of: &gradients });
        let squares =
            (self.tracks_norm || self.max_grad_norm.is_some()).then(squares).transpose()?;
        self.norm =
            squares.as_ref().filter(|_| self.tracks_norm).map(Total::root_of).transpose()?;
        let clip = squares.as_ref().zip(self.max_grad_norm);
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
        for ((named, gradient), moments) in
            parameters.into_iter().zip(gradients).zip(&mut self.moments)
        {
            let step = Step {
                gradient,
                rates,
                #[cfg(feature = "cuda")]
                guard,
                clip,
                l2_decay,
                decoupled_decay,
            };
            named.parameter.stored.buffer_mut()?.run(rule(step, moments))?;
        }
        blend_statistics(model, all_gradients)?;
        self.updates += 1;
        place.submit()
    }

    pub fn state(&self, model: &dyn TensorCollection) -> Result<OptimizerState> {
        let mut moments = Vec::new();
        for (index, named) in self.own(model, "state")?.into_iter().enumerate() {
            let NamedParameter { name, parameter } = named;
            for (which, moment) in self.names.iter().enumerate() {
                let values = match self.moments.get(index) {
                    Some(buffers) => {
                        let stored = Raw::new(buffers[which].duplicate()?, parameter.stored.dims());
                        parameter.to_logical(stored)?.buffer().download()?
                    }
                    None => vec![0.0; parameter.elements()],
                };
                moments.push((format!("{name}.{moment}"), values));
            }
        }
        Ok(OptimizerState { updates: self.updates, moments })
    }

    pub fn set_state(
        &mut self,
        model: &dyn TensorCollection,
        state: &OptimizerState,
    ) -> Result<()> {
        let (mut given, mut moments) = (state.moments.iter(), Vec::new());
        for NamedParameter { name, parameter } in self.own(model, "set_state")? {
            let buffers = self.names.iter().map(|moment| {
                let (name, len) = (format!("{name}.{moment}"), parameter.elements());
                match given.next().filter(|(found, _)| *found == name) {
                    Some((_, values)) if values.len() == len => {
                        parameter.stored_from(values)?.buffer().duplicate()
                    }
                    Some((_, values)) => {
                        Err(Error::tensor(name, format!("has {} values, not {len}", values.len())))
                    }
                    None => Err(Error::tensor(name, "is missing")),
                }
            });
            moments.extend(buffers.collect::<Result<Vec<_>>>()?.try_into().ok());
        }
        if let Some((name, _)) = given.next() {
            return Err(Error::tensor(name, "has no place in the optimiser"));
        }
        (self.updates, self.moments) = (state.updates, moments);
        Ok(())
    }

    /// The model's parameters, if they are the ones that this optimiser was made for.
    fn own<'a>(
        &self,
        model: &'a dyn TensorCollection,
        op: &'static str,
    ) -> Result<Vec<NamedParameter<&'a AnyParameter>>> {
        let parameters = trained(model);
        let ids = parameters.iter().map(|named| named.parameter.stored.leaf_id());
        if ids.eq(self.parameters.iter().copied()) {
            Ok(parameters)
        } else {
            Err(Error::ModelMismatch { op })
        }
    }
}

/// The methods of `Optimizer` that are the same for every struct with a `config` and a `driver`.
macro_rules! shared_methods {
    () => {
        fn set_learning_rate(&mut self, lr: f64) {
            self.config.lr = lr;
        }

        fn set_max_grad_norm(&mut self, limit: Option<f64>) {
            self.driver.max_grad_norm = limit;
        }

        fn track_gradient_norm(&mut self, on: bool) {
            self.driver.tracks_norm = on;
        }

        fn gradient_norm(&self) -> Option<crate::tensor::Total> {
            self.driver.norm.clone()
        }

        fn state(&self, model: &dyn TensorCollection) -> Result<OptimizerState> {
            self.driver.state(model)
        }

        fn set_state(
            &mut self,
            model: &dyn TensorCollection,
            state: &OptimizerState,
        ) -> Result<()> {
            self.driver.set_state(model, state)
        }
    };
}

pub(super) use shared_methods;

fn trained(model: &dyn TensorCollection) -> Vec<NamedParameter<&AnyParameter>> {
    let mut parameters = model.named_parameters();
    parameters.retain(|named| !named.parameter.is_statistic());
    parameters
}

/// Moves the model's running statistics toward those of the batches behind `gradients`.
fn blend_statistics(model: &mut dyn TensorCollection, gradients: &Gradients) -> Result<()> {
    if gradients.0.statistics.is_empty() {
        return Ok(());
    }
    let parameters = TensorVisitor::unnamed(model).into_iter().map(|named| named.parameter);
    for running in parameters.filter(|parameter| parameter.is_statistic()) {
        let leaf = running.stored.leaf_id();
        for batch in gradients.0.statistics.iter().filter(|batch| batch.leaf == leaf) {
            running.blend_buffer(&batch.value, batch.weight)?;
        }
    }
    Ok(())
}

fn unused_parameters(model: &dyn TensorCollection, gradients: &Gradients) -> Error {
    let parameters = trained(model).into_iter();
    let unused =
        parameters.filter(|named| gradients.0.get(named.parameter.stored.leaf_id()).is_none());
    Error::UnusedParameters { names: unused.map(|named| named.name).collect() }
}

impl<const MOMENTS: usize> fmt::Debug for Driver<MOMENTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("max_grad_norm", &self.max_grad_norm).finish_non_exhaustive()
    }
}
