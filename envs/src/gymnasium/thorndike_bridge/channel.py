"""The connection to the trainer, kept out of the envs' reach. `process.rs` is the other end."""

from __future__ import annotations

import faulthandler
import io
import mmap
import os
import select
import signal
import struct
import sys
import time

from . import TRAINER
from .errors import SUCCESS, Refusal, failed, install

LENGTH = struct.Struct("=I")
NO_ROW = 0xFFFFFFFF
# Waking a core that has gone idle can take longer than a step of many envs.
SPIN_SECONDS = 500e-6


if sys.platform == "win32":
    # It has a console of its own, which no key reaches.
    def guard_against_signals() -> None:
        pass

    def is_readable() -> bool:
        return bool(select.select([TRAINER], [], [], 0)[0])

else:
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
    POLLER = select.poll()
    POLLER.register(TRAINER, select.POLLIN)

    def guard_against_signals() -> None:
        # A scheduler signals every process of a job, and the trainer has a checkpoint to take.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        # The process is in the terminal's background, where using it would otherwise stop an env.
        for number in (signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_IGN)
        os.register_at_fork(after_in_child=disown)

    def disown() -> None:
        TRAINER.close()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    def is_readable() -> bool:
        """Gives up the core if it is not."""
        if POLLER.poll(0):
            return True
        os.sched_yield()
        return False


class Channel:
    """Takes over stdin, and stdout, which is a file of four bytes."""

    def __init__(self) -> None:
        self.may_spin = False
        # How many messages in a row came too late for a spin.
        self.late = 0
        # The row that is being worked on. It can be read after a crash.
        self.progress = memoryview(mmap.mmap(1, LENGTH.size)).cast("I")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        # The old ones remember what kind of file they were opened on.
        sys.stdin = io.TextIOWrapper(io.FileIO(0, closefd=False))
        sys.stdout = sys.stderr
        faulthandler.enable()
        guard_against_signals()

    def receive(self) -> bytes:
        """Most messages come in one read, and nothing follows one until it is answered."""
        deadline = time.perf_counter() + SPIN_SECONDS
        # Now and then a spin is tried again, since a slow wake makes every message seem late.
        if self.may_spin and self.late % 16 < 2:
            while not is_readable() and time.perf_counter() < deadline:
                pass
        data = TRAINER.recv(1 << 16)
        self.late = self.late + 1 if time.perf_counter() > deadline else 0
        while len(data) < LENGTH.size or len(data) < LENGTH.size + LENGTH.unpack_from(data)[0]:
            if not (more := TRAINER.recv(1 << 20)):
                raise ConnectionError
            data += more
        return data[LENGTH.size :]

    def send(self, message: bytes) -> None:
        TRAINER.sendall(LENGTH.pack(len(message)) + message)


def find_gymnasium() -> None:
    if sys.hexversion < 0x030A0000:
        raise Refusal(
            f"{sys.executable} is Python {sys.version.split()[0]}; "
            "name Python 3.10 or later in THORNDIKE_PYTHON"
        )
    try:
        import gymnasium
    except ImportError as error:
        found = f"cannot import gymnasium ({error})"
    else:
        if gymnasium.__version__.startswith("1."):
            return
        found = f"has gymnasium {gymnasium.__version__}, and 1.x is needed"
    raise Refusal(
        f"{sys.executable} {found}; run `{install('gymnasium~=1.0')}`, "
        "or name another interpreter in THORNDIKE_PYTHON"
    )


CHANNEL = Channel()
try:
    find_gymnasium()
except Exception as error:
    CHANNEL.send(failed(error))
    sys.exit(1)
CHANNEL.send(SUCCESS)
