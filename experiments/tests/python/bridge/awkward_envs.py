"""Envs as people write them. Each checks what it is given, so a careless trainer makes it raise."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


def registered(kind):
    gymnasium.register(f"{kind.__name__}-v0", kind)
    return kind


class Counter(gymnasium.Env):
    """Observes the number of its step, and ends after five."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        return self.observe(), 1.0, self.count == 5, False, {}

    def observe(self):
        return np.array([self.count], "f")


@registered
class Sloppy(gymnasium.Env):
    """Pays for repeating a cue. Its buffer is shared by all copies, and it prints a great deal."""

    observation_space = spaces.Box(-1, 1, (2, 1), np.float64)
    action_space = spaces.Discrete(2, start=-7)
    buffer = np.zeros((2, 1))

    def reset(self, **ignored):
        self.count = 0
        return self.observe(), None

    def observe(self):
        self.cue = random.randrange(2)
        self.buffer[:] = self.cue - 0.5
        return self.buffer if self.count % 2 else self.buffer.tolist()

    def step(self, action):
        assert self.action_space.contains(action) and sys.stdin.read() == ""
        print("\0\udcff", "noise" * 20)
        os.write(1, b"\xff\0\0\0")
        self.count += 1
        reward = [int, np.float32, np.bool_, np.atleast_1d][self.count % 4](action + 7 == self.cue)
        info = {
            "count": np.int8(4),
            "deep": {"er": np.array(2.5), 7: True},
            "nan": np.nan,
            "huge": 10**400,
            "infinite": np.float32("inf"),
            "text": "3",
            "array": np.ones(3),
            "object": self,
        }
        info["deep"]["loop"] = info
        return (
            self.observe(),
            reward,
            (None, [False])[self.count % 2],
            np.array([self.count == 4]),
            info,
        )


@registered
class EverySpace(Counter):
    def __init__(self):
        shared = {
            "discrete": spaces.Discrete(3, start=250, dtype=np.uint8),
            "grid": spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[-5, 0], [9, 1]], dtype=np.int16),
            "switches": spaces.MultiBinary([2, 2]),
            "double": spaces.Box(np.array([0.1, -1e3]), np.array([0.3, 0.7]), dtype=np.float64),
            "half": spaces.Box(-0.1, 0.1, (1,), np.float16),
            "scalar": spaces.Box(2, 3, ()),
            "open": spaces.Box(np.array([-np.inf, 4], "f"), np.inf),
            "few": spaces.Box(-2, 2, (2,), np.int32),
            "many": spaces.Box(-1000, 1000, (1,), np.int64),
            "flags": spaces.Box(0, 1, (2,), bool),
            "nested": spaces.Tuple(
                [spaces.Dict({3: spaces.Discrete(2)}), spaces.Box(0, 9, (2, 2))]
            ),
            "either": spaces.OneOf([spaces.Discrete(2, start=4), spaces.Box(1, 2, (2,))]),
            "word": spaces.Text(2, min_length=2, charset="xyz"),
        }
        images = {"grey": (4, 5), "colour": (4, 5, 3), "planes": (2, 4, 5), "film": (2, 4, 5, 3)}
        pixels = {name: spaces.Box(0, 255, shape, np.uint8) for name, shape in images.items()}
        self.observation_space = spaces.Dict(shared | pixels)
        self.action_space = spaces.Dict(shared | {"wide": spaces.Box(-3e38, 3e38, (1,))})
        self.action = self.action_space.sample()

    def observe(self):
        return self.observation_space.sample()

    def step(self, action):
        assert action in self.action_space and abs(action["wide"]) < 100, action
        assert all(action[key].dtype == self.action[key].dtype for key in ("grid", "few", "half"))
        action["double"] *= 1e6
        return super().step(action)


