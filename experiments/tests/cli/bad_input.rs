//! Bad input is refused before any work, with its place, its cause and the way out.

use crate::sandbox::{Finished, SHORT, Sandbox};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, finished: &Finished, expected: &str) {
    finished.assert_refused(expected);
    assert!(!sandbox.path("out").exists() && !sandbox.path("runs").exists(), "{expected}");
}

#[test]
fn a_mistake_in_the_file_is_pointed_at() {
    for (from, to, expected) in [
        ("600,", "600", "4:5: syntax error: expected a comma or a closing bracket, found `agent:`"),
        ("600,", "600,000,", "3:16: syntax error: expected a field's name, found `000,`"),
        ("gamma:", "gamma =", "7:15: syntax error: expected a colon, found `=`"),
        (
            "gamma: ",
            "gamma:\u{a0}",
            "7:15: syntax error: expected a value, found '\\u{a0}' (U+00A0)",
        ),
        (
            "2),\n)\n",
            "2),\n",
            "13:45: syntax error: expected a closing bracket, found the end of the text",
        ),
        (
            "gamma",
            "gama",
            "7:9: agent: unknown field `gama`; did you mean `gamma`? allowed: `network`, ",
        ),
        ("gamma", "/* é */ zzz", "7:17: agent: unknown field `zzz`; allowed: `network`, "),
        ("double", "GAMMA: 0.5, double", "11:9: agent: the field `gamma` is given twice"),
        ("steps: 600,", "", "1:1: missing field `steps`"),
        ("Experiment", "Sweep", "1:1: unknown name `Sweep`; allowed: `Experiment`"),
        (
            "CartPole",
            "CartPol",
            "2:10: env: unknown name `CartPol`; did you mean `CartPole`? allowed: `CartPole`, `Acrobot`",
        ),
        (
            "CartPole",
            "\"CartPole-v1\"",
            "2:10: env: expected a name, found `\"CartPole-v1\"`; did you mean `CartPole`?",
        ),
        ("CartPole", "CartPole(g: 1)", "2:19: env: unknown field `g`"),
        ("Relu", "Rleu", "5:31: agent.network.1: unknown name `Rleu`; did you mean `Relu`?"),
        (
            "Relu",
            "Relu(3)",
            "5:31: agent.network.1: expected `Relu` alone, with no settings, found `Relu(3)`",
        ),
        (
            "Linear(20)",
            "Linear(4, 20)",
            "5:19: agent.network.0: expected one value in brackets, as in `Linear(..)`",
        ),
        (
            "Linear(20)",
            "Linear(2.5)",
            "5:26: agent.network.0: expected a whole number, found `2.5`",
        ),
        ("Linear(12)", "Linear(0)", "5:37: agent.network.2: must be at least 1, but is 0"),
        (
            "600",
            "-5",
            "3:12: steps: expected a whole number from 0 to 18446744073709551615, found `-5`",
        ),
        ("600", "0", "3:12: steps: must be at least 1"),
        ("600", "1..5", "3:12: `1..5` is not a number"),
        ("1.0", "1.5", "7:16: agent.gamma: must be at least 0.0 and at most 1.0, but is 1.5"),
        ("1.0", "NaN", "7:16: agent.gamma: expected a finite number, found `NaN`"),
        ("1.0", "\"0.9\"", "7:16: agent.gamma: expected a finite number, found `\"0.9\"`"),
        (
            "0.005",
            "1e99",
            "6:29: agent.optimizer.lr: must be at least 0.0 and at most 1e38, but is 1e99",
        ),
        (
            "0.005",
            "Cosine(start: 1)",
            "6:29: agent.optimizer.lr: invalid value: `Cosine`, expected a number or `Linear(",
        ),
        (
            "0.005",
            "Linear(start: 1, end: -1)",
            "6:51: agent.optimizer.lr.end: must be at least 0.0",
        ),
        (
            "0.005",
            "Linear(start: 1, end: 0, fraction: 1, steps: 5)",
            "6:74: agent.optimizer.lr.steps: give `fraction` or `steps`, not both",
        ),
        (
            "Copy(every: 100)",
            "Copy(100)",
            "10:17: agent.target: expected named fields in round brackets, from `every`",
        ),
        ("true", "1", "11:17: agent.double: expected `true` or `false`, found `1`"),
        (
            "CartPole",
            "Pendulum",
            "4:12: agent: this agent needs Discrete actions, but the env's are Box([1])",
        ),
    ] {
        assert!(SHORT.contains(from), "{from}");
        let sandbox = Sandbox::with(SHORT.replacen(from, to, 1));
        assert_refused(&sandbox, &sandbox.run_with(&[]), &format!("error: e.ron:{expected}"));
    }
}

