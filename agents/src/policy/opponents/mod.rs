//! Frozen policies that play the other seats of games, on the threads that step them.

mod frozen;
mod history;

pub(crate) use frozen::Frozen;

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use thorndike_envs::game::{OpponentConfig, OpponentSeats, Opponents, Turns};
use thorndike_envs::{EnvError, Rng, SettingError, State, StateError};

use super::Policy;
use crate::error::Result;
use crate::experience::ObservationUpload;
use history::History;

/// A policy as the player of a game's other seats; see
/// [`VecEnvBuilder::opponents`](thorndike_envs::VecEnvBuilder::opponents).
#[derive(Clone)]
pub struct PolicyOpponents {
    pool: Arc<RwLock<Pool>>,
    /// The chance that a seat is played by the latest policy, and not by a snapshot.
    latest: f64,
    /// The chance that a move is uniformly random.
    epsilon: f64,
}

/// The policies to choose from. It changes only between steps of the envs.
#[derive(Default)]
pub(crate) struct Pool {
    /// Moves are random until there is one, since the envs start before their agent has a policy.
    pub latest: Option<Frozen>,
    pub snapshots: Vec<Frozen>,
}

impl PolicyOpponents {
    /// They take the policy's greedy actions.
    pub fn greedy(policy: &Policy) -> Result<Self> {
        Self::of(policy, false)
    }

    /// They draw from the policy's distribution, or are greedy if it has none, as DQN's has not.
    pub fn sampling(policy: &Policy) -> Result<Self> {
        Self::of(policy, true)
    }

    fn of(policy: &Policy, samples: bool) -> Result<Self> {
        let opponents = Self::empty(1.0, 0.0);
        opponents.pool_mut().latest = Some(Frozen::new(policy.clone(), samples)?.on_cpu()?);
        Ok(opponents)
    }

    pub(crate) fn empty(latest: f64, epsilon: f64) -> Self {
        Self { pool: Arc::default(), latest, epsilon }
    }

    fn pool(&self) -> RwLockReadGuard<'_, Pool> {
        self.pool.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn pool_mut(&self) -> RwLockWriteGuard<'_, Pool> {
        self.pool.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OpponentConfig for PolicyOpponents {
    fn build(&self, seats: &OpponentSeats<'_>) -> Result<Box<dyn Opponents>, SettingError> {
        let (observations, rows) = (seats.observation_layout(), seats.rows());
        if let Some(latest) = &self.pool().latest {
            latest.check_fit(observations, seats.action_layout())?;
        }
        Ok(Box::new(Seats {
            config: self.clone(),
            slots: vec![None; rows],
            histories: (0..rows).map(|_| History::new(observations)).collect(),
            upload: ObservationUpload::default(),
        }))
    }
}

/// The opponents of one batch of games.
struct Seats {
    config: PolicyOpponents,
    /// Each row's place among the snapshots, or `None` for the latest policy. Whatever takes that
    /// place during a game plays the rest of it.
    slots: Vec<Option<usize>>,
    histories: Vec<History>,
    upload: ObservationUpload,
}

impl Opponents for Seats {
    fn begin(&mut self, row: usize, rng: &mut Rng) {
        let snapshots = self.config.pool().snapshots.len();
        let is_latest = snapshots == 0 || rng.chance(self.config.latest);
        self.slots[row] = (!is_latest).then(|| rng.below(snapshots));
        self.histories[row].clear();
    }

    fn act(&mut self, turns: &mut Turns<'_>) -> Result<(), EnvError> {
        let Self { config, slots, histories, upload } = self;
        let (pool, mut rows) = (config.pool(), turns.rows().to_vec());
        // The sort is stable, so a game's rows draw in an order that no other game affects.
        rows.sort_by_key(|&row| slots[row]);
        for rows in rows.chunk_by(|&a, &b| slots[a] == slots[b]) {
            let snapshot = slots[rows[0]].and_then(|slot| pool.snapshots.get(slot));
            match snapshot.or(pool.latest.as_ref()) {
                Some(frozen) => frozen.act(rows, turns, histories, upload)?,
                None => rows.iter().for_each(|&row| turns.randomize(row)),
            }
        }
        for &row in turns.rows().iter().filter(|_| config.epsilon > 0.0) {
            if turns.rng(row).chance(config.epsilon) {
                turns.randomize(row);
            }
        }
        Ok(())
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("slot", &mut self.slots[row])?;
        self.histories[row].state(state)
    }
}

impl fmt::Debug for PolicyOpponents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyOpponents").field("latest", &self.latest).finish_non_exhaustive()
    }
}
