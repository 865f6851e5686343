//! Where a run begins and goes, and how it is watched.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use thorndike_agents::Registry;

use crate::progress::{Warn, say};

/// Where a run begins and goes, and how it is watched.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub(super) out: Option<PathBuf>,
    pub(super) name: Option<String>,
    pub(super) resume: bool,
    pub(super) from: Option<PathBuf>,
    pub(super) quiet: bool,
    pub(super) on_progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    pub(super) on_warning: Option<Warn>,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) registry: Registry,
}

impl RunOptions {
    /// The run's folder. By default it is a new one in `runs/`.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        Self { out: Some(folder.into()), ..self }
    }

    /// Continues the run in [`Self::out`] from its last checkpoint, or starts it if there is none.
    /// Without this, a folder that holds a run is refused.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Begins with the last checkpoint of the run in this folder, replay buffer and optimiser
    /// included. The experiment's `steps` count that run's too.
    pub fn branch_from(self, run: impl Into<PathBuf>) -> Self {
        Self { from: Some(run.into()), ..self }
    }

    /// Calls `report` with the env steps so far, after each iteration.
    pub fn on_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Gives each warning to `report`, in place of a line on stderr.
    pub fn on_warning(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_warning: Some(Arc::new(report)), ..self }
    }

    /// Shows no progress.
    pub fn quiet(self, quiet: bool) -> Self {
        Self { quiet, ..self }
    }

    /// Ends the run early, with a checkpoint, after the iteration in which `flag` is set.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    /// Knows the names in the run's stored files, and in the policy that it starts from; the
    /// standard one by default. The experiment's own parts are always known.
    pub fn registry(self, registry: &Registry) -> Self {
        Self { registry: registry.clone(), ..self }
    }

    pub(super) fn warn(&self, warning: &str) {
        match &self.on_warning {
            Some(report) => report(warning),
            None => say(format_args!("warning: {warning}")),
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// What a new folder in `runs/` is named after, instead of the agent.
    pub(crate) fn name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("RunOptions");
        fields.field("out", &self.out).field("resume", &self.resume).finish_non_exhaustive()
    }
}
