//! An `Arc` in recycled memory, without weak references.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};
use core::{alloc::Layout, marker::PhantomData, mem::ManuallyDrop, ops::Deref, ptr::NonNull};

use super::{CACHE_LINE, Contents, Owner, give, take};

pub(crate) struct Shared<T>(NonNull<Counted<T>>, PhantomData<Counted<T>>);

#[repr(C)]
struct Counted<T> {
    handles: AtomicUsize,
    owner: Owner,
    value: T,
}

// SAFETY: as for `Arc`: any thread with a handle may read the value, or be the one to drop it.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above, since a reference to a handle can be cloned.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Unpin for Shared<T> {}

impl<T> Shared<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        const { assert!(align_of::<Counted<T>>() <= CACHE_LINE) };
        let Some(start) = take(size_of::<Counted<T>>(), Contents::Objects) else {
            alloc::alloc::handle_alloc_error(Layout::new::<Counted<T>>())
        };
        let (start, owner) = (start.cast::<Counted<T>>(), Owner::current());
        // SAFETY: the block is large and aligned enough, and nothing else points into it.
        unsafe { start.write(Counted { handles: AtomicUsize::new(1), owner, value }) };
        Self(start, PhantomData)
    }

    #[inline]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: it lives as long as any handle, and is written only through the only one.
        unsafe { self.0.as_ref() }
    }

    /// Whether this is the only handle.
    #[inline]
    pub fn is_unique(this: &Self) -> bool {
        this.counted().handles.load(Acquire) == 1
    }

    #[inline]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        if !Self::is_unique(this) {
            return None;
        }
        // SAFETY: there is no other handle, and none can be made while this one is borrowed.
        Some(unsafe { &mut this.0.as_mut().value })
    }

    /// The value, if this was the last handle.
    pub fn into_inner(this: Self) -> Option<T> {
        let mut this = ManuallyDrop::new(this);
        // SAFETY: the last handle owns the value, which is moved out once before its block is freed.
        this.release().then(|| unsafe {
            let value = (&raw const (*this.0.as_ptr()).value).read();
            this.free();
            value
        })
    }

    /// Gives up this handle's count, and returns whether it was the last.
    #[inline]
    fn release(&self) -> bool {
        if Self::is_unique(self) {
            return true;
        }
        // SAFETY: it lives until this subtraction. Only the count is borrowed, since another thread
        // may free the rest right after.
        let is_last = unsafe { &(*self.0.as_ptr()).handles }.fetch_sub(1, Release) == 1;
        fence(Acquire);
        is_last
    }

    /// # Safety
    ///
    /// This must be the last handle, its value must be gone, and it must not be used again.
    #[inline]
    unsafe fn free(&mut self) {
        // SAFETY: `new` took the block with these arguments; the caller vouches for the rest.
        unsafe {
            let owner = (*self.0.as_ptr()).owner;
            give(self.0.cast(), size_of::<Counted<T>>(), Contents::Objects, owner);
        }
    }

    #[inline(never)]
    unsafe fn drop_last(&mut self) {
        // SAFETY: the caller vouches that this is the last handle, which is not used again.
        unsafe {
            (&raw mut (*self.0.as_ptr()).value).drop_in_place();
            self.free();
        }
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        let before = self.counted().handles.fetch_add(1, Relaxed);
        // Only leaked handles could count this far.
        if before > isize::MAX as usize {
            self.counted().handles.fetch_sub(1, Relaxed);
            panic!("a tensor has too many handles");
        }
        Self(self.0, PhantomData)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        if self.release() {
            // SAFETY: this was the last handle, and it is being dropped.
            unsafe { self.drop_last() };
        }
    }
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn the_value_is_dropped_once_by_whichever_thread_is_last() {
        let witness = Arc::new(());
        for _ in 0..200 {
            let mut first = Shared::new(witness.clone());
            let second = first.clone();
            assert!(Shared::get_mut(&mut first).is_none());
            let other = std::thread::spawn(move || Shared::into_inner(second).is_some());
            let taken = [Shared::into_inner(first).is_some(), other.join().unwrap()];
            assert!(taken[0] != taken[1]);
            drop(Shared::new(witness.clone()).clone());
        }
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}
