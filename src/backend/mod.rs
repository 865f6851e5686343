//! The seam between tensor ops and hardware: flat buffers, and a closed set of kernels over them.
//!
//! Nothing above this module touches memory, and nothing in it knows of shapes or gradients.
//! A backend is a variant of [`Place`] and of `Storage`, and an arm in each `match` of this file.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod kernel;
mod recurrence;

pub(crate) use kernel::{
    AdamRule, Binary, Conv, Formula, Kernel, Matrix, Patches, Pooling, Product, Reduction,
    RmsPropRule, Section, SgdRule, Side, Span, Step, Swap, Unary,
};
pub(crate) use recurrence::{Cell, Recurrence, Unroll, UnrollGradient};

use alloc::vec::Vec;
use core::ops::Range;

use crate::error::Result;
use crate::shapes::Scalar;

/// The element type of a buffer. Booleans are stored as `U8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// Evaluates `$body` with `$T` standing for the Rust type of a [`Kind`].
macro_rules! for_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        for_kind!($kind, $T => $body; F32 f32, F64 f64, U8 u8, U32 u32)
    };
    ($kind:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $kind {
            $(Kind::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

use for_kind;

/// Where a buffer lives, and so what runs the kernels that write it. Every buffer carries one, so
/// it is plain data: a shared count of owners would be contended by all threads on every op.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Host(cpu::Host),
    #[cfg(feature = "cuda")]
    Cuda(&'static cuda::Gpu),
}

impl Place {
    /// Whether one kernel may take operands from both.
    pub(crate) fn mixes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Host(this), Self::Host(other)) => this.blas == other.blas,
            #[cfg(feature = "cuda")]
            (Self::Cuda(this), Self::Cuda(other)) => core::ptr::eq(this, other),
            #[cfg(feature = "cuda")]
            _ => false,
        }
    }

    pub(crate) fn is_gpu(self) -> bool {
        !matches!(self, Self::Host(_))
    }

    /// The host threads that may share work here.
    pub(crate) fn threads(self) -> cpu::Threads {
        match self {
            Self::Host(host) => host.threads,
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => cpu::Threads::ONE,
        }
    }

    /// Ends a stretch of work that is likely to be repeated, and starts whatever is still queued.
    pub(crate) fn submit(self) -> Result<()> {
        match self {
            Self::Host(_) => Ok(()),
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => gpu.submit(),
        }
    }

    pub(crate) fn synchronize(self) -> Result<()> {
        match self {
            Self::Host(_) => Ok(()),
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => gpu.synchronize(),
        }
    }
}