#[test]
fn an_error_shows_its_line() {
    let finished = Sandbox::with("(env: CartPole,\r\n steps: soon, agent: Dqn)\r\n").run_with(&[]);
    let expected = "error: e.ron:2:9: steps: expected a whole number, found `soon`\n  |  steps: soon, agent: Dqn)\n  |         ^\n";
    assert_eq!(finished.stderr, expected);
}

#[test]
fn a_bad_set_is_blamed_on_its_argument() {
    for (setting, expected) in [
        ("steps", "expected PATH=VALUE"),
        ("agent..gamma=1", "expected PATH=VALUE"),
        ("steps=", "syntax error: expected a value, found the end of the text"),
        ("agent.gama=1", "agent: unknown field `gama`; did you mean `gamma`?"),
        ("agnet.optimizer.lr=1", "unknown field `agnet`; did you mean `agent`?"),
        ("agent.gamma.end=1", "`1.0` has no part `end`"),
        ("agent.network.9=Relu", "`[Linear(20), Relu, Linear(12), Tanh]` has no part `9`"),
        ("device=Cuda(0)", "device: "),
        ("device=Blas", "device: "),
        ("dtype=F16", "dtype: unknown name `F16`; allowed: `F32`, `F64`"),
        ("num_envs=0", "num_envs: must be at least 1"),
        ("num_envs=1e12", "num_envs: must be at least 1 and at most 1048576"),
        ("threads=0", "threads: must be at least 1"),
        ("workers=1e6", "workers: must be at most 1024"),
        ("env.max_episode_steps=0", "env.max_episode_steps: must be at least 1"),
        ("wrappers=[TimeLimit(501)]", "wrappers.0: a limit of 501 would have no effect"),
        ("evaluation.every=Steps(0)", "evaluation.every: must be at least 1"),
        ("evaluation.episodes=0", "evaluation.episodes: must be at least 1"),
        ("evaluation.max_episode_steps=0", "evaluation.max_episode_steps: must be at least 1"),
        ("agent.network.0=Linear(1e15)", "agent.network.0: the run would need"),
        ("agent.batch_size=0", "agent.batch_size: must be at least 1"),
        ("agent.batch_size=1e15", "agent.batch_size: the run would need"),
        ("agent.replay.capacity=0", "agent.replay.capacity: must be at least 1"),
        ("agent.train_every=0", "agent.train_every: must be at least 1"),
        ("agent.gradient_steps=0", "agent.gradient_steps: must be at least 1"),
        ("agent.n_step=0", "agent.n_step: must be at least 1"),
        ("agent.target.every=0", "agent.target.every: must be at least 1"),
        ("agent.target=Polyak(tau: 0)", "agent.target.tau: must be above 0.0 and at most 1.0"),
        ("agent.epsilon=2", "agent.epsilon: must be at least 0.0 and at most 1.0"),
        ("agent.epsilon.fraction=0", "agent.epsilon.fraction: must be above 0.0"),
        ("agent.max_grad_norm=0", "agent.max_grad_norm: must be above 0.0"),
        ("agent.optimizer.eps=1e-60", "agent.optimizer.eps: must be at least 1e-12"),
        (
            "agent.optimizer.betas=(0.9, 1)",
            "agent.optimizer.betas.1: must be at least 0.0 and below 1.0",
        ),
        (
            "agent.optimizer=Sgd(nesterov: true)",
            "agent.optimizer.nesterov: has no effect without `momentum`",
        ),
    ] {
        let sandbox = Sandbox::with(SHORT);
        assert_refused(
            &sandbox,
            &sandbox.run_with(&[setting]),
            &format!("error: --set {setting}: {expected}"),
        );
    }
}

