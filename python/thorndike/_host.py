"""This interpreter as the host of a run's envs. `host.rs` is the other end."""

from __future__ import annotations

import contextlib
import json
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from gymnasium.vector import VectorEnv
from thorndike_bridge.calls import Server
from thorndike_bridge.errors import KEEPER
from thorndike_bridge.given import Given
from thorndike_bridge.kinds import game_classes
from thorndike_bridge.randomness import borrow
from thorndike_bridge.sending import pack, unpack_exception

from ._errors import exception_for, warn
from ._native import Failure
from ._sources import Product

T = TypeVar("T")

# The global generators are lent to one env at a time, whichever thread its run is on.
TURN = threading.RLock()
# While they are lent, what gives them back.
LOAN: list[Callable[[], None]] = []


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_in_trainer = False
        # What envs have raised during the present call, by its handle.
        self.raised: dict[str, BaseException] = {}


THREAD = ThreadState()


def keep(error: BaseException) -> str:
    THREAD.raised[handle := f"#{id(error)}"] = error
    return handle


def recover(handle: str) -> BaseException | None:
    if handle and not handle.startswith("#"):
        # Its class may be one that only the worker could import.
        with contextlib.suppress(Exception):
            return unpack_exception(handle)
    return THREAD.raised.get(handle)


def lend() -> None:
    LOAN.append(borrow())
    # Modules that settings name are also found in the working folder.
    if "" not in sys.path:
        sys.path.append("")
        LOAN.append(lambda: sys.path.remove("") if "" in sys.path else None)


def take_back() -> None:
    with TURN:
        while LOAN:
            LOAN.pop()()


class Host:
    def __init__(self, makers: Mapping[str, Given]) -> None:
        self.makers, self.server = makers, Server([0], makers)
        self.interpreter, self.thread = sys.executable, threading.current_thread()
        self.is_main_thread = self.thread is threading.main_thread()
        self.packed: dict[tuple[str | None, str | None, bool], str] = {}
        # A warning that the user's filter has made an error.
        self.escalated: BaseException | None = None
        KEEPER[0] = keep

    def call(self, work: Callable[[], T]) -> T:
        """Calls the trainer, and leaves the interpreter as it found it."""
        was_in_trainer, THREAD.is_in_trainer = THREAD.is_in_trainer, True
        try:
            result = work()
        except Failure as failure:
            message, is_refusal, handle = failure.args
            self.escalated = exception_for(message, is_refusal, recover(handle))
        finally:
            take_back()
            THREAD.is_in_trainer = was_in_trainer
            THREAD.raised.clear()
        # Outside the handler, an env's exception keeps its own context.
        error, self.escalated = self.escalated, None
        if error is not None:
            raise error
        return result

    def answer(self, message: bytes) -> bytes:
        with TURN:
            if not LOAN:
                lend()
            return self.server.answer(message)

    def product_of(self, maker: Given) -> Product:
        """Calls a function, to see what kind of env it makes."""

        def look() -> Product:
            with TURN:
                lend()
                with contextlib.closing(maker.source()) as env:
                    copies = int(env.num_envs) if isinstance(env, VectorEnv) else None
                    return Product(copies, isinstance(env, game_classes()))

        return self.call(look)

    def pack(self, settings: str) -> str:
        env = json.loads(settings)
        return self.pack_env(env["maker"], env["id"], env["is_game"])

    def pack_env(self, maker: str | None, env_id: str | None = None, is_game: bool = False) -> str:
        if (key := (maker, env_id, is_game)) not in self.packed:
            self.packed[key] = pack(self.makers.get(maker or ""), env_id, is_game)
        return self.packed[key]

    def warn(self, message: str) -> None:
        """Any of the trainer's threads may call it."""
        if threading.get_ident() == self.thread.ident:
            take_back()
        try:
            warn(message)
        except BaseException as error:
            self.escalated = error
