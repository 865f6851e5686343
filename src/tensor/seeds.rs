//! The seeds of a device's random tensors. Each piece of a batch has a stream of its own, keyed by
//! its index, so that what it draws does not depend on the order in which threads run.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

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

    /// For a batch of `count` pieces. `cuts_rows` says whether they are parts of its rows.
    pub fn streams(&self, count: usize, cuts_rows: bool) -> Streams<'_> {
        // Pieces within a piece run in order on its thread, and go on with its streams.
        #[cfg(feature = "std")]
        let count = if piece::is_running() { 1 } else { count };
        Streams { seeds: self, are_apart: count > 1, cuts_rows, used: Default::default() }
    }
}

/// The streams of a batch's pieces. When it is dropped, a counter that any of them drew from moves
/// on by one.
pub(crate) struct Streams<'a> {
    #[cfg_attr(feature = "std", allow(dead_code))]
    seeds: &'a Seeds,
    are_apart: bool,
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    cuts_rows: bool,
    #[cfg(feature = "std")]
    used: piece::Used,
    #[cfg(not(feature = "std"))]
    used: AtomicU64,
}

impl Streams<'_> {
    #[cfg(feature = "std")]
    pub fn run<R>(&self, index: usize, work: impl FnOnce() -> R) -> R {
        let _cut = piece::Cut::begin(self.cuts_rows);
        if self.are_apart { piece::run(index, &self.used, work) } else { work() }
    }

    /// With one thread, the counter itself can stand in for each piece's stream.
    #[cfg(not(feature = "std"))]
    pub fn run<R>(&self, index: usize, work: impl FnOnce() -> R) -> R {
        if !self.are_apart {
            return work();
        }
        let start = self.seeds.position();
        let first = first_seed(start, index);
        self.seeds.set_position(first);
        let result = work();
        self.used.fetch_or((self.seeds.position() != first).into(), Relaxed);
        self.seeds.set_position(start);
        result
    }
}

impl Drop for Streams<'_> {
    fn drop(&mut self) {
        #[cfg(feature = "std")]
        self.used.advance();
        #[cfg(not(feature = "std"))]
        self.seeds.0.fetch_add(*self.used.get_mut(), Relaxed);
    }
}

/// Whether this thread is working on only some rows of a batch. Without `std` it cannot tell.
pub(crate) fn is_within_piece() -> bool {
    #[cfg(feature = "std")]
    return piece::HAS_SOME_ROWS.get();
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
    use core::cell::{Cell, RefCell};
    use std::sync::{Mutex, PoisonError};

    use super::*;
    use crate::pooled::List;

    struct Piece {
        index: usize,
        /// The next seed for each counter that it has drawn from, or `None` for one that it made.
        streams: List<(Seeds, Option<u64>)>,
    }

    thread_local! {
        static RUNNING: RefCell<Option<Piece>> = const { RefCell::new(None) };
        pub static HAS_SOME_ROWS: Cell<bool> = const { Cell::new(false) };
    }

    /// Restores [`HAS_SOME_ROWS`] when it is dropped.
    pub struct Cut(bool);

    impl Cut {
        pub fn begin(cuts_rows: bool) -> Self {
            Self(HAS_SOME_ROWS.replace(cuts_rows || HAS_SOME_ROWS.get()))
        }
    }

    impl Drop for Cut {
        fn drop(&mut self) {
            HAS_SOME_ROWS.set(self.0);
        }
    }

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

        let _ = RUNNING
            .try_with(|piece| piece.replace(Some(Piece { index, streams: List::default() })));
        let _end = End(used);
        work()
    }

    /// The counters that the pieces of one batch drew from.
    #[derive(Default)]
    pub struct Used(Mutex<List<Seeds>>);

    impl Used {
        fn add(&self, seeds: Seeds) {
            let mut used = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if !used.iter().any(|known| Arc::ptr_eq(&known.0, &seeds.0)) {
                used.push(seeds);
            }
        }

        pub fn advance(&mut self) {
            for seeds in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).iter() {
                seeds.next();
            }
        }
    }
}
