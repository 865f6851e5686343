"""Hindsight replay on Python envs."""

import pytest
from bridge_runs import summary, train, weights

DQN = """agent=Dqn(network: [Linear(64), Relu], replay: Hindsight(capacity: 10_000), gamma: 0.9,
    optimizer: Adam(lr: 3e-3), learning_starts: 100, batch_size: 48, target: Copy(every: 200))"""


def bits(args="", wrapper=""):
    wrappers = f'"goal_envs:{wrapper}"' if wrapper else ""
    return f'entry_point: "goal_envs:Bits", args: {{{args}}}, wrappers: [{wrappers}]'


def test_bit_flipping_is_solved_with_one_call_for_each_batch(tmp_path):
    _, errors = train(tmp_path, bits(), DQN, "steps=8000", "evaluation.episodes=50")
    results = summary(tmp_path / "run")
    assert results["evaluation"]["success_rate"] > 0.95 and errors == ""
    batches = (tmp_path / "batches.txt").read_text().split()
    assert batches == ["2", "3"] + ["48"] * ((8000 - 100) // 4)


def test_a_seed_gives_one_run_whatever_the_workers_and_the_stops(tmp_path):
    same = [bits('"bits": 3'), DQN, "agent.epsilon=0.5", "agent.replay.capacity=150"]
    train(tmp_path, *same, "steps=400", out="whole")
    train(tmp_path, *same, "steps=220", "workers=2")
    train(tmp_path, *same, "steps=400", "workers=1")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == []


@pytest.mark.parametrize("kind", ["floats", "bits", "index", "image", "nest"])
def test_goals_reach_the_env_in_its_own_form(tmp_path, kind):
    env = f'entry_point: "goal_envs:Echo", args: {{"kind": "{kind}"}}'
    train(tmp_path, env, DQN, "steps=112", "evaluation.every=Never")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (bits('"flaw": "missing"'), "neither the env nor a wrapper has a `compute_reward`"),
        (bits('"flaw": "scalar"'), "must return a number for each"),
        (bits('"flaw": "info"'), "KeyError: 'distance'"),
        (bits(wrapper="Halved"), "the wrapper `Halved` changes rewards"),
    ],
)
def test_what_cannot_work_is_refused_before_training(tmp_path, env, expected):
    _, errors = train(tmp_path, env, DQN, status=2)
    assert "agent.replay" in errors and expected in errors


def test_a_later_exception_ends_the_run_with_its_traceback(tmp_path):
    _, errors = train(tmp_path, bits('"flaw": "late"'), DQN, "workers=2", status=1)
    assert "in `compute_reward`" in errors and "OSError: the simulator is gone" in errors


@pytest.mark.parametrize(
    ("env", "disagrees"),
    [
        (bits(wrapper="HalvedThroughout"), False),
        (bits(wrapper="Costly"), True),
        ('entry_point: "goal_envs:ManyBits", vectorized: true', False),
    ],
)
def test_steps_are_compared_with_the_outermost_compute_reward(tmp_path, env, disagrees):
    _, errors = train(tmp_path, env, DQN, "evaluation.every=Never")
    assert ("disagree with its `compute_reward`" in errors) == disagrees
