//! What is particular to the CUDA backend. `tests/engine` runs on it too, under `test-cuda`.

mod parity;
mod queue;

use std::sync::{Mutex, MutexGuard, PoisonError};

use thorndike_engine::prelude::*;

/// A GPU has one queue and one set of counters, so tests take turns.
fn gpu() -> (Cuda, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (Cuda::default(), turn)
}
