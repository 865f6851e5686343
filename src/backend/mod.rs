//! The seam between tensor ops and hardware: flat buffers, and a closed set of kernels over them.
//!
//! Nothing above this module touches memory, and nothing in it knows of shapes or gradients.
//! A backend is a variant of [`Place`] and of `Storage`, and an arm in each `match` of this file.

pub(crate) mod cpu;
mod kernel;

pub(crate) use kernel::{
    AdamRule, Binary, Kernel, Matrix, Patches, Pooling, Product, Reduction, RmsPropRule, Section,
    SgdRule, Side, Span, Step, Swap, Unary,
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
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::U32 => 4,
            Self::U8 => 1,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

/// Where a buffer lives, and so what runs the kernels that write it. Every buffer carries one, so
/// it is plain data: a shared count of owners would be contended by all threads on every op.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Host(cpu::Host),
}

impl Place {
    /// Whether one kernel may take operands from both.
    pub(crate) fn mixes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Host(this), Self::Host(other)) => this.blas == other.blas,
        }
    }
}

enum Storage {
    Host(cpu::Memory),
}

/// Contiguous elements of one kind, in one place.
pub(crate) struct Buffer {
    storage: Storage,
    place: Place,
    kind: Kind,
    len: usize,
}

impl Buffer {
    /// A buffer that holds whatever its last user left in it.
    fn allocate(place: Place, kind: Kind, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(kind.bytes());
        let storage = match place {
            Place::Host(_) => Storage::Host(cpu::Memory::take(bytes)?),
        };
        Ok(Self { storage, place, kind, len })
    }

    /// Runs a kernel with this buffer as its output. Its operands are in the same place.
    pub fn run(&mut self, kernel: Kernel<'_>) -> Result<()> {
        match self.place {
            Place::Host(host) => cpu::run(host, kernel, self),
        }
    }

    /// Overwrites the buffer with as many host values, cast to its kind.
    pub fn upload<H: Scalar>(&mut self, values: &[H]) -> Result<()> {
        match self.place {
            Place::Host(_) => cpu::upload(values, self),
        }
        Ok(())
    }

    pub fn download<H: Scalar>(&self) -> Result<Vec<H>> {
        match self.place {
            Place::Host(_) => Ok(cpu::download(self)),
        }
    }

    /// A new buffer, written by a kernel that does not read its output.
    pub fn computed(place: Place, kind: Kind, len: usize, kernel: Kernel<'_>) -> Result<Self> {
        let mut buffer = Self::allocate(place, kind, len)?;
        buffer.run(kernel)?;
        Ok(buffer)
    }

    /// Like [`Self::computed`], with this buffer's place and kind.
    pub fn resized(&self, len: usize, kernel: Kernel<'_>) -> Result<Self> {
        Self::computed(self.place, self.kind, len, kernel)
    }

    /// Like [`Self::computed`], with this buffer's place, kind and length.
    pub fn sibling(&self, kernel: Kernel<'_>) -> Result<Self> {
        self.resized(self.len, kernel)
    }

    pub fn duplicate(&self) -> Result<Self> {
        self.sibling(Kernel::Copy { x: self })
    }

    /// A new buffer of `kind` that holds `values`.
    pub fn uploaded<H: Scalar>(place: Place, kind: Kind, values: &[H]) -> Result<Self> {
        let mut buffer = Self::allocate(place, kind, values.len())?;
        buffer.upload(values)?;
        Ok(buffer)
    }

    /// A copy in any place, by way of the host.
    pub fn moved(&self, place: Place) -> Result<Self> {
        match self.kind {
            Kind::F32 => Self::uploaded(place, self.kind, &self.download::<f32>()?),
            Kind::U8 => Self::uploaded(place, self.kind, &self.download::<u8>()?),
            Kind::F64 | Kind::U32 => Self::uploaded(place, self.kind, &self.download::<f64>()?),
        }
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn len(&self) -> usize {
        self.len
    }
}
