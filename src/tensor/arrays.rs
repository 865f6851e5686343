//! Between tensors and Rust's own arrays and slices.

use alloc::vec::Vec;

use super::{Device, Tensor};
use crate::error::{Result, or_panic};
use crate::raw::Raw;
use crate::sealed::Sealed;
use crate::shapes::{Const, ConstShape, Element, Scalar, Shape};

/// A number, or arrays of numbers nested up to four deep.
pub trait NestedArray: Sealed {
    /// The type of the numbers.
    type Scalar: Scalar;
    /// The lengths of the arrays, outermost first.
    type Shape: ConstShape;

    #[doc(hidden)]
    fn flatten_into(&self, out: &mut Vec<Self::Scalar>);

    #[doc(hidden)]
    fn unflatten(next: &mut dyn FnMut() -> Self::Scalar) -> Self;
}

/// A shape that has a Rust array type.
pub trait ArrayShape: ConstShape {
    /// Nested arrays of `H` with this shape.
    type Array<H: Scalar>: NestedArray<Scalar = H>;
}

impl<H: Scalar> NestedArray for H {
    type Scalar = H;
    type Shape = ();

    fn flatten_into(&self, out: &mut Vec<H>) {
        out.push(*self);
    }

    fn unflatten(next: &mut dyn FnMut() -> H) -> H {
        next()
    }
}

impl ArrayShape for () {
    type Array<H: Scalar> = H;
}

impl<Item, const LEN: usize> Sealed for [Item; LEN] {}

macro_rules! nested_array {
    ($array:ty: $($len:ident),*) => {
        impl<H: Scalar, $(const $len: usize),*> NestedArray for $array {
            type Scalar = H;
            type Shape = ($(Const<$len>,)*);

            fn flatten_into(&self, out: &mut Vec<H>) {
                self.iter().for_each(|item| item.flatten_into(out));
            }

            fn unflatten(next: &mut dyn FnMut() -> H) -> Self {
                core::array::from_fn(|_| NestedArray::unflatten(next))
            }
        }

        impl<$(const $len: usize),*> ArrayShape for ($(Const<$len>,)*) {
            type Array<H: Scalar> = $array;
        }
    };
}

nested_array!([H; A]: A);
nested_array!([[H; B]; A]: A, B);
nested_array!([[[H; C]; B]; A]: A, B, C);
nested_array!([[[[H; D]; C]; B]; A]: A, B, C, D);

/// Makes tensors from the host's values.
pub trait TensorFrom<E: Element>: Device<E> {
    /// A tensor with the shape and elements of nested arrays.
    #[track_caller]
    fn tensor<A: NestedArray<Scalar = E>>(&self, array: A) -> Tensor<A::Shape, E, Self>
    where
        E: Scalar,
    {
        or_panic(self.try_tensor(array))
    }

    /// Fallible [`Self::tensor`].
    fn try_tensor<A: NestedArray<Scalar = E>>(&self, array: A) -> Result<Tensor<A::Shape, E, Self>>
    where
        E: Scalar,
    {
        let mut values = Vec::new();
        array.flatten_into(&mut values);
        self.try_tensor_from_slice(&values, A::Shape::default())
    }

    /// A tensor of any shape, from its elements in row-major order.
    #[track_caller]
    fn tensor_from_slice<S: Shape>(&self, values: &[E::Host], shape: S) -> Tensor<S, E, Self> {
        or_panic(self.try_tensor_from_slice(values, shape))
    }

    /// Fallible [`Self::tensor_from_slice`].
    fn try_tensor_from_slice<S: Shape>(
        &self,
        values: &[E::Host],
        shape: S,
    ) -> Result<Tensor<S, E, Self>> {
        Raw::uploaded(self.place(), self.kind(), shape.dims(), values).map(Tensor::from_raw)
    }
}

impl<E: Element, D: Device<E>> TensorFrom<E> for D {}

/// Copies a tensor of fixed shape into nested arrays.
pub trait AsArray {
    /// The arrays' type.
    type Array;

    /// The elements.
    fn array(&self) -> Self::Array;
}

impl<S: ArrayShape, E: Element, D, T> AsArray for Tensor<S, E, D, T> {
    type Array = S::Array<E::Host>;

    fn array(&self) -> Self::Array {
        let mut values = self.as_vec().into_iter();
        NestedArray::unflatten(&mut || values.next().expect("the tensor has the array's shape"))
    }
}
