"""The real Gymnasium agrees with the recorded fixtures, and with what a trained policy expects."""

import json
import runpy

import gymnasium
import numpy as np
import pytest
from conftest import ROOT
from safetensors.numpy import load_file


def leaves(value):
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in [key, *leaves(value[key])]]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def test_the_fixture_is_what_gymnasium_gives():
    recorder = runpy.run_path(str(ROOT / "envs/tests/fixtures/record_gymnasium.py"))
    committed = json.loads(recorder["FIXTURE"].read_text())
    for fresh, kept in zip(leaves(recorder["record"]()), leaves(committed), strict=True):
        assert fresh == (pytest.approx(kept, 1e-5, 1e-6) if isinstance(kept, float) else kept)


def test_the_saved_policy_solves_gymnasiums_own_cart_pole(dqn_run):
    weights = load_file(dqn_run / "policy.safetensors")

    def act(x):
        x = np.tanh(weights["0.weight"] @ x + weights["0.bias"])
        x = np.maximum(weights["2.weight"] @ x + weights["2.bias"], 0)
        return int(np.argmax(weights["4.weight"] @ x + weights["4.bias"]))

    env, total = gymnasium.make("CartPole-v1"), 0.0
    for seed in range(100):
        (observation, _), ended = env.reset(seed=seed), False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, ended = total + reward, terminated or truncated
    assert total / 100 >= 475
