//! Layers that add two branches. Each is its own builder.

use super::{
    AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, Module, ModuleMut,
    TensorCollection, TensorVisitor,
};
use crate::backend::Binary;
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::{Dtype, FitsShape, Shape};
use crate::tensor::{Device, Tensor};

/// `f(x) + x`. The parameters keep the names that they have in `F`.
#[derive(Clone, Debug)]
pub struct Residual<F>(pub F);

/// `f(x) + r(x)`, for a shortcut that must change the shape.
#[derive(Clone, Debug)]
pub struct GeneralizedResidual<F, R> {
    /// The main branch.
    pub f: F,
    /// The shortcut.
    pub r: R,
}

fn add<S: FitsShape<Other>, Other, E, D, T>(
    main: Tensor<S, E, D, T>,
    shortcut: Tensor<Other, E, D, T>,
) -> Result<Tensor<S, E, D, T>> {
    main.raw.binary("residual", Binary::Add, shortcut.raw).map(Tensor::from_raw)
}

macro_rules! forward {
    ($trait:ident, $receiver:ty, $($forward:ident),*) => {
        impl<F, S: Shape, Out: FitsShape<S>, E: Dtype, D, T: Tape> $trait<Tensor<S, E, D, T>> for Residual<F>
        where
            F: $trait<Tensor<S, E, D, T>, Output = Tensor<Out, E, D, T>, Error: From<Error>>,
        {
            type Output = F::Output;
            type Error = F::Error;

            $(fn $forward(self: $receiver, x: Tensor<S, E, D, T>) -> Result<F::Output, F::Error> {
                Ok(add(self.0.$forward(x.clone())?, x)?)
            })*
        }

        impl<F, R, X: Clone, Out: FitsShape<S>, S: Shape, E: Dtype, D, T: Tape> $trait<X> for GeneralizedResidual<F, R>
        where
            F: $trait<X, Output = Tensor<Out, E, D, T>, Error: From<Error>>,
            R: $trait<X, Output = Tensor<S, E, D, T>, Error = F::Error>,
        {
            type Output = F::Output;
            type Error = F::Error;

            $(fn $forward(self: $receiver, x: X) -> Result<F::Output, F::Error> {
                Ok(add(self.f.$forward(x.clone())?, self.r.$forward(x)?)?)
            })*
        }
    };
}

forward!(Module, &Self, try_forward, try_forward_training);
forward!(ModuleMut, &mut Self, try_forward_mut);

/// All but the forward pass, for a layer whose one field is another.
macro_rules! wrapper {
    ($name:ident) => {
        impl<M: TensorCollection> TensorCollection for $name<M> {
            fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
                self.0.visit(visitor);
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
                self.0.visit_mut(visitor);
            }
        }

        impl<M: Convert> Convert for $name<M> {
            type Converted<To: Conversion> = $name<M::Converted<To>>;

            fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
                self.0.convert(to).map($name)
            }
        }

        impl<M: BuildModule<D, E>, E: Dtype, D: Device<E>> BuildModule<D, E> for $name<M> {
            fn try_build(device: &D) -> Result<Self> {
                M::try_build(device).map(Self)
            }
        }

        impl<M: BuildOnDevice<D, E>, E: Dtype, D: Device<E>> BuildOnDevice<D, E> for $name<M> {
            type Built = $name<M::Built>;
        }
    };
}

pub(super) use wrapper;

wrapper!(Residual);

impl<F: TensorCollection, R: TensorCollection> TensorCollection for GeneralizedResidual<F, R> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("f", &self.f).field("r", &self.r);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("f", &mut self.f).field("r", &mut self.r);
    }
}

impl<F: Convert, R: Convert> Convert for GeneralizedResidual<F, R> {
    type Converted<To: Conversion> = GeneralizedResidual<F::Converted<To>, R::Converted<To>>;

    fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
        Ok(GeneralizedResidual { f: self.f.convert(to)?, r: self.r.convert(to)? })
    }
}

impl<F: BuildModule<D, E>, R: BuildModule<D, E>, E: Dtype, D: Device<E>> BuildModule<D, E>
    for GeneralizedResidual<F, R>
{
    fn try_build(device: &D) -> Result<Self> {
        Ok(Self { f: F::try_build(device)?, r: R::try_build(device)? })
    }
}

impl<F: BuildOnDevice<D, E>, R: BuildOnDevice<D, E>, E: Dtype, D: Device<E>> BuildOnDevice<D, E>
    for GeneralizedResidual<F, R>
{
    type Built = GeneralizedResidual<F::Built, R::Built>;
}
