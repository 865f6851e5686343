//! Sampling batches from the replay buffer.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::{Rng, SettingError, State};

use super::hindsight::FutureGoals;
use super::priorities::Priorities;
use crate::error::{Error, Result};
use crate::{
    Collector, LossGradients, Observations, Position, Schedule, Setup, TransitionReader,
    Transitions, Vector, loss_gradients,
};

/// The replay buffer's size, and how it is sampled. All kinds draw with replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(alias = "replay buffer", alias = "buffer_size", alias = "PER")]
pub enum Replay {
    /// Each is as likely as any other.
    Uniform {
        /// How many are kept, over all envs. It is rounded up to whole vector steps.
        capacity: usize,
    },
    /// In proportion to the size of each one's last error (Schaul et al., 2016). A new one is as
    /// likely as any has ever been.
    Prioritized {
        /// As for `Uniform`.
        capacity: usize,
        /// The power of the error that is the priority; 0.6 by default.
        #[serde(default = "default_alpha")]
        alpha: f64,
        /// How fully importance weights undo the bias; 0.4 by default.
        #[serde(default = "default_beta")]
        beta: Schedule,
    },
    /// Uniformly, with most goals replaced by one that the episode went on to achieve (Andrychowicz
    /// et al., 2017). The env needs [`compute_reward`](thorndike_envs::Env::compute_reward).
    /// [`Self::hindsight`] makes one.
    #[doc(alias = "HER", alias = "HerReplayBuffer")]
    #[non_exhaustive]
    Hindsight {
        /// As for `Uniform`.
        capacity: usize,
        /// How many transitions get a new goal for each that keeps its own; 4 by default.
        #[serde(default = "default_goals")]
        goals: u32,
    },
}

impl Replay {
    /// [`Self::Hindsight`], which may gain fields.
    pub fn hindsight(capacity: usize, goals: u32) -> Self {
        Self::Hindsight { capacity, goals }
    }
}

fn default_goals() -> u32 {
    4
}

fn default_alpha() -> f64 {
    0.6
}

fn default_beta() -> Schedule {
    0.4.into()
}

/// A batch from the replay buffer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayBatch {
    /// Windows of up to `n_step` steps. None is idle.
    pub transitions: Transitions,
    /// The importance weight of each row, if the replay is prioritised.
    pub weights: Option<Vector>,
}

impl ReplayBatch {
    /// A range of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Self> {
        let weights =
            self.weights.as_ref().map(|weights| weights.try_rows(range.clone())).transpose()?;
        Ok(Self { transitions: self.transitions.rows(range)?, weights })
    }

    /// Each row's loss times its importance weight.
    pub fn weigh<T: Tape>(&self, losses: Vector<T>) -> Result<Vector<T>> {
        match &self.weights {
            Some(weights) => Ok(losses.try_mul(weights.clone())?),
            None => Ok(losses),
        }
    }

    /// For [`ReplaySampler::update_priorities`]: the mean size of each row's TD errors, one from each
    /// critic. It is empty unless the replay is prioritised, since reading them waits for a GPU.
    pub fn priority_errors<T: Tape>(&self, td_errors: &[&Vector<T>]) -> Result<Vec<f64>> {
        let Some(weights) = &self.weights else { return Ok(Vec::new()) };
        let mut means = vec![0.0; weights.shape().0];
        for errors in td_errors {
            let errors = errors.try_as_vec()?;
            check_errors(errors.len(), means.len())?;
            let shares = errors.iter().map(|error| error.abs() / td_errors.len() as f64);
            means.iter_mut().zip(shares).for_each(|(mean, share)| *mean += share);
        }
        Ok(means)
    }
}

fn check_errors(errors: usize, rows: usize) -> Result<()> {
    match errors == rows {
        true => Ok(()),
        false => Err(Error::Other(format!("a batch of {rows} rows was given {errors} TD errors"))),
    }
}

/// Samples the replay buffer, which the [`Collector`] holds. It never draws an idle step.
#[doc(alias = "replay buffer", alias = "ReplayBuffer", alias = "PER")]
pub struct ReplaySampler {
    rng: Rng,
    n_step: usize,
    priorities: Option<Priorities>,
    hindsight: Option<FutureGoals>,
    positions: Vec<Position>,
    weights: Option<Vector>,
    /// The last batch, if it has been gathered as a whole. Otherwise each piece gathers its own rows.
    pub(crate) whole: Option<ReplayBatch>,
}

impl ReplaySampler {
    /// Has the collector keep the transitions, and reserves their memory. Errors name the settings
    /// `replay` and `n_step`.
    pub fn new(replay: &Replay, n_step: usize, setup: &mut Setup) -> Result<Self> {
        let (Replay::Uniform { capacity }
        | Replay::Prioritized { capacity, .. }
        | Replay::Hindsight { capacity, .. }) = *replay;
        SettingError::check_range("replay.capacity", capacity, 1..=u32::MAX as usize)?;
        SettingError::check_range("n_step", n_step, 1..=1000)?;
        let per_env = capacity.div_ceil(setup.num_envs());
        if n_step > per_env {
            let problem =
                format!("is {n_step}, but the replay keeps only {per_env} steps of each env");
            return Err(SettingError::new("n_step", problem).into());
        }
        let slots = setup.keep_steps_up_to("replay.capacity", per_env)? * setup.num_envs();
        let (mut priorities, mut hindsight) = (None, None);
        match replay {
            Replay::Uniform { .. } => {}
            Replay::Prioritized { alpha, beta, .. } => {
                priorities = Some(Priorities::new(*alpha, beta, slots, setup)?);
            }
            Replay::Hindsight { goals, .. } => {
                hindsight = Some(FutureGoals::new(*goals, n_step, slots, setup)?);
            }
        }
        Ok(Self {
            rng: setup.rng("replay"),
            n_step,
            priorities,
            hindsight,
            positions: Vec::new(),
            weights: None,
            whole: None,
        })
    }

