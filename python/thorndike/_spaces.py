"""The bridge's codecs for a stored policy, which has its spaces only in the trainer's form."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from thorndike_bridge.errors import Refusal
from thorndike_bridge.masks import NAME as MASK
from thorndike_bridge.masks import Masks
from thorndike_bridge.spaces import Alternatives, Codec, Floats, Index, Indices, Leaf, Parts, Pixels

from ._errors import warn


def codec_of(space: dict[str, Any], name: str) -> Codec:
    """The one whose `ours` is `space`, but for any mask in it."""
    ((kind, content),) = space.items()
    if kind == "Dict":
        parts = {
            key: codec_of(part, f"{name}[{key!r}]") for key, part in content if "Mask" not in part
        }
        keys, numbered = list(parts), dict(enumerate(parts.values()))
        if keys == list(map(str, numbered)):
            return Parts(numbered, name, is_tuple=True)
        if len(keys) > 1 and keys == ["which", *map(str, range(len(keys) - 1))]:
            return Alternatives(dict(enumerate(parts[key] for key in keys[1:])), name)
        return Parts(parts, name, is_tuple=False)
    form: dict[str, Any] = {}
    if kind == "Converted":
        ((kind, content),), form = content[0].items(), content[1]

    def outer(shape: Any, dtype: str, **more: Any) -> SimpleNamespace:
        shape, dtype = tuple(form.get("shape", shape)), form.get("dtype", dtype)
        return SimpleNamespace(shape=shape, dtype=np.dtype(dtype), **more)

    if kind == "Discrete":
        return Index(outer((), "int64", n=content, start=form.get("starts", [0])[0]), name)
    if kind == "MultiDiscrete":
        array = outer([len(content)], "int64", nvec=content)
        starts = np.reshape(form["starts"], array.shape) if form else 0
        return Indices(array, name, starts, np.reshape(content, array.shape))
    if kind == "Image":
        channels = "Last" if form.get("channels_last") else "First"
        return Pixels(outer(content, "uint8"), name, 255 // form.get("scale", 1), channels)
    # JSON has `null` for an infinite limit.
    low, high = (
        np.reshape([infinity if it is None else it for it in content[side]], content["shape"])
        for side, infinity in (("low", -math.inf), ("high", math.inf))
    )
    return Floats(outer(content["shape"], "float32"), name, low, high)


def leaves(space: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The keys that lead to each part that is not a dict, and its space."""
    if "Dict" not in space:
        yield path, space
    for key, part in space.get("Dict", ()):
        yield from leaves(part, (*path, key))


def mapped(change: Any, codec: Codec, value: Any) -> Any:
    """`value` with `change(leaf, part)` for each of its parts. One that is missing stays so."""
    if not isinstance(codec, Parts):
        return change(codec, value)
    if isinstance(codec, Alternatives):
        return value
    if isinstance(value, Mapping):
        keys = {key: key if key in value else str(key) for key in codec.parts}
        return {
            key: mapped(change, codec.parts[key], value[own])
            for key, own in keys.items()
            if own in value
        }
    if codec.is_tuple and isinstance(value, (tuple, list)) and len(value) == len(codec.parts):
        return [mapped(change, part, value[key]) for key, part in codec.parts.items()]
    return value


def oriented(leaf: Leaf, value: Any) -> Any:
    """As in Stable-Baselines3, an image may have its channels at either end."""
    shape = np.shape(value)[-3:] if leaf.is_image and len(leaf.shape) == 3 else leaf.shape
    if shape != leaf.shape and len(shape) == 3:
        if (*shape[1:], shape[0]) == leaf.shape and leaf.channels_last:
            return np.moveaxis(value, -3, -1)
        if (shape[2], *shape[:2]) == leaf.shape and not leaf.channels_last:
            return np.moveaxis(value, -1, -3)
    return value


