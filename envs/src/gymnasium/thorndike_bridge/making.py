"""From the settings of an experiment file to an env, or to advice on what to install."""

from __future__ import annotations

import difflib
import importlib
import importlib.metadata
import importlib.util
import inspect
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from .errors import Refusal, explain, install

# What to install for a module that is missing, where that is not the module's own name.
PACKAGES = {
    "Box2D": "gymnasium[box2d]",
    "ale_py": "gymnasium[atari]",
    "cv2": "opencv-python-headless",
    "imageio": "gymnasium[mujoco]",
    "mujoco": "gymnasium[mujoco]",
    "pygame": "pygame-ce",
}
UNFIT_WRAPPERS = {
    "Autoreset": "it would have no effect, since envs are reset as they end anyway",
    "NormalizeObservation": "its statistics would be missing from evaluation and from the policy; "
    "use `normalize: (observations: true)`",
}
ATARI_ID = re.compile(r"ALE/.*|\w+(NoFrameskip|Deterministic)-v\d+")


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds up the rewards as the env gave them, beneath wrappers that may change them."""

    score = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.score += np.asarray(result[1]).item()
        return result


def make(settings: dict[str, Any]) -> tuple[Any, Scored | None]:
    """The env in its wrappers and, if it has any, what keeps its true score."""
    args = {"disable_env_checker": True, **argument(settings["args"])}
    wrappers = settings["wrappers"]
    if any(wrapper["name"] == "AtariPreprocessing" for wrapper in wrappers):
        args.setdefault("frameskip", 1)  # The wrapper does the skipping.
    try:
        register(settings["id"])
        env = gymnasium.make(settings["id"], **args)
        if settings["rendering"] and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            env = gymnasium.make(settings["id"], **{**args, "render_mode": "rgb_array"})
    except BaseException as error:
        raise refusal(error, settings["id"]) from None
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.NormalizeObservation) and layer.update_running_mean:
            problem = UNFIT_WRAPPERS["NormalizeObservation"]
            warnings.warn(f"the env has `NormalizeObservation` in it: {problem}", stacklevel=1)
    scored = Scored(env) if wrappers else None
    env = scored or env
    for index, wrapper in enumerate(wrappers):
        try:
            env = wrap(env, wrapper["name"], argument(wrapper["args"]))
        except Exception as error:
            problem = str(error) if isinstance(error, Refusal) else missing(error) or explain(error)
            raise Refusal(problem, f"wrappers.{index}") from None
    return env, scored


def layers(env: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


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


def register(env_id: str) -> None:
    """Imports what registers an id that names no module of its own."""
    if ":" in env_id or env_id in gymnasium.registry:
        return
    if ATARI_ID.fullmatch(env_id) or importlib.util.find_spec("ale_py"):
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    # Packages such as MinAtar offer a namespace as a plugin, which Gymnasium 1.x no longer loads.
    namespace = env_id.partition("/")[0]
    if env_id not in gymnasium.registry:
        for plugin in importlib.metadata.entry_points(group="gymnasium.envs", name=namespace):
            plugin.load()()


def wrap(env: Any, name: str, args: dict[str, Any]) -> Any:
    known = [name for name in gymnasium.wrappers.__all__ if name[0].isupper()]
    if name not in known:
        hint = "".join(
            f" did you mean `{near}`?" for near in difflib.get_close_matches(name, known, 1)
        )
        raise Refusal(
            f"gymnasium.wrappers has no `{name}`;{hint} it has {', '.join(sorted(known))}"
        )
    if name in UNFIT_WRAPPERS:
        raise Refusal(f"`{name}` cannot be used: {UNFIT_WRAPPERS[name]}")
    if args.get("terminal_on_life_loss"):
        raise Refusal(
            "`terminal_on_life_loss` cannot be used: Gymnasium then restarts the whole game at "
            "each lost life, so no later life would be played or scored"
        )
    kind = getattr(gymnasium.wrappers, name)
    # A file has no arrays and no dtypes, so lists and names stand for them.
    for key, parameter in inspect.signature(kind.__init__).parameters.items():
        if key == "dtype" and isinstance(args.get(key), str):
            args[key] = np.dtype(args[key]).type
        elif isinstance(args.get(key), list):
            wants_array = "ndarray" in str(parameter.annotation).lower()
            args[key] = np.array(args[key], "f") if wants_array else tuple(args[key])
    return kind(env, **args)


def refusal(error: BaseException, env_id: str) -> Refusal:
    if problem := missing(error, env_id.rpartition(":")[0]):
        return Refusal(problem, "id")
    if isinstance(error, (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv)) or (
        type(error) is gymnasium.error.Error
    ):
        return Refusal(
            f"{sys.executable} cannot make {env_id!r}: {error}\nIf a package provides it, run "
            f'`{install("PACKAGE")}` and name its module in the id, as in "module:Name-v0"',
            "id",
        )
    if isinstance(error, TypeError) and "was raised from the environment creator" in str(error):
        return Refusal(explain(error.__cause__ or error), "args")
    return Refusal(explain(error))


def missing(error: BaseException, own_module: str = "") -> str | None:
    """Advice, if `error` came of a module that is not there."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, ModuleNotFoundError) and cause.name):
        cause = cause.__cause__
    if not isinstance(cause, ModuleNotFoundError) or not cause.name:
        return None
    top = cause.name.partition(".")[0]
    command = install(PACKAGES.get(top, top))
    if top not in PACKAGES and top == own_module.partition(".")[0]:
        return (
            f"{sys.executable} finds no module `{cause.name}`, in the working folder "
            f"({Path.cwd()}), on PYTHONPATH or installed; if it is a package, run `{command}`"
        )
    return f"{sys.executable} has no module `{cause.name}`, which this env needs; run `{command}`"
