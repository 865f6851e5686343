//! A thread pool for tasks that take tens of microseconds.
//!
//! Each task has a home thread, so that what it worked on last time is still in that core's cache.
//! A thread runs its own tasks first, and then any that nobody has begun. So on a busy machine the
//! caller does the work itself, instead of waiting for a helper that is not being scheduled.
//!
//! Waking a parked thread costs about as much as a task, so threads wait by spinning, but only
//! briefly. Each calling thread has its own helpers, which end with it.

use core::cell::{Cell, RefCell};
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
use core::time::Duration;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

use super::denormals;
use crate::pooled::List;

const HELPER_YIELDS_AFTER: Duration = Duration::from_micros(2);
const HELPER_PARKS_AFTER: Duration = Duration::from_micros(200);
/// The caller never yields: beside other busy processes, that gives away its whole time slice.
const CALLER_PARKS_AFTER: Duration = Duration::from_micros(50);

thread_local! {
    static POOL: RefCell<ThreadPool> = RefCell::default();
    /// The home of the task that is running, if one is.
    static HOME: Cell<Option<u16>> = const { Cell::new(None) };
    static TIME_IN_JOBS: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How long this thread has spent on work that it shared with others, its waits included. The rest
/// of its time is serial, and more cores cannot shorten it.
pub fn time_in_parallel() -> Duration {
    TIME_IN_JOBS.get()
}

#[derive(Default)]
struct ThreadPool {
    /// The caller's is the first. The others are added, with their helpers, as they are needed.
    queues: Vec<Arc<Queue>>,
    /// `None` for the caller, and where the system refused a thread.
    helpers: Vec<Option<Thread>>,
}

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const RUNNING: u8 = 2;
const CLOSED: u8 = 3;

/// One thread's tasks of the current job.
#[derive(Default)]
#[repr(align(128))]
struct Queue {
    /// Only the helper moves it to `RUNNING` and on from there.
    state: AtomicU8,
    /// Points to a live job from `POSTED` until the state is `IDLE` again.
    job: AtomicPtr<Job<'static>>,
    next: AtomicUsize,
    end: AtomicUsize,
}

struct Job<'a> {
    /// Never unwinds.
    task: &'a (dyn Fn(usize) + Sync),
    /// Those that a helper may take from. There are none if each has a single task.
    queues: &'a [Arc<Queue>],
    flushes_denormals: bool,
}

/// `limit`, or the number of cores if that is zero. Work within a task is not shared again.
#[inline]
pub(super) fn available(limit: usize) -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    match limit {
        _ if HOME.get().is_some() => 1,
        0 => *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZeroUsize::get)),
        _ => limit,
    }
}

#[inline]
pub(super) fn home() -> u16 {
    HOME.get().unwrap_or(0)
}

/// `task` on each part, given with its home. The homes must not descend. A task's panic is raised
/// again in the caller, once all tasks have ended.
pub(super) fn each<Part: Send, R: Send>(
    parts: impl Iterator<Item = (u16, Part)>,
    task: impl Fn(Part) -> R + Sync,
) -> List<R> {
    #[repr(align(64))]
    struct Slot<Part, R>(Mutex<Stage<Part, R>>);

    enum Stage<Part, R> {
        Waiting(Part),
        Running,
        Ended(thread::Result<R>),
    }

    let mut homes = List::default();
    let slot = |(home, part)| {
        homes.push(home);
        Slot(Mutex::new(Stage::Waiting(part)))
    };
    let slots: List<_> = parts.map(slot).collect();
    let shared = &slots[..];
    run(&homes, &move |index| {
        let mut stage = shared[index].0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Stage::Waiting(part) = core::mem::replace(&mut *stage, Stage::Running) {
            *stage = Stage::Ended(catch_unwind(AssertUnwindSafe(|| task(part))));
        }
    });
    let result = |slot: Slot<_, _>| match slot.0.into_inner() {
        Ok(Stage::Ended(outcome)) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
        _ => unreachable!("every task ran"),
    };
    slots.into_iter().map(result).collect()
}

fn run(homes: &[u16], task: &(dyn Fn(usize) + Sync)) {
    // While a thread exits its pool may be gone.
    if POOL.try_with(|pool| pool.borrow_mut().run(homes, task)).is_err() {
        HOME.set(Some(0));
        (0..homes.len()).for_each(task);
    }
    HOME.set(None);
}

impl ThreadPool {
    /// If the system refuses a thread, the others do its share and the results are the same.
    #[cold]
    fn add_queue(&mut self) {
        let (queue, home) = (Arc::<Queue>::default(), self.queues.len() as u16);
        let (own, caller) = (Arc::clone(&queue), thread::current());
        let spawn = || {
            thread::Builder::new().name("compute".into()).spawn(move || own.serve(home, &caller))
        };
        let handle = (home > 0).then(spawn).and_then(Result::ok);
        self.helpers.push(handle.map(|handle| handle.thread().clone()));
        self.queues.push(queue);
    }

