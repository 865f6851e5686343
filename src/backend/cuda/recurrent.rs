//! A GRU or an LSTM along sequences: a cuBLAS product and one kernel for each step.

use super::blas::Gemm;
use super::launch::{launch, narrow};
use super::program::{Launch, blocks};
use super::words::{Argument, words};
use crate::backend::{Buffer, Cell, Matrix, Recurrence, Unroll, UnrollGradient};
use crate::error::Result;

impl Recurrence {
    /// The address of one step's rows, in a buffer with a row for each step of each sequence. It is
    /// null without a buffer, and after the last step.
    fn at<'a>(self, buffer: impl Into<Option<&'a Buffer>>, step: usize) -> u64 {
        let start =
            |x: &Buffer| x.on_gpu().address + (step * x.len / self.steps * x.kind.bytes()) as u64;
        buffer.into().filter(|_| step < self.steps).map_or(0, start)
    }

    /// A thread for each unit of each sequence.
    fn launch(self, name: &'static str, out: &Buffer, arguments: &[u64]) -> Result<()> {
        let count = self.sequences * self.width;
        let mut words = words![count, self.width, self.cell == Cell::Lstm];
        arguments.iter().for_each(|&word| word.write(&mut words));
        launch(out, (name, out.kind), [blocks(count), 1], &words)
    }

    /// `out = rows · weight`, for one step's rows of `k` numbers.
    fn multiply(
        self,
        (rows, k): (u64, usize),
        weight: Matrix<&Buffer>,
        out: &Buffer,
    ) -> Result<()> {
        let gemm = Gemm {
            kind: out.kind,
            a: Matrix::plain(rows),
            b: Matrix { data: weight.data.on_gpu().address, transposed: weight.transposed },
            out: out.on_gpu().address,
            sizes: [narrow(self.sequences)?, narrow(k)?, narrow(out.len / self.sequences)?],
            pairs: 1,
        };
        out.on_gpu().gpu.queue().program()?.launches.push(Launch::Gemm(gemm));
        Ok(())
    }
}

pub(super) fn unroll(op: Unroll<'_>, out: &Buffer) -> Result<()> {
    let Unroll { recurrence: it, inputs, weight, bias, start, continues, hidden, saved } = op;
    let (hidden, saved) = (&*hidden, &*saved);
    let terms = out.unwritten(inputs.len / it.steps)?;
    it.launch("unroll_start", out, &words![hidden, start, continues])?;
    let mut previous = start.on_gpu().address;
    for step in 0..it.steps {
        it.multiply((it.at(hidden, step), it.width), Matrix::plain(weight), &terms)?;
        let arguments = words![
            it.at(out, step),
            it.at(saved, step),
            it.at(hidden, step + 1),
            it.at(inputs, step),
            &terms,
            bias,
            previous,
            it.at(continues, step),
            it.at(continues, step + 1)
        ];
        it.launch("unroll_step", out, &arguments)?;
        previous = it.at(out, step);
    }
    Ok(())
}

pub(super) fn unroll_gradient(op: UnrollGradient<'_>, out: &Buffer) -> Result<()> {
    let UnrollGradient { recurrence: it, weight, continues, hidden, saved, dy, dterms, dstart } =
        op;
    let (dterms, dstate) = (&*dterms, &*dstart);
    let dhidden = out.unwritten(it.sequences * it.width)?;
    for step in (0..it.steps).rev() {
        let arguments = words![
            dstate,
            (step + 1 < it.steps).then_some(&dhidden),
            it.at(continues, step + 1),
            it.at(out, step),
            it.at(dterms, step),
            it.at(saved, step),
            it.at(hidden, step),
            it.at(dy, step)
        ];
        it.launch("unroll_step_gradient", out, &arguments)?;
        let rows = (it.at(dterms, step), it.cell.gates() * it.width);
        it.multiply(rows, Matrix::transposed(weight), &dhidden)?;
    }
    it.launch("unroll_start_gradient", out, &words![dstate, &dhidden, continues])
}
