//! Which settings may differ between a checkpoint and the run that goes on from it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::error::{Error, Result};
use crate::file::{self, Flat};
use crate::{Evaluation, Every, Experiment, StoppedBy};

/// These change a run's speed, the faults that it survives, when it ends, or what is measured and
/// saved beside it.
const MAY_DIFFER: [&str; 8] = [
    "workers",
    "threads",
    "device",
    "env_timeout",
    "env_restarts",
    "stop",
    "evaluation",
    "checkpoint",
];

/// One setting that two experiments give different values.
pub(super) struct Difference {
    pub path: String,
    pub was: String,
    is: String,
}

impl Difference {
    /// The first step of its path.
    pub fn field(&self) -> &str {
        self.path.split('.').next().unwrap_or_default()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n  {}: was {}, and is now {}", self.path, self.was, self.is)
    }
}

/// Those outside [`MAY_DIFFER`]. Another agent or env differs in all of its fields, so only its name is given.
pub(super) fn differences(earlier: &Experiment, now: &Experiment) -> Result<Vec<Difference>> {
    let (old, new) = (deciding_settings(earlier)?, deciding_settings(now)?);
    let mut paths: Vec<_> = old.keys().chain(new.keys()).collect();
    paths.sort();
    paths.dedup();
    paths.retain(|&path| old.get(path) != new.get(path));
    let is_inside = |path: &str, outer: &str| path.starts_with(&format!("{outer}."));
    let outermost = paths.iter().filter(|path| !paths.iter().any(|outer| is_inside(path, outer)));
    let difference = |&path: &&String| {
        let [was, is] =
            [&old, &new].map(|side| side.get(path).map_or("not set", String::as_str).to_owned());
        Difference { path: path.clone(), was, is }
    };
    Ok(outermost.map(difference).collect())
}

/// Refuses any difference that would make the two halves of a run belong to different experiments.
pub(crate) fn check_same_run(folder: &Path, earlier: &Experiment, now: &Experiment) -> Result<()> {
    let mut found = differences(earlier, now)?;
    found.retain(|difference| difference.path != "steps" || now.steps < earlier.steps);
    if found.is_empty() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{} holds a run with other settings:{}\nA resumed run may have more `steps`, and may \
         change only these: {}\nTo change others, branch a new run from it with --from.",
        folder.display(),
        found.iter().map(ToString::to_string).collect::<String>(),
        MAY_DIFFER.join(", ")
    )))
}

/// Whether a run that ended early would end there under its present settings too.
pub(crate) fn is_still_stopped(
    by: StoppedBy,
    earlier: &Experiment,
    now: &Experiment,
) -> Result<bool> {
    Ok(match by {
        StoppedBy::Caller => now.steps == earlier.steps,
        StoppedBy::Seconds => now.stop == earlier.stop,
        _ => {
            now.stop == earlier.stop
                && scoring_settings(earlier, false)? == scoring_settings(now, false)?
        }
    })
}

/// The settings that make two evaluations comparable, as text.
pub(super) fn scoring_settings(experiment: &Experiment, began_in_format_1: bool) -> Result<String> {
    let mut experiment = experiment.clone();
    if began_in_format_1 {
        experiment.keep_format_1_evaluation();
    }
    file::write(&Evaluation { every: Every::AtEnd, ..experiment.evaluation.absolute() })
}

fn deciding_settings(experiment: &Experiment) -> Result<BTreeMap<String, String>> {
    let decides = |path: &str| !MAY_DIFFER.contains(&path.split('.').next().unwrap_or(path));
    let as_text = |(path, value)| match value {
        Flat::Number(number) => (path, number.to_string()),
        Flat::Bool(flag) => (path, flag.to_string()),
        Flat::Text(text) => (path, text),
    };
    Ok(experiment.flatten()?.into_iter().filter(|(path, _)| decides(path)).map(as_text).collect())
}
