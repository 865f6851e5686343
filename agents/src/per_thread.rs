//! Scratch space for the pieces of a batch.

use std::sync::{Mutex, MutexGuard, PoisonError};

use thorndike_engine::prelude::*;

/// More threads than this share their values.
const THREADS: usize = 64;

/// A value for each compute thread, which stays in that core's cache.
pub(crate) struct PerThread<T>(Box<[Padded<T>]>);

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(Mutex<T>);

impl<T: Default> Default for PerThread<T> {
    fn default() -> Self {
        Self((0..THREADS).map(|_| Padded::default()).collect())
    }
}

impl<T> PerThread<T> {
    #[inline]
    pub fn own(&self, device: &AnyDevice) -> MutexGuard<'_, T> {
        self.0[device.thread_index() % THREADS].0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
