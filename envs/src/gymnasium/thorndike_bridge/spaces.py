"""Gymnasium's spaces as Thorndike's, and their values as bytes."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .errors import Refusal

INDEX = struct.Struct("=I")
SINGLE, DOUBLE, BOOL, BYTE = map(np.dtype, "fd?B")
# An integer action with more values than this is chosen as a float, and rounded.
MOST_CHOICES = 256
# JSON has no infinity. This becomes one as an f32.
INFINITE = 1e39
# Envs write "no limit" as the largest number of their dtype, too.
AS_GOOD_AS_INFINITE = 1e18


class Codec:
    """One space. `ours` is it as a Rust `Space` in JSON, and `size` is the bytes of a value."""

    ours: dict[str, Any]
    size: int
    # The number of choices of each discrete entry.
    sizes: tuple[int, ...] = ()
    # Any array of this dtype and shape is an observation, whose bytes `convert_raw` takes.
    raw_dtype: Any = None
    shape: tuple[int, ...] = ()
    # Whether those bytes need no converting.
    is_raw_ours = False

    def encode(self, observation: Any) -> bytes:
        raise NotImplementedError

    def convert_raw(self, data: bytes) -> bytes:
        """Encodes many observations, which lie one after another."""
        raise NotImplementedError

    def decode(self, data: bytes, at: int) -> Any:
        """A new action, which the env may keep or change."""
        raise NotImplementedError

    def decode_each(self, data: bytes) -> Iterable[Any]:
        """The actions of several envs, which lie one after another."""
        return [self.decode(data, at) for at in range(0, len(data), self.size)]

    def flatten_mask(self, mask: Any) -> list[Any]:
        """Arrays that together have a flag for each choice."""
        return flatten(mask, self.sizes)

    def grids(self) -> list[Leaf]:
        """The parts that have a channel axis."""
        return []


def flatten(mask: Any, sizes: tuple[int, ...] = ()) -> list[Any]:
    """An array with a row for each action is kept as rows, so that their lengths can be checked."""
    if isinstance(mask, np.ndarray) and mask.ndim > 1 and len(sizes) > 1:
        return list(mask.reshape(-1, mask.shape[-1]))
    if isinstance(mask, (tuple, list)) and mask and not np.isscalar(mask[0]):
        return [array for part in mask for array in flatten(part)]
    return [np.ravel(mask)]


class Leaf(Codec):
    is_image = False
    # For an image or a grid: where its channels are, and whether that is a guess that may be wrong.
    channels_last: bool | None = None
    is_in_doubt = False

    def __init__(self, space: Any, name: str) -> None:
        self.space, self.name, self.dtype = space, name, space.dtype
        self.shape = tuple(int(length) for length in space.shape)
        self.count = int(np.prod(self.shape))
        self.size = 4 * self.count

    def grids(self) -> list[Leaf]:
        return [] if self.channels_last is None else [self]

    def place_channels(self, channels: str | None, guess: bool) -> None:
        """`guess` says whether the last axis holds them, for when the user has not."""
        self.channels_last = channels == "Last" if channels else guess
        axes = list(self.shape[-3:])
        count = axes.pop(-1 if self.channels_last else 0)
        is_square = len(axes) == 2 and axes[0] == axes[1]
        is_clear = count < min(axes) and (count <= 4 or is_square)
        self.is_in_doubt = not channels and not is_clear and self.count > 1

    def convert(self, starts: Any = (), channels_last: bool = False, scale: int = 1) -> None:
        """Records that Rust sees values in another form than the env does."""
        form = {"shape": self.shape, "dtype": self.dtype.name, "starts": starts}
        form |= {"channels_last": channels_last, "scale": scale}
        self.ours = {"Converted": [self.ours, form]}

    def array(self, value: Any) -> Any:
        try:
            array = np.asarray(value)
        except ValueError:
            array = None
        if array is None or array.dtype.kind not in "biuf":
            raise Refusal(f"{self.name} is not an array of numbers, but {value!r:.200}")
        if array.shape != self.shape and not array.size == self.count == 1:
            raise Refusal(f"{self.name} has shape {array.shape}, and its space has {self.shape}")
        return array

    def outside(self, array: Any) -> Refusal:
        return Refusal(f"{self.name} is outside its space, {self.space}: {array!s:.200}")


class Floats(Leaf):
    def __init__(self, space: Any, name: str, low: Any, high: Any) -> None:
        super().__init__(space, name)
        self.is_single = self.is_raw_ours = self.dtype == SINGLE
        self.raw_dtype = self.dtype
        limits = np.array(
            [np.broadcast_to(limit, self.shape).ravel() for limit in (low, high)], "d"
        )
        self.low, self.high = limits
        # Limits move inwards to the nearest f32, so that an exported policy stays within them.
        with np.errstate(over="ignore"):
            near = limits.astype("f")
        is_outside = np.array([near[0] < self.low, near[1] > self.high])
        limits = np.sort(np.where(is_outside, np.nextafter(near, near[::-1]), near), 0).astype("d")
        limits = np.where(abs(limits) < AS_GOOD_AS_INFINITE, limits, np.sign(limits) * INFINITE)
        low, high = limits.tolist()
        self.ours = {"Box": {"shape": self.shape, "low": low, "high": high}}

    def as_grid(self, channels: str | None) -> Floats:
        """Its values stay in their order, and a network that convolves them moves the axis."""
        if len(self.shape) in (2, 3):
            first, *middle, last = self.shape
            is_square = [first] == middle != [last], [last] == middle != [first]
            self.place_channels(channels, is_square[0] or (last < first and not is_square[1]))
            self.ours["Box"]["channels_last"] = self.channels_last
        return self

    def encode(self, observation: Any) -> bytes:
        if type(observation) is np.ndarray and observation.shape == self.shape:
            if observation.dtype is SINGLE:
                return observation.tobytes()
            if observation.dtype is DOUBLE:
                return observation.astype(SINGLE).tobytes()
        data: bytes = self.array(observation).astype("f", copy=False).tobytes()
        return data

    def convert_raw(self, data: bytes) -> bytes:
        return np.frombuffer(data, self.dtype).astype(SINGLE).tobytes()

    def decode(self, data: bytes, at: int) -> Any:
        return self.decode_array(data[at : at + self.size]).reshape(self.shape)

    def decode_each(self, data: bytes) -> Iterable[Any]:
        return self.decode_array(data) if self.shape else super().decode_each(data)

    def decode_array(self, data: bytes) -> Any:
        """Several actions, along a first axis."""
        actions = np.frombuffer(data, SINGLE).reshape(-1, self.count)
        if not self.is_single:
            # Limits that are very close may have no f32 between them.
            actions = actions if self.dtype.kind == "f" else actions.round()
            actions = actions.clip(self.low, self.high)
        return actions.astype(self.dtype).reshape(-1, *self.shape)


class Indices(Leaf):
    def __init__(self, space: Any, name: str, start: Any, counts: Any) -> None:
        super().__init__(space, name)
        self.start, self.counts = (
            np.broadcast_to(values, self.shape).astype(np.int64).ravel()
            for values in (start, counts)
        )
        self.sizes = tuple(self.counts.tolist())
        if sum(self.sizes) >= 1 << 32:
            raise Refusal(f"{name} has too many values, in {space}")
        self.ours = {"MultiDiscrete": list(self.sizes)}
        if self.start.any() or len(self.shape) != 1 or self.dtype != np.int64:
            self.convert(self.start.tolist())

    def encode(self, observation: Any) -> bytes:
        array = self.array(observation)
        indices = array.ravel() - self.start
        if not ((indices >= 0) & (indices < self.counts) & (indices % 1 == 0)).all():
            raise self.outside(array)
        data: bytes = indices.astype("I").tobytes()
        return data

    def decode(self, data: bytes, at: int) -> Any:
        indices = np.frombuffer(data, "I", self.count, at)
        return (indices + self.start).astype(self.dtype).reshape(self.shape)


class Switches(Indices):
    """A `MultiBinary` action. Gymnasium masks each with 0 (off), 1 (on) or 2 (either)."""

    def flatten_mask(self, mask: Any) -> list[Any]:
        flags = np.concatenate(flatten(mask))
        return [
            np.stack([flags != 1, flags != 0], 1).ravel() if len(flags) == self.count else flags
        ]


class Index(Indices):
    """`Discrete`, which is common enough to avoid arrays."""

    def __init__(self, space: Any, name: str) -> None:
        super().__init__(space, name, space.start, space.n)
        self.first, self.ours = int(space.start), {"Discrete": self.sizes[0]}
        if self.first:
            self.convert([self.first])
        # NumPy's scalars are slow to make, and cannot be changed.
        self.action = functools.lru_cache(4096)(lambda index: self.dtype.type(index + self.first))

    def encode(self, observation: Any) -> bytes:
        if isinstance(observation, (int, np.integer)):
            index = int(observation) - self.first
            if 0 <= index < self.sizes[0]:
                return INDEX.pack(index)
        return super().encode(observation)

    def decode(self, data: bytes, at: int) -> Any:
        return self.action(*INDEX.unpack_from(data, at))

    def decode_each(self, data: bytes) -> Iterable[Any]:
        return map(self.action, memoryview(data).cast("I"))


class Pixels(Leaf):
    """An image, with its channels moved to the front and its values stretched over a byte."""

    is_image = True

    def __init__(self, space: Any, name: str, high: int, channels: str | None) -> None:
        super().__init__(space, name)
        self.high, self.size = high, self.count
        shape = self.shape
        if len(shape) > 2:
            self.place_channels(channels, shape[-1] <= min(shape[-3:]))
        height, width = shape[-3:-1] if self.channels_last else shape[-2:]
        self.ours = {"Image": [self.count // (height * width), height, width]}
        if self.channels_last or len(shape) != 3 or self.dtype != np.uint8 or high < 128:
            self.convert((), bool(self.channels_last), 255 // high)
        self.axes = list(range(len(shape)))
        if self.channels_last:
            self.axes.insert(-2, self.axes.pop())
        self.stretch = bytes(min(value * (255 // high), 255) for value in range(256))
        self.in_range = bytes(range(high + 1))
        if self.dtype == BOOL or (self.dtype == BYTE and high == 255):
            self.raw_dtype = self.dtype
            self.is_raw_ours = self.dtype == BYTE and not self.channels_last

    def convert_raw(self, data: bytes) -> bytes:
        pixels = np.frombuffer(data, self.dtype).reshape(-1, *self.shape)
        pixels = np.ascontiguousarray(pixels.transpose(0, *(axis + 1 for axis in self.axes)))
        return (pixels if self.dtype == BYTE else pixels * np.uint8(255)).tobytes()

    def encode(self, observation: Any) -> bytes:
        array = observation
        is_bytes = type(array) is np.ndarray and (array.dtype is BOOL or array.dtype is BYTE)
        if not is_bytes or array.shape != self.shape:
            array = self.array(observation)
            if not ((array >= 0) & (array <= self.high) & (array % 1 == 0)).all():
                raise self.outside(array)
            array = array.astype(BYTE).reshape(self.shape)
        data: bytes = (array.transpose(self.axes).copy() if self.channels_last else array).tobytes()
        if self.high == 255:
            return data
        if array.dtype is BYTE and data.translate(None, self.in_range):
            raise self.outside(array)
        return data.translate(self.stretch)


class Letters(Codec):
    """`Text` of one length."""

    def __init__(self, space: Any, name: str) -> None:
        self.name, self.letters = name, sorted(space.character_set)
        self.format = struct.Struct(f"={space.max_length}I")
        self.size, self.sizes = self.format.size, (len(self.letters),) * space.max_length
        self.ours = {"MultiDiscrete": list(self.sizes)}

    def encode(self, observation: Any) -> bytes:
        try:
            return self.format.pack(*map(self.letters.index, observation))
        except (ValueError, TypeError, struct.error):
            raise Refusal(f"{self.name} is outside its space: {observation!r:.200}") from None

    def decode(self, data: bytes, at: int) -> Any:
        return "".join(self.letters[index] for index in self.format.unpack_from(data, at))


class Parts(Codec):
    """A `Dict`, or a `Tuple`, whose parts are named by their positions."""

    def __init__(self, parts: dict[Any, Codec], name: str, is_tuple: bool) -> None:
        self.parts, self.name, self.is_tuple = parts, name, is_tuple
        self.size = sum(part.size for part in parts.values())
        self.sizes = tuple(size for part in parts.values() for size in part.sizes)
        self.ours = {"Dict": [[str(key), part.ours] for key, part in parts.items()]}

    def encode(self, observation: Any) -> bytes:
        try:
            values = [observation[key] for key in self.parts]
            if self.is_tuple and len(observation) != len(values):
                raise IndexError
        except (LookupError, TypeError):
            raise Refusal(
                f"{self.name} must have the parts {list(self.parts)}, but is {observation!r:.200}"
            ) from None
        return b"".join([part.encode(values[i]) for i, part in enumerate(self.parts.values())])

    def decode(self, data: bytes, at: int) -> Any:
        action = {}
        for key, part in self.parts.items():
            action[key] = part.decode(data, at)
            at += part.size
        return tuple(action.values()) if self.is_tuple else action

    def grids(self) -> list[Leaf]:
        return [grid for part in self.parts.values() for grid in part.grids()]

    def flatten_mask(self, mask: Any) -> list[Any]:
        by_part = isinstance(mask, (tuple, list)) and not all(map(np.isscalar, mask))
        if not isinstance(mask, Mapping) and not (by_part and self.is_tuple):
            return flatten(mask)
        arrays = []
        for key, part in self.parts.items():
            if part.sizes and mask[key] is None:
                arrays.append(np.ones(sum(part.sizes), bool))
            elif part.sizes:
                arrays += part.flatten_mask(mask[key])
        return arrays


class Alternatives(Parts):
    """A `OneOf`: which part it is, and then every part, of which the others are zeros."""

    def __init__(self, parts: dict[Any, Codec], name: str) -> None:
        self.which = Index(spaces.Discrete(len(parts)), f"the index of {name}")
        super().__init__({"which": self.which, **parts}, name, is_tuple=False)

    def encode(self, observation: Any) -> bytes:
        index, value = observation
        which, *others = self.parts.items()
        return which[1].encode(index) + b"".join(
            part.encode(value) if key == index else bytes(part.size) for key, part in others
        )

    def decode(self, data: bytes, at: int) -> Any:
        action = super().decode(data, at)
        return action["which"], action[action["which"]]


def codec(space: Any, name: str, is_action: bool, channels: str | None = None) -> Codec:
    """`name` is for errors, as in "the observation". `channels` is "First", "Last" or unknown."""

    def parts(items: Any) -> dict[Any, Codec]:
        return {key: codec(part, f"{name}[{key!r}]", is_action, channels) for key, part in items}

    if isinstance(space, spaces.Discrete):
        return Index(space, name)
    if isinstance(space, spaces.MultiDiscrete):
        return Indices(space, name, space.start, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return Switches(space, name, 0, 2) if is_action else observed(space, name, (0, 1), channels)
    if isinstance(space, spaces.Box):
        limits = space.low, space.high
        return acted(space, name, *limits) if is_action else observed(space, name, limits, channels)
    if isinstance(space, spaces.Dict):
        return Parts(parts(space.spaces.items()), name, is_tuple=False)
    if isinstance(space, spaces.Tuple):
        return Parts(parts(enumerate(space.spaces)), name, is_tuple=True)
    if isinstance(space, spaces.OneOf):
        return Alternatives(parts(enumerate(space.spaces)), name)
    if isinstance(space, spaces.Text) and space.min_length == space.max_length:
        return Letters(space, name)
    raise Refusal(
        f"the space of {name} is a `{type(space).__name__}`, which is not one of Gymnasium's "
        "spaces of a fixed size: Box, Discrete, MultiDiscrete, MultiBinary, Text of one length, "
        "or a Dict, Tuple or OneOf of those"
    )


def observed(space: Any, name: str, limits: tuple[Any, Any], channels: str | None) -> Codec:
    low, high = limits
    in_bytes = space.dtype in (bool, np.uint8) or isinstance(space, spaces.MultiBinary)
    if in_bytes and 0 not in space.shape:
        most = max(int(np.max(high)), 1)
        if len(space.shape) in (3, 4) or (len(space.shape) == 2 and most == 255):
            return Pixels(space, name, most, channels)
    return Floats(space, name, low, high).as_grid(channels)


def acted(space: Any, name: str, low: Any, high: Any) -> Codec:
    counts = high.astype("d") - low.astype("d") + 1
    if space.dtype.kind != "f" and (counts <= MOST_CHOICES).all():
        return Indices(space, name, low, counts)
    floats = Floats(space, name, low, high)
    if space.dtype.kind != "f":
        floats.convert()
    return floats
