"""Holds Ctrl-C back until the run has its checkpoint. `interrupt.rs` has the native half."""

from __future__ import annotations

import signal
import threading
from typing import Any

from . import _native


class Interrupts:
    """The first stops the run, and is raised on leaving. A second is raised wherever Python is."""

    def __init__(self) -> None:
        self.count = 0
        self.previous: Any = None

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is threading.main_thread():
            _native.forget_interrupts()
            # A handler that Python did not install could not be put back.
            if signal.getsignal(signal.SIGINT) not in (None, signal.SIG_IGN):
                self.previous = signal.signal(signal.SIGINT, self.handle)
                _native.count_interrupts(signal.SIGINT)
        return self

    def handle(self, *_: object) -> None:
        self.count += 1
        _native.stop_run()
        if self.count > 1:
            raise KeyboardInterrupt

    def __exit__(self, *_: object) -> None:
        if self.previous is not None:
            signal.signal(signal.SIGINT, self.previous)
        if self.count:
            if callable(self.previous):
                self.previous(signal.SIGINT, None)
            raise KeyboardInterrupt
