"""Answers the trainer's calls, in a process of the bridge's or in a Python caller's own."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any

from .batch import Batch
from .errors import SUCCESS, failed
from .games import GameBatch
from .given import Given
from .rows import Request
from .sending import unpack
from .vector import VectorBatch

CALL = struct.Struct("=II")  # what to do, and to which batch
# In the order of `Call`, in wire.rs.
METHODS = (
    *("step", "reset", "find_mask", "use_mask", "check_parameter", "save", "restore", "compare"),
    *("render", "remake", "close", "make", "compute_reward"),
)


class Server:
    def __init__(self, progress: Any, makers: Mapping[str, Given]) -> None:
        """The row that is being worked on is written to `progress[0]`."""
        self.progress, self.makers = progress, makers
        self.batches: dict[int, Any] = {}
        self.has_spare_core = False

    def answer(self, message: bytes) -> bytes:
        try:
            call, key = CALL.unpack_from(message)
            method, request = METHODS[call], message[CALL.size :]
            if method == "step":
                return SUCCESS + bytes(self.batches[key].step(request))
            if method == "reset":
                return SUCCESS + bytes(self.batches[key].reset(request))
            if method == "compute_reward":
                return SUCCESS + bytes(self.batches[key].compute_reward(request))
            # The other calls are rare, and take their arguments as a JSON list.
            return SUCCESS + self.call(key, method, json.loads(request))
        except BaseException as error:
            return failed(error)

    def call(self, key: int, method: str, arguments: list[Any]) -> bytes:
        if method == "make":
            self.batches[key] = self.new_batch(**arguments.pop())
        if method == "close" and key not in self.batches:
            return b""
        batch = self.batches.pop(key) if method == "close" else self.batches[key]
        result = getattr(batch, method)(*arguments)
        return result if isinstance(result, bytes) else json.dumps(result).encode()

    def new_batch(self, sent: str | None, **wanted: Any) -> Batch | VectorBatch:
        given = unpack(sent) if sent else self.makers.get(wanted["settings"]["maker"])
        request = Request(given=given, **wanted)
        self.has_spare_core = request.has_spare_core
        if request.settings["is_game"]:
            return GameBatch(request, self.progress)
        return (VectorBatch if request.settings["vectorized"] else Batch)(request, self.progress)
