"""Copies of a PettingZoo env. A row is one game, and `games.rs` is the other end."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from .batch import Batch, Copy
from .errors import Refusal
from .events import WARNING, counted, event, failure
from .first_draw import PENDING, WATCHED
from .game_making import GameMaker, is_parallel
from .making import Made
from .masks import NAME as MASK
from .rows import Request, Row, split_step
from .spaces import Parts
from .turns import TERMINATED, TO_MOVE, WAITING, AecTurns, ParallelTurns, Report

# A seat, its reward and its status. One that is to move or is truncated has its observation next.
SEAT = struct.Struct("=IdB")
# These packages' envs keep nothing from one episode to the next but generators, and leftovers
# that they never read.
FORGETFUL = ("pettingzoo.", "mpe2.")
# `AECEnv` first sets it as an episode ends.
LEFTOVER = "._skip_agent_selection"


class Game(Copy):
    def __init__(self, made: Made, row: int, request: Request, warnings: list[str]) -> None:
        self.rows = {
            agent: seat_row(row, agent, both, request) for agent, both in made.seats.items()
        }
        super().__init__(made, row, request, warnings)
        self.places = {agent: place for place, agent in enumerate(self.rows)}
        self.warnings: list[str] = []
        kind = ParallelTurns if is_parallel(self.env) else AecTurns
        self.turns = kind(self.env, self.warnings.append)

    def make_row(self, request: Request) -> Row:
        return next(iter(self.rows.values()))

    def form(self) -> Any:
        return [(str(it), row.observations.size, row.actions.ours) for it, row in self.rows.items()]

    def use_mask(self, is_masked: bool) -> None:
        for row in self.rows.values():
            row.use_mask(is_masked)
        self.blank = counted(b"")

    def first_info(self) -> Any:
        infos = [info for _, _, status, _, info in self.turns.reset(0) if status == TO_MOVE]
        return infos[0] if infos else {}

    def can_render(self) -> bool:
        return getattr(self.layers[-1], "render_mode", None) == "rgb_array"

    def hashes(self) -> dict[str, int]:
        owners = [it for it in self.layers if not type(it).__module__.startswith(FORGETFUL)]
        found = self.hashes_of(owners)
        return {name: value for name, value in found.items() if not name.endswith(LEFTOVER)}

    def encode_reset(self, seed: int | None, events: list[bytes]) -> bytes:
        return self.encode(self.turns.reset(seed), events)

    def play(self, actions: bytes, start: int, events: list[bytes]) -> bytes:
        """From `start` on, `actions` has room for an action of every seat."""
        if not self.turns.movers:
            raise Refusal("the game is over")
        size = self.row.actions.size
        chosen = [
            self.rows[agent].actions.decode(actions, start + size * self.places[agent])
            for agent in self.turns.movers
        ]
        return self.encode(self.turns.step(chosen), events)

    def encode(self, reports: Iterator[Report], events: list[bytes]) -> bytes:
        pieces = []
        # By name, and then by seat.
        figures: dict[Any, dict[Any, Any]] = {}
        for agent, reward, status, observation, info in reports:
            if (row := self.rows.get(agent)) is None:
                raise Refusal(f"the agent {agent!r:.100} is not among its `possible_agents`")
            pieces.append(SEAT.pack(self.places[agent], reward, status))
            try:
                if status not in (WAITING, TERMINATED):
                    pieces += (
                        row.encode(observation),
                        row.mask(observation, info, status != TO_MOVE),
                    )
                if isinstance(info, (dict, Mapping)) and info:
                    row.check_mask(info)
                    for name, value in info.items():
                        figures.setdefault(name, {})[agent] = value
            except Refusal as refusal:
                raise Refusal(f"for `{agent}`, {refusal}") from None
        figures.pop(MASK, None)
        if figures:
            events.append(self.row.infos.encode(figures))
        while self.warnings:
            events.append(event(WARNING, self.place, self.warnings.pop()))
        return counted(b"".join(pieces))


def seat_row(game: int, agent: Any, both: tuple[Any, Any], request: Request) -> Row:
    """A mask that is a part of the observation is passed on once, as the mask."""
    try:
        row = Row(game, both, None, request)
    except Refusal as refusal:
        raise Refusal(f"for `{agent}`, {refusal}", refusal.setting) from None
    whole = row.observations
    is_part = row.masks and row.masks.path == (MASK,)
    if is_part and isinstance(whole, Parts) and len(whole.parts) > 1:
        parts = {name: part for name, part in whole.parts.items() if name != MASK}
        row.observations = Parts(parts, whole.name, is_tuple=False)
        row.encode = row.observations.encode
    return row


class GameBatch(Batch):
    maker_class, copy_class = GameMaker, Game
    copies: list[Any]

    def make(self) -> dict[str, Any]:
        description, first = super().make(), self.copies[0]
        if any(game.form() != first.form() for game in self.copies):
            raise Refusal("its seats or their spaces differ from those of the copies before it")
        seats = [
            (str(agent), (row.observations.ours, row.actions.ours))
            for agent, row in first.rows.items()
        ]
        return description | {"seats": seats, "is_simultaneous": is_parallel(first.env)}

    def step(self, request: bytes) -> bytes:
        rows, actions = split_step(request)
        size = self.actions.size * len(self.copies[0].rows)
        results: list[bytes] = []
        events: list[bytes] = []
        for at, row in enumerate(rows):
            self.progress[0], game = row, self.copies[row]
            try:
                if WATCHED:
                    PENDING[0] = game.on_draw
                else:
                    game.globals.install()
                results.append(game.play(actions, at * size, events))
            except BaseException as error:
                results.append(game.blank)
                events.append(failure(row, error))
        PENDING[0] = None
        return b"".join(results + events)
