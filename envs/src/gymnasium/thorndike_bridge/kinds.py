"""Recognises PettingZoo's envs without importing it, since it need not be installed."""

from __future__ import annotations

import contextlib
import sys
from typing import Any


def game_classes() -> tuple[Any, ...]:
    """`AECEnv` and `ParallelEnv`. Until they have been imported, nothing can be one."""
    module: Any = sys.modules.get("pettingzoo.utils.env")
    return (module.AECEnv, module.ParallelEnv) if module else ()


def is_game_class(value: Any) -> bool:
    # On Python 3.10, an alias such as `list[int]` passes for a class until `issubclass` sees it.
    with contextlib.suppress(TypeError):
        return isinstance(value, type) and issubclass(value, game_classes())
    return False


def game_within(env: Any) -> Any:
    """What a PettingZoo wrapper or conversion is around, or `None` for anything else."""
    held = vars(env) if isinstance(env, game_classes()) else {}
    inner = held.get("aec_env", held.get("env"))
    return inner if isinstance(inner, game_classes()) else None


def game_specs(env_id: str) -> dict[str, Any]:
    """The registrations of an id, by "aec" and "parallel"."""
    specs = {}
    for api in ("aec", "parallel"):
        with contextlib.suppress(Exception):
            specs[api] = sys.modules["pettingzoo"].spec(api, env_id)
    return specs
