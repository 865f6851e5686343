//! From a sweep file to its configurations.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use thorndike_agents::Registry;
use thorndike_envs::{Rng, SettingError};

use super::sample::Distribution;
use super::{Configuration, Sweep, names};
use crate::error::{Error, Result};
use crate::file::{Document, Override, Part};
use crate::{Experiment, bundled};

const MOST_RUNS: usize = 20_000;

/// The shape of the file. Values are taken from the document, where they keep their places.
#[derive(Deserialize)]
#[serde(rename = "Sweep")]
struct Fields {
    experiment: PathBuf,
    #[serde(default)]
    seeds: Vec<u64>,
    #[serde(default, rename = "set")]
    _set: BTreeMap<String, IgnoredAny>,
    #[serde(default, rename = "grid")]
    _grid: BTreeMap<String, Vec<IgnoredAny>>,
    #[serde(default)]
    sample: BTreeMap<String, Distribution>,
    trials: Option<usize>,
    #[serde(default)]
    sample_seed: u64,
}

/// A path in the sweep file, with one of its values.
type Assignment<'a> = (&'a Part, Document);

pub(super) fn load(path: &Path, registry: &Registry) -> Result<Sweep> {
    let document = Document::load(path)?;
    if document.part("experiment").is_none() && document.part("agent").is_some() {
        return Err(Error::Input(format!(
            "{} is an experiment; a sweep names one, as in `Sweep(experiment: \"dqn.ron\", seeds: [1, 2])`",
            path.display()
        )));
    }
    let fields: Fields = document.read(registry)?;
    let [set, grid, sample] = ["set", "grid", "sample"]
        .map(|name| document.part(name).map_or(Vec::new(), |map| map.parts()));
    let axes: Vec<Vec<Part>> = grid.iter().map(|entry| entry.value.parts()).collect();
    check_paths(set.iter().chain(&grid).chain(&sample))?;
    fields.check(&document, &grid, &axes)?;

    let base = find_experiment(path, &fields.experiment)
        .map_err(|error| document.locate(&SettingError::new("experiment", error)))?;
    let constants: Vec<Assignment<'_>> =
        set.iter().map(|entry| (entry, entry.value.clone())).collect();
    let mut configurations: Vec<Configuration> = Vec::new();
    // The grid point and the place in `configurations` of each resolved experiment.
    let mut seen = HashMap::new();
    for trial in 0..fields.trials.unwrap_or(1) {
        let draw = |entry| (entry, fields.draw(entry, trial));
        let drawn: Vec<Assignment<'_>> = sample.iter().map(draw).collect();
        for point in 0..axes.iter().map(Vec::len).product() {
            let varied = [grid_point(&grid, &axes, point), drawn.clone()].concat();
            let configuration = configure(&base, &constants, &varied, registry)?;
            let here = (point, configurations.len());
            match *seen.entry(configuration.resolved.clone()).or_insert(here) {
                first if first == here => configurations.push(configuration),
                // An earlier trial drew the same values.
                (first_point, _) if first_point == point => {}
                (_, first) => {
                    let (first, again) = (&configurations[first].label, configuration.label);
                    let problem = format!("`{first}` and `{again}` are the same experiment");
                    return Err(document.locate(&SettingError::new("grid", problem)));
                }
            }
        }
    }
    let seeds = if fields.seeds.is_empty() {
        vec![configurations[0].experiment.seed]
    } else {
        fields.seeds
    };
    Ok(Sweep { configurations, seeds, registry: registry.clone() })
}

