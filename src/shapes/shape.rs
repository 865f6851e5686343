//! Dims, and shapes as tuples of them.

use core::fmt::Debug;

use crate::raw::Dims;
use crate::sealed::Sealed;

/// The length of one axis: [`Const<N>`] or `usize`.
pub trait Dim: Sealed + Copy + Debug + PartialEq + Send + Sync + 'static {
    /// The length, if it is known at compile time.
    const FIXED: Option<usize>;

    /// The length.
    fn size(self) -> usize;

    /// This dim, if it can have that length.
    fn from_size(size: usize) -> Option<Self>;
}

/// A dim whose length is known at compile time.
pub trait ConstDim: Dim + Default {}

/// An axis of length `N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Const<const N: usize>;

impl<const N: usize> Sealed for Const<N> {}
impl<const N: usize> ConstDim for Const<N> {}

impl<const N: usize> Dim for Const<N> {
    const FIXED: Option<usize> = Some(N);

    fn size(self) -> usize {
        N
    }

    fn from_size(size: usize) -> Option<Self> {
        (size == N).then_some(Self)
    }
}

impl Sealed for usize {}

impl Dim for usize {
    const FIXED: Option<usize> = None;

    fn size(self) -> usize {
        self
    }

    fn from_size(size: usize) -> Option<Self> {
        Some(size)
    }
}

/// Two dims that are equal, or of which one is known only at run time and is checked then.
#[diagnostic::on_unimplemented(
    message = "a dim of `{Self}` does not match the `{Other}` that is expected here",
    label = "wrong size"
)]
pub trait Fits<Other: Dim>: Dim {}

#[diagnostic::do_not_recommend]
impl<const N: usize> Fits<Const<N>> for Const<N> {}
#[diagnostic::do_not_recommend]
impl<const N: usize> Fits<Const<N>> for usize {}
#[diagnostic::do_not_recommend]
impl<D: Dim> Fits<usize> for D {}

/// A tuple of up to four [`Dim`]s.
pub trait Shape: Sealed + Copy + Debug + PartialEq + Send + Sync + 'static {
    /// The number of elements, if it is known at compile time.
    const ELEMENTS: Option<usize>;

    #[doc(hidden)]
    fn dims(&self) -> Dims;

    #[doc(hidden)]
    fn from_dims(dims: &[usize]) -> Option<Self>;
}

/// A shape that is wholly known at compile time.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` has a run-time dim",
    note = "use the method that ends in `_like`, and pass it the shape"
)]
pub trait ConstShape: Shape + Default {}

/// A shape, or a tensor that has one.
pub trait HasShape {
    /// The type of the shape.
    type Shape: Shape;

    /// The shape, with its run-time dims filled in.
    fn shape(&self) -> Self::Shape;
}

impl<S: Shape> HasShape for S {
    type Shape = S;

    fn shape(&self) -> S {
        *self
    }
}

/// A shape of rank 1 or more, seen as its last axis and the axes before it.
pub trait LastDim: Shape {
    /// The last dim.
    type Last: Dim;
    /// The shape without its last dim.
    type Leading: Shape;
    /// The shape with another last dim.
    type WithLast<New: Dim>: LastDim<Last = New, Leading = Self::Leading>;
}

/// A shape of rank 1 or more, seen as rows along its first axis.
pub trait HasRows: Shape {
    /// The shape with a run-time number of rows.
    type AnyRows: Shape;
}

/// A single number.
pub type Rank0 = ();
/// A vector of fixed length.
pub type Rank1<const A: usize> = (Const<A>,);
/// A matrix of fixed size.
pub type Rank2<const A: usize, const B: usize> = (Const<A>, Const<B>);
/// Three fixed dims.
pub type Rank3<const A: usize, const B: usize, const C: usize> = (Const<A>, Const<B>, Const<C>);
/// Four fixed dims.
pub type Rank4<const A: usize, const B: usize, const C: usize, const D: usize> =
    (Const<A>, Const<B>, Const<C>, Const<D>);

const fn product(sizes: &[Option<usize>]) -> Option<usize> {
    match sizes {
        [] => Some(1),
        [first, rest @ ..] => match (*first, product(rest)) {
            (Some(first), Some(rest)) => first.checked_mul(rest),
            _ => None,
        },
    }
}

macro_rules! shape {
    ($($dim:ident $index:tt),*) => {
        impl<$($dim: Dim),*> Sealed for ($($dim,)*) {}
        impl<$($dim: ConstDim),*> ConstShape for ($($dim,)*) {}

        impl<$($dim: Dim),*> Shape for ($($dim,)*) {
            const ELEMENTS: Option<usize> = product(&[$($dim::FIXED),*]);

            fn dims(&self) -> Dims {
                [$(self.$index.size()),*].into()
            }

            fn from_dims(dims: &[usize]) -> Option<Self> {
                let mut sizes = dims.iter();
                Some(($($dim::from_size(*sizes.next()?)?,)*)).filter(|_| sizes.next().is_none())
            }
        }
    };
}

shape!();
shape!(A 0);
shape!(A 0, B 1);
shape!(A 0, B 1, C 2);
shape!(A 0, B 1, C 2, D 3);

macro_rules! end_dims {
    ($($other:ident),*) => {
        impl<$($other: Dim,)* Last: Dim> LastDim for ($($other,)* Last,) {
            type Last = Last;
            type Leading = ($($other,)*);
            type WithLast<New: Dim> = ($($other,)* New,);
        }

        impl<First: Dim, $($other: Dim),*> HasRows for (First, $($other,)*) {
            type AnyRows = (usize, $($other,)*);
        }
    };
}

end_dims!();
end_dims!(A);
end_dims!(A, B);
end_dims!(A, B, C);
