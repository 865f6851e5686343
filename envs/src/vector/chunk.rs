//! Consecutive envs that one thread owns and steps. All calls into an env's code are made here.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Episode, Fault, Steps};
use crate::{Batch, Context, Env, EnvError, Layout, Mask, Rng};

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
}

struct Slot {
    env: Box<dyn Env>,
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
    ) -> Result<(Self, Started), Fault> {
        let mut chunk = Self { first: envs.start, slots: Vec::new(), steps_taken: 0 };
        let mut started = None;
        for_each_env(envs.clone(), 0, |index| {
            let rng = Rng::stream(seed, "env", index as u64);
            let mut slot = Slot { env: factory()?, rng, episode_reward: 0.0, episode_length: 0 };
            let observation_layout = Layout::of(slot.env.observation_space())?;
            let action_layout = Layout::of(slot.env.action_space())?;
            let started = started.get_or_insert_with(|| Started {
                action_layout: Arc::clone(&action_layout),
                steps: Steps::new(&observation_layout, envs.len()),
            });
            started.check_spaces(&observation_layout, &action_layout)?;
            Mask::check_fit(&observation_layout, &action_layout)?;
            slot.reset(index - envs.start, &action_layout, &mut started.steps)?;
            chunk.slots.push(slot);
            Ok(())
        })?;
        Ok((chunk, started.expect("the chunk has an env")))
    }

    /// `actions` and `steps` have a row for each of this chunk's envs.
    pub fn step(&mut self, actions: &Batch, steps: &mut Steps) -> Result<(), Fault> {
        self.steps_taken += 1;
        steps.clear_reports();
        let first = self.first;
        for_each_env(first..first + self.slots.len(), self.steps_taken, |index| {
            self.slots[index - first].step(index, index - first, actions, steps)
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
    fn reset(&mut self, row: usize, actions: &Layout, steps: &mut Steps) -> Result<(), EnvError> {
        (self.episode_reward, self.episode_length) = (0.0, 0);
        let mut context =
            Context::new(&mut self.rng, &mut steps.infos, &mut steps.observations, row);
        let result = self.env.reset(&mut context).and_then(|()| context.finish());
        let result = result.and_then(|()| Mask::check_choice(steps.observations.row(row), actions));
        result.map_err(|cause| format!("in reset: {cause}").into())
    }

    fn step(
        &mut self,
        env: usize,
        row: usize,
        actions: &Batch,
        steps: &mut Steps,
    ) -> Result<(), EnvError> {
        actions.layout().check("action", actions.row(row))?;
        let mut context =
            Context::new(&mut self.rng, &mut steps.infos, &mut steps.observations, row);
        let outcome = self.env.step(actions.row(row), &mut context)?;
        context.finish()?;
        if let Some(reward) = [outcome.raw_reward, outcome.reward].iter().find(|r| !r.is_finite()) {
            return Err(format!("the reward is {reward}").into());
        }
        // A truncated episode's last state is still valued, and so needs a legal action too.
        if !outcome.terminated {
            Mask::check_choice(steps.observations.row(row), actions.layout())?;
        }
        steps.outcomes[row] = outcome;
        self.episode_reward += outcome.raw_reward;
        self.episode_length += 1;
        if outcome.ended() {
            steps.final_observations.copy_rows(row, &steps.observations, row..row + 1);
            steps.episodes.push(Episode {
                env,
                total_reward: self.episode_reward,
                length: self.episode_length,
            });
            self.reset(row, actions.layout(), steps)?;
        }
        Ok(())
    }
}

/// Calls `visit` for each env, and turns its first error or panic into a fault that names the env.
fn for_each_env(
    envs: Range<usize>,
    step: u64,
    mut visit: impl FnMut(usize) -> Result<(), EnvError>,
) -> Result<(), Fault> {
    let mut env = envs.start;
    let result = catch_unwind(AssertUnwindSafe(|| {
        while env < envs.end {
            visit(env)?;
            env += 1;
        }
        Ok::<_, EnvError>(())
    }));
    let cause = match result {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            format!(
                "it panicked: {}",
                text.or(panic.downcast_ref().copied()).unwrap_or("no message")
            )
        }
    };
    Err(Fault::Env { env, step, cause })
}
