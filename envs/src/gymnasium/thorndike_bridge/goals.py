"""An env's `compute_reward` and `compute_terminated`, for hindsight replay. See `goals.rs`."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from .errors import Refusal
from .hosted import Hosted
from .rows import OUTCOME, flag
from .scores import REWARD_WRAPPERS, layers
from .spaces import Alternatives, Codec, Floats, Indices, Parts, Pixels
from .wrapping import gymnasium_bases

# Gymnasium's wrappers that change rewards, beside the subclasses of `RewardWrapper`.
CHANGE_REWARDS = {"NormalizeReward", "MaxAndSkipObservation", "RepeatAction", "AtariPreprocessing"}


def compute_reward(hosted: Hosted, observations: Any, request: bytes) -> bytes:
    """`observations` is the codec of a dict that has both goals."""
    hosted.globals.install()
    codecs = [observations.parts[name] for name in ("achieved_goal", "desired_goal")]
    table = np.frombuffer(request, "B").reshape(-1, 2, codecs[0].size)
    count, owners = len(table), owners_of(hosted)

    def decoded() -> list[Any]:
        """New arrays, since an env may change those that it is given."""
        return [decode(codec, table[:, place]) for place, codec in enumerate(codecs)]

    method = find_compute_reward(owners)
    infos = np.array([{} for _ in range(count)])
    given = method(*(each(goals, with_columns) for goals in decoded()), infos)
    rewards = np.asarray(given)
    if rewards.dtype.kind not in "biuf" or rewards.shape not in ((count,), (count, 1)):
        raise Refusal(
            f"it was given a batch of {count} pairs of goals, and must return a number for each, "
            f"but returned {given!r:.200}; reduce over `axis=-1`"
        )
    achieved, desired = decoded()
    ends = find_terminations(owners, achieved, desired, count)
    values = rewards.astype("d").ravel().tolist()
    return b"".join(map(OUTCOME.pack, values, values, ends, [False] * count))


def owners_of(hosted: Hosted) -> list[Any]:
    """The layers that may have the methods, from the outermost in."""
    inner = hosted.layers[-1]
    if isinstance(inner, gymnasium.vector.SyncVectorEnv):
        return [*hosted.layers, *layers(inner.envs[0])]
    return list(hosted.layers)


def find_compute_reward(owners: list[Any]) -> Any:
    having = [owner for owner in owners if callable(getattr(owner, "compute_reward", None))]
    if not having and isinstance(owners[-1], gymnasium.vector.AsyncVectorEnv):
        raise Refusal(
            "the copies of an `AsyncVectorEnv` are in other processes; give the env itself, and "
            "use `workers`"
        )
    if not having:
        raise Refusal("neither the env nor a wrapper has a `compute_reward` method")
    for outer in owners[: owners.index(having[0])]:
        if isinstance(outer, REWARD_WRAPPERS) or CHANGE_REWARDS & {*gymnasium_bases(type(outer))}:
            raise Refusal(
                f"the wrapper `{type(outer).__name__}` changes rewards, and has no "
                "`compute_reward` method that does the same"
            )
    return having[0].compute_reward


def find_terminations(owners: list[Any], achieved: Any, desired: Any, count: int) -> list[bool]:
    """One pair at a time, since Gymnasium-Robotics' `compute_terminated` takes no batch."""
    methods = (getattr(owner, "compute_terminated", None) for owner in owners)
    method = next(filter(callable, methods), None)
    if method is None:
        return [False] * count
    try:
        pairs = zip(rows_of(achieved), rows_of(desired), strict=True)
        return [flag(method(*pair, {}), "the result of `compute_terminated`") for pair in pairs]
    except NotImplementedError:
        return [False] * count


def decode(codec: Codec, table: Any) -> Any:
    """Undoes `codec.encode` for each row of a table of bytes."""
    if isinstance(codec, Parts) and not isinstance(codec, Alternatives):
        parts, at = {}, 0
        for key, part in codec.parts.items():
            parts[key] = decode(part, table[:, at : at + part.size])
            at += part.size
        return tuple(parts.values()) if codec.is_tuple else parts
    table = np.ascontiguousarray(table)
    if isinstance(codec, Floats):
        values = table.view("f")
    elif isinstance(codec, Indices):
        values = table.view("I") + codec.start
    elif isinstance(codec, Pixels):
        stored = table.reshape(-1, *(codec.shape[axis] for axis in codec.axes))
        values = stored.transpose(0, *(np.argsort(codec.axes) + 1)) // (255 // codec.high)
    else:
        raise Refusal("a goal cannot be a `Text` or a `OneOf`")
    return values.astype(codec.dtype).reshape(-1, *codec.shape)


def with_columns(goals: Any) -> Any:
    """A batch of scalars has the shape `(count, 1)`, as in Stable-Baselines3."""
    return goals[:, None] if goals.ndim == 1 else goals


def each(goals: Any, change: Any) -> Any:
    """Applies `change` to each array of a nest."""
    if isinstance(goals, dict):
        return {key: each(part, change) for key, part in goals.items()}
    if isinstance(goals, tuple):
        return tuple(each(part, change) for part in goals)
    return change(goals)


def rows_of(goals: Any) -> Any:
    """The single goals of a batch."""
    if isinstance(goals, dict):
        return [dict(zip(goals, row, strict=True)) for row in rows_of(tuple(goals.values()))]
    return zip(*map(rows_of, goals), strict=True) if isinstance(goals, tuple) else goals
