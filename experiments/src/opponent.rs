//! Whom a policy is scored against in a game.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_agents::{Policy, PolicyOpponents, Registry, Scores};
use thorndike_envs::game::RandomOpponents;
use thorndike_envs::{SettingError, Supervisor, VecEnvBuilder};

use crate::error::Result;
use crate::{Experiment, load_policy, policy_file};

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

    /// Of its policy file as that is now, if it has one.
    pub(crate) fn checksum(&self) -> Option<u32> {
        let Self::Policy(path) = self else { return None };
        std::fs::read(policy_file::at(path)).ok().map(|bytes| crc32fast::hash(&bytes))
    }
}

impl Experiment {
    /// Whether an evaluation is of a game in which the policy plays every seat.
    fn is_scored_as_a_team(&self) -> bool {
        self.evaluated_env().is_game()
            && self.evaluation.opponent.is_none()
            && self.self_play.is_none()
    }

    /// Refuses to rank policies by the results of games that have no opponent.
    pub(crate) fn check_opponent(&self) -> Result<(), SettingError> {
        let figure = self.evaluation.deciding_figure();
        let is_a_result =
            matches!(figure.split('/').next(), Some("win_rate" | "draw_rate" | "loss_rate"));
        if is_a_result && self.is_scored_as_a_team() {
            let problem =
                format!("`{figure}` needs an opponent; set `evaluation.opponent` or `self_play`");
            return Err(SettingError::new("evaluation.best_by", problem));
        }
        Ok(())
    }

    /// Warns if the seats' returns cancel in every game, so that their mean cannot show progress.
    pub(crate) fn warn_of_zero_sum(&self, scores: &Scores, supervisor: &Supervisor) {
        let mut figures = scores.episodes.iter().flat_map(|episode| &episode.infos);
        if self.is_scored_as_a_team()
            && scores.episodes.iter().all(|episode| episode.total_reward == 0.0)
            && figures.any(|figure| figure.name.starts_with("return/") && figure.value != 0.0)
        {
            supervisor.warn(
                "evaluation.opponent: the policy plays every seat, and their returns add up to 0 \
                 however well it plays; set this to `Random` or a policy",
            );
        }
    }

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
                let opponent =
                    load_policy(policy_file::at(path), &Registry::standard().including(self))
                        .map_err(|error| SettingError::new("evaluation.opponent", error))?;
                envs.opponents(playing(&opponent)?)
            }
            None if !envs.is_game() => envs,
            None if self.self_play.is_none() => envs.shared_policy(playing(policy)?),
            Some(Opponent::Random) | None => envs.opponents(Arc::new(RandomOpponents)),
        })
    }
}
