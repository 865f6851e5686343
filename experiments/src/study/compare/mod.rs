//! Comparing runs: groups of seeds, their scores, and how sure those are.

mod curves;
mod find;
mod labels;
mod metric;
mod plot;
mod settings;
mod statistics;
mod table;

pub(super) use curves::XAxis;
pub(super) use metric::RETURN;
pub use statistics::Estimate;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Serialize;
use thorndike_agents::Registry;

use super::outcome::{counted, tally};
use super::{Outcome, RunState};
use crate::error::{Error, Result};
use find::Found;
use settings::{Settings, within};
use statistics::{estimate, interquartile_mean, probability_of_improvement, sorted};

/// With three seeds a side, pure chance puts all of one above all of the other once in ten times.
const FEWEST_SEEDS: usize = 5;
const RESAMPLES: usize = 10_000;

/// Runs that differ only in these belong to one group.
const NOT_OF_A_GROUP: &[&str] = &[
    "seed",
    "workers",
    "threads",
    "env_timeout",
    "env_restarts",
    "checkpoint",
    "evaluation.every",
    "evaluation.best_by",
];

/// Groups that differ in these may be scored on different scales.
const OF_THE_TASK: [&str; 5] =
    ["env", "wrappers", "parameters", "evaluation.env", "evaluation.wrappers"];

/// Groups of runs on one env. It displays as a table, and serialises as `compare --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The env's name, with its id if it has one.
    pub env: String,
    /// The `eval/` tag that scores a run, without the prefix.
    pub metric: String,
    /// In the order in which their runs were found.
    pub groups: Vec<Group>,
    /// What a reader must know before drawing a conclusion.
    pub notes: Vec<String>,
}

/// Runs that differ only in their seeds. A run's score is the metric of its last evaluation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// `settings` in one line, or the agent's name if this is the only group.
    pub label: String,
    /// The paths that tell this group from the others, with their values as RON.
    pub settings: BTreeMap<String, String>,
    /// The runs that finished.
    pub finished: usize,
    /// Those of them that have a score. Only these enter the statistics.
    pub scored: usize,
    /// The runs that met an error.
    pub failed: usize,
    /// The runs that are going on, were stopped, or never started.
    pub unfinished: usize,
    /// Whether fewer than five have a score, which is too few to conclude anything.
    pub too_few_seeds: bool,
    /// The interquartile mean of the scores, if there are any.
    pub iqm: Option<Estimate>,
    /// The probability that a run of this group scores above one of the first, which has none.
    pub probability_of_improvement: Option<Estimate>,
    /// One for each seed.
    pub runs: Vec<Outcome>,
}

/// Compares the runs in `folders`, each of which is a run or holds some at any depth, by their
/// mean returns.
///
/// `registry` fills in the defaults that runs of older versions lack. It need not know every name.
pub fn compare(
    folders: impl IntoIterator<Item = impl AsRef<Path>>,
    registry: &Registry,
) -> Result<Comparison> {
    compare_by(folders, RETURN, registry)
}

/// Like [`compare`], by any `eval/` tag, such as `"success_rate"` or `"eval/length_mean"`.
///
/// Finished runs that lack the tag are left out with a note. If all lack it, it is refused.
pub fn compare_by(
    folders: impl IntoIterator<Item = impl AsRef<Path>>,
    metric: &str,
    registry: &Registry,
) -> Result<Comparison> {
    let metric = metric.strip_prefix(metric::PREFIX).unwrap_or(metric);
    let folders: Vec<_> = folders.into_iter().map(|folder| folder.as_ref().to_owned()).collect();
    let (mut found, damage) = find::runs(&folders, registry)?;
    if metric != RETURN {
        found.iter_mut().for_each(|run| metric::complete_from_table(&mut run.outcome));
    }
    let env = common_env(&found)?;
    let total = found.len();
    let (settings, runs): (Vec<_>, Vec<_>) = by_settings(found, metric).into_iter().unzip();
    let repeats = total - runs.iter().map(Vec::len).sum::<usize>();
    let differences = labels::distinguishing(&settings.iter().collect::<Vec<_>>());
    let agent = settings[0].get("agent").unwrap_or_default();

    let unscored = metric::note_of_unscored(runs.iter().flatten(), metric)?;
    let scores =
        |runs: &[Outcome]| sorted(runs.iter().filter_map(|run| metric::score(run, metric)));
    let baseline = scores(&runs[0]);
    let groups =
        runs.into_iter().zip(differences).enumerate().map(|(index, (runs, differences))| {
            let [finished, failed, unfinished] = tally(&runs);
            let scores = scores(&runs);
            let is_tested = index > 0 && !scores.is_empty() && !baseline.is_empty();
            let label: Vec<_> =
                differences.iter().map(|(path, value)| format!("{path}={value}")).collect();
            Group {
                label: if label.is_empty() { agent.to_owned() } else { label.join(", ") },
                settings: differences.into_iter().collect(),
                finished,
                scored: scores.len(),
                failed,
                unfinished,
                too_few_seeds: scores.len() < FEWEST_SEEDS,
                iqm: (!scores.is_empty())
                    .then(|| estimate([&scores], interquartile_mean, RESAMPLES)),
                probability_of_improvement: is_tested
                    .then(|| estimate([&scores, &baseline], probability_of_improvement, RESAMPLES)),
                runs,
            }
        });
    let groups: Vec<_> = groups.collect();
    let notes = notes(&groups, repeats).into_iter().chain(unscored).chain(damage).collect();
    Ok(Comparison { env, metric: metric.to_owned(), notes, groups })
}

