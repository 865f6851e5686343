//! Pinned host memory, through which all uploads and downloads pass.
//!
//! The uploads of a program are packed into one parcel, which is copied to the GPU's inbox ahead of
//! the program. A `deliver` kernel, at an upload's place in the program, takes it from there. Where
//! it goes is written in the parcel, so the program is the same when only that changes.
//!
//! A parcel is 64-bit words. It starts with the first and end word of each of `MOST_ROUNDS` rounds,
//! which are what one `deliver` hands out. A round is records of an address, a number of bytes, and
//! the bytes.

use core::ops::Range;
use core::ptr::null_mut;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream};

use super::driver::{Driver, call};
use super::program::{Launch, Program, blocks};
use crate::backend::Kind;
use crate::error::Result;

const PARCEL_WORDS: usize = 1 << 19;
const MOST_ROUNDS: usize = 64;
const MOST_RECORDS: usize = 32;
/// The bytes of one record, or of one download.
pub(super) const LARGEST_PART: usize = 8 * (PARCEL_WORDS - 2 * MOST_ROUNDS - 2);
/// How many programs the host may be ahead of the GPU.
const PARCELS: usize = 4;

/// It is never freed. The GPU reads and writes it too, so it is borrowed only between copies.
struct Pinned(*mut u64);

impl Pinned {
    fn new() -> Result<Self> {
        let mut words = null_mut();
        call!(cuMemHostAlloc(&mut words, 8 * PARCEL_WORDS, 0))?;
        // SAFETY: the driver has just given this many words, aligned to a page.
        unsafe { words.cast::<u64>().write_bytes(0, PARCEL_WORDS) };
        Ok(Self(words.cast()))
    }

    /// # Safety
    ///
    /// No copy to or from it is under way.
    unsafe fn words(&mut self) -> &mut [u64] {
        // SAFETY: `new` initialised them, and the caller vouches that the GPU leaves them alone.
        unsafe { core::slice::from_raw_parts_mut(self.0, PARCEL_WORDS) }
    }
}

pub(super) struct Uploads {
    /// Each with the event of its last copy. The first is being packed.
    parcels: Vec<(Pinned, CUevent)>,
    inbox: u64,
    used: usize,
    rounds: usize,
    /// The last round's place among the launches, and the memory that its records write.
    last_launch: usize,
    targets: Vec<Range<u64>>,
}

impl Uploads {
    pub fn new() -> Result<Self> {
        let parcel = |_| {
            let mut event = null_mut();
            call!(cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            Ok((Pinned::new()?, event))
        };
        Ok(Self {
            parcels: (0..PARCELS).map(parcel).collect::<Result<_>>()?,
            inbox: Driver::allocate(8 * PARCEL_WORDS)?,
            used: 2 * MOST_ROUNDS,
            rounds: 0,
            last_launch: 0,
            targets: Vec::new(),
        })
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.rounds < MOST_ROUNDS && self.used + 2 + bytes.div_ceil(8) <= PARCEL_WORDS
    }

    /// Adds an upload to the program, and returns its bytes to be filled in. There must be room.
    pub fn pack(&mut self, program: &mut Program, address: u64, bytes: usize) -> &mut [u8] {
        let target = address..address + bytes as u64;
        let joins = self.rounds > 0
            && self.last_launch + 1 == program.launches.len()
            && self.targets.len() < MOST_RECORDS
            && self
                .targets
                .iter()
                .all(|other| other.end <= target.start || target.end <= other.start);
        // SAFETY: `send` waited for this parcel's last copy.
        let words = unsafe { self.parcels[0].0.words() };
        if !joins {
            words[2 * self.rounds] = self.used as u64;
            self.last_launch = program.launches.len();
            program.push(("deliver", Kind::U8), [1, 1], &[self.inbox, self.rounds as u64]);
            self.rounds += 1;
            self.targets.clear();
        }
        self.targets.push(target);
        if let Launch::Kernel { grid: [width, _], .. } = &mut program.launches[self.last_launch] {
            // Coarse, so that uploads of about one size make one program.
            *width = blocks(bytes.div_ceil(16)).next_power_of_two().max(*width);
        }
        let record = self.used;
        self.used += 2 + bytes.div_ceil(8);
        (words[record], words[record + 1]) = (address, bytes as u64);
        words[2 * self.rounds - 1] = self.used as u64;
        &mut bytemuck::cast_slice_mut(&mut words[record + 2..])[..bytes]
    }

    /// Puts the parcel on the stream, and turns to the next.
    pub fn send(&mut self, stream: CUstream) -> Result<()> {
        if self.rounds == 0 {
            return Ok(());
        }
        let (parcel, copied) = &self.parcels[0];
        call!(cuMemcpyHtoDAsync_v2(self.inbox, parcel.0.cast(), 8 * self.used, stream))?;
        call!(cuEventRecord(*copied, stream))?;
        self.parcels.rotate_left(1);
        (self.used, self.rounds) = (2 * MOST_ROUNDS, 0);
        // An event that was never recorded counts as past.
        call!(cuEventSynchronize(self.parcels[0].1))
    }
}

pub(super) struct Downloads(Pinned);

impl Downloads {
    pub fn new() -> Result<Self> {
        Pinned::new().map(Self)
    }

    /// Shows `take` the bytes at each address, in order, and returns how often it had to wait.
    pub fn fetch(
        &mut self,
        sources: &[(u64, usize)],
        stream: CUstream,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        let (mut used, mut waits) = (0, 0);
        let mut left: usize = sources.iter().map(|source| source.1).sum();
        for &(mut address, mut bytes) in sources {
            while bytes > 0 {
                let part = bytes.min(LARGEST_PART - used);
                let to = self.0.0.wrapping_byte_add(used).cast();
                call!(cuMemcpyDtoHAsync_v2(to, address, part, stream))?;
                (address, bytes, used, left) =
                    (address + part as u64, bytes - part, used + part, left - part);
                if used == LARGEST_PART || left == 0 {
                    call!(cuStreamSynchronize(stream))?;
                    // SAFETY: the stream is idle.
                    take(&bytemuck::cast_slice(unsafe { self.0.words() })[..used]);
                    (used, waits) = (0, waits + 1);
                }
            }
        }
        Ok(waits)
    }
}
