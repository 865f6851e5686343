"""Envs for the Windows Python."""

import os
import random
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np

# Holds a file open, which on Windows keeps others from removing it.
HOLDER = "import time; held = open('held', 'w'); open('holding', 'w'); time.sleep(600)"


class Walk(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fault=None, size=2):
        self.observation_space = gym.spaces.Box(0, 99, (size,))
        self.fault, self.total = fault, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(5))
        return self.observe(), {}

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]

    def observe(self):
        return np.full(self.observation_space.shape, self.place, np.float32)

    def step(self, action):
        self.place, self.total = self.place + 1 + int(action), self.total + 1
        if self.fault and self.total == 9:
            getattr(self, self.fault)()
        return self.observe(), random.random(), self.place > 12, False, {}

    def greet(self):
        print(f"привет from {sys.platform} 🙂")

    def exception(self):
        raise ValueError("the gearbox is on fire")

    def exit(self):
        os._exit(7)

    def hang(self):
        subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE)
        time.sleep(600)
