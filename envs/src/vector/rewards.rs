//! Asking a goal-conditioned env for the rewards of other goals.

use super::{Fault, VecEnv};
use crate::cause::Cause;
use crate::{Batch, GoalParts, Outcome, SettingError};

impl VecEnv {
    /// Calls [`Env::compute_reward`](crate::Env::compute_reward) once, with all the rows. The first
    /// copy always answers, so the result does not depend on the number of workers. A fault here
    /// is never survived by a restart.
    pub fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, Fault> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let parts = GoalParts::of(self.observation_layout());
        let layout = parts.map_err(|error| Fault::Other(error.to_string()))?.layout().clone();
        let fits = |goals: &Batch| layout.has_the_form_of(goals.layout());
        if !fits(achieved) || !fits(desired) || achieved.rows() != desired.rows() {
            let [achieved, desired] =
                [achieved, desired].map(|it| format!("{} of {}", it.rows(), it.layout().space()));
            return Err(Fault::Other(format!(
                "`compute_reward` takes two equal batches of {}, but was given {achieved} and \
                 {desired}",
                layout.space()
            )));
        }
        let (achieved, desired) = (achieved.clone(), desired.clone());
        self.on_chunk_of(0, move |chunk, _| chunk.compute_reward(&achieved, &desired))
            .inspect_err(|fault| self.fault = Some(fault.clone()))
    }

    /// Tries [`Self::compute_reward`] on the first copy's present goals. After a failure the envs
    /// cannot go on, so use a [spare](super::VecEnvBuilder::spare).
    #[doc(hidden)]
    pub fn check_compute_reward(&mut self) -> Result<(), SettingError> {
        let parts = GoalParts::of(self.observation_layout())
            .map_err(|error| SettingError::new("", error))?;
        // A sum over the wrong axis may fit one size of batch, but not two.
        for rows in [2, 3] {
            let firsts = std::iter::repeat_n(self.last.observations.row(0), rows);
            let (achieved, desired) = (parts.achieved(firsts.clone()), parts.desired(firsts));
            self.compute_reward(&achieved, &desired).map_err(|fault| match fault {
                Fault::Env { cause, source, .. } => {
                    SettingError::caused_by("", Cause { text: cause, source })
                }
                other => SettingError::caused_by("", other),
            })?;
        }
        Ok(())
    }
}
