//! Progress on stderr: a bar on a terminal, and occasional plain lines anywhere else.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};

const RECENT_EPISODES: usize = 20;
const REDRAW: Duration = Duration::from_millis(100);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(crate) type Warn = std::sync::Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Progress {
    style: Style,
    on_warning: Option<Warn>,
    /// Where a resumed run began.
    first_steps: u64,
    total: u64,
    recent_returns: VecDeque<f64>,
    started: Instant,
    shown_at: Instant,
    shown_steps: u64,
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
    pub fn new(first_steps: u64, total: u64, quiet: bool, on_warning: Option<Warn>) -> Self {
        if first_steps > 0 && !quiet {
            say(format_args!("Resuming from step {}", HumanCount(first_steps)));
        }
        let layout =
            ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(layout);
        let style = match (quiet, bar.is_hidden()) {
            (true, _) => Style::Quiet,
            (false, true) => Style::Lines,
            (false, false) => Style::Bar(bar),
        };
        let now = Instant::now();
        Self {
            style,
            on_warning,
            first_steps,
            total,
            recent_returns: VecDeque::new(),
            started: now,
            shown_at: now,
            shown_steps: first_steps,
        }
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

    /// Warnings are shown even when progress is not.
    pub fn warn(&self, warning: impl Display) {
        let line = format_args!("warning: {warning}");
        match (&self.on_warning, &self.style) {
            (Some(report), _) => report(&warning.to_string()),
            (None, Style::Bar(bar)) => bar.suspend(|| say(line)),
            _ => say(line),
        }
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
        format!("{steps}/{total} steps, {speed}/s, return {recent}, {:#} left", HumanDuration(left))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Style::Bar(bar) = &self.style {
            bar.finish_and_clear();
        }
    }
}
