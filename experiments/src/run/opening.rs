//! What a run begins with: a new folder, or the state in an old one.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::Path;

use thorndike_agents::{Registry, Trainer};
use thorndike_envs::Supervisor;

use super::RunOptions;
use super::rebuild::{self, Loaded};
use super::record::Record;
use crate::checkpoint::{Checkpoints, Found, unusable};
use crate::error::{Error, Result};
use crate::file::{self, Document, Flat};
use crate::folder::{self, Directory, Locked};
use crate::{Evaluation, Every, Experiment, Status, Summary, damage};

/// These change a run's speed, the faults that it survives, or what is measured and saved beside it.
const MAY_DIFFER: [&str; 7] =
    ["workers", "threads", "device", "env_timeout", "env_restarts", "evaluation", "checkpoint"];

pub(super) enum Opening {
    Ready(Box<Ready>),
    /// With warnings of the damage that was found.
    AlreadyFinished(Box<Summary>, Vec<String>),
}

pub(super) struct Ready {
    pub folder: Locked,
    pub trainer: Trainer,
    pub record: Record,
    pub warnings: Vec<String>,
    /// The resolved experiment that the logs already show, if any.
    pub logged_settings: Option<String>,
    /// Whether the folder already has the last checkpoint and policy, and lacks only its summary.
    pub is_all_saved: bool,
}

/// Whatever is refused leaves the folder as it was.
pub(super) fn open(
    experiment: &Experiment,
    options: &RunOptions,
    supervisor: &Supervisor,
) -> Result<Opening> {
    if options.resume {
        let out = options.out.as_deref();
        let out = out.ok_or(Error::Input("--resume needs the run's folder as --out".into()))?;
        if Directory::open(out).map_or(Ok(None), |out| folder::trace_of_run(&out))?.is_some() {
            return reopen(experiment, folder::take(Some(out), "")?, &options.registry, supervisor);
        }
    }
    let trainer = experiment.supervised_trainer(&options.registry, supervisor)?;
    let name = options.name.clone().unwrap_or_else(|| experiment.agent.name().to_lowercase());
    let folder = folder::take(options.out.as_deref(), &name)?;
    if let Some(file) = folder::trace_of_run(&folder)? {
        return Err(Error::Input(format!(
            "{} already holds a run (it has {file}); pass --resume to continue it, or choose \
             another --out",
            folder.path.display()
        )));
    }
    Ok(Opening::Ready(Box::new(Ready::new(folder, trainer, Record::default()))))
}

impl Ready {
    fn new(folder: Locked, trainer: Trainer, record: Record) -> Self {
        let warnings = trainer.warnings().iter().map(ToString::to_string).collect();
        Self { folder, trainer, record, warnings, logged_settings: None, is_all_saved: false }
    }
}

