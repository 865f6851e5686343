"""Other platforms give the bits of x86-64 Linux."""

import re
import shlex
import signal

import pytest
from builds import COMMANDS, ROOT, finish, results, sets, start, summary, thorndike, wait_for

SHORT = "evaluation=(every: Steps(200), episodes: 1, max_episode_steps: 20)"
NORMALIZED = "normalize=(observations: true, rewards: true)"
SMALL = "network: [Linear(19), LayerNorm, Gelu, Dropout(0.1)]"
RUNS = {
    "pixels": [
        *["env=Catch", "frame_stack=2"],
        "agent=Dqn(network: [Conv(channels: 16, kernel: 3), Relu, Linear(9)], learning_starts: 50, "
        "noisy: true, quantiles: 3, n_step: 3, replay: Prioritized(capacity: 300))",
    ],
    "recurrent": [
        *["env=Pendulum", NORMALIZED],
        "agent=Ppo(network: [Gru(6), Lstm(5)], rollout_steps: 10, batch_size: 20, epochs: 1)",
    ],
    "categorical in f64": [
        *["env=MountainCarContinuous", "dtype=F64"],
        f"agent=Sac({SMALL}, batch_size: 9, train_every: 8, categorical: (low: -9, high: 9))",
    ],
    "self-play": [
        *["env=ConnectFour", "self_play=(snapshots: 2, every: Steps(100))"],
        f"agent=Pqn({SMALL}, rollout_steps: 10)",
    ],
}


def run_rust_tests(platform, folder, *filters):
    """Has the tests of the command line run this platform's build. Gives how many passed."""
    calls = folder / "calls"
    for name, words in {"thorndike": [], "train": ["train"]}.items():
        command = shlex.join(map(str, COMMANDS[platform] + words))
        (folder / name).write_text(f'#!/bin/sh\necho >>{calls}\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    command = ["cargo", "test", "--locked", "--test", "cli", "--", *filters]
    out, _ = finish(start(command, ROOT, THORNDIKE_COMMANDS=str(folder)))
    passed = int(re.search(r"(\d+) passed", out)[1])
    assert len(calls.read_text()) >= passed
    return passed


def test_the_fixed_seed_tests_pass(platform, tmp_path):
    source = (ROOT / "experiments/tests/cli/fixed_seed.rs").read_text()
    passed = run_rust_tests(platform, tmp_path, "fixed_seed::", "--skip", "only_change_speed")
    assert passed == source.count("#[test]") - 1


def test_stored_runs_open_and_go_on(platform, tmp_path):
    assert run_rust_tests(platform, tmp_path, "the_stored_runs_of_every_format") == 1


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_there_and_back(platform, tmp_path, name):
    def train(on, out, steps):
        settings = sets(*RUNS[name], "num_envs=4", SHORT, f"steps={steps}")
        if name == "self-play":
            settings += sets("agent.epsilon=0.3")
        thorndike(on, tmp_path, "train", "e.ron", "--resume", "--quiet", "--out", out, *settings)

    (tmp_path / "e.ron").write_text("(env: CartPole, steps: 1, agent: Ppo)")
    for on, steps in (("native", 200), (platform, 400), ("native", 600)):
        train(on, "moved", steps)
        train("native", "stayed", steps)
    assert results(tmp_path / "moved") == results(tmp_path / "stayed")
    assert not summary(tmp_path / "moved")["inexact"]


def test_a_run_that_ctrl_c_stopped_there_resumes_here(platform, tmp_path):
    def arguments(out, *more):
        agent = "agent=Dqn(network: [Linear(8)], epsilon: 0.3, replay: Uniform(capacity: 500))"
        settings = sets(agent, "steps=400_000", "evaluation=(every: AtEnd, episodes: 1)", *more)
        return ["train", "dqn", "--resume", "--quiet", "--out", out, *settings]

    there = arguments("moved", "checkpoint.every=Steps(500)")
    process = start([*COMMANDS[platform], *there], tmp_path)
    wait_for(lambda: any(tmp_path.glob("moved/checkpoints/*.safetensors")))
    # Wine turns this into a console's Ctrl-C.
    process.send_signal(signal.SIGINT)
    out, _ = finish(process, status=130)
    assert summary(tmp_path / "moved")["status"] == "interrupted" and "--resume" in out
    for run in ("moved", "stayed"):
        thorndike("native", tmp_path, *arguments(run))
    assert results(tmp_path / "moved") == results(tmp_path / "stayed")
