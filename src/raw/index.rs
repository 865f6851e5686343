//! Ops that pick elements, or join tensors.

use core::ops::Range;

use super::{Op, Raw};
use crate::backend::{Buffer, Kernel, Kind, Section};
use crate::error::{Error, Result};

impl Raw {
    /// One element of the last axis for each entry of `index`, which has the other axes' dims.
    pub fn select(self, index: Self) -> Result<Self> {
        let (rows, len) = self.dims.rows_and_columns();
        if index.dims != self.dims.without(self.dims.len() - 1) {
            return Err(Error::shapes("select", &self.dims, &index.dims));
        }
        let kernel = Kernel::Select { x: self.buffer(), index: index.buffer(), len };
        let y = Buffer::computed(self.kind(), rows, kernel)?;
        Ok(Self::derived(y, index.dims, Op::Select { len }, [self, index]))
    }

    /// The position of the first largest entry along the last axis.
    pub fn arg_max(&self) -> Result<Self> {
        let (rows, len) = self.dims.rows_and_columns();
        if len == 0 {
            return Err(Error::EmptyAxis { op: "argmax" });
        }
        let y = Buffer::computed(Kind::U32, rows, Kernel::ArgMax { x: self.buffer(), len })?;
        Ok(Self::new(y, self.dims.without(self.dims.len() - 1)))
    }

    /// A range of one axis.
    pub fn narrow(&self, op: &'static str, axis: usize, range: Range<usize>) -> Result<Self> {
        let len = self.dims[axis];
        if range.end > len {
            return Err(Error::IndexOutOfRange { op, index: range.end - 1, len });
        }
        if range.len() == len {
            return Ok(self.clone());
        }
        let dims = self.dims.with(axis, range.len());
        let section = Section::of(self.dims.span(axis), range);
        let y = Buffer::computed(
            self.kind(),
            dims.elements(),
            Kernel::Extract { x: self.buffer(), section },
        )?;
        // Threads cut pieces from one batch, and need not contend for its count of owners.
        Ok(if self.tracked {
            Self::derived(y, dims, Op::Narrow(section), [self.clone()])
        } else {
            Self::new(y, dims)
        })
    }

    /// `other` after this tensor, along one axis.
    pub fn concat(self, axis: usize, other: Self) -> Result<Self> {
        if self.dims.without(axis) != other.dims.without(axis) {
            return Err(Error::shapes("concat", &self.dims, &other.dims));
        }
        self.check_kind("concat", &other)?;
        let (seam, end) = (self.dims[axis], self.dims[axis] + other.dims[axis]);
        let dims = self.dims.with(axis, end);
        let sections = [0..seam, seam..end].map(|range| Section::of(dims.span(axis), range));
        let mut y = Buffer::computed(self.kind(), dims.elements(), Kernel::Fill { value: 0.0 })?;
        for (part, section) in [&self, &other].into_iter().zip(sections) {
            y.run(Kernel::AccumulateSection { x: part.buffer(), section })?;
        }
        Ok(Self::derived(y, dims, Op::Concat(sections), [self, other]))
    }
}
