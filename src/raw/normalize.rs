//! What layer norm and batch norm are made of.

use super::{Dims, Op, Origin, Raw};
use crate::backend::{Binary, Buffer, Kernel, Reduction, Span, Unary};
use crate::error::{Error, Result};

/// A tensor less its mean over some axes, with that mean and the variance (divided by N).
pub(crate) struct Centred {
    pub values: Raw,
    pub mean: Raw,
    pub variance: Raw,
}

impl Raw {
    /// Two passes, since the mean square less the squared mean loses digits.
    pub fn centred(self, op: &'static str, axes: &[usize]) -> Result<Centred> {
        self.nonzero_count(op, axes)?;
        let mean = self.clone().mean(axes)?;
        let spread = mean.clone().broadcast(self.dims, axes)?;
        let values = self.binary(op, Binary::Sub, spread)?;
        let variance = values.clone().unary(Unary::Square)?.mean(axes)?;
        Ok(Centred { values, mean, variance })
    }

    pub fn var(self, axes: &[usize]) -> Result<Self> {
        Ok(self.centred("var", axes)?.variance)
    }

    /// `√(x + epsilon)`.
    pub fn deviation(self, epsilon: f64) -> Result<Self> {
        self.unary(Unary::Add(epsilon))?.unary(Unary::Sqrt)
    }

    /// Along the last axis it is one kernel.
    pub fn normalize(self, axes: &[usize], epsilon: f64) -> Result<Self> {
        if let &[axis] = axes
            && let Span { outer: rows, inner: 1, .. } = self.dims.span(axis)
        {
            self.nonzero_count("normalize", axes)?;
            let x = self.buffer();
            let mut scales = x.unwritten(rows)?;
            let y = x.sibling(Kernel::Normalize { x, epsilon, scales: &mut scales })?;
            let scales = Self::new(scales, Dims::from([rows]));
            return Ok(Self::derived(y, self.dims, Op::Normalize, [self, scales]));
        }
        let Centred { values, variance, .. } = self.centred("normalize", axes)?;
        let scale =
            variance.deviation(epsilon)?.unary(Unary::Recip)?.broadcast(values.dims, axes)?;
        values.binary("normalize", Binary::Mul, scale)
    }

    /// The same numbers. A backward pass through them also reports that the parameter `running`
    /// should move the fraction `weight` of the way to `batch`.
    pub fn with_statistic(self, running: &Self, batch: &Self, weight: f64) -> Result<Self> {
        if !self.tracked {
            return Ok(self);
        }
        let (y, dims) = (self.buffer().duplicate()?, self.dims);
        // An update in place before the backward pass keeps only an identity that exists.
        running.value.identify();
        Ok(Self::derived(
            y,
            dims,
            Op::Statistic(weight),
            [self, running.clone(), batch.detached()?],
        ))
    }

    /// `x * scale + shift`, where both are vectors along `axis`.
    pub fn affine(self, op: &'static str, axis: usize, scale: Self, shift: Self) -> Result<Self> {
        for vector in [&scale, &shift] {
            if *vector.dims != [self.dims[axis]] {
                return Err(Error::shapes(op, &self.dims, &vector.dims));
            }
            self.check_kind(op, vector)?;
        }
        let (x, span) = (self.buffer(), self.dims.span(axis));
        let y = x.sibling(Kernel::Affine {
            x,
            scale: scale.buffer(),
            shift: Some(shift.buffer()),
            span,
        })?;
        Ok(Self::derived(y, self.dims, Op::Affine(span), [self, scale, shift]))
    }
}

pub(super) fn affine_gradient(
    span: Span,
    origin: &Origin,
    operand: usize,
    dy: &Buffer,
) -> Result<Buffer> {
    let Span { outer, len, inner } = span;
    let along_axis = |x: &Buffer| {
        let op = Reduction::Sum;
        let rows = Span { outer: 1, len: outer, inner: len * inner };
        let x = &x.resized(len * inner, Kernel::Reduce { op, x, span: rows })?;
        x.resized(len, Kernel::Reduce { op, x, span: Span { outer: len, len: inner, inner: 1 } })
    };
    match operand {
        0 => dy.sibling(Kernel::Affine { x: dy, scale: origin.operand(1), shift: None, span }),
        1 => along_axis(&dy.sibling(Kernel::Binary {
            op: Binary::Mul,
            a: dy,
            b: origin.operand(0),
        })?),
        _ => along_axis(dy),
    }
}
