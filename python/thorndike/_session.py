"""A native run, with what is known of it between calls and after its end."""

from __future__ import annotations

import atexit
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import _native, _progress
from ._errors import RunError, warn
from ._experiment import Experiment
from ._host import THREAD
from ._interrupts import Interrupts

T = TypeVar("T")


class Session:
    def __init__(
        self,
        experiment: Experiment,
        out: Path | None,
        branch_from: Path | None,
        resume: bool,
        quiet: bool,
    ) -> None:
        self.host, self.process, self.cwd = experiment.host, os.getpid(), Path.cwd()
        self.native: _native.Run | None = None
        self.progress: _progress.Progress | None = None
        self.steps, self.folder = 0, Path()
        self.evaluation: dict[str, float] = {}
        # Once it has ended.
        self.summary: dict[str, Any] | None = None
        draws_here = not quiet and _progress.is_needed()

        def open_run() -> None:
            is_quiet = quiet or draws_here
            self.native = _native.Run(
                self.host, experiment.native, out, branch_from, resume, is_quiet
            )

        try:
            self.guarded(open_run)
        except BaseException:
            self.close()
            raise
        if draws_here and self.native:
            self.progress = _progress.Progress(self.steps, experiment.resolved["steps"])

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self.host.thread and os.getpid() == self.process

    def call(self, action: str, work: Callable[[_native.Run], T]) -> T:
        native = self.native
        if native is None:
            raise RunError(
                f"cannot {action}: the run has ended; open it again with `resume=True` to go on"
            )
        if not self.is_own_thread():
            raise RunError(f"cannot {action}: a run belongs to the thread that opened it")
        return self.guarded(lambda: work(native))

    def guarded(self, work: Callable[[], T], closes: bool = False) -> T:
        """A run that has ended or been interrupted is closed before control goes back."""

        def then_settle() -> T:
            try:
                return work()
            finally:
                if self.note_status() or interrupts.count or closes:
                    self.finish()

        try:
            with Interrupts() as interrupts:
                return self.host.call(then_settle)
        finally:
            if progress := self.progress:
                self.progress = progress if self.native else None
                progress.show(self.steps, self.evaluation, is_last=self.native is None)

    def note_status(self) -> bool:
        """Returns whether the run has just ended."""
        if self.native is None:
            return False
        self.steps, folder, self.evaluation, has_ended = self.native.status()
        self.folder = Path(folder)
        return has_ended

    def finish(self) -> None:
        native, self.native = self.native, None
        if native:
            # It stands if the last checkpoint cannot be written.
            self.summary = {"status": "failed", "steps": self.steps}
            summary = self.summary = json.loads(native.finish())
            self.evaluation = summary["evaluation"] or self.evaluation

    def close(self) -> None:
        if self.native:
            if not self.is_own_thread():
                raise RunError("cannot close: a run belongs to the thread that opened it")
            self.guarded(lambda: None, closes=True)

    def abandon(self) -> None:
        """For a run that was never closed. It may be collected anywhere, even in an env's step."""
        if self.native and self.is_own_thread():
            if THREAD.is_in_trainer:
                atexit.register(self.close)
            else:
                self.close()
        elif self.native and os.getpid() == self.process:
            warn(
                f"the run in {self.folder} was dropped outside its thread, so it has no last "
                "checkpoint, and its folder stays locked; call `close` on the thread that opened it"
            )
