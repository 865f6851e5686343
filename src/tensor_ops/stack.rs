//! Joins tensors of one shape along a new first axis.

use alloc::vec::Vec;

use crate::error::{Result, or_panic};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Const, Element, GrowShape};
use crate::tensor::Tensor;

/// An array or a `Vec` of tensors of one shape.
///
/// ```
/// # use thorndike_engine::prelude::*;
/// let dev = Cpu::default();
/// assert_eq!([dev.tensor([1.0f32]), dev.tensor([2.0])].stack().array(), [[1.0], [2.0]]);
/// ```
pub trait Stack: Sized {
    /// A tensor with one more axis.
    type Stacked;

    /// Fallible [`Self::stack`].
    fn try_stack(self) -> Result<Self::Stacked>;

    /// The tensors, of which there must be at least one, along a new first axis.
    #[track_caller]
    fn stack(self) -> Self::Stacked {
        or_panic(self.try_stack())
    }
}

impl<S: GrowShape, E: Element, D, T: Tape, const N: usize> Stack for [Tensor<S, E, D, T>; N] {
    type Stacked = Tensor<S::Prepended<Const<N>>, E, D, T>;

    fn try_stack(self) -> Result<Self::Stacked> {
        Raw::stack(&self.map(|part| part.raw), 0).map(Tensor::from_raw)
    }
}

impl<S: GrowShape, E: Element, D, T: Tape> Stack for Vec<Tensor<S, E, D, T>> {
    type Stacked = Tensor<S::Prepended<usize>, E, D, T>;

    fn try_stack(self) -> Result<Self::Stacked> {
        let parts: Vec<_> = self.into_iter().map(|part| part.raw).collect();
        Raw::stack(&parts, 0).map(Tensor::from_raw)
    }
}
