//! Spreading work over threads.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::error::{Error, Result};

/// As much as a main thread has, so that what `train` can run, a sweep can.
const STACK_BYTES: usize = 8 << 20;

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Hands out `0..count` in order to `jobs` threads, until `is_over`. Results are in that order too.
pub(super) fn spread<R: Send>(
    count: usize,
    jobs: usize,
    is_over: impl Fn() -> bool + Sync,
    work: impl Fn(usize) -> R + Sync,
) -> Result<Vec<(usize, R)>> {
    let next = AtomicUsize::new(0);
    let take = || (!is_over()).then(|| next.fetch_add(1, Relaxed)).filter(|&index| index < count);
    let job = || std::iter::from_fn(take).map(|index| (index, work(index))).collect::<Vec<_>>();
    thread::scope(|scope| {
        let builder = || thread::Builder::new().name("sweep".into()).stack_size(STACK_BYTES);
        let threads = (0..jobs).map(|_| builder().spawn_scoped(scope, job));
        let threads = threads.collect::<Result<Vec<_>, _>>().map_err(|error| {
            next.store(count, Relaxed);
            Error::Failed(format!("cannot start {jobs} jobs: {error}"))
        })?;
        let joined =
            threads.into_iter().map(|thread| thread.join().expect("`work` catches panics"));
        let mut results: Vec<_> = joined.flatten().collect();
        results.sort_by_key(|result| result.0);
        Ok(results)
    })
}

/// A user's agent or layer that panics must not take the other runs with it.
pub(super) fn without_panic<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Failed(format!("it panicked: {text}")))
    })
}
