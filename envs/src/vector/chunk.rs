//! Consecutive envs that one thread owns and steps as one batch. All checks of what an env gives,
//! its resets and the counts of its episodes are here.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::saving::SavedEnv;
use super::{Episode, Fault, Steps};
use crate::cause::Cause;
use crate::game::Games;
use crate::{
    Batch, BatchContext, BatchEnv, Copies, EnvError, Frame, Layout, Mask, Outcome, Rng,
    SettingError, Snapshot, State,
};

/// Makes a chunk's batch.
pub(super) type Factory = Arc<dyn Fn(&Copies) -> Result<Box<dyn BatchEnv>, Unmade> + Send + Sync>;
/// Names and values, in the order in which they were first set.
pub(super) type Parameters = Vec<(String, f64)>;

/// Why there is no batch.
pub(super) enum Unmade {
    Setting(SettingError),
    Failed(EnvError),
}

pub(super) struct Chunk {
    batch: Box<dyn BatchEnv>,
    copies: Copies,
    /// More than 1 only for a game. Its rows are reset, made anew and restored together.
    rows_per_copy: usize,
    /// The place of row 0 in the vector env.
    first: usize,
    pub action_layout: Arc<Layout>,
    rngs: Vec<Rng>,
    tallies: Vec<Tally>,
    /// What each env is given before its next reset.
    pub parameters: Parameters,
    pub steps_taken: u64,
    all_rows: Vec<usize>,
    /// Room for the rows that are idle in a step, and for those that it ends.
    idle_rows: Vec<usize>,
    ended_rows: Vec<usize>,
}

/// What is kept of an env's episode, outside it.
#[derive(Clone, Default)]
struct Tally {
    reward: f64,
    length: u64,
    /// What the episode began with.
    parameters: Parameters,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedTally {
    rng: Rng,
    episode_reward: f64,
    episode_length: u64,
    #[serde(default)]
    parameters: Parameters,
}

/// What came of replacing one env.
pub(super) enum Remade {
    Done,
    /// The batch can only be replaced as a whole.
    Unsupported,
    /// The new copy's first reset failed.
    Failed(Cause),
}

impl Chunk {
    /// Makes the envs and resets them. `step` is how many steps those that they replace had taken.
    pub fn start(
        factory: &Factory,
        copies: Copies,
        parameters: Parameters,
        step: u64,
    ) -> Result<(Self, Steps), Fault> {
        let watchdog = Arc::clone(&copies.watchdog);
        let made = watchdog.guard(step, || {
            watchdog.blame(copies.envs.start);
            let mut batch = match factory(&copies) {
                Ok(batch) => batch,
                Err(Unmade::Setting(error)) => return Ok(Err(error)),
                Err(Unmade::Failed(error)) => return Err(error),
            };
            let layouts = Layout::of_env(batch.observation_space(), batch.action_space())?;
            let accepted = parameters.iter().try_for_each(|(name, value)| {
                let refuse = |cause| SettingError::caused_by(name, cause).within("parameters");
                batch.set_parameter(0, name, *value).map_err(refuse)
            });
            Ok(accepted.map(|()| (batch, layouts)))
        })?;
        let (batch, [observation_layout, action_layout]) = made.map_err(Fault::Setting)?;
        let rows_per_copy = as_games(&*batch).map_or(1, Games::rows_per_game);
        let (first, rows) = (copies.envs.start * rows_per_copy, copies.count() * rows_per_copy);
        let mut chunk = Self {
            batch,
            action_layout,
            rows_per_copy,
            first,
            rngs: (first..first + rows).map(|env| generator(copies.seed, env)).collect(),
            copies,
            tallies: vec![Tally::default(); rows],
            parameters,
            steps_taken: step,
            all_rows: (0..rows).collect(),
            idle_rows: Vec::new(),
            ended_rows: Vec::new(),
        };
        let (mut steps, all_rows) = (Steps::new(&observation_layout, rows), chunk.all_rows.clone());
        watchdog.guard(step, || chunk.reset(&all_rows, &mut steps))?;
        chunk.first_failure(&mut steps).map(|()| (chunk, steps))
    }

    pub fn time_limit(&self) -> Option<u64> {
        self.batch.time_limit()
    }

