//! A run that Python advances. It belongs to the thread that opened it, as its envs do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use send_wrapper::SendWrapper;
use thorndike::{Error, RunError, RunOptions};

use crate::error::{failure, invalid};
use crate::experiment::Experiment;
use crate::interrupt;
use crate::policy::Policy;

/// How long Python waits at most for its turn to run signal handlers and show progress.
const TURN: Duration = Duration::from_millis(100);

#[pyclass(module = "thorndike._native")]
pub struct Run(Option<SendWrapper<thorndike::Run>>);

impl Run {
    fn run(&mut self) -> PyResult<&mut SendWrapper<thorndike::Run>> {
        let problem = "the run is closed, or belongs to another thread";
        let run = self.0.as_mut().filter(|run| run.valid());
        run.ok_or_else(|| failure(Error::Failed(problem.into())))
    }

    fn detached<T: Send>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut thorndike::Run) -> Result<T, RunError> + Send,
    ) -> PyResult<T> {
        let run = self.run()?;
        py.detach(move || work(run)).map_err(failure)
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        py: Python<'_>,
        host: Bound<'_, PyAny>,
        experiment: &Experiment,
        out: Option<PathBuf>,
        branch_from: Option<PathBuf>,
        resume: bool,
        quiet: bool,
    ) -> PyResult<Self> {
        let is_main_thread: bool = host.getattr("is_main_thread")?.extract()?;
        let warn = host.getattr("warn")?.unbind();
        let options = RunOptions::default().resume(resume).quiet(quiet);
        let options = out.into_iter().fold(options, RunOptions::out);
        let options = branch_from.into_iter().fold(options, RunOptions::branch_from);
        let stop = is_main_thread.then(interrupt::stop_flag);
        let options = stop.into_iter().fold(options, RunOptions::stop_when);
        let options = options.on_warning(move |warning| {
            Python::try_attach(|py| drop(warn.call1(py, (warning,))));
        });
        let open = || {
            let run = thorndike::Run::open(&experiment.0, &options)?;
            Ok::<_, RunError>(Self(Some(SendWrapper::new(run))))
        };
        py.detach(open).map_err(failure)
    }

    /// Advances to the step `until`, an evaluation, the run's end or Python's turn, whichever is
    /// first. Gives whether it has just evaluated.
    fn advance(&mut self, py: Python<'_>, until: u64) -> PyResult<bool> {
        self.detached(py, |run| {
            let began = Instant::now();
            while let Some(advance) = run.advance()? {
                if advance.is_evaluated || advance.steps >= until || began.elapsed() >= TURN {
                    return Ok(advance.is_evaluated);
                }
            }
            Ok(false)
        })
    }

    /// The steps, the folder, the last evaluation, and whether the run has ended.
    fn status(&mut self) -> PyResult<(u64, PathBuf, BTreeMap<String, f64>, bool)> {
        let run = self.run()?;
        Ok((run.steps(), run.folder().into(), run.evaluation().clone(), run.summary().is_some()))
    }

    fn stop(&mut self) -> PyResult<()> {
        self.run().map(|run| run.stop())
    }

    fn log(&mut self, py: Python<'_>, tag: &str, value: f64) -> PyResult<()> {
        self.detached(py, |run| run.log(tag, value))
    }

    fn flush(&mut self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, thorndike::Run::flush)
    }

    fn set_parameter(&mut self, py: Python<'_>, name: &str, value: f64) -> PyResult<()> {
        self.detached(py, |run| run.set_parameter(name, value))
    }

    fn parameter(&mut self, name: &str) -> PyResult<Option<f64>> {
        Ok(self.run()?.parameter(name))
    }

    fn policy(&mut self, py: Python<'_>) -> PyResult<Policy> {
        self.detached(py, thorndike::Run::policy).map(Policy::new)
    }

    /// Ends the run with a checkpoint. Gives its summary as JSON.
    fn finish(&mut self, py: Python<'_>) -> PyResult<String> {
        self.run()?;
        let run = self.0.take();
        py.detach(|| {
            let run = run.expect("it was just seen").take();
            let summary = run.summary().cloned().map_or_else(|| run.finish(), Ok);
            serde_json::to_string(&summary.map_err(failure)?).map_err(invalid)
        })
    }
}

impl Drop for Run {
    /// Python finishes every run that it can. One that is left is on another thread or in a
    /// forked process, where it must not be touched.
    fn drop(&mut self) {
        std::mem::forget(self.0.take());
    }
}
