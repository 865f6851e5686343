//! The seeds of a device's random tensors. Each piece of a batch has a stream of its own, keyed by
//! its index, so that what it draws does not depend on the order in which threads run.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::backend::cpu::Threads;

/// Counts up by one for each random tensor. Clones share the counter.
#[derive(Clone)]
pub(crate) struct Seeds(Arc<AtomicU64>);

impl Seeds {
    pub fn new(seed: u64) -> Self {
        // Scrambled, so that the sequences of neighbouring seeds do not overlap.
        let seeds = Self(Arc::new(AtomicU64::new(scramble(seed))));
        #[cfg(feature = "std")]
        piece::adopt(&seeds);
        seeds
    }

    pub fn next(&self) -> u64 {
        #[cfg(feature = "std")]
        if let Some(seed) = piece::next(self) {
            return seed;
        }
        self.0.fetch_add(1, Relaxed)
    }

    pub fn position(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set_position(&self, position: u64) {
        self.0.store(position, Relaxed);
    }

    /// `work` for each of `count` pieces. A counter that any of them drew from then moves on by one.
    #[cfg(feature = "std")]
    pub fn map_pieces<R: Send>(
        &self,
        threads: Threads,
        count: usize,
        work: impl Fn(usize) -> R + Sync,
    ) -> Vec<R> {
        // Pieces within a piece run in order on its thread, and go on with its streams.
        if count < 2 || is_within_piece() {
            return (0..count).map(work).collect();
        }
        let used = piece::Used::default();
        let results = threads.map(count, |index| piece::run(index, &used, || work(index)));
        used.advance();
        results
    }

    /// With one thread, the counter itself can stand in for each piece's stream.
    #[cfg(not(feature = "std"))]
    pub fn map_pieces<R: Send>(
        &self,
        threads: Threads,
        count: usize,
        work: impl Fn(usize) -> R + Sync,
    ) -> Vec<R> {
        if count < 2 {
            return (0..count).map(work).collect();
        }
        let (start, has_drawn) = (self.position(), AtomicU64::new(0));
        let results = threads.map(count, |index| {
            let first = first_seed(start, index);
            self.set_position(first);
            let result = work(index);
            has_drawn.fetch_or((self.position() != first).into(), Relaxed);
            result
        });
        self.set_position(start.wrapping_add(has_drawn.into_inner()));
        results
    }
}

/// Whether this thread is running one of several pieces of a batch. Without `std` it cannot tell.
pub(crate) fn is_within_piece() -> bool {
    #[cfg(feature = "std")]
    return piece::is_running();
    #[cfg(not(feature = "std"))]
    false
}

fn scramble(seed: u64) -> u64 {
    Xoshiro256PlusPlus::seed_from_u64(seed).next_u64()
}

/// Where a piece's stream begins, for a counter that stands at `position`.
fn first_seed(position: u64, piece: usize) -> u64 {
    scramble(scramble(position).wrapping_add(piece as u64))
}

#[cfg(feature = "std")]
mod piece {
    use core::cell::RefCell;
    use std::sync::{Mutex, PoisonError};

    use super::*;

    struct Piece {
        index: usize,
        /// The next seed for each counter that it has drawn from, or `None` for one that it made.
        streams: Vec<(Seeds, Option<u64>)>,
    }

    thread_local!(static RUNNING: RefCell<Option<Piece>> = const { RefCell::new(None) });

    /// `None` outside a piece, as on a thread that is exiting.
    fn with_piece<R>(action: impl FnOnce(&mut Piece) -> R) -> Option<R> {
        RUNNING.try_with(|piece| piece.borrow_mut().as_mut().map(action)).ok().flatten()
    }

    pub fn is_running() -> bool {
        with_piece(|_| ()).is_some()
    }

    /// A device that a piece makes is not shared, and draws as it would anywhere.
    pub fn adopt(seeds: &Seeds) {
        with_piece(|piece| piece.streams.push((seeds.clone(), None)));
    }

    pub fn next(seeds: &Seeds) -> Option<u64> {
        with_piece(|Piece { index, streams }| {
            let found = streams.iter().position(|(own, _)| Arc::ptr_eq(&own.0, &seeds.0));
            let found = found.unwrap_or_else(|| {
                streams.push((seeds.clone(), Some(first_seed(seeds.position(), *index))));
                streams.len() - 1
            });
            let next = streams[found].1.as_mut()?;
            Some(core::mem::replace(next, next.wrapping_add(1)))
        })?
    }

    pub fn run<R>(index: usize, used: &Used, work: impl FnOnce() -> R) -> R {
        /// Ends the piece, also if `work` panics.
        struct End<'a>(&'a Used);

        impl Drop for End<'_> {
            fn drop(&mut self) {
                let piece = RUNNING.try_with(RefCell::take).ok().flatten();
                let streams = piece.into_iter().flat_map(|piece| piece.streams);
                streams.filter(|(_, next)| next.is_some()).for_each(|(seeds, _)| self.0.add(seeds));
            }
        }

        let _ = RUNNING.try_with(|piece| piece.replace(Some(Piece { index, streams: Vec::new() })));
        let _end = End(used);
        work()
    }

    /// The counters that the pieces of one batch drew from.
    #[derive(Default)]
    pub struct Used(Mutex<Vec<Seeds>>);

    impl Used {
        fn add(&self, seeds: Seeds) {
            let mut used = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if !used.iter().any(|known| Arc::ptr_eq(&known.0, &seeds.0)) {
                used.push(seeds);
            }
        }

        pub fn advance(self) {
            for seeds in self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
                seeds.next();
            }
        }
    }
}
