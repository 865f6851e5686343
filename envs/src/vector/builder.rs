//! Starting a vector env, and deciding whether it is worth giving it threads.

use std::any::Any;
use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chunk::{Chunk, Factory, Parameters, Unmade};
use super::worker::Worker;
use super::{Fault, Runner, Steps, Supervisor, VecEnv, stalls};
use crate::batch_env::Common;
use crate::game::{Games, OpponentConfig};
use crate::wrappers::WrapperConfig;
use crate::{Batch, Copies, Layout, Purpose, Rng, Space};

/// A round trip to a parked worker takes tens of microseconds, so a share must be well above that.
const WORTH_A_WORKER: Duration = Duration::from_micros(100);

/// The settings of a [`VecEnv`].
#[derive(Clone)]
#[must_use]
pub struct VecEnvBuilder {
    factory: Factory,
    wrappers: usize,
    /// Whether the copies may be shared among several batches.
    is_divisible: bool,
    may_hang: bool,
    pub(super) is_game: bool,
    pub(super) num_envs: usize,
    pub(super) seed: u64,
    workers: Option<usize>,
    timeout: Option<Duration>,
    cores: Option<usize>,
    pub(super) parameters: Parameters,
    pub(super) replaces_saved: bool,
    pub(super) common: Arc<Common>,
}

impl VecEnvBuilder {
    pub(super) fn new(factory: Factory, is_divisible: bool, may_hang: bool) -> Self {
        Self {
            factory,
            wrappers: 0,
            is_divisible,
            may_hang,
            is_game: false,
            num_envs: 1,
            seed: 0,
            workers: None,
            timeout: None,
            cores: None,
            parameters: Vec::new(),
            replaces_saved: false,
            common: Arc::default(),
        }
    }

