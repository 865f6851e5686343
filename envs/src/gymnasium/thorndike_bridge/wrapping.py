"""The classes that a file names. A file is data, so nothing else that it names is ever called."""

from __future__ import annotations

import difflib
import importlib
import inspect
from typing import Any

import gymnasium
import numpy as np

from .advice import check_module_name
from .errors import Refusal

UNFIT = {
    "Autoreset": "it would have no effect, since envs are reset as they end anyway",
    "NormalizeObservation": "its statistics would be missing from evaluation and from the policy; "
    "use `normalize: (observations: true)`",
    "DictInfoToList": "it would hide what the envs report",
}


def near(name: str, known: list[str]) -> str:
    return "".join(f" did you mean `{it}`?" for it in difflib.get_close_matches(name, known, 1))


def subclass_named(name: str, base: type | tuple[type, ...], base_name: str) -> Any:
    """The class that `name` gives as in `module:Class`. `base_name` begins with its package."""

    def fits(found: Any) -> bool:
        return isinstance(found, type) and issubclass(found, base)

    module_name, colon, class_name = name.partition(":")
    if not colon:
        raise Refusal(f'expected a module and a class, as in "my_envs:Maze", but found {name!r}')
    check_module_name(module_name)
    module = importlib.import_module(module_name)
    if not hasattr(module, class_name):
        known = [key for key, found in vars(module).items() if fits(found)]
        raise Refusal(
            f"the module `{module_name}` has no `{class_name}`;{near(class_name, known)}".rstrip(
                ";"
            )
        )
    if not fits(found := getattr(module, class_name)):
        package = "Gymnasium" if base_name.startswith("gymnasium.") else "PettingZoo"
        raise Refusal(
            f"`{name}` is not a subclass of `{base_name}`, and a file may name nothing else; "
            f"to use a function, register it with {package} and give its id"
        )
    return found


def wrapper_in(package: Any, name: str) -> Any:
    known = sorted(name for name in package.__all__ if name[0].isupper())
    if name not in known:
        raise Refusal(
            f"{package.__name__} has no `{name}`;{near(name, known)} another module's is "
            f'named as in "module:Class"; it has {", ".join(known)}'
        )
    return getattr(package, name)


def wrapper_named(name: str, args: dict[str, Any], is_vector: bool) -> Any:
    package = gymnasium.wrappers
    if is_vector:
        package = importlib.import_module("gymnasium.wrappers.vector")
    if ":" not in name:
        kind = wrapper_in(package, name)
    elif is_vector:
        kind = subclass_named(
            name, gymnasium.vector.VectorWrapper, "gymnasium.vector.VectorWrapper"
        )
    else:
        kind = subclass_named(name, gymnasium.Wrapper, "gymnasium.Wrapper")
    for base in gymnasium_bases(kind):
        if base in UNFIT:
            raise Refusal(f"`{name}` cannot be used: {UNFIT[base]}")
        if base == "AtariPreprocessing" and args.get("terminal_on_life_loss"):
            raise Refusal(
                "`terminal_on_life_loss` cannot be used: Gymnasium then restarts the whole game "
                "at each lost life, so no later life would be played or scored"
            )
    return kind


def gymnasium_bases(kind: type) -> list[str]:
    """The names of the classes of Gymnasium's that this is, or derives from."""
    return [base.__name__ for base in kind.__mro__ if base.__module__.startswith("gymnasium.")]


def wrap(env: Any, kind: Any, args: dict[str, Any]) -> Any:
    """A file has no arrays and no dtypes, so lists and names stand for them."""
    is_gymnasiums = kind.__module__.startswith("gymnasium.")
    for key, parameter in inspect.signature(kind.__init__).parameters.items():
        value = args.get(key)
        if isinstance(value, list) and "ndarray" in str(parameter.annotation).lower():
            args[key] = np.array(value, "f" if is_gymnasiums else None)
        elif is_gymnasiums and isinstance(value, list):
            args[key] = tuple(value)
        elif is_gymnasiums and key == "dtype" and isinstance(value, str):
            args[key] = np.dtype(value).type
    return kind(env, **args)
