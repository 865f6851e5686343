//! One step of a GRU or an LSTM, with PyTorch's equations, parameter names and initialisation.

use super::linear::Dense;
use super::module::{Module, NonMutableModule};
use super::{AnyParameter, TensorCollection, TensorVisitor};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::Dtype;
use crate::tensor::{Cpu, Device, Tensor};
use crate::tensor_ops::{TryAdd, TryMul, TrySub};

pub(super) type Rows<E, D, T> = Tensor<(usize, usize), E, D, T>;

macro_rules! cell {
    ($(#[$doc:meta])* $name:ident, $gates:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name<E = f32, D = Cpu> {
            from_input: Dense<usize, usize, E, D>,
            from_hidden: Dense<usize, usize, E, D>,
            hidden: usize,
        }

        impl<E: Dtype, D: Device<E>> $name<E, D> {
            /// A cell from `inputs` features to `hidden`.
            pub fn new(device: &D, inputs: usize, hidden: usize) -> Result<Self> {
                let gates = |inputs| Dense::with_fan_in(device, inputs, hidden.saturating_mul($gates), hidden);
                Ok(Self { from_input: gates(inputs)?, from_hidden: gates(hidden)?, hidden })
            }
        }

        impl<E, D> NonMutableModule for $name<E, D> {}

        crate::tensor_collection!(@convert [] $name [] [] { from_input, from_hidden; hidden });

        impl<E, D> TensorCollection for $name<E, D> {
            fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
                let Self { from_input, from_hidden, .. } = self;
                visitor.field("weight_ih", &from_input.weight).field("weight_hh", &from_hidden.weight);
                visitor.field("bias_ih", &from_input.bias).field("bias_hh", &from_hidden.bias);
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
                let Self { from_input, from_hidden, .. } = self;
                visitor.field("weight_ih", &mut from_input.weight).field("weight_hh", &mut from_hidden.weight);
                visitor.field("bias_ih", &mut from_input.bias).field("bias_hh", &mut from_hidden.bias);
            }
        }
    };
}

cell! {
    /// Maps `(input, state)` to the next state, which is `[batch, hidden]` and is also the output.
    GruCell, 3
}

cell! {
    /// Maps `(input, state)` to the next state. A state is `[batch, 2 * hidden]`: the output, and
    /// then the cell's contents.
    LstmCell, 4
}

impl<E: Dtype, D, T: Tape> Module<(Rows<E, D, T>, Rows<E, D, T>)> for GruCell<E, D> {
    type Output = Rows<E, D, T>;
    type Error = Error;

    fn try_forward(&self, (input, state): (Rows<E, D, T>, Rows<E, D, T>)) -> Result<Self::Output> {
        let n = self.hidden;
        let (seen, recalled) =
            (self.from_input.try_forward(input)?, self.from_hidden.try_forward(state.clone())?);
        let gates =
            seen.try_columns(0..2 * n)?.try_add(recalled.try_columns(0..2 * n)?)?.try_sigmoid()?;
        let (reset, keep) = (gates.try_columns(0..n)?, gates.try_columns(n..2 * n)?);
        let recalled = reset.try_mul(recalled.try_columns(2 * n..3 * n)?)?;
        let candidate = seen.try_columns(2 * n..3 * n)?.try_add(recalled)?.try_tanh()?;
        state.try_sub(candidate.clone())?.try_mul(keep)?.try_add(candidate)
    }
}

impl<E: Dtype, D, T: Tape> Module<(Rows<E, D, T>, Rows<E, D, T>)> for LstmCell<E, D> {
    type Output = Rows<E, D, T>;
    type Error = Error;

    fn try_forward(&self, (input, state): (Rows<E, D, T>, Rows<E, D, T>)) -> Result<Self::Output> {
        let n = self.hidden;
        let (output, contents) = (state.try_columns(0..n)?, state.try_columns(n..state.shape().1)?);
        let gates =
            self.from_input.try_forward(input)?.try_add(self.from_hidden.try_forward(output)?)?;
        let gate = |index: usize| gates.try_columns(index * n..(index + 1) * n);
        let written = gate(0)?.try_sigmoid()?.try_mul(gate(2)?.try_tanh()?)?;
        let contents = gate(1)?.try_sigmoid()?.try_mul(contents)?.try_add(written)?;
        gate(3)?.try_sigmoid()?.try_mul(contents.clone().try_tanh()?)?.try_concat_columns(contents)
    }
}
