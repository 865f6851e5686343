"""Writes settings as an experiment file has them. The trainer's reader checks them."""

from __future__ import annotations

import functools
import math
import os
import re
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import SettingError, check_names
from ._parts import Part, given


@functools.cache
def hints_of(owner: Any) -> dict[str, Any]:
    """Python 3.10 takes a dataclass's `_: KW_ONLY` for a malformed hint."""
    return typing.get_type_hints(owner, localns={"KW_ONLY": Any})


def members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def record_in(hint: Any) -> Any:
    """The `TypedDict` that a hint allows, if any."""
    return next(filter(typing.is_typeddict, members(hint)), None)


def item_hint(hint: Any, container: type) -> Any:
    found = (it for it in members(hint) if typing.get_origin(it) is container)
    return next((typing.get_args(it)[-1] for it in found), None)


def is_part_class(value: Any) -> bool:
    return isinstance(value, type) and not typing.get_origin(value) and issubclass(value, Part)


def fields(settings: Mapping[str, Any], owner: Any, path: str) -> str:
    hints = hints_of(owner)
    check_names(settings, hints, f"`{path}`")
    return ", ".join(
        f"{name}: {write(value, hints[name], f'{path}.{name}')}" for name, value in settings.items()
    )


def write(value: Any, hint: Any, path: str) -> str:
    """`hint` is the setting's type, which tells a record from a map, and a name from a string."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    elif is_part_class(value):
        value = value()
    elif isinstance(value, os.PathLike):
        value = os.fsdecode(value)

    if isinstance(value, Part):
        settings = given(value)
        kind: Any = type(value)
        if value._is_unnamed:
            inside = write(settings["value"], hints_of(kind)["value"], path)
        else:
            inside = fields(settings, kind, path)
        return f"{value._name}({inside})" if inside else value._name
    if isinstance(value, Mapping):
        if record := record_in(hint):
            return f"({fields(value, record, path)})"
        inner = item_hint(hint, Mapping)
        entries = (
            f"{write(key, None, path)}: {write(item, inner, f'{path}.{key}')}"
            for key, item in value.items()
        )
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, (list, tuple, range)):
        inner = item_hint(hint, Sequence)
        items = "".join(f"{write(it, inner, f'{path}.{at}')}, " for at, it in enumerate(value))
        return f"({items})" if isinstance(value, tuple) and inner is None else f"[{items}]"
    if isinstance(value, str):
        is_name = any(map(is_part_class, members(hint))) and re.fullmatch(r"[A-Za-z]\w*", value)
        return value if is_name else quoted(value, path)
    return scalar(value, path)


def quoted(text: str, path: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise SettingError(f"{path}: {text!r} is not valid Unicode")
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda it: f"\\u{{{ord(it[0]):x}}}", text) + '"'


def scalar(value: Any, path: str) -> str:
    if value is None:
        return "None"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else repr(float(value))
    advice = ""
    if ".args." in path:
        advice = "; give the env as a function, as in `lambda: MyEnv(data)`"
    elif callable(value):
        advice = "; the parts are Thorndike's own, such as `td.Ramp`, `td.Relu` and `td.TimeLimit`"
    raise SettingError(
        f"{path}: a run stores its settings, and cannot store {value!r:.100}{advice}"
    )
