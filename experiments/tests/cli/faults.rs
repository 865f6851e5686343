//! A fault ends the run with one message, a summary that says so, and the last checkpoint.

use serde::{Deserialize, Serialize};
use thorndike::envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Rng, Row, SettingError, Space, State, StateError,
};
use thorndike::{Experiment, Registry, RunOptions, Status, Summary, train};

use crate::sandbox::{SHORT, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Trouble {
    Panic,
    Error,
    Hang,
    Reward,
    Observation,
    /// It has no `state` to speak of.
    Forgetful,
}

/// Env 2 of a run of seed 0 meets its trouble at its step 100.
#[derive(Serialize, Deserialize)]
struct Troubled(Trouble);

struct TroubledEnv {
    trouble: Trouble,
    is_chosen: bool,
    steps: u64,
}

impl EnvConfig for Troubled {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(TroubledEnv { trouble: self.0, is_chosen: false, steps: 0 }))
    }
}

impl Env for TroubledEnv {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[1e9])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.is_chosen |= context.rng().bits() == Rng::stream(0, "env", 2).bits();
        context.observe(&[0.0f32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.steps += 1;
        let (mut observation, mut reward) = (1.0f32, 1.0);
        match Some(self.trouble).filter(|_| self.is_chosen && self.steps == 100) {
            Some(Trouble::Panic) => panic!("the pole is on fire"),
            Some(Trouble::Error) => return Err("the robot is unplugged".into()),
            Some(Trouble::Hang) => loop {
                std::thread::park();
            },
            Some(Trouble::Reward) => reward = f64::NAN,
            Some(Trouble::Observation) => observation = f32::INFINITY,
            _ => {}
        }
        context.observe(&[observation])?;
        Ok(Outcome::new(reward).terminate_if(self.steps.is_multiple_of(30)))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        if self.trouble == Trouble::Forgetful {
            state.lose("it forgets");
            return Ok(());
        }
        state.value("is_chosen", &mut self.is_chosen)?;
        state.value("steps", &mut self.steps)
    }
}

fn run(sandbox: &Sandbox, trouble: Trouble, settings: &str) -> Result<Summary, thorndike::Error> {
    let registry = Registry::standard().env::<Troubled>();
    let text = format!(
        "(env: Troubled({trouble:?}), num_envs: 4, checkpoint: (every: Steps(150)),
          evaluation: (episodes: 1), {settings})"
    );
    let options = RunOptions::default().out(sandbox.path("out")).resume(true).quiet(true);
    train(&Experiment::parse(&text, &registry).unwrap(), &options.registry(&registry))
}

#[test]
fn an_env_fault_names_the_env_the_step_and_the_cause() {
    for (trouble, placing, cause) in [
        (Trouble::Panic, "workers: 0", "the pole is on fire"),
        (Trouble::Panic, "workers: 2", "the pole is on fire"),
        (Trouble::Error, "workers: 3", "the robot is unplugged"),
        (Trouble::Hang, "workers: 1, env_timeout: 1", "timed out"),
        (Trouble::Reward, "workers: 0", "the reward is NaN"),
        (Trouble::Observation, "workers: 4", "entry 0 of the observation is inf"),
    ] {
        let sandbox = Sandbox::with("");
        let settings = format!("steps: 1000, agent: Dqn(learning_starts: 200), {placing}");
        // The second attempt resumes from the checkpoint, and meets the same fault.
        for _ in 0..if trouble == Trouble::Hang { 1 } else { 2 } {
            let error = run(&sandbox, trouble, &settings).unwrap_err();
            let message = error.to_string();
            assert!(
                message
                    .starts_with("the run failed after 396 steps: env 2 failed at its step 100: ")
                    && message.contains(cause)
                    && message.ends_with("The checkpoint of step 300 is kept."),
                "{message}"
            );
            assert_eq!((error.exit_status(), &sandbox.summary()["status"]), (1, &"failed".into()));
            assert_eq!(sandbox.checkpoints().len(), 2);
        }
    }
}

#[test]
fn an_env_without_state_starts_new_episodes_and_the_summary_says_so() {
    for agent in [
        "Dqn(learning_starts: 100, n_step: 3)",
        "Ppo(network: [Gru(4)], rollout_steps: 20, batch_size: 40)",
    ] {
        let sandbox = Sandbox::with("");
        let until =
            |steps| run(&sandbox, Trouble::Forgetful, &format!("steps: {steps}, agent: {agent}"));
        assert_eq!(until(160).unwrap().inexact, [""; 0]);
        let summary = until(320).unwrap();
        assert_eq!(summary.status, Status::Finished);
        assert_eq!(summary.inexact, ["at step 160, it forgets"]);
        // The episodes that were cut at 10 steps are not logged, and new ones take 30.
        let ends: Vec<_> = sandbox.curve("charts/episodic_length");
        assert_eq!(ends, [117, 118, 119, 120, 277, 278, 279, 280].map(|step| (step, 30.0)));
    }
}

#[test]
fn divergence_leaves_the_last_good_checkpoint_and_policy() {
    let sandbox = Sandbox::with(SHORT);
    let settings =
        ["checkpoint.every=Steps(4)", "agent.optimizer=Sgd(lr: 1e38, weight_decay: 1e9)"];
    let finished = sandbox.run_with(&settings);
    assert!(
        finished.status == Some(1)
            && finished.stderr.contains("after 204 steps: training diverged")
    );
    assert_eq!(sandbox.checkpoints().last().unwrap(), "step-000000000200.safetensors");
    thorndike::load_policy(sandbox.path("out/policy.safetensors"), &Registry::standard()).unwrap();
}

/// A limit on the size of a file fails a write as a full disk does.
#[cfg(unix)]
#[test]
fn a_failed_write_ends_the_run_and_it_resumes_once_there_is_room() {
    let settings = ["steps=3000", "checkpoint.every=Steps(200)"];
    let sandbox = Sandbox::with(SHORT);
    let train = sandbox.command_with(&[], &settings);
    let mut limited = std::process::Command::new("bash");
    limited.args(["-c", r#"ulimit -f 64 && exec "$@""#, "bash"]).arg(train.get_program());
    let output = limited.args(train.get_args()).current_dir(sandbox.path("")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(
        message.contains("cannot write out/checkpoints/step-") && message.contains("too large")
    );
    assert!(message.contains(" is kept.") && sandbox.summary()["status"] == "failed");
    assert!(sandbox.checkpoints().iter().all(|name| name.ends_with(".safetensors")));

    sandbox.resume(&settings).assert_success();
    assert!(sandbox.results() == Sandbox::with(SHORT).train(&settings).results());
}
