//! The latest transitions of every env, as raw columns: the replay buffer, and the rollout buffer.

use std::sync::Arc;

use thorndike_envs::{Batch, Layout, Row, State, StateError, Steps};

use super::frames::{Frames, rows_state};

/// A transition's index in the buffer. It is valid until the collector overwrites that transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(usize);

/// Where one frame of an observation is.
#[derive(Clone, Copy)]
pub(crate) enum Kept {
    /// A row of the ring.
    Frame(usize),
    /// A row of the final observations of episodes.
    Final(usize),
}

/// Where an observation is: the frames that end at a row of the ring, perhaps moved on by one.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    row: usize,
    next: Option<Kept>,
}

/// How a step ended. A truncation is `TRUNCATED` plus the row of `finals` that holds the
/// episode's last observation. A termination whose last observation is kept is that plus `TERMINAL`.
type Ending = u32;
const CONTINUES: Ending = 0;
const TERMINATED: Ending = 1;
const TRUNCATED: Ending = 2;
const TERMINAL: Ending = 1 << 31;
/// There was no transition. An episode that was going on is truncated at the step before, whose
/// next observation is still that of this row.
const IDLE: Ending = u32::MAX;

#[inline]
fn final_row(ending: Ending) -> Option<u32> {
    (ending & !TERMINAL).checked_sub(TRUNCATED).filter(|_| ending != IDLE)
}

/// Whether nothing after the step has a value. That holds for an idle one too.
#[inline]
fn is_terminal(ending: Ending) -> bool {
    ending == TERMINATED || ending & TERMINAL != 0
}

/// Row `i` of each column is the step that was taken from row `i` of `frames`. The newest slot of
/// `frames` has no step yet.
pub(crate) struct Buffer {
    frames: Frames,
    actions: Batch,
    rewards: Vec<f64>,
    endings: Vec<Ending>,
    /// The next slot holds the start of a new episode, so a truncated one's end is kept here.
    finals: Batch,
    unused_finals: Vec<u32>,
    len: usize,
    capacity: usize,
    depth: usize,
    /// The vector steps that this ring has been given. They are fewer than the run's if it was
    /// resized after it had dropped some.
    pushes: u64,
}

/// An n-step transition: one or more consecutive steps of one episode.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(alias = "n-step return")]
#[non_exhaustive]
pub struct Window {
    /// The discounted sum of their rewards.
    pub reward: f64,
    /// The weight of the value of the state after them: 0 if the episode terminated.
    pub discount: f64,
    /// Whether the episode ended with them, in either way.
    pub ends_episode: bool,
    /// Whether there was no transition at all; see [`Collector::is_idle`](super::Collector::is_idle).
    pub is_idle: bool,
    /// The last of them.
    pub last: Position,
}

impl Position {
    #[cfg(test)]
    pub(crate) const FIRST: Self = Self(0);

    #[inline]
    pub(super) fn row(self) -> usize {
        self.0
    }
}

impl Buffer {
    /// Keeps `steps` transitions of each env, whose stacks are `depth` frames.
    pub fn new(
        first_observations: &Batch,
        actions: &Arc<Layout>,
        steps: usize,
        depth: usize,
    ) -> Self {
        let (layout, envs) = (first_observations.layout(), first_observations.rows());
        let mut frames = Frames::new(layout, envs, steps + 1, depth);
        frames.push(first_observations, |_| true);
        Self {
            actions: Batch::zeros(actions, frames.rows()),
            rewards: vec![0.0; frames.rows()],
            endings: vec![CONTINUES; frames.rows()],
            finals: Batch::zeros(layout, 0),
            unused_finals: Vec::new(),
            len: 0,
            capacity: steps * envs,
            depth,
            pushes: 0,
            frames,
        }
    }

    /// The memory of one transition.
    pub fn row_bytes(observations: &Layout, actions: &Layout) -> usize {
        observations.row_bytes() + actions.row_bytes() + size_of::<f64>() + size_of::<Ending>() + 1
    }

    /// `keeps_terminal` is whether a terminated episode's last observation is kept.
    pub fn push(&mut self, actions: &Batch, steps: &Steps, keeps_terminal: bool) {
        let rows = self.frames.newest();
        self.actions.copy_rows(rows.start, actions, 0..rows.len());
        for (env, (row, outcome)) in rows.zip(&steps.outcomes).enumerate() {
            self.unused_finals.extend(final_row(self.endings[row]));
            self.rewards[row] = outcome.reward;
            self.endings[row] = match (outcome.terminated, outcome.truncated) {
                _ if outcome.idle => IDLE,
                (true, _) if keeps_terminal => {
                    TERMINAL + TRUNCATED + self.keep_final(&steps.final_observations, env)
                }
                (true, _) => TERMINATED,
                (false, true) => TRUNCATED + self.keep_final(&steps.final_observations, env),
                (false, false) => CONTINUES,
            };
        }
        self.frames.push(&steps.observations, |env| steps.outcomes[env].ended());
        self.len = self.capacity.min(self.len + self.frames.envs());
        self.pushes += 1;
    }

