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
    pub fn take(bytes: usize) -> Result<Self> {
        let lines = round_up(bytes.div_ceil(size_of::<CacheLine>()));
        #[cfg(feature = "std")]
        if let Some(block) = pool::take(lines) {
            return Ok(Self(block));
        }
        bytemuck::try_zeroed_slice_box(lines).map(Self).map_err(|()| Error::OutOfMemory { bytes })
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

/// Sizes keep three significant bits, which wastes at most a quarter and makes few size classes.
fn dropped_bits(lines: usize) -> u32 {
    lines.max(4).ilog2() - 2
}

fn round_up(lines: usize) -> usize {
    lines.max(1).next_multiple_of(1 << dropped_bits(lines))
}

/// Each thread keeps a few small blocks of each size. The rest go to a shared store, so a block
/// that one thread allocates and another frees, as gradients are, finds its way back.
#[cfg(feature = "std")]
mod pool {
    use core::cell::RefCell;
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use super::{Block, dropped_bits};

    const LOCAL_BLOCKS_PER_CLASS: usize = 16;
    /// 512 KiB.
    const LARGEST_LOCAL_LINES: usize = 1 << 13;
    /// 256 MiB.
    const MOST_SHARED_LINES: usize = 1 << 22;

    struct FreeLists {
        classes: Vec<Vec<Block>>,
        lines: usize,
    }

    impl FreeLists {
        const EMPTY: Self = Self { classes: Vec::new(), lines: 0 };

        fn class(&mut self, lines: usize) -> &mut Vec<Block> {
            let shift = dropped_bits(lines) as usize;
            let class = 4 * shift + (lines >> shift);
            if self.classes.len() <= class {
                self.classes.resize_with(class + 1, Vec::new);
            }
            &mut self.classes[class]
        }

        fn pop(&mut self, lines: usize) -> Option<Block> {
            let block = self.class(lines).pop()?;
            self.lines -= lines;
            Some(block)
        }

        fn push(&mut self, block: Block) {
            self.lines += block.len();
            self.class(block.len()).push(block);
        }
    }

    thread_local!(static LOCAL: RefCell<FreeLists> = const { RefCell::new(FreeLists::EMPTY) });

    fn shared() -> MutexGuard<'static, FreeLists> {
        static SHARED: Mutex<FreeLists> = Mutex::new(FreeLists::EMPTY);
        SHARED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(lines: usize) -> Option<Block> {
        let local = LOCAL.try_with(|local| local.borrow_mut().pop(lines));
        local.ok().flatten().or_else(|| shared().pop(lines))
    }

    pub fn give(block: Block) {
        let lines = block.len();
        // While a thread exits its lists may be gone, and then the block is simply freed.
        let overflow = LOCAL.try_with(|local| {
            let mut local = local.borrow_mut();
            if lines > LARGEST_LOCAL_LINES || local.class(lines).len() >= LOCAL_BLOCKS_PER_CLASS {
                return Some(block);
            }
            local.push(block);
            None
        });
        if let Ok(Some(block)) = overflow {
            let mut shared = shared();
            if shared.lines + lines <= MOST_SHARED_LINES {
                shared.push(block);
            }
        }
    }
}
