"""Finding an env's action mask, and reading it as a byte for each choice."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .errors import Refusal
from .spaces import Codec

NAME = "action_mask"
# Other libraries' names for a mask, and slips of the pen.
NEAR_NAMES = ("action_masks", "action_mask", "valid_action_mask", "legal_actions", "avail_actions")
OFF = "or set `mask: false`"


def parts_named(space: Any, name: str) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The keys that lead to each part of this name, the outermost first, and its space."""
    if isinstance(space, spaces.Dict):
        if name in space.spaces:
            yield (name,), space[name]
        for key, part in space.spaces.items():
            yield from (((key, *path), it) for path, it in parts_named(part, name) if key != name)


def has_mask(info: Any) -> bool:
    return isinstance(info, Mapping) and info.get(NAME) is not None


class Masks:
    """A mask comes from `info`, from a method or from the observation, in that order."""

    def __init__(
        self, space: Any, actions: Codec, method: Callable[[], Any] | None, may_read_part: bool
    ) -> None:
        self.actions, self.method = actions, method
        self.choices = sum(actions.sizes)
        self.path: tuple[Any, ...] = ()
        self.warnings: list[str] = []
        found = list(parts_named(space, NAME))
        if not found:
            return
        path, part = found[0]
        # Version 0.1 read only a flat part at the top, and what it stored must still fit.
        if may_read_part or (path, part.shape) == ((NAME,), (self.choices,)):
            self.check_part([it for it, _ in found], part)
            self.path = path
        else:
            self.warnings.append(
                f"the observation's `{NAME}` is not obeyed, since the stored policy has no mask"
            )

    def check_part(self, paths: list[tuple[Any, ...]], part: Any) -> None:
        problem = None
        if not self.choices:
            problem = "no action is discrete"
        elif len(paths) > 1 and len(paths[0]) > 1:
            problem = "it has several, and one mask must cover all the actions"
        else:
            try:
                self.entries(part.sample())
            except Refusal as refusal:
                problem = str(refusal)
        # With the method there, the part is not read.
        if problem and not (self.choices and self.method):
            raise Refusal(
                f"the observation has a part `{NAME}` that cannot be obeyed: {problem}; "
                f"mend it, {OFF}",
                "mask",
            )

    def is_masked(self) -> bool | None:
        """`None` if only the `info` of a reset can tell."""
        if not self.choices:
            return False
        return True if self.method or self.path else None

    def read(self, observation: Any, info: Any) -> bytes:
        if has_mask(info):
            mask = info[NAME]
        elif self.method:
            mask = self.method()
        else:
            mask = functools.reduce(operator.getitem, self.path, observation) if self.path else None
        if mask is None:
            raise Refusal(f"it gave no action mask, as it did before; give one, {OFF}")
        if type(mask) is np.ndarray and mask.shape == (self.choices,) and mask.itemsize == 1:
            data = mask.tobytes()
            if not data.translate(None, b"\0\1"):
                return data
        entries = self.entries(mask)
        flags = entries.astype(bool)
        # A list of the legal actions, or a mask to be added to logits, would be read wrongly.
        if entries.dtype != bool and (entries != flags).any():
            raise Refusal(
                f"its action mask must have 1 for a legal choice and 0 for any other: {mask!r:.200}"
            )
        return bytes(flags.tobytes())

    def read_last(self, observation: Any, info: Any) -> bytes:
        """Nothing is played from an episode's last state, so an env may have no mask for it."""
        try:
            flags = self.read(observation, info)
        except Exception:
            flags = bytes(self.choices)
        parts = []
        for size in self.actions.sizes:
            part, flags = flags[:size], flags[size:]
            parts.append(part if any(part) else b"\1" * size)
        return b"".join(parts)

    def entries(self, mask: Any) -> Any:
        try:
            arrays = self.actions.flatten_mask(mask)
        except (LookupError, TypeError):
            raise Refusal(f"its action mask lacks a part of the action: {mask!r:.200}") from None
        entries = np.concatenate(arrays)
        if entries.dtype.kind not in "biuf":
            raise Refusal(
                "its action mask must be an array, or a tuple or dict with the parts of the "
                f"action, but is {mask!r:.200}"
            )
        if len(entries) != self.choices:
            raise Refusal(f"its action mask has {len(entries)} entries, for {self.choices} choices")
        # Each array must end where some action's choices do.
        ends = set(itertools.accumulate(map(len, arrays)))
        is_split = len(self.actions.sizes) > 1 and max(map(len, arrays)) > 1
        if is_split and not ends <= set(itertools.accumulate(self.actions.sizes)):
            raise Refusal(
                f"its action mask has rows of {[len(array) for array in arrays]} entries, for "
                f"actions of {list(self.actions.sizes)} choices"
            )
        return entries


def overlooked(layers: list[Any], space: Any, info: Any) -> list[str]:
    """Warnings for an env that has no mask that is read, but something that looks like one."""
    places = [f'`info["{name}"]`' for name in NEAR_NAMES if name in (info or {})]
    places += [
        f"the observation's `{name}`" for name in NEAR_NAMES if any(parts_named(space, name))
    ]
    places += [f"`{name}`" for name in NEAR_NAMES if any(hasattr(it, name) for it in layers)]
    if any(any(parts_named(getattr(it, "observation_space", None), NAME)) for it in layers[1:]):
        places.append(f"the `{NAME}` that a wrapper takes out of the observation")
    return [
        f"{place} looks like an action mask, and is not obeyed; give it as "
        f'`info["{NAME}"]` or by a method `action_masks()`, {OFF}'
        for place in places[:1]
    ]
