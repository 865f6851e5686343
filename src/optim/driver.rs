//! What all optimisers share: their moments, and the saving and loading of those.

use alloc::{format, vec, vec::Vec};
use core::fmt;

use super::{OptimizerState, WeightDecay};
use crate::backend::Buffer;
use crate::error::{Error, Result};
use crate::nn::{AnyParameter, NamedParameter, TensorCollection, TensorCollectionExt};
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
    pub weight_decay: Option<WeightDecay>,
    pub parameters: Vec<LeafId>,
    /// Allocated by the first update, so that making an optimiser cannot fail.
    pub moments: Vec<Moments<MOMENTS>>,
    pub rates: Option<Buffer>,
}

/// One parameter's.
pub(super) struct Moments<const MOMENTS: usize> {
    pub first: [Buffer; MOMENTS],
    /// The same numbers, for the parameter's replica.
    pub replica: Option<[Buffer; MOMENTS]>,
}

impl<const MOMENTS: usize> Driver<MOMENTS> {
    pub fn new(
        model: &dyn TensorCollection,
        names: [&'static str; MOMENTS],
        weight_decay: Option<WeightDecay>,
    ) -> Self {
        let parameters = trained(model);
        let parameters =
            parameters.iter().map(|named| named.parameter.stored().leaf_id()).collect();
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

    pub fn state(&self, model: &dyn TensorCollection) -> Result<OptimizerState> {
        let mut moments = Vec::new();
        for (index, named) in self.own(model, "state")?.into_iter().enumerate() {
            let NamedParameter { name, parameter } = named;
            for (which, moment) in self.names.iter().enumerate() {
                let values = match self.moments.get(index) {
                    Some(Moments { first, .. }) => {
                        let stored = Raw::new(first[which].duplicate()?, parameter.stored().dims());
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
            let buffers = buffers.collect::<Result<Vec<_>>>()?.try_into().ok();
            moments.extend(buffers.map(|first| Moments { first, replica: None }));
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
        let ids = parameters.iter().map(|named| named.parameter.stored().leaf_id());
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

        fn track_grad_norm(&mut self, on: bool) {
            self.driver.tracks_norm = on;
        }

        fn grad_norm(&self) -> Option<crate::tensor::Total> {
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

pub(super) fn trained(model: &dyn TensorCollection) -> Vec<NamedParameter<&AnyParameter>> {
    let mut parameters = model.named_parameters();
    parameters.retain(|named| !named.parameter.is_statistic());
    parameters
}

impl<const MOMENTS: usize> fmt::Debug for Driver<MOMENTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("max_grad_norm", &self.max_grad_norm).finish_non_exhaustive()
    }
}
