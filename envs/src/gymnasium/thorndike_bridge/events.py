"""What follows the rows of an answer: numbers from `info`, faults and warnings. See `wire.rs`."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from .errors import report

INFOS, FAILURE, WARNING, WAIT = range(4)
HEADER = struct.Struct("=BII")  # the kind, the row, and the length of what follows
LENGTH = struct.Struct("=I")
NUMBERS = (float, int, np.floating, np.integer, np.bool_)
# An env that makes up new names as it goes must not flood the logs.
MOST_NAMES = 256
MOST_DEPTH = 3


def counted(data: bytes) -> bytes:
    return LENGTH.pack(len(data)) + data


def event(kind: int, row: int, text: str = "") -> bytes:
    data = text.encode(errors="backslashreplace")
    return HEADER.pack(kind, row, len(data)) + data


def failure(row: int, error: BaseException) -> bytes:
    return event(FAILURE, row, report(error))


class Infos:
    """Turns one copy's `info` into an event."""

    def __init__(self, row: int) -> None:
        self.row = row
        self.names: dict[tuple[Any, ...], bytes] = {}
        # By the keys of an `info` that is all numbers: its event's start and format.
        self.formats: dict[tuple[Any, ...], tuple[bytes, struct.Struct]] = {}

    def encode(self, info: Any) -> bytes:
        signature = tuple(info)
        if known := self.formats.get(signature):
            try:
                return known[0] + known[1].pack(*info.values())
            except (OverflowError, TypeError, struct.error):
                pass
        names: list[bytes] = []
        values: list[Any] = []
        self.gather(info, (), names, values)
        if not names:
            return b""
        listed, layout = counted(b"".join(names)), struct.Struct(f"={len(values)}d")
        start = HEADER.pack(INFOS, self.row, len(listed) + layout.size) + listed
        is_flat = all(isinstance(value, NUMBERS) for value in info.values())
        if is_flat and len(names) == len(info) and len(self.formats) < MOST_NAMES:
            self.formats[signature] = start, layout
        return start + layout.pack(*values)

    def gather(
        self, info: Any, path: tuple[Any, ...], names: list[bytes], values: list[Any]
    ) -> None:
        for key, value in info.items():
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, NUMBERS):
                # This leaves out integers that no float holds.
                fits = not isinstance(value, int) or -1e308 < value < 1e308
                if fits and (name := self.name((*path, key))):
                    names.append(name)
                    values.append(value)
            elif isinstance(value, dict) and len(path) < MOST_DEPTH:
                self.gather(value, (*path, key), names, values)

    def name(self, path: tuple[Any, ...]) -> bytes | None:
        if path not in self.names and len(self.names) < MOST_NAMES:
            self.names[path] = counted("/".join(map(str, path)).encode(errors="backslashreplace"))
        return self.names.get(path)
