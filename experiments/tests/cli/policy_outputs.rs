//! What `thorndike export` adds or refuses, and policies that are read from bytes.

use std::path::Path;

use thorndike::agents::{Output, Policy};
use thorndike::engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike::envs::Batch;
use thorndike::{
    Experiment, Registry, RunOptions, Trained, Which, load_policy, save_policy, train,
};

use crate::onnx_cases::Mixed;
use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC, Sandbox};

fn has_port(run: &Sandbox, name: &str) -> bool {
    let model = std::fs::read(run.path("p.onnx")).unwrap();
    let field = [&[0x0a, name.len() as u8], name.as_bytes()].concat();
    model.windows(field.len()).any(|window| window == field)
}

#[test]
fn an_output_is_exported_or_refused_by_name() {
    let export = |run: &Sandbox, outputs| {
        run.thorndike(&["export", "out", "--onnx", "p.onnx", "--outputs", outputs])
    };
    let dqn = Sandbox::with(SHORT).train(&[]);
    export(&dqn, "q_values,probabilities")
        .assert_refused("has no `probabilities`: it acts on action values; it has `q_values`");
    export(&dqn, "value").assert_refused("has no `value`");
    export(&dqn, "logits").assert_refused("unknown output `logits`; allowed: `probabilities`");
    dqn.thorndike(&["export", "out", "--onnx", "p.onnx", "--sample"])
        .assert_refused("has no distribution");
    assert!(!dqn.path("p.onnx").exists());
    export(&dqn, "q_values,q_values").assert_success();
    assert!(has_port(&dqn, "q_values") && has_port(&dqn, "action"));

    let ppo = Sandbox::with(SHORT_PPO).train(&[]);
    export(&ppo, "probabilities").assert_refused("its actions are continuous; it has `value`");
    export(&ppo, "q_values").assert_refused("has no `q_values`");
    export(&ppo, "value").assert_success();
    assert!(has_port(&ppo, "value") && !has_port(&ppo, "q_values"));

    export(&Sandbox::with(SHORT_SAC).train(&[]), "value").assert_refused("it gives only actions");
}

#[test]
fn a_run_on_an_env_that_the_command_does_not_know_is_exported() {
    let (run, registry) = (Sandbox::with(""), Registry::standard().env::<Mixed>());
    let text = "(env: Mixed(false), steps: 8, evaluation: (episodes: 1),
                 agent: Ppo(rollout_steps: 8, batch_size: 8))";
    let options = RunOptions::default().out(run.path("out")).quiet(true).registry(&registry);
    train(&Experiment::parse(text, &registry).unwrap(), &options).unwrap();
    run.thorndike(&["eval", "out"]).assert_refused("unknown name `Mixed`");
    run.thorndike(&["export", "out", "--onnx", "p.onnx"]).assert_success();
    let policy = load_policy(run.path("out/policy.safetensors"), &registry).unwrap();
    assert!(std::fs::read(run.path("p.onnx")).unwrap() == policy.to_onnx().unwrap());
}

#[test]
fn released_policies_are_read_from_bytes_and_give_what_they_hold() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1");
    for agent in ["dqn", "ppo", "sac"] {
        let path = samples.join(agent).join("policy.safetensors");
        let bytes = std::fs::read(&path).unwrap();
        let policy = Policy::from_bytes(&bytes, &Registry::standard_layers()).unwrap();
        let loaded = load_policy(&path, &Registry::standard()).unwrap();
        assert!(policy.to_bytes().unwrap() == loaded.to_bytes().unwrap(), "{agent}");
        assert_eq!(policy.outputs().contains(&Output::QValues), agent == "dqn");
        let refusal = policy.player(1).with_outputs(&[Output::Value]).unwrap_err().to_string();
        assert_eq!(refusal.contains("version 0.1.0"), agent == "ppo", "{refusal}");
    }
}

#[test]
fn a_released_run_gives_the_value_whose_layers_only_its_experiment_has() {
    let run = Sandbox::with(SHORT_PPO).train(&["agent.critic_network=[Linear(3), Gelu, Gru(2)]"]);
    let value = |run: &Path| {
        let policy = Trained::open(run, Which::Last, &Registry::standard()).unwrap().policy;
        let mut observation = Batch::zeros(policy.observation_layout(), 1);
        observation.values_mut().fill(0.5f32);
        observation.values_mut().fill(1u8);
        let mut player = policy.into_player(1).with_outputs(&[Output::Value]).unwrap();
        player.act(&observation).unwrap();
        player.output(Output::Value).unwrap()[0]
    };
    let expected = value(&run.path("out"));

    let path = run.path("out/policy.safetensors");
    let policy = load_policy(&path, &Registry::standard()).unwrap();
    let mut spec = serde_json::to_value(policy.spec()).unwrap();
    spec.as_object_mut().unwrap().remove("value").unwrap();
    let (spec, arrays) = (serde_json::from_value(spec).unwrap(), policy.arrays().unwrap());
    let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
    let older = Policy::restore(spec, arrays, &device).unwrap();
    assert_eq!(older.outputs(), []);
    save_policy(&older, &path).unwrap();
    assert!(value(&run.path("out")) == expected && expected != 0.0);

    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1/ppo");
    let arguments = ["export", sample.to_str().unwrap(), "--onnx", "p.onnx", "--outputs", "value"];
    run.thorndike(&arguments).assert_success();
    assert!(has_port(&run, "value") && value(&sample) != 0.0);
}
