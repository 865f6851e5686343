//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};

/// Turns Ctrl-C and SIGTERM into a request to stop. A Ctrl-C after either exits at once.
#[derive(Default)]
pub(crate) struct Signals {
    stop: Arc<AtomicBool>,
    number: Arc<AtomicUsize>,
}

impl Signals {
    pub fn watch() -> Result<Self> {
        let signals = Self::default();
        signals
            .register()
            .map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))?;
        Ok(signals)
    }

    /// Set once a signal has come.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.stop)
    }

    /// For a command that a signal has stopped: 130 or 143.
    pub fn exit_status(&self) -> u8 {
        128 + self.number.load(Relaxed) as u8
    }

    fn register(&self) -> std::io::Result<()> {
        flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, self.stop_flag())?;
        for signal in [SIGINT, SIGTERM] {
            flag::register_usize(signal, Arc::clone(&self.number), signal as usize)?;
            flag::register(signal, self.stop_flag())?;
        }
        // Caught, a file-size limit fails the write that meets it, and does not kill the process.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        Ok(())
    }
}