class Observations:
    """Turns one observation, or a batch, into the bytes of its rows with their masks."""

    def __init__(self, space: dict[str, Any], actions: Codec) -> None:
        self.codec = codec_of(space, "the observation")
        self.masks = Masks(None, actions, None, False)
        # Where a mask lies in a row, and the parts of an observation that may hold it.
        self.mask_at: int | None = None
        self.mask_paths: list[tuple[str, ...]] = []
        size = 0
        for path, part in leaves(space):
            if "Mask" in part:
                self.mask_at = size
            else:
                size += codec_of(part, "").size
            if "Mask" in part or MASK in path:
                self.mask_paths.append(path[: path.index(MASK) + 1] if MASK in path else path)
        # An env with a mask has its observation in a dict, whether or not it made one.
        self.is_wrapped = self.mask_at is not None and isinstance(self.codec, Parts)
        self.is_wrapped &= list(getattr(self.codec, "parts", ())) == ["observation"]
        self.has_warned = False

    def encode(self, observation: Any, masks: Any) -> tuple[bytes, int | None]:
        """Also gives the size of the batch, if it is one."""
        if masks is not None and self.mask_at is None:
            raise Refusal("`action_masks` cannot be obeyed: the policy was trained with no mask")
        if self.is_wrapped and not isinstance(observation, Mapping):
            observation = {"observation": observation}
        if self.mask_at is not None and masks is None:
            masks = self.mask_in(observation)
        observation = mapped(oriented, self.codec, observation)
        count = self.batch_size(observation)
        if count is None:
            return self.row(observation, masks), None
        if self.mask_at is None and isinstance(self.codec, Floats):
            array = np.asarray(observation)
            if array.dtype.kind in "biuf":
                return array.astype("f", copy=False).tobytes(), count
        rows = [mapped(lambda _, it, at=at: it[at], self.codec, observation) for at in range(count)]
        each_mask = [None] * count if masks is None else split_masks(masks, count)
        return b"".join(map(self.row, rows, each_mask)), count

    def batch_size(self, observation: Any) -> int | None:
        sizes: set[int | None] = set()

        def note(leaf: Leaf, value: Any) -> None:
            shape = np.shape(value)
            is_batch = len(shape) > 0 and shape[1:] == leaf.shape
            if not is_batch and shape != leaf.shape and (shape or leaf.count != 1):
                raise Refusal(
                    f"{leaf.name} has shape {shape}, and the policy takes {leaf.shape}, or a "
                    "batch of those along a first axis"
                )
            sizes.add(shape[0] if is_batch else None)

        mapped(note, self.codec, observation)
        if len(sizes) > 1:
            raise Refusal("the observation's parts differ in their number of rows")
        return next(iter(sizes), None)

    def mask_in(self, observation: Any) -> Any:
        for path in self.mask_paths:
            found = observation
            for key in path:
                found = found.get(key) if isinstance(found, Mapping) else None
            if found is not None:
                return found
        if not self.has_warned:
            self.has_warned = True
            warn("the policy was trained with a mask, and without `action_masks` takes any action")
        return None

    def row(self, observation: Any, mask: Any) -> bytes:
        data = self.codec.encode(observation)
        if self.mask_at is None:
            return data
        flags = b"\1" * self.masks.choices if mask is None else self.masks.read(None, {MASK: mask})
        return data[: self.mask_at] + flags + data[self.mask_at :]


def split_masks(masks: Any, count: int) -> list[Any]:
    if isinstance(masks, Mapping):
        parts = [split_masks(part, count) for part in masks.values()]
        return [dict(zip(masks, row, strict=True)) for row in zip(*parts, strict=True)]
    if count == 1 and np.ndim(masks) == 1:
        return [masks]
    if not hasattr(masks, "__len__") or len(masks) != count:
        raise Refusal(f"`action_masks` must have a row for each of the {count} observations")
    return list(masks)


def stacked(actions: list[Any]) -> Any:
    """A batch of actions, as a vector env takes it."""
    first = actions[0]
    if isinstance(first, dict):
        return {key: stacked([action[key] for action in actions]) for key in first}
    if isinstance(first, tuple):
        return tuple(stacked(list(parts)) for parts in zip(*actions, strict=True))
    return np.array(actions)
