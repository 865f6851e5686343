//! Many copies of an env, stepped together.

mod builder;
mod chunk;
mod dark;
mod restarting;
mod rewards;
mod saving;
mod stalls;
mod steps;
mod supervisor;
mod worker;

pub use builder::VecEnvBuilder;
pub use steps::{Episode, Info, Steps};
pub use supervisor::Supervisor;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::cause::{Cause, Source};
use crate::game::Games;
use crate::{Batch, BatchEnv, Copies, Env, EnvConfig, EnvError, Frame, Layout, SettingError};
use chunk::{Chunk, Parameters, Unmade};
use dark::DarkImages;
use worker::Worker;

/// Copies of an env that step together, on the caller's thread or on workers.
///
/// An env whose episode ends is reset within the same step, and its last observation is kept in
/// [`Steps::final_observations`]. Results depend on the seed, and never on the number of workers.
pub struct VecEnv {
    runner: Runner,
    /// For making envs anew. It has the parameters as they stand.
    builder: VecEnvBuilder,
    action_layout: Arc<Layout>,
    time_limit: Option<u64>,
    last: Steps,
    steps_taken: u64,
    /// The faults that were survived, each of which takes a seed of its own.
    restarts: u64,
    restarted: Vec<usize>,
    dark_images: DarkImages,
    /// After a fault, the envs are part-way through a step and cannot go on.
    fault: Option<Fault>,
}

enum Runner {
    Inline(Box<Chunk>),
    Workers(Vec<Worker>),
    /// An inline chunk has been dropped, and another is to take its place.
    Lost,
}

impl Drop for Runner {
    /// Envs may be slow to close, so the workers close theirs together.
    fn drop(&mut self) {
        if let Self::Workers(workers) = self {
            workers.iter_mut().for_each(Worker::dismiss);
        }
    }
}

/// Why a [`VecEnv`] could not start or step.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An env returned an error, panicked, took too long, or gave something invalid. An error that
    /// it returned is the [source](std::error::Error::source).
    #[error("env {env} failed at its step {step}: {cause}")]
    #[non_exhaustive]
    Env {
        /// The env's index.
        env: usize,
        /// The number of the step that it was taking, from 1. It is 0 while the env is starting.
        step: u64,
        /// What went wrong.
        cause: String,
        #[doc(hidden)]
        source: Source,
    },
    /// The vector env was used wrongly, or the system refused a thread.
    #[error("{0}")]
    Other(String),
    /// The env or a wrapper refused its settings, or the env has no parameter of some name.
    #[error(transparent)]
    Setting(SettingError),
}

impl Fault {
    pub(crate) fn of_env(env: usize, step: u64, cause: impl Into<EnvError>) -> Self {
        let Cause { text, source } = Cause::of(cause);
        Self::Env { env, step, cause: text, source }
    }
}

impl VecEnv {
    /// Describes a vector env of the env that these settings make, in batches if it has a batch
    /// form. Settings that it refuses are named as parts of `env`.
    pub fn of(config: Arc<dyn EnvConfig>) -> VecEnvBuilder {
        let (is_divisible, may_hang) = (config.is_divisible(), config.may_hang());
        let is_game = config.is_game();
        let factory = move |copies: &Copies| {
            let (config, of_env) = (Arc::clone(&config), |error: SettingError| error.within("env"));
            let batch = match is_game {
                false => config.build_batch(copies).map_err(of_env),
                true => config.build_games(copies).map_err(of_env).and_then(|games| {
                    Ok(Box::new(Games::new(games, copies)?) as Box<dyn BatchEnv>)
                }),
            };
            batch.map_err(Unmade::Setting)
        };
        let mut builder = VecEnvBuilder::new(Arc::new(factory), is_divisible, may_hang);
        builder.is_game = is_game;
        builder
    }

