"""Notices the first use of `random` or `numpy.random` in a step or a reset, just before it happens.

Swapping their states costs as much as a cheap env's step, and most envs never draw from them there.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

GLOBAL_RANDOM: Any = random.random.__self__  # type: ignore[attr-defined]
GLOBAL_NUMPY: Any = np.random.rand.__self__  # type: ignore[attr-defined]
PLAIN: Any = np.random.MT19937
# While an env steps or resets without its own states, what installs them.
PENDING: list[Callable[[], None] | None] = [None]
# `random`'s own functions, for as long as their uses are noticed.
WATCHED: dict[str, Any] = {}


def notice() -> None:
    install, PENDING[0] = PENDING[0], None
    if install:
        install()


class NoticingLock:
    """NumPy takes a generator's lock for every draw."""

    def __init__(self, lock: Any) -> None:
        self.lock = lock

    def __enter__(self) -> None:
        notice()
        self.lock.acquire()

    def __exit__(self, *_: object) -> None:
        self.lock.release()


class MT19937(PLAIN):
    """NumPy knows a generator's state by the name of its class."""

    @property
    def lock(self) -> Any:
        return NoticingLock(super().lock) if WATCHED else super().lock

    @property
    def state(self) -> Any:
        notice()
        return super().state

    @state.setter
    def state(self, state: Any) -> None:
        notice()
        PLAIN.state.__set__(self, state)

    def _legacy_seeding(self, seed: Any) -> None:
        notice()
        super()._legacy_seeding(seed)


GLOBAL_BITS = MT19937(0)


def noticing(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if PENDING[0]:
            notice()
        return function(*args, **options)

    return call


def start_watching() -> None:
    """It must come before any env's module is imported, which may take names from `random`."""
    functions = {name: getattr(random, name) for name in random.__all__}
    functions = {name: it for name, it in functions.items() if not isinstance(it, type)}

    def watch() -> None:
        WATCHED.update(functions)
        use({name: noticing(function) for name, function in functions.items()})

    # Another version of NumPy may draw without that lock.
    for draw in (np.random.rand, np.random.normal, lambda: np.random.shuffle([0, 1])):
        watch()
        PENDING[0] = stop_watching
        draw()
        if WATCHED:
            PENDING[0] = None
            stop_watching()
            return
    watch()


def stop_watching() -> None:
    functions = WATCHED.copy()
    WATCHED.clear()
    use(functions)


def use(functions: dict[str, Any]) -> None:
    vars(random).update(functions)
    vars(GLOBAL_RANDOM).update(functions)
    renew_numpy()


def renew_numpy() -> None:
    """Has `numpy.random` take its generator and lock afresh, which drops a spare normal draw."""
    GLOBAL_NUMPY.__init__(GLOBAL_BITS)
