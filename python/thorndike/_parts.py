"""What the classes of `settings.py` are made of. They hold only the settings that were given."""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from ._errors import SettingError, check_names

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda decorator: decorator


class Default(enum.Enum):
    DEFAULT = enum.auto()

    def __repr__(self) -> str:
        return "<default>"


# Stands for the trainer's own default.
DEFAULT: Any = Default.DEFAULT


class PettingZooEnv(Protocol):
    """An `AECEnv` or a `ParallelEnv`, for type checkers, which may not find PettingZoo."""

    possible_agents: list[Any]


class Part:
    """Something that an experiment file names, such as `Ppo(..)` or `Relu`."""

    _name: ClassVar[str]
    # Whether a file has its one setting without a name, as in `Linear(64)`.
    _is_unnamed: ClassVar[bool]

    def __init_subclass__(cls, name: str = "", is_unnamed: bool = False) -> None:
        if Part in cls.__bases__:
            cls._name, cls._is_unnamed = name or cls.__name__, is_unnamed

    def __repr__(self) -> str:
        settings = given(self).items()
        shown = (repr(it) if self._is_unnamed else f"{name}={it!r}" for name, it in settings)
        return f"{type(self).__name__}({', '.join(shown)})"


P = TypeVar("P", bound=Part)


def given(settings: Part) -> dict[str, Any]:
    return {name: value for name, value in vars(settings).items() if value is not DEFAULT}


@dataclass_transform(frozen_default=True)
def part(cls: type[P]) -> type[P]:
    """A frozen dataclass that raises `SettingError` for a wrong argument."""
    made: Any = dataclasses.dataclass(frozen=True, repr=False)(cls)
    initialize, names = made.__init__, [field.name for field in dataclasses.fields(made)]

    @functools.wraps(initialize)
    def checked(self: P, /, *args: Any, **settings: Any) -> None:
        check_names(settings, names, f"`{cls.__name__}`")
        try:
            initialize(self, *args, **settings)
        except TypeError as error:
            raise SettingError(str(error).replace(".__init__", "")) from None

    made.__init__ = checked
    return cls
