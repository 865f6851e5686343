//! Many copies of an env, stepped together.

mod builder;
mod chunk;
mod saving;
mod watch;
mod worker;

pub use builder::VecEnvBuilder;
pub(crate) use watch::Watch;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Batch, Env, EnvError, Frame, Layout, Outcome};
use chunk::Chunk;
use worker::Worker;

/// Copies of an env that step together, on the caller's thread or on workers.
///
/// An env whose episode ends is reset within the same step, and its last observation is kept in
/// [`Steps::final_observations`]. Results depend on the seed, and never on the number of workers.
pub struct VecEnv {
    runner: Runner,
    action_layout: Arc<Layout>,
    last: Steps,
    steps_taken: u64,
    restarted: Vec<usize>,
    /// After a fault, the envs are part-way through a step and cannot go on.
    fault: Option<Fault>,
}

enum Runner {
    Inline(Chunk),
    Workers(Vec<Worker>),
}

/// What one step of every env gave, in the order of the envs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Steps {
    /// What to act on next. Where an episode ended, this is the start of the next one.
    pub observations: Batch,
    /// Where an episode ended, its last observation. The other rows mean nothing.
    pub final_observations: Batch,
    /// Rewards, and whether episodes ended.
    pub outcomes: Vec<Outcome>,
    /// The episodes that ended.
    pub episodes: Vec<Episode>,
    /// What the envs reported.
    pub infos: Vec<Info>,
}

/// A finished episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    /// The index of its env.
    pub env: usize,
    /// The sum of its raw rewards.
    pub total_reward: f64,
    /// Its number of steps.
    pub length: u64,
}

/// A number that an env reported through [`Context::info`](crate::Context::info).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    /// What it is.
    pub name: Cow<'static, str>,
    /// The number.
    pub value: f64,
}

/// Why a [`VecEnv`] could not start or step.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An env returned an error, panicked, took too long, or gave something invalid.
    #[error("env {env} failed at its step {step}: {cause}")]
    #[non_exhaustive]
    Env {
        /// The env's index.
        env: usize,
        /// The number of the step that it was taking, from 1. It is 0 while the env is starting.
        step: u64,
        /// What went wrong.
        cause: String,
    },
    /// The vector env was used wrongly, or the system refused a thread.
    #[error("{0}")]
    Other(String),
}

impl Steps {
    fn new(layout: &Arc<Layout>, envs: usize) -> Self {
        Self {
            observations: Batch::zeros(layout, envs),
            final_observations: Batch::zeros(layout, envs),
            outcomes: vec![Outcome::default(); envs],
            episodes: Vec::new(),
            infos: Vec::new(),
        }
    }

    fn clear_reports(&mut self) {
        self.episodes.clear();
        self.infos.clear();
    }

    /// Takes in the results of a chunk whose first env is `first`.
    fn merge(&mut self, first: usize, chunk: &mut Self) {
        let envs = chunk.outcomes.len();
        self.observations.copy_rows(first, &chunk.observations, 0..envs);
        self.outcomes[first..][..envs].copy_from_slice(&chunk.outcomes);
        for episode in &chunk.episodes {
            let row = episode.env - first;
            self.final_observations.copy_rows(episode.env, &chunk.final_observations, row..row + 1);
        }
        self.episodes.append(&mut chunk.episodes);
        self.infos.append(&mut chunk.infos);
    }
}

impl VecEnv {
    /// Describes a vector env. `factory` is called once for each copy, on the thread that steps it.
    pub fn builder<E: Env + 'static, Failure: Into<EnvError>>(
        factory: impl Fn() -> Result<E, Failure> + Send + Sync + 'static,
    ) -> VecEnvBuilder {
        VecEnvBuilder::new(Arc::new(move || match factory() {
            Ok(env) => Ok(chunk::boxed(env)),
            Err(failure) => Err(failure.into()),
        }))
    }

    /// The number of copies.
    pub fn num_envs(&self) -> usize {
        self.last.outcomes.len()
    }

    /// The number of worker threads; 0 if the envs step on the caller's.
    pub fn workers(&self) -> usize {
        match &self.runner {
            Runner::Inline(_) => 0,
            Runner::Workers(workers) => workers.len(),
        }
    }

    /// The layout of one env's observations.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.last.observations.layout()
    }

    /// The layout of one env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        &self.action_layout
    }

    /// The results of the last step or, before any, the first observations.
    pub fn last(&self) -> &Steps {
        &self.last
    }

    /// Steps each env with its row of `actions`. If several fail, the fault is the first env's.
    pub fn step(&mut self, actions: &Batch) -> Result<&Steps, Fault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let (layout, envs) = (actions.layout(), self.num_envs());
        if actions.rows() != envs || *layout != self.action_layout {
            return Err(Fault::Other(format!(
                "{} actions of {} were given to {envs} envs that take {}",
                actions.rows(),
                layout.space(),
                self.action_layout.space()
            )));
        }
        // Two layouts are slow to compare unless they are the same one.
        if !Arc::ptr_eq(layout, &self.action_layout) {
            self.action_layout = Arc::clone(layout);
        }
        self.steps_taken = self.steps_taken.saturating_add(1);
        let result = match &mut self.runner {
            Runner::Inline(chunk) => chunk.step(actions, &mut self.last),
            Runner::Workers(workers) => {
                workers.iter_mut().for_each(|worker| worker.send(actions));
                self.last.clear_reports();
                workers.iter_mut().try_for_each(|worker| worker.receive(&mut self.last))
            }
        };
        result.inspect_err(|fault| self.fault = Some(fault.clone()))?;
        Ok(&self.last)
    }

    /// A picture of one env as it stands. It is an error if the env cannot draw itself, and a
    /// Gymnasium env can only after [`VecEnvBuilder::rendering`].
    pub fn render(&mut self, env: usize) -> Result<Frame, Fault> {
        if env >= self.num_envs() {
            return Err(Fault::Other(format!("there is no env {env} among {}", self.num_envs())));
        }
        let frames = self.on_chunks(|_| move |chunk, _| chunk.render(env))?;
        frames.into_iter().flatten().next().ok_or_else(|| {
            let needs = "a Rust env needs a `render` method, and a Gymnasium env the render mode `rgb_array`";
            Fault::Other(format!("the env cannot draw itself: {needs}"))
        })
    }

    /// Runs a job on each chunk, on its own thread. `job_for` is given the chunk's envs. A job
    /// sees their observations, and may change them.
    fn on_chunks<T: Send + 'static, Job>(
        &mut self,
        mut job_for: impl FnMut(Range<usize>) -> Job,
    ) -> Result<Vec<T>, Fault>
    where
        Job: FnOnce(&mut Chunk, &mut Steps) -> Result<T, Fault> + Send + 'static,
    {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let last = &mut self.last;
        let results = match &mut self.runner {
            Runner::Inline(chunk) => {
                job_for(0..last.outcomes.len())(chunk, last).map(|result| vec![result])
            }
            Runner::Workers(workers) => {
                let begin = |worker: &mut Worker| worker.begin(job_for(worker.envs()), last);
                let results: Vec<_> = workers.iter_mut().map(begin).collect();
                let jobs = workers.iter_mut().zip(results);
                jobs.map(|(worker, result)| worker.finish(&result, last)).collect()
            }
        };
        results.inspect_err(|fault| self.fault = Some(fault.clone()))
    }
}

impl fmt::Debug for VecEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VecEnv")
            .field("num_envs", &self.num_envs())
            .field("workers", &self.workers())
            .finish_non_exhaustive()
    }
}
