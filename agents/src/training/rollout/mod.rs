//! What an on-policy agent knows about each step of a rollout beyond what the collector keeps.

mod hidden;
mod minibatch;
mod values;

pub use hidden::HiddenState;
#[cfg(test)]
pub(crate) use minibatch::normalization;
pub use minibatch::{Minibatch, Selection};

use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::{Outcome, SettingError, State};

use crate::error::{Error, Result};
use crate::per_thread::PerThread;
use crate::{Collector, Matrix, Position, Setup, Upload, Window};
use hidden::{HiddenStates, HiddenUpload};

/// The rollout buffer of an on-policy agent: each step's log-probability, hidden state, value and
/// advantage, beside the transition that the [`Collector`] holds. Idle steps are never trained on.
///
/// An iteration calls [`Self::clear`], [`Self::push`] after each step of the envs, and
/// [`Self::finish`]. Each epoch then calls [`Self::shuffle`], and for each minibatch [`Self::select`] and
/// [`Self::gradients`].
#[doc(alias = "RolloutBuffer", alias = "rollout buffer")]
pub struct Rollout {
    envs: usize,
    rollout_steps: usize,
    batch_size: usize,
    /// The consecutive steps of one env that stay together in a minibatch.
    sequence_length: usize,
    hidden: HiddenStates,
    /// An entry for each step, in this and the following: time-major, env after env.
    log_probabilities: Vec<f64>,
    /// Empty unless there are extra rewards.
    extra_rewards: Vec<f64>,
    step_positions: Vec<Position>,
    windows: Vec<Window>,
    values: Vec<f64>,
    next_values: Vec<f64>,
    advantages: Vec<f64>,
    is_idle: Vec<bool>,
    /// The collector's steps when the rollout was finished.
    finished_at: Option<u64>,
    /// The first step of each sequence that is not wholly idle.
    sequence_starts: Vec<usize>,
    /// The steps whose next observations begin no step of the rollout, and the values of those.
    open_steps: Vec<usize>,
    open_values: Vec<f64>,
    selected_advantages: Vec<f64>,
    scratch: PerThread<Scratch>,
}

/// For gathering one piece.
#[derive(Default)]
struct Scratch {
    steps: Vec<usize>,
    positions: Vec<Position>,
    columns: [Upload<f64, (usize,)>; 5],
    hidden: HiddenUpload,
}

fn misuse(problem: impl fmt::Display) -> Error {
    Error::Other(format!("the rollout {problem}"))
}

impl Rollout {
    /// Has the collector keep `rollout_steps` of each env, and reserves memory. Errors name settings
    /// like these arguments.
    pub fn new(rollout_steps: usize, batch_size: usize, setup: &mut Setup) -> Result<Self> {
        SettingError::check_range("rollout_steps", rollout_steps, 1..=u32::MAX as usize)?;
        SettingError::check_range("batch_size", batch_size, 1..)?;
        let (envs, len) = (setup.num_envs(), rollout_steps * setup.num_envs());
        if batch_size > len {
            let problem = format!(
                "is {batch_size}, but a rollout has only {len} steps (`rollout_steps` times `num_envs`)"
            );
            return Err(SettingError::new("batch_size", problem).into());
        }
        setup.keep_steps("rollout_steps", rollout_steps)?;
        // Each step has from 10 to 20 numbers of bookkeeping.
        setup.reserve("rollout_steps", &[len, 10, size_of::<f64>()])?;
        setup.reserve_worst_case(&[len, 10, size_of::<f64>()]);
        Ok(Self {
            envs,
            rollout_steps,
            batch_size,
            sequence_length: 1,
            hidden: HiddenStates::new(envs, 0),
            log_probabilities: Vec::new(),
            extra_rewards: Vec::new(),
            step_positions: Vec::new(),
            windows: Vec::new(),
            values: Vec::new(),
            next_values: Vec::new(),
            advantages: Vec::new(),
            is_idle: Vec::new(),
            finished_at: None,
            sequence_starts: Vec::new(),
            open_steps: Vec::new(),
            open_values: Vec::new(),
            selected_advantages: Vec::new(),
            scratch: PerThread::default(),
        })
    }

