//! Ops that pick elements, or join tensors.

use alloc::vec::Vec;
use core::ops::Range;

use crate::error::{Error, Result, or_panic};
use crate::gradients::{Merge, Tape};
use crate::raw::Raw;
use crate::shapes::{
    Axis, Dtype, Element, GatherShape, HasRows, LastDim, ResizeShape, SelectShape, Shape,
    SliceShape,
};
use crate::tensor::Tensor;

impl<S: Shape, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// Removes the axis that follows the indices' own, taking the entry that each names.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let q = dev.tensor([[1.0f32, 2.0], [3.0, 4.0]]);
        /// assert_eq!(q.clone().select(dev.tensor([1u32, 0])).array(), [2.0, 3.0]);
        /// assert_eq!(q.select(dev.tensor(1u32)).array(), [3.0, 4.0]);
        /// ```
        fn select / try_select [Index: Shape](self: Self, index: Tensor<Index, u32, D>)
            -> Tensor<S::Selected, E, D, T> where [S: SelectShape<Index>]
        {
            self.raw.select(index.raw)
        }
    }

    op! {
        /// Replaces the axis that is the indices' last by the entries that they list.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let x = dev.tensor([[1.0f32, 2.0], [3.0, 4.0]]);
        /// assert_eq!(x.clone().gather(dev.tensor([1u32])).array(), [[3.0, 4.0]]);
        /// assert_eq!(x.gather(dev.tensor([[1u32, 1], [1, 0]])).array(), [[2.0, 2.0], [4.0, 3.0]]);
        /// ```
        fn gather / try_gather [Index: Shape](self: Self, index: Tensor<Index, u32, D>)
            -> Tensor<S::Gathered, E, D, T> where [S: GatherShape<Index>]
        {
            self.raw.gather("gather", index.raw)
        }
    }

    op! {
        /// A range of each axis. An axis that gets `..` keeps its fixed size.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let x = Cpu::default().tensor([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        /// assert_eq!(x.slice((.., 1..)).as_vec(), [2.0, 3.0, 5.0, 6.0]);
        /// ```
        fn slice / try_slice [Ranges](self: &Self, ranges: Ranges) -> Tensor<S::Sliced, E, D, T>
        where [S: SliceShape<Ranges>]
        {
            self.shape().ranges(ranges).enumerate().try_fold(self.raw.clone(), |x, (axis, range)| {
                if range.start > range.end {
                    return Err(Error::argument("slice", alloc::format!("the range {range:?} ends before it starts")));
                }
                x.narrow("slice", axis, range)
            })
        }
    }

    op! {
        /// `other` after this tensor, along one axis.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let joined = dev.tensor([[1.0f32], [2.0]]).concat(dev.tensor([[3.0], [4.0]]), Axis::<1>);
        /// assert_eq!(joined.as_vec(), [1.0, 3.0, 2.0, 4.0]);
        /// ```
        fn concat / try_concat [const AXIS: usize, Other, R: Tape]
            (self: Self, other: Tensor<Other, E, D, R>, _along: Axis<AXIS>)
            -> Tensor<S::Resized, E, D, <T as Merge<R>>::Merged>
        where [S: ResizeShape<Axis<AXIS>>, Other: ResizeShape<Axis<AXIS>, Resized = S::Resized>, T: Merge<R>]
        {
            self.raw.concat(AXIS, other.raw)
        }
    }
}

impl<S: LastDim, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// The index of the largest element along the last axis; the first, if several tie.
        fn argmax / try_argmax [](self: &Self) -> Tensor<S::Leading, u32, D> {
            self.raw.arg_max()
        }
    }
}

impl<S: HasRows, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// A range of the first axis.
        fn rows / try_rows [](self: &Self, range: Range<usize>) -> Tensor<S::AnyRows, E, D, T> {
            self.raw.narrow("rows", 0, range)
        }
    }
}

impl<S: LastDim, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// A range of the last axis.
        fn columns / try_columns [](self: &Self, range: Range<usize>)
            -> Tensor<S::WithLast<usize>, E, D, T>
        {
            self.raw.narrow("columns", self.raw.dims().len() - 1, range)
        }
    }
}

impl<S: HasRows + LastDim, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// `other` after this tensor, along the first axis.
        fn concat_rows / try_concat_rows [Other: HasRows<AnyRows = S::AnyRows>, R: Tape]
            (self: Self, other: Tensor<Other, E, D, R>)
            -> Tensor<S::AnyRows, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            self.raw.concat(0, other.raw)
        }
    }

    op! {
        /// `other` after this tensor, along the last axis.
        fn concat_columns / try_concat_columns [Other: LastDim<Leading = S::Leading>, R: Tape]
            (self: Self, other: Tensor<Other, E, D, R>)
            -> Tensor<S::WithLast<usize>, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            let last = self.raw.dims().len() - 1;
            self.raw.concat(last, other.raw)
        }
    }
}

impl<E: Element, D, T: Tape> Tensor<(usize, usize), E, D, T> {
    /// All of these matrices, of which there must be at least one, one below another.
    #[track_caller]
    pub fn concat_all_rows(parts: &[Self]) -> Self {
        or_panic(Self::try_concat_all_rows(parts))
    }

    /// Fallible [`Self::concat_all_rows`].
    pub fn try_concat_all_rows(parts: &[Self]) -> Result<Self> {
        Self::concat_all(parts, 0)
    }

    /// All of these matrices, of which there must be at least one, side by side.
    #[track_caller]
    pub fn concat_all_columns(parts: &[Self]) -> Self {
        or_panic(Self::try_concat_all_columns(parts))
    }

    /// Fallible [`Self::concat_all_columns`].
    pub fn try_concat_all_columns(parts: &[Self]) -> Result<Self> {
        Self::concat_all(parts, 1)
    }

    fn concat_all(parts: &[Self], axis: usize) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.raw.clone()).collect();
        Raw::concat_all(&parts, axis).map(Self::from_raw)
    }
}
