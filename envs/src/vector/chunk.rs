//! Consecutive envs that one thread owns and steps. All calls into an env's code are made here.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::saving::SavedEnv;
use super::watch::Watch;
use super::{Episode, Fault, Steps};
use crate::{Batch, Context, Env, EnvError, Frame, Layout, Mask, Rng, Snapshot, State};

pub(super) type Factory = Arc<dyn Fn() -> Result<Box<dyn Env>, EnvError> + Send + Sync>;

/// Boxes an env, unless it is already a boxed one.
pub(super) fn boxed<E: Env + 'static>(env: E) -> Box<dyn Env> {
    let any: Box<dyn Any> = Box::new(env);
    match any.downcast::<Box<dyn Env>>() {
        Ok(env) => *env,
        Err(any) => any.downcast::<E>().expect("the box was made from this type"),
    }
}

pub(super) struct Chunk {
    first: usize,
    slots: Vec<Slot>,
    steps_taken: u64,
    watch: Arc<Watch>,
    /// Until an env turns out to have no use for it; see [`Env::announce`].
    is_announcing: bool,
}

struct Slot {
    env: Box<dyn Env>,
    tally: Tally,
}

/// What is kept for an env, outside it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tally {
    rng: Rng,
    episode_reward: f64,
    episode_length: u64,
}

/// What a chunk has to show once its envs are made and reset.
pub(super) struct Started {
    pub action_layout: Arc<Layout>,
    pub steps: Steps,
}

impl Chunk {
    /// `envs` is not empty.
    pub fn start(
        factory: &Factory,
        envs: Range<usize>,
        seed: u64,
        watch: Arc<Watch>,
    ) -> Result<(Self, Started), Fault> {
        let mut slots = Vec::new();
        let mut started = None;
        watch.visit(envs.clone(), 0, |index| {
            let rng = Rng::stream(seed, "env", index as u64);
            let tally = Tally { rng, episode_reward: 0.0, episode_length: 0 };
            let mut slot = Slot { env: factory()?, tally };
            let observation_layout = Layout::of(slot.env.observation_space())?;
            let action_layout = Layout::of(slot.env.action_space())?;
            let started = started.get_or_insert_with(|| Started {
                action_layout: Arc::clone(&action_layout),
                steps: Steps::new(&observation_layout, envs.len()),
            });
            started.check_spaces(&observation_layout, &action_layout)?;
            Mask::check_fit(&observation_layout, &action_layout)?;
            slot.reset(index - envs.start, &action_layout, &mut started.steps, &watch)?;
            slots.push(slot);
            Ok(())
        })?;
        let chunk = Self { first: envs.start, slots, steps_taken: 0, watch, is_announcing: true };
        Ok((chunk, started.expect("the chunk has an env")))
    }

    /// `actions` and `steps` have a row for each of this chunk's envs.
    pub fn step(&mut self, actions: &Batch, steps: &mut Steps) -> Result<(), Fault> {
        self.steps_taken = self.steps_taken.saturating_add(1);
        steps.clear_reports();
        if self.is_announcing {
            let mut is_useful = true;
            self.visit(|row, slot, _| {
                if is_useful {
                    actions.layout().check("action", actions.row(row))?;
                    is_useful = slot.env.announce(actions.row(row));
                }
                Ok(())
            })?;
            self.is_announcing = is_useful;
        }
        let first = self.first;
        self.visit(|row, slot, watch| slot.step(first + row, row, actions, steps, watch))
    }

    /// `None` too if the env is another chunk's.
    pub fn render(&mut self, env: usize) -> Result<Option<Frame>, Fault> {
        let mut frame = None;
        if let Some(slot) = env.checked_sub(self.first).and_then(|row| self.slots.get_mut(row)) {
            self.watch.visit(env..env + 1, self.steps_taken, |_| {
                frame = slot.env.render().map_err(|cause| format!("in render: {cause}"))?;
                Ok(())
            })?;
        }
        Ok(frame)
    }

