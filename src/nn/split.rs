//! One input, several heads.

use core::fmt::Display;

use super::{
    AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, Module, ModuleMut,
    TensorCollection, TensorVisitor,
};
use crate::error::Result;
use crate::shapes::Dtype;
use crate::tensor::Device;

/// Gives its input to each of two to six heads, and returns all of their outputs. Every output has
/// the tape, so a loss may use any of them. It is its own builder.
///
/// ```
/// # use thorndike_engine::prelude::*;
/// let dev = Cpu::default();
/// let model = dev.build_module::<(Linear<3, 8>, SplitInto<(Linear<8, 2>, Linear<8, 1>)>), f32>();
/// let (policy, value) = model.forward(dev.tensor([1.0, 2.0, 3.0]));
/// assert_eq!((policy.shape(), value.shape()), ((Const::<2>,), (Const::<1>,)));
/// ```
#[derive(Clone, Debug)]
pub struct SplitInto<Heads>(pub Heads);

super::residual::wrapper!(SplitInto);

macro_rules! heads {
    ($($head:ident $index:tt),*) => {
        impl<X: Clone, Failure: Display, $($head: Module<X, Error = Failure>),*> Module<X> for SplitInto<($($head,)*)> {
            type Output = ($($head::Output,)*);
            type Error = Failure;

            heads!(try_forward, [&]; $($index)*);
            heads!(try_forward_training, [&]; $($index)*);
        }

        impl<X: Clone, Failure: Display, $($head: ModuleMut<X, Error = Failure>),*> ModuleMut<X> for SplitInto<($($head,)*)> {
            type Output = ($($head::Output,)*);
            type Error = Failure;

            heads!(try_forward_mut, [&mut]; $($index)*);
        }
    };
    ($forward:ident, [$($borrow:tt)*]; $($index:tt)*) => {
        fn $forward($($borrow)* self, x: X) -> Result<Self::Output, Failure> {
            Ok(($(self.0.$index.$forward(x.clone())?,)*))
        }
    };
}

heads!(A 0, B 1);
heads!(A 0, B 1, C 2);
heads!(A 0, B 1, C 2, D 3);
heads!(A 0, B 1, C 2, D 3, E 4);
heads!(A 0, B 1, C 2, D 3, E 4, F 5);
