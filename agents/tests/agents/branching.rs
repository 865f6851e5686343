//! Trainers that go on past their steps, or that load state which was saved under other settings.

use serde_json::{Value, json};
use thorndike_agents::*;
use thorndike_envs::native::{Acrobot, CartPole, Pendulum};
use thorndike_envs::{EnvConfig, Snapshot, State, VecEnv, VecEnvBuilder};

use crate::probes::{metric, settings};

/// Three copies, whose episodes are truncated often.
fn envs(agent: &str) -> VecEnvBuilder {
    let (mut cart_pole, mut pendulum) = (CartPole::default(), Pendulum::default());
    (cart_pole.max_episode_steps, pendulum.max_episode_steps) = (Some(11), Some(7));
    let is_discrete = agent == "Dqn";
    let one = move || if is_discrete { cart_pole.build() } else { pendulum.build() };
    VecEnv::builder(one).num_envs(3)
}

/// A small agent of this kind, with these changes.
fn agent(kind: &str, changes: &Value) -> Named<dyn AgentConfig> {
    let mut config = match kind {
        "Dqn" => json!({"learning_starts": 12, "train_every": 1, "epsilon": 0.5, "n_step": 2}),
        "Sac" => json!({"learning_starts": 12}),
        _ => json!({"rollout_steps": 10}),
    };
    (config["network"], config["batch_size"]) = (json!([{"Linear": 4}]), json!(8));
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(json!({kind: config})).unwrap()
}

fn start(kind: &str, changes: &Value, steps: u64) -> Trainer {
    let mut settings = settings(steps);
    settings.frame_stack = 3;
    Trainer::new(&envs(kind), &*agent(kind, changes), &settings).unwrap()
}

fn advanced(mut trainer: Trainer, steps: u64) -> Trainer {
    while trainer.steps() < steps {
        trainer.iterate().unwrap();
    }
    trainer
}

fn load(from: &mut Trainer, mut into: Trainer) -> Result<Trainer, Error> {
    let mut snapshot = Snapshot::default();
    from.state(&mut State::saving(&mut snapshot))?;
    into.state(&mut State::loading(&mut snapshot)).map(|()| into)
}

fn weights(trainer: &Trainer) -> Vec<StoredArray> {
    trainer.policy().unwrap().arrays().unwrap()
}

fn replay(kind: &str, capacity: usize) -> Value {
    json!({"replay": {kind: {"capacity": capacity}}})
}

#[test]
fn a_trainer_that_goes_on_past_its_steps_has_its_whole_replay() {
    for (kind, replay) in [("Dqn", replay("Prioritized", 200)), ("Sac", replay("Uniform", 200))] {
        let planned = weights(&advanced(start(kind, &replay, 450), 450));
        assert!(weights(&advanced(start(kind, &replay, 21), 450)) == planned);
        for saved_at in [21, 24, 60, 201, 300] {
            let mut first = advanced(start(kind, &replay, 21), saved_at);
            let second = load(&mut first, start(kind, &replay, 30)).unwrap();
            assert!(weights(&advanced(second, 450)) == planned, "{kind} at {saved_at}");
        }
    }
}

#[test]
fn a_replay_that_cannot_grow_is_an_error() {
    let (envs, agent, mut settings) = (envs("Dqn"), agent("Dqn", &json!({})), settings(30));
    settings.memory = Trainer::new(&envs, &*agent, &settings).unwrap().plan().certain_bytes + 4000;
    let mut trainer = Trainer::new(&envs, &*agent, &settings).unwrap();
    let error = (0..100).find_map(|_| trainer.iterate().err()).unwrap().to_string();
    assert!(trainer.steps() > 30 && error.contains("toward its capacity of 100002"), "{error}");
}

/// A change before anything has been learned gives the run that had it from the start.
#[test]
fn a_replay_of_another_size_or_kind_keeps_the_newest_transitions() {
    let late = |mut changes: Value| {
        changes["learning_starts"] = json!(150);
        changes
    };
    for (old, new) in [
        (replay("Uniform", 1000), replay("Uniform", 60)),
        (replay("Uniform", 90), replay("Uniform", 60)),
        (replay("Uniform", 147), replay("Uniform", 144)),
        (replay("Uniform", 150), replay("Uniform", 210)),
        (replay("Uniform", 90), replay("Prioritized", 60)),
        (replay("Prioritized", 90), replay("Uniform", 60)),
    ] {
        let (old, new) = (late(old), late(new));
        let branch = load(&mut advanced(start("Dqn", &old, 300), 150), start("Dqn", &new, 300));
        let unbroken = advanced(start("Dqn", &new, 300), 300);
        assert!(weights(&advanced(branch.unwrap(), 300)) == weights(&unbroken), "{old} to {new}");
    }
}

