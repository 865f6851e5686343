//! Optimisers. Their formulas are PyTorch's.

mod adam;
mod driver;
mod rms_prop;
mod sgd;
mod update;

pub use adam::{Adam, AdamConfig};
pub use rms_prop::{RMSprop, RMSpropConfig};
pub use sgd::{Momentum, Sgd, SgdConfig};

use alloc::{string::String, vec::Vec};

use crate::error::Result;
use crate::gradients::Gradients;
use crate::nn::TensorCollection;
use crate::sealed::Sealed;
use crate::tensor::Total;

/// Updates the parameters of the model that it was made for.
pub trait Optimizer: Sealed + Send + Sync {
    /// Takes one step against the gradients.
    ///
    /// If some parameters got no gradient, the error names them and nothing changes. To train part
    /// of a model, make the optimiser for that part.
    fn update(&mut self, model: &mut dyn TensorCollection, gradients: &Gradients) -> Result<()> {
        self.update_if_finite(model, gradients, &Total::default())
    }

    /// Like [`Self::update`], but no parameter or moment moves unless `loss` is finite. A GPU
    /// decides that without making the host wait. The update is counted either way.
    fn update_if_finite(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
    ) -> Result<()>;

    /// Sets the learning rate of later updates.
    fn set_learning_rate(&mut self, lr: f64);

    /// Scales later gradients down whenever their norm, over all parameters, exceeds `limit`.
    fn set_max_grad_norm(&mut self, limit: Option<f64>);

    /// Has each update measure its gradients for [`Self::grad_norm`]; off by default.
    fn track_grad_norm(&mut self, on: bool);

    /// The L2 norm of the last update's gradients before clipping, if it was tracked.
    fn grad_norm(&self) -> Option<Total>;

    /// All that the optimiser has learned so far. Its settings are not included.
    fn state(&self, model: &dyn TensorCollection) -> Result<OptimizerState>;

    /// Goes on from `state`, bit for bit as the optimiser that gave it would. If its names or
    /// lengths are not those of [`Self::state`], the error says which and nothing changes.
    fn set_state(&mut self, model: &dyn TensorCollection, state: &OptimizerState) -> Result<()>;
}

/// What an [`Optimizer`] carries from one update to the next.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OptimizerState {
    /// The number of updates so far.
    pub updates: u64,
    /// Each parameter's running values, with names such as `0.weight.mean`, in the order of
    /// [`AnyParameter::values`](crate::nn::AnyParameter::values). They start as zeros.
    pub moments: Vec<(String, Vec<f64>)>,
}

/// Pulls parameters towards zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WeightDecay {
    /// Adds this multiple of the parameter to its gradient.
    L2(f64),
    /// Subtracts this multiple of the parameter, times the learning rate, as AdamW does.
    Decoupled(f64),
}
