//! Turns the errors of a GPU into a `Result`, for code that is written with operators.
//!
//! With its shapes right, `a + b` cannot fail on the CPU. On a GPU any op can run out of memory, or
//! be the one that learns of a fault.

use core::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::error::{Error, Result};

thread_local!(static CATCHING: Cell<bool> = const { Cell::new(false) });

/// Unwinds to [`catching`], which prints nothing. Outside it, gives the error back.
pub(super) fn escape(error: Error) -> Error {
    if CATCHING.get() { panic::resume_unwind(Box::new(error)) } else { error }
}

pub(crate) fn catching<R>(work: impl FnOnce() -> R) -> Result<R> {
    let outer = CATCHING.replace(cfg!(panic = "unwind"));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|payload| {
        *payload.downcast::<Error>().unwrap_or_else(|other| panic::resume_unwind(other))
    })
}
