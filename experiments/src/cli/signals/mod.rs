//! The signals that ask a command to stop.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::checkpoint;
use crate::error::{Error, Result};

const SIGINT: c_int = 2;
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
        system::register(&signals.0)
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
}

impl Received {
    /// Takes note of a signal. Gives whether the process is to exit at once.
    fn must_exit(&self, signal: c_int) -> bool {
        let now = self.began.elapsed().as_millis() as u64;
        if self.first.compare_exchange(0, signal, Relaxed, Relaxed).is_ok() {
            self.first_at.store(now, Relaxed);
            self.stop.store(true, Relaxed);
            return false;
        }
        let since_first = Duration::from_millis(now.saturating_sub(self.first_at.load(Relaxed)));
        signal == SIGINT || since_first > ONE_REQUEST && !checkpoint::is_being_written()
    }
}
