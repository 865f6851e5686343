"""Writes `thorndike/settings.py` and `thorndike/envs.py` from the installed package's reader.

Given something wrong, the reader says what it expects and lists the names that it allows, so a
walk from `Experiment` finds every setting and its type. `--check` only compares.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from thorndike import _native
from thorndike._host import Host

PACKAGE = Path(__file__).resolve().parents[1] / "thorndike"
HOLE = "@"
REQUIRED = {"env": "CartPole", "agent": "Dqn", "steps": "1"}
# Each union that has a name, by one of its members.
UNIONS = {
    "CartPole": "NamedEnv",
    "Dqn": "Agent",
    "Relu": "Layer",
    "TimeLimit": "Wrapper",
    "Adam": "Optimizer",
}
SCALARS = {
    "a whole number": "int",
    "a finite number": "float",
    "`true` or `false`": "bool",
    "a string": "str",
}
# Where Python can give more than a file, or the reader takes anything.
OVERRIDES = {
    ("Settings", "start_from"): "str | PathLike[str] | Policy | None",
    ("Evaluation", "env"): "Env | None",
}
for python_env in ("Gymnasium", "PettingZoo"):
    OVERRIDES[python_env, "maker"] = "Maker | None"
    OVERRIDES[python_env, "args"] = "Mapping[str, Any]"
    OVERRIDES[python_env, "wrappers"] = "Sequence[str | tuple[str, Mapping[str, Any]]]"
# Parts that the package has a class for already.
OWN_CLASSES = ("Policy",)
NOTE = '"""{}\n\nWritten by `.ci/python --generate`. The manual\'s settings page gives meanings and defaults.\n"""\n'  # noqa: E501
IMPORTS = """
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from os import PathLike
from types import ModuleType
from typing import Any, Literal, NoReturn, TypeAlias, TypedDict

from gymnasium import Env as GymnasiumEnv
from gymnasium.vector import VectorEnv

from ._parts import DEFAULT, Part, PettingZooEnv, part
from ._policy import Policy
"""
ALIASES = """
EnvObject: TypeAlias = GymnasiumEnv[Any, Any] | VectorEnv | PettingZooEnv
Maker: TypeAlias = Callable[..., EnvObject] | EnvObject
Env: TypeAlias = str | NamedEnv | Maker | ModuleType
"""


def refusal(place: str, value: str) -> str:
    """The first line of the reader's error, or nothing if it takes `value` at the hole."""
    try:
        _native.Experiment(Host({}), place.replace(HOLE, value))
    except _native.Failure as failure:
        return str(failure.args[0]).splitlines()[0]
    return ""


def offered(problem: str) -> list[str]:
    return re.findall(r"`(\w+)", re.split("allowed: |a number or ", problem + "allowed: ")[1])


def written(name: str, fields: dict[str, str]) -> str:
    return f"{name}({', '.join(f'{key}: {value}' for key, value in fields.items())})"


@dataclass
class Shape:
    """A part's fields with their types. One without a name in a file is called `value`."""

    name_in_file: str
    fields: dict[str, str] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    is_unnamed: bool = False


