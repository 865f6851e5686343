"""What the user is told when something fails."""

import shlex
import sys
import traceback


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


def install(package: str) -> str:
    return f"{shlex.quote(sys.executable)} -m pip install {shlex.quote(package)}"
