"""Envs whose steps take a known amount of the processor's time."""

import time
from typing import Any

import gymnasium
import numpy as np


class Busy(gymnasium.Env[Any, Any]):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.observation_space = gymnasium.spaces.Box(-1, 1, (8,))
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.zeros(8, np.float32), {}

    def step(self, action: Any) -> Any:
        end = time.thread_time() + self.seconds
        while time.thread_time() < end:
            pass
        return np.zeros(8, np.float32), float(action), False, False, {}


gymnasium.register("Busy-v0", f"{__name__}:Busy", max_episode_steps=200)


class Nothing(gymnasium.Env[Any, Any]):
    """Costs only its calls, so that all that is measured is what surrounds them."""

    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.zeros(8, np.float32), {}

    def step(self, action: Any) -> Any:
        return np.zeros(8, np.float32), 0.0, False, False, {}


gymnasium.register("Nothing-v0", f"{__name__}:Nothing", max_episode_steps=200)