    fn run(&mut self, homes: &[u16], task: &(dyn Fn(usize) + Sync)) {
        assert!(homes.is_sorted());
        let threads = homes.last().map_or(0, |&last| usize::from(last) + 1);
        while self.queues.len() < threads {
            self.add_queue();
        }
        let queues = &self.queues[..threads];
        let job = Job {
            task,
            queues: if homes.len() > threads { queues } else { &[] },
            flushes_denormals: denormals::is_flushing(),
        };
        // All ranges are set before any helper is told, since it may look at them all.
        let mut end = 0;
        for (home, queue) in (0..).zip(queues) {
            queue.next.store(end, Relaxed);
            end += homes[end..].iter().take_while(|&&other| other == home).count();
            queue.end.store(end, Relaxed);
        }
        for (queue, helper) in queues.iter().zip(&self.helpers) {
            if let Some(helper) = helper {
                queue.job.store(core::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
                queue.state.store(POSTED, Release);
                helper.unpark();
            }
        }

        let began = Instant::now();
        (0..).zip(queues).for_each(|(home, queue)| queue.drain(home, task));
        let mut waiting_since = None;
        for queue in queues {
            // A job that its helper has not taken up is withdrawn.
            while match queue.state.load(Acquire) {
                POSTED => queue.state.compare_exchange(POSTED, IDLE, Relaxed, Relaxed).is_err(),
                state => state == RUNNING,
            } {
                if waiting_since.get_or_insert_with(Instant::now).elapsed() < CALLER_PARKS_AFTER {
                    core::hint::spin_loop();
                } else {
                    thread::park();
                }
            }
        }
        TIME_IN_JOBS.set(TIME_IN_JOBS.get() + began.elapsed());
    }
}

impl Queue {
    /// Runs the tasks that nobody has begun.
    fn drain(&self, home: u16, task: &dyn Fn(usize)) {
        HOME.set(Some(home));
        let end = self.end.load(Relaxed);
        let claim = |next| (next < end).then_some(next + 1);
        while let Ok(index) = self.next.fetch_update(Relaxed, Relaxed, claim) {
            task(index);
        }
    }

    fn serve(&self, home: u16, caller: &Thread) {
        let mut idle_since = Instant::now();
        loop {
            match self.state.load(Relaxed) {
                CLOSED => return,
                POSTED
                    if self.state.compare_exchange(POSTED, RUNNING, Acquire, Relaxed).is_ok() =>
                {
                    // SAFETY: the exchange synchronises with the posting of this job, and `run`
                    // keeps the job and all that it refers to alive until the state is `IDLE`.
                    // The reference is not used after that.
                    let job = unsafe { &*self.job.load(Relaxed) };
                    denormals::set_flushing(job.flushes_denormals);
                    self.drain(home, job.task);
                    (0..).zip(job.queues).for_each(|(home, queue)| queue.drain(home, job.task));
                    self.state.store(IDLE, Release);
                    caller.unpark();
                    idle_since = Instant::now();
                }
                _ => match idle_since.elapsed() {
                    idle if idle < HELPER_YIELDS_AFTER => core::hint::spin_loop(),
                    idle if idle < HELPER_PARKS_AFTER => thread::yield_now(),
                    _ => {
                        thread::park();
                        idle_since = Instant::now();
                    }
                },
            }
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.queues.iter().for_each(|queue| queue.state.store(CLOSED, Relaxed));
        self.helpers.iter().flatten().for_each(Thread::unpark);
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
        assert_eq!(Threads(2).map(2, halve)[..], [0; 2]);
        denormals::keep_denormals();
        assert_eq!(Threads(2).map(2, halve)[..], [1 << 22; 2]);
    }

    #[test]
    fn results_come_in_task_order_job_after_job() {
        let pool = Threads(4);
        for job in 0..3000 {
            let expected: Vec<_> = (0..job % 9).map(|index| job * index).collect();
            assert_eq!(pool.map(job % 9, |index| job * index)[..], expected);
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
    fn a_task_knows_its_home_and_runs_there_when_that_thread_is_free() {
        let (pool, both_running) = (Threads(2), Barrier::new(2));
        assert_eq!(pool.map(6, |_| home())[..], [0, 0, 0, 1, 1, 1]);
        for _ in 0..100 {
            let threads = pool.map(2, |_| (both_running.wait(), thread::current().id()).1);
            assert!(threads[0] == thread::current().id() && threads[1] != threads[0]);
        }
    }

    #[test]
    fn a_task_may_use_the_pool_itself() {
        let pool = Threads(2);
        assert_eq!(
            pool.map(2, |i| Vec::from_iter(pool.map(2, |j| 10 * i + j)))[..],
            [[0, 1], [10, 11]]
        );
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
        let pool = Threads(2);
        let panic = catch_unwind(AssertUnwindSafe(|| pool.map(4, |i| assert!(i != 2, "task two"))));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"task two"));
        let both_running = Barrier::new(2);
        assert_eq!(pool.map(2, |i| (both_running.wait(), i).1)[..], [0, 1]);
    }
}