    /// Puts a wrapper around the env and the wrappers before it. One that refuses is named by its
    /// place, as in `wrappers.0`.
    pub fn wrapper(self, wrapper: Arc<dyn WrapperConfig>) -> Self {
        let (inner, place) = (self.factory, self.wrappers);
        let factory = Arc::new(move |copies: &Copies| {
            let mut batch = inner(copies)?;
            let wrapped = match (&mut *batch as &mut dyn Any).downcast_mut::<Games>() {
                Some(games) => wrapper.wrap_games(games).map(|()| batch),
                None => Arc::clone(&wrapper).wrap_batch(batch, copies),
            };
            wrapped.map_err(|error| Unmade::Setting(error.within(place).within("wrappers")))
        });
        Self { factory, wrappers: place + 1, ..self }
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

    /// Whether the env is a [game](crate::game).
    pub fn is_game(&self) -> bool {
        self.is_game
    }

    /// Who plays against the learner in a game. Each game then has one row, whose seat changes from
    /// game to game, and reports wins, draws and losses. A turn-based game has random opponents by
    /// default. If these cannot play the env, the [`Fault::Setting`] has no path.
    pub fn opponents(self, opponents: Arc<dyn OpponentConfig>) -> Self {
        self.telling(|it| (it.lineup.others, it.lineup.is_shared) = (Some(opponents), false))
    }

    /// In place of [`Self::opponents`]: the learner's own policy plays every seat, and a game reports
    /// the return of each seat and of the team. `stand_ins` play the seats that have no row: all but
    /// one in a turn-based game or an evaluation, whose episode has the mean return of the seats.
    pub fn shared_policy(self, stand_ins: Arc<dyn OpponentConfig>) -> Self {
        self.telling(|it| (it.lineup.others, it.lineup.is_shared) = (Some(stand_ins), true))
    }

    /// Whether [`Self::opponents`] or [`Self::shared_policy`] has been called. A trainer leaves such
    /// players in place, unless it is set to self-play.
    #[doc(hidden)]
    pub fn has_other_seats(&self) -> bool {
        self.common.lineup.others.is_some()
    }

    /// The steps at the start of each game in which all seats play at random; none by default.
    pub fn opening_moves(self, moves: u64) -> Self {
        self.telling(|common| common.lineup.opening_moves = moves)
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

    /// The first value of an env parameter; see [`VecEnv::set_parameter`].
    pub fn parameter(mut self, name: &str, value: f64) -> Self {
        super::set_parameter(&mut self.parameters, name, value);
        self
    }

    /// Whether [`VecEnv::render`] will be called, which a Gymnasium env must know as it is made.
    pub fn rendering(self, rendering: bool) -> Self {
        self.telling(|common| common.is_rendering = rendering)
    }

    /// Marks the copies as evaluation's, with indices that follow those of `training_envs` others.
    pub fn evaluating(self, training_envs: usize) -> Self {
        self.telling(|it| (it.purpose, it.first_index) = (Purpose::Evaluation, training_envs))
    }

    /// See [`Copies::grid_axes`]; none by default.
    #[doc(hidden)]
    pub fn grid_axes(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.telling(|common| common.grid_axes = axes.into_iter().collect())
    }

    /// Lets [`VecEnv::state`] load what other envs with the same spaces saved. Their episodes end
    /// there, and each of these envs is then [restarted](VecEnv::restarted). False by default.
    #[doc(hidden)]
    pub fn replacing_saved(self, replaces_saved: bool) -> Self {
        Self { replaces_saved, ..self }
    }

    /// See [`Copies::recorded_space`].
    #[doc(hidden)]
    pub fn recorded_space(self, space: Option<Space>) -> Self {
        self.telling(|common| common.recorded_space = space)
    }

    /// Who hears warnings and allows restarts; by default, [`Supervisor::default`].
    pub fn supervisor(self, supervisor: Supervisor) -> Self {
        self.telling(|common| common.supervisor = supervisor)
    }

    fn telling(mut self, change: impl FnOnce(&mut Common)) -> Self {
        change(Arc::make_mut(&mut self.common));
        self
    }

    /// Makes the envs, and resets them.
    pub fn start(&self) -> Result<VecEnv, Fault> {
        if self.num_envs == 0 {
            return Err(Fault::Other("a vector env needs at least one env".into()));
        }
        if !self.is_game {
            self.common.lineup.check_seats(1).map_err(Fault::Setting)?;
        }
        let workers = match self.wants_timing() {
            true => self.clone().timed_on(self.spare()?).workers,
            false => self.workers,
        };
        let least = usize::from(self.timeout.is_some());
        let default = if self.timeout.is_some() { self.most_workers() } else { 0 };
        let most = if self.is_divisible { self.num_envs } else { 1 };
        let workers = workers.unwrap_or(default).clamp(least, most);
        let (mut seed, mut restarts) = (self.seed, 0);
        loop {
            match self.start_once(workers, seed) {
                Ok(envs) => return Ok(VecEnv { restarts, ..envs }),
                // By the time of an evaluation, the settings have been found to be sound.
                Err(Fault::Setting(error)) if self.common.purpose != Purpose::Evaluation => {
                    return Err(Fault::Setting(error));
                }
                Err(fault) => self.common.supervisor.survive(fault)?,
            }
            restarts += 1;
            seed = self.restart_seed(restarts);
        }
    }

    /// One copy that shows the spaces before many are made. Drop it first, since an env may allow
    /// only one at a time, or give it to [`Self::timed_on`].
    pub fn spare(&self) -> Result<VecEnv, Fault> {
        let spare = self.clone().num_envs(1).workers(Some(0));
        spare.telling(|common| common.purpose = Purpose::Spare).start()
    }

    /// Chooses the number of workers, unless it is set, by timing a few steps of a [`Self::spare`].
    #[doc(hidden)]
    pub fn timed_on(self, spare: VecEnv) -> Self {
        if !self.wants_timing() {
            return self;
        }
        let step = time_one_step(spare, self.seed).unwrap_or_default();
        let shares = step.div_duration_f64(WORTH_A_WORKER) * self.num_envs as f64;
        // A lone worker would only keep the caller waiting.
        let workers = if shares < 2.0 { 0 } else { self.most_workers().min(shares as usize) };
        self.workers(Some(workers))
    }

    /// An env that may hang is never stepped on this thread, not even to time it.
    fn wants_timing(&self) -> bool {
        self.workers.is_none() && self.timeout.is_none() && self.most_workers() > 1
    }

    fn most_workers(&self) -> usize {
        match self.is_divisible && self.num_envs > 1 {
            true => self.usable_cores().min(self.num_envs),
            false => 1,
        }
    }

    fn usable_cores(&self) -> usize {
        let all = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.cores.unwrap_or_else(all)
    }

    pub(super) fn restart_seed(&self, restarts: u64) -> u64 {
        Rng::stream(self.seed, "restart", restarts).bits()
    }

    fn start_once(&self, workers: usize, seed: u64) -> Result<VecEnv, Fault> {
        let count = self.num_envs;
        if workers == 0 {
            let (chunk, steps) = self.start_inline(seed, 0)?;
            let (actions, time_limit) = (Arc::clone(&chunk.action_layout), chunk.time_limit());
            return Ok(VecEnv::new(
                self,
                Runner::Inline(Box::new(chunk)),
                steps,
                actions,
                time_limit,
            ));
        }
        let share = |index: usize| index * count / workers..(index + 1) * count / workers;
        let spawn = |index| self.spawn(share(index), seed, 0);
        let mut workers = (0..workers).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let (steps, actions, time_limit) = workers[0].started()?;
        let rows_per_copy = steps.outcomes.len() / share(0).len();
        let mut all = Steps::new(steps.observations.layout(), count * rows_per_copy);
        all.merge(0, steps);
        for worker in &mut workers[1..] {
            let copies = worker.copies();
            let (steps, own_actions, _) = worker.started()?;
            let rows = copies.len() * rows_per_copy;
            check_alike((&all, &actions), (steps, &own_actions), rows, copies.start, 0)?;
            all.merge(copies.start * rows_per_copy, steps);
        }
        Ok(VecEnv::new(self, Runner::Workers(workers), all, actions, time_limit))
    }

    /// All the envs, on this thread.
    pub(super) fn start_inline(&self, seed: u64, step: u64) -> Result<(Chunk, Steps), Fault> {
        let has_spare_core = self.usable_cores() > 1;
        let inline = self.clone().telling(|common| common.has_spare_core = has_spare_core);
        let copies = inline.copies(0..self.num_envs, seed);
        Chunk::start(&self.factory, copies, self.parameters.clone(), step)
    }

    pub(super) fn spawn(&self, envs: Range<usize>, seed: u64, step: u64) -> Result<Worker, Fault> {
        let (factory, parameters) = (Arc::clone(&self.factory), self.parameters.clone());
        let copies = self.copies(envs, seed);
        let own = copies.clone();
        Worker::spawn(&copies, self.timeout, move || Chunk::start(&factory, own, parameters, step))
    }

    fn copies(&self, envs: Range<usize>, seed: u64) -> Copies {
        let copies =
            Copies { envs, seed, common: Arc::clone(&self.common), watchdog: Arc::default() };
        if self.may_hang {
            stalls::watch(&copies, self.timeout.is_some());
        }
        copies
    }
}

/// Refuses a chunk whose observations and actions are not like those of the others, or which does
/// not have `rows` rows.
pub(super) fn check_alike(
    others: (&Steps, &Arc<Layout>),
    chunk: (&Steps, &Arc<Layout>),
    rows: usize,
    env: usize,
    step: u64,
) -> Result<(), Fault> {
    if chunk.0.outcomes.len() != rows {
        return Err(Fault::of_env(env, step, "its seats differ from those of the games before it"));
    }
    let [others, chunk] = [others, chunk]
        .map(|(steps, actions)| [steps.observations.layout(), actions].map(Arc::clone));
    Layout::check_alike(&others, &chunk).map_err(|cause| Fault::of_env(env, step, cause))
}

/// What one more env adds to a step: the median of a few, less that of a step with no env in it.
/// A failure is left for the real envs to meet and report.
fn time_one_step(mut spare: VecEnv, seed: u64) -> Option<Duration> {
    let Runner::Inline(chunk) = &mut spare.runner else { return None };
    let mut action = Batch::zeros(&spare.action_layout, spare.last.outcomes.len());
    let mut rng = Rng::stream(seed, "timing", 0);
    let (mut whole, mut empty) = ([Duration::ZERO; 5], [Duration::ZERO; 5]);
    for (whole, empty) in whole.iter_mut().zip(&mut empty) {
        for row in 0..action.rows() {
            action.randomize(row, spare.last.observations.row(row), &mut rng);
        }
        let began = Instant::now();
        chunk.step_no_rows(&action, &mut spare.last).ok()?;
        *empty = began.elapsed();
        chunk.step(&action, &mut spare.last).ok().filter(|()| spare.last.failures.is_empty())?;
        *whole = began.elapsed() - *empty;
    }
    let [whole, empty] = [whole, empty].map(|mut times| *times.select_nth_unstable(2).1);
    Some(whole.saturating_sub(empty))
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
