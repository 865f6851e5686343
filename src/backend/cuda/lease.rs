//! Gives threads that train side by side a queue each, so that their programs do not interleave.

use core::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The number of the queue that all threads share.
const SHARED: usize = 0;

thread_local!(static CURRENT: Cell<usize> = const { Cell::new(SHARED) });

/// The number of the queue that this thread opens on any GPU.
pub(super) fn current() -> usize {
    CURRENT.get()
}

fn leased() -> MutexGuard<'static, BTreeSet<usize>> {
    static LEASED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    LEASED.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Lease {
    outer: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        leased().remove(&CURRENT.replace(self.outer));
    }
}

/// The lowest free number is taken, so there are no more queues than there were leases at once.
pub(crate) fn with_own_queue<R>(work: impl FnOnce() -> R) -> R {
    let (mut leased, mut number) = (leased(), SHARED + 1);
    while !leased.insert(number) {
        number += 1;
    }
    drop(leased);
    let _lease = Lease { outer: CURRENT.replace(number) };
    work()
}
