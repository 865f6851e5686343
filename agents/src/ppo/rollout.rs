//! What PPO knows about each step of a rollout beyond what the collector keeps, and minibatches of it.

use std::ops::Range;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Outcome, State};

use super::model::{ActorCritic, Recall};
use crate::error::Result;
use crate::tensors::Upload;
use crate::{
    Actions, Collector, Matrix, Observations, Position, Vector, Window, generalized_advantages,
};

/// Step `i` is the collector's transition `i`: time-major, env after env.
#[derive(Default)]
pub(super) struct Rollout {
    envs: usize,
    memory_len: usize,
    /// The memory after each step, and whether its episode went on. Both begin one vector step
    /// before the rollout, so that entry `i` is what step `i` starts from.
    memories: Vec<f64>,
    continues: Vec<f64>,
    log_probabilities: Vec<f64>,
    values: Vec<f64>,
    advantages: Vec<f64>,
    pub is_idle: Vec<bool>,
    columns: [Upload<f64, (usize,)>; 6],
    start: Upload<f64, (usize, usize)>,
}

/// Steps to train on. With memory they are time-major sequences.
pub(crate) struct Minibatch {
    pub observations: Observations,
    pub actions: Actions,
    pub log_probabilities: Vector,
    pub values: Vector,
    pub advantages: Vector,
    pub returns: Vector,
    pub(super) recall: Option<Recall>,
    /// If a sequence has idle steps: 0 for those, and for the others what makes the mean 1.
    pub(super) weights: Option<Vector>,
}

impl Rollout {
    pub fn new(envs: usize, memory_len: usize) -> Self {
        Self {
            envs,
            memory_len,
            memories: vec![0.0; envs * memory_len],
            continues: vec![0.0; envs],
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.log_probabilities.len()
    }

    /// Forgets the last rollout, but for the memory that it ended with.
    pub fn restart(&mut self) {
        self.memories.drain(..self.len() * self.memory_len);
        self.continues.drain(..self.len());
        self.log_probabilities.clear();
    }

    /// Between iterations, only the memory matters.
    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        self.restart();
        state.array("memory", &mut self.memories)?;
        state.array("continues", &mut self.continues)?;
        if state.is_loading() {
            collector.restarted().iter().for_each(|&env| self.continues[env] = 0.0);
        }
        Ok(())
    }

    /// What the next vector step starts from.
    pub fn recall_now(&mut self, device: &AnyDevice) -> Result<Option<Recall>> {
        let next = self.len()..self.len() + self.envs;
        self.recall(next.clone(), Some(next), device)
    }

    pub fn push(
        &mut self,
        log_probabilities: Vec<f64>,
        memory: Option<Matrix>,
        outcomes: &[Outcome],
    ) {
        self.log_probabilities.extend(log_probabilities);
        self.memories.extend(memory.iter().flat_map(Matrix::as_vec));
        self.continues.extend(outcomes.iter().map(|outcome| f64::from(!outcome.ended())));
    }

    /// Values every step, `chunk` at a time, and works out the advantages.
    pub fn finish(
        &mut self,
        model: &ActorCritic,
        collector: &mut Collector,
        lambda: f64,
        chunk: usize,
    ) -> Result<()> {
        let all: Vec<_> = (0..self.len()).collect();
        self.values.clear();
        for steps in all.chunks(chunk) {
            let observations = collector.observations_before(&positions(collector, steps))?;
            let recall = self.recall(
                steps.iter().copied(),
                Some(steps.iter().copied()),
                collector.device(),
            )?;
            self.values.extend(values(model, &observations, recall, collector.device())?);
        }

        // Within an episode the next value is known. The others are the last steps, and truncations.
        let windows: Vec<Window> =
            all.iter().map(|&step| collector.window(collector.position(step), 1)).collect();
        self.is_idle.clear();
        self.is_idle.extend(windows.iter().map(|window| window.is_idle));
        let mut next_values = [&self.values[self.envs..], &vec![0.0; self.envs]].concat();
        let is_open = |&step: &usize| {
            windows[step].discount > 0.0
                && (windows[step].ends_episode || step + self.envs >= all.len())
        };
        for steps in all.iter().copied().filter(is_open).collect::<Vec<_>>().chunks(chunk) {
            let observations = collector.observations_after(&positions(collector, steps))?;
            let after = steps.iter().map(|step| step + collector.num_envs());
            let recall = self.recall(after, None::<Range<usize>>, collector.device())?;
            for (&step, value) in
                steps.iter().zip(values(model, &observations, recall, collector.device())?)
            {
                next_values[step] = value;
            }
        }
        self.advantages =
            generalized_advantages(&windows, &self.values, &next_values, self.envs, lambda);
        Ok(())
    }

    /// The share of the returns' variance that the values account for, if the returns vary at all.
    pub fn explained_variance(&self) -> Option<f64> {
        let spread = |of: &dyn Fn(usize) -> f64| {
            let numbers = (0..self.len()).filter(|&step| !self.is_idle[step]).map(of);
            let mean = numbers.clone().sum::<f64>() / numbers.clone().count() as f64;
            numbers.map(|number| (number - mean) * (number - mean)).sum::<f64>()
        };
        let errors = spread(&|step| self.advantages[step]);
        let returns = spread(&|step| self.values[step] + self.advantages[step]);
        Some(1.0 - errors / returns).filter(|share| share.is_finite())
    }

