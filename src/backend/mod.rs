//! The seam between tensor ops and hardware: flat buffers, and a closed set of kernels over them.
//!
//! Nothing above this module touches memory, and nothing in it knows of shapes or gradients.

pub(crate) mod cpu;
mod kernel;

pub(crate) use kernel::{
    AdamRule, Binary, Kernel, Matrix, Patches, Product, Reduction, Section, SgdRule, Side, Span,
    Step, Unary,
};

use alloc::vec::Vec;

use crate::error::Result;
use crate::shapes::Scalar;

/// The element type of a buffer. Booleans are stored as `U8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    F32,
    F64,
    U8,
    U32,
}

impl Kind {
    fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::U32 => 4,
            Self::U8 => 1,
        }
    }
}

/// Contiguous elements of one kind.
pub(crate) struct Buffer {
    memory: cpu::Memory,
    kind: Kind,
    len: usize,
}

impl Buffer {
    /// A buffer that holds whatever its last user left in it.
    fn allocate(kind: Kind, len: usize) -> Result<Self> {
        let memory = cpu::Memory::take(len.saturating_mul(kind.bytes()))?;
        Ok(Self { memory, kind, len })
    }

    /// A new buffer, written by a kernel that does not read its output.
    pub fn computed(kind: Kind, len: usize, kernel: Kernel<'_>) -> Result<Self> {
        let mut buffer = Self::allocate(kind, len)?;
        buffer.run(kernel)?;
        Ok(buffer)
    }

    /// Like [`Self::computed`], with this buffer's kind and length.
    pub fn sibling(&self, kernel: Kernel<'_>) -> Result<Self> {
        Self::computed(self.kind, self.len, kernel)
    }

    pub fn duplicate(&self) -> Result<Self> {
        self.sibling(Kernel::Copy { x: self })
    }

    /// Runs a kernel with this buffer as its output.
    pub fn run(&mut self, kernel: Kernel<'_>) -> Result<()> {
        cpu::run(kernel, self)
    }

    /// A new buffer of `kind` that holds `values`.
    pub fn uploaded<H: Scalar>(kind: Kind, values: &[H]) -> Result<Self> {
        let mut buffer = Self::allocate(kind, values.len())?;
        buffer.upload(values);
        Ok(buffer)
    }

    /// Overwrites the buffer with as many host values, cast to its kind.
    pub fn upload<H: Scalar>(&mut self, values: &[H]) {
        cpu::upload(values, self);
    }

    pub fn download<H: Scalar>(&self) -> Vec<H> {
        cpu::download(self)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn len(&self) -> usize {
        self.len
    }
}
