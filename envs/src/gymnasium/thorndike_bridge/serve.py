"""Answers the trainer's calls, one at a time, until it hangs up."""

import contextlib
import sys
from pathlib import Path

from .calls import Server
from .channel import CHANNEL, NO_ROW
from .randomness import take_over


def serve() -> None:
    take_over()
    sys.path.insert(0, str(Path.cwd()))
    server = Server(CHANNEL.progress, {})
    with contextlib.suppress(OSError):
        while True:
            reply = server.answer(CHANNEL.receive())
            CHANNEL.progress[0], CHANNEL.may_spin = NO_ROW, server.has_spare_core
            CHANNEL.send(reply)


serve()
