//! One Python env, as an [`Env`].

use std::cell::OnceCell;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::history::History;
use super::pool::{Lease, Pool};
use super::process::Call;
use super::wire::{Failure, Reader};
use crate::vector::Watch;
use crate::{
    Context, Env, EnvError, Frame, Layout, Outcome, Row, SettingError, Space, State, StateError,
};

pub(super) struct PythonEnv {
    name: String,
    remote: Remote,
    pool: Arc<Pool>,
    description: Description,
    /// The bytes of an observation without its mask, and of an action.
    observation_bytes: usize,
    action_bytes: usize,
    /// The length of a mask.
    choices: usize,
    /// Found at first need, so that checking the settings runs no `reset`, which might hang.
    is_masked: OnceCell<Result<bool, Failure>>,
    is_announced: bool,
    history: History,
}

#[derive(Deserialize)]
struct Description {
    observations: Space,
    actions: Space,
    time_limit: Option<u64>,
    may_mask: bool,
}

/// The env in its process.
struct Remote {
    id: u32,
    lease: Lease,
}

impl Remote {
    fn call(&self, call: Call, request: &[u8]) -> Result<Vec<u8>, Failure> {
        self.lease.process().call(self.id, call, request)
    }

    /// A call that `env_timeout` covers, outside the ordinary steps and resets.
    fn timed_call(&self, call: Call, request: &[u8]) -> Result<Vec<u8>, Failure> {
        Watch::current().inspect(|watch| watch.beat());
        self.call(call, request)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.lease.process().close(self.id);
    }
}

impl PythonEnv {
    pub fn make(name: &str, settings: &Value, pool: &Arc<Pool>) -> Result<Self, SettingError> {
        let lease = pool.lease()?;
        let id = lease.process().new_id();
        let answer = lease.process().call(id, Call::Make, settings.to_string().as_bytes())?;
        let remote = Remote { id, lease };
        let refuse =
            |error: EnvError| SettingError::new("", format!("its spaces cannot be used: {error}"));
        // By way of `Value`, a limit that is too large for f32 becomes infinite.
        let description: Description = serde_json::from_slice(&answer)
            .and_then(serde_json::from_value)
            .map_err(|error| refuse(error.into()))?;
        let observations = Layout::of(description.observations.clone()).map_err(refuse)?;
        let actions = Layout::of(description.actions.clone()).map_err(refuse)?;
        Ok(Self {
            name: name.to_owned(),
            remote,
            pool: Arc::clone(pool),
            description,
            observation_bytes: observations.row_bytes(),
            action_bytes: actions.row_bytes(),
            choices: actions.discrete_sizes().iter().map(|&size| size as usize).sum(),
            is_masked: OnceCell::new(),
            is_announced: false,
            history: History::default(),
        })
    }

    fn is_masked(&self) -> Result<bool, Failure> {
        let find = || match self.pool.is_masked.get() {
            _ if !self.description.may_mask => Ok(false),
            Some(&is_masked) => Ok(is_masked),
            None => {
                let answer = self.remote.timed_call(Call::FindMask, &[])?;
                Ok(*self.pool.is_masked.get_or_init(|| answer == [1]))
            }
        };
        self.is_masked.get_or_init(find).clone()
    }

    fn seed(&mut self, seed: u32) -> Result<Vec<u8>, Failure> {
        self.history.seed = Some(seed);
        let request = json!([seed, self.is_masked()?]).to_string();
        self.remote.timed_call(Call::Seed, request.as_bytes())
    }