impl Fields {
    fn check(&self, document: &Document, grid: &[Part], axes: &[Vec<Part>]) -> Result<()> {
        let refuse =
            |path: &str, problem: &str| Err(document.locate(&SettingError::new(path, problem)));
        let is_written = |name| document.part(name).is_some();
        for name in ["seeds", "grid", "sample"] {
            if document.part(name).is_some_and(|part| part.parts().is_empty()) {
                return refuse(name, "is empty; fill it, or leave it out");
            }
        }
        if let Some((entry, _)) = grid.iter().zip(axes).find(|(_, values)| values.is_empty()) {
            return Err(entry.refuse(format_args!("grid: the list for {:?} is empty", entry.step)));
        }
        let mut seeds = HashSet::new();
        if let Some(index) = self.seeds.iter().position(|seed| !seeds.insert(seed)) {
            return refuse(&format!("seeds.{index}"), "this seed is given twice");
        }
        match (is_written("sample"), self.trials) {
            (true, None) => return refuse("sample", "needs `trials`, the number of draws"),
            (true, Some(0)) => return refuse("trials", "must be at least 1"),
            (false, Some(_)) => return refuse("trials", "has no effect without `sample`"),
            (false, None) if is_written("sample_seed") => {
                return refuse("sample_seed", "has no effect without `sample`");
            }
            _ => {}
        }
        for entry in document.part("sample").iter().flat_map(Document::parts) {
            if let Some(problem) = self.sample[&entry.step].problem() {
                return Err(entry.refuse(format_args!("sample: {}: {problem}", entry.value)));
            }
        }
        // A float, because the product of a few long lists overflows any integer.
        let points: f64 = axes.iter().map(|values| values.len() as f64).product();
        let (trials, seeds) = (self.trials.unwrap_or(1), self.seeds.len().max(1));
        let runs = points * trials as f64 * seeds as f64;
        if runs > MOST_RUNS as f64 {
            let factors = format!("grid points: {points}, trials: {trials}, seeds: {seeds}");
            return refuse(
                "",
                &format!("{runs} runs ({factors}) are over the limit of {MOST_RUNS}"),
            );
        }
        Ok(())
    }

    /// Each path and trial has its own stream, so adding either keeps the other draws.
    fn draw(&self, entry: &Part, trial: usize) -> Document {
        let mut rng = Rng::stream(self.sample_seed, &entry.step, trial as u64);
        self.sample[&entry.step].draw(&entry.value, &mut rng)
    }
}

fn check_paths<'a>(entries: impl Iterator<Item = &'a Part>) -> Result<()> {
    let mut seen = HashSet::new();
    for entry in entries {
        let edit = Override::of_entry(entry, &entry.value)?;
        if edit.sets("seed") {
            return Err(entry.refuse("give seeds as `seeds: [1, 2, 3]`"));
        }
        if !seen.insert(edit.path().join(".").to_lowercase()) {
            return Err(entry.refuse(format_args!("{:?} is given twice", entry.step)));
        }
    }
    Ok(())
}

/// Beside the sweep file or else bundled, whatever the working folder holds.
fn find_experiment(sweep: &Path, name: &Path) -> Result<Document> {
    let beside = sweep.parent().unwrap_or(Path::new("")).join(name);
    match bundled::BUNDLED.iter().find(|(bundled, _)| name.as_os_str() == *bundled) {
        Some((name, text)) if !beside.is_file() => {
            Document::parse(&format!("the bundled {name}.ron"), text)
        }
        _ => bundled::find(&beside),
    }
}

/// The last axis changes fastest.
fn grid_point<'a>(grid: &'a [Part], axes: &[Vec<Part>], point: usize) -> Vec<Assignment<'a>> {
    let mut stride: usize = axes.iter().map(Vec::len).product();
    let pick = |(entry, values): (&'a Part, &Vec<Part>)| {
        stride /= values.len();
        (entry, values[point / stride % values.len()].value.clone())
    };
    grid.iter().zip(axes).map(pick).collect()
}

fn configure(
    base: &Document,
    constants: &[Assignment<'_>],
    varied: &[Assignment<'_>],
    registry: &Registry,
) -> Result<Configuration> {
    let edits =
        constants.iter().chain(varied).map(|(entry, value)| Override::of_entry(entry, value));
    let mut edits = edits.collect::<Result<Vec<_>>>()?;
    let shown = edits[constants.len()..].iter().zip(varied);
    let shown: Vec<_> =
        shown.map(|(edit, (_, value))| (edit.path().join("."), value.to_string())).collect();
    let (label, stem) = (names::label(&shown), names::stem(&shown));
    // A whole is set before its parts, which it would otherwise undo.
    edits.sort_by_key(|edit| edit.path().len());
    let mut document = base.clone();
    let read =
        document.apply::<Experiment>(&edits, registry).and_then(|()| document.read(registry));
    let experiment: Experiment = read.map_err(|error| super::in_configuration(&label, error))?;
    Ok(Configuration { resolved: experiment.to_ron()?, experiment, document, label, stem })
}
