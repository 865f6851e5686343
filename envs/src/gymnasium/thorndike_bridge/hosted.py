"""One env, and the calls that the trainer makes to it. Each takes and gives bytes."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from .errors import Refusal
from .generators import Generators, for_json
from .making import layers, make
from .spaces import codec

# Reward, raw reward, terminated, truncated. The observation, its mask and the infos follow.
OUTCOME = struct.Struct("=dd??")
LENGTH = struct.Struct("=I")
FLOAT = struct.Struct("=d")
PICTURE = struct.Struct("=IId")
NUMBERS = (float, int, np.floating, np.integer, np.bool_)
MAPPINGS = (dict, Mapping)  # The first is only there to be quick.
# An env that makes up new names as it goes must not flood the logs.
MOST_INFO_NAMES = 256
MOST_INFO_DEPTH = 3


class Hosted:
    def __init__(self, request: bytes) -> None:
        settings = json.loads(request)
        self.env, self.scored = make(settings)
        self.generators = Generators(layers(self.env))
        self.observations = codec(self.env.observation_space, "the observation", is_action=False)
        self.actions = codec(self.env.action_space, "the action", is_action=True)
        self.choices = sum(self.actions.sizes)
        self.may_mask = settings["mask"] and self.choices > 0
        self.masked = False
        has_method = self.env.has_wrapper_attr("action_masks")
        self.mask_method = self.env.get_wrapper_attr("action_masks") if has_method else None
        space = self.env.observation_space
        part = space.spaces.get("action_mask") if isinstance(space, gymnasium.spaces.Dict) else None
        self.observes_mask = getattr(part, "shape", None) == (self.choices,)
        self.info_names: dict[Any, bytes] = {}
        # The generators' states, as they were just before the last unseeded reset.
        self.origin: dict[str, Any] = {}

    def describe(self) -> bytes:
        limit = self.env.spec and self.env.spec.max_episode_steps
        description = {
            "observations": self.observations.ours,
            "actions": self.actions.ours,
            "time_limit": int(limit) if limit and math.isfinite(limit) else None,
            "may_mask": self.may_mask,
        }
        return json.dumps(description).encode()

    def find_mask(self, _: bytes) -> bytes:
        is_known = self.observes_mask or callable(self.mask_method)
        return bytes([is_known or has_mask(self.reset_env(0)[1])])

    def seed(self, request: bytes) -> bytes:
        """The first reset. It also seeds what envs draw from in place of their own generator."""
        seed, self.masked = json.loads(request)
        self.generators.seed(seed)
        self.origin = {}
        return self.first_step(seed)

    def reset(self, _: bytes) -> bytes:
        self.origin = self.generators.states()
        return self.first_step(None)

    def get_origin(self, _: bytes) -> bytes:
        return json.dumps(self.origin, default=for_json).encode() if self.origin else b""

    def reset_from(self, origin: bytes) -> bytes:
        self.generators.restore(json.loads(origin))
        return self.reset(b"")

    def step(self, action: bytes) -> bytes:
        result = self.env.step(self.actions.decode(action, 0))
        if not isinstance(result, (tuple, list)) or len(result) != 5:
            raise Refusal(
                "`step` must return (observation, reward, terminated, truncated, info), "
                f"but returned {result!r:.200}"
            )
        observation, reward, terminated, truncated, info = result
        raw = reward = reward if isinstance(reward, float) else number(reward, "the reward")
        if self.scored:
            raw, self.scored.score = self.scored.score, 0.0
        terminated, truncated = flag(terminated, "`terminated`"), flag(truncated, "`truncated`")
        outcome = OUTCOME.pack(reward, raw, terminated, truncated)
        return self.record(outcome, observation, info, terminated or truncated)

    def render(self, _: bytes) -> bytes:
        if self.env.render_mode != "rgb_array":
            return b""
        picture = np.asarray(self.env.render())
        if picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise Refusal(f"`render` must give height x width x 3, but gave {picture.shape}")
        if picture.dtype.kind == "f" and picture.max() <= 1:
            picture = picture * 255
        height, width, _channels = picture.shape
        rate = self.env.metadata.get("render_fps") or 30
        pixels: bytes = picture[..., :3].astype("B").tobytes()
        return PICTURE.pack(width, height, rate) + pixels

    def reset_env(self, seed: int | None) -> Any:
        result = self.env.reset(seed=seed)
        is_pair = isinstance(result, (tuple, list)) and len(result) == 2
        if not is_pair or not isinstance(result[1], (Mapping, type(None))):
            raise Refusal(f"`reset` must return (observation, info), but returned {result!r:.200}")
        return result

    def first_step(self, seed: int | None) -> bytes:
        observation, info = self.reset_env(seed)
        if self.scored:
            self.scored.score = 0.0
        return self.record(bytes(OUTCOME.size), observation, info, ended=False)

    def record(self, outcome: bytes, observation: Any, info: Any, ended: bool) -> bytes:
        """Copies everything at once, since envs reuse and share their buffers."""
        parts = [outcome, self.observations.encode(observation)]
        if self.masked:
            parts.append((self.last_mask if ended else self.mask)(observation, info).tobytes())
        if isinstance(info, MAPPINGS) and info:
            if self.may_mask and not self.masked and has_mask(info):
                raise Refusal(
                    'it gave `info["action_mask"]` now, but not from its first `reset`; '
                    "give it always, or set `mask: false`"
                )
            self.add_infos(info, (), parts)
        return b"".join(parts)

    def mask(self, observation: Any, info: Any) -> Any:
        if has_mask(info):
            mask = info["action_mask"]
        elif callable(self.mask_method):
            mask = self.mask_method()
        else:
            mask = observation["action_mask"] if self.observes_mask else None
        if mask is None:
            raise Refusal(
                "it gave no action mask, as it did before; give one, or set `mask: false`"
            )
        entries = np.concatenate(self.actions.flatten_mask(mask))
        if len(entries) != self.choices:
            raise Refusal(f"its action mask has {len(entries)} entries, for {self.choices} choices")
        flags = entries.astype(bool)
        # A list of the legal actions, or a mask to be added to logits, would be read wrongly.
        if entries.dtype != bool and (entries != flags).any():
            raise Refusal(
                f"its action mask must have 1 for a legal choice and 0 for any other: {mask!r:.200}"
            )
        return flags

    def last_mask(self, observation: Any, info: Any) -> Any:
        """Nothing is played from an episode's last state, so an env may have no mask for it."""
        try:
            flags = self.mask(observation, info)
        except Exception:
            flags = np.zeros(self.choices, bool)
        parts = np.split(flags, np.cumsum(self.actions.sizes[:-1], dtype=int))
        return np.concatenate([part | ~part.any() for part in parts])

    def add_infos(self, info: Any, path: tuple[Any, ...], parts: list[bytes]) -> None:
        for key, value in info.items():
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, NUMBERS):
                name = self.info_names.get((path, key)) or self.name_info(path, key)
                # This leaves out NaN, and integers that no float holds.
                if name and (isinstance(value, np.generic) or -1e308 < value < 1e308):
                    parts.append(name + FLOAT.pack(value))
            elif isinstance(value, dict) and len(path) < MOST_INFO_DEPTH:
                self.add_infos(value, (*path, key), parts)

    def name_info(self, path: tuple[Any, ...], key: Any) -> bytes | None:
        if len(self.info_names) >= MOST_INFO_NAMES:
            return None
        name = "/".join(map(str, (*path, key))).encode(errors="backslashreplace")
        return self.info_names.setdefault((path, key), LENGTH.pack(len(name)) + name)


def has_mask(info: Any) -> bool:
    return isinstance(info, MAPPINGS) and info.get("action_mask") is not None


def number(value: Any, what: str) -> Any:
    if isinstance(value, NUMBERS):
        return value
    try:
        return float(np.asarray(value).item() + 0)
    except (TypeError, ValueError):
        raise Refusal(f"{what} must be one number, but is {value!r:.200}") from None


def flag(value: Any, what: str) -> bool:
    """Python's own truth would end an episode on `[False]`."""
    return bool(value if value is None or isinstance(value, NUMBERS) else number(value, what))
