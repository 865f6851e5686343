//! Ops that pick elements.

use core::ops::Range;

use super::{Op, Raw};
use crate::backend::{Buffer, Kernel, Kind};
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

    /// A range of the first axis.
    pub fn rows(&self, range: Range<usize>) -> Result<Self> {
        let span = self.dims.span(0);
        if range.end > span.len {
            return Err(Error::IndexOutOfRange { op: "rows", index: range.end - 1, len: span.len });
        }
        let start = range.start.min(range.end) * span.inner;
        let dims = self.dims.with(0, range.len());
        let kernel = Kernel::Copy { x: self.buffer(), start };
        let y = Buffer::computed(self.kind(), dims.elements(), kernel)?;
        Ok(if self.tracked {
            Self::derived(y, dims, Op::Rows { start }, [self.clone()])
        } else {
            Self::new(y, dims)
        })
    }
}
