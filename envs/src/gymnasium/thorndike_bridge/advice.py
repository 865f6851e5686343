"""Why an env could not be made, and what to install or change."""

from __future__ import annotations

import sys
from pathlib import Path

import gymnasium

from .errors import Refusal, explain, install

# What to install for a module that is missing, where that is not the module's own name.
PACKAGES = {
    "Box2D": "gymnasium[box2d]",
    "ale_py": "gymnasium[atari]",
    "cv2": "opencv-python-headless",
    "imageio": "gymnasium[mujoco]",
    "mujoco": "gymnasium[mujoco]",
    "multi_agent_ale_py": "pettingzoo[atari]",
    "pygame": "pygame-ce",
    "pyspiel": "open_spiel",
}
GAME_NAMESPACES = ("atari/", "butterfly/", "classic/", "mpe/", "sisl/")


def refusal(error: BaseException, name: str, setting: str) -> Refusal:
    """For an env that could not be made. `setting` has its `name`, an id or an entry point."""
    if isinstance(error, Refusal):
        return Refusal(str(error), error.setting or setting)
    if problem := missing(error, name.rpartition(":")[0]):
        return Refusal(problem, setting)
    if isinstance(error, gymnasium.error.NamespaceNotFound) and name.startswith(GAME_NAMESPACES):
        return Refusal(f"{name!r} is an id of PettingZoo's, so name it in `PettingZoo`", setting)
    if isinstance(error, (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv)):
        return Refusal(
            f"{sys.executable} cannot make {name!r}: {error}\nIf a package provides it, run "
            f'`{install("PACKAGE")}` and name its module in the id, as in "module:Name-v0"',
            setting,
        )
    if type(error) is gymnasium.error.Error:
        hint = ""
        if "vector entry point" in str(error):
            hint, setting = (
                "\nLeave out `vectorized`: its copies step in batches anyway",
                "vectorized",
            )
        elif "No registered env" in str(error):
            hint = '\nName the module that registers it in the id, as in "module:Name-v0"'
        return Refusal(f"{sys.executable} cannot make {name!r}: {error}{hint}", setting)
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
    if top in PACKAGES or top != own_module.partition(".")[0]:
        return (
            f"{sys.executable} has no module `{cause.name}`, which this env needs; run `{command}`"
        )
    problem = (
        f"{sys.executable} finds no module `{cause.name}`, in the working folder "
        f"({Path.cwd()}), on PYTHONPATH or installed"
    )
    # A package of the name of the user's own file would be a stranger's.
    if nearby := next(Path().glob(f"*/{top}.py"), None):
        return f"{problem}; there is {nearby}, so put {nearby.parent} on PYTHONPATH"
    return problem if "." in cause.name else f"{problem}; if it is a package, run `{command}`"


def check_module_name(module: str) -> None:
    if module.endswith(".py") or "/" in module or "\\" in module:
        meant = module.removesuffix(".py").replace("\\", "/").lstrip("./").replace("/", ".")
        raise Refusal(
            f"`{module}` is a file, and a module's name is needed, as in `{meant}`; "
            "modules are found in the working folder and on PYTHONPATH"
        )
    if "__main__" in module.split("."):
        raise Refusal(f"`{module}` is a program, which importing would run")
    if not module or module.startswith("."):
        raise Refusal(f"`{module}` is not the full name of a module")


def no_atari_games(ale_version: str) -> Refusal:
    return Refusal(
        f"ale-py {ale_version} is installed, but registers no games with Gymnasium "
        f"{gymnasium.__version__}; run `{install('gymnasium>=1.1')}`"
    )
