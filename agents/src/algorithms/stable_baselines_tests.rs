//! One update of each agent against what tests/fixtures/record_stable_baselines.py recorded.

use std::collections::BTreeMap;

use serde::Deserialize;
use thorndike_engine::prelude::*;
use thorndike_envs::{Context, Env, EnvError, Outcome, Row, Space, VecEnv};

use crate::dqn::{Dqn, DqnAgent};
use crate::network::{LayerSpec, Relu, Tanh, mlp};
use crate::ppo::{Ppo, PpoAgent};
use crate::sac::{Networks, Sac, SacAgent, Temperature};
use crate::td3::{Td3, Td3Agent};
use crate::training::rollout::normalization;
use crate::*;

const ROWS: usize = 70;

#[derive(Deserialize)]
struct Recording {
    before: BTreeMap<String, Vec<f64>>,
    batch: BTreeMap<String, Vec<f64>>,
    after: BTreeMap<String, Vec<f64>>,
}

struct OnlySpaces(Space);

impl Env for OnlySpaces {
    fn observation_space(&self) -> Space {
        Space::array(&[3], -9.0, 9.0)
    }

    fn action_space(&self) -> Space {
        self.0.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[0.0f32; 3])
    }

    fn step(&mut self, _: Row<'_>, _: &mut Context<'_>) -> Result<Outcome, EnvError> {
        Err("it is never stepped".into())
    }
}

struct Case {
    recording: Recording,
    collector: Collector,
}

/// Each part of an agent, with what the recording calls it.
type Parts<'a> = Vec<(&'static str, &'a mut dyn TensorCollection)>;

impl Case {
    fn new<A>(
        name: &str,
        actions: Space,
        build: impl FnOnce(&mut Setup) -> Result<A, Error>,
    ) -> (Self, A) {
        let fixture = include_str!("../../tests/fixtures/stable_baselines.json");
        let recording = serde_json::from_str::<BTreeMap<String, Recording>>(fixture)
            .unwrap()
            .remove(name)
            .unwrap();
        let envs = VecEnv::builder(move || Ok::<_, EnvError>(OnlySpaces(actions.clone())))
            .start()
            .unwrap();
        let mut setup =
            Setup::new(&envs, 1, &TrainerSettings::new(1000), crate::budget::Budget::new(1 << 30))
                .unwrap();
        let agent = build(&mut setup).unwrap();
        (Self { recording, collector: setup.into_collector(envs).unwrap() }, agent)
    }

    fn each_parameter(parts: Parts<'_>, mut visit: impl FnMut(String, &mut AnyParameter)) {
        for (prefix, part) in parts {
            part.named_parameters_mut()
                .into_iter()
                .for_each(|named| visit(format!("{prefix}{}", named.name), named.parameter));
        }
    }

    fn load(&self, parts: Parts<'_>) {
        Self::each_parameter(parts, |name, parameter| {
            parameter.set_values(&self.recording.before[&name]).unwrap()
        });
    }

    fn assert_matches(&self, parts: Parts<'_>) {
        let (mut count, mut largest_step) = (0, 0f64);
        Self::each_parameter(parts, |name, parameter| {
            let (before, after) = (&self.recording.before[&name], &self.recording.after[&name]);
            for ((ours, theirs), before) in
                parameter.values().unwrap().iter().zip(after).zip(before)
            {
                assert!((ours - theirs).abs() < 1e-5, "{name}: {ours}, expected {theirs}");
                largest_step = largest_step.max((theirs - before).abs());
            }
            count += 1;
        });
        assert!(count == self.recording.after.len() && largest_step > 1e-2);
    }

    fn matrix_of(&self, values: &[f64]) -> Matrix {
        self.collector.device().tensor_from_slice(values, (ROWS, values.len() / ROWS))
    }

    fn matrix(&self, name: &str) -> Matrix {
        self.matrix_of(&self.recording.batch[name])
    }

    fn vector(&self, name: &str) -> Vector {
        self.matrix(name).reshape_like(&(ROWS,))
    }

    fn observations(&self, name: &str) -> Observations {
        let penalties = self
            .recording
            .batch
            .get("action_masks")
            .map(|legal| (self.matrix_of(legal) - 1.0) * 1e30);
        Observations { features: self.matrix(name), penalties }
    }

    fn actions(&self) -> Actions {
        let (entries, all) =
            (self.collector.action_layout().width::<u32>(), &self.recording.batch["actions"]);
        let column = |entry| {
            all[entry..].iter().step_by(entries).map(|&choice| choice as u32).collect::<Vec<_>>()
        };
        Actions {
            discrete: (0..entries)
                .map(|entry| self.collector.device().tensor_from_slice(&column(entry), (ROWS,)))
                .collect(),
            continuous: (entries == 0).then(|| self.matrix("actions")),
        }
    }

    fn sample(&self) -> ReplayBatch {
        let transitions = Transitions {
            observations: self.observations("observations"),
            actions: self.actions(),
            rewards: self.vector("rewards"),
            discounts: self.vector("discounts"),
            next_observations: self.observations("next_observations"),
        };
        ReplayBatch { transitions, weights: None }
    }
}

