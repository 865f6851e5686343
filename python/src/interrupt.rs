//! Ctrl-C while Rust computes, when no handler that is written in Python can run.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pyo3::{ffi, prelude::*};

/// For the runs of the main thread, of which one advances at a time.
static STOP: OnceLock<Arc<AtomicBool>> = OnceLock::new();
static COUNT: AtomicU32 = AtomicU32::new(0);

pub fn stop_flag() -> Arc<AtomicBool> {
    Arc::clone(STOP.get_or_init(Arc::default))
}

pub fn is_repeated() -> bool {
    COUNT.load(Relaxed) > 1
}

extern "C" fn handle(signal: c_int) {
    COUNT.fetch_add(1, Relaxed);
    // There a handler serves only once.
    if cfg!(windows) {
        count_interrupts(signal);
    }
    stop_run();
    // SAFETY: CPython documents this call as async-signal-safe, and as needing no thread state.
    unsafe { ffi::PyErr_SetInterruptEx(signal) };
}

/// Has the signal stop the run before it reaches Python's handler, until that is next set.
#[pyfunction]
pub fn count_interrupts(signal: c_int) {
    // SAFETY: the handler uses only atomics and one async-signal-safe call, and cannot panic.
    unsafe { ffi::PyOS_setsig(signal, handle) };
}

/// For an interrupt that is no signal, as from `_thread.interrupt_main`.
#[pyfunction]
pub fn stop_run() {
    STOP.get().inspect(|flag| flag.store(true, Relaxed));
}

#[pyfunction]
pub fn forget_interrupts() {
    COUNT.store(0, Relaxed);
    stop_flag().store(false, Relaxed);
}