fn common_env(found: &[Found]) -> Result<String> {
    let env = |run: &Found| {
        let name = run.settings.get("env").unwrap_or_default();
        let source = ["id", "entry_point", "module"].into_iter().find_map(|field| {
            let value = run.settings.get(&format!("env.{field}"));
            let value = value.filter(|value| !["None", "\"\""].contains(value))?;
            Some(format!("{name}({field}: {value})"))
        });
        source.unwrap_or_else(|| name.to_owned())
    };
    let first = found.first().ok_or(Error::Input("there are no runs to compare".into()))?;
    let common = env(first);
    for run in found {
        if env(run) != common {
            return Err(Error::Input(format!(
                "returns on different envs cannot be compared: {} is on {common}, and {} is on {}",
                first.outcome.folder.display(),
                run.outcome.folder.display(),
                env(run),
            )));
        }
    }
    Ok(common)
}

/// A seed counts once in a group, since running it again gives the same result and no new evidence.
fn by_settings(found: Vec<Found>, metric: &str) -> Vec<(Settings, Vec<Outcome>)> {
    let mut groups: Vec<(Settings, Vec<Outcome>)> = Vec::new();
    let mut places = HashMap::new();
    for Found { outcome, settings } in found {
        let place =
            *places.entry(settings.without(NOT_OF_A_GROUP)).or_insert_with_key(|settings| {
                groups.push((settings.clone(), Vec::new()));
                groups.len() - 1
            });
        let runs = &mut groups[place].1;
        match runs.iter_mut().find(|run| run.seed == outcome.seed) {
            Some(earlier) if metric::score(earlier, metric).is_some() => {}
            Some(earlier)
                if earlier.state == RunState::Finished && outcome.state != earlier.state => {}
            Some(earlier) if outcome.state != RunState::NotStarted => *earlier = outcome,
            Some(_) => {}
            None => runs.push(outcome),
        }
    }
    groups
}

fn notes(groups: &[Group], repeats: usize) -> Vec<String> {
    let sum = |count: fn(&Group) -> usize| groups.iter().map(count).sum::<usize>();
    let mut notes = Vec::new();
    let few = sum(|group| group.too_few_seeds.into());
    if few > 0 {
        notes.push(format!(
            "Too few seeds to conclude anything in {few} of {}: a group needs {FEWEST_SEEDS} finished runs, and 10 are better.",
            counted(groups.len(), "group"),
        ));
    }
    let (failed, unfinished) = (sum(|group| group.failed), sum(|group| group.unfinished));
    if failed + unfinished > 0 {
        notes.push(format!(
            "The statistics leave out {failed} failed and {}, which may flatter their groups.",
            counted(unfinished, "unfinished run"),
        ));
    }
    if repeats > 0 {
        notes.push(format!(
            "Left out for repeating the settings and seed of another: {}.",
            counted(repeats, "run")
        ));
    }
    let paths: BTreeSet<_> = groups.iter().flat_map(|group| group.settings.keys()).collect();
    let of_the_task =
        paths.into_iter().filter(|path| OF_THE_TASK.iter().any(|outer| within(path, outer)));
    let of_the_task: Vec<_> = of_the_task.map(String::as_str).collect();
    if !of_the_task.is_empty() {
        let paths = of_the_task.join(", ");
        notes.push(format!(
            "The groups differ in {paths}, so their returns may not be on one scale."
        ));
    }
    notes
}
