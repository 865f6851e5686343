//! A GRU or an LSTM along whole sequences, as one node.

use alloc::format;

use super::{Op, Operand, Origin, Raw, Value};
use crate::backend::{
    Buffer, Cell, Kernel, Matrix, Product, Recurrence, Reduction, Span, Unroll, UnrollGradient,
};
use crate::error::{Error, Result};
use crate::pooled::Shared;

/// What the gradient needs beside the node's operands.
pub(super) struct Unrolled {
    recurrence: Recurrence,
    /// The weight and the bias. They are leaves, so they add nothing to the node's depth.
    parameters: [Operand; 2],
    hidden: Buffer,
    saved: Buffer,
}

impl Raw {
    /// The state after each row of time-major sequences, which start from the rows of `start`.
    ///
    /// `self` is the input's term of each gate. `weight` is `[width, gates * width]`; it and `bias`
    /// are leaves. `continues` is a constant factor on the state that each row starts from.
    pub fn unroll(
        self,
        cell: Cell,
        [weight, bias]: [Self; 2],
        start: Self,
        continues: Option<Self>,
    ) -> Result<Self> {
        let name = if cell == Cell::Gru { "gru" } else { "lstm" };
        let (rows, sequences, width) = (self.dims[0], start.dims[0], weight.dims[0]);
        let dims = start.dims.with(0, rows);
        if dims[1] != cell.state_parts() * width {
            return Err(Error::shapes(name, &start.dims, &[sequences, cell.state_parts() * width]));
        }
        if !rows.is_multiple_of(sequences) {
            let problem = format!("{rows} rows are not whole steps of {sequences} sequences");
            return Err(Error::argument(name, problem));
        }
        if let Some(continues) = continues.as_ref().filter(|continues| *continues.dims != [rows]) {
            return Err(Error::shapes(name, &[rows], &continues.dims));
        }
        for other in [&weight, &bias, &start].into_iter().chain(&continues) {
            self.check_kind(name, other)?;
        }

        let recurrence = Recurrence { cell, steps: rows / sequences.max(1), sequences, width };
        let inputs = self.buffer();
        let mut hidden = inputs.unwritten(rows * width)?;
        let mut saved = inputs.unwritten(rows * width * cell.saved_parts())?;
        let unroll = Unroll {
            recurrence,
            inputs,
            weight: weight.buffer(),
            bias: bias.buffer(),
            start: start.buffer(),
            continues: continues.as_ref().map(Self::buffer),
            hidden: &mut hidden,
            saved: &mut saved,
        };
        let y = inputs.resized(dims.elements(), Kernel::Unroll(unroll))?;
        if ![&self, &weight, &bias, &start].iter().any(|operand| operand.tracked) {
            return Ok(Self::new(y, dims));
        }
        let operand = |Self { value, tracked, .. }| Operand { value, tracked };
        let parameters = [weight, bias].map(operand);
        let op = Op::Unrolled(Shared::new(Unrolled { recurrence, parameters, hidden, saved }));
        let origin = match continues {
            Some(continues) => Origin::new(op, [self, start, continues].map(operand)),
            None => Origin::new(op, [self, start].map(operand)),
        };
        Ok(Self { value: Shared::new(Value::new(y, Some(origin))), dims, tracked: true })
    }
}

impl Unrolled {
    /// Gives `deliver` the gradient of each operand and parameter that is tracked.
    pub fn backward<'graph>(
        &'graph self,
        origin: &'graph Origin,
        dy: &Buffer,
        mut deliver: impl FnMut(&'graph Operand, Buffer) -> Result<()>,
    ) -> Result<()> {
        let Self { recurrence, parameters: [weight, bias], hidden, saved } = self;
        let inputs = origin.operand(0);
        let mut dterms = inputs.unwritten(inputs.len())?;
        let mut dstart = origin.operand(1).sibling(Kernel::Fill { value: 0.0 })?;
        let dinputs = inputs.sibling(Kernel::UnrollGradient(UnrollGradient {
            recurrence: *recurrence,
            weight: &weight.value.buffer,
            continues: origin.operands[2].as_ref().map(|continues| &continues.value.buffer),
            hidden,
            saved,
            dy,
            dterms: &mut dterms,
            dstart: &mut dstart,
        }))?;

        let Recurrence { cell, steps, sequences, width } = *recurrence;
        let sizes @ [_, rows, gates] = [width, steps * sequences, cell.gates() * width];
        if weight.tracked {
            let product = Product::bare(Matrix::transposed(hidden), Matrix::plain(&dterms), sizes);
            deliver(weight, dy.resized(width * gates, Kernel::Gemm(product))?)?;
        }
        if bias.tracked {
            let span = Span { outer: 1, len: rows, inner: gates };
            deliver(
                bias,
                dy.resized(gates, Kernel::Reduce { op: Reduction::Sum, x: &dterms, span })?,
            )?;
        }
        let operands = origin.operands.iter().flatten().zip([dinputs, dstart]);
        operands.filter(|(to, _)| to.tracked).try_for_each(|(to, gradient)| deliver(to, gradient))
    }
}