fn adam() -> OptimizerConfig {
    OptimizerConfig::Adam(AdamSettings { lr: 0.05.into(), eps: 0.1, ..Default::default() })
}

#[test]
fn dqn_and_quantile_dqn() {
    fn parts(agent: &mut DqnAgent) -> Parts<'_> {
        vec![("0.", &mut agent.online), ("1.", &mut agent.target)]
    }
    for (name, quantiles) in [("dqn", None), ("quantile_dqn", Some(4))] {
        let network = mlp(&[5], LayerSpec::new(Relu));
        let config = Dqn {
            network,
            optimizer: adam(),
            batch_size: ROWS,
            max_grad_norm: Some(0.3),
            quantiles,
            ..Dqn::default()
        };
        let (case, mut agent) =
            Case::new(name, Space::Discrete(3), |setup| DqnAgent::new(&config, setup));
        case.load(parts(&mut agent));
        agent.replay.whole = Some(case.sample());
        agent.update(&case.collector, &mut Metrics::default()).unwrap();
        case.assert_matches(parts(&mut agent));
    }
}

#[test]
fn sac() {
    fn parts(agent: &mut SacAgent) -> Parts<'_> {
        let SacAgent { networks: Networks { actor, critics, targets, .. }, alpha, .. } = agent;
        vec![("actor.", actor), ("critics.", critics), ("targets.", targets), ("log_alpha", alpha)]
    }
    let alpha = Temperature::Auto { initial: 0.5, target_entropy: None };
    let config = Sac {
        network: mlp(&[5], LayerSpec::new(Relu)),
        optimizer: adam(),
        batch_size: ROWS,
        alpha,
        ..Sac::default()
    };
    let (mut case, mut agent) =
        Case::new("sac", Space::array(&[2], -1.0, 1.0), |setup| SacAgent::new(&config, setup));
    case.load(parts(&mut agent));
    let [next_noise, noise] = ["next_noise", "actor_noise"].map(|name| case.matrix(name));
    let metrics = &mut Metrics::default();
    agent.replay.whole = Some(case.sample());
    agent.update_critics(&next_noise, &case.collector, metrics).unwrap();
    agent.update_actor(&noise, &mut case.collector, metrics).unwrap();
    agent.networks.targets.soft_update(&agent.networks.critics, 0.1).unwrap();
    case.assert_matches(parts(&mut agent));
}

#[test]
fn td3() {
    fn parts(agent: &mut Td3Agent) -> Parts<'_> {
        vec![
            ("actor.", &mut agent.online.actor),
            ("critics.", &mut agent.online.critics),
            ("target_actor.", &mut agent.target.actor),
            ("target_critics.", &mut agent.target.critics),
        ]
    }
    let config = Td3 {
        network: mlp(&[5], LayerSpec::new(Relu)),
        optimizer: adam(),
        batch_size: ROWS,
        target_noise: 0.6,
        target_noise_clip: 0.7,
        ..Td3::default()
    };
    let (case, mut agent) =
        Case::new("td3", Space::array(&[2], -1.0, 1.0), |setup| Td3Agent::new(&config, setup));
    case.load(parts(&mut agent));
    let metrics = &mut Metrics::default();
    agent.replay.whole = Some(case.sample());
    agent.update_critics(&case.matrix("next_noise"), &case.collector, metrics).unwrap();
    agent.update_actor(&case.collector, metrics).unwrap();
    agent.move_targets(0.1).unwrap();
    case.assert_matches(parts(&mut agent));
}

#[test]
fn ppo_with_discrete_continuous_and_masked_actions() {
    let config = Ppo {
        network: mlp(&[5], LayerSpec::new(Tanh)),
        optimizer: adam(),
        batch_size: ROWS,
        entropy_coef: 0.1.into(),
        value_clip: Some(0.3),
        ..Ppo::default()
    };
    for (name, actions) in [
        ("discrete_ppo", Space::Discrete(3)),
        ("continuous_ppo", Space::array(&[2], -1.0, 1.0)),
        ("masked_ppo", Space::MultiDiscrete(vec![3, 2])),
    ] {
        let (mut case, mut agent) = Case::new(name, actions, |setup| PpoAgent::new(&config, setup));
        case.load(vec![("", &mut agent.model)]);
        let advantages = case.recording.batch.get_mut("advantages").unwrap();
        let [mean, scale] = normalization(advantages);
        advantages.iter_mut().for_each(|advantage| *advantage = (*advantage - mean) * scale);
        let batch = Minibatch {
            observations: case.observations("observations"),
            actions: case.actions(),
            log_probabilities: case.vector("log_probs"),
            values: case.vector("values"),
            advantages: case.vector("advantages"),
            returns: case.vector("returns"),
            hidden: None,
        };
        let coefficients = agent.coefficients(&case.collector).unwrap();
        let objective = agent.objective(&coefficients);
        let losses = |branch, rows| objective.losses(branch, &batch, rows);
        let gradients =
            case.collector.device().branch_gradients(objective.cut(ROWS), losses).unwrap();
        assert_eq!(gradients.reports.len(), 2);
        agent.step(&gradients, ROWS, coefficients.progress, &mut Metrics::default()).unwrap();
        case.assert_matches(vec![("", &mut agent.model)]);
    }
}
