//! Ops of one kernel that gives its own derivatives, so that their backward pass is one product.

use super::{Dims, Op, Raw};
use crate::backend::{Binary, Buffer, Formula, Kernel, Span};
use crate::error::{Error, Result};
use crate::pooled::List;

/// The outputs of a formula, to be taken in order.
pub(crate) struct Outputs {
    /// Last first.
    buffers: List<Buffer>,
    dims: Dims,
}

impl Outputs {
    fn next(&mut self) -> Buffer {
        self.buffers.pop().expect("the formula has this output")
    }

    pub fn constant(&mut self) -> Raw {
        Raw::new(self.next(), self.dims)
    }

    /// An output that is followed by its derivative for each of `operands`.
    pub fn function_of<const N: usize>(&mut self, operands: [Raw; N]) -> Raw {
        let y = self.next();
        let slopes = (0..N).map(|_| self.next()).collect();
        Raw::derived(y, self.dims, Op::Slopes(slopes), operands)
    }
}

impl Raw {
    /// The first `elementwise` of the inputs have equal dims, and the rest are single numbers.
    pub fn formula<const N: usize>(
        name: &'static str,
        formula: Formula,
        (inputs, elementwise): ([&Self; N], usize),
        outputs: usize,
    ) -> Result<Outputs> {
        let (first, dims) = (inputs[0].buffer(), inputs[0].dims);
        for (index, input) in inputs.iter().enumerate().skip(1) {
            if input.dims != if index < elementwise { dims } else { Dims::default() } {
                return Err(Error::shapes(name, &dims, &input.dims));
            }
            inputs[0].check_kind(name, input)?;
        }
        let mut buffers = List::with_capacity(outputs);
        for _ in 0..outputs {
            buffers.push(first.unwritten(first.len())?);
        }
        let (out, more) = buffers.split_first_mut().expect("a formula has an output");
        out.run(Kernel::Formula { formula, inputs: &inputs.map(Self::buffer), more })?;
        buffers.reverse();
        Ok(Outputs { buffers, dims })
    }

    /// The log-probability of each row's choice and each row's entropy, for logits `[rows, choices]`.
    pub fn categorical(self, chosen: &Self) -> Result<[Self; 2]> {
        let (logits, dims) = (self.buffer(), chosen.dims);
        if self.dims[0] != dims[0] {
            return Err(Error::shapes("categorical", &self.dims, &dims));
        }
        self.nonzero_count("categorical", &[1])?;
        self.check_place("categorical", chosen)?;
        let room = || logits.unwritten(logits.len());
        let mut more = [logits.unwritten(dims[0])?, room()?, room()?];
        let kernel = Kernel::Categorical { logits, chosen: chosen.buffer(), more: &mut more };
        let log_p = logits.resized(dims[0], kernel)?;
        let [entropy, log_p_slopes, entropy_slopes] = more;
        Ok([(log_p, log_p_slopes), (entropy, entropy_slopes)].map(|(y, slopes)| {
            Self::derived(y, dims, Op::Slopes([slopes].into_iter().collect()), [self.clone()])
        }))
    }
}

/// Each element of the result has the same number of `slopes`, one for each element that it reads.
pub(super) fn gradient<'a>(slopes: &'a Buffer, dy: &'a Buffer) -> Kernel<'a> {
    if slopes.len() == dy.len() {
        return Kernel::Binary { op: Binary::Mul, a: slopes, b: dy };
    }
    let span = Span { outer: 1, len: dy.len(), inner: slopes.len() / dy.len() };
    Kernel::Affine { x: slopes, scale: dy, shift: None, span }
}