    /// Draws `rows` transitions, and gathers them.
    pub fn sample(&mut self, collector: &mut Collector, rows: usize) -> Result<ReplayBatch> {
        self.draw(collector, rows)?;
        self.batch_mut(collector).cloned()
    }

    /// Chooses the `rows` transitions of the next batch, which can be read until the envs step
    /// again. It fails if none is stored.
    pub fn draw(&mut self, collector: &mut Collector, rows: usize) -> Result<()> {
        if !collector.has_transitions() {
            return Err(Error::Other("the replay was sampled before it had a transition".into()));
        }
        self.positions.clear();
        (self.weights, self.whole) = (None, None);
        self.weights = match &mut self.priorities {
            Some(priorities) => {
                Some(priorities.draw(collector, rows, &mut self.rng, &mut self.positions)?)
            }
            None => {
                let any = || collector.position(self.rng.below(collector.stored()));
                let real = std::iter::repeat_with(any).filter(|&step| !collector.is_idle(step));
                self.positions.extend(real.take(rows));
                None
            }
        };
        if let Some(hindsight) = &mut self.hindsight {
            let transitions = hindsight.relabel(&self.positions, collector, &mut self.rng)?;
            self.whole = Some(ReplayBatch { transitions, weights: None });
        }
        // A GPU has no pieces, and would be sent the batch once for each loss.
        if collector.device().is_gpu() {
            self.batch_mut(collector)?;
        }
        Ok(())
    }

    /// The whole of the last batch. A change to it is seen by [`Self::gradients`] and [`Self::rows`].
    pub fn batch_mut(&mut self, collector: &Collector) -> Result<&mut ReplayBatch> {
        let whole = self
            .whole
            .take()
            .map_or_else(|| self.rows(collector.reader(), 0..self.positions.len()), Ok)?;
        Ok(self.whole.insert(whole))
    }

    /// The [`loss_gradients`] of the last batch. `losses` is given a piece of it, which is gathered
    /// on the thread that works on it, and the range of rows that it is.
    pub fn gradients<Report: Send>(
        &self,
        collector: &Collector,
        cut: impl Into<Cut>,
        losses: impl Fn(&ReplayBatch, Range<usize>) -> Result<(Vector<OwnedTape>, Report)> + Sync,
    ) -> Result<LossGradients<Report>> {
        let (reader, cut) = (collector.reader(), cut.into());
        let rows_of = |whole: &ReplayBatch| whole.transitions.rewards.shape().0;
        let (given, drawn) =
            (cut.rows(), self.whole.as_ref().map_or(self.positions.len(), rows_of));
        if given != drawn {
            return Err(Error::Other(format!(
                "the cut is for {given} rows, but {drawn} were drawn"
            )));
        }
        loss_gradients(reader.device(), cut, |rows| {
            let piece = self.rows(reader, rows.clone())?;
            let result = losses(&piece, rows);
            reader.recycle(piece.transitions.actions);
            result
        })
    }

    /// A range of the rows of the last batch.
    pub fn rows(&self, reader: TransitionReader<'_>, range: Range<usize>) -> Result<ReplayBatch> {
        if let Some(whole) = &self.whole {
            return whole.rows(range);
        }
        let transitions = reader.transitions(self.positions_in(range.clone())?, self.n_step)?;
        let weights = self.weights.as_ref().map(|weights| weights.try_rows(range)).transpose()?;
        Ok(ReplayBatch { transitions, weights })
    }

    /// Only the first observations of those rows.
    pub fn observations(
        &self,
        reader: TransitionReader<'_>,
        range: Range<usize>,
    ) -> Result<Observations> {
        match &self.whole {
            Some(whole) => Ok(whole.transitions.observations.rows(range)?),
            None => reader.observations_before(self.positions_in(range)?),
        }
    }

    fn positions_in(&self, range: Range<usize>) -> Result<&[Position]> {
        let drawn = self.positions.len();
        let refuse = || Error::Other(format!("rows {range:?} were asked for, of {drawn} drawn"));
        self.positions.get(range.clone()).ok_or_else(refuse)
    }

    /// Where each row of the last batch begins.
    pub fn positions(&self) -> &[Position] {
        &self.positions
    }

    /// The most steps in a row's window.
    pub fn n_step(&self) -> usize {
        self.n_step
    }

    /// Takes a TD error for each row of the last batch. A uniform replay reads none.
    pub fn update_priorities<'a>(
        &mut self,
        errors: impl Iterator<Item = &'a f64> + Clone,
    ) -> Result<()> {
        if let Some(priorities) = &mut self.priorities {
            check_errors(errors.clone().count(), self.positions.len())?;
            priorities.update(errors.copied());
        }
        Ok(())
    }

    /// Saves or loads its generator and priorities, under `sampler`. If what is loaded was uniform,
    /// all transitions begin with one priority.
    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state.within("sampler", |state| {
            state.value("rng", &mut self.rng)?;
            match &mut self.priorities {
                Some(priorities) if state.has("seen") => priorities.state(state, collector),
                None if state.is_loading() && state.has("seen") => Priorities::discard(state),
                _ => Ok(()),
            }
        })
    }
}

impl fmt::Debug for ReplaySampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplaySampler").field("n_step", &self.n_step).finish_non_exhaustive()
    }
}
