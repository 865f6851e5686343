//! Starting a vector env, and deciding whether it is worth giving it threads.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use super::chunk::{Chunk, Factory};
use super::watch::Watch;
use super::worker::Worker;
use super::{Fault, Runner, VecEnv};
use crate::{Batch, Rng};

/// A round trip to a parked worker takes tens of microseconds, so a share must be well above that.
const WORTH_A_WORKER: Duration = Duration::from_micros(100);

/// The settings of a [`VecEnv`].
#[derive(Clone)]
#[must_use]
pub struct VecEnvBuilder {
    factory: Factory,
    num_envs: usize,
    seed: u64,
    workers: Option<usize>,
    timeout: Option<Duration>,
    rendering: bool,
    cores: Option<usize>,
}

impl VecEnvBuilder {
    pub(super) fn new(factory: Factory) -> Self {
        Self {
            factory,
            num_envs: 1,
            seed: 0,
            workers: None,
            timeout: None,
            rendering: false,
            cores: None,
        }
    }

    /// The number of copies; 1 by default.
    pub fn num_envs(self, num_envs: usize) -> Self {
        Self { num_envs, ..self }
    }

    /// The number of copies that it will make.
    #[doc(hidden)]
    pub fn count(&self) -> usize {
        self.num_envs
    }

    /// Each env's random numbers follow from this and its index; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of worker threads, up to one for each env; 0 steps on the caller's thread.
    /// With `None`, the default, a spare copy of the env is timed to choose the number.
    pub fn workers(self, workers: Option<usize>) -> Self {
        Self { workers, ..self }
    }

    /// The cores that a chosen number of workers may use; by default, all of the machine's.
    pub fn cores(self, cores: Option<usize>) -> Self {
        Self { cores, ..self }
    }

    /// How long one env may take over one step or reset; any time by default. With a timeout
    /// there is always a worker. One that hangs is left behind, and nothing waits for it.
    pub fn timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    /// Whether [`VecEnv::render`] will be called, which a Gymnasium env must know as it is made.
    pub fn rendering(self, rendering: bool) -> Self {
        Self { rendering, ..self }
    }

    /// Makes the envs, and resets them.
    pub fn start(&self) -> Result<VecEnv, Fault> {
        let Self { factory, num_envs, seed, timeout, .. } = self;
        if *num_envs == 0 {
            return Err(Fault::Other("a vector env needs at least one env".into()));
        }
        let count = self.workers.unwrap_or_else(|| self.useful_workers());
        let count = count.clamp(timeout.is_some().into(), *num_envs);
        let watch = || Watch::new(self.rendering);
        let (runner, started) = if count == 0 {
            let (chunk, started) = Chunk::start(factory, 0..*num_envs, *seed, watch())?;
            (Runner::Inline(chunk), started)
        } else {
            let share = |index: usize| index * num_envs / count..(index + 1) * num_envs / count;
            let spawn =
                |index| Worker::spawn(factory.clone(), share(index), *seed, *timeout, watch());
            let mut workers = (0..count).map(spawn).collect::<Result<Vec<_>, _>>()?;
            let mut started = None;
            workers.iter_mut().try_for_each(|worker| worker.join_in(&mut started, *num_envs))?;
            (Runner::Workers(workers), started.expect("there is a worker"))
        };
        Ok(VecEnv {
            runner,
            action_layout: started.action_layout,
            last: started.steps,
            steps_taken: 0,
            restarted: Vec::new(),
            fault: None,
        })
    }

    fn useful_workers(&self) -> usize {
        let all = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let most = self.cores.unwrap_or_else(all).min(self.num_envs);
        // An env that may hang is never stepped on this thread, not even to time it.
        if self.timeout.is_some() {
            return most;
        }
        let step = if most > 1 { self.time_one_step() } else { None };
        let shares =
            step.map_or(0.0, |step| step.div_duration_f64(WORTH_A_WORKER) * self.num_envs as f64);
        // A lone worker would only keep the caller waiting.
        if shares < 2.0 { 0 } else { most.min(shares as usize) }
    }

    /// The median of a few steps. A failure is left for the real envs to meet and report.
    fn time_one_step(&self) -> Option<Duration> {
        let (mut chunk, mut started) =
            Chunk::start(&self.factory, 0..1, self.seed, Watch::new(false)).ok()?;
        let mut action = Batch::zeros(&started.action_layout, 1);
        let mut rng = Rng::stream(self.seed, "timing", 0);
        let mut times = [Duration::ZERO; 5];
        for time in &mut times {
            action.randomize(0, started.steps.observations.row(0), &mut rng);
            let began = Instant::now();
            chunk.step(&action, &mut started.steps).ok()?;
            *time = began.elapsed();
        }
        times.sort();
        Some(times[times.len() / 2])
    }
}

impl fmt::Debug for VecEnvBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VecEnvBuilder")
            .field("num_envs", &self.num_envs)
            .field("seed", &self.seed)
            .field("workers", &self.workers)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
