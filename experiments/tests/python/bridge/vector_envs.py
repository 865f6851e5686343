"""Vector envs whose true values are known, in each of Gymnasium's auto-reset modes."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv


class Chain(gymnasium.Env):
    """Observes its place, and pays 1 a step. It ends after `length` steps."""

    observation_space = spaces.Box(0, 1, (5,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length, truncates=False, masked=False):
        self.length, self.truncates, self.masked = length, truncates, masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 4 - self.length
        return self.shown()

    def shown(self):
        info = {"place": self.place, "is_success": self.place == 4}
        if self.masked:
            info["action_mask"] = np.eye(2, dtype=np.int8)[self.place % 2]
        return np.eye(5, dtype=np.float32)[self.place], info

    def step(self, action):
        assert not self.masked or action == self.place % 2, "illegal"
        self.place += 1
        observation, info = self.shown()
        ended = self.place == 4
        return observation, 1.0, ended and not self.truncates, ended and self.truncates, info


def chains(num_envs, mode, says=None, **args):
    """Gymnasium's own vector env, over episodes of 2, 3 and 4 steps."""
    makers = [lambda row=row: Chain(4 - row % 3, **args) for row in range(num_envs)]
    env = SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))
    env.metadata["autoreset_mode"] = AutoresetMode(says or mode)
    return env


class Walkers(VectorEnv):
    """Arrays of random walks, with all of their state in `state_dict`."""

    single_observation_space = spaces.Box(-9, 9, (1,), np.float32)
    single_action_space = spaces.Box(-1, 1, (1,), np.float32)
    stride = 1.0

    def __init__(self, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.observation_space = spaces.Box(-9, 9, (num_envs, 1), np.float32)
        self.action_space = spaces.Box(-1, 1, (num_envs, 1), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places, self.ended = np.zeros((self.num_envs, 1)), np.zeros(self.num_envs, bool)
        return self.places, {}

    def step(self, actions):
        assert actions in self.action_space
        self.places += self.stride * actions + self.np_random.normal(size=actions.shape)
        self.places[self.ended] = 0
        rewards, self.ended = self.places[:, 0].copy(), abs(self.places[:, 0]) > 2
        return self.places, rewards, self.ended, np.zeros(self.num_envs, bool), {}

    def state_dict(self):
        return {"places": self.places, "ended": self.ended}

    def load_state_dict(self, state):
        self.places, self.ended = state["places"], state["ended"]


gymnasium.register("Chains-v0", vector_entry_point=chains)
