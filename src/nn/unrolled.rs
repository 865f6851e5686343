//! A GRU or an LSTM over whole sequences.

use super::recurrent::{GruCell, LstmCell, Rows};
use super::{
    AnyParameter, BuildModule, BuildOnDevice, Module, NonMutableModule, TensorCollection,
    TensorVisitor,
};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Const, Dtype, Fits, SequenceShape};
use crate::tensor::{Cpu, Device, Tensor};

/// The first `hidden` of the `width` numbers of each step's state. The state starts at zero.
/// `cell` takes time-major rows and the first states.
fn unroll(
    x: Raw,
    [hidden, width]: [usize; 2],
    cell: &dyn Fn(Raw, Raw) -> Result<Raw>,
) -> Result<Raw> {
    let dims = x.dims();
    let (axis, result) = (dims.len() - 2, dims.with(dims.len() - 1, hidden));
    let (batch, steps, inputs) = (dims[..axis].iter().product(), dims[axis], dims[axis + 1]);
    if steps == 0 {
        return Err(Error::EmptyAxis { op: "a recurrent layer" });
    }
    let start = Raw::filled(x.place(), x.kind(), [batch, width].into(), 0.0)?;
    let rows = x.reshape([batch, steps, inputs].into())?.permute(&[1, 0, 2])?;
    let states = cell(rows.reshape([steps * batch, inputs].into())?, start)?;
    let outputs = states.narrow("unroll", 1, 0..hidden)?.reshape([steps, batch, hidden].into())?;
    outputs.permute(&[1, 0, 2])?.reshape(result)
}

macro_rules! layer {
    ($name:ident, $cell:ident, $state_per_hidden:literal) => {
        #[doc = concat!("One layer of PyTorch's `", stringify!($name), "`, with the batch first and the same parameter names.")]
        /// It starts from a state of zeros, and gives every step's output. It is its own builder.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name<const IN: usize, const HIDDEN: usize, E = f32, D = Cpu> {
            /// Takes one step, from any state.
            pub cell: $cell<E, D>,
        }

        impl<const IN: usize, const HIDDEN: usize, S, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>> for $name<IN, HIDDEN, E, D>
        where
            S: SequenceShape<Last: Fits<Const<IN>>>,
        {
            type Output = Tensor<S::WithLast<Const<HIDDEN>>, E, D, T>;
            type Error = Error;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output> {
                let cell = |rows, start| {
                    Ok(self.cell.unroll(Rows::<E, D, T>::from_raw(rows), Tensor::from_raw(start), None)?.raw)
                };
                unroll(x.raw, [HIDDEN, HIDDEN * $state_per_hidden], &cell).map(Tensor::from_raw)
            }
        }

        impl<const IN: usize, const HIDDEN: usize, E, D> NonMutableModule for $name<IN, HIDDEN, E, D> {}

        impl<const IN: usize, const HIDDEN: usize, E, D> TensorCollection for $name<IN, HIDDEN, E, D> {
            fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
                visitor.with_suffix("_l0", |visitor| self.cell.visit(visitor));
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
                visitor.with_suffix("_l0", |visitor| self.cell.visit_mut(visitor));
            }
        }

        crate::tensor_collection!(@convert [const IN: usize, const HIDDEN: usize,] $name [IN, HIDDEN,] [] { cell; });

        impl<const IN: usize, const HIDDEN: usize, E: Dtype, D: Device<E>> BuildModule<D, E> for $name<IN, HIDDEN, E, D> {
            fn try_build(device: &D) -> Result<Self> {
                Ok(Self { cell: $cell::new(device, IN, HIDDEN)? })
            }
        }

        impl<const IN: usize, const HIDDEN: usize, E: Dtype, D: Device<E>, OldE, OldD> BuildOnDevice<D, E> for $name<IN, HIDDEN, OldE, OldD> {
            type Built = $name<IN, HIDDEN, E, D>;
        }
    };
}

layer!(GRU, GruCell, 1);
layer!(LSTM, LstmCell, 2);
