//! A ring of recent observations. Each is stored once, however many stacks it is part of.

use std::ops::Range;
use std::sync::Arc;

use thorndike_envs::{Batch, Layout, Row, State, StateError};

/// Time-major: a slot holds one row for each env, and the slot after the last is the first.
#[derive(Clone)]
pub(crate) struct Frames {
    observations: Batch,
    /// How many earlier frames of its episode each row has, counted up to `depth - 1`.
    ages: Vec<u8>,
    envs: usize,
    depth: usize,
    /// The first row of the newest slot.
    newest: usize,
}

impl Frames {
    /// An age must fit a byte.
    pub const DEPTHS: std::ops::RangeInclusive<usize> = 1..=256;

    /// Room for `stacks` whole stacks of `depth` frames for each env.
    pub fn new(layout: &Arc<Layout>, envs: usize, stacks: usize, depth: usize) -> Self {
        let rows = (stacks + depth - 1) * envs;
        Self {
            observations: Batch::zeros(layout, rows),
            ages: vec![0; rows],
            envs,
            depth,
            newest: rows - envs,
        }
    }

    /// Overwrites the oldest slot. `starts_episode` is true for every env the first time.
    pub fn push(&mut self, observations: &Batch, starts_episode: impl Fn(usize) -> bool) {
        let previous = self.newest;
        self.newest = self.later(previous, self.envs);
        self.observations.copy_rows(self.newest, observations, 0..self.envs);
        for env in 0..self.envs {
            let age = (usize::from(self.ages[previous + env]) + 1).min(self.depth - 1);
            self.ages[self.newest + env] = if starts_episode(env) { 0 } else { age as u8 };
        }
    }

    /// Makes an env's newest frame the start of an episode, and this observation.
    pub fn restart(&mut self, env: usize, observations: &Batch) {
        self.observations.copy_rows(self.newest + env, observations, env..env + 1);
        self.ages[self.newest + env] = 0;
    }

    /// The rows that have been written after this many pushes, from the first on.
    pub fn used_rows(&self, pushes: u64) -> usize {
        pushes.min((self.rows() / self.envs) as u64) as usize * self.envs
    }

    /// Only the rows in use are saved, so a ring that has not come round loads into a larger one.
    pub fn state(&mut self, pushes: u64, state: &mut State<'_>) -> Result<(), StateError> {
        let used = self.used_rows(pushes);
        self.newest = ((pushes - 1) % (self.rows() / self.envs) as u64) as usize * self.envs;
        rows_state(&mut self.observations, used, "observation", state)?;
        state.array("ages", &mut self.ages[..used])
    }

    pub fn observations(&self) -> &Batch {
        &self.observations
    }

    pub fn rows(&self) -> usize {
        self.ages.len()
    }

    pub fn envs(&self) -> usize {
        self.envs
    }

    #[inline]
    pub fn newest(&self) -> Range<usize> {
        self.newest..self.newest + self.envs
    }

    /// `rows` further round the ring, at most one turn. It avoids a division, which is slow.
    #[inline]
    pub fn later(&self, row: usize, rows: usize) -> usize {
        let sum = row + rows;
        if sum >= self.rows() { sum - self.rows() } else { sum }
    }

    #[inline]
    pub fn earlier(&self, row: usize, rows: usize) -> usize {
        self.later(row, self.rows() - rows)
    }

    #[inline]
    pub fn frame(&self, row: usize) -> Row<'_> {
        self.observations.row(row)
    }

    /// The rows of the frames that end at `row`, oldest first. An episode's first frame fills in
    /// for those before it, as in Gymnasium.
    pub fn stack(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let age = usize::from(self.ages[row]);
        (0..self.depth).rev().map(move |back| self.earlier(row, back.min(age) * self.envs))
    }
}

/// The first `rows` of a batch, under the plural of `what`. Loaded ones must fit their space.
pub(super) fn rows_state(
    batch: &mut Batch,
    rows: usize,
    what: &str,
    state: &mut State<'_>,
) -> Result<(), StateError> {
    let name = format!("{what}s");
    state.within(&name, |state| batch.state(rows, state))?;
    let loaded = if state.is_loading() { 0..rows } else { 0..0 };
    let mut checks = loaded.map(|row| batch.layout().check(what, batch.row(row)));
    checks.find_map(Result::err).map_or(Ok(()), |problem| Err(state.refuse(&name, problem)))
}
