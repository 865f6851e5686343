//! Whom a policy is scored against in a game.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_agents::{Policy, PolicyOpponents, Registry};
use thorndike_envs::game::RandomOpponents;
use thorndike_envs::{SettingError, VecEnvBuilder};

use crate::error::Result;
use crate::{Experiment, folder, load_policy};

/// Who plays the other seats of a game in an evaluation. The policy takes each seat in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Opponent {
    /// Uniformly random legal moves.
    Random,
    /// A policy file, or a run's folder for its last policy. It is relative to the working folder,
    /// and is read for each evaluation.
    Policy(PathBuf),
}

impl Opponent {
    /// The same opponent from any working folder.
    pub(crate) fn absolute(self) -> Self {
        match self {
            Self::Policy(path) => Self::Policy(std::path::absolute(&path).unwrap_or(path)),
            other => other,
        }
    }
}

impl Experiment {
    /// Gives an evaluation's games the players of their other seats.
    pub(crate) fn with_other_seats(
        &self,
        envs: VecEnvBuilder,
        policy: &Policy,
    ) -> Result<VecEnvBuilder> {
        let evaluation = &self.evaluation;
        let playing = |policy: &Policy| match evaluation.sample {
            true => PolicyOpponents::sampling(policy).map(Arc::new),
            false => PolicyOpponents::greedy(policy).map(Arc::new),
        };
        let envs = envs.opening_moves(evaluation.opening_moves);
        Ok(match &evaluation.opponent {
            Some(Opponent::Policy(path)) => {
                let file = if path.is_dir() { path.join(folder::POLICY) } else { path.clone() };
                let opponent = load_policy(file, &Registry::standard().including(self))
                    .map_err(|error| SettingError::new("evaluation.opponent", error))?;
                envs.opponents(playing(&opponent)?)
            }
            None if !envs.is_game() => envs,
            None if self.self_play.is_none() => envs.shared_policy(playing(policy)?),
            Some(Opponent::Random) | None => envs.opponents(Arc::new(RandomOpponents)),
        })
    }
}