#[test]
fn a_combination_that_cannot_work_names_its_setting() {
    for (settings, expected) in [
        (
            &["agent=Sac"][..],
            "agent: this agent needs continuous actions, but the env's are Discrete(2)",
        ),
        (
            &["agent.network.0=Conv(channels: 2, kernel: 1)"],
            "agent.network.0: `Conv` needs an image",
        ),
        (
            &["env=Catch", "agent.network.2=Conv(channels: 2, kernel: 1)"],
            "agent.network.2: `Conv` needs an image",
        ),
        (
            &["env=Catch", "agent.network.0=Conv(channels: 2, kernel: 6)"],
            "agent.network.0.kernel: is 6, but its input is only 10 x 5",
        ),
        (
            &["env=Catch", "agent.network.0=Conv(channels: 2, kernel: 2, stride: 0)"],
            "agent.network.0.stride: must be at least 1",
        ),
        (
            &["agent.network.1=Gru(4)"],
            "agent.network.1: this agent does not support recurrent layers",
        ),
        (
            &["env=Pendulum", "agent=Sac(critic_network: [Lstm(4)])"],
            "agent.critic_network.0: this agent does not support recurrent",
        ),
        (&["env=Pendulum", "agent=Sac(alpha: Fixed(0))"], "agent.alpha: must be above 0.0"),
        (&["agent.quantiles=4", "agent.loss=Mse"], "agent.loss: `quantiles` needs `Huber`"),
        (&["agent.quantiles=0"], "agent.quantiles: must be at least 1"),
        (
            &["agent.n_step=5", "agent.replay.capacity=4"],
            "agent.n_step: is 5, but the replay keeps only 4 steps",
        ),
        (
            &["agent.replay=Prioritized(capacity: 9, beta: 2)"],
            "agent.replay.beta: must be at least 0.0 and at most 1.0",
        ),
        (
            &["agent=Ppo(rollout_steps: 8)", "num_envs=4"],
            "agent.batch_size: is 64, but a rollout has only 32 steps",
        ),
        (&["agent=Ppo(batch_size: 0)"], "agent.batch_size: must be at least 1"),
        (
            &["agent=Ppo(rollout_steps: 4e9)", "num_envs=1000"],
            "agent.rollout_steps: the run would need",
        ),
        (
            &["agent=Ppo(shared: true, critic_network: [])"],
            "agent.critic_network: has no effect when the network is `shared`",
        ),
        (
            &["agent=Ppo(sequence_length: 4)"],
            "agent.sequence_length: has no effect without a recurrent layer",
        ),
        (
            &["agent=Ppo(network: [Gru(4)], sequence_length: 0)"],
            "agent.sequence_length: must divide both",
        ),
        (
            &["agent=Ppo(network: [Gru(4)], batch_size: 63)"],
            "agent.sequence_length: memory is trained on sequences",
        ),
        (&["agent=Ppo(network: [Lstm(1e15)])"], "agent.network.0: the run would need"),
        (&["env=Catch(rows: 512, columns: 512)", "num_envs=1e6"], "num_envs: the run would need"),
        (
            &["agent=Ppo", "agent.target_kl.x=1"],
            "`agent.target_kl` is `None`, and has no part `x`; set all of it",
        ),
        (&["frame_stack=0"], "frame_stack: must be at least 1 and at most 256"),
        (&["wrappers=[HideObservation([4])]"], "wrappers.0: Box([4]) has no f32 entry 4"),
        (
            &["wrappers=[ActionRepeat(4), TimeLimit(200)]"],
            "wrappers.1: a limit of 200 would have no effect",
        ),
        (&["env=FrozenLake(desc: [\"SF\", \"G\"])"], "env.desc: must be rows of equal length"),
        (&["start_from=\"none\""], "start_from: cannot load the policy none: "),
    ] {
        let sandbox = Sandbox::with(SHORT);
        assert_refused(&sandbox, &sandbox.run_with(settings), &format!(": {expected}"));
    }
}

#[test]
fn bad_arguments_are_refused() {
    let sandbox = Sandbox::with(SHORT);
    for (arguments, expected) in [
        (&["missing.ron"][..], "cannot read missing.ron: "),
        (&["dqm"], "dqm is neither a file nor a bundled experiment (dqn"),
        (&["."], "cannot read .: "),
        (&["e.ron", "--seed", "-1"], "--seed -1: seed: expected a whole number from 0"),
        (&["e.ron", "--seed", "1", "--set", "seed=2"], "give --seed or --set seed=N, not both"),
        (&["e.ron", "--out", "e.ron"], "cannot use e.ron for the run: "),
        (&["e.ron", "--quite"], "--quiet"),
    ] {
        assert_refused(&sandbox, &sandbox.run(arguments), expected);
    }
}

#[test]
fn files_that_are_no_experiment_at_all_are_refused() {
    for (bytes, expected) in [
        (Vec::new(), "e.ron:1:1: syntax error: expected a value, found the end of the text"),
        (b"[1, 2]".to_vec(), "e.ron:1:1: expected named fields"),
        (
            b"\x00\xff\x1b[2J".to_vec(),
            "e.ron:1:1: syntax error: expected a value, found '\\0' (U+0000)",
        ),
        (b"(env: [".repeat(20_000), "brackets are nested too deeply"),
        (b" ".repeat(300_000), "e.ron is over the limit of 256 KiB"),
    ] {
        let sandbox = Sandbox::with(bytes);
        assert_refused(&sandbox, &sandbox.run_with(&[]), expected);
    }
}
