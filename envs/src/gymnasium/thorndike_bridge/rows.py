"""The bytes of one copy's step or reset, and the description of a batch of such rows."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import Refusal
from .events import NUMBERS, Infos
from .given import Given
from .hosted import Hosted
from .masks import Masks, has_mask
from .spaces import Codec, codec

# Reward, raw reward, terminated, truncated. The observation and its mask follow.
OUTCOME = struct.Struct("=dd??")
NO_OUTCOME = bytes(OUTCOME.size)
# A row, its seed or `NO_SEED`, and whether a later resume is to replay from this reset.
RESET = struct.Struct("=III")
NO_SEED = 0xFFFFFFFF


@dataclass(frozen=True)
class Request:
    """What `batch.rs` asks for."""

    settings: dict[str, Any]
    # What `settings["maker"]` stands for.
    given: Given | None
    indices: list[int]
    seeds: list[int]
    # Whether it only shows the spaces, the mask and the speed.
    is_spare: bool
    is_rendering: bool
    grid_axes: list[int]
    has_spare_core: bool
    # Whether the stored policy that will play has a mask, if there is one.
    recorded_mask: bool | None


class Row:
    """Copies everything at once, since envs reuse and share their buffers."""

    def __init__(
        self,
        row: int,
        spaces: tuple[Any, Any],
        mask_method: Callable[[], Any] | None,
        request: Request,
    ) -> None:
        channels, self.space = request.settings["channels"], spaces[0]
        self.observations = codec(spaces[0], "the observation", is_action=False, channels=channels)
        self.actions = codec(spaces[1], "the action", is_action=True)
        self.encode, self.infos = self.observations.encode, Infos(row)
        self.masks = None
        if request.settings["mask"]:
            may_read_part = request.recorded_mask is not False
            self.masks = Masks(spaces[0], self.actions, mask_method, may_read_part)
        self.is_masked = self.refuses_masks = False
        self.blank = b""

    def use_mask(self, is_masked: bool) -> None:
        choices = sum(self.actions.sizes)
        self.is_masked = is_masked
        self.refuses_masks = not is_masked and self.masks is not None and choices > 0
        # A valid row, for a copy that has nothing to show.
        self.blank = NO_OUTCOME + bytes(self.observations.size) + b"\1" * choices * is_masked

    def observe(
        self, observation: Any, info: Any, events: list[bytes], terminated: Any, truncated: Any
    ) -> bytes:
        """The observation with its mask. The numbers in `info` go to `events`."""
        try:
            data = self.encode(observation)
        except Refusal:
            # A terminated episode's last observation may be anything.
            if not terminated:
                raise
            data = bytes(self.observations.size)
        if self.is_masked:
            data += self.mask(observation, info, terminated or truncated)
        if (type(info) is dict or isinstance(info, Mapping)) and info:
            self.report(info, events)
        return data

    def mask(self, observation: Any, info: Any, is_last: Any) -> bytes:
        if not self.is_masked or not self.masks:
            return b""
        return (self.masks.read_last if is_last else self.masks.read)(observation, info)

    def report(self, info: Any, events: list[bytes]) -> None:
        if "action_mask" in info:
            self.check_mask(info)
        events.append(self.infos.encode(info))

    def check_mask(self, info: Any) -> None:
        if self.refuses_masks and has_mask(info):
            raise Refusal(
                'it gave `info["action_mask"]` now, but not from its first `reset` or to the '
                "policy in training; give it always, or set `mask: false`"
            )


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


def mask_method(hosted: Hosted) -> Any:
    methods = (getattr(layer, "action_masks", None) for layer in hosted.layers)
    return next(filter(callable, methods), None)


def split_step(request: bytes) -> tuple[Any, bytes]:
    """The rows, and the bytes of their actions."""
    end = 4 + 4 * memoryview(request)[:4].cast("I")[0]
    return memoryview(request)[4:end].cast("I"), request[end:]


def split_reset(request: bytes) -> tuple[list[Any], dict[str, float]]:
    """A `RESET` for each row, and the env parameters."""
    end = 4 + RESET.size * memoryview(request)[:4].cast("I")[0]
    parameters = json.loads(request[end:]) if len(request) > end else {}
    return list(RESET.iter_unpack(request[4:end])), parameters


def describe_batch(
    rows: list[Row], hosted: Hosted, limit: Any, request: Request, warnings: list[str]
) -> dict[str, Any]:
    first = rows[0]
    spaces = [[row.observations.ours, row.actions.ours] for row in rows]
    warnings = warnings + (first.masks.warnings if first.masks else [])
    return {
        "spaces": spaces[:1] + [pair for pair in spaces if pair != spaces[0]],
        "time_limit": int(limit) if limit and limit > 0 and math.isfinite(limit) else None,
        "is_masked": first.masks.is_masked() if first.masks else False,
        "has_state_dict": bool(hosted.state_dicts.own),
        "is_vector": request.settings["vectorized"],
        "warnings": list(dict.fromkeys(warnings + about_channels(first.observations, request))),
    }


def about_channels(observations: Codec, request: Request) -> list[str]:
    grids = observations.grids()
    if request.settings["channels"] and not grids:
        return ["env.channels: has no effect, since nothing that is observed has a channel axis"]
    return [
        f"env.channels: {grid.name} has the shape {grid.shape}, and its "
        f"{'last' if grid.channels_last else 'first'} axis was taken to hold its channels; "
        "say `channels: First` or `channels: Last`"
        for grid in grids
        if grid.is_in_doubt and (len(grid.shape) in request.grid_axes or grid.is_image)
    ]