    /// `actions` and `steps` have a row for each of this chunk's envs. An error loses them all, and
    /// the faults of single ones are left in `steps`.
    pub fn step(&mut self, actions: &Batch, steps: &mut Steps) -> Result<(), Fault> {
        self.steps_taken = self.steps_taken.saturating_add(1);
        steps.clear_reports();
        self.idle_rows.clear();
        let watchdog = Arc::clone(&self.copies.watchdog);
        watchdog.guard(self.steps_taken, || {
            let (first, first_copy) = (self.first, self.copies.envs.start);
            if !actions.layout().holds_all(actions) {
                for row in 0..actions.rows() {
                    let checked = actions.layout().check("action", actions.row(row));
                    checked
                        .inspect_err(|_| watchdog.blame(first_copy + row / self.rows_per_copy))?;
                }
            }
            for (row, (outcome, waits)) in
                steps.outcomes.iter_mut().zip(&mut steps.waiting).enumerate()
            {
                *outcome = Outcome::UNWRITTEN;
                if std::mem::take(waits) {
                    *outcome = Outcome::idle();
                    self.idle_rows.push(row);
                }
            }
            watchdog.time(first_copy);
            let mut context = BatchContext { first, rngs: &mut self.rngs, steps };
            self.batch.step(&self.all_rows, actions, &mut context)?;
            self.take_outcomes(steps);
            if self.ended_rows.is_empty() {
                return Ok(());
            }
            let ended = std::mem::take(&mut self.ended_rows);
            let result = self.reset(&ended, steps);
            self.ended_rows = ended;
            result
        })
    }

    /// A step with no row in it, which shows the cost that more rows would not add to.
    pub fn step_no_rows(&mut self, actions: &Batch, steps: &mut Steps) -> Result<(), Fault> {
        let Self { batch, copies, rngs, first, .. } = self;
        let mut context = BatchContext { first: *first, rngs, steps };
        copies.watchdog.guard(0, || match batch.is_lockstep() {
            true => Ok(()),
            false => batch.step(&[], actions, &mut context),
        })
    }

    /// Checks each row's step, counts it, and lists the rows whose episodes it ended.
    #[inline]
    fn take_outcomes(&mut self, steps: &mut Steps) {
        let first = self.first;
        self.idle_rows.iter().for_each(|&row| steps.outcomes[row] = Outcome::idle());
        self.ended_rows.clear();
        sort_infos(steps);
        let layout = steps.observations.layout();
        let are_observed = layout.mask_len().is_none() && layout.holds_all(&steps.observations);
        for (row, tally) in self.tallies.iter_mut().enumerate() {
            let (env, outcome) = (first + row, steps.outcomes[row]);
            let has_failed = steps.failures.iter().any(|failure| failure.0 == env);
            let is_sound = are_observed && outcome.check().is_ok();
            if has_failed || !(is_sound || check_step(row, env, &self.action_layout, steps)) {
                steps.outcomes[row] = Outcome::idle();
                steps.infos.retain(|info| info.env != env);
                continue;
            }
            if outcome.idle {
                (tally.reward, tally.length) = (0.0, 0);
                continue;
            }
            tally.reward += outcome.raw_reward;
            tally.length = tally.length.saturating_add(1);
            if outcome.ended() {
                steps.final_observations.copy_rows(row, &steps.observations, row..row + 1);
                let (total_reward, length, infos) =
                    (tally.reward, tally.length, steps.latest_infos(env));
                steps.episodes.push(Episode { env, total_reward, length, infos });
                self.ended_rows.push(row);
            }
        }
        if self.rows_per_copy > 1 {
            self.list_ended_games(steps);
        }
    }

    /// A seat that leaves while its game goes on waits. Any other's end is that of the whole game.
    fn list_ended_games(&mut self, steps: &Steps) {
        let per_game = self.rows_per_copy;
        let ended = self.ended_rows.iter().filter(|&&row| !steps.waiting[row]);
        let mut games: Vec<_> = ended.map(|row| row / per_game).collect();
        games.dedup();
        self.ended_rows.clear();
        self.ended_rows.extend(games.iter().flat_map(|game| (game * per_game..).take(per_game)));
    }

