//! The shapes that ops give, as traits that hold only where the op makes sense.

use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::{Axes, Axes2, Axes3, Axes4, Axis, Dim, Fits, LastDim, Shape};

/// A shape of the same rank as `Other`, each of whose dims [`Fits`] its twin.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` does not match `{Other}`")]
pub trait FitsShape<Other>: Shape {}

/// A shape that a matrix product with the shape `Right` accepts.
#[diagnostic::on_unimplemented(
    message = "cannot multiply the shapes `{Self}` and `{Right}`",
    note = "the right side is one matrix, or has a matrix for each of the left side's"
)]
pub trait MatMulShape<Right>: Shape {
    /// The product's shape.
    type Product: Shape;
}

impl<S: LastDim<Last: Fits<K>>, K: Dim, N: Dim> MatMulShape<(K, N)> for S {
    type Product = S::WithLast<N>;
}

macro_rules! stacked_product {
    ($($left:ident $right:ident),*) => {
        impl<$($left: Fits<$right>, $right: Dim,)* M: Dim, L: Fits<K>, K: Dim, N: Dim>
            MatMulShape<($($right,)* K, N)> for ($($left,)* M, L)
        {
            type Product = ($($left,)* M, N);
        }
    };
}

stacked_product!(A A2);
stacked_product!(A A2, B B2);

/// A shape that becomes `New` when its axes are taken in the order `Ax`.
#[diagnostic::on_unimplemented(
    message = "the shape `{New}` is not `{Self}` with its axes in another order",
    label = "wrong shape"
)]
pub trait PermuteShapeTo<New: Shape, Ax: Axes>: Shape {}

/// Picks each remaining axis in turn, and so reaches every order.
macro_rules! permutations {
    ($axes:ident $shape:tt: [$($dim:ident $index:tt)*] [] []) => {
        permutations!(@order $axes $shape [$($dim $index)*]);
    };
    ($axes:ident $shape:tt: $picked:tt $passed:tt []) => {};
    ($axes:ident $shape:tt: [$($picked:tt)*] [$($passed:tt)*] [$dim:ident $index:tt $($rest:tt)*]) => {
        permutations!($axes $shape: [$($picked)* $dim $index] [] [$($passed)* $($rest)*]);
        permutations!($axes $shape: [$($picked)*] [$($passed)* $dim $index] [$($rest)*]);
    };
    (@order $axes:ident ($($old:ident),*) [$($new:ident $index:tt)*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($old: Dim),*> PermuteShapeTo<($($new,)*), $axes<$($index),*>> for ($($old,)*) {}
    };
}

permutations!(Axes2 (A, B): [] [] [A 0 B 1]);
permutations!(Axes3 (A, B, C): [] [] [A 0 B 1 C 2]);
permutations!(Axes4 (A, B, C, D): [] [] [A 0 B 1 C 2 D 3]);

/// A shape that has the one axis `Ax`.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` has no axis `{Ax}`")]
pub trait ResizeShape<Ax: Axes>: Shape {
    /// The shape with a run-time dim on that axis.
    type Resized: Shape;
}

/// A shape that begins with the shape `Index`, and has at least one more axis.
#[diagnostic::on_unimplemented(
    message = "cannot select from the shape `{Self}` with indices of the shape `{Index}`",
    note = "the indices have the dims of the axes before the one that they select from"
)]
pub trait SelectShape<Index>: Shape {
    /// The shape without the axis that follows `Index`'s.
    type Selected: Shape;
}

/// A shape that begins with all but the last dim of the shape `Index`.
#[diagnostic::on_unimplemented(
    message = "cannot gather from the shape `{Self}` with indices of the shape `{Index}`",
    note = "the indices have the dims of the axes before the one that they gather from, and one more"
)]
pub trait GatherShape<Index>: Shape {
    /// The shape with `Index` in place of its first axes.
    type Gathered: Shape;
}

macro_rules! each_axis {
    ($($axis:literal: [$($before:ident)*] [$($after:ident)*],)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($before: Dim,)* X: Dim, $($after: Dim),*> ResizeShape<Axis<$axis>> for ($($before,)* X, $($after,)*) {
            type Resized = ($($before,)* usize, $($after,)*);
        }

        #[diagnostic::do_not_recommend]
        impl<$($before: Dim,)* X: Dim, $($after: Dim),*> SelectShape<($($before,)*)> for ($($before,)* X, $($after,)*) {
            type Selected = ($($before,)* $($after,)*);
        }

        #[diagnostic::do_not_recommend]
        impl<$($before: Dim,)* X: Dim, N: Dim, $($after: Dim),*> GatherShape<($($before,)* N,)> for ($($before,)* X, $($after,)*) {
            type Gathered = ($($before,)* N, $($after,)*);
        }
    )*};
}

