//! The built-in agents' source files, compiled here as another crate's would be. Their `crate::`
//! paths lead to this crate's root, which holds only the public names of `thorndike_agents`.
#![allow(dead_code, unused_imports, reason = "they export more than this test uses")]

#[path = "../../src/algorithms/dqn/mod.rs"]
mod dqn;
#[path = "../../src/algorithms/ppo/mod.rs"]
mod ppo;
#[path = "../../src/algorithms/pqn/mod.rs"]
mod pqn;
#[path = "../../src/algorithms/sac/mod.rs"]
mod sac;
#[path = "../../src/algorithms/td3/mod.rs"]
mod td3;

use serde_json::json;
use thorndike_agents::{self as built_in, AgentConfig, Settings};
use thorndike_envs::native::{CartPole, Pendulum};
use thorndike_envs::{EnvConfig, VecEnv};

use crate::probes::{settings, trained};

fn assert_same_weights<Copied: AgentConfig + Settings, BuiltIn: AgentConfig + Settings>(
    env: impl EnvConfig,
    config: serde_json::Value,
) {
    let envs = VecEnv::builder(move || env.build()).num_envs(2);
    let [copied, own]: [&dyn AgentConfig; 2] = [
        &serde_json::from_value::<Copied>(config.clone()).unwrap(),
        &serde_json::from_value::<BuiltIn>(config).unwrap(),
    ];
    let [copied, own] = [copied, own].map(|agent| trained(&envs, agent, &settings(128)));
    assert!(own.updates() > 5);
    assert!(copied.policy().unwrap().arrays().unwrap() == own.policy().unwrap().arrays().unwrap());
}

#[test]
fn the_built_in_agents_use_only_public_parts() {
    let off_policy = json!({"learning_starts": 100, "batch_size": 8});
    assert_same_weights::<dqn::Dqn, built_in::dqn::Dqn>(CartPole::default(), off_policy.clone());
    assert_same_weights::<sac::Sac, built_in::sac::Sac>(Pendulum::default(), off_policy.clone());
    assert_same_weights::<td3::Td3, built_in::td3::Td3>(Pendulum::default(), off_policy);
    assert_same_weights::<pqn::Pqn, built_in::pqn::Pqn>(CartPole::default(), json!({}));
    let on_policy = json!({"rollout_steps": 32});
    assert_same_weights::<ppo::Ppo, built_in::ppo::Ppo>(Pendulum::default(), on_policy);
}
