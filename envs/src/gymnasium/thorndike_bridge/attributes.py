"""What an env holds in its attributes, looked at without running any of its code."""

from __future__ import annotations

import inspect
import itertools
import operator
import random
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

Path = tuple[Any, ...]

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
SCALARS = (type(None), bool, int, float, complex, str, bytes)
CONTAINERS = (dict, list, tuple, deque)
ITERATORS = tuple(type(iter(it)) for it in ([0], (0,), range(0), np.zeros(0)))
# Their objects hold caches, handles and clocks, and none of an env's state.
OPAQUE = ("logging", "threading", "_io", "subprocess", "multiprocessing", "concurrent", "queue")
OPAQUE_PACKAGES = (*OPAQUE, "pathlib", "tempfile", "pandas", "pygame", "matplotlib", "torch")
# Bounds on a walk, since an env may hold its whole data set.
MOST_VALUES = 3000
MOST_ITEMS = 500
MOST_DEPTH = 6
MOST_ENTRIES = 1 << 18


def children(value: Any) -> Any:
    """What is indexed by the next key of a path."""
    if isinstance(value, CONTAINERS):
        return value
    is_opaque = (
        isinstance(value, (*GENERATORS, type, gymnasium.Space, gymnasium.envs.registration.EnvSpec))
        or inspect.ismodule(value)
        or inspect.isroutine(value)
        or str(type(value).__module__).partition(".")[0] in OPAQUE_PACKAGES
    )
    try:
        return {} if is_opaque else object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}


def follow(root: Any, path: Path) -> Any:
    """`None` if the path no longer leads anywhere."""
    try:
        for key in path:
            root = root[key] if isinstance(root, CONTAINERS) else vars(root)[key]
    except (LookupError, TypeError):
        return None
    return root


def walk(root: Any, stops: list[Any]) -> Iterator[tuple[Path, int, Any]]:
    """Each value's path, how many of its first keys are attributes, and itself; nearest first."""
    seen, queue = {id(stop) for stop in [root, *stops]}, deque([((), 0, root)])
    left = MOST_VALUES
    while queue and left > 0:
        path, named, value = queue.popleft()
        inner = children(value)
        named += named == len(path) and not isinstance(value, CONTAINERS)
        keys: Any = range(min(len(inner), MOST_ITEMS))
        if isinstance(inner, dict):
            plain = (key for key in inner if isinstance(key, (*SCALARS, tuple, np.generic)))
            keys = sorted(itertools.islice(plain, MOST_ITEMS), key=repr)
        for key in keys:
            child, left = inner[key], left - 1
            yield (*path, key), named, child
            is_new = isinstance(child, CONTAINERS) or id(child) not in seen
            if is_new and not isinstance(child, SCALARS) and len(path) < MOST_DEPTH:
                seen.add(id(child))
                queue.append(((*path, key), named, child))  # type: ignore[arg-type]


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def content(value: Any) -> bytes:
    """Of the value itself, without what a walk finds inside it."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return b""
        return bytes(value.flat[:: value.size // MOST_ENTRIES + 1].tobytes())
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in GENERATORS:
        value = str(state_of(value))
    elif isinstance(value, (set, frozenset)):
        value = str(sorted(repr(item) for item in value if isinstance(item, (*SCALARS, tuple))))
    elif isinstance(value, CONTAINERS):
        value = len(value)
    elif type(value) is itertools.count:
        value = repr(value)
    elif type(value) in ITERATORS:
        value = operator.length_hint(value)
    if isinstance(value, int):
        value = hex(value)
    return repr(value).encode(errors="replace") if isinstance(value, SCALARS) else b""


def hashes(owners: list[Any], layers: list[Any]) -> dict[str, int]:
    """A hash of each attribute, by names such as `Maze.walls` and `Maze.player.position`."""
    found: dict[str, int] = {}
    for owner in owners:
        for kind in type(owner).__mro__:
            for name, value in vars(kind).items():
                if type(value) in (int, float) and not name.startswith("__"):
                    found[f"{kind.__name__}.{name}"] = zlib.crc32(content(value))
        for path, named, value in walk(owner, layers):
            if data := content(value):
                name = ".".join(map(str, (type(owner).__name__, *path[:named])))
                found[name] = zlib.crc32(data, found.get(name, 0))
    return found


def differences(saved: dict[str, int], now: dict[str, int]) -> str:
    """A sentence on the attributes that differ, or nothing."""
    names = [f"`{name}`" for name in saved | now if saved.get(name) != now.get(name)]
    if not names:
        return ""
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return (
        f"not as at the checkpoint: {listed}; an env keeps what outlasts an episode by having "
        "`state_dict` and `load_state_dict`"
    )
