//! What a run begins with: a new folder, or the state in an old one.

use std::io::BufReader;
use std::path::Path;
use std::time::Instant;

use thorndike_agents::Trainer;
use thorndike_envs::{State, Supervisor};

use super::differences::{check_same_run, is_still_stopped, scoring_settings};
use super::rebuild::{self, Loaded};
use super::record::{Origin, Record, Shown};
use super::{RunOptions, branch};
use crate::checkpoint::{Checkpoints, Found, unusable};
use crate::error::{Error, RunError, RunResult};
use crate::folder::{self, Directory, Locked};
use crate::progress::Progress;
use crate::{Experiment, Status, Summary, damage};

pub(super) enum Opening {
    Ready(Box<Ready>, Box<Start>),
    AlreadyFinished(Box<(Summary, Shown)>),
}

/// What watches a run from before its envs are made.
pub(super) struct Start {
    pub began: Instant,
    pub progress: Progress,
    pub supervisor: Supervisor,
}

pub(super) struct Ready {
    pub folder: Locked,
    pub trainer: Trainer,
    pub record: Record,
    pub warnings: Vec<String>,
    /// If it is resumed, the resolved experiment that its logs already show.
    pub logged_settings: Option<String>,
    /// Whether the folder already has the last checkpoint and policy, and lacks only its summary.
    pub is_all_saved: bool,
}

/// The state that a run begins or goes on with.
pub(super) struct Beginning {
    pub trainer: Trainer,
    pub record: Record,
    pub warnings: Vec<String>,
}

impl Ready {
    fn new(folder: Locked, Beginning { trainer, record, warnings }: Beginning) -> Self {
        let warnings = trainer.warnings().iter().map(ToString::to_string).chain(warnings).collect();
        Self { folder, trainer, record, warnings, logged_settings: None, is_all_saved: false }
    }
}

/// Whatever is refused leaves the folder as it was.
pub(super) fn open(experiment: &Experiment, options: &RunOptions) -> RunResult<Opening> {
    let began = Instant::now();
    experiment.check_readable(&options.registry)?;
    let progress = Progress::new(experiment.steps, options.quiet, options.on_warning.clone());
    let start = Start { began, supervisor: experiment.supervisor(progress.supervisor()), progress };
    if options.resume {
        let out = options.out.as_deref();
        let out = out.ok_or(Error::Input("--resume needs the run's folder as --out".into()))?;
        if Directory::open(out).map_or(Ok(None), |out| folder::trace_of_run(&out))?.is_some() {
            return reopen(experiment, folder::take(Some(out), "")?, options, start);
        }
    }
    let first = first_state(experiment, options, &start.supervisor)?;
    let name = options.name.clone().unwrap_or_else(|| experiment.agent.name().to_lowercase());
    let folder = folder::take(options.out.as_deref(), &name)?;
    if let Some(file) = folder::trace_of_run(&folder)? {
        return Err(Error::Input(format!(
            "{} already holds a run (it has {file}); pass --resume to continue it, or choose \
             another --out",
            folder.path.display()
        ))
        .into());
    }
    Ok(Opening::Ready(Box::new(Ready::new(folder, first)), Box::new(start)))
}

fn first_state(
    experiment: &Experiment,
    RunOptions { from, registry, .. }: &RunOptions,
    supervisor: &Supervisor,
) -> RunResult<Beginning> {
    if let Some(from) = from {
        return branch::load(experiment, from, registry, supervisor);
    }
    let trainer = experiment.supervised_trainer(registry, supervisor)?;
    Ok(Beginning { trainer, record: Record::default(), warnings: Vec::new() })
}

/// For a folder whose run never had a checkpoint.
fn restart(
    experiment: &Experiment,
    folder: Locked,
    options: &RunOptions,
    start: Start,
) -> RunResult<Opening> {
    if branch::is_marked(&folder)? && options.from.is_none() {
        return Err(unusable(&folder.path, "it ended before it had branched; pass --from again"));
    }
    let first = first_state(experiment, options, &start.supervisor)?;
    Checkpoints(&folder).tidy(&[])?;
    Ok(Opening::Ready(Box::new(Ready::new(folder, first)), Box::new(start)))
}

