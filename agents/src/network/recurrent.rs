//! Recurrent layers, and running them along sequences.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::{GruCell, LstmCell};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::layer::{Mode, Runs};
use super::{Layer, LayerConfig, Site};
use crate::error::Result;
use crate::onnx::{Graph, Value};
use crate::{Matrix, Vector};

macro_rules! recurrent_layer {
    ($(#[$doc:meta])* $name:ident: $cell:ident, gates: $gates:literal, states: $states:literal, $export:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub struct $name(pub usize);

        impl LayerConfig for $name {
            fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
                SettingError::check_range("", self.0, 1..)?;
                let inputs = site.flatten();
                site.reserve(&[$gates, self.0, inputs.saturating_add(self.0)])?;
                site.remember($states * self.0, self.0)?;
                site.allocate($states * self.0, |site| {
                    Ok(Box::new(Cell::$name($cell::new(site.device(), inputs, self.0)?, inputs)))
                })
            }

            fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
                let (x, state) = (graph.flatten(x), graph.read_hidden_state($states * self.0));
                let output = graph.columns(&state, 0..self.0);
                let from_input = graph.affine(&x, ["weight_ih", "bias_ih"])?;
                let from_hidden = graph.affine(&output, ["weight_hh", "bias_hh"])?;
                let state = $export(graph, [&from_input, &from_hidden], &state, self.0);
                let output = graph.columns(&state, 0..self.0);
                graph.write_hidden_state(state);
                Ok(Some(output))
            }
        }
    };
}

recurrent_layer! {
    /// A gated recurrent unit of this width.
    Gru: GruCell, gates: 3, states: 1, gru_step
}

recurrent_layer! {
    /// A long short-term memory of this width.
    Lstm: LstmCell, gates: 4, states: 2, lstm_step
}

/// The next hidden state, from the input's and the last hidden state's terms of the gates.
fn gru_step(
    graph: &mut Graph,
    [from_input, from_hidden]: [&Value; 2],
    state: &Value,
    n: usize,
) -> Value {
    let sums = graph.op("Add", &[from_input, from_hidden]);
    let [reset_gate, update_gate] = [0, 1].map(|index| gate(graph, &sums, index, n, "Sigmoid"));
    let [from_input, from_hidden] =
        [from_input, from_hidden].map(|part| graph.columns(part, 2 * n..3 * n));
    let from_hidden = graph.op("Mul", &[&reset_gate, &from_hidden]);
    let candidate = graph.op("Add", &[&from_input, &from_hidden]);
    let candidate = graph.op("Tanh", &[&candidate]);
    let change = graph.op("Sub", &[state, &candidate]);
    let kept = graph.op("Mul", &[&change, &update_gate]);
    graph.op("Add", &[&kept, &candidate])
}

fn lstm_step(graph: &mut Graph, parts: [&Value; 2], state: &Value, n: usize) -> Value {
    let (sums, cell) = (graph.op("Add", &parts), graph.columns(state, n..2 * n));
    let [input_gate, forget_gate, candidate, output_gate] =
        [(0, "Sigmoid"), (1, "Sigmoid"), (2, "Tanh"), (3, "Sigmoid")]
            .map(|(index, activation)| gate(graph, &sums, index, n, activation));
    let (kept, written) =
        (graph.op("Mul", &[&forget_gate, &cell]), graph.op("Mul", &[&input_gate, &candidate]));
    let cell = graph.op("Add", &[&kept, &written]);
    let squashed = graph.op("Tanh", &[&cell]);
    let output = graph.op("Mul", &[&output_gate, &squashed]);
    graph.concat(&[output, cell])
}

fn gate(graph: &mut Graph, sums: &Value, index: usize, n: usize, activation: &str) -> Value {
    let sum = graph.columns(sums, index * n..(index + 1) * n);
    graph.op(activation, &[&sum])
}

/// One of the engine's cells, and the width of its input.
#[derive(Clone, Debug)]
pub enum Cell {
    Gru(GruCell<AnyFloat, AnyDevice>, usize),
    Lstm(LstmCell<AnyFloat, AnyDevice>, usize),
}

