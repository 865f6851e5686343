"""`random`, `numpy.random` and the system's entropy, of which each copy of an env has its own.

With those, no copy depends on which others share its process.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import random
import struct
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from .first_draw import (
    GLOBAL_BITS,
    GLOBAL_NUMPY,
    GLOBAL_RANDOM,
    notice,
    renew_numpy,
    start_watching,
)

# The words and the position of a Mersenne Twister, as CPython and as NumPy lay them out.
PYTHON_STATE = struct.Struct("=i624I")
NUMPY_STATE = struct.Struct("=624Ii")


def memory_at(address: int) -> memoryview:
    return memoryview((ctypes.c_char * PYTHON_STATE.size).from_address(address)).cast("B")


class ThroughTuples:
    """The state of `random`, for an interpreter that keeps it in some other way than CPython."""

    def tobytes(self) -> bytes:
        *words, position = random.getstate()[1]
        return PYTHON_STATE.pack(position, *words)

    def __setitem__(self, _: slice, state: bytes) -> None:
        position, *words = PYTHON_STATE.unpack(state)
        random.setstate((3, (*words, position), GLOBAL_RANDOM.gauss_next))


def state_of_random() -> Any:
    """`getstate` and `setstate` take a hundred times as long as copying the state where it lies."""
    with contextlib.suppress(AttributeError):
        if type(GLOBAL_RANDOM).__basicsize__ >= object.__basicsize__ + PYTHON_STATE.size:
            memory = memory_at(id(GLOBAL_RANDOM) + object.__basicsize__)
            if memory.tobytes() == ThroughTuples().tobytes():
                return memory
    return ThroughTuples()


LIVE_PYTHON, LIVE_NUMPY = state_of_random(), memory_at(GLOBAL_BITS.ctypes.state_address)


class Globals:
    """One copy's. They must be installed before each call to it."""

    def __init__(self, seed: int) -> None:
        self.python, self.numpy = LIVE_PYTHON.tobytes(), LIVE_NUMPY.tobytes()
        self.spare_normal = None
        self.seed, self.entropy_draws = seed, 0
        self.install()
        self.reseed(seed % (1 << 32))

    def install(self) -> None:
        uninstall()
        # A spare normal draw is dropped whether or not another copy came between.
        renew_numpy()
        LIVE_PYTHON[:], LIVE_NUMPY[:] = self.python, self.numpy
        GLOBAL_RANDOM.gauss_next, INSTALLED[0] = self.spare_normal, self

    def reseed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)

    def entropy(self, bits: int) -> int:
        self.entropy_draws += 1
        stream = hashlib.shake_128(f"{self.seed} {self.entropy_draws}".encode())
        return int.from_bytes(stream.digest(bits // 8 + 1), "little") % (1 << bits)

    def states(self) -> dict[str, Any]:
        """They are left as bytes, and cost the time of a conversion only if they are saved."""
        python, numpy, spare = LIVE_PYTHON.tobytes(), LIVE_NUMPY.tobytes(), GLOBAL_RANDOM.gauss_next

        def python_state() -> Any:
            position, *words = PYTHON_STATE.unpack(python)
            return 3, (*words, position), spare

        def numpy_state() -> Any:
            *key, position = NUMPY_STATE.unpack(numpy)
            return {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}

        return {"random": python_state, "numpy.random": numpy_state, "entropy": self.entropy_draws}

    def restore(self, states: dict[str, Any]) -> None:
        if "random" in states:
            version, words, spare = states["random"]
            random.setstate((version, tuple(words), spare))
            GLOBAL_BITS.state = states["numpy.random"]
        self.entropy_draws = int(states.get("entropy", 0))


INSTALLED: list[Globals | None] = [None]
# This makes `tempfile`'s generator, which would otherwise take from whichever copy came first.
with contextlib.suppress(OSError):
    tempfile.mktemp()
# Processes that an env forks would all draw the same.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: INSTALLED.__setitem__(0, None))


def uninstall() -> None:
    last, INSTALLED[0] = INSTALLED[0], None
    if last is not None:
        last.python, last.numpy = LIVE_PYTHON.tobytes(), LIVE_NUMPY.tobytes()
        last.spare_normal = GLOBAL_RANDOM.gauss_next


def replace_entropy() -> Callable[[], None]:
    """Has a generator that is made without a seed take one from the installed `Globals`.

    Returns what undoes that.
    """
    numpy: Any = np.random.bit_generator
    system_bits, seed, global_seed = numpy.randbits, random.Random.seed, random.seed

    def bits(count: int) -> int:
        notice()
        installed = INSTALLED[0]
        return int(installed.entropy(count) if installed else system_bits(count))

    def seed_from_bits(self: Any, a: Any = None, version: int = 2) -> None:
        seed(self, bits(128) if a is None else a, version)

    def undo() -> None:
        numpy.randbits, random.seed = system_bits, global_seed
        random.Random.seed = seed  # type: ignore[method-assign]

    numpy.randbits = bits
    random.Random.seed = seed_from_bits  # type: ignore[method-assign]
    random.seed = GLOBAL_RANDOM.seed
    return undo


def take_over() -> None:
    """For a process of the bridge's own."""
    replace_entropy()
    start_watching()


def borrow() -> Callable[[], None]:
    """For a Python caller's process. Returns what puts its generators back as they were.

    Draws are not watched for, since its modules have taken their names from `random` already.
    """
    python, numpy = random.getstate(), GLOBAL_NUMPY.get_state(legacy=False)
    bits, restore_entropy = GLOBAL_NUMPY._bit_generator, replace_entropy()

    def give_back() -> None:
        uninstall()
        restore_entropy()
        random.setstate(python)
        GLOBAL_NUMPY.__init__(bits)
        GLOBAL_NUMPY.set_state(numpy)

    return give_back
