//! Saving and loading the collector.

use thorndike_envs::State;

use super::Collector;
use crate::error::Result;
use crate::state;

impl Collector {
    /// While state is being loaded, the envs whose episodes could not be restored. Their last
    /// steps now count as truncated, and a recurrent agent must clear their hidden states.
    pub fn restarted(&self) -> &[usize] {
        self.envs.restarted()
    }

    pub(crate) fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        let mut pushes = self.pushed() / self.num_envs() as u64;
        state::count(state, "vector_steps", &mut pushes)?;
        let pushed = pushes.saturating_mul(self.num_envs() as u64);
        state::check_count(state, "vector_steps", pushed)?;
        if self.envs.rows_per_copy() > 1 {
            state::count(state, "absent_steps", &mut self.absent_steps)?;
        }
        let steps = pushed.checked_sub(self.absent_steps);
        self.progress.steps =
            steps.ok_or_else(|| state.refuse("absent_steps", "they are more than all steps"))?;
        state.within("envs", |state| self.envs.state(state))?;
        if state.is_loading() {
            self.make_room(pushes)?;
        }
        state.within("buffer", |state| self.buffer.state(pushes, state))?;
        state.value("seconds", &mut self.stopwatch.phases)?;
        state.within("infos", |state| self.infos.state(state))?;
        if state.has("figures") {
            state.value("figures", &mut self.figures)?;
        }
        for (name, moments) in [
            ("observations", &mut self.encoder.moments),
            ("latest_observations", &mut self.latest_moments),
        ] {
            moments
                .iter_mut()
                .try_for_each(|kept| state.within(name, |state| kept.state(state)))?;
        }
        if let Some(scale) = &mut self.reward_scale {
            state.within("returns", |state| scale.state(state))?;
        }
        if state.is_loading() {
            let rows = self.buffer.used_rows();
            self.note_written(rows);
            for &env in self.envs.restarted() {
                self.buffer.restart(env, &self.envs.last().observations);
                self.reward_scale.iter_mut().for_each(|scale| scale.end_episode(env));
            }
        }
        Ok(())
    }
}
