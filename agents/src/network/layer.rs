//! What a layer is.

use std::ops::Range;

use thorndike_engine::nn::{Fusion, OnRows, Role};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::Rng;

use super::Site;
use super::recurrent::Cell;
use crate::error::{Error, Result};
use crate::onnx::{Graph, Value};
use crate::{Matrix, Named};

/// A module of the engine that maps rows to rows, with or without a tape. An item of any shape
/// is one flat row here; a layer that cares about the shape learns it from its [`Site`].
///
/// [`Site::module`] makes one from any suitable module, so this rarely needs implementing.
/// A type that implements it must also be `Clone`. One that behaves otherwise in training mode
/// overrides [`Module::try_forward_training`].
pub trait Layer:
    Module<Matrix, Output = Matrix, Error = EngineError>
    + Module<Matrix<OwnedTape>, Output = Matrix<OwnedTape>, Error = EngineError>
    + TensorCollection
    + private::Cloned
    + Send
    + Sync
{
    /// Draws new noise or, with `None`, switches it off. Only a noisy layer has any.
    fn set_noise(&mut self, _rng: Option<&mut Rng>) -> Result<()> {
        Ok(())
    }

    /// The layer as a built-in cell, which takes whole sequences at once.
    #[doc(hidden)]
    fn as_cell(&self) -> Option<&Cell> {
        None
    }
}

mod private {
    /// Keeps another crate's trait out of the interface.
    pub trait Cloned: dyn_clone::DynClone {}

    impl<T: Clone> Cloned for T {}
}

dyn_clone::clone_trait_object!(Layer);

/// The settings of a layer.
pub trait LayerConfig: Send + Sync + 'static {
    /// The layer for this place in a network, or the reason why it cannot go there.
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>>;

    /// Adds the same function of `x` to an ONNX graph. By default it gives `None`, and a policy
    /// with this layer cannot be exported.
    fn export(&self, _graph: &mut Graph, _x: &Value) -> Result<Option<Value>> {
        Ok(None)
    }
}

/// Exports `layers[range]`, whose parameters are named by their positions.
pub(super) fn export_all(
    layers: &[LayerSpec],
    mut range: Range<usize>,
    graph: &mut Graph,
    x: &Value,
) -> Result<Value> {
    range.try_fold(x.clone(), |x, index| {
        graph.within(index, |graph| export(&layers[index], graph, &x))
    })
}

pub(super) fn export(layer: &LayerSpec, graph: &mut Graph, x: &Value) -> Result<Value> {
    let y = layer.export(graph, x)?.ok_or_else(|| {
        let name = layer.name();
        Error::Other(format!("its layer `{name}` has no `LayerConfig::export`"))
    })?;
    Ok(graph.unflatten(y, x))
}

/// The settings of some layer, as a network lists them.
pub type LayerSpec = Named<dyn LayerConfig>;

/// Either tape, as a bound for generic code that runs a [`Network`](super::Network).
pub trait Runs: Tape {
    /// A trait object cannot be generic over the tape, so each tape picks its own method.
    #[doc(hidden)]
    #[allow(clippy::ptr_arg, reason = "the engine's sequence is the Vec itself")]
    fn run(layers: &Layers, x: Matrix<Self>, mode: Mode) -> Result<Matrix<Self>, EngineError>;
}

type Layers = Vec<Box<dyn Layer>>;

/// Whether dropout acts, and batch norm uses the batch's own statistics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Evaluation,
    Training,
}

macro_rules! runs {
    ($($tape:ty),*) => {$(
        impl Runs for $tape {
            fn run(layers: &Layers, x: Matrix<Self>, mode: Mode) -> Result<Matrix<Self>, EngineError> {
                match mode {
                    Mode::Evaluation => layers.try_forward(x),
                    Mode::Training => layers.try_forward_training(x),
                }
            }
        }
    )*};
}

runs!(NoneTape, OwnedTape);

/// A module that takes a matrix with the tape `T` and gives one, of a fixed or a run-time width, or
/// else the engine's `Conv2D`. Every such module implements this.
pub trait RowModule<T: Tape>: OnRows<T> {}

impl<T: Tape, M: OnRows<T>> RowModule<T> for M {}

/// Parameters, and a way to run them that is not theirs alone.
#[derive(Clone)]
pub(super) struct Adapted<M, How> {
    pub module: M,
    pub how: How,
}

/// Runs a [`RowModule`].
#[derive(Clone, Default)]
pub(super) struct AsRows {
    /// The shape of a row, if the module reads images.
    pub image: [usize; 3],
}

impl<T: Tape, M: RowModule<T>> Module<Matrix<T>> for Adapted<M, AsRows> {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.module.forward_rows(x, &mut { self.how.image })
    }

    fn try_forward_training(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.module.forward_rows_training(x, &mut { self.how.image })
    }

    fn role(&self) -> Role {
        self.module.rows_role()
    }

    fn try_forward_fused(&self, x: Matrix<T>, fusion: Fusion) -> Result<Matrix<T>, EngineError> {
        self.module.forward_rows_fused(x, &mut { self.how.image }, fusion)
    }
}

/// Gives zeros, in place of a layer that is not made yet.
#[derive(Clone)]
pub(super) struct StandIn {
    pub width: usize,
    pub device: AnyDevice,
}

impl<T: Tape, M> Module<Matrix<T>> for Adapted<M, StandIn> {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let zeros: Matrix = self.how.device.try_zeros_like(&(x.shape().0, self.how.width))?;
        Ok(zeros.with_tape())
    }
}

impl<M: TensorCollection, How> TensorCollection for Adapted<M, How> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.module.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.module.visit_mut(visitor);
    }
}

impl<M: TensorCollection + Clone + Send + Sync, How: Clone + Send + Sync> Layer for Adapted<M, How> where
    Self: Module<Matrix, Output = Matrix, Error = EngineError>
        + Module<Matrix<OwnedTape>, Output = Matrix<OwnedTape>, Error = EngineError>
{
}
