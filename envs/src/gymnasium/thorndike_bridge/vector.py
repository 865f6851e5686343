"""A Gymnasium vector env, in any of its three auto-reset modes. It answers as `batch.py` does.

| Mode | The step that ends an episode gives | The next episode's first observation comes |
|---|---|---|
| `NextStep` | Its last observation | From the next step, which ignores the action and is idle |
| `SameStep` | The last in `info["final_obs"]` | With that step |
| `Disabled` | Its last observation | From `reset` with a `reset_mask` |

Only `Disabled` can reset one copy at will. In the others, a copy whose episode is cut short from
outside waits, in idle steps, until it ends by itself or until all the copies wait.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from .errors import Refusal
from .events import WAIT, WARNING, event
from .goals import compute_reward
from .hosted import Hosted, not_five
from .making import Maker
from .masks import has_mask
from .rows import (
    NO_SEED,
    OUTCOME,
    Request,
    Row,
    describe_batch,
    mask_method,
    split_reset,
    split_step,
)
from .scores import take_score
from .spaces import Floats, Index

MODES = ("NextStep", "SameStep", "Disabled")
OUTCOMES = np.dtype([("reward", "d"), ("raw", "d"), ("terminated", "?"), ("truncated", "?")])
LONGEST_WAIT = 100_000
FINAL = ("final_obs", "final_info")
IGNORES_MASK = (
    "the vector env's `reset` changed the observations of copies that `reset_mask` left out; "
    "if it has reset them, their episodes run into one another"
)


def info_of(info: Any, row: int) -> dict[Any, Any]:
    """One copy's. Each value has an entry for each copy, and `_key` says which have `key`."""
    own = {}
    for key, values in info.items() if isinstance(info, Mapping) else ():
        is_flags = isinstance(key, str) and key.startswith("_") and key[1:] in info
        has_one = info.get(f"_{key}")
        if not is_flags and (has_one is None or has_one[row]):
            if isinstance(values, Mapping):
                own[key] = info_of(values, row)
            elif isinstance(values, (list, tuple)) or np.ndim(values) > 0:
                own |= {key: values[row]} if len(values) > row else {}
            else:
                own[key] = values
    return own


