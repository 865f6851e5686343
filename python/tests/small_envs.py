"""Envs and settings that the tests share."""

import random
from random import gauss

import gymnasium as gym
import numpy as np
import thorndike as td
from gymnasium import spaces

PPO = td.Ppo(network=[td.Linear(8), td.Tanh()], rollout_steps=32, batch_size=32, epochs=2)
PPO_IN_RON = "Ppo(network: [Linear(8), Tanh], rollout_steps: 32, batch_size: 32, epochs: 2)"
EVALUATION = {"every": td.Steps(128), "episodes": 2}


def train(env, agent=PPO, steps=256, **settings):
    return td.train(env, agent, steps, **{"quiet": True, "evaluation": EVALUATION, **settings})


def weights(run):
    return (run.folder / "policy.safetensors").read_bytes()


class Walk(gym.Env):
    """Draws on every kind of generator. `on_step` is called with the steps so far."""

    def __init__(self, on_step=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.on_step, self.level, self.own = on_step, 0.0, np.random.default_rng()

    def observe(self):
        drawn = random.random() + gauss(0, 1), np.random.normal(), self.own.random()
        return np.array(drawn, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        if self.on_step:
            self.on_step()
        reward = float(action) + self.np_random.random()
        return self.observe(), reward, self.time == 9, False, {"level": self.level}


class Sampled(gym.Env):
    """Shows random values of any space, and checks its actions."""

    def __init__(self, observation_space, action_space, info=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.info = info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observation_space.sample(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return (
            self.observation_space.sample(),
            self.np_random.random(),
            self.time == 5,
            False,
            self.info,
        )


def at_call(number, act):
    """A function that does `act` when it is called for that time."""
    calls = [0]

    def count():
        calls[0] += 1
        if calls[0] == number:
            act()

    return count
