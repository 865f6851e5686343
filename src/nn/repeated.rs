//! Several layers of one type in a row.

use alloc::vec::Vec;

use super::{
    AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, Module, ModuleMut,
    TensorCollection, TensorVisitor,
};
use crate::error::{Error, Result};
use crate::shapes::Dtype;
use crate::tensor::Device;

/// A sequence of `N` layers of one type, each with its own parameters. It is its own builder.
#[derive(Clone, Debug)]
pub struct Repeated<M, const N: usize> {
    /// The layers, in order.
    pub modules: [M; N],
}

impl<M, const N: usize> Repeated<M, N> {
    fn collect(modules: impl Iterator<Item = Result<M>>) -> Result<Self> {
        let modules = modules.collect::<Result<Vec<_>>>()?.try_into();
        Ok(Self { modules: modules.map_err(|_| Error::ModelMismatch { op: "repeated" })? })
    }
}

/// The first layer may change the type, as a convolution does when it makes fixed dims run-time ones.
macro_rules! forward {
    ($trait:ident, $receiver:ty, $split:ident, $($forward:ident: $again:ident),*) => {
        impl<X, Y, Failure: core::fmt::Display, M, const N: usize> $trait<X> for Repeated<M, N>
        where
            M: $trait<X, Output = Y, Error = Failure> + Again<Y, Failure>,
        {
            type Output = Y;
            type Error = Failure;

            $(fn $forward(self: $receiver, x: X) -> Result<Y, Failure> {
                const { assert!(N > 0, "Repeated: N is 0") };
                let (first, rest) = self.modules.$split().expect("N is not 0");
                let mut y = first.$forward(x)?;
                for module in rest {
                    y = module.$again(y)?;
                }
                Ok(y)
            })*
        }

        /// Names the later layers' bound apart from the first's, which the compiler would confuse with it.
        pub trait Again<Y, Failure> {
            $(fn $again(self: $receiver, y: Y) -> Result<Y, Failure>;)*
        }

        impl<Y, Failure, M: $trait<Y, Output = Y, Error = Failure>> Again<Y, Failure> for M {
            $(fn $again(self: $receiver, y: Y) -> Result<Y, Failure> {
                self.$forward(y)
            })*
        }
    };
}

mod shared {
    use super::{Module, Repeated};
    forward!(Module, &Self, split_first, try_forward: again, try_forward_training: again_training);
}

mod exclusive {
    use super::{ModuleMut, Repeated};
    forward!(ModuleMut, &mut Self, split_first_mut, try_forward_mut: again);
}

impl<M: TensorCollection, const N: usize> TensorCollection for Repeated<M, N> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        for (index, module) in self.modules.iter().enumerate() {
            visitor.field(index, module);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        for (index, module) in self.modules.iter_mut().enumerate() {
            visitor.field(index, module);
        }
    }
}

impl<M: Convert, const N: usize> Convert for Repeated<M, N> {
    type Converted<To: Conversion> = Repeated<M::Converted<To>, N>;

    fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
        Repeated::collect(self.modules.iter().map(|module| module.convert(to)))
    }
}

impl<M: BuildModule<D, E>, E: Dtype, D: Device<E>, const N: usize> BuildModule<D, E>
    for Repeated<M, N>
{
    fn try_build(device: &D) -> Result<Self> {
        Self::collect((0..N).map(|_| M::try_build(device)))
    }
}

impl<M: BuildOnDevice<D, E>, E: Dtype, D: Device<E>, const N: usize> BuildOnDevice<D, E>
    for Repeated<M, N>
{
    type Built = Repeated<M::Built, N>;
}
