//! A new run that begins with the whole state of another's last checkpoint.

use std::path::Path;

use thorndike_agents::Registry;
use thorndike_envs::Supervisor;

use super::differences::{Difference, differences};
use super::opening::Beginning;
use super::rebuild::stored_policy;
use super::record::{Origin, Record};
use crate::Experiment;
use crate::checkpoint::{Checkpoints, Found};
use crate::error::{Error, RunError, RunResult};
use crate::folder::{self, Directory};

/// It is there until a branch has its first checkpoint, so that a resume never starts it afresh.
const MARK: &str = ".branching";
/// The checkpoint has the shapes or the random numbers that these decide.
const FIXED: [&str; 7] =
    ["seed", "dtype", "num_envs", "frame_stack", "normalize", "critic_only", "start_from"];

/// The run at `from` is only read, and may still be going on.
pub(super) fn load(
    experiment: &Experiment,
    from: &Path,
    registry: &Registry,
    supervisor: &Supervisor,
) -> RunResult<Beginning> {
    let refuse = |problem: &dyn std::fmt::Display| -> RunError {
        Error::Input(format!("cannot branch from {}: {problem}", from.display())).into()
    };
    if from.is_file() {
        return Err(refuse(&"it is a file, and not a run's folder; a policy goes in `start_from`"));
    }
    let run = Directory::open(from).map_err(|error| refuse(&error).caused_by(error))?;
    let Found { newest_intact, damaged } = Checkpoints(&run).find()?;
    let Some(checkpoint) = newest_intact else {
        let damage: String = damaged.iter().map(|damaged| format!("\n  {}", damaged.1)).collect();
        return Err(refuse(&format_args!("it has no intact checkpoint{damage}")));
    };
    let (earlier, steps) = (checkpoint.experiment(registry)?, checkpoint.steps);
    if experiment.steps <= steps {
        let total = experiment.steps;
        return Err(refuse(&format_args!(
            "it has taken {steps} steps, and `steps`, which is {total}, counts those too"
        )));
    }
    let changes = differences(&earlier, experiment)?;
    let check = |is_fixed: &dyn Fn(&Difference) -> bool| {
        let fixed: String =
            changes.iter().filter(|it| is_fixed(it)).map(|it| it.to_string()).collect();
        fixed.is_empty().then_some(()).ok_or_else(|| {
            refuse(&format_args!(
                "a branch cannot change these:{fixed}\nTo begin with its weights alone, use `start_from`."
            ))
        })
    };
    check(&|change| {
        let is_layers = change.field() == "agent" && change.path.contains("network");
        FIXED.contains(&change.field()) || change.path == "agent" || is_layers
    })?;

    let has_other_envs = changes.iter().any(|change| ["env", "wrappers"].contains(&change.field()))
        || earlier.parameters.keys().any(|name| !experiment.parameters.contains_key(name));
    let stored = stored_policy(&run, registry);
    let mut trainer = experiment.trainer_to_resume(stored.as_ref(), has_other_envs, supervisor)?;
    let networks = &trainer.plan().networks;
    check(&|change| networks.iter().any(|it| change.path == format!("agent.{}", it.field)))?;
    if has_other_envs {
        let stored = stored.ok_or_else(|| {
            refuse(&format_args!("its {} cannot be read, to compare spaces", folder::POLICY))
        })?;
        let own = trainer.policy()?;
        let spaces = [own.training_observation_layout(), own.action_layout()];
        if let Some(problem) = crate::evaluation::misfit(&stored, spaces) {
            return Err(refuse(&format_args!("the new env does not fit its policy: {problem}")));
        }
    }

    let (mut record, version) = (Record::default(), checkpoint.header.version);
    let loaded = checkpoint.arrays.load(&mut |state| record.state(&mut trainer, state));
    let losses = loaded.map_err(|cause| {
        if let Some(thorndike_agents::Error::Setting(error)) = cause.downcast_ref() {
            return error.clone().into();
        }
        let changes: String = changes.iter().map(ToString::to_string).collect();
        refuse(&format_args!("its state does not fit: {cause}\nThese settings differ:{changes}"))
    })?;
    let changed = changes.iter().filter(|change| change.path != "steps");
    let changed: String = changed.map(|it| format!(" with {}: {},", it.path, it.was)).collect();
    let before = record.origin.as_ref().map(|it| format!("{}; ", it.history)).unwrap_or_default();
    let history = format!("{before}trained{changed} to step {steps}");
    let mut record =
        record.for_branch(Origin { run: from.to_string_lossy().into(), steps, history });
    let mut warnings: Vec<_> =
        damaged.iter().map(|it| format!("{}; falling back to step {steps}", it.1)).collect();
    warnings.extend(record.note_losses(losses, &version, &earlier, experiment, steps));
    record.shown.parameters.retain(|name, _| !experiment.parameters.contains_key(name));
    if has_other_envs {
        record.shown.parameters.clear();
    }
    Ok(Beginning { trainer, record, warnings })
}

pub(super) fn mark(folder: &Directory, origin: &Origin) -> RunResult<()> {
    folder.replace(MARK, origin.run.as_bytes())
}

pub(super) fn unmark(folder: &Directory) -> RunResult<()> {
    folder.remove(MARK)
}

/// Whether the folder's run was to branch from another, and did not get as far as a checkpoint.
pub(super) fn is_marked(folder: &Directory) -> RunResult<bool> {
    folder.has(MARK)
}