    /// Keeps `hidden_len` numbers of hidden state for each step, which is 0 for a model that is not
    /// recurrent. Minibatches are then made of sequences of `sequence_length` steps: by default, the
    /// largest number up to 32 that divides both `rollout_steps` and `batch_size`.
    pub fn recurrent(
        self,
        hidden_len: usize,
        sequence_length: Option<usize>,
        setup: &mut Setup,
    ) -> Result<Self> {
        let numbers = |each| [self.rollout_steps, self.envs, each, hidden_len, size_of::<f64>()];
        setup.reserve("rollout_steps", &numbers(1))?;
        setup.reserve_worst_case(&numbers(2));
        let fits = |length: &usize| {
            self.rollout_steps.is_multiple_of(*length) && self.batch_size.is_multiple_of(*length)
        };
        let chosen = match (hidden_len, sequence_length) {
            (0, None) => Ok(1),
            (0, Some(_)) => Err("has no effect without a recurrent layer"),
            (_, Some(length)) if fits(&length) => Ok(length),
            (_, Some(_)) => Err("must divide both `rollout_steps` and `batch_size`"),
            (_, None) => (2..=32).rev().find(fits).ok_or(
                "memory is trained on sequences, so `rollout_steps` and `batch_size` need a common factor",
            ),
        };
        let length = chosen.map_err(|problem| SettingError::new("sequence_length", problem))?;
        if sequence_length.is_none() && (2..8).contains(&length) {
            let reason = "no larger number divides both `rollout_steps` and `batch_size`";
            let problem = format!("memory is trained through only {length} steps: {reason}");
            setup.warn("sequence_length", problem);
        }
        let hidden = HiddenStates::new(self.envs, hidden_len);
        Ok(Self { sequence_length: length, hidden, ..self })
    }

    fn len(&self) -> usize {
        self.log_probabilities.len()
    }

    /// Forgets the last rollout, but for the hidden state that it ended with.
    pub fn clear(&mut self) {
        self.hidden.keep_last();
        self.log_probabilities.clear();
        self.extra_rewards.clear();
        self.sequence_starts.clear();
        self.finished_at = None;
    }

    /// Saves or loads the hidden state, which is all that outlasts an iteration, and clears the rest.
    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        self.clear();
        self.hidden.state(state, collector)
    }

    /// What the next vector step starts from, if the model is recurrent.
    pub fn hidden_state(&mut self, device: &AnyDevice) -> Result<Option<HiddenState>> {
        let next = self.len()..self.len() + self.envs;
        if self.hidden.is_empty() {
            return Ok(None);
        }
        self.hidden.send(next.clone(), Some(next), &mut self.scratch.own(device).hidden, device)
    }

    /// Adds a vector step: the log-probability of each env's action, the hidden state after it, and
    /// what [`Collector::step`] returned.
    pub fn push(
        &mut self,
        log_probabilities: &[f64],
        hidden: Option<&Matrix>,
        outcomes: &[Outcome],
    ) -> Result<()> {
        let (envs, given) = (self.envs, [log_probabilities.len(), outcomes.len()]);
        if self.len() == self.rollout_steps * envs {
            return Err(misuse("is full; call `clear` before the next"));
        }
        if given != [envs; 2] {
            let problem = "log-probabilities and outcomes";
            return Err(misuse(format!("has {envs} envs, but was given {given:?} {problem}")));
        }
        self.hidden.push(hidden, outcomes)?;
        self.log_probabilities.extend(log_probabilities);
        Ok(())
    }

    /// Adds to the reward of each step that is not idle. `rewards` is given up to `batch_size` of
    /// them at a time, in order, and returns a number for each. Call it before [`Self::finish`].
    pub fn add_rewards(
        &mut self,
        collector: &mut Collector,
        mut rewards: impl FnMut(&[Position], &mut Collector) -> Result<Vec<f64>>,
    ) -> Result<()> {
        if self.finished_at.is_some() {
            return Err(misuse("is finished, so further rewards would have no effect"));
        }
        self.locate(collector)?;
        self.extra_rewards.resize(self.len(), 0.0);
        let real: Vec<_> = (0..self.len()).filter(|&step| !self.is_idle[step]).collect();
        for steps in real.chunks(self.batch_size) {
            let positions: Vec<_> = steps.iter().map(|&step| self.step_positions[step]).collect();
            let rewards = rewards(&positions, collector)?;
            check_count("rewards", rewards.len(), steps.len())?;
            steps.iter().zip(rewards).for_each(|(&step, more)| self.extra_rewards[step] += more);
        }
        Ok(())
    }

    /// The steps are the collector's newest transitions.
    fn locate(&mut self, collector: &Collector) -> Result<()> {
        let (len, stored, full) = (self.len(), collector.stored(), self.rollout_steps * self.envs);
        if len != full || len > stored {
            let problem = format!("needs {full} steps, but has {len} and the collector {stored}");
            return Err(misuse(problem));
        }
        self.step_positions.clear();
        self.step_positions.extend((stored - len..stored).map(|index| collector.position(index)));
        self.is_idle.clear();
        self.is_idle
            .extend(self.step_positions.iter().map(|&position| collector.is_idle(position)));
        Ok(())
    }
}

fn check_count(what: &str, given: usize, steps: usize) -> Result<()> {
    match given == steps {
        true => Ok(()),
        false => Err(misuse(format!("was given {given} {what} for {steps} steps"))),
    }
}

impl fmt::Debug for Rollout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rollout").field("len", &self.len()).finish_non_exhaustive()
    }
}
