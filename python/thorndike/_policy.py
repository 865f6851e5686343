"""A trained policy: playing, saving and exporting it."""

from __future__ import annotations

import json
import random
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from thorndike_bridge.errors import Refusal
from thorndike_bridge.spaces import Floats, Index

from . import _native
from ._spaces import Observations, codec_of, stacked

Output = Literal["probabilities", "value", "q_values"]


class Policy:
    """Everything between a raw observation and a legal action. See `load` and `Run.policy`.

    `Policy(path)` is `load(path)`, and as an opponent it is recorded by that path.
    """

    def __init__(self, native: _native.Policy | str | PathLike[str], /) -> None:
        self._path = None
        if not isinstance(native, _native.Policy):
            self._path, native = Path(native), load(native)._native
        self._native: _native.Policy = native
        description = json.loads(native.describe())
        seen, whole, actions = description["spaces"]
        self._actions = codec_of(actions, "the action")
        self._observations = Observations(seen, self._actions)
        self._whole = None if whole == seen else Observations(whole, self._actions)
        self._outputs: list[str] = description["outputs"]
        self._is_recurrent: bool = description["is_recurrent"]
        self._has_state: bool = self._is_recurrent or description["spec"]["frame_stack"] > 1
        self._can_sample = "q_values" not in self._outputs
        self._seeds = random.Random()
        # The shape of an array of `float32` that is an observation just as it is.
        codec = self._observations.codec
        self._plain_shape = codec.shape if isinstance(codec, Floats) else None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action and the next state, for one observation or a batch, as in Stable-Baselines3.

        Args:
            observation: As the env gives it, before any normalisation or stacking of frames.
            state: What the last call returned, or `None` to start every episode. It is `None`
                unless the policy is recurrent or stacks frames.
            episode_start: For each env, whether this observation starts a new episode.
            deterministic: Whether to take the greedy action, or draw one. DQN and PQN are always
                greedy, and TD3 refuses to draw.
            action_masks: For a policy that was trained with a mask: 1 for each legal choice.
        """
        if (
            type(observation) is np.ndarray
            and observation.shape == self._plain_shape
            and observation.dtype == np.float32
            and action_masks is None
        ):
            data, count = observation.tobytes(), None
        else:
            data, count = encoded(self._observations, observation, action_masks)
        seed = None if deterministic or not self._can_sample else self._seeds.getrandbits(64)
        starts = None
        if state is not None:
            check_state(state)
            starts = starts_of(episode_start, count or 1)
        data, state = self._native.act(data, seed, state, starts, self._has_state)
        codec = self._actions
        if count is None:
            return codec.decode(data, 0), state
        if isinstance(codec, Index):
            return np.frombuffer(data, "I") + np.int64(codec.first), state
        if isinstance(codec, Floats):
            return codec.decode_array(data), state
        return stacked(list(codec.decode_each(data))), state

    def outputs(
        self, observation: Any, state: Any = None, action_masks: Any = None
    ) -> dict[str, np.ndarray[Any, np.dtype[np.float64]]]:
        """Those of `probabilities`, `value` and `q_values` that the policy has.

        The arguments are those of `predict`. `value` is left out if the observation lacks the
        `critic_only` parts, or if a recurrent policy is given a `state`, which is only the actor's.
        """
        if state is not None:
            check_state(state)
        names, is_whole = self._outputs, self._whole is not None and "value" in self._outputs
        if self._whole and is_whole:
            try:
                data, count = self._whole.encode(observation, action_masks)
            except Refusal:
                is_whole = False
        if not is_whole:
            data, count = encoded(self._observations, observation, action_masks)
        if (self._whole and not is_whole) or (state is not None and self._is_recurrent):
            names = [name for name in names if name != "value"]
        rows = () if count is None else (count,)
        return {
            name: np.frombuffer(values).reshape(rows if name == "value" else (*rows, -1)).copy()
            for name, values in zip(
                names, self._native.outputs(data, is_whole, names, state), strict=True
            )
        }

    def seed(self, seed: int) -> None:
        """Makes the actions that `predict` draws from now on repeatable."""
        self._seeds.seed(int(seed))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a policy file, which `load` and `start_from` take."""
        self._native.save(path)

    def to_bytes(self) -> bytes:
        """The contents of its policy file."""
        return self._native.to_bytes()

    @staticmethod
    def from_bytes(data: bytes) -> Policy:
        """Reads the contents of a policy file."""
        return Policy(_native.Policy.from_bytes(bytes(data)))

    def export_onnx(
        self, path: str | PathLike[str], outputs: Sequence[Output] = (), *, sample: bool = False
    ) -> None:
        """Writes an ONNX model, as `thorndike export` does."""
        names = [outputs] if isinstance(outputs, str) else list(map(str, outputs))
        Path(path).write_bytes(self._native.to_onnx(names, sample))

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy.from_bytes, (self.to_bytes(),)


def load(path: str | PathLike[str], best: bool = False) -> Policy:
    """The policy in a policy file, or the last or the `best` one of a run's folder."""
    path = Path(path)
    if not path.is_dir():
        path.stat()
        if best:
            raise ValueError(f"`best` chooses a policy of a run's folder, and {path} is a file")
        return Policy(_native.Policy.of_file(path))
    try:
        return Policy(_native.Policy.of_run(path, best))
    except ValueError:
        # A Rust program's run may name envs and agents that are unknown here.
        file = path / ("best.safetensors" if best else "policy.safetensors")
        if not file.exists():
            raise
    return Policy(_native.Policy.of_file(file))


def encoded(observations: Observations, observation: Any, masks: Any) -> tuple[bytes, int | None]:
    if isinstance(observation, tuple) and len(observation) == 2:
        is_pair = isinstance(observation[1], dict)
        if is_pair and not getattr(observations.codec, "is_tuple", False):
            raise ValueError("this is the pair that `reset` returns; pass only its observation")
    try:
        return observations.encode(observation, masks)
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None


def check_state(state: Any) -> None:
    if not isinstance(state, _native.PolicyState):
        raise ValueError(f"`state` must be what `predict` returned, but is {state!r:.100}")


def starts_of(episode_start: Any, count: int) -> list[bool] | None:
    if episode_start is None:
        return None
    starts = np.asarray(episode_start, bool).ravel()
    if starts.size not in (1, count):
        raise ValueError(f"`episode_start` has {starts.size} entries, for {count} observations")
    return list(np.broadcast_to(starts, count).tolist())
