//! The cells of a GRU and an LSTM, with PyTorch's equations, parameter names and initialisation.

use super::linear::Dense;
use super::module::{Module, NonMutableModule};
use super::{AnyParameter, TensorCollection, TensorVisitor};
use crate::backend::Cell;
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::Dtype;
use crate::tensor::{Cpu, Device, Tensor};

pub(super) type Rows<E, D, T> = Tensor<(usize, usize), E, D, T>;

macro_rules! cell {
    ($(#[$doc:meta])* $name:ident, $cell:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name<E = f32, D = Cpu> {
            from_input: Dense<usize, usize, E, D>,
            from_hidden: Dense<usize, usize, E, D>,
        }

        impl<E: Dtype, D: Device<E>> $name<E, D> {
            /// A cell from `inputs` features to `hidden`.
            pub fn new(device: &D, inputs: usize, hidden: usize) -> Result<Self> {
                let gates = |inputs| Dense::with_fan_in(device, inputs, hidden.saturating_mul($cell.gates()), hidden);
                Ok(Self { from_input: gates(inputs)?, from_hidden: gates(hidden)? })
            }
        }

        impl<E: Dtype, D> $name<E, D> {
            /// The state after each row of some sequences, which start from the rows of `start`. It
            /// is much faster than a step at a time.
            ///
            /// `inputs` is time-major: a row for each sequence, then their next rows, and so on.
            /// `continues` has a factor on the state that each row starts from: 0 resets it.
            pub fn unroll<T: Tape>(
                &self,
                inputs: Rows<E, D, T>,
                start: Rows<E, D, T>,
                continues: Option<&Tensor<(usize,), E, D>>,
            ) -> Result<Rows<E, D, T>> {
                let parameters = [self.from_hidden.weight.operand::<T>(), self.from_hidden.bias.operand::<T>()];
                let (terms, continues) = (self.from_input.try_forward(inputs)?, continues.map(|it| it.raw.clone()));
                terms.raw.unroll($cell, parameters, start.raw, continues).map(Tensor::from_raw)
            }
        }

        impl<E: Dtype, D, T: Tape> Module<(Rows<E, D, T>, Rows<E, D, T>)> for $name<E, D> {
            type Output = Rows<E, D, T>;
            type Error = Error;

            fn try_forward(&self, (input, state): (Rows<E, D, T>, Rows<E, D, T>)) -> Result<Self::Output> {
                if input.shape().0 != state.shape().0 {
                    return Err(Error::shapes(stringify!($name), &input.raw.dims(), &state.raw.dims()));
                }
                self.unroll(input, state, None)
            }
        }

        impl<E, D> NonMutableModule for $name<E, D> {}

        crate::tensor_collection!(@convert [] $name [] [] { from_input, from_hidden; });

        impl<E, D> TensorCollection for $name<E, D> {
            fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
                let Self { from_input, from_hidden } = self;
                visitor.field("weight_ih", &from_input.weight).field("weight_hh", &from_hidden.weight);
                visitor.field("bias_ih", &from_input.bias).field("bias_hh", &from_hidden.bias);
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
                let Self { from_input, from_hidden } = self;
                visitor.field("weight_ih", &mut from_input.weight).field("weight_hh", &mut from_hidden.weight);
                visitor.field("bias_ih", &mut from_input.bias).field("bias_hh", &mut from_hidden.bias);
            }
        }
    };
}

cell! {
    /// Maps `(input, state)` to the next state, which is `[batch, hidden]` and is also the output.
    GruCell, Cell::Gru
}

cell! {
    /// Maps `(input, state)` to the next state. A state is `[batch, 2 * hidden]`: the output, and
    /// then the cell's contents.
    LstmCell, Cell::Lstm
}
