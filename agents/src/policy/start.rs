//! Starting a run from an earlier policy. Its weights mean something only in the place that they
//! were trained for, so everything around them is compared first.

use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, SettingError, Space, VecEnv};

use super::Policy;
use super::stored::{KEPT, Unclaimed, arrays_of};
use crate::error::Result;
use crate::network::{CHANNELS_SETTING, Network};
use crate::{Greedy, Normalize};

#[derive(Clone, Debug)]
pub(crate) struct Start {
    policy: Policy,
    /// Why no network has the policy's weights, until one has.
    problem: Option<String>,
    /// The boxes whose channels are on another axis in the env than in the policy.
    reordered: Vec<Reordered>,
}

#[derive(Clone, Debug)]
struct Reordered {
    name: String,
    axes: usize,
    was_last: bool,
}

impl Reordered {
    fn between(old: &Layout, new: &Layout) -> Vec<Self> {
        let pairs = old.leaves().iter().zip(new.leaves());
        let boxes = pairs.filter_map(|(old, new)| match (&old.space, &new.space) {
            (Space::Box(was), Space::Box(is)) if was.channels_last != is.channels_last => {
                let (name, axes) = (old.name.clone(), was.shape.len());
                Some(Self { name, axes, was_last: was.channels_last })
            }
            _ => None,
        });
        boxes.collect()
    }

    fn describe(&self) -> String {
        let part = match &*self.name {
            "" => "the observation".into(),
            name => format!("`{name}`"),
        };
        let [old, new] = if self.was_last { ["last", "first"] } else { ["first", "last"] };
        format!("it reads {part} with its channels {old}, and the env has them {new}")
    }
}

fn refusal(problem: String) -> crate::Error {
    SettingError::new("start_from", problem).into()
}

impl Start {
    pub fn new(
        policy: &Policy,
        envs: &VecEnv,
        frame_stack: usize,
        wanted: Normalize,
    ) -> Result<Self> {
        for (what, old, new) in [
            ("observations", policy.training_observation_layout(), envs.observation_layout()),
            ("actions", policy.action_layout(), envs.action_layout()),
        ] {
            if !old.has_the_form_of(new) {
                return Err(refusal(format!(
                    "its {what} are {}, and the env's are {}",
                    old.space(),
                    new.space()
                )));
            }
        }
        let (depth, normalize) = (policy.encoder.depth(), policy.normalize());
        if depth != frame_stack {
            return Err(refusal(format!("it needs `frame_stack: {depth}`")));
        }
        if normalize != wanted {
            let (observations, rewards) = (normalize.observations, normalize.rewards);
            return Err(refusal(format!(
                "it needs `normalize: (observations: {observations}, rewards: {rewards})`"
            )));
        }
        Ok(Self {
            policy: policy.clone(),
            problem: Some("this agent cannot start from a policy".into()),
            reordered: Reordered::between(
                policy.training_observation_layout(),
                envs.observation_layout(),
            ),
        })
    }

    /// A failure is kept for [`Self::check_taken_by`], since it is no fault of the agent's settings.
    pub fn give_weights(&mut self, network: &mut Network) {
        let old = &self.policy.network;
        let order = (!old.reads_grids_like(network)).then(|| {
            let parts: Vec<_> = self.reordered.iter().map(Reordered::describe).collect();
            format!("{}; set {CHANNELS_SETTING}", parts.join("; "))
        });
        self.problem = old.spec().difference(network.spec()).or(order).or_else(|| {
            let arrays = arrays_of("", old, Precision::F64);
            arrays
                .and_then(|arrays| Unclaimed(arrays).fill("", network))
                .err()
                .map(|error| error.to_string())
        });
    }

    /// Returns whether the policy kept a part of this name and form.
    pub fn give_kept(&self, name: &str, part: &mut dyn TensorCollection) -> bool {
        let Ok(arrays) = self.policy.kept_part(name) else { return false };
        // A convolution's weight has one more axis than a box whose channels it reads.
        let reads = |it: &Reordered| {
            it.axes > 1 && arrays.0.iter().any(|array| array.dims.len() == it.axes + 1)
        };
        !self.reordered.iter().any(reads) && arrays.fill(&format!("{KEPT}{name}"), part).is_ok()
    }

    /// `first` is the new agent's policy, before any training.
    pub fn check_taken_by(self, first: &Policy) -> Result<()> {
        let describe = |greedy| match greedy {
            Greedy::Mode => "logits or means".to_owned(),
            Greedy::Squashed => "a squashed Gaussian".to_owned(),
            Greedy::Values(1) => "action values".to_owned(),
            Greedy::Values(count) => format!("{count} `quantiles` of action values"),
        };
        let (old, new) = (self.policy.greedy, first.greedy);
        let meaning = (old != new).then(|| {
            format!("its outputs are {}, and the agent's are {}", describe(old), describe(new))
        });
        let is_seen_alike =
            self.policy.observation_layout().has_the_form_of(first.observation_layout());
        let critic_only = self.policy.encoder.critic_only();
        let parts = (!is_seen_alike).then(|| format!("it needs `critic_only: {critic_only:?}`"));
        meaning.or(parts).or(self.problem).map_or(Ok(()), |problem| Err(refusal(problem)))
    }
}
