//! Finding the runs in the folders that the user names.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use thorndike_agents::Registry;

use super::settings::Settings;
use crate::Summary;
use crate::error::{Error, Result};
use crate::file::Document;
use crate::folder::{self, is_run};
use crate::study::sweep::Plan;
use crate::study::{Outcome, RunState};

pub(super) struct Found {
    pub outcome: Outcome,
    pub settings: Settings,
}

struct Search<'a> {
    registry: &'a Registry,
    /// Real paths, so that a link neither repeats a run nor leads in a circle.
    visited: HashSet<PathBuf>,
    found: Vec<Found>,
    /// A sentence for each file that cannot be read.
    damage: Vec<String>,
}

/// In the order of `folders`; within one, in the order of its sweep, and then by name. With
/// them comes a note for each file that cannot be read, unless that leaves no run, which is refused.
pub(super) fn runs(folders: &[PathBuf], registry: &Registry) -> Result<(Vec<Found>, Vec<String>)> {
    let mut search =
        Search { registry, visited: HashSet::new(), found: Vec::new(), damage: Vec::new() };
    for folder in folders {
        if folder.is_file() {
            return Err(Error::Input(format!(
                "{} is a file, and not a run's folder",
                folder.display()
            )));
        }
        if !search.visit(folder)? {
            return Err(Error::Input(format!(
                "{} is not a run, and holds none (a run has {} and {})",
                folder.display(),
                folder::EXPERIMENT,
                folder::METRICS,
            )));
        }
    }
    if !search.damage.is_empty() && search.found.iter().all(|run| is_unreadable(&run.outcome)) {
        return Err(Error::Input(search.damage.join("\n")));
    }
    Ok((search.found, search.damage))
}

impl Search<'_> {
    /// Whether there are runs here, be they new or not.
    fn visit(&mut self, folder: &Path) -> Result<bool> {
        let unreadable = |error| Error::Input(format!("cannot read {}: {error}", folder.display()));
        let real = folder.canonicalize().map_err(unreadable)?;
        if !self.visited.insert(real.clone()) {
            let mut folders = self.found.iter().map(|run| run.outcome.folder.canonicalize());
            return Ok(
                is_run(folder) || folders.any(|run| run.is_ok_and(|run| run.starts_with(&real)))
            );
        }
        if is_run(folder) {
            self.add(folder);
            return Ok(true);
        }
        let mut has_runs = false;
        let plan = Plan::load(folder).unwrap_or_else(|error| {
            self.damage.push(format!(
                "A sweep's groups come by name, and lack the runs that never started: {error}."
            ));
            None
        });
        if let Some(plan) = plan {
            has_runs = true;
            for run in plan.runs() {
                let path = folder.join(&run.name);
                let planned =
                    Document::parse(&run.name, &plan.configurations[run.configuration].experiment)?;
                let settings = Settings::of(&planned, self.registry)?;
                if is_run(&path) {
                    let known = self.found.len();
                    self.visit(&path)?;
                    // One that took all of its steps is not run again when the sweep's `stop` changes.
                    for run in &mut self.found[known..] {
                        run.settings.take_from(&settings, "stop");
                    }
                    continue;
                }
                self.found.push(Found {
                    outcome: Outcome::new(&path, run.seed, RunState::NotStarted),
                    settings,
                });
            }
        }
        for inner in subfolders(folder).map_err(unreadable)? {
            has_runs |= self.visit(&inner)?;
        }
        Ok(has_runs)
    }

    fn add(&mut self, run: &Path) {
        let path = run.join(folder::EXPERIMENT);
        let settings = Document::load(&path).and_then(|file| Settings::of(&file, self.registry));
        let mut settings = match settings {
            Ok(settings) if settings.get("env").is_some() => settings,
            other => {
                let cause = other
                    .map_or_else(|it| it.to_string(), |_| format!("{} has no env", path.display()));
                let cause = cause.lines().next().unwrap_or_default();
                return self.damage.push(format!("Left out, for want of its settings: {cause}."));
            }
        };
        let seed = settings.get("seed").and_then(|seed| seed.parse().ok()).unwrap_or(0);
        let outcome = Outcome::load(run, seed, 0);
        if let Ok(Some(Summary { from: Some(origin), .. })) = Summary::load(run) {
            settings.0.push(("from".into(), format!("{:?}", origin.history)));
        }
        if let Some(cause) = outcome.error.as_ref().filter(|_| is_unreadable(&outcome)) {
            self.damage.push(format!("Counted as unfinished: {cause}."));
        }
        self.found.push(Found { outcome, settings });
    }
}

fn is_unreadable(run: &Outcome) -> bool {
    run.state == RunState::Unfinished && run.error.is_some()
}

/// Those that are not hidden, with `run-9` before `run-10`.
fn subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.path().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            names.push(entry.file_name());
        }
    }
    names.sort_by_cached_key(|name| {
        let pieces =
            name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        pieces
            .map(|piece| (piece.len() * usize::from(piece[0].is_ascii_digit()), piece.to_vec()))
            .collect::<Vec<_>>()
    });
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}