    /// Splits the answer to a step or a reset into its outcome, its observation and its infos.
    fn take_in<'a>(
        &mut self,
        answer: &'a [u8],
    ) -> Result<(Outcome, &'a [u8], Reader<'a>), Failure> {
        let mask_bytes = if self.is_masked()? { self.choices } else { 0 };
        let mut reader = Reader(answer);
        let (outcome, observation) =
            (reader.outcome()?, reader.bytes(self.observation_bytes + mask_bytes)?);
        self.history.add_result(&answer[..answer.len() - reader.0.len()]);
        Ok((outcome, observation, reader))
    }

    fn observe(&mut self, answer: &[u8], context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let (outcome, observation, infos) = self.take_in(answer)?;
        context.observe_leaves(observation)?;
        infos.infos(context)?;
        Ok(outcome)
    }

    /// Plays the loaded episode again, and says whether it went as before.
    fn replay(&mut self, origin: &[u8]) -> Result<bool, Failure> {
        let saved = std::mem::take(&mut self.history);
        let Some(seed) = saved.seed else { return Ok(true) };
        let mut answer = self.seed(seed)?;
        if !origin.is_empty() {
            answer = self.remote.timed_call(Call::ResetFrom, origin)?;
        }
        self.take_in(&answer)?;
        for action in saved.actions.chunks(self.action_bytes) {
            let answer = self.remote.timed_call(Call::Step, action)?;
            if self.take_in(&answer)?.0.ended() {
                return Ok(false);
            }
        }
        self.history.actions = saved.actions;
        Ok(self.history.digest == saved.digest)
    }
}

impl Env for PythonEnv {
    /// If looking for a mask fails, the first reset says why.
    fn observation_space(&self) -> Space {
        let own = self.description.observations.clone();
        if !self.is_masked().unwrap_or(false) {
            return own;
        }
        let mut parts = match own {
            Space::Dict(parts) => parts,
            own => vec![("observation".into(), own)],
        };
        // The env's own parts keep their names, which an exported policy's inputs bear.
        let mut name = String::from("action_mask");
        while parts.iter().any(|part| part.0 == name) {
            name.insert(0, '_');
        }
        parts.push((name, Space::Mask(self.choices)));
        Space::Dict(parts)
    }

    fn action_space(&self) -> Space {
        self.description.actions.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.history.begin_episode();
        let answer = match self.history.seed {
            Some(_) => self.remote.call(Call::Reset, &[])?,
            // Some simulators take nothing larger than an `int32`.
            None => self.seed(context.rng().below(1 << 31) as u32)?,
        };
        self.observe(&answer, context).map(drop)
    }

    fn announce(&mut self, action: Row<'_>) -> bool {
        let action = action.leaf_bytes();
        self.remote.lease.process().queue(self.remote.id, Call::Step, &action);
        self.history.add_action(&action);
        self.is_announced = true;
        true
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        if !self.is_announced {
            self.announce(action);
        }
        self.is_announced = false;
        let answer = self.remote.lease.process().collect(self.remote.id)?;
        self.observe(&answer, context)
    }

    fn time_limit(&self) -> Option<u64> {
        self.description.time_limit
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let mut origin = match state.is_loading() {
            true => Vec::new(),
            false => self.remote.timed_call(Call::GetOrigin, &[]).map_err(StateError::new)?,
        };
        state.list("origin", &mut origin)?;
        self.history.state(state)?;
        let loss = if self.history.is_too_long {
            "was too long to be kept"
        } else if !state.is_loading() {
            return Ok(());
        } else {
            match self.replay(&origin) {
                Ok(true) => return Ok(()),
                Ok(false) | Err(Failure::Raised { .. }) => {
                    "went differently when it was replayed, as happens if the env remembers \
                     earlier episodes or has a generator that is not one of its attributes"
                }
                Err(failure) => return Err(StateError::new(failure)),
            }
        };
        if state.is_loading() {
            // The first seed would repeat the run's first episodes.
            self.history.seed = None;
        }
        let name = &self.name;
        state.lose(format!("an episode of `{name}` {loss}, so the resumed run starts a new one"));
        Ok(())
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let answer = self.remote.call(Call::Render, &[])?;
        (!answer.is_empty()).then(|| Reader(&answer).frame()).transpose()
    }
}
