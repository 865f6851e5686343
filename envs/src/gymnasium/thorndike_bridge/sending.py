"""What passes by cloudpickle between a Python caller and its workers. None of it is stored."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import importlib
import io
import json
import pickle
import sys
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from .errors import KEEPER, Refusal, explain
from .first_draw import GLOBAL_NUMPY, GLOBAL_RANDOM
from .given import Given
from .kinds import game_specs
from .randomness import Globals

# A function from `from random import ...` must draw from the worker's generator, not a copy.
GENERATORS = {"random": GLOBAL_RANDOM, "numpy.random": GLOBAL_NUMPY}
ADVICE = (
    "Have the function open files, locks and connections itself, or set `workers=0` to step the "
    "envs in this process"
)


def dumps(value: Any) -> str:
    class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> str | None:
            return next((name for name, it in GENERATORS.items() if it is part), None)

    data = io.BytesIO()
    Pickler(data).dump(value)
    return base64.b64encode(data.getvalue()).decode()


def loads(text: str) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return GENERATORS[name]

    return Unpickler(io.BytesIO(base64.b64decode(text))).load()


def registrations(env_id: str, is_game: bool) -> dict[str, Any]:
    """This process's specs of an id, by the names that `registry` takes."""
    if is_game:
        return game_specs(env_id)
    return {"gymnasium": gymnasium.registry[env_id]} if env_id in gymnasium.registry else {}


def registry(name: str) -> Any:
    if name == "gymnasium":
        return gymnasium.registry
    return getattr(importlib.import_module("pettingzoo"), f"{name}_registry")


def pack(given: Given | None, env_id: str | None, is_game: bool) -> str:
    """The caller's maker, or its registration of the id, and where it imports from."""
    specs = registrations(env_id or "", is_game)
    try:
        for name, spec in specs.items():
            if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                creator: Any = load_env_creator(spec.entry_point)
                specs[name] = dataclasses.replace(spec, entry_point=creator)
        return json.dumps([list(map(str, sys.path)), dumps((given and given.source, specs))])
    except Exception as error:
        raise Refusal(f"it cannot be sent to workers: {error}. {ADVICE}") from None


def unpack(packed: str) -> Given | None:
    path, pickled = json.loads(packed)
    sys.path[:] = dict.fromkeys(path + sys.path)
    KEEPER[0] = pack_exception
    # What a module draws as it is imported is then the same in every process.
    Globals(0)
    try:
        source, specs = loads(pickled)
        for spec in specs.values():
            if isinstance(spec.entry_point, str):
                importlib.import_module(spec.entry_point.partition(":")[0])
    except Exception as error:
        raise Refusal(f"it cannot be sent to workers: {explain(error)}\n{ADVICE}") from None
    for name, spec in specs.items():
        registry(name)[spec.id] = spec
    return None if source is None else Given(source)


def pack_exception(error: BaseException) -> str:
    """In as much detail as can be pickled. Many exceptions do not survive that by themselves."""
    kind = type(error)
    for parts in (
        lambda: error,
        lambda: (kind, error.args, vars(error)),
        lambda: (kind, (str(error),), {}),
    ):
        with contextlib.suppress(Exception):
            if str(unpack_exception(packed := dumps(parts()))) == str(error):
                return packed
    return ""


def unpack_exception(packed: str) -> BaseException:
    parts = loads(packed)
    if isinstance(parts, BaseException):
        return parts
    kind, args, attributes = parts
    error: BaseException = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error
