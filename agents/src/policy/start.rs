//! Starting a run from an earlier policy. Its weights mean something only in the place that they
//! were trained for, so everything around them is compared first.

use thorndike_engine::prelude::*;
use thorndike_envs::{SettingError, VecEnv};

use super::Policy;
use super::stored::{KEPT, Unclaimed, arrays_of};
use crate::error::Result;
use crate::network::Network;
use crate::{Greedy, TrainerSettings};

#[derive(Clone, Debug)]
pub(crate) struct Start {
    policy: Policy,
    /// Why no network has the policy's weights, until one has.
    problem: Option<String>,
}

fn refusal(problem: String) -> crate::Error {
    SettingError::new("start_from", problem).into()
}

impl Start {
    pub fn new(policy: &Policy, envs: &VecEnv, settings: &TrainerSettings) -> Result<Self> {
        for (what, old, new) in [
            ("observations", policy.observation_layout(), envs.observation_layout()),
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
        if depth != settings.frame_stack {
            return Err(refusal(format!("it needs `frame_stack: {depth}`")));
        }
        if normalize != settings.normalize {
            let (observations, rewards) = (normalize.observations, normalize.rewards);
            return Err(refusal(format!(
                "it needs `normalize: (observations: {observations}, rewards: {rewards})`"
            )));
        }
        Ok(Self {
            policy: policy.clone(),
            problem: Some("this agent cannot start from a policy".into()),
        })
    }

    /// A failure is kept for [`Self::check_taken_by`], since it is no fault of the agent's settings.
    pub fn give_weights(&mut self, network: &mut Network) {
        let old = &self.policy.network;
        self.problem = old.spec().difference(network.spec()).or_else(|| {
            let arrays = arrays_of("", old, Precision::F64);
            arrays
                .and_then(|arrays| Unclaimed(arrays).fill("", network))
                .err()
                .map(|error| error.to_string())
        });
    }

    /// Returns whether the policy kept a part of this name and form.
    pub fn give_kept(&self, name: &str, part: &mut dyn TensorCollection) -> bool {
        let prefix = format!("{KEPT}{name}");
        let belongs = |name: &str| {
            name.strip_prefix(&prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let arrays =
            self.policy.kept.iter().filter(|array| belongs(&array.name)).cloned().collect();
        Unclaimed(arrays).fill(&prefix, part).is_ok()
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
        meaning.or(self.problem).map_or(Ok(()), |problem| Err(refusal(problem)))
    }
}
