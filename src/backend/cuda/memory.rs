//! GPU memory, recycled so that a warm training loop never calls the driver for it.

use core::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Gpu;
use super::escape::escape;
use crate::error::Result;

/// Above this, sizes are rounded to the driver's own pages.
const LARGE: usize = 64 << 20;
const PAGE: usize = 2 << 20;

/// Spare blocks, by size. The lowest address is reused first, so the addresses that an update gets
/// depend on which blocks are in use, and not on the order in which the others were freed. That is
/// what makes one update's program equal the next one's.
pub(super) struct Allocator {
    spare: BTreeMap<usize, BinaryHeap<Reverse<u64>>>,
    /// Whether sizes are left as they are, so that a memory checker sees where each buffer ends.
    exact: bool,
}

impl Allocator {
    pub fn new(exact: bool) -> Self {
        Self { spare: BTreeMap::new(), exact }
    }

    /// Three significant bits waste at most a quarter, and make few sizes.
    pub fn size_for(&self, bytes: usize) -> usize {
        let step = match bytes {
            _ if self.exact => 1,
            LARGE.. => PAGE,
            _ => 1 << (bytes.max(1024).ilog2() - 2),
        };
        bytes.checked_next_multiple_of(step).unwrap_or(bytes)
    }

    pub fn reuse(&mut self, size: usize) -> Option<u64> {
        self.spare.get_mut(&size)?.pop().map(|lowest| lowest.0)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = u64> + use<> {
        core::mem::take(&mut self.spare).into_values().flatten().map(|address| address.0)
    }
}

/// At least the bytes that were asked for, which hold no particular value.
pub(crate) struct Memory {
    pub(super) gpu: &'static Gpu,
    /// Zero if there are no bytes.
    pub(super) address: u64,
    size: usize,
    /// If it holds u32s, none is larger than this.
    pub(super) largest: u32,
}

impl Memory {
    pub fn take(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let block = if bytes == 0 { Ok((0, 0)) } else { gpu.queue().allocate(bytes) };
        let (address, size) = block.map_err(escape)?;
        Ok(Self { gpu, address, size, largest: u32::MAX })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.size > 0 {
            self.gpu
                .queue()
                .allocator
                .spare
                .entry(self.size)
                .or_default()
                .push(Reverse(self.address));
        }
    }
}
