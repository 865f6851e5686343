//! Aligned host memory for numbers.

use core::ops::Range;
use core::ptr::NonNull;

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::pooled::{self, Contents, Owner};

/// Bytes that are initialised, but not to any particular value.
pub(crate) struct Memory {
    start: NonNull<u8>,
    bytes: usize,
    /// A view has none.
    owner: Option<Owner>,
}

// SAFETY: it owns its bytes as a `Box` would, or is a view that only reads them.
unsafe impl Send for Memory {}
// SAFETY: nothing is written through a shared reference.
unsafe impl Sync for Memory {}

impl Memory {
    /// It starts on a cache line.
    #[inline(always)]
    pub fn take(bytes: usize) -> Result<Self> {
        match block(bytes) {
            Some(start) => Ok(Self { start, bytes, owner: Some(Owner::current()) }),
            None => Err(Error::OutOfMemory { bytes }),
        }
    }

    /// # Safety
    ///
    /// While the view lives, this memory must live too, and neither may be written.
    pub unsafe fn view(&self, bytes: Range<usize>) -> Self {
        let part = &self.as_slice::<u8>()[bytes];
        Self { start: NonNull::from(part).cast(), bytes: part.len(), owner: None }
    }

    /// As many whole `T`s as fit.
    #[inline(always)]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        assert!(self.start.cast::<T>().is_aligned());
        // SAFETY: the bytes are initialised and aligned, and any bytes are a `T`.
        unsafe {
            core::slice::from_raw_parts(self.start.cast().as_ptr(), self.bytes / size_of::<T>())
        }
    }

    #[inline(always)]
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        assert!(self.owner.is_some() && self.start.cast::<T>().is_aligned());
        let len = self.bytes / size_of::<T>();
        // SAFETY: as above, and it is no view, so the borrow is the only way to them.
        unsafe { core::slice::from_raw_parts_mut(self.start.cast().as_ptr(), len) }
    }
}

/// Its result fits in a register, which an [`Error`] would not.
#[inline(never)]
fn block(bytes: usize) -> Option<NonNull<u8>> {
    pooled::take(bytes, Contents::Numbers)
}

impl Drop for Memory {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(owner) = self.owner {
            // SAFETY: `take` took the block with these arguments, and this is its only owner.
            unsafe { pooled::give(self.start, self.bytes, Contents::Numbers, owner) };
        }
    }
}