#[test]
fn a_changed_hyperparameter_takes_effect_and_the_branch_resumes_exactly() {
    let prioritized = replay("Prioritized", 60);
    let none = json!({});
    for (kind, old, new) in [
        ("Dqn", &none, json!({"optimizer": {"Adam": {"lr": 0.1}}})),
        ("Dqn", &none, json!({"gamma": 0.5})),
        ("Dqn", &none, json!({"batch_size": 70, "n_step": 4, "double": true})),
        ("Dqn", &prioritized, replay("Prioritized", 30)),
        ("Dqn", &prioritized, replay("Prioritized", 180)),
        ("Dqn", &prioritized, replay("Prioritized", 1000)),
        ("Dqn", &prioritized, replay("Uniform", 180)),
        ("Dqn", &prioritized, json!({"replay": {"Prioritized": {"capacity": 60, "alpha": 0.1}}})),
        ("Sac", &none, json!({"noise_correlation": 0.9})),
        ("Sac", &json!({"noise_correlation": 0.9}), none.clone()),
        ("Sac", &json!({"alpha": {"Fixed": 0.2}}), json!({"alpha": {"Fixed": 0.5}})),
        ("Sac", &none, json!({"alpha": {"Auto": {"target_entropy": 5.0}}})),
        ("Ppo", &none, json!({"rollout_steps": 5})),
        ("Ppo", &none, json!({"rollout_steps": 20})),
        ("Ppo", &none, json!({"critic_network": [{"Linear": 4}], "gae_lambda": 0.5})),
    ] {
        let mut trunk = advanced(start(kind, old, 300), 120);
        let branch = load(&mut trunk, start(kind, &new, 300)).unwrap();
        assert!(weights(&branch)[..2] == weights(&trunk)[..2]);
        let mut branch = advanced(branch, 150);
        let resumed = load(&mut branch, start(kind, &new, 150)).unwrap();
        let [trunk, branch, resumed] =
            [trunk, branch, resumed].map(|it| weights(&advanced(it, 300)));
        assert!(branch != trunk && branch == resumed, "{kind}: {old} to {new}");
    }
}

#[test]
fn a_fixed_temperature_is_the_new_settings_and_not_the_saved_one() {
    let fixed = |alpha: f64| start("Sac", &json!({"alpha": {"Fixed": alpha}}), 60);
    let mut branch = load(&mut advanced(fixed(0.2), 30), fixed(0.5)).unwrap();
    branch.take_metrics().for_each(drop);
    assert!((metric(&mut advanced(branch, 60), "losses/alpha") - 0.5).abs() < 1e-6);
}

#[track_caller]
fn assert_refused(loaded: Result<Trainer, Error>, expected: &str) {
    match loaded {
        Err(Error::Setting(error)) => assert!(error.to_string().starts_with(expected), "{error}"),
        other => panic!("{other:?}, in place of {expected}"),
    }
}

#[test]
fn what_cannot_change_is_refused_by_name() {
    let none = json!({});
    for (kind, new, expected) in [
        ("Dqn", json!({"optimizer": {"Sgd": {}}}), "agent.optimizer: is Sgd, but was Adam"),
        ("Dqn", json!({"dueling": true}), "agent.dueling: is true, but was false"),
        ("Dqn", json!({"noisy": true}), "agent.noisy: is true, but was false"),
        ("Dqn", json!({"quantiles": 3}), "agent.quantiles: is 3, but was None"),
        ("Dqn", json!({"network": [{"Linear": 5}]}), "agent.network: is Linear[5] head[2], but"),
        ("Ppo", json!({"shared": true}), "agent.shared: is true, but was false"),
        ("Ppo", json!({"initial_std": 0.5}), "agent.initial_std: is 0.5, but was 1"),
        ("Ppo", json!({"critic_optimizer": {"Adam": {}}}), "agent.critic_optimizer: is set, but"),
        ("Sac", json!({"critic_network": []}), "agent.critic_network: is head[1], but was"),
        ("Sac", json!({"critic_optimizer": {"RmsProp": {}}}), "agent.critic_optimizer: is RmsProp"),
        (
            "Sac",
            json!({"alpha": {"Fixed": 0.2}}),
            "agent.alpha: is Fixed, but was Auto(initial: 1)",
        ),
    ] {
        assert_refused(
            load(&mut advanced(start(kind, &none, 60), 30), start(kind, &new, 60)),
            expected,
        );
    }
    let [rms_prop, sgd] = ["RmsProp", "Sgd"].map(|kind| json!({"optimizer": {kind: {}}}));
    let loaded = load(&mut start("Dqn", &rms_prop, 60), start("Dqn", &sgd, 60));
    assert_refused(loaded, "agent.optimizer: is Sgd, but was RmsProp");

    let other = |envs: VecEnvBuilder, change: fn(&mut TrainerSettings)| {
        let mut settings = settings(60);
        settings.frame_stack = 3;
        change(&mut settings);
        let trainer = Trainer::new(&envs, &*agent("Dqn", &none), &settings).unwrap();
        load(&mut start("Dqn", &none, 60), trainer)
    };
    assert_refused(other(envs("Dqn").num_envs(2), |_| ()), "num_envs: is 2, but was 3");
    assert_refused(other(envs("Dqn"), |it| it.frame_stack = 1), "frame_stack: is 1, but was 3");
    assert_refused(
        other(envs("Dqn"), |it| it.normalize.rewards = true),
        "normalize.rewards: is true",
    );
    let acrobot = VecEnv::builder(|| Acrobot::default().build()).num_envs(3);
    assert_refused(other(acrobot, |_| ()), "env: is a map from (Box[6]) to (Discrete(3)), but was");
}
