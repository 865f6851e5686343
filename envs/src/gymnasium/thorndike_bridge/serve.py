"""Answers the trainer's calls, a message at a time, until it hangs up."""

from __future__ import annotations

import contextlib
import struct
import sys
from pathlib import Path

from .channel import ANSWER, CHANNEL, failure
from .errors import explain
from .generators import COMMON
from .hosted import Hosted

CALL = struct.Struct("=BII")  # what to do, to which env, and the length of what follows
# In the order of `Call`, in process.rs.
METHODS = (
    Hosted.step,
    Hosted.reset,
    Hosted.seed,
    Hosted.find_mask,
    Hosted.get_origin,
    Hosted.reset_from,
    Hosted.render,
)
MAKE = len(METHODS)


def make_or_close(envs: dict[int, Hosted], call: int, env: int, request: bytes) -> bytes:
    COMMON.install()
    if call == MAKE:
        envs[env] = Hosted(request)
        return envs[env].describe()
    try:
        envs.pop(env).env.close()
    except Exception as error:
        print(f"warning: an env could not be closed: {explain(error)}", file=sys.stderr)
    return b""


def answer(envs: dict[int, Hosted], message: bytes) -> list[bytes]:
    """The answers to a message's calls, up to the first that fails."""
    answers: list[bytes] = []
    at = 0
    while at < len(message):
        CHANNEL.progress[0] = len(answers) // 2
        call, env, length = CALL.unpack_from(message, at)
        at += CALL.size + length
        request = message[at - length : at]
        try:
            if call < MAKE:
                envs[env].generators.globals.install()
                result = METHODS[call](envs[env], request)
            else:
                result = make_or_close(envs, call, env, request)
        except BaseException as error:
            answers += failure(error)
            break
        answers += ANSWER.pack(False, len(result)), result
    CHANNEL.progress[0] = 0
    return answers


def serve() -> None:
    sys.path.insert(0, str(Path.cwd()))
    envs: dict[int, Hosted] = {}
    with contextlib.suppress(OSError):
        while True:
            CHANNEL.send(answer(envs, CHANNEL.receive()))


serve()
