//! One display for all the runs of a sweep: a line as each ends and, on a terminal, a bar.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};

use crate::progress::say;
use crate::study::{Outcome, RunState};

const REDRAW: Duration = Duration::from_millis(200);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Display {
    /// `None` when quiet, and hidden off a terminal.
    bar: Option<ProgressBar>,
    runs: Vec<Run>,
    started: Instant,
    /// When the next update is due, in milliseconds since the start.
    due: AtomicU64,
    /// The runs that have ended, and those of them that failed.
    ended: Mutex<(usize, usize)>,
}

/// On a cache line of its own, since its thread writes to it after every iteration.
#[repr(align(128))]
struct Run {
    total: u64,
    /// The first report, which for a resumed run is no work of this sweep's; 0 until it comes.
    first: AtomicU64,
    steps: AtomicU64,
    /// `total` until the run ends.
    goal: AtomicU64,
}

impl Display {
    /// `totals` has the steps of each run.
    pub fn new(totals: Vec<u64>, quiet: bool) -> Self {
        let layout =
            ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        let run = |total: u64| Run { total, first: 0.into(), steps: 0.into(), goal: total.into() };
        let display = Self {
            bar: (!quiet).then(|| ProgressBar::new(1000).with_style(layout)),
            runs: totals.into_iter().map(run).collect(),
            started: Instant::now(),
            due: 0.into(),
            ended: Mutex::default(),
        };
        display.postpone();
        display
    }

    pub fn advance(&self, index: usize, steps: u64) {
        let Some(bar) = &self.bar else { return };
        let run = &self.runs[index];
        if run.first.load(Relaxed) == 0 {
            run.first.store(steps, Relaxed);
        }
        run.steps.store(steps, Relaxed);
        if self.started.elapsed().as_millis() as u64 >= self.due.load(Relaxed) && self.postpone() {
            self.show(bar);
        }
    }

    pub fn end(&self, index: usize, outcome: &Outcome) {
        let Some(bar) = &self.bar else { return };
        let run = &self.runs[index];
        run.goal.store(run.steps.load(Relaxed), Relaxed);
        let mut ended = self.ended.lock().expect("nothing panics with the lock");
        *ended = (ended.0 + 1, ended.1 + usize::from(outcome.state == RunState::Failed));
        let result = match (outcome.state, outcome.return_mean) {
            (_, Some(mean)) => format!("return {mean:.1}"),
            (RunState::Finished, None) => "finished, with no evaluation".to_owned(),
            (RunState::Failed, _) => "failed".to_owned(),
            _ => "interrupted".to_owned(),
        };
        let name = outcome.folder.file_name().unwrap_or_default().display();
        bar.suspend(|| say(format_args!("[{}/{}] {name}: {result}", ended.0, self.runs.len())));
    }

    /// Warnings are shown even when progress is not.
    pub fn warn(&self, folder: &Path, warning: &str) {
        let line = || say(format_args!("warning: {}: {warning}", folder.display()));
        self.bar.as_ref().map_or_else(line, |bar| bar.suspend(line));
    }

    /// Sets the time of the next update. Of threads that find one due, only one gets `true`.
    fn postpone(&self) -> bool {
        let is_drawn = self.bar.as_ref().is_some_and(|bar| !bar.is_hidden());
        let now = self.started.elapsed();
        let next = now + if is_drawn { REDRAW } else { LONGEST_SILENCE };
        self.due.swap(next.as_millis() as u64, Relaxed) <= now.as_millis() as u64
    }

    fn show(&self, bar: &ProgressBar) {
        let (mut total, mut done, mut left) = (0.0, 0.0, 0.0);
        for run in &self.runs {
            let steps = run.steps.load(Relaxed);
            total += run.total as f64;
            done += steps.saturating_sub(run.first.load(Relaxed)) as f64;
            left += run.goal.load(Relaxed).saturating_sub(steps) as f64;
        }
        let speed = done / self.started.elapsed().as_secs_f64();
        let (ended, failed) = *self.ended.lock().expect("nothing panics with the lock");
        let line = format!(
            "{ended}/{} runs, {failed} failed, {} steps/s, {:#} left",
            self.runs.len(),
            HumanCount(speed as u64),
            HumanDuration(Duration::try_from_secs_f64(left / speed).unwrap_or_default()),
        );
        if bar.is_hidden() {
            return say(line);
        }
        bar.set_position((1000.0 * (1.0 - left / total)) as u64);
        bar.set_message(line);
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
