//! Drawing batches of past transitions.

use serde::{Deserialize, Serialize};
use thorndike_envs::{Rng, SettingError, State};

use super::priorities::Priorities;
use crate::error::Result;
use crate::tensors::Upload;
use crate::{Collector, Schedule, Setup, Transitions, Vector, state};

/// Keeps a transition with no error from never being drawn again.
const LEAST_ERROR: f64 = 1e-6;

/// Which past transitions are kept, and how they are drawn. Both draw with replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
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
}

fn default_alpha() -> f64 {
    0.6
}

fn default_beta() -> Schedule {
    0.4.into()
}

/// A batch to learn from.
pub(crate) struct Sample {
    pub transitions: Transitions,
    /// What each row's loss must be multiplied by, unless the draw was uniform.
    pub weights: Option<Vector>,
}

impl Sample {
    pub fn rows(&self, range: std::ops::Range<usize>) -> Result<Self, thorndike_engine::Error> {
        let weights =
            self.weights.as_ref().map(|weights| weights.try_rows(range.clone())).transpose()?;
        Ok(Self { transitions: self.transitions.rows(range)?, weights })
    }

    /// The rows' errors if the replay is prioritised. Otherwise none, since reading them would make
    /// the host wait for a GPU.
    pub fn wanted_errors(&self, errors: impl FnOnce() -> Vec<f64>) -> Vec<f64> {
        self.weights.as_ref().map(|_| errors()).unwrap_or_default()
    }

    pub fn weigh<T: thorndike_engine::gradients::Tape>(&self, losses: Vector<T>) -> Vector<T> {
        self.weights.iter().fold(losses, |losses, weights| losses * weights.clone())
    }
}

/// Draws batches from the collector's transitions.
pub(crate) struct Sampler {
    rng: Rng,
    n_step: usize,
    prioritized: Option<Prioritized>,
}

/// The run's transition number `n` has slot `n % slots`, so a new one takes the slot of the one
/// that the collector has just dropped.
struct Prioritized {
    tree: Priorities,
    alpha: f64,
    beta: Schedule,
    highest: f64,
    /// The number of transitions that have been given a priority.
    seen: u64,
    drawn: Vec<usize>,
    weights: Upload<f64, (usize,)>,
}

impl Sampler {
    pub fn new(replay: &Replay, n_step: usize, setup: &mut Setup) -> Result<Self> {
        let (Replay::Uniform { capacity } | Replay::Prioritized { capacity, .. }) = *replay;
        SettingError::check_range("replay.capacity", capacity, 1..=u32::MAX as usize)?;
        SettingError::check_range("n_step", n_step, 1..=1000)?;
        let per_env = capacity.div_ceil(setup.num_envs());
        if n_step > per_env {
            let problem =
                format!("is {n_step}, but the replay keeps only {per_env} steps of each env");
            return Err(SettingError::new("n_step", problem).into());
        }
        // A run that is shorter than the capacity never needs all of it.
        let kept =
            setup.total_steps().div_ceil(setup.num_envs() as u64).min(per_env as u64) as usize;
        setup.keep_steps("replay.capacity", kept)?;

        let mut prioritized = None;
        if let Replay::Prioritized { alpha, beta, .. } = replay.clone() {
            SettingError::check_range("replay.alpha", alpha, 0.0..=1.0)?;
            beta.check("replay.beta", 0.0..=1.0)?;
            let slots = kept * setup.num_envs();
            // The tree's size is rounded up, to as much as twice.
            let half = [slots, Priorities::BYTES_PER_SLOT / 2];
            setup.budget.reserve("replay.capacity", &half)?;
            setup.budget.allow(&half);
            let tree = Priorities::new(if setup.budget.is_rehearsal { 1 } else { slots });
            prioritized = Some(Prioritized {
                tree,
                alpha,
                beta,
                highest: 1.0,
                seen: 0,
                drawn: Vec::new(),
                weights: Upload::default(),
            });
        }
        Ok(Self { rng: setup.rng("replay"), n_step, prioritized })
    }

    /// The collector must have a transition that is not idle.
    pub fn draw(&mut self, collector: &mut Collector, rows: usize) -> Result<Sample> {
        let (indices, weights) = match &mut self.prioritized {
            None => {
                let any = std::iter::repeat_with(|| self.rng.below(collector.stored()));
                let mut indices = Vec::with_capacity(rows);
                indices.extend(
                    any.filter(|&at| !collector.is_idle(collector.position(at))).take(rows),
                );
                (indices, None)
            }
            Some(prioritized) => {
                let indices = prioritized.draw(collector, rows, &mut self.rng);
                (indices, Some(prioritized.weights.send(collector.device(), (rows,))?))
            }
        };
        let positions: Vec<_> =
            indices.into_iter().map(|index| collector.position(index)).collect();
        Ok(Sample { transitions: collector.transitions(&positions, self.n_step)?, weights })
    }

    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state.within("sampler", |state| {
            state.value("rng", &mut self.rng)?;
            self.prioritized.as_mut().map_or(Ok(()), |kept| kept.state(state, collector))
        })
    }

    /// Takes the error of each row of the last draw.
    pub fn reprioritize(&mut self, errors: impl Iterator<Item = f64>) {
        let Some(Prioritized { tree, alpha, highest, drawn, .. }) = &mut self.prioritized else {
            return;
        };
        // On a GPU, an iteration that has diverged goes on to its end.
        for (&slot, error) in drawn.iter().zip(errors).filter(|drawn| drawn.1.is_finite()) {
            let priority = libm::pow(error.abs() + LEAST_ERROR, *alpha);
            tree.set(slot, priority);
            *highest = highest.max(priority);
        }
    }
}

impl Prioritized {
    /// The slots in use are saved, and the tree over them is built again.
    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state::count(state, "seen", &mut self.seen)?;
        state.value("highest", &mut self.highest)?;
        let used = self.seen.min(self.tree.slots() as u64) as usize;
        let mut priorities: Vec<_> = (0..used).map(|slot| self.tree.get(slot)).collect();
        state.array("priorities", &mut priorities)?;
        if state.is_loading() {
            let is_sound = |priority: &f64| (f64::MIN_POSITIVE..f64::INFINITY).contains(priority);
            if self.seen > collector.progress().steps
                || !priorities.iter().filter(|&&it| it != 0.0).chain([&self.highest]).all(is_sound)
            {
                return Err(state.refuse("priorities", "they do not fit the replay").into());
            }
            priorities.into_iter().enumerate().for_each(|(slot, kept)| self.tree.set(slot, kept));
        }
        Ok(())
    }

    /// One index into the collector's transitions from each of `rows` equal shares of the total.
    fn draw(&mut self, collector: &Collector, rows: usize, rng: &mut Rng) -> Vec<usize> {
        let (slots, progress) = (self.tree.slots(), collector.progress());
        let oldest = progress.steps - collector.stored() as u64;
        for number in self.seen.max(oldest)..progress.steps {
            let is_idle = collector.is_idle(collector.position((number - oldest) as usize));
            self.tree
                .set((number % slots as u64) as usize, if is_idle { 0.0 } else { self.highest });
        }
        self.seen = progress.steps;

        self.drawn = (0..rows)
            .map(|row| self.tree.find((row as f64 + rng.uniform(0.0, 1.0)) / rows as f64))
            .collect();
        let beta = self.beta.at(progress);
        self.weights.values.extend(self.drawn.iter().map(|&slot| self.tree.weight(slot, beta)));
        let oldest_slot = (oldest % slots as u64) as usize;
        self.drawn.iter().map(|slot| (slot + slots - oldest_slot) % slots).collect()
    }
}