fn reopen(
    experiment: &Experiment,
    folder: Locked,
    options: &RunOptions,
    start: Start,
) -> RunResult<Opening> {
    let (registry, supervisor) = (&options.registry, &start.supervisor);
    let load = |checkpoint| Loaded::new(experiment, checkpoint, &folder, registry, supervisor);
    let check_origin = |origin: Option<&Origin>| {
        let Some(from) = &options.from else { return Ok(()) };
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        match origin {
            Some(origin) if real(origin.run.as_ref()) == real(from) => Ok(()),
            Some(Origin { run, .. }) => Err(format!("it branched from {run}")),
            None => Err("it is no branch".into()),
        }
        .map_err(|fact| unusable(&folder.path, fact + ", so this --from would have no effect"))
    };
    let mut found = Checkpoints(&folder).find()?;
    // The folder's own file may have been edited, so a checkpoint's copy comes first.
    let earlier = match &found.newest_intact {
        Some(newest) => newest.experiment(registry)?,
        None if has_nothing_yet(&folder)? => return restart(experiment, folder, options, start),
        None => {
            Experiment::load(folder.path.join(folder::EXPERIMENT), registry).map_err(|error| {
                refuse_restart(
                    &folder,
                    format!("neither a checkpoint nor its settings can be read\n{error}"),
                )
            })?
        }
    };
    check_same_run(&folder.path, &earlier, experiment)?;
    let stays_stopped =
        |by: Option<_>| by.map_or(Ok(false), |by| is_still_stopped(by, &earlier, experiment));

    let summary = match read_summary(&folder)? {
        Some(summary)
            if summary.status == Status::Finished
                && (summary.steps >= experiment.steps || stays_stopped(summary.stopped_by)?) =>
        {
            check_origin(summary.from.as_ref())?;
            let mut record = Record::default();
            if let Some(last) = &mut found.newest_intact {
                let read = State::loading(&mut last.arrays).value("run", &mut record);
                read.map_err(|cause| unusable(&last.path, cause))?;
            }
            let warnings = rebuild::finished_run(&folder, found, &summary, load)?;
            warnings.iter().for_each(|warning| start.progress.warn(warning));
            let [was, is] =
                [&earlier, experiment].map(|it| scoring_settings(it, record.began_in_format_1));
            if was? != is? {
                start.progress.warn(
                    "evaluation: the run has finished, so its score is of the earlier settings; \
                     `thorndike eval` takes others",
                );
            }
            return Ok(Opening::AlreadyFinished(Box::new((summary, record.shown))));
        }
        other => other,
    };
    // A run that finishes or is stopped writes a checkpoint first.
    let last_saved = summary.filter(|it| it.status != Status::Failed).map(|it| it.steps);
    let Found { newest_intact, damaged } = found;
    let mut fallbacks: Vec<_> = damaged.iter().map(|damaged| damaged.1.clone()).collect();
    let Some(newest) = newest_intact else {
        check_nothing_is_lost(&folder, &earlier, last_saved.is_some(), &fallbacks)?;
        return restart(experiment, folder, options, start);
    };
    if let Some(steps) = last_saved.filter(|&steps| steps > newest.steps && damaged.is_empty()) {
        fallbacks.push(format!("the checkpoint of step {steps} is gone"));
    }

    let version = newest.header.version.clone();
    let mut loaded = load(newest)?;
    check_origin(loaded.record.origin.as_ref())?;
    let damage = damage::find(&folder, !loaded.record.best_policy.is_empty())?;
    let (steps, rebuilt) = (loaded.trainer.steps(), loaded.rebuild(&folder, damage)?);
    let mut warnings: Vec<_> =
        fallbacks.iter().map(|cause| format!("{cause}; falling back to step {steps}")).collect();
    warnings.extend(rebuilt);
    if !stays_stopped(loaded.record.stopped_by)? {
        loaded.record.stopped_by = None;
    }
    let is_at_end = steps >= experiment.steps || loaded.record.stopped_by.is_some();
    let is_complete = is_at_end && !loaded.record.is_evaluation_due;
    let is_all_saved = is_complete && loaded.matches_policy_in(&folder, registry)?;
    let Loaded { trainer, mut record, losses, experiment: resolved } = loaded;
    if !is_complete {
        warnings.extend(record.note_losses(losses, &version, &earlier, experiment, steps));
    }
    let [was, is] = [&earlier, experiment].map(|it| scoring_settings(it, record.began_in_format_1));
    let scored_under = record.outdated_scoring.take().unwrap_or(was?);
    if scored_under != is? && record.best_return.is_some() {
        record.outdated_scoring = Some(scored_under);
        let warning = "evaluation: its settings have changed, so the best policy is chosen afresh";
        warnings.push(warning.into());
    }
    if is_all_saved && last_saved.is_none() {
        warnings.push(format!(
            "{}: it is missing or damaged; rebuilt from the checkpoint of step {steps}",
            folder.path.join(folder::SUMMARY).display()
        ));
    }
    Checkpoints(&folder).tidy(&damaged)?;
    let ready = Ready::new(folder, Beginning { trainer, record, warnings });
    let ready = Ready { logged_settings: Some(resolved), is_all_saved, ..ready };
    Ok(Opening::Ready(Box::new(ready), Box::new(start)))
}

/// A damaged one counts as none, and is written again when the run ends.
fn read_summary(folder: &Directory) -> RunResult<Option<Summary>> {
    let read = folder.read(folder::SUMMARY)?.map(BufReader::new).map(serde_json::from_reader);
    match read {
        Some(Ok(summary)) => Ok(Some(Summary { folder: folder.path.clone(), ..summary })),
        Some(Err(error)) if error.is_io() => Err(folder.reading(folder::SUMMARY)(error.into())),
        _ => Ok(None),
    }
}

/// Whether all that it holds is an `experiment.ron` that a crash left empty or zeroed.
fn has_nothing_yet(folder: &Directory) -> RunResult<bool> {
    let is_blank = |bytes: Vec<u8>| bytes.iter().all(|&byte| byte == 0);
    Ok(folder::trace_of_training(folder)?.is_none()
        && std::fs::read(folder.path.join(folder::EXPERIMENT)).is_ok_and(is_blank))
}

/// A folder with no checkpoint is started afresh, but only if its run never had one.
fn check_nothing_is_lost(
    folder: &Directory,
    earlier: &Experiment,
    has_ended: bool,
    damage: &[String],
) -> RunResult<()> {
    let is_resolved = || {
        let text = std::fs::read_to_string(folder.path.join(folder::EXPERIMENT));
        text.is_ok_and(|text| earlier.to_ron().is_ok_and(|resolved| resolved == text))
    };
    let problem = if !damage.is_empty() {
        format!("no checkpoint is intact\n  {}", damage.join("\n  "))
    } else if has_ended || Checkpoints(folder).were_written()? {
        "its checkpoints are gone".to_owned()
    } else if folder::trace_of_training(folder)?.is_none() && !is_resolved() {
        format!("no run wrote its {}, and a run would replace it", folder::EXPERIMENT)
    } else {
        return Ok(());
    };
    Err(refuse_restart(folder, problem))
}

fn refuse_restart(folder: &Directory, problem: String) -> RunError {
    unusable(&folder.path, problem + "\nTo start from the beginning, choose another --out.")
}
