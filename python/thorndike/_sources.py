"""Envs as people have them, turned into a part that an experiment can name."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from thorndike_bridge.given import ENVS, Given

from ._errors import SettingError
from ._parts import Part, given
from ._ron import is_part_class
from .settings import Gymnasium


@dataclasses.dataclass(frozen=True)
class Source:
    part: Part
    # What the part's `maker` stands for.
    given: Given | None = None
    # Whether it came as Python code, which may share state with its caller.
    is_code: bool = False
    # The number of copies, if that is not the trainer's to choose.
    copies: int | None = None

    @property
    def object(self) -> Any:
        """The env itself, if one was given."""
        return self.given.source if self.given and self.given.is_object else None


def source_of(env: Any, path: str, copies: int | None) -> Source:
    """`path` is the setting's, and stands for a maker in the experiment.

    `copies` are those of the vector env that a function has been found to return.
    """
    if isinstance(env, str):
        env = Gymnasium(env)
    elif is_part_class(env):
        env = env()
    elif not isinstance(env, Part):
        env = Gymnasium(maker=env)
    if not isinstance(env, Gymnasium):
        return Source(env)
    settings = given(env)
    maker = settings.pop("maker", None)
    if maker is None:
        return Source(env, is_code=is_registered_here(settings.get("id")))
    check_maker(maker, path)
    if copies:
        function, settings["vectorized"] = maker, True
        maker = lambda num_envs: function()  # noqa: E731
    elif isinstance(maker, ENVS):
        copies = int(maker.num_envs) if isinstance(maker, VectorEnv) else 1
    if isinstance(maker, VectorEnv) or (isinstance(maker, type) and issubclass(maker, VectorEnv)):
        settings["vectorized"] = True
    for name in ("args", "index_arg"):
        if isinstance(maker, ENVS) and settings.get(name):
            raise SettingError(f"{path}.{name}: an env object has been made already")
    if (found := importable_name(maker)) and not {"id", "entry_point"} & set(settings):
        return Source(Gymnasium(**settings, entry_point=found), is_code=True)
    settings["maker"] = path
    return Source(Gymnasium(**settings), Given(maker), is_code=True, copies=copies)


def check_maker(maker: Any, path: str) -> None:
    if isinstance(maker, ENVS) or callable(maker):
        return
    advice = ""
    if type(maker).__module__.startswith("stable_baselines3."):
        advice = "; in place of its `VecEnv`, give the env's id or function, and `num_envs`"
    raise SettingError(
        f"{path}: expected a Gymnasium id, a function or class that makes an env, a "
        f"`gymnasium.Env`, a `VectorEnv` or one of `td.envs`, but found {maker!r:.100}{advice}"
    )


def importable_name(maker: Any) -> str | None:
    """A class that any process can import is recorded by name, so the commands can make it too."""
    if not isinstance(maker, type) or not issubclass(maker, ENVS):
        return None
    module = sys.modules.get(maker.__module__)
    has_file = getattr(module, "__file__", None) and "__main__" not in maker.__module__.split(".")
    is_top = maker.__module__ != "__mp_main__" and getattr(module, maker.__name__, None) is maker
    is_findable = has_file and is_top and is_on_path(maker.__module__.partition(".")[0])
    return f"{maker.__module__}:{maker.__name__}" if is_findable else None


def is_on_path(package: str) -> bool:
    """It is not, if it was loaded straight from its file."""
    finders = (getattr(finder, "find_spec", None) for finder in sys.meta_path)
    return any(find(package, None) for find in finders if find)


def is_registered_here(env_id: Any) -> bool:
    spec = gymnasium.registry.get(env_id) if isinstance(env_id, str) else None
    if spec is None or spec.entry_point is None:
        return False
    return not isinstance(spec.entry_point, str) or spec.entry_point.startswith("__main__:")
