//! A GRU or an LSTM along time-major sequences: a product and one pass over the gates for each step.

use super::Host;
use super::gemm::gemm;
use super::math::{sigmoid, tanh};
use super::memory::Memory;
use super::real::Real;
use super::simd::Simd;
use super::transpose::transpose;
use crate::backend::{Buffer, Cell, Matrix, Product, Recurrence, Unroll, UnrollGradient};
use crate::error::Result;

/// The next state, and what its gradient needs, from the input's and the hidden state's terms.
#[inline(always)]
fn gru<F: Real>([xr, xz, xn]: [F; 3], [hr, hz, hn]: [F; 3], [h]: [F; 1]) -> ([F; 1], [F; 4]) {
    let (reset, update) = (sigmoid(xr + hr), sigmoid(xz + hz));
    let candidate = tanh(xn + reset * hn);
    ([(h - candidate) * update + candidate], [reset, update, candidate, hn])
}

#[inline(always)]
fn lstm<F: Real>(x: [F; 4], h: [F; 4], [_, cell]: [F; 2]) -> ([F; 2], [F; 6]) {
    let (input, forget) = (sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1]));
    let (candidate, output) = (tanh(x[2] + h[2]), sigmoid(x[3] + h[3]));
    let next = forget * cell + input * candidate;
    let squashed = tanh(next);
    ([output * squashed, next], [input, forget, candidate, output, cell, squashed])
}

/// The gradients of the input's terms, of the hidden state's, and of the state apart from those.
type Gradients<F, const GATES: usize, const STATE: usize> = ([F; GATES], [F; GATES], [F; STATE]);

#[inline(always)]
fn gru_gradient<F: Real>(
    [reset, update, candidate, hn]: [F; 4],
    h: F,
    [dh]: [F; 1],
) -> Gradients<F, 3, 1> {
    let dn = through_tanh(dh * (F::one() - update), candidate);
    let (dr, dz) = (through_sigmoid(dn * hn, reset), through_sigmoid(dh * (h - candidate), update));
    ([dr, dz, dn], [dr, dz, dn * reset], [dh * update])
}

#[inline(always)]
fn lstm_gradient<F: Real>(
    [input, forget, candidate, output, cell, squashed]: [F; 6],
    _: F,
    [dh, dc]: [F; 2],
) -> Gradients<F, 4, 2> {
    let dc = dc + through_tanh(dh * output, squashed);
    let gates = [
        through_sigmoid(dc * candidate, input),
        through_sigmoid(dc * cell, forget),
        through_tanh(dc * input, candidate),
        through_sigmoid(dh * squashed, output),
    ];
    (gates, gates, [F::zero(), dc * forget])
}

#[inline(always)]
fn through_tanh<F: Real>(dy: F, y: F) -> F {
    dy * y.mul_add(-y, F::one())
}

#[inline(always)]
fn through_sigmoid<F: Real>(dy: F, y: F) -> F {
    dy * y * (F::one() - y)
}

const UNITS: usize = 16;

/// Up to [`UNITS`] units of each of the `N` parts of a row. Being a local copy, it aliases nothing,
/// so a loop over its units vectorises.
struct Block<F, const N: usize>([[F; UNITS]; N]);

/// A row of a matrix whose rows are parts of `width` units each, and the first unit of a block.
#[derive(Clone, Copy)]
struct At {
    row: usize,
    width: usize,
    unit: usize,
}

#[allow(clippy::needless_range_loop, reason = "constant ranges are sure to be unrolled")]
impl<F: Real, const N: usize> Block<F, N> {
    #[inline(always)]
    fn zeros() -> Self {
        Self([[F::zero(); UNITS]; N])
    }

    #[inline(always)]
    fn load(matrix: &[F], At { row, width, unit }: At) -> Self {
        let mut block = Self::zeros();
        for part in 0..N {
            let units = &matrix[(row * N + part) * width..][unit..width];
            match units.first_chunk() {
                Some(whole) => block.0[part] = *whole,
                None => block.0[part][..units.len()].copy_from_slice(units),
            }
        }
        block
    }

