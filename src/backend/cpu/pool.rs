//! A thread pool for tasks that take tens of microseconds.
//!
//! Waking a parked thread costs about as much as a task, so threads wait by spinning, but only
//! briefly. Tasks are claimed rather than assigned, and the caller claims too, so on a busy
//! machine it does the work itself instead of waiting for a helper that is not being scheduled.
//!
//! Each calling thread has its own helpers, which end with it.

use core::cell::{Cell, RefCell};
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use core::time::Duration;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

use super::denormals;

const HELPER_YIELDS_AFTER: Duration = Duration::from_micros(2);
const HELPER_PARKS_AFTER: Duration = Duration::from_micros(200);
/// The caller never yields: beside other busy processes, that gives away its whole time slice.
const CALLER_PARKS_AFTER: Duration = Duration::from_micros(50);

thread_local! {
    static POOL: RefCell<ThreadPool> = RefCell::default();
    /// Set in helpers, and in a caller for the length of its job.
    static WITHIN_TASK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct ThreadPool {
    queue: Arc<JobQueue>,
    /// Started as they are needed.
    helpers: Vec<Thread>,
}

/// Holds one job at a time, which the caller posts for the helpers.
#[derive(Default)]
#[repr(align(128))]
struct JobQueue {
    /// Points to a live job for as long as any of its tasks is unfinished.
    job: AtomicPtr<Job<'static>>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    closed: AtomicBool,
}

struct Job<'a> {
    /// Never unwinds.
    task: &'a (dyn Fn(usize) + Sync),
    caller: Thread,
    flushes_denormals: bool,
}

/// `limit`, or the number of cores if that is zero. Work within a task is not shared again.
pub(super) fn available(limit: usize) -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    match limit {
        _ if WITHIN_TASK.get() => 1,
        0 => *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZeroUsize::get)),
        _ => limit,
    }
}

/// A task's panic is raised again in the caller, once all tasks have ended.
pub(super) fn map<R: Send>(
    threads: usize,
    count: usize,
    task: impl Fn(usize) -> R + Sync,
) -> Vec<R> {
    let slots: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    run(threads.min(count) - 1, count, &|index| {
        let outcome = catch_unwind(AssertUnwindSafe(|| task(index)));
        *slots[index].lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
    });
    let outcomes = slots.into_iter().map(|slot| slot.into_inner().ok().flatten());
    outcomes
        .map(|outcome| {
            outcome.expect("every task ran").unwrap_or_else(|panic| resume_unwind(panic))
        })
        .collect()
}

fn run(helpers: usize, count: usize, task: &(dyn Fn(usize) + Sync)) {
    WITHIN_TASK.set(true);
    // While a thread exits its pool may be gone.
    if POOL.try_with(|pool| pool.borrow_mut().run(helpers, count, task)).is_err() {
        (0..count).for_each(task);
    }
    WITHIN_TASK.set(false);
}

impl ThreadPool {
    /// If the system refuses a thread, the others do its share and the results are the same.
    fn spawn_helpers(&mut self, wanted: usize) {
        while self.helpers.len() < wanted {
            let queue = Arc::clone(&self.queue);
            match thread::Builder::new().name("compute".into()).spawn(move || queue.serve()) {
                Ok(handle) => self.helpers.push(handle.thread().clone()),
                Err(_) => return,
            }
        }
    }

    fn run(&mut self, helpers: usize, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.spawn_helpers(helpers);
        let queue = &*self.queue;
        let job =
            Job { task, caller: thread::current(), flushes_denormals: denormals::is_flushing() };
        queue.job.store(core::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        queue.unfinished.store(count, Relaxed);
        queue.unclaimed.store(count, Release);
        self.helpers.iter().take(helpers).for_each(Thread::unpark);

        while let Some(index) = queue.claim() {
            task(index);
            queue.unfinished.fetch_sub(1, Release);
        }
        let waiting_since = Instant::now();
        while queue.unfinished.load(Acquire) > 0 {
            if waiting_since.elapsed() < CALLER_PARKS_AFTER {
                core::hint::spin_loop();
            } else {
                thread::park();
            }
        }
    }
}

impl JobQueue {
    fn claim(&self) -> Option<usize> {
        let before = self.unclaimed.fetch_update(Acquire, Relaxed, |left| left.checked_sub(1));
        before.ok().map(|left| left - 1)
    }

    fn serve(&self) {
        WITHIN_TASK.set(true);
        let mut idle_since = Instant::now();
        while !self.closed.load(Relaxed) {
            if let Some(index) = self.claim() {
                // SAFETY: the claim synchronises with the posting of this job, and `run` keeps the
                // job and its task alive until `unfinished` is zero. That cannot happen before the
                // subtraction below, after which the reference is not used.
                let job = unsafe { &*self.job.load(Relaxed) };
                denormals::set_flushing(job.flushes_denormals);
                (job.task)(index);
                let caller = job.caller.clone();
                if self.unfinished.fetch_sub(1, AcqRel) == 1 {
                    caller.unpark();
                }
                idle_since = Instant::now();
                continue;
            }
            match idle_since.elapsed() {
                idle if idle < HELPER_YIELDS_AFTER => core::hint::spin_loop(),
                idle if idle < HELPER_PARKS_AFTER => thread::yield_now(),
                _ => {
                    thread::park();
                    idle_since = Instant::now();
                }
            }
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.queue.closed.store(true, Relaxed);
        self.helpers.iter().for_each(Thread::unpark);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::super::Threads;
    use super::*;

    #[test]
    fn helpers_follow_the_callers_treatment_of_subnormals() {
        let both_running = Barrier::new(2);
        let halve =
            |_| (both_running.wait(), core::hint::black_box(f32::MIN_POSITIVE) / 2.0).1.to_bits();
        denormals::set_flushing(true);
        assert_eq!(Threads(2).map(2, halve), [0; 2]);
        denormals::keep_denormals();
        assert_eq!(Threads(2).map(2, halve), [1 << 22; 2]);
    }

    #[test]
    fn results_come_in_task_order_job_after_job() {
        let pool = Threads(4);
        for job in 0..3000 {
            let expected: Vec<_> = (0..job % 9).map(|index| job * index).collect();
            assert_eq!(pool.map(job % 9, |index| job * index), expected);
        }
    }

    #[test]
    fn tasks_run_at_the_same_time_even_after_the_helpers_have_parked() {
        let (pool, all_running) = (Threads(3), Barrier::new(3));
        for _ in 0..3 {
            let leaders = pool.map(3, |_| all_running.wait().is_leader());
            assert_eq!(leaders.iter().filter(|&&leader| leader).count(), 1);
            thread::sleep(HELPER_PARKS_AFTER * 10);
        }
    }

    #[test]
    fn a_task_may_use_the_pool_itself() {
        let pool = Threads(2);
        assert_eq!(pool.map(2, |i| pool.map(2, |j| 10 * i + j)), [[0, 1], [10, 11]]);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
        let pool = Threads(2);
        let panic = catch_unwind(AssertUnwindSafe(|| pool.map(4, |i| assert!(i != 2, "task two"))));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"task two"));
        let both_running = Barrier::new(2);
        assert_eq!(pool.map(2, |i| (both_running.wait(), i).1), [0, 1]);
    }
}
