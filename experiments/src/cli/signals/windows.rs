//! A console's events, each of which counts as the signal that it is on Unix.

use std::ffi::c_int;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use super::{Received, SIGINT};

const SIGHUP: c_int = 1;

static LATEST: Mutex<Option<Arc<Received>>> = Mutex::new(None);

pub(super) fn register(received: &Arc<Received>) -> io::Result<()> {
    *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(received));
    // SAFETY: the handler has the signature that Windows calls, and lives as long as the program.
    match unsafe { SetConsoleCtrlHandler(Some(handle), 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// It runs on a thread of its own.
extern "system" fn handle(event: u32) -> i32 {
    let signal = if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) { SIGINT } else { SIGHUP };
    let received = LATEST.lock().unwrap_or_else(PoisonError::into_inner).clone();
    if received.is_some_and(|received| received.must_exit(signal)) {
        std::process::exit(128 + signal);
    }
    // A closing console ends the process as soon as this returns, and the run has a checkpoint to write.
    if signal == SIGHUP {
        std::thread::sleep(Duration::MAX);
    }
    1
}
