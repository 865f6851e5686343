//! A `Vec` in recycled memory.

use core::alloc::Layout;
use core::ops::{Deref, DerefMut};
use core::{fmt, ptr::NonNull};

use allocator_api2::alloc::{AllocError, Allocator, Global};
use allocator_api2::vec::{IntoIter, Vec};

use super::{CACHE_LINE, Contents, Owner, give, take};

#[derive(Clone, Copy)]
pub(crate) struct Recycling(Owner);

// SAFETY: a block is at least as large and as aligned as was asked for, and nothing else uses it
// until it is given back. All values of the type share the same lists.
unsafe impl Allocator for Recycling {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if layout.align() > CACHE_LINE {
            return Global.allocate(layout);
        }
        let start = take(layout.size(), Contents::Objects).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller vouches that `allocate` gave it for this layout, by the same branch.
        unsafe {
            match layout.align() > CACHE_LINE {
                true => Global.deallocate(start, layout),
                false => give(start, layout.size(), Contents::Objects, self.0),
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct List<T>(Vec<T, Recycling>);

impl<T> List<T> {
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity_in(capacity, Recycling(Owner::current())))
    }
}

impl<T> Default for List<T> {
    #[inline]
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T, Recycling>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> FromIterator<T> for List<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        /// An iterator that may skip items is given room for this many at most.
        const GUESS: usize = 16;
        let items = items.into_iter();
        let (least, most) = items.size_hint();
        let mut list = Self::with_capacity(least.max(most.unwrap_or(0).min(GUESS)));
        items.for_each(|item| list.push(item));
        list
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = IntoIter<T, Recycling>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
