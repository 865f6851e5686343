//! What a run begins with: a new folder, or the state in an old one.

use std::collections::BTreeMap;
use std::path::Path;

use thorndike_agents::{Registry, Trainer};
use thorndike_envs::Supervisor;

use super::RunOptions;
use super::record::Record;
use crate::checkpoint::{Checkpoints, Found, unusable};
use crate::error::{Error, Result};
use crate::file::{self, Document, Flat};
use crate::folder::{self, RunFolder};
use crate::{Evaluation, Every, Experiment, Status, Summary, load_policy};

/// These change a run's speed, the faults that it survives, or what is measured and saved beside it.
const MAY_DIFFER: [&str; 7] =
    ["workers", "threads", "device", "env_timeout", "env_restarts", "evaluation", "checkpoint"];

pub(super) enum Opening {
    Ready(Box<Ready>),
    AlreadyFinished(Box<Summary>),
}

pub(super) struct Ready {
    pub folder: RunFolder,
    pub trainer: Trainer,
    pub record: Record,
    pub warnings: Vec<String>,
    /// The resolved experiment that the logs already show, if any.
    pub logged_settings: Option<String>,
}

/// Whatever is refused leaves the folder as it was.
pub(super) fn open(
    experiment: &Experiment,
    options: &RunOptions,
    supervisor: &Supervisor,
) -> Result<Opening> {
    match (options.resume, options.out.as_deref()) {
        (true, None) => {
            return Err(Error::Input("--resume needs the run's folder as --out".into()));
        }
        (true, Some(out))
            if [folder::EXPERIMENT, folder::CHECKPOINTS]
                .iter()
                .any(|name| out.join(name).exists()) =>
        {
            return reopen(experiment, RunFolder::open(out)?, &options.registry, supervisor);
        }
        _ => {}
    }
    let trainer = experiment.supervised_trainer(&options.registry, supervisor)?;
    let name = options.name.clone().unwrap_or_else(|| experiment.agent.name().to_lowercase());
    Ok(Opening::Ready(Box::new(Ready::new(
        RunFolder::create(options.out.as_deref(), &name)?,
        trainer,
    ))))
}

impl Ready {
    fn new(folder: RunFolder, trainer: Trainer) -> Self {
        let warnings = trainer.warnings().iter().map(ToString::to_string).collect();
        Self { folder, trainer, record: Record::default(), warnings, logged_settings: None }
    }
}

fn reopen(
    experiment: &Experiment,
    folder: RunFolder,
    registry: &Registry,
    supervisor: &Supervisor,
) -> Result<Opening> {
    let checkpoints = Checkpoints::of(&folder.path);
    let Found { newest_intact, damaged } = checkpoints.find()?;
    let newest = newest_intact.map(|(path, intact)| {
        let header = intact.header().map_err(|cause| unusable(&path, cause))?;
        Ok::<_, Error>((path, intact, header))
    });
    let newest = newest.transpose()?;
    // The folder's own file may have been edited, so a checkpoint's copy comes first.
    let earlier = match &newest {
        Some((path, _, header)) => {
            Document::parse(&path.display().to_string(), &header.experiment)?.read(registry)?
        }
        None => Experiment::load(folder.path.join(folder::EXPERIMENT), registry)?,
    };
    check_same_run(&folder.path, &earlier, experiment)?;

    // A summary that cannot be read is written again when the run ends.
    let summary = Summary::load(&folder.path).ok().flatten();
    let status = summary.as_ref().map(|summary| summary.status);
    let is_complete =
        |summary: &Summary| summary.status == Status::Finished && summary.steps >= experiment.steps;
    if let Some(summary) = summary.filter(is_complete) {
        return Ok(Opening::AlreadyFinished(Box::new(summary)));
    }
    let damage: Vec<_> =
        damaged.iter().map(|(path, cause)| format!("{}: {cause}", path.display())).collect();
    let Some((path, intact, header)) = newest else {
        check_nothing_is_lost(&folder, &earlier, status, &damage)?;
        let ready = Ready::new(folder, experiment.supervised_trainer(registry, supervisor)?);
        checkpoints.tidy(&[])?;
        return Ok(Opening::Ready(Box::new(ready)));
    };

    let stored = load_policy(folder.path.join(folder::POLICY), registry).ok();
    let mut ready = Ready::new(folder, experiment.trainer_to_resume(stored.as_ref(), supervisor)?);
    let Ready { trainer, record, warnings, .. } = &mut ready;
    let loaded = intact.load(&mut |state| record.state(trainer, state));
    let mut losses = loaded.map_err(|cause| unusable(&path, cause))?;
    if header.version != env!("CARGO_PKG_VERSION") {
        losses.push(format!("version {} wrote the checkpoint", header.version.escape_debug()));
    }
    if earlier.device != experiment.device {
        losses.push(format!("the checkpoint was trained on {:?}", earlier.device));
    }
    let steps = trainer.steps();
    warnings.extend(damage.iter().map(|cause| format!("{cause}; falling back to step {steps}")));
    for loss in losses {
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
    ready.logged_settings = Some(header.experiment);
    checkpoints.tidy(&damaged)?;
    Ok(Opening::Ready(Box::new(ready)))
}

/// A folder with no checkpoint is started afresh, but only if its run never had one.
fn check_nothing_is_lost(
    folder: &RunFolder,
    earlier: &Experiment,
    status: Option<Status>,
    damage: &[String],
) -> Result<()> {
    let has = |name| folder.path.join(name).exists();
    let is_resolved = || {
        let text = std::fs::read_to_string(folder.path.join(folder::EXPERIMENT));
        text.is_ok_and(|text| earlier.to_ron().is_ok_and(|resolved| resolved == text))
    };
    let problem = if !damage.is_empty() {
        format!("no checkpoint is intact\n  {}", damage.join("\n  "))
    } else if matches!(status, Some(Status::Finished | Status::Interrupted))
        || has(folder::POLICY) && !has(folder::CHECKPOINTS)
    {
        "its checkpoints are gone".to_owned()
    } else if folder.trace_of_training().is_none() && !is_resolved() {
        format!("no run wrote its {}, and a run would replace it", folder::EXPERIMENT)
    } else {
        return Ok(());
    };
    Err(unusable(&folder.path, problem + "\nTo start from the beginning, choose another --out."))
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
