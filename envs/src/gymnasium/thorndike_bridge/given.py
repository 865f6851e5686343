"""Envs that a Python program gives in place of a name: a function, a class or one object."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium

from .errors import Refusal
from .kinds import game_classes

ENVS = (gymnasium.Env, gymnasium.vector.VectorEnv)


class Given:
    def __init__(self, source: Any) -> None:
        self.source = source
        # An object stays its owner's, and is never closed.
        self.is_object, self.is_in_use = isinstance(source, ENVS + game_classes()), False
        self.made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def make(self, args: dict[str, Any], check: Callable[[Any], None]) -> Any:
        """`check` refuses what is not the kind of env that is wanted."""
        if self.is_object:
            if self.is_in_use:
                raise Refusal("it is one object, which is in use; give a function that makes one")
            self.is_in_use = True
            return self.source
        env = self.source(**args)
        check(env)
        if id(env.unwrapped) in self.made:
            raise Refusal(
                "it returned the same env twice; have it make a new one each time, or give that "
                "object itself as the env"
            )
        self.made[id(env.unwrapped)] = env.unwrapped
        return env

    def give_back(self) -> None:
        self.is_in_use = False


def check_env(env: Any, is_vector: bool) -> None:
    if isinstance(env, game_classes()):
        env.close()
        raise Refusal("it returned a PettingZoo env, so it is the `maker` of a `PettingZoo`")
    if not isinstance(env, ENVS):
        is_sb3s = type(env).__module__.startswith("stable_baselines3.")
        advice = "; in place of a `VecEnv`, return one env, and set `num_envs`" * is_sb3s
        raise Refusal(f"it must return a `gymnasium.Env`, but returned {env!r:.200}{advice}")
    if is_vector != isinstance(env, gymnasium.vector.VectorEnv):
        env.close()
        raise Refusal(
            "with `vectorized`, it must return a vector env"
            if is_vector
            else "it returned a vector env, so it needs `vectorized`, and to take `num_envs`"
        )
