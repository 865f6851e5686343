"""Envs as people have them, turned into a part that an experiment can name."""

from __future__ import annotations

import dataclasses
import sys
from types import ModuleType
from typing import Any

from gymnasium.vector import VectorEnv
from thorndike_bridge.given import ENVS, Given
from thorndike_bridge.kinds import game_classes, is_game_class
from thorndike_bridge.sending import registrations

from ._errors import SettingError
from ._parts import Part, given
from ._ron import is_part_class
from .settings import Gymnasium, PettingZoo


@dataclasses.dataclass(frozen=True)
class Product:
    """What a function has been found to return. By default, one Gymnasium env."""

    # Those of a vector env.
    copies: int | None = None
    is_game: bool = False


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


def source_of(env: Any, path: str, product: Product) -> Source:
    """`path` is the setting's, and stands for a maker in the experiment."""
    if isinstance(env, str):
        env = Gymnasium(env)
    elif isinstance(env, ModuleType):
        env = PettingZoo(module=env.__name__)
    elif is_part_class(env):
        env = env()
    elif not isinstance(env, Part):
        is_game = product.is_game or isinstance(env, game_classes()) or is_game_class(env)
        env = (PettingZoo if is_game else Gymnasium)(maker=env)
    if not isinstance(env, (Gymnasium, PettingZoo)):
        return Source(env)
    kind, settings, copies = type(env), given(env), product.copies
    maker = settings.pop("maker", None)
    if maker is None:
        return Source(env, is_code=is_registered_here(settings.get("id"), kind is PettingZoo))
    check_maker(maker, path, kind is PettingZoo)
    is_object = Given(maker).is_object
    if copies:
        function, settings["vectorized"] = maker, True
        maker = lambda num_envs: function()  # noqa: E731
    elif is_object:
        copies = int(maker.num_envs) if isinstance(maker, VectorEnv) else 1
    if isinstance(maker, VectorEnv) or (isinstance(maker, type) and issubclass(maker, VectorEnv)):
        settings["vectorized"] = True
    for name in ("args", "index_arg"):
        if is_object and settings.get(name):
            raise SettingError(f"{path}.{name}: an env object has been made already")
    if (found := importable_name(maker)) and not {"id", "module", "entry_point"} & set(settings):
        return Source(kind(**settings, entry_point=found), is_code=True)
    settings["maker"] = path
    return Source(kind(**settings), Given(maker), is_code=True, copies=copies)


def check_maker(maker: Any, path: str, is_game: bool) -> None:
    other, name = (ENVS, "Gymnasium") if is_game else (game_classes(), "PettingZoo")
    if isinstance(maker, other) or (isinstance(maker, type) and issubclass(maker, other)):
        raise SettingError(f"{path}.maker: it is a {name} env, so give it to `td.envs.{name}`")
    if isinstance(maker, ENVS + game_classes()) or callable(maker):
        return
    advice = ""
    if type(maker).__module__.startswith("stable_baselines3."):
        advice = "; in place of its `VecEnv`, give the env's id or function, and `num_envs`"
    raise SettingError(
        f"{path}: expected a Gymnasium id, a function or class that makes an env, a "
        f"`gymnasium.Env`, a `VectorEnv`, a PettingZoo env or one of `td.envs`, but found "
        f"{maker!r:.100}{advice}"
    )


def importable_name(maker: Any) -> str | None:
    """A class that any process can import is recorded by name, so the commands can make it too."""
    if not isinstance(maker, type) or not issubclass(maker, ENVS + game_classes()):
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


def is_registered_here(env_id: Any, is_game: bool) -> bool:
    specs = registrations(env_id, is_game).values() if isinstance(env_id, str) else ()
    creators = [spec.entry_point for spec in specs if spec.entry_point is not None]
    return any(not isinstance(it, str) or it.startswith("__main__:") for it in creators)
