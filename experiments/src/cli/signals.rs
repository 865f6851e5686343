//! The signals that ask a command to stop.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use signal_hook::consts::signal::*;
use signal_hook::low_level;

use crate::checkpoint;
use crate::error::{Error, Result};

/// Signals within this time of the first are one request: a scheduler or a closing terminal may
/// signal both the process and its group.
const ONE_REQUEST: Duration = Duration::from_secs(2);

/// Turns the first signal into a request to stop. A Ctrl-C after it exits at once. So does any
/// other signal that comes after [`ONE_REQUEST`], unless a checkpoint is being written.
pub(crate) struct Signals(Arc<Received>);

struct Received {
    stop: Arc<AtomicBool>,
    /// The first signal's number; 0 until it comes.
    first: AtomicI32,
    /// When it came, in milliseconds since `began`.
    first_at: AtomicU64,
    began: Instant,
}

impl Signals {
    pub fn watch() -> Result<Self> {
        let signals = Self(Arc::new(Received {
            stop: Arc::default(),
            first: 0.into(),
            first_at: u64::MAX.into(),
            began: Instant::now(),
        }));
        signals
            .register()
            .map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))?;
        Ok(signals)
    }

    /// Set once a signal has come.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.0.stop)
    }

    /// For a command that a signal has stopped: 128 plus the signal's number.
    pub fn exit_status(&self) -> u8 {
        128 + self.0.first.load(Relaxed) as u8
    }

    fn register(&self) -> io::Result<()> {
        for signal in stop_signals() {
            let received = Arc::clone(&self.0);
            // SAFETY: the handler uses only atomics, the monotonic clock and `_exit`, which are
            // async-signal-safe, and it cannot panic.
            unsafe { low_level::register(signal, move || received.handle(signal)) }?;
        }
        // Caught, a file-size limit fails the write that meets it, and does not kill the process.
        #[cfg(unix)]
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(())
    }
}

impl Received {
    fn handle(&self, signal: c_int) {
        let now = self.began.elapsed().as_millis() as u64;
        if self.first.compare_exchange(0, signal, Relaxed, Relaxed).is_ok() {
            self.first_at.store(now, Relaxed);
            return self.stop.store(true, Relaxed);
        }
        let since_first = Duration::from_millis(now.saturating_sub(self.first_at.load(Relaxed)));
        if signal == SIGINT || since_first > ONE_REQUEST && !checkpoint::is_being_written() {
            low_level::exit(128 + signal);
        }
    }
}

/// A closing terminal sends SIGHUP, and schedulers warn of a limit with the last three. One that
/// is ignored, as SIGHUP is under `nohup`, stays so.
#[cfg(unix)]
fn stop_signals() -> impl Iterator<Item = c_int> {
    // A shell ignores both of these for a script's `command &`, and `kill -INT` must still stop it.
    let is_background_job = is_ignored(SIGINT) && is_ignored(SIGQUIT);
    let all = [SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU].into_iter();
    all.filter(move |&signal| !is_ignored(signal) || signal == SIGINT && is_background_job)
}

#[cfg(not(unix))]
fn stop_signals() -> [c_int; 2] {
    [SIGINT, SIGTERM]
}

#[cfg(unix)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills in ours.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
