//! Spreads work over cores. Callers cut it so that no result depends on the number of parts.

use alloc::vec::Vec;
use core::ops::Range;

#[cfg(feature = "std")]
use super::pool;

/// A pass over fewer elements than this ends before a second thread could help.
const ELEMENTS_WORTH_SHARING: usize = 1 << 17;

/// The most threads that a device may use, counting the caller's. Zero is one for each core.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "std"), allow(dead_code))]
pub struct Threads(pub(crate) u16);

impl Threads {
    pub(crate) const ONE: Self = Self(1);

    /// How many could work now, which is one within a task.
    pub(super) fn available(self) -> usize {
        #[cfg(feature = "std")]
        return pool::available(self.0.into());
        #[cfg(not(feature = "std"))]
        1
    }

    /// `task(0)`, `task(1)`, ... on whichever threads are free, with the results in that order.
    pub(crate) fn map<R: Send>(self, count: usize, task: impl Fn(usize) -> R + Sync) -> Vec<R> {
        #[cfg(feature = "std")]
        if count > 1 && self.available() > 1 {
            return pool::map(self.available(), count, task);
        }
        (0..count).map(task).collect()
    }

    /// `task` on each part, with the results in no particular order.
    pub(super) fn each<Part: Send, R: Send>(
        self,
        parts: impl ExactSizeIterator<Item = Part> + Send,
        task: impl Fn(Part) -> R + Sync,
    ) -> Vec<R> {
        #[cfg(feature = "std")]
        {
            let (count, parts) = (parts.len(), std::sync::Mutex::new(parts));
            let next = || parts.lock().ok().and_then(|mut parts| parts.next());
            self.map(count, |_| task(next().expect("there is a part for each task")))
        }
        #[cfg(not(feature = "std"))]
        parts.map(task).collect()
    }

    /// The length of each thread's share of `len` elements, in whole `unit`s, if sharing pays.
    #[inline]
    pub(super) fn share(self, len: usize, unit: usize) -> Option<usize> {
        if len < ELEMENTS_WORTH_SHARING {
            return None;
        }
        Some(len.div_ceil(self.available()).next_multiple_of(unit)).filter(|&share| share < len)
    }

    /// `work` on runs of whole `unit`s that make up `out`, each with its range.
    #[inline]
    pub(super) fn split<T: Send>(self, out: &mut [T], unit: usize, work: &Work<'_, T>) {
        match self.share(out.len(), unit) {
            None => work(0..out.len(), out),
            Some(share) => self.in_shares(out, share, work),
        }
    }

    fn in_shares<T: Send>(self, out: &mut [T], share: usize, work: &Work<'_, T>) {
        self.each(out.chunks_mut(share).enumerate(), |(index, part)| {
            work(index * share..index * share + part.len(), part);
        });
    }
}

type Work<'a, T> = dyn Fn(Range<usize>, &mut [T]) + Sync + 'a;
