"""Envs with goals, in the style of Gymnasium-Robotics' `GoalEnv`."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

GOALS = {
    "floats": spaces.Box(-9, 9, (2, 3), np.float64),
    "bits": spaces.MultiBinary(4),
    "index": spaces.Discrete(5, start=-2),
    "image": spaces.Box(0, 3, (4, 5, 2), np.uint8),
    "nest": spaces.Dict(
        {"place": spaces.MultiDiscrete([3, 4]), "rest": spaces.Tuple([spaces.Discrete(2)] * 2)}
    ),
}


class Bits(gymnasium.Env):
    """Bit flipping. `flaw` makes its `compute_reward` unfit."""

    def __init__(self, bits=8, flaw=None):
        goal = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict({"achieved_goal": goal, "desired_goal": goal})
        self.action_space, self.flaw = spaces.Discrete(bits), flaw
        if flaw == "missing":
            self.compute_reward = None

    def observe(self):
        return {"achieved_goal": self.strings[0].copy(), "desired_goal": self.strings[1].copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.strings, self.steps = self.np_random.integers(2, size=(2, self.action_space.n)), 0
        return self.observe(), {}

    def step(self, action):
        self.strings[0, action] ^= 1
        self.steps += 1
        done = self.compute_terminated(*self.strings, {})
        is_late = self.steps > self.action_space.n
        return self.observe(), done - 1.0, done, is_late, {"is_success": done}

    def compute_reward(self, achieved_goal, desired_goal, info):
        with Path("batches.txt").open("a") as batches:
            print(len(achieved_goal), file=batches)
        if self.flaw == "info":
            return [each["distance"] for each in info]
        if self.flaw == "late" and len(info) > 3:
            raise OSError("the simulator is gone")
        return (achieved_goal == desired_goal).all(None if self.flaw == "scalar" else -1) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool((achieved_goal == desired_goal).all())


class Echo(gymnasium.Env):
    """Its `compute_reward` raises unless each goal is exactly one that it has shown."""

    def __init__(self, kind):
        self.goal = GOALS[kind]
        self.goal.seed(0)
        self.known = [self.goal.sample() for _ in range(3)]
        if kind == "floats":
            self.known = [goal.round() for goal in self.known]
        parts = {"achieved_goal": self.goal, "desired_goal": self.goal, "a": spaces.Discrete(2)}
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Discrete(3)

    def observe(self, index):
        return {"achieved_goal": self.known[index], "desired_goal": self.known[0], "a": 1}

    def reset(self, *, seed=None, options=None):
        return self.observe(1), {}

    def step(self, action):
        return self.observe(action), 0.0, False, action == 2, {}

    def check(self, goal):
        assert self.goal.contains(goal), goal
        flat = spaces.flatten(self.goal, goal)
        assert any(np.array_equal(flat, spaces.flatten(self.goal, it)) for it in self.known), goal

    def compute_reward(self, achieved_goal, desired_goal, info):
        for goals in (achieved_goal, desired_goal):
            if isinstance(goals, np.ndarray):
                assert goals.shape == (len(info), *(self.goal.shape or (1,)))
                assert goals.dtype == self.goal.dtype
                for goal in goals:
                    self.check(goal.reshape(self.goal.shape))
        return np.zeros(len(info))

    def compute_terminated(self, achieved_goal, desired_goal, info):
        self.check(achieved_goal)
        self.check(desired_goal)
        return False


class Halved(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / 2


class HalvedThroughout(Halved):
    def compute_reward(self, *arguments):
        return self.env.get_wrapper_attr("compute_reward")(*arguments) / 2


class Costly(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 0.25, *rest


class ManyBits(gymnasium.vector.SyncVectorEnv):
    def __init__(self, num_envs):
        super().__init__([lambda: Bits(3)] * num_envs)
