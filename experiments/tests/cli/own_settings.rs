//! An agent whose settings use serde's less plain forms can be read, edited and resumed.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use thorndike::agents::{self, Agent, AgentConfig, Named, Setup, ppo::Ppo};
use thorndike::{Experiment, Registry, RunOptions, Trained, Which, train};

use crate::sandbox::Sandbox;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Tagged {
    #[serde(flatten)]
    ppo: Ppo,
    tags: HashSet<String>,
    weights: Option<HashMap<u8, HashSet<u8>>>,
}

impl AgentConfig for Tagged {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, agents::Error> {
        self.ppo.build(setup)
    }
}

fn registry() -> Registry {
    Registry::standard().agent::<Tagged>()
}

fn parse(agent: &str) -> Result<Experiment, thorndike::Error> {
    let text = format!("(env: CartPole, steps: 64, evaluation: (episodes: 1), agent: {agent})");
    Experiment::parse(&text, &registry())
}

const FIELDS: &str = r#"rollout_steps: 32, batch_size: 16, target_kl: 0.5, tags: ["b", "a"],
    network: [Linear(4), Relu, BatchNorm(), Residual([Tanh])],
    optimizer: Sgd(lr: Linear(start: 0.1, end: 0, steps: 100))"#;

#[test]
fn flattened_settings_and_hash_sets_are_written_alike_each_time_and_resume() {
    let tagged = |steps| {
        let mut experiment = parse(&format!("Tagged({FIELDS})")).unwrap();
        let mut agent = Tagged::default();
        (agent.ppo.rollout_steps, agent.ppo.batch_size) = (32, 16);
        agent.tags = (0..20).map(|tag| tag.to_string()).collect();
        agent.weights = Some((0..9).map(|key| (key, (0..key).collect())).collect());
        (experiment.agent, experiment.steps) = (Named::new(agent), steps);
        experiment
    };
    let sandbox = Sandbox::with("");
    let options = RunOptions::default().out(sandbox.path("out")).quiet(true).registry(&registry());
    train(&tagged(64), &options).unwrap();
    assert_eq!(train(&tagged(128), &options.resume(true)).unwrap().steps, 128);
    let opened = Trained::open(sandbox.path("out"), Which::Last, &registry()).unwrap();
    assert_eq!(opened.experiment.to_ron().unwrap(), tagged(128).to_ron().unwrap());
}

#[test]
fn flattened_settings_are_written_as_any_fields_and_mean_the_same() {
    let text = parse(&format!("Tagged({FIELDS})")).unwrap().to_ron().unwrap();
    assert_eq!(Experiment::parse(&text, &registry()).unwrap().to_ron().unwrap(), text);
    for written in [
        "[Linear(4), Relu, BatchNorm(momentum: 0.1), Residual([Tanh])]",
        "Sgd(lr: Linear(start: 0.1, end: 0.0, steps: 100)",
        r#""tags": ["a", "b"]"#,
        r#""target_kl": 0.5"#,
    ] {
        assert!(text.contains(written), "{text}");
    }
    parse("Tagged").unwrap();
}

#[test]
fn a_misspelt_field_among_flattened_settings_is_refused_at_its_place() {
    for (agent, expected) in [
        ("Tagged(gama: 0.9)", "1:69: agent.gama: unknown field `gama`"),
        ("Tagged(optimizer: Adam(rate: 1))", "agent.optimizer.rate: unknown field `rate`"),
        (r#"Tagged({"gama": 0.9})"#, "unknown field `gama`"),
        ("Tagged(network: [Rleu])", "unknown name `Rleu`"),
    ] {
        let error = parse(agent).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_path_reaches_into_flattened_settings() {
    let mut edited = parse("Tagged(optimizer: Sgd(momentum: 0.5))").unwrap();
    for (path, value) in [("agent.optimizer.lr", "0.25"), ("agent.gamma", "0.75")] {
        edited.set(path, value, &registry()).unwrap();
    }
    let expected = parse("Tagged(gamma: 0.75, optimizer: Sgd(lr: 0.25, momentum: 0.5))").unwrap();
    assert_eq!(edited.to_ron().unwrap(), expected.to_ron().unwrap());
    for path in ["agent.gama", "agent.optimizer.rate"] {
        assert!(edited.set(path, "0.5", &registry()).is_err(), "{path}");
    }
}