class VectorBatch:
    def __init__(self, request: Request, _progress: Any) -> None:
        self.request, self.count = request, len(request.seeds)
        self.maker = Maker(request.settings, request.is_rendering, request.given)
        self.closer: Callable[[], None] = lambda: None
        # For a copy that has been reset before the trainer asked: its row, and its events.
        self.firsts: dict[int, tuple[bytes, list[bytes]]] = {}
        self.has_checked_mask = False

    def make(self) -> dict[str, Any]:
        made = self.maker.make(0, self.request.seeds[0], self.count)
        env = self.env = made.env
        self.closer = made.close
        self.hosted = Hosted(made, self.maker.warnings)
        # An object has its own number of copies. A spare is only reset, and shows the first.
        if self.request.given and self.request.is_spare:
            self.count = env.num_envs
        if env.num_envs != self.count:
            raise Refusal(f"it was asked for {self.count} copies, and has {env.num_envs}")
        # The copies that the next step will reset, and those that the trainer has been told wait.
        self.resetting, self.waiting = np.zeros((2, self.count), bool)
        self.steps_waited = np.zeros(self.count, int)
        mode = env.metadata.get("autoreset_mode", MODES[0])
        self.mode = getattr(mode, "value", mode)
        if self.mode not in MODES:
            raise Refusal(f'its `metadata["autoreset_mode"]` is {mode!r}, and not one of {MODES}')
        spaces, method = (
            (env.single_observation_space, env.single_action_space),
            mask_method(self.hosted),
        )
        self.rows = [
            Row(row, spaces, method and (lambda row=row: method()[row]), self.request)
            for row in range(self.count)
        ]
        return describe_batch(
            self.rows, self.hosted, made.time_limit, self.request, self.maker.warnings
        )

    def use_mask(self, is_masked: bool) -> None:
        for row in self.rows:
            row.use_mask(is_masked)
        self.blank = np.frombuffer(self.rows[0].blank, "B")
        # What each copy last showed, after the room for its outcome.
        self.table = np.tile(self.blank, (self.count, 1))

    def step(self, request: bytes) -> bytes:
        self.hosted.globals.install()
        events: list[bytes] = []
        if self.waiting.all():
            self.reset_all(None)
            return self.answer(range(self.count))
        result = self.env.step(self.batched(split_step(request)[1]))
        try:
            observations, rewards, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise not_five(result) from None
        outcomes = np.zeros(self.count, OUTCOMES)
        raw = take_score(self.hosted.keepers, rewards)
        for name, values in zip(
            OUTCOMES.names or (), (rewards, raw, terminated, truncated), strict=True
        ):
            if np.shape(values) != (self.count,):
                raise Refusal(
                    f"its `{name}` must have the shape ({self.count},), but is {values!r:.200}"
                )
            outcomes[name] = values
        ended = outcomes["terminated"] | outcomes["truncated"]
        self.check_mode(outcomes, ended, info)

        if self.mode == "SameStep":
            # A copy that waited for its episode's end shows the next one's start at once.
            finished, self.waiting = ended & ~self.waiting, self.waiting & ~ended
            self.observe(observations, info, events, np.flatnonzero(finished).tolist())
            for row in np.flatnonzero(finished).tolist():
                self.show_last(row, outcomes[row], info, events)
        else:
            self.observe(observations, info, events, [], outcomes)
            self.waiting &= ~self.resetting
            self.resetting = ended
        self.steps_waited = (self.steps_waited + 1) * self.waiting
        if self.steps_waited.max() > LONGEST_WAIT:
            raise Refusal(
                f"a copy's episode was cut short from outside, and has not ended {LONGEST_WAIT} "
                f"steps later; a `{self.mode}` vector env needs a time limit of its own"
            )
        self.table[self.waiting & self.resetting] = self.blank
        self.table[:, : OUTCOME.size] = outcomes.view("B").reshape(self.count, -1)
        events += [event(WAIT, row) for row in np.flatnonzero(self.waiting).tolist()]
        return self.table.tobytes() + b"".join(events)

    def check_mode(self, outcomes: Any, ended: Any, info: Any) -> None:
        """An env that does not do as its mode says would have transitions span two episodes."""
        sign = None
        if self.mode != "SameStep" and {"final_obs", "final_observation"} & set(info or ()):
            sign = "it gives a final observation in `info`"
        elif self.mode == "NextStep" and (self.resetting & (ended | (outcomes["raw"] != 0))).any():
            sign = "the step after an episode's end, which must only reset, paid or ended again"
        if sign:
            raise Refusal(
                f'its `metadata["autoreset_mode"]` is or defaults to `{self.mode}`, but {sign}; '
                "give the mode that it has"
            )

    def batched(self, data: bytes) -> Any:
        codec, space = self.rows[0].actions, self.env.single_action_space
        if isinstance(codec, Index):
            return np.frombuffer(data, "I").astype(codec.dtype) + codec.dtype.type(codec.first)
        if isinstance(codec, Floats):
            return codec.decode_array(data)
        actions: Any = create_empty_array(space, self.count)
        return concatenate(space, list(codec.decode_each(data)), actions)

    def observe(
        self,
        observations: Any,
        info: Any,
        events: list[bytes],
        early: list[int],
        outcomes: Any = None,
        rows: Any = None,
    ) -> None:
        """Fills the table, or some `rows` of it. The `early` rows are kept as `firsts` too."""
        first, shown = self.rows[0], self.table[:, OUTCOME.size :]
        codec, is_plain = first.observations, not first.is_masked and rows is None
        is_array = isinstance(codec, Floats) and type(observations) is np.ndarray
        if is_plain and is_array and not info and observations.shape == (self.count, *codec.shape):
            shown[:] = np.ascontiguousarray(observations, "f").reshape(self.count, -1).view("B")
            self.firsts |= {row: (self.table[row].tobytes(), []) for row in early}
            return
        each = list(iterate(self.env.observation_space, observations))
        if len(each) != self.count:
            raise Refusal(f"it gave {len(each)} observations, for {self.count} copies")
        for row in range(self.count) if rows is None else rows:
            own = {key: value for key, value in info_of(info, row).items() if key not in FINAL}
            flags = (False, False) if outcomes is None else outcomes[row].item()[2:]
            reported: list[bytes] = []
            data = self.rows[row].observe(each[row], own, reported, *flags)
            shown[row] = np.frombuffer(data, "B")
            if row in early:
                self.firsts[row] = self.table[row].tobytes(), reported
            elif not self.waiting[row]:
                events += reported

    def show_last(self, row: int, outcome: Any, info: Any, events: list[bytes]) -> None:
        own = info_of(info, row)
        if own.get("final_obs") is None and not outcome["terminated"]:
            raise Refusal(
                'an episode was truncated, and `info["final_obs"]` lacks its last observation'
            )
        last, last_info = (own.get(key) for key in FINAL)
        data = self.rows[row].observe(last, last_info, events, *outcome.item()[2:])
        self.table[row, OUTCOME.size :] = np.frombuffer(data, "B")

    def reset(self, request: bytes) -> bytes:
        self.hosted.globals.install()
        resets, parameters = split_reset(request)
        self.hosted.set_parameters(parameters)
        rows = [row for row, _, _ in resets]
        due = [row for row in rows if row not in self.firsts]
        seed, warning = resets[0][1], b""
        if due and (seed != NO_SEED or len(due) == self.count):
            self.reset_all(None if seed == NO_SEED else seed)
        elif due and self.mode == "Disabled":
            warning = self.reset_some(due)
        return self.answer(rows) + warning

    def reset_all(self, seed: int | None) -> None:
        if seed is not None:
            self.hosted.generators.seed(seed)
        self.resetting[:] = False
        observations, info = self.hosted.reset_env(seed=seed)
        self.observe(observations, info, [], list(range(self.count)))

    def reset_some(self, rows: list[int]) -> bytes:
        chosen = np.isin(np.arange(self.count), rows)
        observations, info = self.hosted.reset_env(options={"reset_mask": chosen.copy()})
        self.observe(observations, info, [], rows, rows=rows)
        others = np.flatnonzero(~chosen & ~self.resetting).tolist()
        self.resetting &= ~chosen
        if self.has_checked_mask or not others:
            return b""
        self.has_checked_mask = True
        each, codec = (
            list(iterate(self.env.observation_space, observations)),
            self.rows[0].observations,
        )
        before = self.table[:, OUTCOME.size :][:, : codec.size]
        is_kept = all(codec.encode(each[row]) == before[row].tobytes() for row in others)
        return b"" if is_kept else event(WARNING, 0, IGNORES_MASK)

    def answer(self, rows: Any) -> bytes:
        """Each row's first observation if there is one, and otherwise word that it waits."""
        results, events = [], []
        for row in rows:
            self.waiting[row] = row not in self.firsts
            shown = self.blank if self.resetting[row] else self.table[row]
            data, reported = self.firsts.pop(row, (shown.tobytes(), [event(WAIT, row)]))
            self.table[row] = np.frombuffer(data, "B")
            results.append(data)
            events += reported
        return b"".join(results + events)

    def find_mask(self) -> tuple[bool, list[str]]:
        self.hosted.globals.install()
        return has_mask(self.hosted.reset_env(seed=0)[1]), []

    def check_parameter(self, name: str) -> None:
        self.hosted.find_parameter(name)

    def save(self, _: int) -> bytes:
        """Nothing, unless the env itself has a `state_dict`."""
        self.hosted.globals.install()
        snapshot = self.hosted.snapshot() if "0" in self.hosted.state_dicts.own else {}
        ours = {"resetting": self.resetting, "waiting": self.waiting}
        return self.hosted.saved(snapshot | ours if "state_dicts" in snapshot else {})

    def restore(self, _: int, origin: str) -> None:
        snapshot = json.loads(origin)
        self.hosted.restore(snapshot)
        self.resetting[:], self.waiting[:] = snapshot["resetting"], snapshot["waiting"]

    def compare(self, _: int, saved: str) -> bytes:
        return self.hosted.compare(saved)

    def compute_reward(self, request: bytes) -> bytes:
        return compute_reward(self.hosted, self.rows[0].observations, request)

    def render(self, row: int) -> bytes:
        self.hosted.globals.install()
        is_drawn = getattr(self.env, "render_mode", None) == "rgb_array"
        return self.hosted.picture(self.env.render()[row]) if is_drawn else b""

    def close(self) -> None:
        self.closer()
