//! A vector env's state. It is placed by env index, so it loads under any number of workers.

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, SavedTally};
use super::{Episode, Fault, Info, Steps, VecEnv};
use crate::{EnvError, Layout, Mask, Outcome, Snapshot, State, StateError};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEnv {
    pub tally: SavedTally,
    pub state: Snapshot,
    /// Why the snapshot is not the whole of the env.
    pub losses: Vec<String>,
    /// Why it may not be.
    #[serde(default)]
    pub doubts: Vec<String>,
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
        let chunks = self.on_chunks(|_| Some(|chunk: &mut Chunk, _: &mut Steps| chunk.save()));
        let chunks = chunks.inspect_err(|fault| self.fault = Some(fault.clone()));
        let mut envs: Vec<_> = chunks.map_err(StateError::new)?.into_iter().flatten().collect();
        report_losses(&envs, state);
        state.value("envs", &mut envs)
    }

    fn load(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let (mut own, is_replacing) =
            (self.builder.parameters.clone(), self.builder.replaces_saved);
        self.stepping_state(state)?;
        if is_replacing {
            // These envs may not have the others' parameters.
            for (name, value) in &mut own {
                let saved = self.builder.parameters.iter().find(|saved| saved.0 == *name);
                *value = saved.map_or(*value, |saved| saved.1);
            }
            self.builder.parameters = own;
        }
        self.last.check(&self.action_layout).map_err(|error| state.refuse("last", error))?;
        let mut envs = Vec::<SavedEnv>::new();
        state.value("envs", &mut envs)?;
        if envs.len() != self.num_envs() {
            let problem = format!("it has {} envs, and {} are needed", envs.len(), self.num_envs());
            return Err(state.refuse("envs", problem));
        }
        let (mut envs, step) = (envs.into_iter(), self.steps_taken);
        let chunks = self.on_chunks(|share| {
            let mut saved: Vec<_> = envs.by_ref().take(share.len()).collect();
            Some(move |chunk: &mut Chunk, steps: &mut Steps| {
                chunk.steps_taken = step;
                match is_replacing {
                    true => chunk.replace(&saved, steps).map(|()| Vec::new()),
                    false => chunk.load(&mut saved, steps).map(|()| saved),
                }
            })
        });
        let chunks = chunks.map_err(|fault| state.refuse("envs", fault))?;
        let envs: Vec<_> = chunks.into_iter().flatten().collect();
        let is_restarted = |&env: &usize| is_replacing || !envs[env].losses.is_empty();
        self.restarted = (0..self.num_envs()).filter(is_restarted).collect();
        report_losses(&envs, state);
        Ok(())
    }

    fn stepping_state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("steps", &mut self.steps_taken)?;
        if state.has("parameters") {
            state.value("parameters", &mut self.builder.parameters)?;
            state.value("restarts", &mut self.restarts)?;
        }
        state.within("last", |state| self.last.state(state))
    }
}

fn report_losses(envs: &[SavedEnv], state: &mut State<'_>) {
    let reasons = envs.iter().flat_map(|env| env.losses.iter().chain(&env.doubts));
    reasons.for_each(|reason| state.lose(reason));
}

impl Steps {
    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let envs = self.observations.rows();
        state.within("observations", |state| self.observations.state(envs, state))?;
        state.within("final_observations", |state| self.final_observations.state(envs, state))?;
        state.value::<Vec<Outcome>>("outcomes", &mut self.outcomes)?;
        state.value::<Vec<Episode>>("episodes", &mut self.episodes)?;
        if state.has("waiting") {
            state.value("waiting", &mut self.waiting)?;
        }
        state.value::<Vec<Info>>("infos", &mut self.infos)
    }

    /// Refuses what no step could have given.
    fn check(&self, actions: &Layout) -> Result<(), EnvError> {
        let (layout, envs) = (self.observations.layout(), self.observations.rows());
        if [self.outcomes.len(), self.waiting.len()] != [envs; 2]
            || self.episodes.iter().any(|episode| episode.env >= envs)
        {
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
