//! Which env a thread is busy with, so that an error, a panic or a hang names the right one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::{EnvError, Fault};

/// What the thread that steps some envs shares with those that wait for it. It fills a cache
/// line, so that workers share none.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Watchdog {
    env: AtomicUsize,
    step: AtomicU64,
    /// Counts the calls into envs.
    calls: AtomicU64,
    is_busy: AtomicBool,
    /// Whether the present call is a step or a reset. Making or saving an env may take any time.
    is_timed: AtomicBool,
    is_abandoned: AtomicBool,
}

impl Watchdog {
    pub fn env(&self) -> usize {
        self.env.load(Relaxed)
    }

    pub fn step(&self) -> u64 {
        self.step.load(Relaxed)
    }

    /// A call to this env begins, which `env_timeout` does not cover.
    #[inline]
    pub fn blame(&self, env: usize) {
        self.begin(env, false);
    }

    /// A step or a reset of this env begins.
    #[inline]
    pub fn time(&self, env: usize) {
        self.begin(env, true);
    }

    /// The call that is under way has moved on to this env, if it was at another.
    #[cfg(any(unix, windows))]
    pub fn follow(&self, env: usize) {
        if self.env() != env {
            self.begin(env, self.is_timed.load(Relaxed));
        }
    }

    #[inline]
    fn begin(&self, env: usize, is_timed: bool) {
        self.env.store(env, Relaxed);
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
        self.is_timed.store(is_timed, Relaxed);
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// The number of the call that is under way, if one is.
    pub fn call(&self) -> Option<u64> {
        self.is_busy.load(Relaxed).then(|| self.calls.load(Relaxed))
    }

    /// Likewise, if it is a step or a reset.
    pub fn timed_call(&self) -> Option<u64> {
        self.call().filter(|_| self.is_timed.load(Relaxed))
    }

    pub fn fault(&self, cause: impl Into<EnvError>) -> Fault {
        Fault::of_env(self.env(), self.step(), cause)
    }

    /// Runs calls into envs, and turns an error or a panic into a fault of the env that had it.
    #[inline]
    pub fn guard<R>(
        &self,
        step: u64,
        calls: impl FnOnce() -> Result<R, EnvError>,
    ) -> Result<R, Fault> {
        self.step.store(step, Relaxed);
        self.is_timed.store(false, Relaxed);
        self.is_busy.store(true, Relaxed);
        let result = catching_panics(calls).flatten();
        self.is_busy.store(false, Relaxed);
        result.map_err(|error| self.fault(error))
    }
}

/// The program's panic hook has shown the place, and any backtrace, by the time this returns.
#[inline(always)]
pub(crate) fn catching_panics<R>(call: impl FnOnce() -> R) -> Result<R, EnvError> {
    panic::catch_unwind(AssertUnwindSafe(call)).map_err(|panic| describe(&*panic))
}

#[cold]
fn describe(panic: &dyn std::any::Any) -> EnvError {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref().copied()).unwrap_or("no message");
    format!("it panicked: {text}").into()
}