each_axis! {
    0: [] [], 0: [] [B], 0: [] [B C], 0: [] [B C D],
    1: [A] [], 1: [A] [C], 1: [A] [C D],
    2: [A B] [], 2: [A B] [D],
    3: [A B C] [],
}

/// A shape with room for one more axis.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` already has four axes, which is the most"
)]
pub trait GrowShape: Shape {
    /// The shape with a new first axis.
    type Prepended<New: Dim>: Shape;
    /// The shape with a new last axis.
    type Appended<New: Dim>: Shape;
}

macro_rules! grow {
    ($(($($dim:ident),*))*) => {$(
        impl<$($dim: Dim),*> GrowShape for ($($dim,)*) {
            type Prepended<New: Dim> = (New, $($dim,)*);
            type Appended<New: Dim> = ($($dim,)* New,);
        }
    )*};
}

grow!(()(A)(A, B)(A, B, C));

/// A range of an axis, in any of Rust's spellings.
pub trait DimRange: crate::sealed::Sealed {
    /// What remains of the dim `D`: itself for `..`, and otherwise a run-time dim.
    type Sliced<D: Dim>: Dim;

    #[doc(hidden)]
    fn within(self, len: usize) -> Range<usize>;
}

macro_rules! dim_ranges {
    ($($type:ty => $sliced:ty, |$range:pat_param, $len:pat_param| $within:expr;)*) => {$(
        impl crate::sealed::Sealed for $type {}

        impl DimRange for $type {
            type Sliced<D: Dim> = $sliced;

            fn within(self, $len: usize) -> Range<usize> {
                let $range = self;
                $within
            }
        }
    )*};
}

dim_ranges! {
    RangeFull => D, |_, len| 0..len;
    Range<usize> => usize, |range, _| range;
    RangeFrom<usize> => usize, |range, len| range.start..len;
    RangeTo<usize> => usize, |range, _| 0..range.end;
    RangeInclusive<usize> => usize, |range, _| *range.start()..range.end().saturating_add(1);
    RangeToInclusive<usize> => usize, |range, _| 0..range.end.saturating_add(1);
}

/// A shape with one axis for each of `Ranges`.
#[diagnostic::on_unimplemented(
    message = "cannot slice the shape `{Self}` by `{Ranges}`",
    note = "give a tuple with one range for each axis, such as `(1..3, ..)`"
)]
pub trait SliceShape<Ranges>: Shape {
    /// What remains.
    type Sliced: Shape;

    #[doc(hidden)]
    fn ranges(self, ranges: Ranges) -> impl Iterator<Item = Range<usize>>;
}

macro_rules! each_rank {
    ($($dim:ident $twin:ident $index:tt),*) => {
        impl<$($dim: Fits<$twin>, $twin: Dim),*> FitsShape<($($twin,)*)> for ($($dim,)*) {}

        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim, $twin: DimRange),*> SliceShape<($($twin,)*)> for ($($dim,)*) {
            type Sliced = ($($twin::Sliced<$dim>,)*);

            fn ranges(self, _ranges: ($($twin,)*)) -> impl Iterator<Item = Range<usize>> {
                [$(_ranges.$index.within(self.$index.size())),*].into_iter()
            }
        }
    };
}

each_rank!();
each_rank!(A A2 0);
each_rank!(A A2 0, B B2 1);
each_rank!(A A2 0, B B2 1, C C2 2);
each_rank!(A A2 0, B B2 1, C C2 2, D D2 3);

/// `[channels, height, width]`, or a batch of those.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` is not that of images",
    note = "images are `[channels, height, width]` or `[batch, channels, height, width]`"
)]
pub trait ImageShape: Shape {
    /// The channels.
    type Channels: Dim;
    /// As many images, with other channels and a run-time height and width.
    type Resized<Channels: Dim>: Shape;
    /// A vector for each image.
    type Vectors<Len: Dim>: Shape;
}

macro_rules! images {
    ($($batch:ident)?) => {
        #[diagnostic::do_not_recommend]
        impl<$($batch: Dim,)? C: Dim, H: Dim, W: Dim> ImageShape for ($($batch,)? C, H, W) {
            type Channels = C;
            type Resized<Channels: Dim> = ($($batch,)? Channels, usize, usize);
            type Vectors<Len: Dim> = ($($batch,)? Len,);
        }
    };
}

images!();
images!(B);

/// `[steps, features]`, or a batch of those.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` is not that of sequences",
    note = "sequences are `[steps, features]` or `[batch, steps, features]`"
)]
pub trait SequenceShape: LastDim {}

#[diagnostic::do_not_recommend]
impl<L: Dim, F: Dim> SequenceShape for (L, F) {}
#[diagnostic::do_not_recommend]
impl<B: Dim, L: Dim, F: Dim> SequenceShape for (B, L, F) {}
