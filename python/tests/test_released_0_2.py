"""A user's script against release 0.2. Whatever is here must keep passing as it stands."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import thorndike as td

AGENT = td.Ppo(network=[td.Linear(8), td.Tanh()], rollout_steps=16, batch_size=16, epochs=1)
SETTINGS = {"quiet": True, "seed": 1, "evaluation": {"every": td.Steps(32), "episodes": 2}}


class Countdown(gym.Env):
    """An episode lasts `length` steps, and each pays its action."""

    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 10, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.length, self.label = 3, "countdown"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return np.array([self.left], np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.array([self.left], np.float32), float(action), self.left == 0, False, {}


def test_a_run_is_steered_closed_resumed_and_stopped():
    with td.Run(lambda: Countdown(), AGENT, 128, out="run", **SETTINGS) as run:
        assert (run.learn(32).steps, run.evaluation["length_mean"]) == (32, 3)
        run.log("mine/level", 2)
        run.set_parameter("length", 5)
        assert run.parameter("length") == 5
    assert run.summary["status"] == "interrupted"
    assert (32, "mine/level", 2) in zip(*run.metrics().values(), strict=True)

    options = {"out": "run", "resume": True, "callback": lambda run: False}
    run = td.train(lambda: Countdown(), AGENT, 128, **options, **SETTINGS)
    assert (run.summary["status"], run.steps, run.evaluation["length_mean"]) == ("finished", 64, 5)


def test_a_policy_is_loaded_played_copied_and_exported():
    run = td.train(td.envs.CartPole(), AGENT, steps=32, **SETTINGS)
    policy, observation = td.load(run.folder), np.full(4, 0.01, np.float32)
    action, state = policy.predict(observation)
    outputs = policy.outputs(observation)
    assert (state, outputs["value"].shape, outputs["probabilities"].shape) == (None, (), (2,))
    assert outputs["probabilities"][action] == outputs["probabilities"].max()
    policy.seed(0)
    assert set(policy.predict(np.tile(observation, (100, 1)), deterministic=False)[0]) == {0, 1}

    policy.save("mine.safetensors")
    copies = [td.load("mine.safetensors"), pickle.loads(pickle.dumps(policy)), run.policy]
    for copy in [*copies, td.Policy.from_bytes(policy.to_bytes())]:
        assert isinstance(copy, td.Policy)
        assert copy.outputs(observation)["value"] == pytest.approx(outputs["value"], abs=1e-6)
    policy.export_onnx("policy.onnx", outputs=["probabilities"], sample=True)
    assert all(port in Path("policy.onnx").read_bytes() for port in (b"probabilities", b"noise"))


def test_a_wrong_setting_is_refused_by_name():
    with pytest.raises(td.SettingError, match="gamma") as refusal:
        td.train(td.envs.CartPole(), td.Ppo(gamma=2.0), steps=32, **SETTINGS)
    assert isinstance(refusal.value, ValueError)


def test_only_a_number_of_an_env_object_is_a_parameter():
    env = Countdown()
    with td.Run(env, AGENT, 32, quiet=True) as run:
        with pytest.raises(td.SettingError, match="label"):
            run.set_parameter("label", 1)
        run.set_parameter("length", 5)
        run.learn()
    assert (env.label, env.length, run.summary["status"]) == ("countdown", 5, "finished")
