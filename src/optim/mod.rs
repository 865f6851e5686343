//! Optimisers. Their formulas are PyTorch's.

mod adam;
mod driver;
mod sgd;

pub use adam::{Adam, AdamConfig};
pub use sgd::{Momentum, Sgd, SgdConfig};

use crate::error::Result;
use crate::gradients::Gradients;
use crate::nn::TensorCollection;
use crate::sealed::Sealed;

/// Updates the parameters of the model that it was made for.
pub trait Optimizer: Sealed + Send + Sync {
    /// Takes one step against the gradients.
    ///
    /// If some parameters got no gradient, the error names them and nothing changes. To train part
    /// of a model, make the optimiser for that part.
    fn update(&mut self, model: &mut dyn TensorCollection, gradients: &Gradients) -> Result<()>;

    /// Sets the learning rate of later updates.
    fn set_learning_rate(&mut self, lr: f64);

    /// Scales later gradients down whenever their norm, over all parameters, exceeds `limit`.
    fn set_max_grad_norm(&mut self, limit: Option<f64>);
}

/// Pulls parameters towards zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WeightDecay {
    /// Adds this multiple of the parameter to its gradient.
    L2(f64),
    /// Subtracts this multiple of the parameter, times the learning rate, as AdamW does.
    Decoupled(f64),
}
