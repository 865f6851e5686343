//! Ops that remove or add axes. Axes are always listed in increasing order.

use super::{Dims, Op, Raw};
use crate::backend::{Binary, Buffer, Kernel, Reduction, Span, Unary};
use crate::error::{Error, Result};

impl Raw {
    pub fn sum(self, axes: &[usize]) -> Result<Self> {
        self.reduce(Reduction::Sum, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Result<Self> {
        let count = self.nonzero_count("mean", axes)?;
        self.sum(axes)?.unary(Unary::Div(count as f64))
    }

    pub fn max(self, axes: &[usize]) -> Result<Self> {
        self.nonzero_count("max", axes)?;
        self.reduce(Reduction::Max, axes)
    }

    pub fn min(self, axes: &[usize]) -> Result<Self> {
        self.nonzero_count("min", axes)?;
        self.unary(Unary::Neg)?.max(axes)?.unary(Unary::Neg)
    }

    /// Repeats this tensor along new `axes`, which are positions in `target`.
    pub fn broadcast(mut self, target: Dims, axes: &[usize]) -> Result<Self> {
        let source = axes.iter().rev().fold(target, |dims, &axis| dims.without(axis));
        if source != self.dims {
            return Err(Error::shapes("broadcast", &self.dims, &target));
        }
        let mut dims = axes.iter().fold(target, |dims, &axis| dims.with(axis, 1));
        for &axis in axes {
            dims = dims.with(axis, target[axis]);
            if target[axis] == 1 {
                continue;
            }
            let span = dims.span(axis);
            let kernel = Kernel::Broadcast { x: self.buffer(), span };
            let y = self.buffer().resized(dims.elements(), kernel)?;
            self = Self::derived(y, dims, Op::Broadcast(span), [self]);
        }
        self.reshape(target)
    }

    pub fn log_softmax(self, axes: &[usize]) -> Result<Self> {
        self.nonzero_count("softmax", axes)?;
        let dims = self.dims;
        // Shifting by a constant changes neither the result nor its gradient, and avoids overflow.
        let peak = self.detached()?.max(axes)?.broadcast(dims, axes)?;
        let shifted = self.binary("softmax", Binary::Sub, peak)?;
        let log_total = shifted.clone().unary(Unary::Exp)?.sum(axes)?.unary(Unary::Ln)?;
        shifted.binary("softmax", Binary::Sub, log_total.broadcast(dims, axes)?)
    }

    pub fn logsumexp(self, axes: &[usize]) -> Result<Self> {
        self.nonzero_count("logsumexp", axes)?;
        // An infinite peak would make the shifted values NaN, so it shifts by nothing.
        let peak = self.detached()?.max(axes)?;
        let finite = peak.clone().unary(Unary::Mul(0.0))?;
        let finite = finite.clone().binary("logsumexp", Binary::Equal, finite)?;
        let peak = peak.binary("logsumexp", Binary::Keep, finite)?;
        let shift = peak.clone().broadcast(self.dims, axes)?;
        let total = self.binary("logsumexp", Binary::Sub, shift)?.unary(Unary::Exp)?.sum(axes)?;
        total.unary(Unary::Ln)?.binary("logsumexp", Binary::Add, peak)
    }

    pub(super) fn nonzero_count(&self, op: &'static str, axes: &[usize]) -> Result<usize> {
        let count = axes.iter().map(|&axis| self.dims[axis]).product();
        if count == 0 { Err(Error::EmptyAxis { op }) } else { Ok(count) }
    }

    /// Each run of neighbouring axes is one kernel.
    fn reduce(mut self, op: Reduction, axes: &[usize]) -> Result<Self> {
        for run in axes.chunk_by(|a, b| a + 1 == *b).rev() {
            let span = Span {
                outer: self.dims.span(run[0]).outer,
                len: run.iter().map(|&axis| self.dims[axis]).product(),
                inner: self.dims.span(run[run.len() - 1]).inner,
            };
            let dims = run.iter().rev().fold(self.dims, |dims, &axis| dims.without(axis));
            if span.len == 1 {
                self = self.reshape(dims)?;
                continue;
            }
            let kernel = Kernel::Reduce { op, x: self.buffer(), span };
            let y = self.buffer().resized(dims.elements(), kernel)?;
            let op = if op == Reduction::Sum { Op::Sum(span) } else { Op::Max(span) };
            self = Self::derived(y, dims, op, [self]);
        }
        Ok(self)
    }
}

/// Entries that tie for the maximum share its gradient equally.
pub(super) fn max_gradient(span: Span, x: &Buffer, y: &Buffer, dy: &Buffer) -> Result<Buffer> {
    let peak = x.sibling(Kernel::Broadcast { x: y, span })?;
    let winners = x.sibling(Kernel::Binary { op: Binary::Equal, a: x, b: &peak })?;
    let count = y.sibling(Kernel::Reduce { op: Reduction::Sum, x: &winners, span })?;
    let share = y.sibling(Kernel::Binary { op: Binary::Div, a: dy, b: &count })?;
    let share = x.sibling(Kernel::Broadcast { x: &share, span })?;
    x.sibling(Kernel::Binary { op: Binary::Mul, a: &winners, b: &share })
}
