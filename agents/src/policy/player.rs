//! A policy in play.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Mask, Rng};

use super::sampling::Sampler;
use super::{Output, Policy};
use crate::Matrix;
use crate::error::{Error, Result};
use crate::experience::actions;
use crate::experience::{Frames, ObservationUpload};
use crate::network::{Memory, Network, Unrolled};

/// A [`Policy`] in play, with the recent frames and the hidden state of each env's episode.
///
/// [`Policy::player`] borrows the policy. [`Player::new`] owns it, or shares it with other players.
pub struct Player<'a> {
    policy: Held<'a>,
    episodes: Episodes,
}

enum Held<'a> {
    Borrowed(&'a Policy),
    Shared(Arc<Policy>),
}

impl Deref for Held<'_> {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        match self {
            Self::Borrowed(policy) => policy,
            Self::Shared(policy) => policy,
        }
    }
}

/// All that changes in play.
struct Episodes {
    frames: Frames,
    /// The hidden states of the policy's network and of its critic.
    hidden_states: [Option<Matrix>; 2],
    /// 0 for each env whose next observation starts an episode, and 1 for the others.
    continues: Vec<f64>,
    /// Room for observations that come without the parts that only critics see.
    widened: Option<Batch>,
    upload: ObservationUpload,
    actions: Batch,
    env_actions: Batch,
    sampler: Option<Sampler>,
    /// Those that are wanted, with their values at the last step.
    outputs: Vec<(Output, Vec<f64>)>,
}

/// A [`Player`]'s recent frames and hidden states, from which play can go on any number of times.
#[derive(Clone)]
pub struct PlayerState {
    frames: Frames,
    hidden_states: [Option<Matrix>; 2],
    continues: Vec<f64>,
}

impl Player<'static> {
    /// Starts playing a `Policy` or an `Arc<Policy>` in `envs` envs at once, each at the start of
    /// an episode.
    pub fn new(policy: impl Into<Arc<Policy>>, envs: usize) -> Self {
        Self::of(Held::Shared(policy.into()), envs)
    }
}

impl<'a> Player<'a> {
    pub(super) fn borrowing(policy: &'a Policy, envs: usize) -> Self {
        Self::of(Held::Borrowed(policy), envs)
    }

    fn of(policy: Held<'a>, envs: usize) -> Self {
        let actions = Batch::zeros(policy.action_layout(), envs);
        let episodes = Episodes {
            frames: Frames::new(policy.encoder.layout(), envs, 1, policy.encoder.depth()),
            hidden_states: [None, None],
            continues: vec![0.0; envs],
            widened: None,
            upload: ObservationUpload::default(),
            env_actions: actions.clone(),
            actions,
            sampler: None,
            outputs: Vec::new(),
        };
        Self { policy, episodes }
    }

    /// Draws its actions from the policy's distribution, as in training. It fails for a policy
    /// that has none, such as DQN's.
    #[doc(alias = "stochastic")]
    pub fn sampling(mut self, rng: Rng) -> Result<Self> {
        self.episodes.sampler = Some(Sampler::new(&self.policy, rng)?);
        Ok(self)
    }

    /// Has each step also compute these, for [`Self::output`]. One that the policy does not have is
    /// refused by name. Every env starts a new episode, since a recurrent critic has seen none of it.
    pub fn with_outputs(mut self, outputs: &[Output]) -> Result<Self> {
        for &output in outputs {
            self.policy.check_output(output)?;
            if !self.episodes.wants(output) {
                self.episodes.outputs.push((output, Vec::new()));
            }
        }
        self.episodes.continues.fill(0.0);
        Ok(self)
    }

    /// The policy that it plays.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The action for each env's raw observation, ready for the env's `step`. The parts that only
    /// critics see may be left out, unless [`Output::Value`] is wanted.
    #[doc(alias = "predict")]
    pub fn act(&mut self, observations: &Batch) -> Result<&Batch> {
        let (policy, episodes) = (&*self.policy, &mut self.episodes);
        policy.device.catching_gpu_errors(move || episodes.step(policy, observations))?
    }

    /// An output for the observations of the last [`Self::act`], env after env. It must have been
    /// asked for with [`Self::with_outputs`].
    pub fn output(&self, output: Output) -> Result<&[f64]> {
        self.policy.check_output(output)?;
        let problem = match self.episodes.outputs.iter().find(|wanted| wanted.0 == output) {
            Some((_, values)) if !values.is_empty() => return Ok(values),
            Some(_) => "the player has not acted yet",
            None => "it was not asked for with `with_outputs`",
        };
        Err(Error::Other(format!("there is no `{output}`: {problem}")))
    }