class Walk:
    def __init__(self) -> None:
        self.parts: dict[str, Shape] = {}
        self.records: dict[str, dict[str, str]] = {}
        self.unions: dict[str, list[str]] = {}

    def type_at(self, place: str) -> str:
        return self.plain_type_at(place) + ("" if refusal(place, "None") else " | None")

    def plain_type_at(self, place: str) -> str:
        problem = refusal(place, "Unknown")
        names = offered(problem)
        if "a number or " in problem:
            return f"float | {self.part(place, names[0], 'Ramp')}"
        if names and "unknown field" in refusal(place, "(unknown: 0)"):
            self.records[names[0]] = self.fields(place, "", names[0], {})
            return names[0]
        if names:
            return self.union(place, names)
        if "there are none here" in problem:
            return "NoReturn"
        if "a list" in problem:
            return f"Sequence[{self.type_at(place.replace(HOLE, f'[{HOLE}]'))}]"
        if "a map" in problem:
            entry = '{"name": ' + HOLE + "}"
            return f"Mapping[str, {self.type_at(place.replace(HOLE, entry))}]"
        if count := re.search(r"(\d+) values in brackets", problem):
            items = f"({HOLE}{', 0' * (int(count[1]) - 1)})"
            item = self.type_at(place.replace(HOLE, items))
            return f"tuple[{', '.join([item] * int(count[1]))}]"
        for expected, name in SCALARS.items():
            if expected in problem:
                return name
        sys.exit(f"the type at the {HOLE} of {place} needs an entry in OVERRIDES: {problem}")

    def union(self, place: str, names: list[str]) -> str:
        if alias := next((UNIONS[name] for name in names if name in UNIONS), None):
            if alias not in self.unions:
                self.unions[alias] = names
                for name in names:
                    self.part(place, name, name)
            return alias
        members = [it if it in OWN_CLASSES else self.part(place, it, it) for it in names]
        words = [name for name in names if not refusal(place, name)]
        return " | ".join(members + [f"Literal{words}"] * bool(words))

    def part(self, place: str, name: str, class_name: str) -> str:
        """Parts of one name, such as the two `Auto`s, share a class."""
        shape = self.parts.setdefault(class_name, Shape(name))
        if "unknown field" in refusal(place, f"{name}(unknown: 0)"):
            required = self.required(place, name)
            shape.fields |= self.fields(place, name, class_name, required)
            shape.required = list(required)
        elif refusal(place, name):
            shape.fields["value"] = self.type_at(place.replace(HOLE, f"{name}({HOLE})"))
            shape.required, shape.is_unnamed = ["value"], True
        return class_name

    def required(self, place: str, name: str) -> dict[str, str]:
        """With a value that the reader takes for each."""
        found: dict[str, str] = {}
        while missing := re.search(r"missing field `(\w+)`", refusal(place, written(name, found))):
            for found[missing[1]] in ("1", '""', "[]", "false"):
                if "expected" not in refusal(place, written(name, found)):
                    break
        return found

    def fields(self, place: str, name: str, owner: str, required: dict[str, str]) -> dict[str, str]:
        return {
            key: OVERRIDES.get((owner, key))
            or self.type_at(place.replace(HOLE, written(name, required | {key: HOLE})))
            for key in offered(refusal(place, f"{name}(unknown: 0)"))
        }


def class_source(name: str, shape: Shape) -> str:
    form = "" if not shape.fields else "(..)"
    options = f', name="{shape.name_in_file}"' * (name != shape.name_in_file)
    options += ", is_unnamed=True" * shape.is_unnamed
    lines = [f'"""`{shape.name_in_file}{form}` of an experiment file."""', ""]
    lines += [f"{key}: {shape.fields[key]}" for key in shape.required]
    optional = [key for key in shape.fields if key not in shape.required]
    for key in optional:
        # An id may be given by position.
        lines += ["_: KW_ONLY"] * (key == next(it for it in optional if it != "id"))
        lines.append(f"{key}: {shape.fields[key]} = DEFAULT")
    return f"@part\nclass {name}(Part{options}):\n" + "".join(f"    {line}\n" for line in lines)


def sources() -> dict[str, str]:
    walk = Walk()
    top = walk.fields(HOLE, "Experiment", "Settings", REQUIRED)
    walk.records["Settings"] = {key: kind for key, kind in top.items() if key not in REQUIRED}
    envs = sorted(walk.unions["NamedEnv"])
    public = sorted({*walk.parts, *walk.records, *walk.unions, "Env"} - {*envs, "NamedEnv"})
    pieces = [NOTE.format("Every setting: a class for each named part, and a dict for each other.")]
    pieces += [IMPORTS, f"__all__ = {public}"]
    pieces += [class_source(name, shape) for name, shape in walk.parts.items()]
    pieces += [f"{name}: TypeAlias = {' | '.join(them)}" for name, them in walk.unions.items()]
    pieces.append(ALIASES)
    for name, fields in walk.records.items():
        body = "".join(f"    {key}: {kind}\n" for key, kind in fields.items())
        pieces.append(f"class {name}(TypedDict, total=False):\n{body}")
    named = NOTE.format("The envs that an experiment file can name.")
    named += f"\nfrom .settings import {', '.join(envs)}\n\n__all__ = {envs}\n"
    return {"settings.py": "\n".join(pieces), "envs.py": named}


def tidied(source: str, path: Path) -> str:
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, f"--stdin-filename={path}"]
        source = subprocess.check_output(ruff, input=source, text=True)
    return source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    for name, source in sources().items():
        path = PACKAGE / name
        source = tidied(source, path)
        if not is_check:
            path.write_text(source)
        elif path.read_text() != source:
            sys.exit(f"{path} differs from the Rust settings; run `.ci/python --generate`")


if __name__ == "__main__":
    main()
