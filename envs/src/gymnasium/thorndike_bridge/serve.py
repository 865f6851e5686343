"""Answers the trainer's calls, one at a time, until it hangs up."""

from __future__ import annotations

import contextlib
import json
import struct
import sys
from pathlib import Path
from typing import Any

from .batch import Batch
from .channel import CHANNEL, NO_ROW, SUCCESS, failure
from .randomness import replace_entropy
from .rows import Request
from .vector import VectorBatch

CALL = struct.Struct("=II")  # what to do, and to which batch
# In the order of `Call`, in wire.rs.
METHODS = (
    *("step", "reset", "find_mask", "use_mask", "check_parameter", "save", "restore", "compare"),
    *("render", "remake", "close", "make"),
)


def answer(batches: dict[int, Any], message: bytes) -> bytes:
    call, key = CALL.unpack_from(message)
    method, request = METHODS[call], message[CALL.size :]
    if method == "step":
        return bytes(batches[key].step(request))
    if method == "reset":
        return bytes(batches[key].reset(request))
    # The other calls are rare, and take their arguments as a JSON list.
    arguments = json.loads(request)
    if method == "make":
        wanted = Request(**arguments.pop())
        CHANNEL.may_spin = wanted.has_spare_core
        kind = VectorBatch if wanted.settings["vectorized"] else Batch
        batches[key] = kind(wanted, CHANNEL.progress)
    if method == "close" and key not in batches:
        return b""
    batch = batches.pop(key) if method == "close" else batches[key]
    result = getattr(batch, method)(*arguments)
    return result if isinstance(result, bytes) else json.dumps(result).encode()


def serve() -> None:
    replace_entropy()
    sys.path.insert(0, str(Path.cwd()))
    batches: dict[int, Any] = {}
    with contextlib.suppress(OSError):
        while True:
            message = CHANNEL.receive()
            try:
                reply = SUCCESS + answer(batches, message)
            except BaseException as error:
                reply = failure(error)
            CHANNEL.progress[0] = NO_ROW
            CHANNEL.send(reply)


serve()
