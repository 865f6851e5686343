//! Progress on stderr: a bar on a terminal, and occasional plain lines anywhere else.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use thorndike_agents::EvaluationProgress;
use thorndike_envs::Supervisor;

use crate::evaluation::SUCCESS_RATE;

const RECENT_EPISODES: usize = 20;
const REDRAW: Duration = Duration::from_millis(100);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// A shorter evaluation gets no line of its own.
const LONG_EVALUATION: Duration = Duration::from_secs(2);

pub(crate) type Warn = std::sync::Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Progress {
    style: Style,
    on_warning: Warn,
    /// Where a resumed run began.
    first_steps: u64,
    total: u64,
    recent_returns: VecDeque<f64>,
    started: Instant,
    shown_at: Instant,
    shown_steps: u64,
    /// The latest evaluation's, as it is shown.
    score: String,
    /// The episodes of the evaluation that is going on, and when it is next to be shown.
    evaluation: (usize, Instant),
}

enum Style {
    Quiet,
    Bar(ProgressBar),
    /// A line for each tenth of the run, and more if they are far apart.
    Lines,
}

/// Writes a line to stderr. A closed stderr is no reason to stop a run.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

impl Progress {
    /// Warnings are shown even when progress is not.
    pub fn new(total: u64, quiet: bool, on_warning: Option<Warn>) -> Self {
        let layout =
            ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(layout);
        let style = match (quiet, bar.is_hidden()) {
            (true, _) => Style::Quiet,
            (false, true) => Style::Lines,
            (false, false) => Style::Bar(bar),
        };
        let bar = if let Style::Bar(bar) = &style { bar.clone() } else { ProgressBar::hidden() };
        let show = move |warning: &str| bar.suspend(|| say(format_args!("warning: {warning}")));
        let now = Instant::now();
        Self {
            style,
            on_warning: on_warning.unwrap_or_else(|| std::sync::Arc::new(show)),
            first_steps: 0,
            total,
            recent_returns: VecDeque::new(),
            started: now,
            shown_at: now,
            shown_steps: 0,
            score: String::new(),
            evaluation: (0, now),
        }
    }

    /// One that shows the envs' warnings as the run's own are shown.
    pub fn supervisor(&self) -> Supervisor {
        let show = self.on_warning.clone();
        Supervisor::new(move |warning| show(warning))
    }

    /// Training begins, or goes on from `first_steps` and the evaluation before them.
    pub fn begin(&mut self, first_steps: u64, figures: &BTreeMap<String, f64>) {
        if first_steps > 0 && !matches!(self.style, Style::Quiet) {
            say(format_args!("Resuming from step {}", HumanCount(first_steps)));
        }
        (self.first_steps, self.shown_steps) = (first_steps, first_steps);
        (self.started, self.shown_at) = (Instant::now(), Instant::now());
        self.scored(figures);
    }

    pub fn begin_evaluation(&mut self, episodes: usize) {
        let wait = if matches!(self.style, Style::Lines) { LONG_EVALUATION } else { REDRAW };
        self.evaluation = (episodes, Instant::now() + wait);
    }

    pub fn evaluating(&mut self, playing: EvaluationProgress, now: Instant) {
        let (episodes, due) = &mut self.evaluation;
        if now < *due {
            return;
        }
        let (done, steps, score) = (playing.episodes, HumanCount(playing.steps), &self.score);
        let line = format!("evaluating: {done}/{episodes} episodes in {steps} steps{score}");
        *due = now + if matches!(self.style, Style::Bar(_)) { REDRAW } else { LONGEST_SILENCE };
        match &self.style {
            Style::Bar(bar) => bar.set_message(line),
            Style::Lines => say(line),
            Style::Quiet => {}
        }
    }

    pub fn scored(&mut self, figures: &BTreeMap<String, f64>) {
        let mean = figures.get("return_mean").map(|mean| format!(", evaluation {mean:.1}"));
        let rate = figures.get(SUCCESS_RATE).map(|rate| format!(" ({:.0}% success)", 100.0 * rate));
        self.score = mean.into_iter().chain(rate).collect();
    }

    pub fn episode(&mut self, total_reward: f64) {
        if self.recent_returns.len() == RECENT_EPISODES {
            self.recent_returns.pop_front();
        }
        self.recent_returns.push_back(total_reward);
    }

    pub fn advance(&mut self, steps: u64, now: Instant) {
        let tenths = |steps: u64| steps.saturating_mul(10) / self.total;
        match &self.style {
            Style::Bar(bar) if now - self.shown_at >= REDRAW => {
                bar.set_position(steps);
                bar.set_message(self.describe(steps, now));
            }
            Style::Lines
                if tenths(steps) > tenths(self.shown_steps)
                    || now - self.shown_at >= LONGEST_SILENCE =>
            {
                say(self.describe(steps, now));
            }
            _ => return,
        }
        (self.shown_at, self.shown_steps) = (now, steps);
    }

    pub fn warn(&self, warning: impl Display) {
        (self.on_warning)(&warning.to_string());
    }

    fn describe(&self, steps: u64, now: Instant) -> String {
        let speed = (steps - self.first_steps) as f64 / (now - self.started).as_secs_f64();
        let left = Duration::try_from_secs_f64(self.total.saturating_sub(steps) as f64 / speed)
            .unwrap_or_default();
        let recent = match self.recent_returns.len() {
            0 => "-".to_owned(),
            count => format!("{:.1}", self.recent_returns.iter().sum::<f64>() / count as f64),
        };
        let [steps, total, speed] = [steps, self.total, speed as u64].map(HumanCount);
        let (score, left) = (&self.score, HumanDuration(left));
        format!("{steps}/{total} steps, {speed}/s, return {recent}{score}, {left:#} left")
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Style::Bar(bar) = &self.style {
            bar.finish_and_clear();
        }
    }
}
