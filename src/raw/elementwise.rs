//! Ops that keep the shape.

use super::{Op, Raw};
use crate::backend::{Binary, Buffer, Kernel, Kind, Unary};
use crate::error::{Error, Result};

impl Raw {
    pub fn unary(self, op: Unary) -> Result<Self> {
        let y = self.buffer().sibling(Kernel::Unary { op, x: self.buffer() })?;
        Ok(Self::derived(y, self.dims, Op::Unary(op), [self]))
    }

    /// Nothing broadcasts: the dims must be equal. `name` is the op's name in errors.
    pub fn binary(self, name: &'static str, op: Binary, other: Self) -> Result<Self> {
        if self.dims != other.dims {
            return Err(Error::shapes(name, &self.dims, &other.dims));
        }
        self.check_kind(name, &other)?;
        let y =
            self.buffer().sibling(Kernel::Binary { op, a: self.buffer(), b: other.buffer() })?;
        Ok(Self::derived(y, self.dims, Op::Binary(op), [self, other]))
    }

    /// `kind` is a float kind if this tensor is tracked.
    pub fn cast(self, kind: Kind) -> Result<Self> {
        if kind == self.kind() {
            return Ok(self);
        }
        let y = Buffer::computed(kind, self.buffer().len(), Kernel::Cast { x: self.buffer() })?;
        Ok(Self::derived(y, self.dims, Op::Cast, [self]))
    }
}