enum Storage {
    Host(cpu::Memory),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Memory),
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
    ///
    /// This and its callers are inlined: a buffer that is returned through memory, just after its
    /// fields were written, stalls the processor for as long as a small kernel takes.
    #[inline(always)]
    fn allocate(place: Place, kind: Kind, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(kind.bytes());
        let storage = match place {
            Place::Host(_) => Storage::Host(cpu::Memory::take(bytes)?),
            #[cfg(feature = "cuda")]
            Place::Cuda(gpu) => Storage::Cuda(cuda::Memory::take(gpu, bytes)?),
        };
        Ok(Self { storage, place, kind, len })
    }

    /// Runs a kernel with this buffer as its output. Its operands are in the same place.
    #[inline(always)]
    pub fn run(&mut self, kernel: Kernel<'_>) -> Result<()> {
        match self.place {
            Place::Host(host) => cpu::run(host, kernel, self),
            #[cfg(feature = "cuda")]
            Place::Cuda(_) => cuda::run(kernel, self),
        }
    }

    /// Overwrites the buffer with as many host values, cast to its kind.
    pub fn upload<H: Scalar>(&mut self, values: &[H]) -> Result<()> {
        assert_eq!(values.len(), self.len);
        self.upload_at(0, values)
    }

    /// Overwrites the elements from `first` on. The values must fit.
    pub fn upload_at<H: Scalar>(&mut self, first: usize, values: &[H]) -> Result<()> {
        match self.place {
            Place::Host(_) => cpu::upload(values, first, self),
            #[cfg(feature = "cuda")]
            Place::Cuda(_) => cuda::upload(values, first, self)?,
        }
        Ok(())
    }

    pub fn download<H: Scalar>(&self) -> Result<Vec<H>> {
        match self.place {
            Place::Host(_) => Ok(cpu::download(self)),
            #[cfg(feature = "cuda")]
            Place::Cuda(_) => cuda::download(&[self]),
        }
    }

    /// Like [`Self::download`], into as many values.
    pub fn download_into<H: Scalar>(&self, values: &mut [H]) -> Result<()> {
        assert_eq!(values.len(), self.len);
        match self.place {
            Place::Host(_) => cpu::download_into(self, values),
            #[cfg(feature = "cuda")]
            Place::Cuda(_) => values.copy_from_slice(&cuda::download(&[self])?),
        }
        Ok(())
    }

    /// The elements of several f64 buffers, one after another.
    pub fn download_all(buffers: &[&Self]) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        for run in buffers.chunk_by(|a, b| a.place.mixes_with(b.place)) {
            match run[0].place {
                Place::Host(_) => values.extend(run.iter().flat_map(|x| cpu::download::<f64>(x))),
                #[cfg(feature = "cuda")]
                Place::Cuda(_) => values.extend(cuda::download::<f64>(run)?),
            }
        }
        Ok(values)
    }

    /// The sum of the elements in f64: a number, plus one that is left on the GPU.
    pub fn total(&self) -> Result<(f64, Option<Self>)> {
        match self.place {
            Place::Host(_) => Ok((cpu::total(self), None)),
            #[cfg(feature = "cuda")]
            Place::Cuda(_) => Ok((0.0, Some(cuda::total(self)?))),
        }
    }

    /// This buffer's term of a [`Kernel::SumSquares`], unless a GPU would have to be asked for it.
    pub fn known_sum_of_squares(&self) -> Option<f64> {
        (!self.place.is_gpu()).then(|| cpu::sum_of_squares(self))
    }

    /// The indices of the rows of `width` floats that are not all zero, unless a GPU would have to
    /// be asked for them.
    pub fn known_nonzero_rows(&self, width: usize) -> Option<Result<Self>> {
        let upload = |rows: &[u32]| Self::uploaded(self.place, Kind::U32, rows);
        (!self.place.is_gpu()).then(|| upload(&cpu::nonzero_rows(self, width)))
    }

    /// A range of the elements, without a copy, if they are on the host.
    ///
    /// # Safety
    ///
    /// While the view lives, this buffer must live too, and neither may be written.
    pub unsafe fn view(&self, range: Range<usize>) -> Option<Self> {
        let bytes = range.start * self.kind.bytes()..range.end * self.kind.bytes();
        let storage = match &self.storage {
            // SAFETY: the caller's contract is that of the memory's view.
            Storage::Host(memory) => Storage::Host(unsafe { memory.view(bytes) }),
            #[cfg(feature = "cuda")]
            Storage::Cuda(_) => return None,
        };
        Some(Self { storage, len: range.len(), ..*self })
    }

    /// A new buffer, written by a kernel that does not read its output.
    #[inline(always)]
    pub fn computed(place: Place, kind: Kind, len: usize, kernel: Kernel<'_>) -> Result<Self> {
        let mut buffer = Self::allocate(place, kind, len)?;
        buffer.run(kernel)?;
        Ok(buffer)
    }

    /// Like [`Self::computed`], with this buffer's place and kind.
    #[inline(always)]
    pub fn resized(&self, len: usize, kernel: Kernel<'_>) -> Result<Self> {
        Self::computed(self.place, self.kind, len, kernel)
    }

    /// Like [`Self::computed`], with this buffer's place, kind and length.
    #[inline(always)]
    pub fn sibling(&self, kernel: Kernel<'_>) -> Result<Self> {
        self.resized(self.len, kernel)
    }

    /// A buffer with this one's place and kind, for a kernel to write beside its output.
    #[inline(always)]
    pub fn unwritten(&self, len: usize) -> Result<Self> {
        Self::allocate(self.place, self.kind, len)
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

    #[inline]
    pub fn place(&self) -> Place {
        self.place
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }
}
