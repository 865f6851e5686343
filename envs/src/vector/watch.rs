//! Which env a chunk is busy with, so that an error, a panic or a hang is laid at the right door.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};

use super::Fault;
use crate::EnvError;

thread_local! {
    /// The watch of the chunk whose envs this thread is inside.
    static CURRENT: RefCell<Option<Arc<Watch>>> = const { RefCell::new(None) };
    static PANIC_PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// What a chunk shares with the thread that waits for it, and with its own envs. It fills a cache line, so that workers share none.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Watch {
    env: AtomicUsize,
    step: AtomicU64,
    /// Counts the calls into envs.
    beats: AtomicU64,
    /// Whether the present call is a step or a reset. Making or saving an env may take any time.
    is_timed: AtomicBool,
    /// Nobody waits for the chunk any more.
    is_abandoned: AtomicBool,
    /// Whether its envs are to be made ready to draw.
    pub is_rendering: bool,
}

impl Watch {
    pub(super) fn new(is_rendering: bool) -> Arc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(keep_envs_panics_quiet);
        Arc::new(Self { is_rendering, ..Self::default() })
    }

    /// That of the chunk whose env is calling, if one is.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn env(&self) -> usize {
        self.env.load(Relaxed)
    }

    /// Time is now being spent on this env, though it may be another that is waiting.
    pub fn turn_to(&self, env: usize) {
        if self.env.swap(env, Relaxed) != env {
            self.beat();
        }
    }

    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// A step or a reset begins.
    #[inline]
    pub fn beat(&self) {
        self.beats.store(self.beats.load(Relaxed).wrapping_add(1), Relaxed);
        self.is_timed.store(true, Relaxed);
    }

    /// Names the step or reset that is under way, if one is.
    pub(super) fn timed_call(&self) -> Option<u64> {
        self.is_timed.load(Relaxed).then(|| self.beats.load(Relaxed))
    }

    pub(super) fn fault(&self, cause: String) -> Fault {
        Fault::Env { env: self.env(), step: self.step.load(Relaxed), cause }
    }

    /// Calls `visit` for each env, and turns its first error or panic into a fault.
    pub(super) fn visit(
        self: &Arc<Self>,
        mut envs: Range<usize>,
        step: u64,
        mut visit: impl FnMut(usize) -> Result<(), EnvError>,
    ) -> Result<(), Fault> {
        self.step.store(step, Relaxed);
        let outer = CURRENT.replace(Some(Arc::clone(self)));
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            envs.try_for_each(|env| {
                self.env.store(env, Relaxed);
                let result = visit(env);
                self.is_timed.store(false, Relaxed);
                result
            })
        }));
        CURRENT.set(outer);
        match result {
            Ok(result) => result.map_err(|error| self.fault(error.to_string())),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref().copied()).unwrap_or("no message");
                let place = PANIC_PLACE.take().unwrap_or_default();
                Err(self.fault(format!("it panicked: {text}{place}")))
            }
        }
    }
}

/// A panic in an env becomes a fault, which would be reported a second time. Others are passed on.
fn keep_envs_panics_quiet() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if CURRENT.try_with(|watch| watch.borrow().is_some()) == Ok(true) {
            PANIC_PLACE.set(panic.location().map(|place| format!(" (at {place})")));
        } else {
            report(panic);
        }
    }));
}
