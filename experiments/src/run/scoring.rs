//! A run's evaluations, and the best policy that they find.

use std::time::Instant;

use thorndike_agents::{Policy, Scores};

use super::record::Score;
use super::training::Training;
use crate::error::{Error, RunResult};
use crate::evaluation::{SUCCESS_RATE, figures};
use crate::logs::Logs;
use crate::{Opponent, folder, policy_file};

impl Training {
    /// One that a signal cuts short is not logged, and stays due.
    pub(super) fn evaluate(&mut self, logs: &mut Logs) -> RunResult<()> {
        self.count_time(|seconds| &mut seconds.training);
        let policy = self.policy()?;
        let scores = self.play(&policy);
        self.note_restarts(true);
        let taken = scores.and_then(|scores| {
            let is_whole = scores.episodes.len() == self.experiment.evaluation.episodes;
            if is_whole { self.take_scores(logs, &policy, &scores) } else { Ok(()) }
        });
        self.count_time(|seconds| &mut seconds.evaluation);
        taken.map_err(|error| {
            // The training is sound, so it is worth keeping. The first error is the cause.
            let _ = self.checkpoint(logs);
            error.failed(|error| format!("in evaluation: {error}"))
        })
    }

    fn play(&mut self, policy: &Policy) -> RunResult<Scores> {
        let (experiment, episodes) = (&self.experiment, self.experiment.evaluation.episodes);
        self.progress.begin_evaluation(episodes);
        // Timing a spare copy for each evaluation would cost more than it could save.
        let workers = experiment.workers.or(Some(self.trainer.workers()));
        let envs = experiment.evaluation_envs(policy, &self.supervisor)?.workers(workers);
        let envs = experiment.start_evaluation(policy, || envs.start()).map_err(|error| {
            error.failed(|error| {
                format!(
                    "{error}\nIf only one copy of the env can be open at a time, set \
                 `evaluation: (every: Never)`, and use `thorndike eval` afterwards."
                )
            })
        })?;
        experiment.score(policy, envs, |playing| {
            self.progress.evaluating(playing, Instant::now());
            !self.options.is_stopped()
        })
    }

    fn take_scores(&mut self, logs: &mut Logs, policy: &Policy, scores: &Scores) -> RunResult<()> {
        self.keep_folder_whole(logs)?;
        let (steps, evaluation) = (self.trainer.steps(), &self.experiment.evaluation);
        let record = &mut self.record;
        // An env that speaks only of success is silent in an evaluation that has none.
        let reports_success = (record.evaluation.contains_key(SUCCESS_RATE)
            && record.outdated_scoring.is_none())
            || (evaluation.env.is_none()
                && evaluation.wrappers.is_none()
                && self.trainer.reports_success());
        let figures = figures(scores, scores.success_rate().or(reports_success.then_some(0.0)));
        let deciding = evaluation.deciding_figure();
        let decisive = figures.iter().find(|figure| figure.0 == deciding).map(|figure| figure.1);
        let is_outdated = record.outdated_scoring.is_some();
        if decisive.is_none() && (is_outdated || !record.evaluation.contains_key(deciding)) {
            let known: Vec<_> = figures.iter().map(|figure| format!("`{}`", figure.0)).collect();
            return Err(Error::Failed(format!(
                "evaluation.best_by: there is no `{deciding}`, only {}; the others come from the \
                 `info` of an episode's last step, and `{SUCCESS_RATE}` from its `is_success`",
                known.join(", ")
            ))
            .into());
        }
        let opponent = evaluation.opponent.as_ref().and_then(Opponent::checksum);
        let earlier = std::mem::replace(&mut record.opponent_checksum, opponent);
        let has_new_opponent =
            !is_outdated && earlier.zip(opponent).is_some_and(|(was, is)| was != is);
        if has_new_opponent {
            self.progress.warn(
                "evaluation.opponent: its policy file has changed, so the best policy is chosen afresh",
            );
        }
        if is_outdated || has_new_opponent {
            record.forget_scores();
        }
        for (name, value) in figures {
            record.shown.log(logs, steps, &format!("eval/{name}"), value)?;
            record.evaluation.insert(name, value);
        }

        let limit = evaluation.max_episode_steps;
        let was_cut = scores.episodes.iter().any(|episode| episode.length == limit);
        if was_cut && !record.last_score.is_some_and(|last| last.was_cut) {
            self.progress.warn(format_args!(
                "evaluation.max_episode_steps: an episode reached {limit} steps"
            ));
        }
        let has_risen = decisive.is_some_and(|it| record.best_return.is_none_or(|best| it > best));
        record.evaluations_since_best =
            if has_risen { 0 } else { record.evaluations_since_best + 1 };
        record.evaluated_at = Some(steps);
        // Of two policies that tie, the later has had more training.
        if let Some(score) = decisive.filter(|&it| record.best_return.is_none_or(|best| it >= best))
        {
            (record.best_return, record.best_policy) = (Some(score), policy_file::encode(policy)?);
            self.folder.replace(folder::BEST_POLICY, &record.best_policy)?;
        }
        let score = Score { mean: scores.return_mean(), std: scores.return_std(), was_cut };
        (record.last_score, record.is_evaluation_due) = (Some(score), false);
        self.progress.scored(&record.evaluation);
        Ok(())
    }
}
