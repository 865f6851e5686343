"""What an env and its wrappers keep from one episode to the next, as plain data."""

from __future__ import annotations

import inspect
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from .errors import Refusal

METHODS = ("state_dict", "load_state_dict")
# What a `defaultdict` may make its values with.
FACTORIES: dict[str, Any] = {it.__name__: it for it in (int, float, bool, str, list, dict, set)}
STATISTICS = ("mean", "var", "count")
# For classes of other packages that have no `state_dict`: the attributes that outlast an episode.
KNOWN = {
    "gymnasium.NormalizeReward": ["discounted_reward", *(f"return_rms.{it}" for it in STATISTICS)],
    "gymnasium.NormalizeObservation": [f"obs_rms.{it}" for it in STATISTICS],
    "minatar.BaseEnv": ["game.last_action"],
}


def has(layer: Any, name: str) -> bool:
    """Itself, and not by way of a `__getattr__` that passes the question on."""
    return inspect.getattr_static(layer, name, has) is not has


def known_attributes(layer: Any) -> list[str]:
    names = (f"{it.__module__.partition('.')[0]}.{it.__name__}" for it in type(layer).__mro__)
    paths = [path for name in names for path in KNOWN.get(name, ())]
    return [path for path in paths if has(layer, path.partition(".")[0])]


class StateDicts:
    def __init__(self, layers: list[Any], warnings: list[str]) -> None:
        # By their places from the env outwards.
        places = {str(place): layer for place, layer in enumerate(reversed(layers))}
        self.own = {at: it for at, it in places.items() if all(has(it, name) for name in METHODS)}
        self.known = {
            f"{at}.{path}": (layer, path)
            for at, layer in places.items()
            if at not in self.own
            for path in known_attributes(layer)
        }
        for layer in layers:
            for given, lacking in (METHODS, METHODS[::-1]):
                if has(layer, given) and not has(layer, lacking):
                    name = type(layer).__name__
                    warnings.append(f"`{name}` has `{given}` but no `{lacking}`, so it is not used")

    def take(self) -> dict[str, Any]:
        """A copy that later steps cannot change."""
        states = {at: plain(operator.attrgetter(path)(it)) for at, (it, path) in self.known.items()}
        return states | {at: plain(layer.state_dict()) for at, layer in self.own.items()}

    def load(self, states: dict[str, Any]) -> None:
        for at, state in states.items():
            if at in self.own:
                self.own[at].load_state_dict(from_plain(state))
            elif at in self.known:
                layer, path = self.known[at]
                holder, _, name = path.rpartition(".")
                setattr(getattr(layer, holder) if holder else layer, name, from_plain(state))


def plain(value: Any) -> Any:
    """What JSON cannot tell apart, or cannot hold, is tagged with its type."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcUSmM":
        shape = value.shape if isinstance(value, np.ndarray) else None
        return {"array": [value.dtype.str, shape, value.tobytes()]}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [plain(item) for item in value]}
    if isinstance(value, deque):
        return {"deque": [[plain(item) for item in value], value.maxlen]}
    if isinstance(value, defaultdict):
        if value.default_factory not in FACTORIES.values():
            raise Refusal("it holds a `defaultdict` of some function; give `dict(...)` of it")
        factory: Any = value.default_factory
        return {"defaultdict": [factory.__name__, plain(dict(value))]}
    if isinstance(value, dict):
        kind = type(value).__name__ if type(value) in (Counter, OrderedDict) else "dict"
        return {kind: [[plain(key), plain(item)] for key, item in value.items()]}
    raise Refusal(
        f"it holds a `{type(value).__name__}`, and may hold only numbers, strings, lists, tuples, "
        "deques, dicts and NumPy arrays of numbers"
    )


def from_plain(value: Any) -> Any:
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        dtype, shape, data = content
        # This cannot make an array of objects.
        array = np.frombuffer(bytearray.fromhex(data), dtype)
        return array[0] if shape is None else array.reshape(shape)
    if kind == "tuple":
        return tuple(from_plain(content))
    if kind == "deque":
        return deque(from_plain(content[0]), content[1])
    if kind == "defaultdict":
        return defaultdict(FACTORIES[content[0]], from_plain(content[1]))
    items = {from_plain(key): from_plain(item) for key, item in content}
    return {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict}[kind](items)