    #[inline(always)]
    fn store(self, matrix: &mut [F], At { row, width, unit }: At) {
        for part in 0..N {
            let units = &mut matrix[(row * N + part) * width..][unit..width];
            match units.first_chunk_mut() {
                Some(whole) => *whole = self.0[part],
                None => units.copy_from_slice(&self.0[part][..width - unit]),
            }
        }
    }

    #[inline(always)]
    fn get(&self, unit: usize) -> [F; N] {
        let mut parts = [F::zero(); N];
        for part in 0..N {
            parts[part] = self.0[part][unit];
        }
        parts
    }

    #[inline(always)]
    fn set(&mut self, unit: usize, parts: [F; N]) {
        for part in 0..N {
            self.0[part][unit] = parts[part];
        }
    }

    #[inline(always)]
    fn times(mut self, factor: F) -> Self {
        self.0.as_flattened_mut().iter_mut().for_each(|x| *x = *x * factor);
        self
    }

    /// Adds `other` to the first `M` parts.
    #[inline(always)]
    fn plus<const M: usize>(mut self, other: Block<F, M>) -> Self {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(x, &term)| *x = *x + term);
        self
    }
}

/// Calls `visit(place in the step, place in the sequences, mask)` for each block of one step.
#[inline(always)]
fn each_block<F: Real>(
    simd: Simd,
    (Recurrence { sequences, width, .. }, step): (Recurrence, usize),
    continues: Option<&Buffer>,
    mut visit: impl FnMut(At, At, F),
) {
    let continues = continues.map(Buffer::slice::<F>);
    simd.vectorize(
        #[inline(always)]
        || {
            for sequence in 0..sequences {
                let row = step * sequences + sequence;
                let mask = continues.map_or(F::one(), |continues| continues[row]);
                for unit in (0..width).step_by(UNITS) {
                    visit(At { row: sequence, width, unit }, At { row, width, unit }, mask);
                }
            }
        },
    );
}

pub(super) fn unroll<F: Real>(simd: Simd, host: Host, op: Unroll<'_>, out: &mut [F]) -> Result<()> {
    match op.recurrence.cell {
        Cell::Gru => forward(
            simd,
            host,
            op,
            out,
            #[inline(always)]
            |x, h, state| gru(x, h, state),
        ),
        Cell::Lstm => forward(
            simd,
            host,
            op,
            out,
            #[inline(always)]
            |x, h, state| lstm(x, h, state),
        ),
    }
}

pub(super) fn unroll_gradient<F: Real>(
    simd: Simd,
    host: Host,
    op: UnrollGradient<'_>,
    out: &mut [F],
) -> Result<()> {
    match op.recurrence.cell {
        Cell::Gru => backward(
            simd,
            host,
            op,
            out,
            #[inline(always)]
            |saved, h, dy| gru_gradient(saved, h, dy),
        ),
        Cell::Lstm => backward(
            simd,
            host,
            op,
            out,
            #[inline(always)]
            |saved, h, dy| lstm_gradient(saved, h, dy),
        ),
    }
}