    /// Where its episodes stand.
    pub fn state(&self) -> PlayerState {
        let Episodes { frames, hidden_states, continues, .. } = &self.episodes;
        PlayerState {
            frames: frames.clone(),
            hidden_states: hidden_states.clone(),
            continues: continues.clone(),
        }
    }

    /// Goes on from the [`Self::state`] of a player with as many envs, and a policy of this form.
    pub fn set_state(&mut self, state: &PlayerState) -> Result<()> {
        let (own, PlayerState { frames, hidden_states, continues }) =
            (&mut self.episodes, state.clone());
        let (envs, given) = (own.continues.len(), continues.len());
        if envs != given {
            return Err(Error::Other(format!("the state is that of {given} envs, not of {envs}")));
        }
        let layouts = [&own.frames, &frames].map(|frames| frames.observations().layout());
        if own.frames.rows() != frames.rows() || layouts[0] != layouts[1] {
            return Err(Error::Other("the state is that of other observations".into()));
        }
        (own.frames, own.hidden_states, own.continues) = (frames, hidden_states, continues);
        Ok(())
    }

    /// Says that this env's next observation starts a new episode.
    pub fn restart(&mut self, env: usize) {
        self.episodes.continues[env] = 0.0;
    }
}

impl Episodes {
    fn wants(&self, output: Output) -> bool {
        self.outputs.iter().any(|wanted| wanted.0 == output)
    }

    fn step(&mut self, policy: &Policy, observations: &Batch) -> Result<&Batch> {
        let Policy { device, encoder, network, greedy, .. } = policy;
        self.push(policy, observations)?;
        let observations = self.upload.send_newest(&self.frames, encoder, device)?;
        let critic = policy.critic().filter(|_| self.wants(Output::Value));
        let [hidden_state, critic_state] = &mut self.hidden_states;
        let run = |network: &Network, hidden_state: &mut Option<Matrix>| {
            let features = observations.features.clone();
            let (envs, len) = (self.continues.len(), network.memory_len());
            if len == 0 {
                return network.try_forward(features);
            }
            let start =
                hidden_state.take().map_or_else(|| device.try_zeros_like(&(envs, len)), Ok)?;
            let continues = device.try_tensor_from_slice(&self.continues, (envs,))?;
            let Unrolled { outputs, memory } =
                network.forward_sequences(features, &Memory::new(start, Some(continues)))?;
            *hidden_state = Some(memory);
            Ok(outputs)
        };
        let outputs = run(network, hidden_state)?;
        let values = critic.map(|critic| run(critic, critic_state)).transpose()?;
        self.continues.fill(1.0);
        for (output, numbers) in &mut self.outputs {
            let source = values.as_ref().filter(|_| *output == Output::Value).unwrap_or(&outputs);
            *numbers = policy.read_output(*output, source, &observations)?.try_as_vec()?;
        }
        match &mut self.sampler {
            Some(sampler) => sampler.draw(&outputs, &observations, &mut self.actions, device)?,
            None => greedy.choose(outputs, &observations, &mut self.actions)?,
        }
        Ok(actions::to_env_scale(&self.actions, &mut self.env_actions))
    }

    /// Checks the observations, and makes them the newest frames.
    fn push(&mut self, policy: &Policy, observations: &Batch) -> Result<()> {
        let (whole, given) = (policy.encoder.layout(), observations.layout());
        let (envs, rows) = (self.continues.len(), observations.rows());
        let is_whole = whole == given || whole.has_the_form_of(given);
        if rows != envs || envs == 0 || !(is_whole || policy.accepts(given)) {
            let (expected, given) = (policy.observation_layout().space(), given.space());
            return Err(Error::Other(format!(
                "the policy plays {envs} envs that observe {expected}, but was given {rows} of {given}"
            )));
        }
        for env in 0..envs {
            let row = observations.row(env);
            let valid = given
                .check("observation", row)
                .and_then(|()| Mask::check_choice(row, policy.action_layout()));
            valid.map_err(|cause| Error::Other(format!("env {env}: {cause}")))?;
        }
        let observations = if is_whole {
            observations
        } else {
            if self.wants(Output::Value) {
                policy.check_value_without_critic_only("which these observations lack")?;
            }
            let widened = self.widened.get_or_insert_with(|| Batch::zeros(whole, envs));
            policy.encoder.widen(observations, widened);
            widened
        };
        self.frames.push(observations, |env| self.continues[env] == 0.0);
        Ok(())
    }
}

impl fmt::Debug for PlayerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlayerState").field("envs", &self.continues.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Player<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Player").field("policy", self.policy()).finish_non_exhaustive()
    }
}
