//! Where the time of training goes.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Seconds spent in each part of the iterations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Phases {
    /// Stepping the envs, or waiting for their workers.
    pub envs: f64,
    /// The agent's work before each step of the envs.
    pub acting: f64,
    /// The agent's work after an iteration's last step of the envs.
    pub updating: f64,
}

/// The collector sees each step of the envs, so no agent has to time itself.
pub(crate) struct Stopwatch {
    pub phases: Phases,
    lap_began: Instant,
}

impl Stopwatch {
    pub fn new() -> Self {
        Self { phases: Phases::default(), lap_began: Instant::now() }
    }

    pub fn restart(&mut self) {
        self.lap_began = Instant::now();
    }

    /// Adds the time since the last lap to one phase.
    pub fn lap(&mut self, phase: impl FnOnce(&mut Phases) -> &mut f64) {
        let began = std::mem::replace(&mut self.lap_began, Instant::now());
        *phase(&mut self.phases) += (self.lap_began - began).as_secs_f64();
    }
}
