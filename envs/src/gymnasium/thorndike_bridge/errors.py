"""What the user is told when something fails."""

from __future__ import annotations

import shlex
import subprocess
import sys
import traceback
from collections.abc import Callable

# An answer begins with one of these.
SUCCESS, FAILURE = b"\0", b"\1"
# Gives the handle by which a Python caller recovers an exception.
KEEPER: list[Callable[[BaseException], str]] = [lambda _: ""]


class Refusal(Exception):
    """A problem that its message explains in full, with the setting that is to blame, if any."""

    def __init__(self, problem: str, setting: str = "") -> None:
        super().__init__(problem)
        self.setting = setting


def explain(error: BaseException) -> str:
    """What was raised, and its traceback without the bridge's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return f"Python raised {type(error).__name__}\n{''.join(lines).rstrip()}"


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Refusal) else explain(error)


def report(error: BaseException) -> str:
    """An `Exception` of `wire.rs`."""
    raised: BaseException | None = error
    while isinstance(raised, Refusal):
        raised = raised.__cause__
    return f"{'' if raised is None else KEEPER[0](raised)}\0{describe(error)}"


def failed(error: BaseException) -> bytes:
    """The answer to a call that raised `error`."""
    text = f"{error.setting if isinstance(error, Refusal) else ''}\0{report(error)}"
    return FAILURE + text.encode(errors="backslashreplace")


def install(package: str) -> str:
    if sys.platform == "win32":
        return f'{subprocess.list2cmdline([sys.executable])} -m pip install "{package}"'
    return shlex.join([sys.executable, "-m", "pip", "install", package])
