//! A list of launches, as plain data that can be compared with an earlier one.

use core::ops::Range;

use super::blas::Gemm;
use crate::backend::Kind;

/// These two are those of kernels/common.cuh.
pub(super) const BLOCK: usize = 256;
pub(super) const SLOTS: usize = 16;
/// Enough to fill any GPU several times. A kernel's threads loop over whatever is left.
const MOST_BLOCKS: usize = 4096;

/// A family of kernels and a member: `("fill", Kind::U8)` is `fill_u8`.
pub(super) type Function = (&'static str, Kind);

/// The blocks for a kernel that takes `count` elements in turn.
pub(super) fn blocks(count: usize) -> u32 {
    count.div_ceil(BLOCK).min(MOST_BLOCKS) as u32
}

#[derive(Clone, PartialEq)]
pub(super) enum Launch {
    Kernel { function: Function, grid: [u32; 2], words: Range<usize> },
    Gemm(Gemm),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Program {
    /// The arguments of all the kernels. They come first, as the quickest way to tell two apart.
    pub words: Vec<u64>,
    pub launches: Vec<Launch>,
}

impl Program {
    pub fn clear(&mut self) {
        self.words.clear();
        self.launches.clear();
    }

    pub fn push(&mut self, function: Function, grid: [u32; 2], arguments: &[u64]) {
        let words = self.words.len()..self.words.len() + arguments.len();
        self.words.extend(arguments);
        self.launches.push(Launch::Kernel { function, grid, words });
    }

    /// For a kernel whose arguments are `shared` and then a table. A `slot` is a count of elements
    /// and then addresses. It joins the last launch if it can, which changes no result.
    pub fn push_slot(&mut self, function: Function, shared: &[u64], slot: &[u64]) {
        let blocks = blocks(slot[0] as usize);
        if let Some(Launch::Kernel { function: last, grid: [width, used], words }) =
            self.launches.last_mut()
            && *last == function
            && (*used as usize) < SLOTS
        {
            let (last_shared, table) = self.words[words.clone()].split_at_mut(shared.len());
            let (taken, free) = table.split_at_mut(*used as usize * slot.len());
            // Slots run at the same time, so they may share no buffer.
            if last_shared == shared && !slot[1..].iter().any(|address| taken.contains(address)) {
                free[..slot.len()].copy_from_slice(slot);
                (*width, *used) = (blocks.max(*width), *used + 1);
                return;
            }
        }
        let words = self.words.len()..self.words.len() + shared.len() + SLOTS * slot.len();
        self.words.extend(shared.iter().chain(slot));
        self.words.resize(words.end, 0);
        self.launches.push(Launch::Kernel { function, grid: [blocks, 1], words });
    }
}
