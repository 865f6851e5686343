//! Aligned host memory, recycled so that a warm training loop allocates no buffers.

use alloc::boxed::Box;

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

type Block = Box<[CacheLine]>;

/// At least the bytes that were asked for. They are initialised, but not to any particular value.
pub(crate) struct Memory(Block);

impl Memory {
    #[inline(always)]
    pub fn take(bytes: usize) -> Result<Self> {
        match block(bytes) {
            Some(block) => Ok(Self(block)),
            None => Err(Error::OutOfMemory { bytes }),
        }
    }

    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

#[cfg(feature = "std")]
impl Drop for Memory {
    fn drop(&mut self) {
        pool::give(core::mem::take(&mut self.0));
    }
}

/// Its result fits in registers, which an [`Error`] would not.
#[inline(never)]
fn block(bytes: usize) -> Option<Block> {
    let lines = round_up(bytes.div_ceil(size_of::<CacheLine>()));
    #[cfg(feature = "std")]
    if let Some(block) = pool::take(lines) {
        return Some(block);
    }
    bytemuck::try_zeroed_slice_box(lines).ok()
}

/// Sizes keep three significant bits, which wastes at most a quarter and makes few size classes.
fn dropped_bits(lines: usize) -> u32 {
    lines.max(4).ilog2() - 2
}

fn round_up(lines: usize) -> usize {
    let dropped = (1 << dropped_bits(lines)) - 1;
    (lines.max(1) + dropped) & !dropped
}

/// Each thread keeps a few small blocks of each size. The rest go to a shared store, so a block
/// that one thread allocates and another frees, as gradients are, finds its way back.
#[cfg(feature = "std")]
mod pool {
    use core::cell::RefCell;
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use super::{Block, dropped_bits};

    const LOCAL_BLOCKS_PER_CLASS: usize = 64;
    /// 128 KiB.
    const LARGEST_LOCAL_LINES: usize = 1 << 11;
    /// 256 MiB.
    const MOST_SHARED_LINES: usize = 1 << 22;

    /// Free blocks, by size class.
    struct FreeLists(Vec<Vec<Block>>);

    impl FreeLists {
        #[inline]
        fn class(&mut self, lines: usize) -> &mut Vec<Block> {
            let shift = dropped_bits(lines) as usize;
            let class = 4 * shift + (lines >> shift);
            if self.0.len() <= class {
                self.0.resize_with(class + 1, Vec::new);
            }
            &mut self.0[class]
        }
    }

    struct Shared {
        lists: FreeLists,
        lines: usize,
    }

    thread_local!(static LOCAL: RefCell<FreeLists> = const { RefCell::new(FreeLists(Vec::new())) });

    #[cold]
    fn shared() -> MutexGuard<'static, Shared> {
        static SHARED: Mutex<Shared> =
            Mutex::new(Shared { lists: FreeLists(Vec::new()), lines: 0 });
        SHARED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn take(lines: usize) -> Option<Block> {
        let local = LOCAL.try_with(|local| local.borrow_mut().class(lines).pop());
        local.ok().flatten().or_else(|| {
            let mut shared = shared();
            shared.lists.class(lines).pop().inspect(|_| shared.lines -= lines)
        })
    }

    #[inline]
    pub fn give(block: Block) {
        let lines = block.len();
        // While a thread exits its lists may be gone, and then the block is simply freed.
        let _ = LOCAL.try_with(|local| {
            let mut local = local.borrow_mut();
            let class = local.class(lines);
            if class.len() < LOCAL_BLOCKS_PER_CLASS && lines <= LARGEST_LOCAL_LINES {
                return class.push(block);
            }
            let mut shared = shared();
            if shared.lines + lines <= MOST_SHARED_LINES {
                shared.lines += lines;
                shared.lists.class(lines).push(block);
            }
        });
    }
}
