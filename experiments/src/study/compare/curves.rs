//! The learning curve of a group, from the `metrics.csv` of its finished runs.

use std::path::Path;

use super::statistics::{estimate, interquartile_mean, sorted};
use super::{Estimate, Group};
use crate::error::{Error, Result};
use crate::folder;
use crate::study::RunState;

const MOST_POINTS: usize = 100;
const TRAINING_BINS: usize = 40;
const RESAMPLES: usize = 2_000;

/// Steps, which rise, and returns.
type Points = Vec<(f64, f64)>;

pub(super) struct Curves {
    /// What the returns are of.
    pub source: &'static str,
    /// For each group, steps and the interquartile mean there.
    pub groups: Vec<Vec<(f64, Estimate)>>,
}

/// From evaluations or, if a run has only its last one, from every run's training episodes.
pub(super) fn load(groups: &[&Group]) -> Result<Curves> {
    let read = |tag: &str, thin: fn(Points) -> Points| -> Result<Vec<Vec<Points>>> {
        let of_group = |group: &&Group| {
            let finished = group.runs.iter().filter(|run| run.state == RunState::Finished);
            finished.map(|run| logged(&run.folder, tag).map(thin)).collect()
        };
        groups.iter().map(of_group).collect()
    };
    let (mut source, mut runs) = ("Evaluation return", read("eval/return_mean", |points| points)?);
    if runs.iter().flatten().any(|points| points.len() < 2) {
        let training = read("charts/episodic_return", binned)?;
        if training.iter().flatten().all(|points| !points.is_empty()) {
            (source, runs) = ("Training return", training);
        }
    }
    Ok(Curves { source, groups: runs.iter().map(|runs| across(runs)).collect() })
}

fn logged(run: &Path, tag: &str) -> Result<Points> {
    let path = run.join(folder::METRICS);
    let read = || -> csv::Result<Points> {
        let (mut reader, mut row) = (csv::Reader::from_path(&path)?, csv::StringRecord::new());
        let mut points = Points::new();
        while reader.read_record(&mut row)? {
            let (step, name, value): (u64, &str, f64) = row.deserialize(None)?;
            if name == tag && value.is_finite() {
                points.push((step as f64, value));
            }
        }
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(points)
    };
    read().map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))
}

/// The mean step and return of the episodes that end in each equal stretch of the run.
fn binned(episodes: Points) -> Points {
    let width = episodes.last().map_or(1.0, |last| last.0) / TRAINING_BINS as f64;
    let bins = episodes.chunk_by(|a, b| (a.0 / width).ceil() == (b.0 / width).ceil());
    let mean = |bin: &[(f64, f64)]| {
        let (steps, returns) =
            bin.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (steps / bin.len() as f64, returns / bin.len() as f64)
    };
    bins.map(mean).collect()
}

/// At the steps of the run that has the fewest points, so that evaluations are not interpolated.
fn across(runs: &[Points]) -> Vec<(f64, Estimate)> {
    let Some(sparsest) = runs.iter().min_by_key(|points| points.len()) else { return Vec::new() };
    let stride = sparsest.len().div_ceil(MOST_POINTS).max(1);
    let steps = sparsest.iter().rev().step_by(stride).rev().map(|point| point.0);
    let at = |step| {
        let returns = sorted(runs.iter().map(|points| interpolate(points, step)));
        (step, estimate([&returns], interquartile_mean, RESAMPLES))
    };
    steps.map(at).collect()
}

/// Level beyond either end.
fn interpolate(points: &[(f64, f64)], step: f64) -> f64 {
    let next = points.partition_point(|point| point.0 <= step);
    match (points[next.saturating_sub(1)], points.get(next)) {
        (before, Some(after)) if next > 0 => {
            before.1 + (after.1 - before.1) * (step - before.0) / (after.0 - before.0)
        }
        (nearest, _) => nearest.1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_read_at_the_steps_of_the_sparsest() {
        let dense = vec![(15.0, 2.0), (18.0, 0.0), (28.0, 10.0), (29.0, 6.0)];
        let curve = across(&[dense, vec![(10.0, 0.0), (20.0, 100.0), (30.0, 0.0)]]);
        let values: Vec<_> =
            curve.iter().map(|(step, iqm)| (*step, iqm.value, iqm.interval)).collect();
        let expected = [
            (10.0, 1.0, Some([0.0, 2.0])),
            (20.0, 51.0, Some([2.0, 100.0])),
            (30.0, 3.0, Some([0.0, 6.0])),
        ];
        assert_eq!(values, expected);
    }

    #[test]
    fn episodes_are_averaged_over_equal_stretches() {
        let episodes = vec![(2.0, 1.0), (10.0, 3.0), (11.0, 50.0), (400.0, 7.0)];
        assert_eq!(binned(episodes), [(6.0, 2.0), (11.0, 50.0), (400.0, 7.0)]);
    }
}