    /// A ring of `steps` transitions of each env, with the newest of these that fit. If this one has
    /// dropped none and all fit, each keeps its position.
    pub fn resized(&self, steps: usize) -> Self {
        let (frames, envs) = (&self.frames, self.frames.envs());
        let kept = steps.min(self.len / envs);
        // The stacks of the oldest transitions reach further back.
        let copied = self.pushes.min((kept + self.depth - 1) as u64) as usize;
        let mut from = frames.earlier(frames.newest().start, copied * envs);
        let mut slot = Batch::zeros(frames.observations().layout(), envs);
        slot.copy_rows(0, frames.observations(), from..from + envs);
        let mut new = Self::new(&slot, self.actions.layout(), steps, self.depth);
        for to in (0..copied * envs).step_by(envs) {
            new.actions.copy_rows(to, &self.actions, from..from + envs);
            for env in 0..envs {
                let ending = self.endings[from + env];
                new.rewards[to + env] = self.rewards[from + env];
                new.endings[to + env] = final_row(ending).map_or(ending, |row| {
                    ending - row + new.keep_final(&self.finals, row as usize)
                });
            }
            from = frames.later(from, envs);
            slot.copy_rows(0, frames.observations(), from..from + envs);
            new.frames.push(&slot, |env| frames.stack(from + env).next() == Some(from + env));
        }
        Self { len: kept * envs, pushes: copied as u64, ..new }
    }

    /// Cuts an env's episode short where it stands, and begins another at its row of `observations`.
    pub fn restart(&mut self, env: usize, observations: &Batch) {
        let newest = self.frames.newest().start + env;
        let last_step = self.frames.earlier(newest, self.frames.envs());
        if self.len > 0 && self.endings[last_step] == CONTINUES {
            let mut last = Batch::zeros(observations.layout(), 1);
            last.copy_rows(0, self.frames.observations(), newest..newest + 1);
            self.endings[last_step] = TRUNCATED + self.keep_final(&last, 0);
        }
        self.frames.restart(env, observations);
    }

    /// `vector_steps` are the run's. A ring that was saved with another size is resized to this one's.
    pub fn state(&mut self, vector_steps: u64, state: &mut State<'_>) -> Result<(), StateError> {
        if !state.is_loading() {
            return self.ring_state(state);
        }
        let (envs, mut ages) = (self.frames.envs(), Vec::<u8>::new());
        self.pushes = vector_steps;
        if state.has("pushes") {
            state.array("pushes", std::slice::from_mut(&mut self.pushes))?;
        }
        if self.pushes > vector_steps {
            return Err(state.refuse("pushes", "they are more than the run's steps"));
        }
        // There is an age for each row in use, which tells the size of a ring that has come round.
        state.list("ages", &mut ages)?;
        let saved_steps = (ages.len() / envs).saturating_sub(self.depth);
        if ages.len() == self.frames.used_rows(self.pushes + 1) || saved_steps == 0 {
            return self.ring_state(state);
        }
        let blank = Batch::zeros(self.finals.layout(), envs);
        let mut saved = Self::new(&blank, self.actions.layout(), saved_steps, self.depth);
        saved.pushes = self.pushes;
        saved.ring_state(state)?;
        *self = saved.resized(self.capacity / envs);
        Ok(())
    }

    fn ring_state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        if !state.is_loading() {
            state.array("pushes", &mut [self.pushes])?;
        }
        // The first observations took a slot of the frames too.
        self.frames.state(self.pushes + 1, state)?;
        let used = self.frames.used_rows(self.pushes);
        let mut len = [if state.is_loading() { used } else { self.len } as u64];
        if state.has("len") {
            state.array("len", &mut len)?;
        }
        if len[0] > used as u64 || !len[0].is_multiple_of(self.frames.envs() as u64) {
            return Err(state.refuse("len", "it does not fit the steps"));
        }
        self.len = self.capacity.min(len[0] as usize);
        rows_state(&mut self.actions, used, "action", state)?;
        state.array("rewards", &mut self.rewards[..used])?;
        state.array("endings", &mut self.endings[..used])?;
        state.list("unused_finals", &mut self.unused_finals)?;

