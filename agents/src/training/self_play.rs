//! Self-play: the learner's opponents are its own policy, as it is and as it was.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_envs::{Fault, SettingError, State, VecEnvBuilder};

use crate::error::{Error, Result};
use crate::policy::Frozen;
use crate::{Device, Policy, PolicyOpponents, Setup, TrainerSettings, state};

const MOST_SNAPSHOTS: usize = 10_000;

/// Training against the current policy and a pool of its snapshots. One seat of each game learns,
/// and each other seat is given an opponent as the game begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[doc(alias = "fictitious self-play", alias = "league")]
pub struct SelfPlay {
    /// How many snapshots are kept, the oldest giving way; 20 by default.
    pub snapshots: usize,
    /// When one is taken; every 50,000 steps by default.
    pub every: SnapshotInterval,
    /// The chance that an opponent is the current policy, and not a snapshot; 0.5 by default.
    pub latest: f64,
    /// The chance that an opponent's move is uniformly random, so that the learner meets positions
    /// that its own play avoids; 0 by default.
    pub epsilon: f64,
}

/// How often a snapshot joins the pool of opponents.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SnapshotInterval {
    /// Each time that the env steps pass a multiple of this.
    Steps(u64),
}

impl Default for SelfPlay {
    fn default() -> Self {
        Self { snapshots: 20, every: SnapshotInterval::Steps(50_000), latest: 0.5, epsilon: 0.0 }
    }
}

impl SelfPlay {
    fn check(&self) -> Result<(), SettingError> {
        SettingError::check_range("snapshots", self.snapshots, 1..=MOST_SNAPSHOTS)?;
        SettingError::check_range("every", self.interval(), 1..)?;
        SettingError::check_range("latest", self.latest, 0.0..=1.0)?;
        SettingError::check_range("epsilon", self.epsilon, 0.0..=1.0)
    }

    fn interval(&self) -> u64 {
        let SnapshotInterval::Steps(steps) = self.every;
        steps
    }
}

/// The trainer's side of the seats that do not learn: it hands them the policy. Without `self_play`
/// they all play the current one.
pub(super) struct OtherSeats {
    opponents: PolicyOpponents,
    settings: Option<SelfPlay>,
    is_on_cpu: bool,
    /// The steps when the policy was last handed over.
    updated_at: u64,
    /// The place in the pool that the next snapshot takes.
    next_slot: usize,
}

impl OtherSeats {
    /// Gives the envs their other seats' players, if they are games or are asked to be.
    pub fn join(
        envs: VecEnvBuilder,
        settings: &TrainerSettings,
    ) -> Result<(VecEnvBuilder, Option<Self>)> {
        let (envs, opponents) = match &settings.self_play {
            Some(self_play) => {
                self_play.check().map_err(|error| error.within("self_play"))?;
                let opponents = PolicyOpponents::empty(self_play.latest, self_play.epsilon);
                (envs.opponents(Arc::new(opponents.clone())), opponents)
            }
            None if envs.is_game() && !envs.has_other_seats() => {
                let opponents = PolicyOpponents::empty(1.0, 0.0);
                (envs.shared_policy(Arc::new(opponents.clone())), opponents)
            }
            None => return Ok((envs, None)),
        };
        let (is_on_cpu, settings) = (settings.device == Device::Cpu, settings.self_play.clone());
        Ok((envs, Some(Self { opponents, settings, is_on_cpu, updated_at: 0, next_slot: 0 })))
    }

    /// Names `self_play` in a refusal of its opponents.
    pub fn blame(fault: Fault, settings: &TrainerSettings) -> Error {
        match fault {
            Fault::Setting(error) if error.path().is_empty() && settings.self_play.is_some() => {
                error.within("self_play").into()
            }
            other => other.into(),
        }
    }

    /// Reserves the pool's memory. No policy is larger than the agent's largest network.
    pub fn reserve(&self, setup: &mut Setup) -> Result<()> {
        let Some(settings) = &self.settings else { return Ok(()) };
        let networks = setup.plan().networks.into_iter();
        let sizes = networks.map(|it| it.layers.iter().map(|layer| layer.parameters).sum());
        let taken = setup.total_steps() / settings.interval();
        let kept = taken.min(settings.snapshots as u64) as usize;
        let factors = [kept, sizes.max().unwrap_or(0), size_of::<f32>()];
        Ok(setup.budget.reserve("self_play.snapshots", &factors)?)
    }

    pub fn warning(&self, total_steps: u64) -> Option<SettingError> {
        let settings = self.settings.as_ref()?;
        let problem = format!("the run ends at step {total_steps}, before any snapshot is played");
        (settings.latest < 1.0 && settings.interval() >= total_steps)
            .then(|| SettingError::new("self_play.every", problem))
    }

    /// Before each iteration.
    pub fn update(&mut self, policy: Policy, steps: u64) -> Result<()> {
        let latest = Frozen::new(policy, true)?;
        let latest = if self.is_on_cpu { latest } else { latest.on_cpu()? };
        let (mut pool, before) = (self.opponents.pool_mut(), self.updated_at);
        if let Some(settings) = &self.settings
            && steps / settings.interval() > before / settings.interval()
        {
            let slot = self.next_slot.min(pool.snapshots.len());
            match pool.snapshots.get_mut(slot) {
                Some(oldest) => *oldest = latest.clone(),
                None => pool.snapshots.push(latest.clone()),
            }
            self.next_slot = (slot + 1) % settings.snapshots;
        }
        (pool.latest, self.updated_at) = (Some(latest), steps);
        Ok(())
    }

    /// `policy` gives the form of the snapshots. The latest is not saved, since an iteration renews it.
    pub fn state(
        &mut self,
        policy: impl FnOnce() -> Result<Policy>,
        state: &mut State<'_>,
    ) -> Result<()> {
        let snapshots = &mut self.opponents.pool_mut().snapshots;
        let mut count = snapshots.len();
        state::count(state, "updated_at", &mut self.updated_at)?;
        state.value("next_slot", &mut self.next_slot)?;
        state.value("snapshots", &mut count)?;
        if count > MOST_SNAPSHOTS {
            return Err(state.refuse("snapshots", format!("{count} are too many")).into());
        }
        let form = (count > snapshots.len()).then(|| Frozen::new(policy()?, true)).transpose()?;
        for slot in 0..count {
            snapshots.extend(form.clone());
            state.within(&slot.to_string(), |state| snapshots[slot].state(state))?;
        }
        // A branch may keep fewer than the run that it came from.
        let room = self.settings.as_ref().map_or(0, |settings| settings.snapshots);
        if count > room {
            snapshots.rotate_left(self.next_slot % count);
            snapshots.drain(..count - room);
            self.next_slot = 0;
        }
        self.next_slot %= room.max(1);
        Ok(())
    }
}
