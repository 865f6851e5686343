//! The learning curve of a group, from the `metrics.csv` of its finished runs.

use std::fs::File;

use super::statistics::{estimate, interquartile_mean, sorted};
use super::{Estimate, Group, metric};
use crate::study::{Outcome, RunState};
use crate::{folder, logs};

const MOST_POINTS: usize = 100;
const TRAINING_BINS: usize = 40;
const RESAMPLES: usize = 2_000;

const SPEED: &str = "charts/SPS";

/// Steps or seconds, which rise, and values.
type Points = Vec<(f64, f64)>;

/// What a curve is drawn against.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::study) enum XAxis {
    Steps,
    /// Of training, without evaluation and checkpoints.
    Seconds,
}

pub(super) struct Curves {
    pub x_axis: XAxis,
    /// What the values are of.
    pub source: String,
    pub groups: Vec<Curve>,
    /// Why each finished run that is in no curve was left out.
    pub left_out: Vec<String>,
}

pub(super) struct Curve {
    /// Steps or seconds, and the interquartile mean there.
    pub points: Vec<(f64, Estimate)>,
    /// The runs that it is made of.
    pub seeds: usize,
}

/// One run's values of the metric.
struct Logged<'a> {
    run: &'a Outcome,
    evaluations: Points,
    training: Points,
}

/// From evaluations or, if a run has fewer than two, from every run's training episodes.
pub(super) fn load<'a>(groups: &[&'a Group], metric: &str, x_axis: XAxis) -> Curves {
    let tags = [format!("{}{metric}", metric::PREFIX), metric::training_tag(metric), SPEED.into()];
    let mut left_out = Vec::new();
    let read = |group: &&'a Group| {
        let finished = group.runs.iter().filter(|run| run.state == RunState::Finished);
        let logs = finished.map(|run| logged(run, metric, &tags, x_axis));
        logs.filter_map(|log| log.map_err(|cause| left_out.push(cause)).ok()).collect()
    };
    let groups: Vec<Vec<_>> = groups.iter().map(read).collect();
    let runs = || groups.iter().flatten();
    let from_training =
        runs().any(|run| run.evaluations.len() < 2) && runs().all(|run| !run.training.is_empty());
    let curve = |runs: Vec<Logged<'_>>| {
        let mut kept = Vec::new();
        for Logged { run, evaluations, training } in runs {
            match if from_training { training } else { evaluations } {
                points if points.is_empty() => {
                    left_out.push(format!("{} has logged no {}", run.folder.display(), tags[0]));
                }
                points => kept.push(points),
            }
        }
        Curve { points: across(&kept), seeds: kept.len() }
    };
    let groups = groups.into_iter().map(curve).collect();
    let phase = if from_training { "Training" } else { "Evaluation" };
    let quantity = if metric == metric::RETURN { "return" } else { metric };
    Curves { x_axis, source: format!("{phase} {quantity}"), groups, left_out }
}

/// `tags` are the metric's in evaluation and in training, and the speed's. A table must end as the
/// summary does, since a curve that is cut short would be drawn level from there on.
fn logged<'a>(
    run: &'a Outcome,
    metric: &str,
    tags: &[String; 3],
    x_axis: XAxis,
) -> Result<Logged<'a>, String> {
    let path = run.folder.join(folder::METRICS);
    let (mut points, mut last_step) = ([const { Points::new() }; 3], 0);
    let read = File::open(&path).and_then(|table| {
        logs::read_rows(table, |row| {
            last_step = row.step.max(last_step);
            let place = tags.iter().position(|tag| tag == row.tag);
            if let Some(place) = place.filter(|_| row.value.is_finite()) {
                points[place].push((row.step as f64, row.value));
            }
            Ok(())
        })
    });
    points.iter_mut().for_each(|points| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let [mut evaluations, training, mut speeds] = points;
    speeds.retain(|point| point.1 > 0.0);
    let last = evaluations.last().map(|point| point.1);
    let is_whole = last_step >= run.steps
        && metric::score(run, metric).is_none_or(|score| Some(score) == last);
    let cause = match read {
        Ok(true) if is_whole && x_axis == XAxis::Seconds && speeds.is_empty() => {
            format!("it has no {SPEED}, which gives the seconds")
        }
        Ok(true) if is_whole => {
            let mut training = binned(training);
            if x_axis == XAxis::Seconds {
                to_seconds(&mut evaluations, &speeds);
                to_seconds(&mut training, &speeds);
            }
            return Ok(Logged { run, evaluations, training });
        }
        Ok(true) => "it ends before the run did".to_owned(),
        Ok(false) => "it is damaged".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("cannot read {}: {cause}", path.display()))
}

/// Each of `speeds` is the steps so far over the seconds so far.
fn to_seconds(points: &mut Points, speeds: &Points) {
    points.iter_mut().for_each(|(step, _)| *step /= interpolate(speeds, *step));
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
}

/// The mean step and value of the episodes that end in each equal stretch of the run.
fn binned(episodes: Points) -> Points {
    let width = episodes.last().map_or(1.0, |last| last.0) / TRAINING_BINS as f64;
    let bins = episodes.chunk_by(|a, b| (a.0 / width).ceil() == (b.0 / width).ceil());
    let mean = |bin: &[(f64, f64)]| {
        let (steps, values) =
            bin.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (steps / bin.len() as f64, values / bin.len() as f64)
    };
    bins.map(mean).collect()
}

/// At the points of the run that has the fewest, so that evaluations at the same steps are not
/// interpolated. Of those runs it takes the one that ends last, so that every run's end is drawn.
fn across(runs: &[Points]) -> Vec<(f64, Estimate)> {
    let end = |points: &Points| points.last().map_or(0.0, |point| point.0);
    let sparsest = runs.iter().min_by(|a, b| a.len().cmp(&b.len()).then(end(b).total_cmp(&end(a))));
    let Some(sparsest) = sparsest else { return Vec::new() };
    let stride = sparsest.len().div_ceil(MOST_POINTS).max(1);
    let steps = sparsest.iter().rev().step_by(stride).rev().map(|point| point.0);
    let at = |step| {
        let values = sorted(runs.iter().map(|points| interpolate(points, step)));
        (step, estimate([&values], interquartile_mean, RESAMPLES))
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
    fn seconds_follow_the_speed_so_far_and_end_with_the_slowest_run() {
        let timed = |speeds: Points| {
            let mut points = vec![(100.0, 1.0), (400.0, 5.0)];
            to_seconds(&mut points, &speeds);
            points
        };
        let runs = [timed(vec![(100.0, 100.0)]), timed(vec![(100.0, 100.0), (400.0, 50.0)])];
        assert_eq!(runs, [[(1.0, 1.0), (4.0, 5.0)], [(1.0, 1.0), (8.0, 5.0)]]);
        let curve: Vec<_> = across(&runs).iter().map(|(at, iqm)| (*at, iqm.value)).collect();
        assert_eq!(curve, [(1.0, 1.0), (8.0, 5.0)]);
    }

    #[test]
    fn episodes_are_averaged_over_equal_stretches() {
        let episodes = vec![(2.0, 1.0), (10.0, 3.0), (11.0, 50.0), (400.0, 7.0)];
        assert_eq!(binned(episodes), [(6.0, 2.0), (11.0, 50.0), (400.0, 7.0)]);
    }
}
