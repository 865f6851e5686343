//! Warnings about envs, and the faults that a run may survive.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Fault;

type Report = Arc<dyn Fn(&str) + Send + Sync>;

/// Hears the warnings of envs, and decides which of their faults are survived. Clones share both,
/// so one serves all the vector envs of a run.
#[derive(Clone)]
pub struct Supervisor {
    report: Report,
    pub(super) warn_after: Duration,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    warnings: BTreeSet<String>,
    restarts_left: u64,
    restarts: Vec<Fault>,
}

/// Writes warnings to stderr, and allows no restart.
impl Default for Supervisor {
    fn default() -> Self {
        Self::new(|warning| drop(writeln!(std::io::stderr(), "warning: {warning}")))
    }
}

impl Supervisor {
    /// Gives each warning to `report`, which any thread may call.
    pub fn new(report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            report: Arc::new(report),
            warn_after: Duration::from_secs(60),
            ledger: Arc::default(),
        }
    }

    /// How long one call into an env may take before a warning names it; a minute by default. It
    /// is counted in whole seconds.
    #[must_use]
    pub fn warn_after(self, warn_after: Duration) -> Self {
        Self { warn_after, ..self }
    }

    /// Reports a warning, unless this very text has been reported.
    pub fn warn(&self, warning: impl Display) {
        let warning = warning.to_string();
        if self.ledger().warnings.insert(warning.clone()) {
            (self.report)(&warning);
        }
    }

    /// From now on, this many faults are survived. The env is made anew with a new seed, and its
    /// episode counts as truncated at its last good step.
    pub fn allow_restarts(&self, count: u64) {
        self.ledger().restarts_left = count;
    }

    /// The faults that were survived since the last call, in order.
    pub fn take_restarts(&self) -> Vec<Fault> {
        std::mem::take(&mut self.ledger().restarts)
    }

    pub(super) fn may_restart(&self) -> bool {
        self.ledger().restarts_left > 0
    }

    /// Gives the fault back if no restart is left for it.
    pub(super) fn survive(&self, fault: Fault) -> Result<(), Fault> {
        let mut ledger = self.ledger();
        if ledger.restarts_left == 0 || matches!(fault, Fault::Other(_)) {
            return Err(fault);
        }
        ledger.restarts_left -= 1;
        ledger.restarts.push(fault);
        Ok(())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supervisor").field("warn_after", &self.warn_after).finish_non_exhaustive()
    }
}
