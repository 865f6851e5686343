//! The operands of the kernels that run a GRU or an LSTM along sequences.

use super::Buffer;

/// Both have PyTorch's equations, and its order of gates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell {
    Gru,
    Lstm,
}

/// A cell of `width` units, along time-major sequences: a row for each sequence, then their next
/// rows, and so on. Every row is some parts of `width` numbers each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recurrence {
    pub cell: Cell,
    pub steps: usize,
    pub sequences: usize,
    pub width: usize,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// The parts of a state: the output and then, for an LSTM, the cell state.
    pub fn state_parts(self) -> usize {
        match self {
            Self::Gru => 1,
            Self::Lstm => 2,
        }
    }

    /// The parts that a step saves for its gradient: its gates, and then the hidden state's term of
    /// a GRU's candidate, or an LSTM's cell state before the step and the tanh of the one after it.
    pub fn saved_parts(self) -> usize {
        match self {
            Self::Gru => 4,
            Self::Lstm => 6,
        }
    }
}

/// The kernel's output is the state after each row.
pub(crate) struct Unroll<'a> {
    pub recurrence: Recurrence,
    /// The input's term of each gate, for each row.
    pub inputs: &'a Buffer,
    /// `[width, gates * width]`. With `bias`, it gives the hidden state's term of each gate.
    pub weight: &'a Buffer,
    pub bias: &'a Buffer,
    /// The state of each sequence before its first row.
    pub start: &'a Buffer,
    /// For each row, a factor on the state that it starts from.
    pub continues: Option<&'a Buffer>,
    /// Written: for each row, the `width` numbers that `weight` multiplied.
    pub hidden: &'a mut Buffer,
    /// Written: each row's [`Cell::saved_parts`].
    pub saved: &'a mut Buffer,
}

/// The kernel's output is the gradient of an [`Unroll`]'s `inputs`, given `dy` of its output.
pub(crate) struct UnrollGradient<'a> {
    pub recurrence: Recurrence,
    pub weight: &'a Buffer,
    pub continues: Option<&'a Buffer>,
    pub hidden: &'a Buffer,
    pub saved: &'a Buffer,
    pub dy: &'a Buffer,
    /// Written: the gradient of the hidden state's term of each gate, for each row.
    pub dterms: &'a mut Buffer,
    /// Zeros, which become the gradient of `start`.
    pub dstart: &'a mut Buffer,
}
