"""A progress bar on `sys.stderr`, for a notebook, which the trainer's own bar does not reach."""

from __future__ import annotations

import sys
import time

WIDTH = 20
REDRAW_SECONDS = 0.25


def is_needed() -> bool:
    return sys.stderr is not None and sys.stderr is not sys.__stderr__


class Progress:
    def __init__(self, first_steps: int, total: int) -> None:
        self.first_steps, self.total = first_steps, total
        self.began = self.shown_at = time.monotonic()
        self.length = 0

    def show(self, steps: int, evaluation: dict[str, float], is_last: bool = False) -> None:
        now = time.monotonic()
        if not is_last and now - self.shown_at < REDRAW_SECONDS:
            return
        speed = (steps - self.first_steps) / max(now - self.began, 1e-9)
        bar = ("█" * min(WIDTH, WIDTH * steps // self.total)).ljust(WIDTH, "░")
        line = f"{bar} {steps:,}/{self.total:,} steps, {speed:,.0f}/s"
        if "return_mean" in evaluation:
            line += f", evaluation {evaluation['return_mean']:.1f}"
        if speed and not is_last:
            line += f", {max(self.total - steps, 0) / speed:,.0f} s left"
        print(f"\r{line:{self.length}}", end="\n" * is_last, file=sys.stderr, flush=True)
        self.shown_at, self.length = now, len(line)
