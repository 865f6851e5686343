//! A policy in play.

use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Mask, Rng};

use super::Policy;
use super::sampling::Sampler;
use crate::collect::{Frames, ObservationUpload};
use crate::error::{Error, Result};
use crate::network::{Memory, Unrolled};
use crate::{Matrix, actions};

/// A [`Policy`] in play, with what it remembers of each env's episode.
pub struct Player<'a> {
    policy: &'a Policy,
    frames: Frames,
    memory: Option<Matrix>,
    /// 0 for each env whose next observation starts an episode, and 1 for the others.
    continues: Vec<f64>,
    upload: ObservationUpload,
    actions: Batch,
    env_actions: Batch,
    sampler: Option<Sampler>,
}

impl<'a> Player<'a> {
    pub(super) fn new(policy: &'a Policy, envs: usize) -> Self {
        let actions = Batch::zeros(policy.action_layout(), envs);
        Self {
            policy,
            frames: Frames::new(policy.observation_layout(), envs, 1, policy.encoder.depth()),
            memory: None,
            continues: vec![0.0; envs],
            upload: ObservationUpload::default(),
            env_actions: actions.clone(),
            actions,
            sampler: None,
        }
    }

    /// Draws its actions from the policy's distribution, as in training. It fails for a policy
    /// that has none, such as DQN's.
    pub fn sampling(self, rng: Rng) -> Result<Self> {
        Ok(Self { sampler: Some(Sampler::new(self.policy, rng)?), ..self })
    }

    /// The action for each env's raw observation, ready for the env's `step`.
    pub fn act(&mut self, observations: &Batch) -> Result<&Batch> {
        let device = &self.policy.device;
        device.catching_gpu_errors(move || self.choose(observations))?
    }

    fn choose(&mut self, observations: &Batch) -> Result<&Batch> {
        self.check(observations)?;
        let (Policy { device, encoder, network, greedy, .. }, envs) =
            (self.policy, self.continues.len());
        self.frames.push(observations, |env| self.continues[env] == 0.0);
        let observations = self.upload.send_newest(&self.frames, encoder, device)?;
        let features = observations.features.clone();
        let outputs = match network.memory_len() {
            0 => network.try_forward(features)?,
            len => {
                let start =
                    self.memory.take().map_or_else(|| device.try_zeros_like(&(envs, len)), Ok)?;
                let continues = device.try_tensor_from_slice(&self.continues, (envs,))?;
                let Unrolled { outputs, memory } =
                    network.forward_sequences(features, &Memory::new(start, Some(continues)))?;
                self.memory = Some(memory);
                outputs
            }
        };
        self.continues.fill(1.0);
        match &mut self.sampler {
            Some(sampler) => sampler.draw(&outputs, &observations, &mut self.actions, device)?,
            None => greedy.choose(outputs, &observations, &mut self.actions)?,
        }
        Ok(actions::to_env_scale(&self.actions, &mut self.env_actions))
    }

    /// Says that this env's next observation starts a new episode.
    pub fn restart(&mut self, env: usize) {
        self.continues[env] = 0.0;
    }

    fn check(&self, observations: &Batch) -> Result<()> {
        let (expected, given) = (self.policy.observation_layout(), observations.layout());
        let (envs, rows) = (self.continues.len(), observations.rows());
        if rows != envs || envs == 0 || !(expected == given || expected.has_the_form_of(given)) {
            let (expected, given) = (expected.space(), given.space());
            return Err(Error::Other(format!(
                "the policy plays {envs} envs that observe {expected}, but was given {rows} of {given}"
            )));
        }
        (0..envs).try_for_each(|env| {
            let row = observations.row(env);
            let valid = given
                .check("observation", row)
                .and_then(|()| Mask::check_choice(row, self.policy.action_layout()));
            valid.map_err(|cause| Error::Other(format!("env {env}: {cause}")))
        })
    }
}

impl fmt::Debug for Player<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Player").field("policy", self.policy).finish_non_exhaustive()
    }
}
