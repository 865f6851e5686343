//! Spreads work over cores. Callers cut it so that no result depends on the number of parts.

use core::ops::Range;

#[cfg(feature = "std")]
use super::pool;
use crate::error::Result;
use crate::pooled::List;

/// A pass over fewer elements than this ends before a second thread could help.
const ELEMENTS_WORTH_SHARING: usize = 1 << 17;

/// The most threads that a device may use, counting the caller's. Zero is one for each core.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "std"), allow(dead_code))]
pub struct Threads(pub(crate) u16);

impl Threads {
    pub(crate) const ONE: Self = Self(1);

    /// How many could work now, which is one within a task.
    #[inline]
    pub(crate) fn available(self) -> usize {
        #[cfg(feature = "std")]
        return pool::available(self.0.into()).min(u16::MAX.into());
        #[cfg(not(feature = "std"))]
        1
    }

    /// The index of the thread that the running task was given to, or 0 outside a task. Another
    /// thread may be standing in for it.
    #[inline]
    pub(crate) fn home() -> u16 {
        #[cfg(feature = "std")]
        return pool::home();
        #[cfg(not(feature = "std"))]
        0
    }

    /// `task(0)`, `task(1)`, ..., as [`Self::each`] runs them.
    pub(crate) fn map<R: Send>(self, count: usize, task: impl Fn(usize) -> R + Sync) -> List<R> {
        self.each(0..count, task)
    }

    /// `task` on each part, with the results in the same order. Each thread is home to an equal run.
    pub(crate) fn each<Part: Send, R: Send>(
        self,
        parts: impl ExactSizeIterator<Item = Part>,
        task: impl Fn(Part) -> R + Sync,
    ) -> List<R> {
        let (count, threads) = (parts.len(), self.available().min(parts.len()));
        self.each_at(
            parts.enumerate().map(|(at, part)| ((at * threads / count) as u16, part)),
            task,
        )
    }

    /// `task` on each part, given with its home. The homes must not descend.
    pub(crate) fn each_at<Part: Send, R: Send>(
        self,
        parts: impl ExactSizeIterator<Item = (u16, Part)>,
        task: impl Fn(Part) -> R + Sync,
    ) -> List<R> {
        #[cfg(feature = "std")]
        if parts.len() > 1 && self.available() > 1 {
            return pool::each(parts, task);
        }
        parts.map(|(_, part)| task(part)).collect()
    }

    /// `work` on each item, on the item's home thread. They must be sorted by that.
    pub(crate) fn at_homes<T: Send>(
        self,
        items: &mut [T],
        home: impl Fn(&T) -> u16,
        work: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        if items.first().map(&home) == items.last().map(&home) {
            return items.iter_mut().try_for_each(work);
        }
        let groups = items.chunk_by_mut(|a, b| home(a) == home(b));
        let groups: List<_> = groups.map(|group| (home(&group[0]), group)).collect();
        let each = move |group: &mut [T]| group.iter_mut().try_for_each(&work);
        self.each_at(groups.into_iter(), each).into_iter().collect()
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
