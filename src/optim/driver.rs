//! What all optimisers share: matching parameters with gradients and moments, and clipping.

use alloc::vec::Vec;
use core::fmt;

use super::WeightDecay;
use crate::backend::{Buffer, Kernel, Kind, Step};
use crate::error::{Error, Result};
use crate::gradients::Gradients;
use crate::nn::{TensorCollection, TensorCollectionExt, TensorVisitor};
use crate::raw::LeafId;

/// Runs a rule that keeps `MOMENTS` running values for each element of a parameter.
pub(super) struct Driver<const MOMENTS: usize> {
    pub max_grad_norm: Option<f64>,
    weight_decay: Option<WeightDecay>,
    parameters: Vec<LeafId>,
    /// Allocated by the first update, so that making an optimiser cannot fail.
    moments: Vec<[Buffer; MOMENTS]>,
    rates: Option<Buffer>,
}

impl<const MOMENTS: usize> Driver<MOMENTS> {
    pub fn new(model: &dyn TensorCollection, weight_decay: Option<WeightDecay>) -> Self {
        let parameters = model.named_parameters();
        let parameters = parameters.iter().map(|named| named.parameter.stored.leaf_id()).collect();
        Self { max_grad_norm: None, weight_decay, parameters, moments: Vec::new(), rates: None }
    }

    /// Runs `rule`'s kernel on every parameter. `rates` are as [`Step::rates`] describes.
    pub fn update(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        rates: &[f64],
        rule: impl for<'a> Fn(Step<'a>, &'a mut [Buffer; MOMENTS]) -> Kernel<'a>,
    ) -> Result<()> {
        let found =
            self.parameters.iter().map(|&id| gradients.0.get(id)).collect::<Option<Vec<_>>>();
        let parameters = TensorVisitor::unnamed(model);
        let ids = parameters.iter().map(|named| named.parameter.stored.leaf_id());
        if !ids.eq(self.parameters.iter().copied()) {
            return Err(Error::ModelMismatch { op: "update" });
        }
        let Some(gradients) = found else { return Err(unused_parameters(model, gradients)) };

        for gradient in &gradients[self.moments.len()..] {
            let zeros = (0..MOMENTS).map(|_| gradient.sibling(Kernel::Fill { value: 0.0 }));
            self.moments.extend(zeros.collect::<Result<Vec<_>>>()?.try_into().ok());
        }
        let squares = self.max_grad_norm.map(|_| squared_norm(&gradients)).transpose()?;
        let clip = squares.as_ref().zip(self.max_grad_norm);
        let rates = match &mut self.rates {
            Some(buffer) => {
                buffer.upload(rates);
                &*buffer
            }
            empty => empty.insert(Buffer::uploaded(Kind::F64, rates)?),
        };
        let (l2_decay, decoupled_decay) = match self.weight_decay {
            None => (0.0, 0.0),
            Some(WeightDecay::L2(decay)) => (decay, 0.0),
            Some(WeightDecay::Decoupled(decay)) => (0.0, decay),
        };
        for ((named, gradient), moments) in
            parameters.into_iter().zip(gradients).zip(&mut self.moments)
        {
            let step = Step { gradient, rates, clip, l2_decay, decoupled_decay };
            named.parameter.stored.buffer_mut()?.run(rule(step, moments))?;
        }
        Ok(())
    }
}

fn squared_norm(gradients: &[&Buffer]) -> Result<Buffer> {
    let mut total = Buffer::computed(Kind::F64, 1, Kernel::Fill { value: 0.0 })?;
    gradients.iter().try_for_each(|x| total.run(Kernel::AccumulateSquares { x }))?;
    Ok(total)
}

fn unused_parameters(model: &dyn TensorCollection, gradients: &Gradients) -> Error {
    let parameters = model.named_parameters().into_iter();
    let unused =
        parameters.filter(|named| gradients.0.get(named.parameter.stored.leaf_id()).is_none());
    Error::UnusedParameters { names: unused.map(|named| named.name).collect() }
}

impl<const MOMENTS: usize> fmt::Debug for Driver<MOMENTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("max_grad_norm", &self.max_grad_norm).finish_non_exhaustive()
    }
}