impl Cell {
    /// The state after each row.
    fn unroll<T: Tape>(
        &self,
        inputs: Matrix<T>,
        start: Matrix<T>,
        continues: Option<&Vector>,
    ) -> Result<Matrix<T>, EngineError> {
        match self {
            Self::Gru(cell, _) => cell.unroll(inputs, start, continues),
            Self::Lstm(cell, _) => cell.unroll(inputs, start, continues),
        }
    }
}

impl Layer for Cell {
    fn as_cell(&self) -> Option<&Cell> {
        Some(self)
    }
}

/// One step, from a row and its state side by side, as for any recurrent layer.
impl<T: Tape> Module<Matrix<T>> for Cell {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, row: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let (Self::Gru(_, inputs) | Self::Lstm(_, inputs)) = *self;
        self.unroll(row.try_columns(0..inputs)?, row.try_columns(inputs..row.shape().1)?, None)
    }
}

impl TensorCollection for Cell {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        match self {
            Self::Gru(cell, _) => cell.visit(visitor),
            Self::Lstm(cell, _) => cell.visit(visitor),
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        match self {
            Self::Gru(cell, _) => cell.visit_mut(visitor),
            Self::Lstm(cell, _) => cell.visit_mut(visitor),
        }
    }
}

/// A recurrent network's hidden state at the start of some sequences, and where episodes reset it.
#[doc(alias = "HiddenState", alias = "hidden_state", alias = "recurrent")]
#[derive(Clone, Debug)]
pub struct Memory {
    /// `[sequences, hidden state]`.
    pub(super) start: Matrix,
    continues: Option<Vector>,
}

/// What [`Network::forward_sequences`](super::Network::forward_sequences) gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unrolled<T> {
    /// A row for each row of the features.
    pub outputs: Matrix<T>,
    /// The hidden state after the last step, with a row for each sequence. No gradient flows through it.
    #[doc(alias = "hidden_state")]
    pub memory: Matrix,
}

impl Memory {
    /// `start` has a row of [`Network::memory_len`](super::Network::memory_len) for each sequence.
    /// `continues`, if any episode begins on the way, has a 0 for each row of the sequences that
    /// begins one, and a 1 for each other row.
    pub fn new(start: Matrix, continues: Option<Vector>) -> Self {
        Self { start, continues }
    }

    /// The outputs of one recurrent layer, whose state is `columns` of the hidden state, and its last state.
    #[allow(clippy::ptr_arg, reason = "the engine's sequence is the Vec itself")]
    pub(super) fn unroll<T: Runs>(
        &self,
        layer: &Vec<Box<dyn Layer>>,
        inputs: Matrix<T>,
        columns: Range<usize>,
        output: usize,
        mode: Mode,
    ) -> Result<(Matrix<T>, Matrix), EngineError> {
        let sequences = self.start.shape().0;
        let mut state = self.start.try_columns(columns)?.with_tape::<T>();
        let len = inputs.shape().0;
        if let Some(cell) = layer[0].as_cell().filter(|_| len > 0) {
            let states = cell.unroll(inputs, state, self.continues.as_ref())?;
            let last = states.try_rows(len - sequences..len)?.try_detach()?;
            return Ok((states.try_columns(0..output)?, last));
        }
        let mut outputs = Vec::new();
        for first in (0..len).step_by(sequences.max(1)) {
            let rows = first..first + sequences;
            if let Some(continues) = &self.continues {
                let kept =
                    continues.try_rows(rows.clone())?.try_broadcast_like::<_, Axis<1>>(&state)?;
                state = state.try_mul(kept)?;
            }
            state = T::run(layer, inputs.try_rows(rows)?.try_concat_columns(state)?, mode)?;
            outputs.push(state.try_columns(0..output)?);
        }
        let outputs =
            if outputs.is_empty() { inputs } else { Matrix::try_concat_all_rows(&outputs)? };
        Ok((outputs, state.try_detach()?))
    }
}
