//! All that is checked before the first run of a sweep starts.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::jobs::{cores, spread, without_panic};
use super::{Sweep, SweepOptions, SweepReport, in_configuration};
use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result};
use crate::folder::{self, Directory};
use crate::progress::say;
use crate::run::differences::{check_same_run, is_still_stopped};
use crate::study::outcome::counted;
use crate::study::{Outcome, RunState};
use crate::{Experiment, Summary, damage};

pub(super) struct Checked {
    pub report: SweepReport,
    /// The memory of the largest run that is to be done, if few of its steps are truncated.
    pub bytes: u64,
}

impl Sweep {
    /// Checks every configuration that has a run to do, and says where the runs stand. Nothing is
    /// written. [`run`](Self::run) and [`submit`](Self::submit) begin with this.
    pub fn check(&self, options: &SweepOptions) -> Result<SweepReport> {
        Ok(self.check_as(options, |_| {})?.report)
    }

    /// `adapt` stands in for what this machine lacks and the one that trains will have.
    pub(super) fn check_as(
        &self,
        options: &SweepOptions,
        adapt: fn(&mut Experiment),
    ) -> Result<Checked> {
        let out = &options.out;
        if out.is_file()
            || [folder::SUMMARY, folder::METRICS].iter().any(|file| out.join(file).exists())
        {
            let out = out.display();
            return Err(Error::Input(format!(
                "{out} is a file or a single run; choose another --out"
            )));
        }
        self.check_recorded(out)?;
        let report = self.inspect(out);
        for run in report.runs.iter().filter(|run| run.state != RunState::Failed) {
            if let Some(damage) = &run.error {
                say(format_args!("warning: {damage}"));
            }
        }
        let pending = report.pending();
        if !options.quiet {
            say(format_args!(
                "{} x {}: {} to do",
                counted(self.configurations.len(), "configuration"),
                counted(self.seeds.len(), "seed"),
                counted(pending.len(), "run"),
            ));
        }

        let due: BTreeSet<_> =
            pending.iter().map(|index| index % self.configurations.len()).collect();
        let due: Vec<_> = due.into_iter().map(|index| &self.configurations[index]).collect();
        let jobs = options.jobs.map_or(cores(), |jobs| jobs.get().min(cores())).min(due.len());
        let has_failed = AtomicBool::new(false);
        let is_over = || options.is_stopped() || has_failed.load(Relaxed);
        let built = spread(due.len(), jobs, is_over, |index| {
            let configuration = due[index];
            let mut experiment = self.experiment(configuration, self.seeds[0], 1)?;
            adapt(&mut experiment);
            let bytes = || {
                let plan = experiment.trainer(&self.registry)?.plan().clone();
                Ok(plan.total_bytes - plan.final_observation_bytes)
            };
            without_panic(bytes).map_err(|error| {
                has_failed.store(true, Relaxed);
                let error = match error {
                    Error::Setting(error) => configuration.document.locate(&error),
                    other => other,
                };
                in_configuration(&configuration.label, error)
            })
        })?;
        let bytes =
            built.into_iter().try_fold(0, |most, (_, bytes)| bytes.map(|bytes| bytes.max(most)))?;
        Ok(Checked { report, bytes })
    }

    /// Like [`Self::survey`], but a finished run with a file to rebuild, or whose `stop` has changed,
    /// is yet to be resumed. One without its last checkpoint stays finished, since it cannot be.
    pub(super) fn inspect(&self, out: &Path) -> SweepReport {
        let mut report = self.survey(out);
        let runs = report.runs.iter_mut().enumerate();
        for (index, run) in runs.filter(|(_, run)| run.state == RunState::Finished) {
            let Ok(folder) = Directory::open(&run.folder) else { continue };
            run.error = match damage::find(&folder, run.return_mean.is_some()) {
                Ok(found) => found.into_iter().next().map(|(_, problem)| problem),
                Err(error) => Some(error.to_string()),
            };
            let planned = &self.configurations[index % self.configurations.len()].experiment;
            let goes_on = run.steps < planned.steps && self.has_other_stop(&run.folder, planned);
            if (run.error.is_some() || goes_on) && Checkpoints(&folder).has(run.steps) {
                let unfinished = Outcome::new(&run.folder, run.seed, RunState::Unfinished);
                *run = Outcome { error: run.error.take(), ..unfinished };
                report.skipped -= 1;
            }
        }
        report
    }

    fn has_other_stop(&self, run: &Path, planned: &Experiment) -> bool {
        let by = Summary::load(run).ok().flatten().and_then(|summary| summary.stopped_by);
        let recorded = Experiment::load(run.join(folder::EXPERIMENT), &self.registry).ok();
        by.zip(recorded)
            .is_some_and(|(by, it)| is_still_stopped(by, &it, planned).is_ok_and(|is| !is))
    }

    /// Refuses a folder whose runs have the names of this sweep's, but could not be resumed as them.
    /// A run whose file cannot be read is held against its checkpoint when its turn comes.
    fn check_recorded(&self, out: &Path) -> Result<()> {
        for run in self.plan().runs() {
            let folder = out.join(&run.name);
            if let Ok(recorded) = Experiment::load(folder.join(folder::EXPERIMENT), &self.registry)
            {
                let mut planned = self.configurations[run.configuration].experiment.clone();
                planned.seed = run.seed;
                check_same_run(&folder, &recorded, &planned)?;
            }
        }
        Ok(())
    }
}
