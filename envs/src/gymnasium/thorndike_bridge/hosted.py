"""What one env and a vector env have in common: their state, parameters and pictures."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from .attributes import differences, hashes
from .errors import Refusal, describe
from .events import NUMBERS, counted
from .generators import Generators, for_json
from .making import Made
from .state_dicts import StateDicts, has

PICTURE = struct.Struct("=IId")


def find_parameter(layers: list[Any], name: str) -> tuple[Any, bool]:
    """The outermost layer that has it (`None` for the envs within a vector env), and whether it
    is an integer."""
    holders = [layer for layer in layers if has(layer, name)][:1]
    values, inner = [getattr(holder, name) for holder in holders], layers[-1]
    if not holders and hasattr(inner, "set_attr") and all(inner.call("has_wrapper_attr", name)):
        holders, values = [None], list(inner.get_attr(name))
    if not holders:
        raise Refusal(
            f"neither the env nor a wrapper has an attribute `{name}`; "
            "give it a first value in `__init__`"
        )
    if not isinstance(values[0], (*NUMBERS, type(None))):
        raise Refusal(f"the env's `{name}` is not a number, but {values[0]!r:.100}")
    return holders[0], isinstance(values[0], (int, np.integer))


class Hosted:
    def __init__(self, made: Made, warnings: list[str]) -> None:
        self.env, self.keepers, self.globals = made.env, made.keepers, made.globals
        self.generators = Generators(made)
        self.layers = self.generators.layers
        self.state_dicts = StateDicts(self.layers, warnings)
        # Why the last snapshot lacks the env's `state_dict`, if it does.
        self.problem = ""
        self.parameters: dict[str, tuple[Any, bool]] = {}

    def snapshot(self) -> dict[str, Any]:
        states = self.generators.states()
        try:
            self.problem = ""
            return states | {"state_dicts": self.state_dicts.take()}
        except Exception as error:
            self.problem = f"its `state_dict` cannot be kept: {describe(error)}"
            return states

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.globals.install()
        # `load_state_dict` may make new generators, which then get their states.
        self.state_dicts.load(snapshot.get("state_dicts", {}))
        self.generators.restore(snapshot)

    def saved(self, snapshot: dict[str, Any]) -> bytes:
        """The snapshot, the hashes of the attributes as they stand, and any problem."""
        origin = json.dumps(snapshot, default=for_json) if snapshot else ""
        parts = (origin, json.dumps(self.hashes()))
        return b"".join(counted(part.encode()) for part in parts) + self.problem.encode(
            errors="replace"
        )

    def hashes(self) -> dict[str, int]:
        return self.hashes_of(self.generators.owners)

    def hashes_of(self, owners: list[Any]) -> dict[str, int]:
        return hashes(owners, self.layers + self.keepers)

    def compare(self, saved: str) -> bytes:
        return differences(json.loads(saved), self.hashes()).encode(errors="replace")

    def find_parameter(self, name: str) -> tuple[Any, bool]:
        if name not in self.parameters:
            self.parameters[name] = find_parameter(self.layers, name)
        return self.parameters[name]

    def set_parameters(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            holder, was_integer = self.find_parameter(name)
            given = int(value) if was_integer and value == int(value) else value
            if holder is None:
                self.layers[-1].set_attr(name, given)
            elif hasattr(holder, "set_wrapper_attr"):
                holder.set_wrapper_attr(name, given)
            else:
                setattr(holder, name, given)

    def reset_env(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        is_pair = isinstance(result, (tuple, list)) and len(result) == 2
        if not is_pair or not isinstance(result[1], (dict, type(None), Mapping)):
            raise Refusal(f"`reset` must return (observation, info), but returned {result!r:.200}")
        for keeper in self.keepers:
            keeper.score = 0.0
        return result

    def picture(self, rendered: Any) -> bytes:
        picture = np.asarray(rendered)
        if picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise Refusal(f"`render` must give height x width x 3, but gave {picture.shape}")
        if picture.dtype.kind == "f" and picture.max() <= 1:
            picture = picture * 255
        height, width, _channels = picture.shape
        rate = self.env.metadata.get("render_fps") or 30
        pixels: bytes = picture[..., :3].astype("B").tobytes()
        return PICTURE.pack(width, height, rate) + pixels


def not_five(result: Any) -> Refusal:
    return Refusal(
        "`step` must return (observation, reward, terminated, truncated, info), "
        f"but returned {result!r:.200}"
    )
