//! A vector env's state. It is placed by env index, so it loads under any number of workers.

use serde::{Deserialize, Serialize};

use super::chunk::Tally;
use super::{Episode, Fault, Info, Steps, VecEnv};
use crate::{EnvError, Layout, Mask, Outcome, Snapshot, State, StateError};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEnv {
    pub tally: Tally,
    pub state: Snapshot,
    /// Why the snapshot is not the whole of the env.
    pub losses: Vec<String>,
}

impl VecEnv {
    /// Saves or loads every env, its generator, its unfinished episode, and [`Self::last`].
    ///
    /// Where an env's state was not kept, [`State::lose`] is told why, and loading starts a new
    /// episode there; see [`Self::restarted`]. After a load that failed, the envs cannot be stepped.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        if let Some(fault) = &self.fault {
            return Err(StateError::new(fault));
        }
        if !state.is_loading() {
            return self.save(state);
        }
        self.load(state).inspect_err(|error| {
            self.fault = Some(Fault::Other(format!("the envs were not loaded: {error}")));
        })
    }

    /// The envs in which the last load had to start a new episode, in order. Their rows of
    /// [`Steps::observations`] are those episodes' first.
    pub fn restarted(&self) -> &[usize] {
        &self.restarted
    }

    fn save(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        self.stepping_state(state)?;
        let chunks = self.on_chunks(|_| |chunk, _| chunk.save()).map_err(StateError::new)?;
        let mut envs: Vec<SavedEnv> = chunks.into_iter().flatten().collect();
        envs.iter().flat_map(|env| &env.losses).for_each(|loss| state.lose(loss));
        state.value("envs", &mut envs)
    }

    fn load(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        self.stepping_state(state)?;
        self.last.check(&self.action_layout).map_err(|error| state.refuse("last", error))?;
        let mut envs = Vec::<SavedEnv>::new();
        state.value("envs", &mut envs)?;
        if envs.len() != self.num_envs() {
            let problem = format!("it has {} envs, and {} are needed", envs.len(), self.num_envs());
            return Err(state.refuse("envs", problem));
        }
        let (mut envs, step) = (envs.into_iter(), self.steps_taken);
        let actions = self.action_layout.clone();
        let chunks = self.on_chunks(|share| {
            let (saved, actions) = (envs.by_ref().take(share.len()).collect(), actions.clone());
            move |chunk, steps| chunk.load(saved, step, &actions, steps)
        });
        self.restarted.clear();
        let chunks = chunks.map_err(|fault| state.refuse("envs", fault))?;
        for (env, losses) in chunks.into_iter().flatten() {
            self.restarted.push(env);
            losses.into_iter().for_each(|loss| state.lose(loss));
        }
        Ok(())
    }

    fn stepping_state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("steps", &mut self.steps_taken)?;
        state.within("last", |state| self.last.state(state))
    }
}

impl Steps {
    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let envs = self.observations.rows();
        state.within("observations", |state| self.observations.state(envs, state))?;
        state.within("final_observations", |state| self.final_observations.state(envs, state))?;
        state.value::<Vec<Outcome>>("outcomes", &mut self.outcomes)?;
        state.value::<Vec<Episode>>("episodes", &mut self.episodes)?;
        state.value::<Vec<Info>>("infos", &mut self.infos)
    }

    /// Refuses what no step could have given.
    fn check(&self, actions: &Layout) -> Result<(), EnvError> {
        let (layout, envs) = (self.observations.layout(), self.observations.rows());
        if self.outcomes.len() != envs || self.episodes.iter().any(|episode| episode.env >= envs) {
            return Err(format!("its outcomes and episodes are not those of {envs} envs").into());
        }
        self.outcomes.iter().enumerate().try_for_each(|(env, outcome)| {
            outcome.check()?;
            layout.check("final observation", self.final_observations.row(env))?;
            layout.check("observation", self.observations.row(env))?;
            Mask::check_choice(self.observations.row(env), actions)
        })
    }
}