        // Each row of `finals` belongs to one step or is unused.
        let taken = self.endings[..used].iter().filter_map(|&ending| final_row(ending));
        let rows = taken.chain(self.unused_finals.iter().copied());
        let count = rows.clone().count();
        if count > used || rows.into_iter().any(|row| row as usize >= count) {
            return Err(state.refuse("endings", "they do not fit the final observations"));
        }
        self.finals.resize(count);
        rows_state(&mut self.finals, count, "final_observation", state)
    }

    fn keep_final(&mut self, finals: &Batch, env: usize) -> u32 {
        let row = self.unused_finals.pop().unwrap_or_else(|| {
            self.finals.resize(self.finals.rows() + 1);
            self.finals.rows() as u32 - 1
        });
        self.finals.copy_rows(row as usize, finals, env..env + 1);
        row
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The most transitions that it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The rows of the frames that have been written.
    pub fn used_rows(&self) -> usize {
        self.frames.used_rows(self.pushes + 1)
    }

    /// Whether a position is that of a stored transition.
    pub fn holds(&self, Position(row): Position) -> bool {
        let newest = self.frames.newest().start;
        row < self.frames.rows() && (1..=self.len).contains(&self.frames.earlier(newest, row))
    }

    #[inline]
    pub fn reward(&self, Position(row): Position) -> f64 {
        self.rewards[row]
    }

    /// A row for each [`Position`].
    pub fn actions(&self) -> &Batch {
        &self.actions
    }

    pub fn frames(&self) -> &Frames {
        &self.frames
    }

    #[inline]
    pub fn position(&self, index: usize) -> Position {
        assert!(index < self.len, "transition {index} was asked for, of {} stored", self.len);
        Position(self.frames.earlier(self.frames.newest().start, self.len - index))
    }

    /// The inverse of [`Self::position`], if the position is that of a stored transition.
    #[inline]
    pub fn index(&self, position: Position) -> Option<usize> {
        let age = || self.frames.earlier(self.frames.newest().start, position.0);
        self.holds(position).then(|| self.len - age())
    }

    #[inline]
    pub fn action(&self, Position(row): Position) -> Row<'_> {
        self.actions.row(row)
    }

    #[inline]
    pub fn is_idle(&self, Position(row): Position) -> bool {
        self.endings[row] == IDLE
    }

    #[inline]
    pub fn is_terminal(&self, Position(row): Position) -> bool {
        is_terminal(self.endings[row])
    }

    #[inline]
    pub fn has_next_observation(&self, Position(row): Position) -> bool {
        !matches!(self.endings[row], TERMINATED | IDLE)
    }

    /// `scaled` is applied to each reward.
    #[inline]
    pub fn window(
        &self,
        Position(mut row): Position,
        n_step: usize,
        gamma: f64,
        scaled: impl Fn(f64) -> f64,
    ) -> Window {
        let (mut reward, mut discount) = (scaled(self.rewards[row]), gamma);
        for _ in 1..n_step {
            let next = self.frames.later(row, self.frames.envs());
            let is_stored = !self.frames.newest().contains(&next);
            if self.endings[row] != CONTINUES || !is_stored || self.endings[next] == IDLE {
                break;
            }
            row = next;
            reward += discount * scaled(self.rewards[row]);
            discount *= gamma;
        }
        let discount = if is_terminal(self.endings[row]) { 0.0 } else { discount };
        Window {
            reward,
            discount,
            ends_episode: self.endings[row] != CONTINUES,
            is_idle: self.endings[row] == IDLE,
            last: Position(row),
        }
    }

    #[inline]
    pub fn observation(&self, kept: Kept) -> Row<'_> {
        match kept {
            Kept::Frame(row) => self.frames.frame(row),
            Kept::Final(row) => self.finals.row(row),
        }
    }

    /// What each env observes now, which its next step will be taken from.
    pub fn kept_now(&self) -> impl ExactSizeIterator<Item = Stack> + Clone {
        self.frames.newest().map(|row| self.kept_before(Position(row)))
    }

    /// The observation that a step was taken from.
    #[inline]
    pub fn kept_before(&self, Position(row): Position) -> Stack {
        Stack { row, next: None }
    }

    /// The observation that a step led to. If that is not kept it is some valid observation,
    /// whose value the zero discount cancels.
    #[inline]
    pub fn kept_after(&self, Position(row): Position) -> Stack {
        let next = match final_row(self.endings[row]) {
            Some(kept) => Kept::Final(kept as usize),
            None => Kept::Frame(self.frames.later(row, self.frames.envs())),
        };
        Stack { row, next: Some(next) }
    }

    /// Where the frames of an observation are, oldest first.
    pub fn places(&self, Stack { row, next }: Stack) -> impl Iterator<Item = Kept> + Clone {
        self.frames.stack(row).map(Kept::Frame).skip(next.is_some().into()).chain(next)
    }

    /// The frames of an observation, oldest first.
    pub fn stacked(&self, stack: Stack) -> impl Iterator<Item = Row<'_>> + Clone {
        self.places(stack).map(|kept| self.observation(kept))
    }

    /// The floats of each observation's newest frame.
    #[inline]
    pub fn newest_floats(
        &self,
        stacks: impl Iterator<Item = Stack>,
    ) -> impl Iterator<Item = &[f32]> {
        let (frames, finals) = (self.frames.observations().values(), self.finals.values());
        let width = self.finals.layout().width::<f32>();
        stacks.map(move |Stack { row, next }| match next.unwrap_or(Kept::Frame(row)) {
            Kept::Frame(row) => &frames[row * width..][..width],
            Kept::Final(row) => &finals[row * width..][..width],
        })
    }

    #[cfg(test)]
    pub fn final_rows(&self) -> usize {
        self.finals.rows()
    }
}