    fn reset(&mut self, rows: &[usize], steps: &mut Steps) -> Result<(), EnvError> {
        let (first, earlier) = (self.first, steps.failures.len());
        let mut context = BatchContext { first, rngs: &mut self.rngs, steps };
        for &row in rows {
            let tally = &mut self.tallies[row];
            (tally.reward, tally.length, context.steps.waiting[row]) = (0.0, 0, false);
            tally.parameters.clone_from(&self.parameters);
            for (name, value) in &self.parameters {
                self.copies.set_active_row(row / self.rows_per_copy);
                self.batch.set_parameter(row, name, *value).unwrap_or_else(|cause| {
                    context.fail(row, Cause::of(cause).at(format_args!("the parameter `{name}`")));
                });
            }
        }
        self.copies.set_active_row(rows[0] / self.rows_per_copy);
        self.batch.reset(rows, &mut context).map_err(|cause| Cause::of(cause).at("in reset"))?;
        for &row in rows {
            check_observation(row, &self.action_layout, context.steps)
                .unwrap_or_else(|cause| context.fail(row, cause));
        }
        steps.failures[earlier..]
            .iter_mut()
            .for_each(|failure| failure.1.text.insert_str(0, "in reset: "));
        sort_infos(steps);
        Ok(())
    }

    /// A reset that is no part of a step, so that what the envs report in it is dropped.
    fn reset_quietly(&mut self, rows: &[usize], steps: &mut Steps) -> Result<(), Fault> {
        let (watchdog, infos) =
            (Arc::clone(&self.copies.watchdog), std::mem::take(&mut steps.infos));
        let result = watchdog.guard(self.steps_taken, || self.reset(rows, steps));
        steps.infos = infos;
        result
    }

    fn first_failure(&self, steps: &mut Steps) -> Result<(), Fault> {
        let first = steps.failures.drain(..).min_by_key(|failure| failure.0);
        first.map_or(Ok(()), |(env, cause)| {
            Err(Fault::of_env(env / self.rows_per_copy, self.steps_taken, cause))
        })
    }

    /// Replaces one env with a copy whose random numbers follow from `seed`.
    pub fn remake(&mut self, env: usize, seed: u64, steps: &mut Steps) -> Result<Remade, Fault> {
        let row = (env - self.first) / self.rows_per_copy * self.rows_per_copy;
        let copies = Copies { seed, ..self.copies.clone() };
        if !self.call(row, "in making it again", |batch| batch.remake(row, &copies))? {
            return Ok(Remade::Unsupported);
        }
        let rows = Vec::from_iter(row..row + self.rows_per_copy);
        rows.iter().for_each(|&row| self.rngs[row] = generator(seed, self.first + row));
        self.reset_quietly(&rows, steps)?;
        let failure = steps.failures.drain(..).next_back();
        Ok(failure.map_or(Remade::Done, |failure| Remade::Failed(failure.1)))
    }

    pub fn render(&mut self, env: usize) -> Result<Option<Frame>, Fault> {
        let row = env - self.first;
        self.call(row, "in render", |batch| batch.render(row))
    }

    pub fn render_moves(&mut self, env: usize) -> Result<Option<Vec<Frame>>, Fault> {
        match as_games(&*self.batch).filter(|_| self.copies.is_rendering()) {
            Some(games) => Ok(games.last_frames(env - self.first)),
            None => Ok(self.render(env)?.map(|frame| vec![frame])),
        }
    }

    /// `env_timeout` covers it, as it does a step.
    pub fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, Fault> {
        let copies = self.copies.clone();
        self.call(0, "in `compute_reward`", |batch| {
            copies.set_active_row(0);
            let (outcomes, rows) = (batch.compute_reward(achieved, desired)?, achieved.rows());
            if outcomes.len() != rows {
                return Err(format!("it gave {} outcomes for {rows} goals", outcomes.len()).into());
            }
            outcomes.iter().try_for_each(Outcome::check).map(|()| outcomes)
        })
    }

    pub fn save(&mut self) -> Result<Vec<SavedEnv>, Fault> {
        let rows = self.all_rows.len();
        let save = |row| {
            let mut snapshot = Snapshot::default();
            let mut state = State::saving(&mut snapshot);
            self.call(row, "in saving", |batch| Ok(batch.state(row, &mut state)?))?;
            let (losses, doubts) = (state.losses().to_vec(), state.doubts().to_vec());
            let Tally { reward, length, parameters } = self.tallies[row].clone();
            let rng = self.rngs[row].clone();
            let tally =
                SavedTally { rng, episode_reward: reward, episode_length: length, parameters };
            Ok(SavedEnv { tally, state: snapshot, losses, doubts })
        };
        (0..rows).map(save).collect()
    }