fn reopen(
    experiment: &Experiment,
    folder: Locked,
    registry: &Registry,
    supervisor: &Supervisor,
) -> Result<Opening> {
    let restart = |folder: Locked| {
        let trainer = experiment.supervised_trainer(registry, supervisor)?;
        Checkpoints(&folder).tidy(&[])?;
        Ok(Opening::Ready(Box::new(Ready::new(folder, trainer, Record::default()))))
    };
    let load = |checkpoint| Loaded::new(experiment, checkpoint, &folder, registry, supervisor);
    let found = Checkpoints(&folder).find()?;
    // The folder's own file may have been edited, so a checkpoint's copy comes first.
    let earlier = match &found.newest_intact {
        Some(newest) => {
            let name = newest.path.display().to_string();
            Document::parse(&name, &newest.header.experiment)?.read(registry)?
        }
        None if has_nothing_yet(&folder)? => return restart(folder),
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

    let summary = match read_summary(&folder)? {
        Some(summary)
            if summary.status == Status::Finished && summary.steps >= experiment.steps =>
        {
            let warnings = rebuild::finished_run(&folder, found, &summary, load)?;
            return Ok(Opening::AlreadyFinished(Box::new(summary), warnings));
        }
        other => other,
    };
    // A run that finishes or is stopped writes a checkpoint first.
    let last_saved = summary.filter(|it| it.status != Status::Failed).map(|it| it.steps);
    let Found { newest_intact, damaged } = found;
    let mut fallbacks: Vec<_> = damaged.iter().map(|damaged| damaged.1.clone()).collect();
    let Some(newest) = newest_intact else {
        check_nothing_is_lost(&folder, &earlier, last_saved.is_some(), &fallbacks)?;
        return restart(folder);
    };
    if let Some(steps) = last_saved.filter(|&steps| steps > newest.steps && damaged.is_empty()) {
        fallbacks.push(format!("the checkpoint of step {steps} is gone"));
    }

    let version = newest.header.version.clone();
    let loaded = load(newest)?;
    let damage = damage::find(&folder, !loaded.record.best_policy.is_empty())?;
    let rebuilt = loaded.rebuild(&folder, damage)?;
    let steps = loaded.trainer.steps();
    let is_complete = steps >= experiment.steps && !loaded.record.is_evaluation_due;
    let is_all_saved = is_complete && loaded.matches_policy_in(&folder, registry)?;
    let Loaded { trainer, record, mut losses, experiment: resolved } = loaded;
    let mut ready = Ready { is_all_saved, ..Ready::new(folder, trainer, record) };
    let Ready { record, warnings, .. } = &mut ready;
    if version != env!("CARGO_PKG_VERSION") {
        losses.push(format!("version {} wrote the checkpoint", version.escape_debug()));
    }
    if earlier.device != experiment.device {
        losses.push(format!("the checkpoint was trained on {:?}", earlier.device));
    }
    warnings.extend(fallbacks.iter().map(|cause| format!("{cause}; falling back to step {steps}")));
    warnings.extend(rebuilt);
    for loss in losses.iter().filter(|_| !is_complete) {
        warnings.push(format!("the run may not go on exactly as an unbroken one would: {loss}"));
        record.inexact.push(format!("at step {steps}, {loss}"));
    }
    let [was, is] = [earlier, experiment.clone()].map(|mut it| {
        record.began_in_format_1.then(|| it.keep_format_1_evaluation());
        file::write(&Evaluation { every: Every::AtEnd, ..it.evaluation })
    });
    if was? != is? && record.best_return.take().is_some() {
        let warning = "evaluation: its settings have changed, so the best policy is chosen afresh";
        record.evaluation.clear();
        warnings.push(warning.into());
    }
    ready.logged_settings = Some(resolved);
    Checkpoints(&ready.folder).tidy(&damaged)?;
    Ok(Opening::Ready(Box::new(ready)))
}

/// A damaged one counts as none, and is written again when the run ends.
fn read_summary(folder: &Directory) -> Result<Option<Summary>> {
    let read = folder.read(folder::SUMMARY)?.map(BufReader::new).map(serde_json::from_reader);
    match read {
        Some(Ok(summary)) => Ok(Some(Summary { folder: folder.path.clone(), ..summary })),
        Some(Err(error)) if error.is_io() => Err(folder.reading(folder::SUMMARY)(error.into())),
        _ => Ok(None),
    }
}

/// Whether all that it holds is an `experiment.ron` that a crash left empty or zeroed.
fn has_nothing_yet(folder: &Directory) -> Result<bool> {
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
) -> Result<()> {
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

fn refuse_restart(folder: &Directory, problem: String) -> Error {
    unusable(&folder.path, problem + "\nTo start from the beginning, choose another --out.")
}

/// Refuses any difference that would make the two halves of a run belong to different experiments.
pub(crate) fn check_same_run(folder: &Path, earlier: &Experiment, now: &Experiment) -> Result<()> {
    let (old, new) = (deciding_settings(earlier)?, deciding_settings(now)?);
    let mut paths: Vec<_> = old.keys().chain(new.keys()).collect();
    paths.sort();
    paths.dedup();
    paths.retain(|&path| old.get(path) != new.get(path));
    paths.retain(|&path| path != "steps" || now.steps < earlier.steps);
    // Another agent or env differs in all of its fields, which its name says better.
    let is_inside = |path: &str, outer: &str| path.starts_with(&format!("{outer}."));
    let outermost = paths.iter().filter(|path| !paths.iter().any(|outer| is_inside(path, outer)));
    let lines: Vec<_> = outermost
        .map(|&path| {
            let [was, is] =
                [&old, &new].map(|side| side.get(path).map_or("not set", String::as_str));
            format!("\n  {path}: was {was}, and is now {is}")
        })
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{} holds a run with other settings:{}\nA resumed run may have more `steps`, and may \
         change only these: {}",
        folder.display(),
        lines.concat(),
        MAY_DIFFER.join(", ")
    )))
}

fn deciding_settings(experiment: &Experiment) -> Result<BTreeMap<String, String>> {
    let settings = Document::parse(folder::EXPERIMENT, &experiment.to_ron()?)?.flatten();
    let decides = |path: &str| !MAY_DIFFER.contains(&path.split('.').next().unwrap_or(path));
    let as_text = |(path, value)| match value {
        Flat::Number(number) => (path, number.to_string()),
        Flat::Bool(flag) => (path, flag.to_string()),
        Flat::Text(text) => (path, text),
    };
    Ok(settings.into_iter().filter(|(path, _)| decides(path)).map(as_text).collect())
}