fn forward<F: Real, const GATES: usize, const STATE: usize, const SAVED: usize>(
    simd: Simd,
    host: Host,
    Unroll { recurrence, inputs, weight, bias, start, continues, hidden, saved }: Unroll<'_>,
    out: &mut [F],
    cell: impl Fn([F; GATES], [F; GATES], [F; STATE]) -> ([F; STATE], [F; SAVED]),
) -> Result<()> {
    let Recurrence { steps, sequences, width, .. } = recurrence;
    let (inputs, hidden, saved) = (inputs.slice(), hidden.slice_mut(), saved.slice_mut());
    let mut memory = Memory::take(sequences * GATES * width * size_of::<F>())?;
    let terms = &mut memory.as_mut_slice()[..sequences * GATES * width];
    let mut previous = start.slice::<F>();
    for (step, next) in (0..steps).zip(out.chunks_exact_mut(sequences * STATE * width)) {
        each_block(
            simd,
            (recurrence, step),
            continues,
            #[inline(always)]
            |own, at, mask| {
                Block([Block::<F, STATE>::load(previous, own).0[0]]).times(mask).store(hidden, at);
            },
        );
        let [h, weight] = [&hidden[step * sequences * width..], weight.slice()].map(Matrix::plain);
        let bare = Product::bare(h, weight, [sequences, width, GATES * width]);
        gemm(simd, host, Product { bias: Some(bias.slice()), ..bare }, None, terms)?;
        each_block(
            simd,
            (recurrence, step),
            continues,
            #[inline(always)]
            |own, at, mask| {
                let (x, h) = (Block::load(inputs, at), Block::load(terms, own));
                let before = Block::load(previous, own).times(mask);
                let (mut after, mut gates) = (Block::zeros(), Block::zeros());
                for unit in 0..UNITS {
                    let results = cell(x.get(unit), h.get(unit), before.get(unit));
                    after.set(unit, results.0);
                    gates.set(unit, results.1);
                }
                after.store(next, own);
                gates.store(saved, at);
            },
        );
        previous = next;
    }
    Ok(())
}

fn backward<F: Real, const GATES: usize, const STATE: usize, const SAVED: usize>(
    simd: Simd,
    host: Host,
    op: UnrollGradient<'_>,
    dinputs: &mut [F],
    cell: impl Fn([F; SAVED], F, [F; STATE]) -> Gradients<F, GATES, STATE>,
) -> Result<()> {
    let UnrollGradient { recurrence, weight, continues, hidden, saved, dy, dterms, dstart } = op;
    let Recurrence { steps, sequences, width, .. } = recurrence;
    let [weight, hidden, saved, dy] = [weight, hidden, saved, dy].map(Buffer::slice::<F>);
    // It holds the gradient of the state after each step, and so ends as that of the start.
    let (dstate, dterms) = (dstart.slice_mut(), dterms.slice_mut());
    let mut memory = Memory::take(size_of_val(weight) + sequences * width * size_of::<F>())?;
    let (transposed, dhidden) = memory.as_mut_slice().split_at_mut(weight.len());
    let (gates, dhidden) = (GATES * width, &mut dhidden[..sequences * width]);
    transpose(simd, [width, gates], weight, gates, transposed, width);
    for step in (0..steps).rev() {
        each_block(
            simd,
            (recurrence, step),
            continues,
            #[inline(always)]
            |own, at, _: F| {
                let (saved, h) = (Block::load(saved, at), Block::<F, 1>::load(hidden, at));
                let after = Block::load(dy, at).plus(Block::<F, STATE>::load(dstate, own));
                let (mut dx, mut dh, mut before) = (Block::zeros(), Block::zeros(), Block::zeros());
                for unit in 0..UNITS {
                    let gradients = cell(saved.get(unit), h.0[0][unit], after.get(unit));
                    dx.set(unit, gradients.0);
                    dh.set(unit, gradients.1);
                    before.set(unit, gradients.2);
                }
                dx.store(dinputs, at);
                dh.store(dterms, at);
                before.store(dstate, own);
            },
        );
        let [dh, weight] = [&dterms[step * sequences * gates..], &*transposed].map(Matrix::plain);
        gemm(simd, host, Product::bare(dh, weight, [sequences, gates, width]), None, dhidden)?;
        each_block(
            simd,
            (recurrence, step),
            continues,
            #[inline(always)]
            |own, _, mask| {
                let direct = Block::<F, STATE>::load(dstate, own);
                direct.plus(Block::<F, 1>::load(dhidden, own)).times(mask).store(dstate, own);
            },
        );
    }
    Ok(())
}
