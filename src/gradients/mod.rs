//! Automatic differentiation.
//!
//! Ops on a tensor with an [`OwnedTape`] are recorded, and `backward()` on a result gives the
//! [`Gradients`] of every traced tensor and every parameter that it came from. A tensor with
//! [`NoneTape`] is a constant.
//!
//! ```
//! # use thorndike_engine::prelude::*;
//! let x = Cpu::default().tensor([1.0f32, 3.0]);
//! let traced = x.trace();
//! let loss = (traced.clone() * traced).sum::<Rank0, _>();
//! assert_eq!(loss.backward().get(&x).array(), [2.0, 6.0]);
//! ```

mod cut;
mod parts;
mod pieces;
mod tape;

pub use cut::Cut;
pub(crate) use parts::{Gradient, Parts};
pub use pieces::{BatchGradients, BranchGradients, Reports, RowPieces};
pub use tape::{Merge, NoneTape, OwnedTape, Tape};

use core::fmt;

use crate::backend::{Buffer, Kernel, Kind};
use crate::error::{Error, Result, or_panic};
use crate::nn::{TensorCollection, TensorVisitor};
use crate::pooled::List;
use crate::raw::Raw;
use crate::sealed::Sealed;
use crate::shapes::{Dtype, Element, Rank0, Shape};
use crate::tensor::{Tensor, Total};

/// The result of a backward pass. It holds the gradient of each leaf, the batch statistics of
/// layers that ran in training mode, and nothing of the graph.
#[derive(Default)]
pub struct Gradients(pub(crate) Parts);

/// Something whose gradient can be looked up: a tensor that was traced, or a parameter.
pub trait Leaf: Sealed {
    /// A tensor of the leaf's shape.
    type Gradient;

    #[doc(hidden)]
    fn gradient_in(&self, gradients: &Gradients) -> Result<Self::Gradient>;
}

impl Gradients {
    /// The gradient of a tensor that was traced, or of a parameter.
    #[track_caller]
    pub fn get<L: Leaf>(&self, leaf: &L) -> L::Gradient {
        or_panic(self.try_get(leaf))
    }

    /// Fallible [`Self::get`].
    pub fn try_get<L: Leaf>(&self, leaf: &L) -> Result<L::Gradient> {
        leaf.gradient_in(self)
    }

    /// Adds the gradients of another backward pass, in place.
    #[track_caller]
    pub fn accumulate(&mut self, other: Self) {
        or_panic(self.try_accumulate(other));
    }

    /// Fallible [`Self::accumulate`].
    pub fn try_accumulate(&mut self, other: Self) -> Result<()> {
        self.0.accumulate(other.0)
    }

    /// The L2 norm of the gradients of all of `model`'s parameters. One that has none adds 0.
    pub fn norm(&self, model: &dyn TensorCollection) -> Result<Total> {
        let parameters = TensorVisitor::unnamed_shared(model).into_iter();
        let sums = parameters
            .filter_map(|named| self.0.sum(named.parameter.stored().leaf_id()).transpose());
        let sums = sums.collect::<Result<List<_>>>()?;
        let found: List<&Buffer> = sums.iter().map(|sum| &**sum).collect();
        let Some(first) = found.first() else { return Ok(Total::default()) };
        let squares = Kernel::SumSquares { of: &found };
        Total::root_of(&Buffer::computed(first.place(), Kind::F64, 1, squares)?)
    }

    /// A copy of a leaf's gradient, with the leaf's dims.
    pub(crate) fn of_raw(&self, leaf: &Raw) -> Result<Raw> {
        let gradient = self.0.sum(leaf.leaf_id())?.ok_or(Error::NoGradient)?;
        Ok(Raw::new(gradient.duplicate()?, leaf.dims()))
    }
}

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradients").finish_non_exhaustive()
    }
}

impl<S, E, D> Sealed for Tensor<S, E, D> {}

impl<S: Shape, E: Dtype, D> Leaf for Tensor<S, E, D> {
    type Gradient = Self;

    fn gradient_in(&self, gradients: &Gradients) -> Result<Self> {
        gradients.of_raw(&self.raw).map(Tensor::from_raw)
    }
}

impl<S: Shape, E: Dtype, D> Tensor<S, E, D> {
    /// Starts recording ops, and asks for this tensor's own gradient.
    pub fn trace(&self) -> Tensor<S, E, D, OwnedTape> {
        Tensor::from_raw(self.raw.traced())
    }
}

impl<S: Shape, E: Element, D> Tensor<S, E, D> {
    /// Starts recording ops, with this tensor as a constant. For a network's input, that saves
    /// computing a gradient which nobody reads.
    pub fn taped(self) -> Tensor<S, E, D, OwnedTape> {
        self.with_tape()
    }

    /// The same constant with either tape, for code that is generic over the tape.
    pub fn with_tape<T: Tape>(self) -> Tensor<S, E, D, T> {
        Tensor::from_raw(self.raw)
    }
}

impl<S: Shape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    crate::tensor_ops::op! {
        /// The same numbers as a constant, through which no gradient flows.
        fn detach / try_detach [](self: &Self) -> Tensor<S, E, D> {
            self.raw.detached()
        }
    }
}

impl<E: Dtype, D> Tensor<Rank0, E, D, OwnedTape> {
    /// The gradients of this number.
    #[track_caller]
    pub fn backward(self) -> Gradients {
        or_panic(self.try_backward())
    }

    /// Fallible [`Self::backward`].
    pub fn try_backward(self) -> Result<Gradients> {
        self.raw.backward(1.0).map(|leaves| Gradients(leaves.into()))
    }
}
