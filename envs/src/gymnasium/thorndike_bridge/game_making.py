"""From the settings of an experiment file to copies of a PettingZoo env."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import pkgutil
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .advice import check_module_name, missing
from .errors import Refusal, install
from .kinds import game_classes, game_specs, is_game_class
from .making import Made, Maker, import_prefix
from .scores import layers
from .wrapping import near, subclass_named, wrapper_in

BASES = "pettingzoo.AECEnv` or `pettingzoo.ParallelEnv"
# By API, the name in a module of what makes the env.
FUNCTIONS = {"parallel": "parallel_env", "aec": "env"}


class GameMaker(Maker):
    def find_env(self) -> Any:
        """What makes the env from its arguments, unless a caller's function or object does."""
        importlib.import_module("pettingzoo")
        if self.given:
            return self.given.source if is_game_class(self.given.source) else None
        if self.setting == "entry_point":
            return subclass_named(self.name, game_classes(), BASES)
        creators = registered(self.name) if self.setting == "id" else in_module(self.name)
        wanted = self.settings["parallel"]
        is_parallel = "parallel" in creators if wanted is None else wanted
        if (api := "parallel" if is_parallel else "aec") not in creators:
            raise self.lacks_api()
        return creators[api]

    def lacks_api(self) -> Refusal:
        api = "AEC" if self.settings["parallel"] else "parallel"
        return Refusal(f"the env has only the {api} API; leave this out", "parallel")

    def find_wrapper(self, name: str, args: dict[str, Any]) -> Any:
        package = importlib.import_module("pettingzoo.utils.wrappers")
        if ":" in name:
            return subclass_named(name, game_classes(), BASES)
        return wrapper_in(package, name)

    def refusal(self, error: BaseException) -> Refusal:
        problem = self.setting == "module" and missing(error, self.name)
        return Refusal(problem, self.setting) if problem else super().refusal(error)

    def bare(self, index: int, count: int, more: dict[str, Any]) -> Any:
        args = self.arguments(index, more)
        if self.given and not self.kind:
            env = self.given.make(args, check_game)
        else:
            check_game(env := self.kind(**args))
        # This conversion asks all seats for an action, and plays only one of them.
        if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
            env = env.aec_env
        if self.settings["parallel"] not in (None, is_parallel(env)):
            self.closer(env)()
            raise self.lacks_api()
        return env

    def make(self, index: int, seed: int, count: int = 1) -> Made:
        own, env = self.make_bare(index, seed, count)
        for place in range(len(self.wrappers)):
            env = self.wrapped(env, place)
        self.warnings += [
            f"the game has `{name}` in it, so logs and evaluation show the rewards that it gives"
            for name in (type(layer).__name__ for layer in layers(env)[:-1])
            if "reward" in name.lower()
        ]
        with contextlib.ExitStack() as unless_made:
            unless_made.callback(self.closer(env))
            seats = seats_of(env)
            unless_made.pop_all()
        return Made(env, own, [], 0, None, self.closer(env), bool(self.given), seats)


def is_parallel(env: Any) -> bool:
    return isinstance(env, game_classes()[1])


def check_game(env: Any) -> None:
    if not isinstance(env, game_classes()):
        raise Refusal(f"it must return a `{BASES}`, but returned {env!r:.200}")


def seats_of(env: Any) -> dict[Any, tuple[Any, Any]]:
    agents = list(getattr(env, "possible_agents", ()))
    if not agents:
        raise Refusal("it needs `possible_agents`, a list of all that may play, before its reset")
    if len(set(map(str, agents))) < len(agents):
        raise Refusal(f"two of its `possible_agents` have one name: {agents!r:.200}")
    return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in agents}


def registered(name: str) -> dict[str, Callable[..., Any]]:
    """By API, what makes the env that has this id."""
    env_id, pettingzoo = import_prefix(name), sys.modules["pettingzoo"]
    if not hasattr(pettingzoo, "make"):
        raise Refusal(
            f"PettingZoo {pettingzoo.__version__} has no ids; name the env's `module`, or run "
            f"`{install('pettingzoo>=1.28')}`"
        )
    if env_id.startswith("mpe/"):
        importlib.import_module("mpe2")
    specs = game_specs(env_id)
    if not specs:
        known = sorted({*pettingzoo.aec_registry, *pettingzoo.parallel_registry})
        raise Refusal(
            f"PettingZoo has no env {env_id!r};{near(env_id, known)} another package's is named "
            'with the module that registers it, as in "module:name-v0"'
        )
    for spec in specs.values():
        if isinstance(spec.entry_point, str):
            importlib.import_module(spec.entry_point.partition(":")[0])
    return {api: functools.partial(pettingzoo.make, api, spec) for api, spec in specs.items()}


def in_module(name: str) -> dict[str, Callable[..., Any]]:
    """By API, what makes a module's env. Any other function that has such a name is not called."""
    check_module_name(name)
    package = name.rpartition(".")[0]
    if package and not importlib.util.find_spec(name):
        found = pkgutil.iter_modules(sys.modules[package].__path__, f"{package}.")
        hint = near(name, [module.name for module in found])
        raise Refusal(f"`{package}` has no module `{name}`;{hint}".rstrip(";"))
    with warnings.catch_warnings():
        # PettingZoo's own modules say that ids replace them.
        warnings.simplefilter("ignore", DeprecationWarning)
        # Only what the module holds counts, and not what a `__getattr__` would make up.
        held = vars(importlib.import_module(name))
    creators = {api: held[it] for api, it in FUNCTIONS.items() if callable(held.get(it))}
    if not creators:
        raise Refusal(
            f"the module `{name}` has neither `parallel_env` nor `env`; a class is named by "
            '`entry_point`, as in "module:Class"'
        )
    for api, creator in creators.items():
        is_function = inspect.isfunction(creator) or isinstance(creator, functools.partial)
        scopes = held, getattr(creator, "__globals__", {})
        if not (is_game_class(creator) or (is_function and any(map(uses_pettingzoo, scopes)))):
            raise Refusal(
                f"`{name}.{FUNCTIONS[api]}` is neither a PettingZoo env's class nor a function of "
                "a module that imports or defines one, and a file may name nothing else"
            )
    return creators


def uses_pettingzoo(scope: dict[str, Any]) -> bool:
    """Whether it holds an env's class, a module that does, or PettingZoo's `make`."""
    values = list(scope.values())
    values += [it for module in values if inspect.ismodule(module) for it in vars(module).values()]
    make = getattr(sys.modules["pettingzoo"], "make", uses_pettingzoo)
    return any(value is make or is_game_class(value) for value in values)