    /// Describes a vector env. `factory` is called once for each copy, on the thread that steps it.
    pub fn builder<E: Env + 'static, Failure: Into<EnvError>>(
        factory: impl Fn() -> Result<E, Failure> + Send + Sync + 'static,
    ) -> VecEnvBuilder {
        let make = Arc::new(move || {
            factory().map(boxed).map_err(|failure| SettingError::caused_by("", failure))
        });
        let factory = move |copies: &Copies| {
            let make = Arc::clone(&make);
            copies.each(move |_| make()).map_err(|error| Unmade::Failed(error.into()))
        };
        VecEnvBuilder::new(Arc::new(factory), true, true)
    }

    fn new(
        builder: &VecEnvBuilder,
        runner: Runner,
        last: Steps,
        action_layout: Arc<Layout>,
        time_limit: Option<u64>,
    ) -> Self {
        Self {
            runner,
            builder: builder.clone(),
            action_layout,
            time_limit,
            dark_images: DarkImages::of(last.observations.layout()),
            last,
            steps_taken: 0,
            restarts: 0,
            restarted: Vec::new(),
            fault: None,
        }
    }

    /// The number of rows: one for each copy or, in a [game](crate::game), for each seat that learns.
    pub fn num_envs(&self) -> usize {
        self.last.outcomes.len()
    }

    /// Whether the env is a [game](crate::game).
    pub fn is_game(&self) -> bool {
        self.builder.is_game
    }

    /// The consecutive rows that each copy has. It is 1 unless several seats of a game learn.
    pub fn rows_per_copy(&self) -> usize {
        self.num_envs() / self.builder.num_envs
    }

    /// The number of worker threads; 0 if the envs step on the caller's.
    pub fn workers(&self) -> usize {
        match &self.runner {
            Runner::Workers(workers) => workers.len(),
            _ => 0,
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

    /// See [`Env::time_limit`].
    pub fn time_limit(&self) -> Option<u64> {
        self.time_limit
    }

    /// Who hears these envs' warnings.
    pub fn supervisor(&self) -> &Supervisor {
        &self.builder.common.supervisor
    }

    /// Has each env given this value before each of its resets, by [`Env::set_parameter`]. An env
    /// that has no such parameter fails there.
    pub fn set_parameter(&mut self, name: &str, value: f64) {
        set_parameter(&mut self.builder.parameters, name, value);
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
        let (parameters, mut lost) = (&self.builder.parameters, Vec::new());
        match &mut self.runner {
            Runner::Inline(chunk) => {
                chunk.parameters.clone_from(parameters);
                lost.extend(chunk.step(actions, &mut self.last).err().map(|it| (0..envs, it)));
            }
            Runner::Workers(workers) => {
                workers.iter_mut().for_each(|worker| worker.send(actions, parameters));
                self.last.clear_reports();
                for worker in workers {
                    lost.extend(worker.receive(&mut self.last).err().map(|it| (worker.envs(), it)));
                    // The others may hang, so they are waited for only if there is a use in it.
                    let is_sound = lost.is_empty() && self.last.failures.is_empty();
                    if !is_sound && !self.builder.common.supervisor.may_restart() {
                        break;
                    }
                }
            }
            Runner::Lost => return Err(lost_envs()),
        }
        if !lost.is_empty() || !self.last.failures.is_empty() {
            self.restart(lost).inspect_err(|fault| self.fault = Some(fault.clone()))?;
        }
        if let Some(warning) = self.dark_images.look(&self.last.observations) {
            self.supervisor().warn(warning);
        }
        Ok(&self.last)
    }

    /// A picture of one env as it stands. It is an error if the env cannot draw itself, and a
    /// Gymnasium env can only after [`VecEnvBuilder::rendering`].
    pub fn render(&mut self, env: usize) -> Result<Frame, Fault> {
        self.draw(env, move |chunk| chunk.render(env))
    }

    /// For a game, a picture after each move of the last step, up to the game's end or the row's
    /// next turn. Before any step they begin with the game's start. It needs
    /// [`VecEnvBuilder::rendering`]. For any other env it is [`Self::render`]'s one picture.
    pub fn render_moves(&mut self, env: usize) -> Result<Vec<Frame>, Fault> {
        self.draw(env, move |chunk| chunk.render_moves(env))
    }

    fn draw<T: Send + 'static>(
        &mut self,
        env: usize,
        draw: impl FnOnce(&mut Chunk) -> Result<Option<T>, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        if env >= self.num_envs() {
            return Err(Fault::Other(format!("there is no env {env} among {}", self.num_envs())));
        }
        self.fault.clone().map_or(Ok(()), Err)?;
        let frame = self.on_chunk_of(env, move |chunk, _| draw(chunk));
        frame.inspect_err(|fault| self.fault = Some(fault.clone()))?.ok_or_else(|| {
            let needs = "a Rust env needs a `render` method, and a Gymnasium env the render mode `rgb_array`";
            Fault::Other(format!("the env cannot draw itself: {needs}"))
        })
    }

    /// Runs a job on the chunk that has this env, on its own thread. A job sees its chunk's
    /// observations, and may change them.
    fn on_chunk_of<T: Send + 'static>(
        &mut self,
        env: usize,
        job: impl FnOnce(&mut Chunk, &mut Steps) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let mut job = Some(job);
        let results = self.on_chunks(|envs| job.take_if(|_| envs.contains(&env)))?;
        results.into_iter().next().ok_or_else(lost_envs)
    }

    /// Runs on each chunk the job, if any, that `job_for` gives for its envs.
    fn on_chunks<T: Send + 'static, Job>(
        &mut self,
        mut job_for: impl FnMut(Range<usize>) -> Option<Job>,
    ) -> Result<Vec<T>, Fault>
    where
        Job: FnOnce(&mut Chunk, &mut Steps) -> Result<T, Fault> + Send + 'static,
    {
        let (last, parameters) = (&mut self.last, &self.builder.parameters);
        match &mut self.runner {
            Runner::Inline(chunk) => {
                chunk.parameters.clone_from(parameters);
                job_for(0..last.outcomes.len()).into_iter().map(|job| job(chunk, last)).collect()
            }
            Runner::Workers(workers) => {
                let begin = |worker: &mut Worker| {
                    job_for(worker.envs()).map(|job| worker.begin(job, last, parameters))
                };
                let results: Vec<_> = workers.iter_mut().map(begin).collect();
                let jobs = workers.iter_mut().zip(results);
                jobs.filter_map(|(worker, result)| Some(worker.finish(&result?, last))).collect()
            }
            Runner::Lost => Err(lost_envs()),
        }
    }
}

fn lost_envs() -> Fault {
    Fault::Other("the envs could not be made again".into())
}

fn set_parameter(parameters: &mut Parameters, name: &str, value: f64) {
    match parameters.iter_mut().find(|parameter| parameter.0 == name) {
        Some(parameter) => parameter.1 = value,
        None => parameters.push((name.into(), value)),
    }
}

/// Boxes an env, unless it is already a boxed one.
fn boxed<E: Env + 'static>(env: E) -> Box<dyn Env> {
    let any: Box<dyn Any> = Box::new(env);
    match any.downcast::<Box<dyn Env>>() {
        Ok(env) => *env,
        Err(any) => any.downcast::<E>().expect("the box was made from this type"),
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
