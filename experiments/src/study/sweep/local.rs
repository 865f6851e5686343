//! A sweep on this machine's cores. Each run has a thread, so a user's registry needs no program.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};

use indicatif::DecimalBytes;
use thorndike_engine::prelude::AnyDevice;

use super::check::Checked;
use super::display::Display;
use super::jobs::{cores, spread, without_panic};
use super::{Sweep, SweepOptions, SweepReport, plan, queue};
use crate::error::{Error, Result};
use crate::progress::say;
use crate::study::{Outcome, RunState};
use crate::{RunOptions, machine, train};

impl Sweep {
    /// Trains the runs that have not finished, on this machine's cores.
    ///
    /// Bad input is an error, and is refused before the first run starts. A run that fails does not
    /// stop the others, and is in the report.
    pub fn run(&self, options: &SweepOptions) -> Result<SweepReport> {
        let Checked { mut report, bytes } = self.check_as(options, |_| {})?;
        if options.is_stopped() {
            return Ok(report);
        }
        let lock = Mutex::new(plan::lock(&options.out)?);
        let recorded = queue::recorded(&options.out)?;
        if !recorded.is_empty() || queue::script(&options.out)?.exists() {
            // A machine that cannot ask Slurm still has the lock of each run's folder.
            let queued = queue::queued(&options.out, &recorded, &[]).unwrap_or_default();
            queue::refuse_queued(&options.out, &queued)?;
        }
        self.plan().save(&options.out)?;

        let pending = report.pending();
        let wanted = options.jobs.map_or(cores() / self.cores_per_run(), NonZeroUsize::get);
        let jobs = within_memory(wanted.min(pending.len()), bytes).max(1);
        let share = (cores() / jobs).max(1);
        let steps = pending.iter().map(|&index| self.configuration_of(index).experiment.steps);
        let display = Arc::new(Display::new(steps.collect(), options.quiet));
        // No run starts at the sweep's old path, which may be another sweep's by then.
        let locate = || {
            let mut lock = lock.lock().expect("nothing panics with the lock");
            let gone = |error| Error::Failed(format!("the sweep stopped: {error}"));
            lock.confirm().map(|_| lock.path.clone()).map_err(gone)
        };
        let place =
            |run: &Outcome, out: &Path| out.join(run.folder.file_name().unwrap_or_default());
        let ended = spread(
            pending.len(),
            jobs,
            || options.is_stopped() || locate().is_err(),
            |task| {
                let planned @ Outcome { seed, .. } = &report.runs[pending[task]];
                let folder = &place(planned, &locate()?);
                let configuration = self.configuration_of(pending[task]);
                let (advancing, warning, name) =
                    (Arc::clone(&display), Arc::clone(&display), folder.clone());
                let run = RunOptions::default()
                    .out(folder)
                    .resume(true)
                    .quiet(true)
                    .registry(&self.registry)
                    .stop_when(Arc::clone(&options.stop))
                    .on_progress(move |steps| advancing.advance(task, steps))
                    .on_warning(move |text| warning.warn(&name, text));
                let outcome = without_panic(|| {
                    let experiment = self.experiment(configuration, *seed, share)?;
                    let work = || train(&experiment, &run);
                    let summary =
                        if jobs > 1 { AnyDevice::with_own_gpu_queue(work) } else { work() };
                    Ok(Outcome::of(summary?, *seed, experiment.steps))
                });
                let outcome = outcome.unwrap_or_else(|error| Outcome {
                    error: Some(error.to_string()),
                    ..Outcome::new(folder, *seed, RunState::Failed)
                });
                display.end(task, &outcome);
                Ok::<_, Error>(outcome)
            },
        )?;
        for (task, outcome) in ended {
            report.runs[pending[task]] = outcome?;
        }
        report.folder = locate()?;
        report.runs.iter_mut().for_each(|run| run.folder = place(run, &report.folder));
        Ok(report)
    }
}

/// Runs that each fit the machine's memory need not fit it together.
fn within_memory(jobs: usize, bytes_each: u64) -> usize {
    let fitting = machine::memory_limit().and_then(|limit| limit.bytes.checked_div(bytes_each));
    let fitting = fitting.map_or(jobs, |fitting| fitting.min(jobs as u64) as usize);
    if fitting < jobs {
        let each = DecimalBytes(bytes_each);
        say(format_args!(
            "warning: a run may need {each}, so memory allows only {fitting} at a time"
        ));
    }
    fitting
}
