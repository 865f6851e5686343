//! Files as people save and type them, and `--set`.

use thorndike::envs::Rng;
use thorndike::{Experiment, Registry};

use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC, Sandbox, weights};

#[track_caller]
fn edited(from: &str, to: &str) -> String {
    assert!(SHORT.contains(from), "{from}");
    SHORT.replace(from, to)
}

#[test]
fn every_way_of_writing_a_file_trains_the_same_weights() {
    let commented = format!(
        "// Überprüfung 试验\n/* a /* nested */ note */ {} // the end",
        edited("600,", "600, // steps: 5,")
    );
    let utf_16 = format!("\u{feff}{commented}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin_1 = [b"// caf\xe9\n", SHORT.as_bytes()].concat();
    let texts = [
        format!("\u{feff}{SHORT}"),
        format!("#![enable(implicit_some)]\n{SHORT}"),
        commented.replace('\n', "\r\n"),
        commented.replace('\n', "\r"),
        commented,
        SHORT.to_uppercase(),
        SHORT.to_lowercase(),
        SHORT.replace(char::is_whitespace, "").replace(",)", ")"),
        edited("    ", "\t"),
        edited("Experiment", ""),
        edited("Tanh]", "Tanh(),]"),
        edited("Linear(20)", "Linear ( 2e1, )"),
        edited("Relu", "ReLU"),
        edited("CartPole", "CartPole()"),
        edited("CartPole", "CartPole /* as is */ (max_episode_steps: Some(500))"),
        edited("600", "6e2"),
        edited("600", "6_00"),
        edited("600", "600.0"),
        edited("1.0", "1"),
        edited("0.005", "5E-3"),
        edited("0.005", ".005"),
        edited("Adam(lr: 0.005)", "adam(LR: 0.005)"),
        edited("Adam(lr: 0.005)", "Adam((lr: 0.005, betas: [0.9, 0.999]))"),
        edited("true", "True"),
        edited("evaluation: (", "device: cpu, dtype: f32, evaluation: Evaluation("),
    ];
    let clean = weights(SHORT, &[]);
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf_16, latin_1]) {
        assert!(weights(&bytes, &[]) == clean, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_string_that_was_saved_in_another_encoding_is_refused() {
    for (before, after) in [(r#"start_from: "caf"#, r#"""#), (r#"parameters: {"caf"#, r#"": 1}"#)] {
        let start = format!("(env: CartPole, agent: Dqn(), steps: 9,\n{before}");
        let latin_1 = [start.as_bytes(), b"\xe9", after.as_bytes(), b")"].concat();
        let column = before.find('"').unwrap() + 1;
        let expected = format!(":2:{column}: this text is not valid UTF-8; save the file as UTF-8");
        Sandbox::with(latin_1).run_with(&[]).assert_refused(&expected);
    }
    // In valid UTF-8, the replacement character is like any other.
    let typed = edited("every: AtEnd", "every: Never, best_by: \"\u{fffd}\"");
    assert!(weights(typed, &[]) == weights(SHORT, &[]));
}

#[test]
fn each_setting_changes_the_weights_as_it_would_in_the_file() {
    let clean = weights(SHORT, &[]);
    let in_agent = |field: &str| edited("double:", &format!("{field}, double:"));
    let at_top = |field: &str| edited("steps: 600", &format!("steps: 600, {field}"));
    for (setting, file) in [
        ("seed=1", at_top("seed: 1")),
        ("dtype=F64", at_top("dtype: F64")),
        ("num_envs=3", at_top("num_envs: 3")),
        ("wrappers=[TimeLimit(9)]", at_top("wrappers: [TimeLimit(9)]")),
        ("env=Acrobot", edited("CartPole", "Acrobot")),
        ("env.max_episode_steps=9", edited("CartPole", "CartPole(max_episode_steps: 9)")),
        ("agent.network[0]=Linear(7)", edited("Linear(20)", "Linear(7)")),
        ("agent.network.3=Sigmoid", edited("Tanh", "Sigmoid")),
        ("agent.optimizer.lr=1e-2", edited("0.005", "0.01")),
        (
            "agent.optimizer.lr=Linear(start: 5e-3, end: 0)",
            edited("0.005", "Linear(start: 0.005, end: 0.0, steps: 600)"),
        ),
        ("agent.optimizer.eps=0.1", edited("0.005", "0.005, eps: 0.1")),
        ("agent.optimizer.betas.1=0.5", edited("0.005", "0.005, betas: (0.9, 0.5)")),
        ("agent.optimizer.weight_decay=0.1", edited("0.005", "0.005, weight_decay: 0.1")),
        (
            "agent.optimizer=Sgd(momentum: 0.5)",
            edited("Adam(lr: 0.005)", "Sgd(lr: 0.01, momentum: 0.5)"),
        ),
        ("Agent.Gamma = 0.9", edited("1.0", "0.9")),
        ("agent.batch_size=9", edited("150", "9")),
        ("agent.learning_starts=9", edited("200", "9")),
        ("agent.target.every=9", edited("100", "9")),
        ("agent.target=Polyak(tau: 0.1)", edited("Copy(every: 100)", "Polyak(tau: 0.1)")),
        ("agent.double=false", edited("true", "false")),
        ("agent.max_grad_norm=0.01", in_agent("max_grad_norm: 0.01")),
        ("agent.replay.capacity=50", in_agent("replay: Uniform(capacity: 50)")),
        ("agent.train_every=9", in_agent("train_every: 9")),
        ("agent.gradient_steps=2", in_agent("gradient_steps: 2")),
        ("agent.n_step=2", in_agent("n_step: 2")),
        ("agent.epsilon.end=0.5", in_agent("epsilon: Linear(start: 1, end: 0.5, fraction: 0.2)")),
        ("agent.loss=Mse", in_agent("loss: Mse")),
    ] {
        let set = weights(SHORT, &[setting]);
        assert!(set != clean, "{setting} changed nothing");
        assert!(set == weights(file, &[]), "{setting} is not what the file means");
    }
}

#[test]
fn no_setting_of_any_agent_is_ignored() {
    let shared = [
        "normalize.observations=true",
        "normalize.rewards=true",
        "frame_stack=2",
        "dtype=F64",
        "wrappers=[ActionRepeat(2)]",
        "wrappers=[ClipReward(0.5)]",
        "wrappers=[HideObservation([2])]",
        "agent.gamma=0.5",
        "agent.batch_size=50",
        "agent.max_grad_norm=0.01",
    ];
    let critic = ["agent.critic_network=[]", "agent.critic_optimizer=Sgd"];
    let replay = [
        "agent.replay=Prioritized(capacity: 500)",
        "agent.replay=Prioritized(capacity: 500, alpha: 0.1)",
        "agent.replay=Prioritized(capacity: 500, beta: 1)",
        "agent.replay.capacity=50",
        "agent.n_step=2",
        "agent.learning_starts=10",
        "agent.train_every=3",
        "agent.gradient_steps=2",
        "agent.target=Copy(every: 7)",
    ];
    let dqn = ["agent.dueling=true", "agent.noisy=true", "agent.quantiles=3"];
    let ppo = [
        "agent.shared=true",
        "agent.rollout_steps=30",
        "agent.epochs=2",
        "agent.gae_lambda=0.5",
        "agent.clip=0.01",
        "agent.clip=Linear(start: 0.2, end: 0)",
        "agent.value_clip=0.01",
        "agent.entropy_coef=0.1",
        "agent.value_coef=2",
        "agent.target_kl=1e-6",
        "agent.normalize_advantage=false",
        "agent.initial_std=0.5",
        "agent.network=[Gru(4)]",
        "agent.network=[Lstm(4)]",
    ];
    let sac = [
        "agent.alpha=Fixed(1)",
        "agent.alpha.initial=0.1",
        "agent.alpha.target_entropy=3",
        "agent.policy_delay=2",
        "agent.categorical=(low: -50, high: 10)",
    ];
    let td3 = [
        "agent.policy_delay=3",
        "agent.exploration_noise=0.3",
        "agent.target_noise=0.1",
        "agent.target_noise_clip=0.1",
    ];
    let pqn = ["agent.rollout_steps=30", "agent.epochs=2", "agent.epsilon=0.5", "agent.q_lambda=0"];
    let short_td3 = SHORT_SAC.replace("Sac", "Td3");
    let short_pqn = SHORT_PPO.replace("Ppo", "Pqn").replace("Pendulum", "CartPole");
    for (text, settings) in [
        (SHORT, [&shared[..], &replay, &dqn].concat()),
        (SHORT_PPO, [&shared[..], &critic, &ppo].concat()),
        (SHORT_SAC, [&shared[..], &critic, &replay, &sac].concat()),
        (&short_td3, [&shared[..], &critic, &replay, &td3].concat()),
        (&short_pqn, [&shared[..], &pqn].concat()),
    ] {
        let mut seen = vec![Sandbox::with(text).train(&[]).weights_hash()];
        for setting in settings {
            let run = Sandbox::with(text).train(&[setting]);
            assert!(!seen.contains(&run.weights_hash()), "{setting} changed nothing in {text}");
            assert!(
                weights(run.text("out/experiment.ron"), &[]) == run.weights(),
                "{setting} was not resolved"
            );
            seen.push(run.weights_hash());
        }
    }
}

#[test]
fn sets_complete_a_file_in_any_order_and_the_last_of_two_wins() {
    let settings = [
        "agent.epsilon.end=0.5",
        "agent.target.every=7",
        "steps=20",
        "agent.target=Polyak(tau: 0.5)",
    ];
    let resolved =
        Sandbox::with("(env: CartPole, agent: Dqn)").train(&settings).text("out/experiment.ron");
    assert!(resolved.contains("end: 0.5") && resolved.contains("Polyak(tau: 0.5)"), "{resolved}");
}

#[test]
fn the_resolved_experiment_repeats_the_run_and_resolves_to_itself() {
    let settings = [
        "seed=18446744073709551615",
        "wrappers=[TimeLimit(30)]",
        "agent.max_grad_norm=None",
        "agent.gamma=0.1234567890123",
    ];
    let first = Sandbox::with(SHORT).train(&settings);
    let second = Sandbox::with(first.text("out/experiment.ron")).train(&[]);
    assert!(first.weights() == second.weights());
    assert_eq!(first.text("out/experiment.ron"), second.text("out/experiment.ron"));
}

#[test]
fn mutated_files_are_read_or_refused_but_never_panic() {
    let registry = Registry::standard();
    let clean = Experiment::parse(SHORT, &registry).unwrap().to_ron().unwrap();
    let pieces: Vec<_> =
        "( ) [ ] { } , : . .. - _ 0 9e99 99999999999 \" ' r# b\" /* // \n é None Some( inf #!["
            .split(' ')
            .collect();
    let (mut rng, mut accepted) = (Rng::stream(0, "mutations", 0), 0);
    for _ in 0..3000 {
        let mut text: Vec<char> = clean.chars().collect();
        for _ in 0..=rng.below(2) {
            let at = rng.below(text.len() - 4);
            text.splice(at..at + rng.below(4), pieces[rng.below(pieces.len())].chars());
        }
        match Experiment::parse(&String::from_iter(text), &registry) {
            Ok(experiment) => {
                accepted += 1;
                let resolved = experiment.to_ron().unwrap();
                assert_eq!(
                    Experiment::parse(&resolved, &registry).unwrap().to_ron().unwrap(),
                    resolved
                );
                assert!(
                    experiment
                        .trainer(&registry)
                        .err()
                        .is_none_or(|error| error.exit_status() == 2)
                );
            }
            Err(error) => assert!(error.to_string().starts_with("experiment:"), "{error}"),
        }
    }
    assert!((20..1000).contains(&accepted), "{accepted}");
}
