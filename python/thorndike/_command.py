"""The `thorndike` command."""

import os
import signal
import sys
from pathlib import Path

from ._native import command


def main() -> int:
    # Its Python envs are those that were installed beside it.
    os.environ["THORNDIKE_PYTHON"] = os.environ.get("THORNDIKE_PYTHON") or sys.executable
    # Python's own handler could not run before the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command([str(Path(sys.argv[0]).absolute()), *sys.argv[1:]])
