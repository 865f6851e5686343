//! Writing a run's missing or damaged files again from its checkpoint.

use std::io::Read;
use std::path::Path;

use thorndike_agents::{Policy, Registry, Trainer};
use thorndike_envs::Supervisor;

use super::record::Record;
use crate::checkpoint::{Checkpoints, Found, Sound, unusable};
use crate::damage::{self, Damage};
use crate::error::RunResult;
use crate::folder::{self, Directory};
use crate::{Experiment, Summary, logs, policy_file};

/// A trainer and a record that a checkpoint has been loaded into.
pub(super) struct Loaded {
    pub trainer: Trainer,
    pub record: Record,
    /// What could not be restored.
    pub losses: Vec<String>,
    /// The resolved experiment that the checkpoint holds.
    pub experiment: String,
}

/// Either of the run's policies, by whose spaces its env is read.
pub(super) fn stored_policy(run: &Directory, registry: &Registry) -> Option<Policy> {
    let names = [folder::POLICY, folder::BEST_POLICY];
    names.iter().find_map(|name| crate::load_policy(run.path.join(name), registry).ok())
}

impl Loaded {
    pub fn new(
        experiment: &Experiment,
        checkpoint: Sound,
        run: &Directory,
        registry: &Registry,
        supervisor: &Supervisor,
    ) -> RunResult<Self> {
        let Sound { path, header, arrays, .. } = checkpoint;
        let stored = stored_policy(run, registry);
        let mut trainer = experiment.trainer_to_resume(stored.as_ref(), false, supervisor)?;
        let mut record = Record::default();
        let losses = arrays.load(&mut |state| record.state(&mut trainer, state));
        let losses = losses.map_err(|cause| unusable(&path, cause))?;
        Ok(Self { trainer, record, losses, experiment: header.experiment })
    }

    /// Gives a warning for each file.
    pub fn rebuild(&self, run: &Directory, damage: Vec<Damage>) -> RunResult<Vec<String>> {
        let rebuild = |(name, problem): Damage| {
            match name {
                folder::POLICY => {
                    run.replace(name, &policy_file::encode(&self.record.policy(&self.trainer)?)?)
                }
                folder::BEST_POLICY => run.replace(name, &self.record.best_policy),
                _ => run.replace(name, self.experiment.as_bytes()),
            }?;
            Ok(format!("{problem}; rebuilt from the checkpoint of step {}", self.trainer.steps()))
        };
        damage.into_iter().map(rebuild).collect()
    }

    /// Whether the folder's policy is this one, and not one from past the checkpoint.
    pub fn matches_policy_in(&self, run: &Directory, registry: &Registry) -> RunResult<bool> {
        let Ok(stored) = crate::load_policy(run.path.join(folder::POLICY), registry) else {
            return Ok(false);
        };
        Ok(policy_file::encode(&stored)?
            == policy_file::encode(&self.record.policy(&self.trainer)?)?)
    }
}

/// Mends a run that has finished, and touches no file that is sound. Gives the warnings.
pub(super) fn finished_run(
    run: &Directory,
    checkpoints: Found,
    summary: &Summary,
    load: impl FnOnce(Sound) -> RunResult<Loaded>,
) -> RunResult<Vec<String>> {
    let damage = damage::find(run, summary.return_mean.is_some())?;
    let mut warnings: Vec<_> = checkpoints.damaged.into_iter().map(|damaged| damaged.1).collect();
    match checkpoints.newest_intact.filter(|checkpoint| checkpoint.steps == summary.steps) {
        _ if damage.is_empty() => {}
        Some(last) => warnings.extend(load(last)?.rebuild(run, damage)?),
        None => warnings.extend(damage.into_iter().map(|(_, problem)| {
            format!(
                "{problem}; there is no checkpoint of step {} to rebuild it from",
                summary.steps
            )
        })),
    }
    warnings.extend(logs::repair_finished(run, summary.steps)?);
    Ok(warnings)
}

/// For a resume whose experiment is the run's own `experiment.ron`, as in the command that a stop
/// prints. Rebuilds that file if it is missing, cut short or zeroed, but not if it was edited badly.
pub(crate) fn own_experiment(
    experiment: &Path,
    out: &Path,
    registry: &Registry,
) -> RunResult<Option<String>> {
    let real = |folder: &Path| Path::new(".").join(folder).canonicalize().ok();
    let is_own = experiment.ends_with(folder::EXPERIMENT)
        && out.join(folder::CHECKPOINTS).is_dir()
        && experiment.parent().and_then(real) == real(out);
    if !is_own || Experiment::load(experiment, registry).is_ok() {
        return Ok(None);
    }
    let (run, mut left) = (folder::take(Some(out), "")?, Vec::new());
    let Some(Sound { header, steps, .. }) = Checkpoints(&run).find()?.newest_intact else {
        return Ok(None);
    };
    if let Some(mut file) = run.read(folder::EXPERIMENT)? {
        file.read_to_end(&mut left).map_err(run.reading(folder::EXPERIMENT))?;
    }
    let whole = header.experiment.as_bytes();
    let is_damaged = left != whole
        && left.len() <= whole.len()
        && left.iter().zip(whole).all(|(left, whole)| left == whole || *left == 0);
    if !is_damaged {
        return Ok(None);
    }
    run.replace(folder::EXPERIMENT, whole)?;
    let path = experiment.display();
    Ok(Some(format!(
        "{path}: it is damaged or missing; rebuilt from the checkpoint of step {steps}"
    )))
}
