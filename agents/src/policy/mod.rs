//! Everything between a raw observation and a legal action.

mod distribution;
mod evaluate;
mod export;
mod file;
mod limits;
mod opponents;
mod outputs;
mod player;
mod sampler;
mod sampling;
mod squashed;
mod start;
mod stored;

#[doc(hidden)]
pub use crate::registry::to_ron;
pub use distribution::{Distribution, Likelihood};
pub use evaluate::{EvaluationProgress, Scores, evaluate, evaluate_player, evaluate_while};
pub use export::OnnxOptions;
#[doc(hidden)]
pub use file::PolicyFile;
pub(crate) use opponents::Frozen;
pub use opponents::PolicyOpponents;
pub use outputs::Output;
pub use player::{Player, PlayerState};
pub use sampler::Sampler;
pub use squashed::SquashedGaussian;
pub(crate) use start::Start;
pub use stored::{PolicySpec, StoredArray};

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, SettingError};

use crate::error::{Error, Result};
use crate::experience::{Encoder, Moments};
use crate::network::Network;
use crate::{Collector, Greedy};
use outputs::StateValue;

const STEPS: &str = "training.steps";
const PARAMETERS: &str = "training.parameters.";

/// A trained policy: frame stacking, normalisation, the network with its hidden state, masks and
/// the scaling of actions. It is a snapshot, which neither further training nor playing changes.
#[derive(Clone, Debug)]
pub struct Policy {
    device: AnyDevice,
    pub(crate) encoder: Encoder,
    /// Acting has no use for these, but fine-tuning does.
    pub(crate) return_moments: Option<Moments>,
    /// Likewise: other parts that the agent trained, such as its critics.
    kept: Vec<StoredArray>,
    network: Network,
    value: Option<StateValue>,
    pub(crate) greedy: Greedy,
    action_layout: Arc<Layout>,
}

impl Policy {
    /// The policy that acts on `network`'s outputs as `greedy` says, in evaluation mode and
    /// with its noise off.
    /// It fails if a weight is not finite, so a broken policy is never evaluated or saved.
    pub fn new(collector: &Collector, network: &Network, greedy: Greedy) -> Result<Self> {
        if !collector.encoder.critic_only().is_empty() && !network.skips_critic_only() {
            let problem = "the policy would read those parts: this agent does not build its \
                           network with `Setup::policy_network`";
            return Err(SettingError::new("critic_only", problem).into());
        }
        let policy = Self {
            device: collector.device.clone(),
            encoder: collector.encoder.clone(),
            return_moments: collector.reward_scale.as_ref().map(|scale| scale.moments.clone()),
            kept: Vec::new(),
            network: for_inference(network)?,
            value: None,
            greedy,
            action_layout: collector.action_layout().clone(),
        };
        check_finite(&policy.arrays()?)?;
        Ok(policy)
    }

    /// Stores another trained part with the policy, for [`Setup::restore`](crate::Setup::restore)
    /// to give back when a run starts from it.
    pub fn keeping(mut self, name: &str, part: &dyn TensorCollection) -> Result<Self> {
        let arrays =
            stored::arrays_of(&format!("{}{name}", stored::KEPT), part, self.device.precision())?;
        check_finite(&arrays)?;
        self.kept.extend(arrays);
        Ok(self)
    }

    /// The env steps that it was trained for. They are kept only if the run has env parameters,
    /// so that it can be scored with the values that it had reached.
    pub fn steps(&self) -> Option<u64> {
        let kept = self.kept.iter().find(|array| array.name == STEPS)?;
        kept.values.first().map(|&steps| steps as u64)
    }

    pub(crate) fn keep_steps(&mut self, steps: u64) {
        self.kept.push(StoredArray::new(STEPS.into(), Precision::F64, vec![1], vec![steps as f64]));
    }

    /// Stores the value that an env parameter had when this snapshot was taken.
    #[must_use]
    pub fn with_env_parameter(mut self, name: &str, value: f64) -> Self {
        let name = format!("{PARAMETERS}{name}");
        self.kept.retain(|array| array.name != name);
        self.kept.push(StoredArray::new(name, Precision::F64, vec![1], vec![value]));
        self
    }

    /// The env parameters that [`Self::with_env_parameter`] stored.
    pub fn env_parameters(&self) -> impl Iterator<Item = (&str, f64)> {
        let kept = self.kept.iter();
        kept.filter_map(|it| Some((it.name.strip_prefix(PARAMETERS)?, *it.values.first()?)))
    }

    /// One env's observations, without the parts that only critics see.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.encoder.policy_layout()
    }

    /// One env's observations as they were in training, with the parts that only critics see.
    pub fn training_observation_layout(&self) -> &Arc<Layout> {
        self.encoder.layout()
    }

    /// Whether it can play on such observations: those with or without the parts that only critics
    /// see, whatever their limits.
    pub fn accepts(&self, observations: &Layout) -> bool {
        let layouts = [self.observation_layout(), self.training_observation_layout()];
        layouts.iter().any(|layout| layout.has_the_form_of(observations))
    }

    /// One env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        &self.action_layout
    }

    /// The network, whose parameters can be walked.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Starts playing in `envs` envs at once, each at the start of an episode.
    pub fn player(&self, envs: usize) -> Player<'_> {
        Player::borrowing(self, envs)
    }

    /// [`Self::player`] that owns the policy, and so can be stored or sent to another thread.
    pub fn into_player(self, envs: usize) -> Player<'static> {
        Player::new(self, envs)
    }
}

fn for_inference(network: &Network) -> Result<Network> {
    let mut network = network.clone();
    network.set_noise(None)?;
    network.set_training(false);
    Ok(network)
}

fn check_finite(arrays: &[StoredArray]) -> Result<()> {
    for StoredArray { name, values, .. } in arrays {
        if let Some(&value) = values.iter().find(|value| !value.is_finite()) {
            return Err(Error::Diverged { what: format!("an entry of `{name}`"), value });
        }
    }
    Ok(())
}