    /// The sequences of `length` steps that begin at `firsts`.
    pub fn minibatch(
        &mut self,
        firsts: &[usize],
        length: usize,
        normalize: bool,
        collector: &mut Collector,
    ) -> Result<Minibatch> {
        let mut steps = Vec::with_capacity(length * firsts.len());
        (0..length)
            .for_each(|time| steps.extend(firsts.iter().map(|first| first + time * self.envs)));
        let recall =
            self.recall(firsts.iter().copied(), Some(steps.iter().copied()), collector.device())?;
        let [log_probabilities, values, advantages, returns, _, weights] = &mut self.columns;
        log_probabilities.values.extend(steps.iter().map(|&step| self.log_probabilities[step]));
        values.values.extend(steps.iter().map(|&step| self.values[step]));
        advantages.values.extend(steps.iter().map(|&step| self.advantages[step]));
        returns.values.extend(values.values.iter().zip(&advantages.values).map(|(v, a)| v + a));
        let is_real = |row: &usize| !self.is_idle[steps[*row]];
        let real = (0..steps.len()).filter(is_real);
        let share = real.clone().count() as f64 / steps.len() as f64;
        if share < 1.0 {
            weights.values.extend((0..steps.len()).map(|row| f64::from(is_real(&row)) / share));
        }
        if normalize && share < 1.0 {
            let mut own: Vec<_> = real.clone().map(|row| advantages.values[row]).collect();
            standardize(&mut own);
            real.zip(own).for_each(|(row, advantage)| advantages.values[row] = advantage);
        } else if normalize {
            standardize(&mut advantages.values);
        }
        let (at, rows) = (positions(collector, &steps), (steps.len(),));
        Ok(Minibatch {
            observations: collector.observations_before(&at)?,
            actions: collector.actions(&at)?,
            log_probabilities: log_probabilities.send(collector.device(), rows)?,
            values: values.send(collector.device(), rows)?,
            advantages: advantages.send(collector.device(), rows)?,
            returns: returns.send(collector.device(), rows)?,
            recall,
            weights: (share < 1.0).then(|| weights.send(collector.device(), rows)).transpose()?,
        })
    }

    /// The memory that the steps `firsts` start from, to be forgotten wherever one of `steps` begins an episode.
    fn recall(
        &mut self,
        firsts: impl ExactSizeIterator<Item = usize>,
        steps: Option<impl ExactSizeIterator<Item = usize>>,
        device: &AnyDevice,
    ) -> Result<Option<Recall>> {
        if self.memory_len == 0 {
            return Ok(None);
        }
        let shape = (firsts.len(), self.memory_len);
        self.start
            .values
            .extend(firsts.flat_map(|step| &self.memories[step * shape.1..][..shape.1]));
        let continues = steps.map(|steps| {
            let (upload, rows) = (&mut self.columns[4], steps.len());
            upload.values.extend(steps.map(|step| self.continues[step]));
            upload.send(device, (rows,))
        });
        Ok(Some(Recall {
            start: self.start.send(device, shape)?,
            continues: continues.transpose()?,
        }))
    }
}

impl Minibatch {
    #[cfg(test)]
    pub fn of(
        observations: Observations,
        actions: Actions,
        [log_probabilities, values, advantages, returns]: [Vector; 4],
    ) -> Self {
        Self {
            observations,
            actions,
            log_probabilities,
            values,
            advantages,
            returns,
            recall: None,
            weights: None,
        }
    }

    /// A range of the rows of a minibatch without memory.
    pub(super) fn rows(&self, range: Range<usize>) -> Result<Self, EngineError> {
        Ok(Self {
            observations: self.observations.rows(range.clone())?,
            actions: self.actions.rows(range.clone())?,
            log_probabilities: self.log_probabilities.try_rows(range.clone())?,
            values: self.values.try_rows(range.clone())?,
            advantages: self.advantages.try_rows(range.clone())?,
            returns: self.returns.try_rows(range)?,
            recall: None,
            weights: None,
        })
    }
}

fn positions(collector: &Collector, steps: &[usize]) -> Vec<Position> {
    steps.iter().map(|&step| collector.position(step)).collect()
}

/// The value of each row, as a sequence of one step.
fn values(
    model: &ActorCritic,
    observations: &Observations,
    recall: Option<Recall>,
    device: &AnyDevice,
) -> Result<Vec<f64>> {
    let features = &observations.features;
    if recall.is_some() {
        return Ok(model.values(features.clone(), recall.as_ref())?.as_vec());
    }
    Ok(device
        .map_rows(model.cut(features.shape().0), |rows| {
            Ok(model.values(features.try_rows(rows)?, None)?.as_vec())
        })?
        .concat())
}

/// With the sample standard deviation, as in PyTorch. A lone value is left as it is.
pub(crate) fn standardize(values: &mut [f64]) {
    let count = values.len() as f64;
    if count > 1.0 {
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0);
        let scale = (variance.sqrt() + 1e-8).recip();
        values.iter_mut().for_each(|value| *value = (*value - mean) * scale);
    }
}