    /// Adds to each env's `losses` and `doubts`. One with losses starts a new episode.
    pub fn load(&mut self, saved: &mut [SavedEnv], steps: &mut Steps) -> Result<(), Fault> {
        for (row, SavedEnv { tally, state: snapshot, losses, doubts }) in
            saved.iter_mut().enumerate()
        {
            let (reward, length) = (tally.episode_reward, tally.episode_length);
            let mut state = State::loading(snapshot);
            self.call(row, "in loading", |batch| {
                if !reward.is_finite() {
                    return Err(format!("its episode's return is {reward}").into());
                }
                for (name, value) in &tally.parameters {
                    batch.set_parameter(row, name, *value)?;
                }
                Ok(batch.state(row, &mut state)?)
            })?;
            self.rngs[row] = tally.rng.clone();
            self.tallies[row] = Tally { reward, length, parameters: tally.parameters.clone() };
            losses.extend_from_slice(state.losses());
            doubts.extend_from_slice(state.doubts());
        }
        for rows in saved.chunks_mut(self.rows_per_copy).filter(|rows| rows.len() > 1) {
            let losses: Vec<_> = rows.iter().flat_map(|row| row.losses.clone()).collect();
            rows.iter_mut().for_each(|row| row.losses.clone_from(&losses));
        }
        let lost: Vec<_> = (0..saved.len()).filter(|&row| !saved[row].losses.is_empty()).collect();
        if !lost.is_empty() {
            self.reset_quietly(&lost, steps)?;
        }
        self.first_failure(steps)
    }

    /// Takes over from saved envs of another kind: only their generators go on, in new episodes.
    pub fn replace(&mut self, saved: &[SavedEnv], steps: &mut Steps) -> Result<(), Fault> {
        self.rngs = saved.iter().map(|env| env.tally.rng.clone()).collect();
        self.reset_quietly(&self.all_rows.clone(), steps)?;
        self.first_failure(steps)
    }

    /// A call about one row, other than a step or a reset.
    fn call<R>(
        &mut self,
        row: usize,
        what: &str,
        call: impl FnOnce(&mut dyn BatchEnv) -> Result<R, EnvError>,
    ) -> Result<R, Fault> {
        let Copies { watchdog, envs, .. } = &self.copies;
        watchdog.guard(self.steps_taken, || {
            watchdog.blame(envs.start + row / self.rows_per_copy);
            call(&mut *self.batch).map_err(|cause| Cause::of(cause).at(what).into())
        })
    }
}

fn as_games(batch: &dyn BatchEnv) -> Option<&Games> {
    (batch as &dyn Any).downcast_ref()
}

fn generator(seed: u64, env: usize) -> Rng {
    Rng::stream(seed, "env", env as u64)
}

/// In the order of the envs, sums over them do not depend on how the envs are shared among chunks.
#[inline]
fn sort_infos(steps: &mut Steps) {
    if !steps.infos.is_sorted_by_key(|info| info.env) {
        steps.infos.sort_by_key(|info| info.env);
    }
}

#[inline(always)]
fn check_observation(row: usize, actions: &Layout, steps: &Steps) -> Result<(), EnvError> {
    let observation = steps.observations.row(row);
    observation.layout().check("observation", observation)?;
    Mask::check_choice(observation, actions)
}

/// Returns whether the step is sound, and otherwise notes the failure.
fn check_step(row: usize, env: usize, actions: &Layout, steps: &mut Steps) -> bool {
    let outcome = steps.outcomes[row];
    // A truncated episode's last state is still valued, but a terminated one's may be anything.
    let observed = if outcome.terminated && !outcome.idle {
        let observation = steps.observations.row(row);
        if observation.layout().check("observation", observation).is_err() {
            steps.observations.clear_row(row);
        }
        Ok(())
    } else {
        check_observation(row, actions, steps)
    };
    let checked = observed.and_then(|()| outcome.check());
    checked.map_err(|cause| steps.failures.push((env, Cause::of(cause)))).is_ok()
}