@registered
class Masked(Counter):
    """One choice of each action is legal."""

    def __init__(self, by):
        self.by = by
        self.action_space = spaces.MultiDiscrete([3, 4], start=[1, 0])
        if by == "method":
            self.action_masks = lambda: [bool(flag) for flag in np.concatenate(self.mask())]
        if by == "observation":
            self.observation_space = spaces.Dict(
                action_mask=spaces.MultiBinary(7), count=spaces.Discrete(6)
            )
            self.observe = lambda: {"action_mask": np.concatenate(self.mask()), "count": self.count}

    def mask(self):
        return tuple(np.eye(n, dtype=np.int8)[self.count % n] * (self.count < 5) for n in (3, 4))

    def reset(self, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        return observation, {"action_mask": self.mask()} if self.by == "info" else {}

    def step(self, action):
        assert self.by == "step" or list(action) == [1 + self.count % 3, self.count % 4], "illegal"
        *result, _ = super().step(action)
        return *result, {"action_mask": self.mask()} if self.by in ("info", "step") else {}


@registered
class Tape(Counter):
    """It looks its masks up, so it has none for the state in which it runs out."""

    def __init__(self, mask):
        self.masks = [mask] * 5

    def action_masks(self):
        return self.masks[self.count]


@registered
class Dice(Counter):
    """Draws from everything but `np_random`, and only in steps."""

    def reset(self, seed=None, options=None):
        if seed is not None:
            kinds = (np.random.default_rng, np.random.RandomState, random.Random)
            self.new, self.old, self.plain = (kind(seed) for kind in kinds)
        return super().reset(seed=seed)

    def step(self, action):
        draws = [own.random() for own in (self.new, self.old, self.plain)]
        observation, _, *rest = super().step(action)
        return observation, sum(draws) + np.random.normal() + random.gauss(0, 1), *rest


@registered
class Crowded(Counter):
    """Notes how many of the processes that have made one are still there."""

    def __init__(self):
        with Path("pids.txt").open("a") as pids:
            print(os.getpid(), file=pids)
        pids = set(Path("pids.txt").read_text().split())
        with Path("crowds.txt").open("a") as crowds:
            print(sum(Path("/proc", pid).exists() for pid in pids), file=crowds)


gymnasium.register("Normalized-v0", lambda: gymnasium.wrappers.NormalizeObservation(Counter()))


@registered
class Arguments(Counter):
    def __init__(self, **args):
        Path("args.txt").write_text(ascii(args))


@registered
class Unfit(Counter):
    observation_space = spaces.Dict(path=spaces.Sequence(spaces.Discrete(2)))


@registered
class Unrepeatable(Counter):
    def observe(self):
        return np.array([os.urandom(1)[0] + self.count], "f")

    def step(self, action):
        return self.observe(), 0.0, False, False, {}


@registered
class Faulty(Counter):
    """Fails at its 23rd step, in the third copy to take a step in its process."""

    stepping = 0

    def __init__(self, fault):
        self.fault, self.total = fault, 0
        with Path("pids.txt").open("a") as pids:
            print(os.getpid(), file=pids)

    def step(self, action):
        if self.total == 0:
            self.index, Faulty.stepping = Faulty.stepping, Faulty.stepping + 1
        self.total += 1
        result = super().step(action)
        return getattr(self, self.fault)(result) if (self.index, self.total) == (2, 23) else result

    def leave_children(self):
        """The fork holds every descriptor of its parent, as one made in C would."""
        if (fork := ctypes.PyDLL(None).fork()) == 0:
            time.sleep(600)
            os._exit(0)
        with Path("pids.txt").open("a") as pids:
            print(fork, subprocess.Popen(["sleep", "600"]).pid, file=pids)

    def nothing(self, result):
        return result

    def exception(self, _):
        raise ValueError("the gearbox is on fire")

    def exit(self, _):
        self.leave_children()
        os._exit(7)

    def kill(self, _):
        os.kill(os.getpid(), signal.SIGKILL)

    def hang(self, _):
        self.leave_children()
        Path("hung").touch()
        while True:
            ctypes.PyDLL(None).sleep(600)  # This holds the interpreter's lock.

    def terminate(self, result):
        """As a scheduler does, to every process of a job."""
        for pid in (os.getppid(), os.getpid()):
            os.kill(pid, signal.SIGTERM)
        return result

    def shape(self, result):
        return np.zeros(2, "f"), *result[1:]

    def nan(self, result):
        return np.array([np.nan]), *result[1:]

    def reward(self, result):
        return result[0], None, *result[2:]

    def flags(self, result):
        return *result[:2], {"first": False, "second": False}, *result[3:]

    def old_api(self, result):
        return *result[:3], {}


@registered
class HungReset(Counter):
    def reset(self, seed=None, options=None):
        time.sleep(600)
