"""Rewards as the env gave them, beneath wrappers that change them."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from .kinds import game_within

# Gymnasium's wrappers that rescale rewards for the learner's sake, and are no part of the task.
RESCALING = ("NormalizeReward", "ClipReward")
REWARD_WRAPPERS = (gymnasium.RewardWrapper, gymnasium.vector.VectorRewardWrapper)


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
        inner = game_within(env)
        return [env] if inner is None else [env, *layers(inner)]
    return ([] if isinstance(env, (Scored, ScoredVector)) else [env]) + layers(env.env)


def score_within(env: Any, warnings: list[str]) -> list[Any]:
    """Keeps the score beneath the rescaling wrappers that an env was made with, if it has any."""
    inner_first = layers(env)[::-1]
    for place, layer in enumerate(inner_first):
        name = type(layer).__name__
        if place > 0 and name in RESCALING:
            # An object that a Python program gave may have been here before.
            if not isinstance(layer.env, (Scored, ScoredVector)):
                layer.env = scored(layer.env)
            warnings += [
                f"logs and evaluation show the score from beneath `{name}`, so they leave out "
                f"whatever `{type(outer).__name__}` does to rewards; put it inside `{name}`"
                for outer in inner_first[place:]
                if may_change_rewards(outer) and type(outer).__name__ not in RESCALING
            ]
            return [layer.env]
        if isinstance(layer, REWARD_WRAPPERS):
            warnings.append(
                f"the env has `{name}` in it, so logs and evaluation show the rewards that it "
                "gives; list it in `wrappers` to have them show the score from beneath it, or "
                "give evaluation an env without it"
            )
    return []


def may_change_rewards(wrapper: Any) -> bool:
    is_users = not type(wrapper).step.__module__.startswith(("gymnasium.", "stable_baselines3."))
    return is_users or isinstance(wrapper, REWARD_WRAPPERS)


def about_wrapped_copies(env: Any) -> list[str]:
    """Warnings of the wrappers inside a vector env, beneath which nothing can be read."""
    names: list[str] = []
    if isinstance(env.unwrapped, gymnasium.vector.SyncVectorEnv):
        inner = layers(env.unwrapped.envs[0])[:-1]
        names = [type(it).__name__ for it in inner if isinstance(it, REWARD_WRAPPERS)]
    if isinstance(env.unwrapped, (gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv)):
        # A copy in another process can be seen only by its description, as in `<Outer<Inner<...`.
        described = env.unwrapped.call("__str__")[0].split("<")
        names += [it for it in (*RESCALING, "NormalizeObservation") if it in described]
    return [
        f"the vector env's copies have `{name}` in them, so logs, evaluation and the policy see "
        "only what it gives; to normalise, use the setting `normalize`"
        for name in dict.fromkeys(names)
    ]


def take_score(keepers: list[Any], reward: Any) -> Any:
    """What the innermost keeper that has seen only numbers has added up since the last call."""
    for keeper in reversed(keepers):
        score, keeper.score = keeper.score, 0.0
        if type(score) is not float or score == score:
            reward = score
    return reward
