//! Layers applied one after another: a tuple when they are fixed, a `Vec` when they are not.

use alloc::{boxed::Box, vec::Vec};

use super::module::{Fusion, Module, ModuleMut, Role};
use super::{
    AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, TensorCollection, TensorVisitor,
};
use crate::error::Result;
use crate::shapes::Dtype;
use crate::tensor::Device;

/// Each layer is given as `Layer[position]: Input => Output`.
macro_rules! tuple {
    ($($layer:ident[$index:tt]: $input:ident => $output:ident),*; $last:ident) => {
        tuple!(@forward Module, role, [&], [try_forward: try_forward_fused, try_forward_training: try_forward_fused_training];
            $($layer[$index]: $input => $output),*; $last);
        tuple!(@forward ModuleMut, role_mut, [&mut], [try_forward_mut: try_forward_fused_mut];
            $($layer[$index]: $input => $output),*; $last);

        impl<$($layer: TensorCollection),*> TensorCollection for ($($layer,)*) {
            fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
                $(visitor.field($index, &self.$index);)*
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
                $(visitor.field($index, &mut self.$index);)*
            }
        }

        impl<$($layer: Convert),*> Convert for ($($layer,)*) {
            type Converted<To: Conversion> = ($($layer::Converted<To>,)*);

            fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
                Ok(($(self.$index.convert(to)?,)*))
            }
        }

        impl<D: Device<E>, E: Dtype, $($layer: BuildModule<D, E>),*> BuildModule<D, E> for ($($layer,)*) {
            fn try_build(device: &D) -> Result<Self> {
                Ok(($($layer::try_build(device)?,)*))
            }
        }

        impl<D: Device<E>, E: Dtype, $($layer: BuildOnDevice<D, E>),*> BuildOnDevice<D, E> for ($($layer,)*) {
            type Built = ($($layer::Built,)*);
        }
    };
    (
        @forward $trait:ident, $role:ident, $borrow:tt, $methods:tt;
        $($layer:ident[$index:tt]: $input:ident => $output:ident),*; $last:ident
    ) => {
        impl<X0, Failure: core::fmt::Display, $($layer, $output),*> $trait<X0> for ($($layer,)*)
        where
            $($layer: $trait<$input, Output = $output, Error = Failure>,)*
        {
            type Output = $last;
            type Error = Failure;

            tuple!(@methods $role, $borrow, $methods, [$($index)*], $last);
        }
    };
    (@methods $role:ident, $borrow:tt, [$($forward:ident: $fused:ident),*], $indices:tt, $last:ident) => {
        $(tuple!(@method $role, $borrow, $forward, $fused, $indices, $last);)*
    };
    (@method $role:ident, [$($borrow:tt)*], $forward:ident, $fused:ident, [$($index:tt)*], $last:ident) => {
        fn $forward($($borrow)* self, x: X0) -> Result<$last, Failure> {
            let roles = [$(self.$index.$role()),*];
            $(let x = self.$index.$fused(x, Fusion::at($index, |i| roles.get(i).copied()))?;)*
            Ok(x)
        }
    };
}

/// Calls `tuple!` for every prefix of the layers.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $layer:ident[$index:tt]: $input:ident => $output:ident, $($rest:tt)*) => {
        tuple!($($done)* $layer[$index]: $input => $output; $output);
        tuples!([$($done)* $layer[$index]: $input => $output,] $($rest)*);
    };
}

tuples!([]
    L0[0]: X0 => X1, L1[1]: X1 => X2, L2[2]: X2 => X3, L3[3]: X3 => X4,
    L4[4]: X4 => X5, L5[5]: X5 => X6, L6[6]: X6 => X7, L7[7]: X7 => X8,
    L8[8]: X8 => X9, L9[9]: X9 => X10, L10[10]: X10 => X11, L11[11]: X11 => X12,
);

/// The layers are boxed so that they may be trait objects of different types.
impl<X, M: Module<X, Output = X> + ?Sized> Module<X> for Vec<Box<M>> {
    type Output = X;
    type Error = M::Error;

    fn try_forward(&self, input: X) -> Result<X, M::Error> {
        in_sequence(self, input, M::try_forward_fused)
    }

    fn try_forward_training(&self, input: X) -> Result<X, M::Error> {
        in_sequence(self, input, M::try_forward_fused_training)
    }
}

/// An activation that has moved into a product is skipped.
#[inline]
fn in_sequence<X, M: Module<X, Output = X> + ?Sized>(
    mut layers: &[Box<M>],
    mut x: X,
    forward: impl Fn(&M, X, Fusion) -> Result<X, M::Error>,
) -> Result<X, M::Error> {
    while let [layer, rest @ ..] = layers {
        let fusion = match (layer.role(), rest.first().map(|next| next.role())) {
            (Role::Product, Some(Role::Activation(fusion))) => fusion,
            _ => Fusion(None),
        };
        x = forward(layer, x, fusion)?;
        layers = &rest[usize::from(fusion.0.is_some())..];
    }
    Ok(x)
}

impl<M: TensorCollection + ?Sized> TensorCollection for Vec<Box<M>> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        for (index, layer) in self.iter().enumerate() {
            visitor.field(index, &**layer);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        for (index, layer) in self.iter_mut().enumerate() {
            visitor.field(index, &mut **layer);
        }
    }
}
