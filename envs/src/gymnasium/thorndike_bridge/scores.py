"""Rewards as the env gave them, beneath wrappers that change them."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

# Gymnasium's wrappers that rescale rewards for the learner's sake, and are no part of the task.
RESCALING = ("NormalizeReward", "ClipReward")


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds up the rewards that pass through it. To the wrapper around it, it is the env within."""

    score: Any = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        reward: Any = result[1]
        if type(reward) is not float:
            # A vector of rewards has no score until some wrapper makes one number of it.
            reward = np.asarray(reward).item() if np.size(reward) == 1 else np.nan
        self.score += reward
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)

    def set_wrapper_attr(self, *args: Any, **options: Any) -> Any:
        return self.env.set_wrapper_attr(*args, **options)


class ScoredVector(gymnasium.vector.VectorWrapper):
    score: Any = 0.0

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        self.score += np.asarray(result[1], float) if np.ndim(result[1]) == 1 else np.nan
        return result


def scored(env: Any) -> Any:
    return ScoredVector(env) if isinstance(env, gymnasium.vector.VectorEnv) else Scored(env)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the env itself."""
    if not isinstance(env, (gymnasium.Wrapper, gymnasium.vector.VectorWrapper)):
        return [env]
    return ([] if isinstance(env, (Scored, ScoredVector)) else [env]) + layers(env.env)


def score_within(env: Any, warnings: list[str]) -> list[Any]:
    """Keeps the score beneath the rescaling wrappers that an env was made with, if it has any."""
    for layer in reversed(layers(env)):
        name = type(layer).__name__
        if layer is not env.unwrapped and name in RESCALING:
            # An object that a Python program gave may have been here before.
            if not isinstance(layer.env, (Scored, ScoredVector)):
                layer.env = scored(layer.env)
            return [layer.env]
        if isinstance(layer, (gymnasium.RewardWrapper, gymnasium.vector.VectorRewardWrapper)):
            warnings.append(
                f"the env has `{name}` in it, so logs and evaluation show the rewards that it "
                "gives; list it in `wrappers` to have them show the score from beneath it"
            )
    return []


def take_score(keepers: list[Any], reward: Any) -> Any:
    """What the innermost keeper that has seen only numbers has added up since the last call."""
    for keeper in reversed(keepers):
        score, keeper.score = keeper.score, 0.0
        if type(score) is not float or score == score:
            reward = score
    return reward
