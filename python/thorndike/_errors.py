"""What the package raises, and how the trainer's errors become that."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

# The trainer's words for the command line, and what they are here.
OPTIONS = {
    "--resume": "`resume=True`",
    "--out": "`out`",
    "--from": "`branch_from`",
    "`evaluation: (every: Never)`": '`evaluation={"every": td.Never()}`',
}
# Stable-Baselines3's names that are nothing like ours.
SB3_NAMES = {"learning_rate": "optimizer", "total_timesteps": "steps", "policy_kwargs": "network"}
# The place of an error in the text that settings are written to, which the user has never seen.
PLACE = re.compile(r"\Aexperiment:\d+:\d+: (.*)\n  \| .*\n  \| *\^\Z")


class SettingError(ValueError):
    """A setting cannot be used. No work was done."""

    __module__ = "thorndike"


class RunError(RuntimeError):
    """A run failed. Its last checkpoint stays."""

    __module__ = "thorndike"


class RunWarning(UserWarning):
    """Something about a run may not be what was meant."""

    __module__ = "thorndike"


def check_names(given: Iterable[object], allowed: Iterable[str], owner: str) -> None:
    known = list(allowed)
    for name in given:
        if name not in known:
            parts = [it for it in known if len(it) > 2 and (it in str(name) or str(name) in it)]
            ours = [it for it in known if it == SB3_NAMES.get(str(name))]
            near = ours or get_close_matches(str(name), known, 1) or parts[:1]
            hint = "".join(f" did you mean `{it}`?" for it in near)
            listed = ", ".join(f"`{it}`" for it in known) or "none"
            raise SettingError(f"{owner} has no setting `{name}`;{hint} allowed: {listed}")


def in_python_terms(message: str) -> str:
    message = PLACE.sub(r"\1", message)
    for option, keyword in OPTIONS.items():
        message = re.sub(rf"(?<!\S){re.escape(option)}(?![\w-])", keyword, message)
    return message


def exception_for(message: str, is_refusal: bool, raised: BaseException | None) -> BaseException:
    """`raised` is what an env raised, if it did. It stays itself unless a setting is to blame."""
    message = in_python_terms(message)
    if raised is None or (is_refusal and not re.match(r"(evaluation\.)?env: ", message)):
        error = SettingError(message) if is_refusal else RunError(message)
        error.__cause__ = raised
        return error
    if raised.__traceback__ is None:
        # It came from a worker, whose traceback is in the message.
        raised.__cause__ = RunError(message)
    else:
        ending = re.findall(r"^The checkpoint of step.*", message, re.MULTILINE)
        vars(raised).setdefault("__notes__", []).extend([message.splitlines()[0], *ending])
    return raised


def warn(message: str) -> None:
    """Points at the user's own line."""
    level, frame, here = 1, sys._getframe(), __file__.rpartition(os.sep)[0] + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith(here):
        level, frame = level + 1, frame.f_back
    warnings.warn(in_python_terms(message), RunWarning, stacklevel=level)
