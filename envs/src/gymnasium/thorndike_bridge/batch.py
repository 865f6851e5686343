"""Copies of one env, stepped in a loop. Each call takes and gives what `batch.rs` has."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import Refusal, describe
from .events import WARNING, event, failure
from .first_draw import PENDING, WATCHED, notice, stop_watching
from .goals import compute_reward
from .hosted import Hosted, not_five
from .making import Made, Maker
from .masks import has_mask, overlooked
from .rows import (
    NO_OUTCOME,
    NO_SEED,
    OUTCOME,
    Request,
    Row,
    describe_batch,
    flag,
    mask_method,
    number,
    split_reset,
    split_step,
)
from .scores import take_score

FLAGS = (bool, np.bool_)
# The types of an ordinary step's reward, `terminated`, `truncated` and `info`.
PLAIN = frozenset(itertools.product((float, int, np.float64, np.float32), FLAGS, FLAGS, (dict,)))
RESEEDS = (
    "the env makes a generator without a seed in `reset`, so on its own it would not repeat its "
    "episodes; here such seeds follow from the run's"
)


class Copy(Hosted):
    def __init__(self, made: Made, row: int, request: Request, warnings: list[str]) -> None:
        super().__init__(made, warnings)
        self.place = row
        self.row = self.make_row(request)
        self.has_globals = not self.generators.is_careful
        self.on_draw = self.begin_drawing if self.has_globals else None
        # The snapshot from just before the reset that a resume would replay from.
        self.origin: dict[str, Any] = {}
        # The seed of the reset that a restored origin came before, if it had one.
        self.restored_seed: int | None = None
        self.unseeded_resets = 0

    def make_row(self, request: Request) -> Row:
        spaces = self.env.observation_space, self.env.action_space
        return Row(self.place, spaces, mask_method(self), request)

    def form(self) -> Any:
        """What a copy must have in common with one that it replaces."""
        return self.row.observations.size, self.row.actions.ours

    def use_mask(self, is_masked: bool) -> None:
        self.row.use_mask(is_masked)
        # The result of a step or a reset that has failed.
        self.blank = self.row.blank

    def first_info(self) -> Any:
        return self.reset_env(seed=0)[1]

    def encode_reset(self, seed: int | None, events: list[bytes]) -> bytes:
        observation, info = self.reset_env(seed=seed)
        return NO_OUTCOME + self.row.observe(observation, info, events, False, False)

    def can_render(self) -> bool:
        return bool(self.env.render_mode == "rgb_array")

    def begin_drawing(self) -> None:
        """An env that draws in one step draws in most, and noticing each draw would slow it."""
        stop_watching()
        self.globals.install()

    def encode_step(self, result: Any, events: list[bytes]) -> bytes:
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise not_five(result) from None
        if type(reward) is not float:
            reward = number(reward, "the reward")
        if terminated is not False:
            terminated = flag(terminated, "`terminated`")
        if truncated is not False:
            truncated = flag(truncated, "`truncated`")
        raw = take_score(self.keepers, reward) if self.keepers else reward
        observed = self.row.observe(observation, info, events, terminated, truncated)
        return OUTCOME.pack(reward, raw, terminated, truncated) + observed

    def reset(
        self, seed: int | None, is_origin: bool, parameters: dict[str, float], events: list[bytes]
    ) -> bytes:
        if seed is None:
            seed, self.restored_seed = self.restored_seed, None
        PENDING[0] = self.globals.install
        if not WATCHED or is_origin or seed is not None:
            notice()
        if seed is not None:
            # This also seeds what envs draw from in place of their own generator.
            self.generators.seed(seed)
            self.origin = self.snapshot() | {"seed": seed} if self.state_dicts.own else {}
            # Before its first reset, an env may lack what its `state_dict` reads.
            if self.problem:
                self.origin, self.problem = {}, ""
        elif is_origin:
            self.origin = self.snapshot()
        if parameters:
            self.set_parameters(parameters)
        draws = self.globals.entropy_draws
        result = self.encode_reset(seed, events)
        if seed is None and self.globals.entropy_draws != draws:
            self.unseeded_resets += 1
            if self.unseeded_resets == 2:
                events.append(event(WARNING, self.place, RESEEDS))
        return result


class Batch:
    maker_class: type[Maker] = Maker
    copy_class: type[Copy] = Copy

    def __init__(self, request: Request, progress: Any) -> None:
        """The row that is being worked on is written to `progress[0]`."""
        self.request, self.progress = request, progress
        self.maker = self.maker_class(request.settings, request.is_rendering, request.given)
        self.copies: list[Copy] = []
        self.closers: dict[int, Callable[[], None]] = {}
        self.is_masked = False

    def make(self) -> dict[str, Any]:
        for row, seed in enumerate(self.request.seeds):
            self.copies.append(self.make_copy(row, seed))
        rows, first = [copy.row for copy in self.copies], self.copies[0]
        self.actions = first.row.actions
        return describe_batch(rows, first, self.time_limit, self.request, self.maker.warnings)

    def make_copy(self, row: int, seed: int) -> Copy:
        self.progress[0] = row
        made = self.maker.make(self.request.indices[row], seed)
        self.closers[row], self.time_limit = made.close, made.time_limit
        return self.copy_class(made, row, self.request, self.maker.warnings)

    def step(self, request: bytes) -> bytes:
        """An ordinary step's observation is only copied here, and all are converted together."""
        rows, actions = split_step(request)
        copies, progress, first = self.copies, self.progress, self.copies[0]
        codec, array, pack = first.row.observations, np.ndarray, OUTCOME.pack
        dtype, shape = None if self.is_masked or first.keepers else codec.raw_dtype, codec.shape
        pieces: list[bytes] = []
        raw_places: list[int] = []
        events: list[bytes] = []
        for row, action in zip(rows, self.actions.decode_each(actions), strict=True):
            progress[0] = row
            copy = copies[row]
            try:
                if WATCHED:
                    PENDING[0] = copy.on_draw
                elif copy.has_globals:
                    copy.globals.install()
                result = copy.env.step(action)
                if type(result) is tuple and len(result) == 5:
                    observation, reward, terminated, truncated, info = result
                    if (
                        type(observation) is array
                        and observation.dtype is dtype
                        and observation.shape == shape
                        and (type(reward), type(terminated), type(truncated), type(info)) in PLAIN
                    ):
                        if info:
                            copy.row.report(info, events)
                        pieces += pack(reward, reward, terminated, truncated), observation.tobytes()
                        raw_places.append(len(pieces) - 1)
                        continue
                pieces.append(copy.encode_step(result, events))
            except BaseException as error:
                pieces.append(copy.blank)
                events.append(failure(row, error))
        PENDING[0] = None
        if raw_places and not codec.is_raw_ours:
            data, size = codec.convert_raw(b"".join([pieces[at] for at in raw_places])), codec.size
            for at, start in zip(raw_places, range(0, len(data), size), strict=True):
                pieces[at] = data[start : start + size]
        return b"".join(pieces + events)

    def reset(self, request: bytes) -> bytes:
        resets, parameters = split_reset(request)
        results: list[bytes] = []
        events: list[bytes] = []
        for row, seed, is_origin in resets:
            self.progress[0], copy = row, self.copies[row]
            try:
                results.append(
                    copy.reset(None if seed == NO_SEED else seed, is_origin, parameters, events)
                )
            except BaseException as error:
                results.append(copy.blank)
                events.append(failure(row, error))
        PENDING[0] = None
        return b"".join(results + events)

    def find_mask(self) -> tuple[bool, list[str]]:
        copy = self.copies[0]
        copy.globals.install()
        info = copy.first_info()
        is_masked = has_mask(info)
        return is_masked, [] if is_masked else overlooked(copy.layers, copy.row.space, info)

    def use_mask(self, is_masked: bool) -> None:
        self.is_masked = is_masked
        for copy in self.copies:
            copy.use_mask(is_masked)

    def check_parameter(self, name: str) -> None:
        self.copies[0].find_parameter(name)

    def save(self, row: int) -> bytes:
        return self.copies[row].saved(self.copies[row].origin)

    def restore(self, row: int, origin: str) -> None:
        snapshot = json.loads(origin)
        self.copies[row].restore(snapshot)
        self.copies[row].restored_seed = snapshot.get("seed")

    def compare(self, row: int, saved: str) -> bytes:
        return self.copies[row].compare(saved)

    def compute_reward(self, request: bytes) -> bytes:
        return compute_reward(self.copies[0], self.copies[0].row.observations, request)

    def render(self, row: int) -> bytes:
        copy = self.copies[row]
        copy.globals.install()
        return copy.picture(copy.env.render()) if copy.can_render() else b""

    def remake(self, row: int, seed: int) -> None:
        # An env that has failed may well fail to close.
        with contextlib.suppress(Exception):
            self.closers.pop(row)()
        new = self.make_copy(row, seed)
        if new.form() != self.copies[row].form():
            raise Refusal("its spaces differ from those of the copy that it replaces")
        new.use_mask(self.is_masked)
        self.copies[row] = new

    def close(self) -> None:
        """All are closed, and the first failure is raised."""
        problems = []
        for row, close in self.closers.items():
            self.progress[0] = row
            try:
                close()
            except Exception as error:
                problems.append(describe(error))
        if problems:
            raise Refusal(problems[0])
