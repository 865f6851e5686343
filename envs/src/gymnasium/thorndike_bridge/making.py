"""From the settings of an experiment file to copies of an env."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from .advice import check_module_name, missing, no_atari_games, refusal
from .errors import Refusal, explain
from .given import Given, check_env
from .randomness import Globals
from .scores import about_wrapped_copies, layers, score_within, scored
from .wrapping import UNFIT, gymnasium_bases, subclass_named, wrap, wrapper_named

# The settings of which one says what env it is.
NAMING = ("id", "module", "entry_point", "maker")
ATARI_ID = re.compile(r"ALE/.*|\w+(NoFrameskip|Deterministic)-v\d+")


@dataclass(frozen=True)
class Made:
    env: Any
    globals: Globals
    # What keeps the score from beneath wrappers, the innermost first.
    keepers: list[Any]
    # How many of the outermost wrappers the file lists.
    listed_wrappers: int
    time_limit: Any
    close: Callable[[], None]
    # Whether a caller's code made it, which may have given any wrapper a function.
    is_given: bool
    # The observation space and the action space of each seat, if it is a game.
    seats: dict[Any, tuple[Any, Any]] = field(default_factory=dict)


class Maker:
    """Everything is imported and checked before the first copy is made."""

    def __init__(self, settings: dict[str, Any], is_rendering: bool, given: Given | None) -> None:
        self.settings, self.is_rendering, self.given = settings, is_rendering, given
        self.setting = next(it for it in NAMING if settings.get(it) is not None)
        self.name: str = settings[self.setting]
        self.is_vector: bool = settings["vectorized"]
        self.warnings: list[str] = []
        # What a module draws as it is imported is then the same in every process.
        Globals(0)
        self.check_args()
        if self.setting == "maker" and not given:
            raise Refusal("a run stores no code, so give the env again, and not its file", "maker")
        try:
            # The class to call, if there is one.
            self.kind = self.find_env()
        except BaseException as error:
            raise self.refusal(error) from error
        self.wrappers = []
        for index, wrapper in enumerate(settings["wrappers"]):
            with blaming_wrapper(index, wrapper["name"]):
                self.wrappers.append(self.find_wrapper(wrapper["name"], argument(wrapper["args"])))

    def refusal(self, error: BaseException) -> Refusal:
        return refusal(error, self.name, self.setting)

    def find_wrapper(self, name: str, args: dict[str, Any]) -> Any:
        return wrapper_named(name, args, self.is_vector)

    def find_env(self) -> Any:
        if self.setting == "id":
            register(self.name)
        source = self.given and self.given.source
        if isinstance(source, type) and issubclass(source, gymnasium.Env):
            return source
        return self.find_class() if self.setting == "entry_point" else None

    def check_args(self) -> None:
        args, index_arg = argument(self.settings["args"]), self.settings["index_arg"]
        if index_arg is not None and self.is_vector:
            raise Refusal("one vector env holds all the copies, so none has an index", "index_arg")
        if index_arg in args:
            raise Refusal(f"`{index_arg}` is in `args` too", "index_arg")
        if self.is_vector and "num_envs" in args:
            raise Refusal("leave `num_envs` out: the experiment's own is passed on", "args")
        if args.get("max_episode_steps", 0) is None and self.setting == "id":
            self.warnings.append(
                "env.args: with `max_episode_steps: None`, Gymnasium keeps the limit that the id "
                "is registered with; -1 removes it"
            )

    def find_class(self) -> Any:
        if self.is_vector:
            return subclass_named(
                self.name, gymnasium.vector.VectorEnv, "gymnasium.vector.VectorEnv"
            )
        bases = (gymnasium.Env, gymnasium.vector.VectorEnv)
        kind = subclass_named(self.name, bases, "gymnasium.Env")
        if not issubclass(kind, gymnasium.Env):
            raise Refusal(f"`{self.name}` is a vector env, so it needs `vectorized: true`")
        return kind

    def make_bare(self, index: int, seed: int, count: int) -> tuple[Globals, Any]:
        """Without the listed wrappers, and ready to render if it will be asked to."""
        try:
            own, env = Globals(seed), self.bare(index, count, {})
            modes = getattr(env, "metadata", {}).get("render_modes", ())
            if self.is_rendering and "rgb_array" in modes:
                if self.given and not self.kind:
                    # A function need not take `render_mode`.
                    mode = getattr(env, "render_mode", None)
                    env.unwrapped.render_mode = mode or "rgb_array"
                else:
                    env.close()
                    own, env = Globals(seed), self.bare(index, count, {"render_mode": "rgb_array"})
        except BaseException as error:
            raise self.refusal(error) from error
        return own, env

    def wrapped(self, env: Any, place: int) -> Any:
        """In one of the listed wrappers."""
        wrapper = self.settings["wrappers"][place]
        with contextlib.ExitStack() as unless_wrapped, blaming_wrapper(place, wrapper["name"]):
            unless_wrapped.callback(self.closer(env))
            env = wrap(env, self.wrappers[place], argument(wrapper["args"]))
            unless_wrapped.pop_all()
        return env

    def make(self, index: int, seed: int, count: int = 1) -> Made:
        """One copy in its wrappers, or a vector env of `count`."""
        own, env = self.make_bare(index, seed, count)
        for layer in layers(env):
            if "NormalizeObservation" in gymnasium_bases(type(layer)) and layer.update_running_mean:
                problem = UNFIT["NormalizeObservation"]
                self.warnings.append(f"the env has `NormalizeObservation` in it: {problem}")
        self.warnings += about_wrapped_copies(env)
        keepers = score_within(env, self.warnings)
        has_vector_rewards = hasattr(env.unwrapped, "reward_space")
        for place in range(len(self.wrappers)):
            if not keepers or has_vector_rewards:
                env = scored(env)
                keepers.append(env)
            env = self.wrapped(env, place)
        spec = env.spec
        limit = spec and spec.max_episode_steps
        if self.is_vector and spec:
            limit = spec.kwargs.get("max_episode_steps", limit)
        return Made(
            env, own, keepers, len(self.wrappers), limit, self.closer(env), bool(self.given)
        )

    def closer(self, env: Any) -> Any:
        return self.given.give_back if self.given and self.given.is_object else env.close

    def arguments(self, index: int, more: dict[str, Any]) -> dict[str, Any]:
        """Each copy gets its own, since an env may change them."""
        args: dict[str, Any] = argument(self.settings["args"]) | more
        if self.settings["index_arg"] is not None:
            args[self.settings["index_arg"]] = index
        return args

    def bare(self, index: int, count: int, more: dict[str, Any]) -> Any:
        args = self.arguments(index, more)
        if self.given and not self.kind:
            args |= {"num_envs": count} if self.is_vector else {}
            return self.given.make(args, lambda env: check_env(env, self.is_vector))
        if self.is_vector:
            if self.kind:
                return self.kind(num_envs=count, **args)
            return gymnasium.make_vec(self.name, count, "vector_entry_point", **args)
        if any("AtariPreprocessing" in gymnasium_bases(kind) for kind in self.wrappers):
            args.setdefault("frameskip", 1)  # The wrapper does the skipping.
        if not self.kind:
            return gymnasium.make(self.name, **{"disable_env_checker": True, **args})
        kind = self.kind
        # Gymnasium makes a time limit of this argument, unless the class takes it itself.
        takes_limit = "max_episode_steps" in inspect.signature(kind).parameters
        limit = None if takes_limit else args.pop("max_episode_steps", None)
        spec = EnvSpec("Unregistered-v0", lambda **_: kind(**args), order_enforce=False)
        return gymnasium.make(spec, max_episode_steps=limit, disable_env_checker=True)


@contextlib.contextmanager
def blaming_wrapper(index: int, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problem = str(error) if isinstance(error, Refusal) else None
        problem = problem or missing(error, name.rpartition(":")[0]) or explain(error)
        raise Refusal(problem, f"wrappers.{index}") from error


def argument(value: Any) -> Any:
    """Undoes `Argument::to_json`."""
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "float":
        return float(content)
    if kind == "dict":
        return {argument(key): argument(item) for key, item in content}
    return (tuple if kind == "tuple" else list)(map(argument, content))


def import_prefix(env_id: str) -> str:
    """Imports the module of `module:Name-v0`, if one is named, and gives the rest."""
    module, colon, env_id = env_id.rpartition(":")
    if colon:
        check_module_name(module)
        importlib.import_module(module)
    return env_id


def register(env_id: str) -> None:
    """Imports what registers an id, and the module that its env is in."""
    env_id = import_prefix(env_id)
    is_atari = ATARI_ID.fullmatch(env_id)
    if env_id not in gymnasium.registry and (is_atari or importlib.util.find_spec("ale_py")):
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        if is_atari and not any(known.startswith("ALE/") for known in gymnasium.registry):
            raise no_atari_games(ale.__version__)
    # Packages such as MinAtar offer a namespace as a plugin, which Gymnasium 1.x no longer loads.
    if env_id not in gymnasium.registry:
        namespace = env_id.partition("/")[0]
        for plugin in importlib.metadata.entry_points(group="gymnasium.envs", name=namespace):
            plugin.load()()
    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", None)
    if isinstance(entry_point, str):
        importlib.import_module(entry_point.partition(":")[0])
