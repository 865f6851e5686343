//! What a run of version 0.1.0 knows that its policy files do not.

use thorndike_agents::network::NetworkSpec;
use thorndike_agents::{Output, Policy, Registry, ppo::Ppo};

use crate::file::Document;

/// Those files have the weights of PPO's critic, and only the experiment has its layers. If the two
/// do not fit, the policy stays without a value.
pub(super) fn with_value(policy: Policy, experiment: &Document, registry: &Registry) -> Policy {
    let agent = experiment.part("agent").filter(|_| !policy.outputs().contains(&Output::Value));
    let Some(Ok(ppo)) = agent.map(|agent| agent.read::<Ppo>(registry)) else { return policy };
    let critic = NetworkSpec::new(ppo.critic_network.as_ref().unwrap_or(&ppo.network), 1);
    let completed = match ppo.shared {
        true => policy.clone().with_value_head(),
        false => policy.clone().with_kept_critic("critic", &critic.may_remember()),
    };
    completed.unwrap_or(policy)
}
