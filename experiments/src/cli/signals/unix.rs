//! Signal handlers.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;

use signal_hook::consts::signal::*;
use signal_hook::low_level;

use super::Received;

pub(super) fn register(received: &Arc<Received>) -> io::Result<()> {
    for signal in stop_signals() {
        let received = Arc::clone(received);
        let handle = move || {
            if received.must_exit(signal) {
                low_level::exit(128 + signal);
            }
        };
        // SAFETY: the handler uses only atomics, the monotonic clock and `_exit`, which are
        // async-signal-safe, and it cannot panic.
        unsafe { low_level::register(signal, handle) }?;
    }
    // Caught, a file-size limit fails the write that meets it, and does not kill the process.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}

/// A closing terminal sends SIGHUP, and schedulers warn of a limit with the last three. One that
/// is ignored, as SIGHUP is under `nohup`, stays so.
fn stop_signals() -> impl Iterator<Item = c_int> {
    // A shell ignores both of these for a script's `command &`, and `kill -INT` must still stop it.
    let is_background_job = is_ignored(SIGINT) && is_ignored(SIGQUIT);
    let all = [SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU].into_iter();
    all.filter(move |&signal| !is_ignored(signal) || signal == SIGINT && is_background_job)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills in ours.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
