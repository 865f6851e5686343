//! The `eval/` tag that runs are scored by.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use crate::error::{Error, Result};
use crate::study::outcome::counted;
use crate::study::{Outcome, RunState};
use crate::{folder, logs};

pub(super) const PREFIX: &str = "eval/";
pub(in crate::study) const RETURN: &str = "return_mean";
/// The most runs that a note names.
const MOST_NAMED: usize = 3;

pub(super) fn score(run: &Outcome, metric: &str) -> Option<f64> {
    let score =
        if metric == RETURN { run.return_mean } else { run.evaluation.get(metric).copied() };
    score.filter(|score| score.is_finite())
}

/// Version 0.1.0 left all but the return out of its summaries. It always evaluated at the last
/// step, so the rest is in the table there.
pub(super) fn complete_from_table(run: &mut Outcome) {
    let Some(mean) = run.return_mean.filter(|_| run.evaluation.is_empty()) else { return };
    let (path, mut values) = (run.folder.join(folder::METRICS), BTreeMap::new());
    let is_intact = File::open(&path).and_then(|table| {
        logs::read_rows(table, |row| {
            let name = row.tag.strip_prefix(PREFIX).filter(|_| row.step == run.steps);
            values.extend(name.map(|name| (name.to_owned(), row.value)));
            Ok(())
        })
    });
    let has_return = values.insert(RETURN.to_owned(), mean).is_some();
    if !(has_return && is_intact.unwrap_or(false)) {
        run.error = Some(format!("{} cannot be read to its end", path.display()));
    }
    run.evaluation = values;
}

/// Says which finished runs have no score, and what they have. A tag that none has is refused,
/// unless it is the default.
pub(super) fn note_of_unscored<'a>(
    runs: impl Iterator<Item = &'a Outcome>,
    metric: &str,
) -> Result<Option<String>> {
    let finished = runs.filter(|run| run.state == RunState::Finished);
    let (scored, unscored): (Vec<_>, Vec<_>) =
        finished.partition(|run| score(run, metric).is_some());
    if unscored.is_empty() {
        return Ok(None);
    }
    let tags = unscored.iter().flat_map(|run| run.evaluation.keys()).filter(|tag| *tag != metric);
    let tags = Vec::from_iter(tags.map(String::as_str).collect::<BTreeSet<_>>());
    let logged = match tags.is_empty() {
        true => "no evaluation was made, as with `evaluation.every: Never`".to_owned(),
        false => format!("the tags there are {}", tags.join(", ")),
    };
    let name = |run: &&Outcome| run.error.clone().unwrap_or(run.folder.display().to_string());
    let folders = first_few(unscored.iter().map(name).collect());
    if scored.is_empty() && metric != RETURN {
        return Err(Error::Input(format!(
            "no finished run has {PREFIX}{metric} ({folders}); {logged}"
        )));
    }
    Ok(Some(format!(
        "Left out for having no {PREFIX}{metric}: {} ({folders}); {logged}.",
        counted(unscored.len(), "finished run"),
    )))
}

/// `a, b, c and 4 more`.
pub(super) fn first_few(names: Vec<String>) -> String {
    match names.len().saturating_sub(MOST_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MOST_NAMED].join(", ")),
    }
}

/// `Return`, or else the tag's own name.
pub(super) fn title(metric: &str) -> &str {
    if metric == RETURN { "Return" } else { metric }
}

/// The tag under which training episodes log the same quantity.
pub(super) fn training_tag(metric: &str) -> String {
    match metric {
        RETURN => "charts/episodic_return".into(),
        "length_mean" => "charts/episodic_length".into(),
        "success_rate" => "charts/success_rate".into(),
        name => format!("episode/{name}"),
    }
}
