//! Prioritised experience replay (Schaul et al., 2016), of the proportional kind.

use thorndike_envs::{Rng, SettingError, State};

use super::sum_tree::SumTree;
use crate::error::Result;
use crate::{Collector, Position, Schedule, Setup, Upload, Vector, state};

/// Keeps a transition with no error from never being drawn again.
const LEAST_ERROR: f64 = 1e-6;

/// The run's transition number `n` has slot `n % slots`, so a new one takes the slot of the one
/// that the collector has just dropped.
pub(super) struct Priorities {
    tree: SumTree,
    alpha: f64,
    beta: Schedule,
    highest: f64,
    /// The number of transitions that have been given a priority.
    seen: u64,
    /// The slots of the last batch.
    drawn: Vec<usize>,
    weights: Upload<f64, (usize,)>,
}

/// The run's number for the oldest stored transition.
fn oldest(collector: &Collector) -> u64 {
    collector.pushed() - collector.stored() as u64
}

impl Priorities {
    /// Reserves memory for `slots`. The tree takes the collector's size when it is first used.
    pub fn new(alpha: f64, beta: &Schedule, slots: usize, setup: &mut Setup) -> Result<Self> {
        SettingError::check_range("replay.alpha", alpha, 0.0..=1.0)?;
        beta.check("replay.beta", 0.0..=1.0)?;
        // The tree's size is rounded up, to as much as twice.
        let half = [slots, SumTree::BYTES_PER_SLOT / 2];
        setup.reserve("replay.capacity", &half)?;
        setup.reserve_worst_case(&half);
        Ok(Self {
            tree: SumTree::new(1),
            alpha,
            beta: beta.clone(),
            highest: 1.0,
            seen: 0,
            drawn: Vec::new(),
            weights: Upload::default(),
        })
    }

    /// Appends a position from each of `rows` equal shares of the total priority, and gives their
    /// importance weights.
    pub fn draw(
        &mut self,
        collector: &Collector,
        rows: usize,
        rng: &mut Rng,
        positions: &mut Vec<Position>,
    ) -> Result<Vector> {
        if self.tree.slots() != collector.capacity() {
            self.rebuild(&self.in_use(), collector);
        }
        let (slots, progress, oldest) =
            (self.tree.slots(), collector.progress(), oldest(collector));
        for number in self.seen.max(oldest)..collector.pushed() {
            let is_idle = collector.is_idle(collector.position((number - oldest) as usize));
            self.tree
                .set((number % slots as u64) as usize, if is_idle { 0.0 } else { self.highest });
        }
        self.seen = collector.pushed();

        let places = (0..rows).map(|row| (row as f64 + rng.uniform(0.0, 1.0)) / rows as f64);
        self.drawn.clear();
        self.drawn.extend(places.map(|place| self.tree.find(place)));
        let oldest_slot = (oldest % slots as u64) as usize;
        let indices = self.drawn.iter().map(|slot| (slot + slots - oldest_slot) % slots);
        positions.extend(indices.map(|index| collector.position(index)));
        let beta = self.beta.at(progress);
        self.weights.values.extend(self.drawn.iter().map(|&slot| self.tree.weight(slot, beta)));
        self.weights.send(collector.device(), (rows,))
    }

    /// Takes the error of each row of the last batch.
    pub fn update(&mut self, errors: impl Iterator<Item = f64>) {
        // On a GPU, an iteration that has diverged goes on to its end.
        for (&slot, error) in self.drawn.iter().zip(errors).filter(|drawn| drawn.1.is_finite()) {
            let priority = libm::pow(error.abs() + LEAST_ERROR, self.alpha);
            self.tree.set(slot, priority);
            self.highest = self.highest.max(priority);
        }
    }

    /// The slots in use are saved, and the tree over them is built again. What was saved under
    /// another `alpha` or capacity is converted.
    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state::count(state, "seen", &mut self.seen)?;
        state.value("highest", &mut self.highest)?;
        let mut priorities = if state.is_loading() { Vec::new() } else { self.in_use() };
        state.list("priorities", &mut priorities)?;
        let mut alpha = self.alpha;
        if state.has("alpha") {
            state.value("alpha", &mut alpha)?;
        }
        if !state.is_loading() {
            return Ok(());
        }
        if alpha != self.alpha && alpha > 0.0 {
            for priority in priorities.iter_mut().chain([&mut self.highest]).filter(|it| **it > 0.0)
            {
                *priority = libm::pow(*priority, self.alpha / alpha);
            }
        }
        let is_sound = |priority: &f64| (f64::MIN_POSITIVE..f64::INFINITY).contains(priority);
        let stored = self.seen.saturating_sub(oldest(collector));
        if self.seen > collector.pushed()
            || !(stored..=self.seen).contains(&(priorities.len() as u64))
            || !priorities.iter().filter(|&&it| it != 0.0).chain([&self.highest]).all(is_sound)
        {
            return Err(state.refuse("priorities", "they do not fit the replay").into());
        }
        self.rebuild(&priorities, collector);
        Ok(())
    }

    /// Reads past saved priorities, for a replay that has become uniform.
    pub fn discard(state: &mut State<'_>) -> Result<()> {
        state.array("seen", &mut [0u64])?;
        state.list::<f64>("priorities", &mut Vec::new())?;
        for name in ["highest", "alpha"] {
            if state.has(name) {
                state.value(name, &mut 0.0)?;
            }
        }
        Ok(())
    }

    fn in_use(&self) -> Vec<f64> {
        let used = self.seen.min(self.tree.slots() as u64) as usize;
        (0..used).map(|slot| self.tree.get(slot)).collect()
    }

    /// Makes a tree of the collector's size from the slots in use of one of any size.
    fn rebuild(&mut self, priorities: &[f64], collector: &Collector) {
        let (old, new) = (priorities.len() as u64, collector.capacity() as u64);
        self.tree = SumTree::new(new as usize);
        // The priority of a dropped transition stays only where the next draw overwrites it.
        let first = match old == new && collector.stored() == collector.capacity() {
            true => self.seen - old,
            false => oldest(collector),
        };
        for number in first..self.seen {
            self.tree.set((number % new) as usize, priorities[(number % old) as usize]);
        }
    }
}