    pub fn save(&mut self) -> Result<Vec<SavedEnv>, Fault> {
        let mut saved = Vec::with_capacity(self.slots.len());
        self.visit(|_, slot, _| {
            let mut snapshot = Snapshot::default();
            let mut state = State::saving(&mut snapshot);
            slot.env.state(&mut state).map_err(|error| format!("in saving: {error}"))?;
            let losses = state.losses().to_vec();
            saved.push(SavedEnv { tally: slot.tally.clone(), state: snapshot, losses });
            Ok(())
        })?;
        Ok(saved)
    }

    /// Gives the envs that had to start a new episode, each with the reasons.
    pub fn load(
        &mut self,
        mut saved: Vec<SavedEnv>,
        steps_taken: u64,
        actions: &Layout,
        steps: &mut Steps,
    ) -> Result<Vec<(usize, Vec<String>)>, Fault> {
        self.steps_taken = steps_taken;
        let (first, mut restarted) = (self.first, Vec::new());
        self.visit(|row, slot, watch| {
            let SavedEnv { tally, state: snapshot, losses } = &mut saved[row];
            if !tally.episode_reward.is_finite() {
                return Err(format!("its episode's return is {}", tally.episode_reward).into());
            }
            slot.tally = tally.clone();
            let mut state = State::loading(snapshot);
            slot.env.state(&mut state).map_err(|error| format!("in loading: {error}"))?;
            losses.extend_from_slice(state.losses());
            if !losses.is_empty() {
                restarted.push((first + row, std::mem::take(losses)));
                let reported = steps.infos.len();
                slot.reset(row, actions, steps, watch)?;
                steps.infos.truncate(reported);
            }
            Ok(())
        })?;
        Ok(restarted)
    }

    /// Calls `visit` with each env's row.
    #[inline]
    fn visit(
        &mut self,
        mut visit: impl FnMut(usize, &mut Slot, &Watch) -> Result<(), EnvError>,
    ) -> Result<(), Fault> {
        let Self { first, slots, steps_taken, watch, .. } = self;
        watch.visit(*first..*first + slots.len(), *steps_taken, |env| {
            visit(env - *first, &mut slots[env - *first], watch)
        })
    }
}

impl Started {
    pub fn check_spaces(&self, observations: &Layout, actions: &Layout) -> Result<(), EnvError> {
        if **self.steps.observations.layout() == *observations && *self.action_layout == *actions {
            Ok(())
        } else {
            Err("its spaces differ from those of the envs before it".into())
        }
    }
}

impl Slot {
    fn reset(
        &mut self,
        row: usize,
        actions: &Layout,
        steps: &mut Steps,
        watch: &Watch,
    ) -> Result<(), EnvError> {
        watch.beat();
        (self.tally.episode_reward, self.tally.episode_length) = (0.0, 0);
        let mut context =
            Context::new(&mut self.tally.rng, &mut steps.infos, &mut steps.observations, row);
        let result = self.env.reset(&mut context).and_then(|()| context.finish());
        let result = result.and_then(|()| Mask::check_choice(steps.observations.row(row), actions));
        result.map_err(|cause| format!("in reset: {cause}").into())
    }

    #[inline(always)]
    fn step(
        &mut self,
        env: usize,
        row: usize,
        actions: &Batch,
        steps: &mut Steps,
        watch: &Watch,
    ) -> Result<(), EnvError> {
        watch.beat();
        actions.layout().check("action", actions.row(row))?;
        let mut context =
            Context::new(&mut self.tally.rng, &mut steps.infos, &mut steps.observations, row);
        let outcome = self.env.step(actions.row(row), &mut context)?;
        context.finish()?;
        outcome.check()?;
        // A truncated episode's last state is still valued, and so needs a legal action too.
        if !outcome.terminated {
            Mask::check_choice(steps.observations.row(row), actions.layout())?;
        }
        steps.outcomes[row] = outcome;
        self.tally.episode_reward += outcome.raw_reward;
        self.tally.episode_length = self.tally.episode_length.saturating_add(1);
        if outcome.ended() {
            steps.final_observations.copy_rows(row, &steps.observations, row..row + 1);
            steps.episodes.push(Episode {
                env,
                total_reward: self.tally.episode_reward,
                length: self.tally.episode_length,
            });
            self.reset(row, actions.layout(), steps, watch)?;
        }
        Ok(())
    }
}
