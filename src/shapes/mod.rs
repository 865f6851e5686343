//! What a tensor's type says about it: its shape and its element type.
//!
//! A shape is a tuple of dims. A dim is either [`Const<N>`], checked by the compiler, or a `usize`,
//! checked when the op runs. They mix: `(usize, Const<2>)` is a batch of any size with two columns.

mod axes;
mod dtype;
mod results;
mod shape;

pub use axes::{Axes, Axes2, Axes3, Axes4, Axis, ReduceShape, ReduceShapeTo};
pub use dtype::{AnyFloat, Dtype, Element, Holds, Precision, Scalar};
pub use results::{
    DimRange, FitsShape, GatherShape, GrowShape, ImageShape, MatMulShape, PermuteShapeTo,
    ResizeShape, SelectShape, SequenceShape, SliceShape,
};
pub use shape::{
    Const, ConstDim, ConstShape, Dim, Fits, HasRows, HasShape, LastDim, Rank0, Rank1, Rank2, Rank3,
    Rank4, Shape,
};
