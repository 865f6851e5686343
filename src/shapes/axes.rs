//! Axes as types, and the shapes that remain when they are removed.

use super::{Dim, Shape};
use crate::sealed::Sealed;

/// A set of axes, counted from 0. A reduction lists them in increasing order.
pub trait Axes: Sealed + 'static {
    /// The axes' positions.
    const INDICES: &'static [usize];
}

macro_rules! axes {
    ($(#[$doc:meta])* $name:ident<$($index:ident),*>) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<$(const $index: usize),*>;

        impl<$(const $index: usize),*> Sealed for $name<$($index),*> {}

        impl<$(const $index: usize),*> Axes for $name<$($index),*> {
            const INDICES: &'static [usize] = &[$($index),*];
        }
    };
}

axes!(
    /// One axis.
    Axis<I>
);
axes!(
    /// Two axes.
    Axes2<I, J>
);
axes!(
    /// Three axes.
    Axes3<I, J, K>
);
axes!(
    /// Four axes.
    Axes4<I, J, K, L>
);

/// A shape that has the axes `Ax`.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` has no axes `{Ax}`")]
pub trait ReduceShape<Ax: Axes>: Shape {
    /// The shape without those axes.
    type Reduced: Shape;
}

/// A shape that becomes `Reduced` without the axes `Ax`. Where only one set of axes does that,
/// the compiler infers it.
#[diagnostic::on_unimplemented(
    message = "the shape `{Reduced}` is not `{Self}` with some axes removed",
    label = "wrong shape"
)]
pub trait ReduceShapeTo<Reduced: Shape, Ax: Axes>: Shape {}

macro_rules! reductions {
    ($shape:tt: $($axes:ty => $reduced:ty),* $(,)?) => {
        $(reductions!(@one $shape, $axes, $reduced);)*
    };
    (@one ($($dim:ident),*), $axes:ty, $reduced:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> ReduceShape<$axes> for ($($dim,)*) {
            type Reduced = $reduced;
        }

        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> ReduceShapeTo<$reduced, $axes> for ($($dim,)*) {}
    };
}

reductions!((A): Axis<0> => ());
reductions!((A, B): Axis<0> => (B,), Axis<1> => (A,), Axes2<0, 1> => ());
reductions!((A, B, C):
    Axis<0> => (B, C), Axis<1> => (A, C), Axis<2> => (A, B),
    Axes2<0, 1> => (C,), Axes2<0, 2> => (B,), Axes2<1, 2> => (A,),
    Axes3<0, 1, 2> => (),
);
reductions!((A, B, C, D):
    Axis<0> => (B, C, D), Axis<1> => (A, C, D), Axis<2> => (A, B, D), Axis<3> => (A, B, C),
    Axes2<0, 1> => (C, D), Axes2<0, 2> => (B, D), Axes2<0, 3> => (B, C),
    Axes2<1, 2> => (A, D), Axes2<1, 3> => (A, C), Axes2<2, 3> => (A, B),
    Axes3<0, 1, 2> => (D,), Axes3<0, 1, 3> => (C,), Axes3<0, 2, 3> => (B,), Axes3<1, 2, 3> => (A,),
    Axes4<0, 1, 2, 3> => (),
);
