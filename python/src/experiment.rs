//! An experiment whose Python envs are hosted by the caller.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use thorndike::envs::gymnasium::hosted_by;
use thorndike::{Registry, Trained, Which};

use crate::error::{failure, invalid};
use crate::host::Caller;

#[pyclass(frozen, module = "thorndike._native")]
pub struct Experiment(pub thorndike::Experiment);

#[pymethods]
impl Experiment {
    /// Reads RON, or a file with `changes` made to it as by `--set`.
    #[new]
    #[pyo3(signature = (host, text = "", file = None, changes = Vec::new()))]
    fn new(
        host: Bound<'_, PyAny>,
        text: &str,
        file: Option<PathBuf>,
        changes: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let registry = &Registry::standard();
        let read = || {
            let Some(file) = file else { return thorndike::Experiment::parse(text, registry) };
            let mut experiment = thorndike::Experiment::load(file, registry)?;
            changes.iter().try_for_each(|(path, value)| experiment.set(path, value, registry))?;
            Ok(experiment)
        };
        hosted_by(Arc::new(Caller::new(host)?), read).map(Self).map_err(failure)
    }

    /// Every setting, with the defaults filled in.
    fn to_json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(invalid)
    }

    /// Records an episode of the policy in this experiment's run.
    fn record_gif(&self, py: Python<'_>, run: PathBuf, best: bool, path: PathBuf) -> PyResult<()> {
        let record = || {
            let mut trained = Trained::open(run, which(best), &Registry::standard())?;
            trained.experiment = self.0.clone();
            trained.record_gif(path).map(drop)
        };
        py.detach(record).map_err(failure)
    }
}

pub fn which(best: bool) -> Which {
    if best { Which::Best } else { Which::Last }
}
