"""Every source of randomness that an env is known to draw from: seeded, saved and restored."""

from __future__ import annotations

import random
from typing import Any

import gymnasium
import numpy as np

# These packages' envs draw from `np_random` and the emulator alone.
CAREFUL = ("gymnasium.", "ale_py.")
KINDS = (np.random.Generator, np.random.RandomState, random.Random)
# Before NumPy 1.24, the copies of an env share `numpy.random`.
set_numpy_global = getattr(np.random, "set_bit_generator", lambda _: None)


class Globals:
    """The state of `random` and `numpy.random`. With its own, no env depends on another."""

    installed: Globals

    def __init__(self) -> None:
        self.python, self.numpy = random.getstate(), np.random.MT19937()

    def install(self) -> None:
        if Globals.installed is not self:
            Globals.installed.python, Globals.installed = random.getstate(), self
            random.setstate(self.python)
        elif self is COMMON:
            return
        # This drops a spare normal draw, so it must not depend on whether another env came between.
        set_numpy_global(self.numpy)


# For constructors, and for envs that have no use for any.
COMMON = Globals.installed = Globals()
set_numpy_global(COMMON.numpy)


class Generators:
    """One env's. Its `globals` must be installed around every call."""

    def __init__(self, layers: list[Any]) -> None:
        self.env = layers[-1]
        is_careful = str(getattr(self.env.spec, "entry_point", "")).startswith(CAREFUL)
        self.globals = COMMON if is_careful else Globals()
        self.owners = [] if is_careful else layers

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        if isinstance(self.env.np_random, np.random.Generator):
            gymnasium.Env.reset(self.env, seed=seed)
        for index, space in enumerate(self.spaces(), 1):
            space.seed(seed + (index << 32))

    def states(self) -> dict[str, Any]:
        return {name: state_of(generator) for name, generator in self.by_name().items()}

    def restore(self, states: dict[str, Any]) -> None:
        """`states` have been through JSON. A generator that is missing is an error."""
        generators = self.by_name()
        for name, state in states.items():
            restore(generators[name], state)

    def spaces(self) -> list[Any]:
        both = [getattr(self.env, name, None) for name in ("observation_space", "action_space")]
        return [space for space in both if isinstance(space, gymnasium.Space)]

    def by_name(self) -> dict[str, Any]:
        spaces = self.spaces()
        for space in spaces:
            inner = getattr(space, "spaces", ())
            spaces.extend(inner.values() if isinstance(inner, dict) else inner)
        found = {f"space {index}": space.np_random for index, space in enumerate(spaces)}
        found["np_random"] = self.env.np_random
        for depth, owner in enumerate(self.owners):
            found |= {f"{depth}.{name}": value for name, value in vars(owner).items()}
        found = {name: value for name, value in found.items() if type(value) in KINDS}
        if self.globals is not COMMON:
            found |= {"random": random, "numpy.random": self.globals.numpy}
        if hasattr(emulator := getattr(self.env, "ale", None), "cloneState"):
            found["emulator"] = emulator
        return found


def state_of(generator: Any) -> Any:
    if hasattr(generator, "cloneState"):
        return generator.cloneState(include_rng=True)
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state


def for_json(part: Any) -> Any:
    """The parts of a state that JSON lacks: arrays, and an emulator's memory."""
    return part.tolist() if isinstance(part, np.ndarray) else part.serialize().hex()


def restore(generator: Any, state: Any) -> None:
    if hasattr(generator, "cloneState"):
        generator.restoreState(type(generator.cloneState())(bytes.fromhex(state)))
    elif hasattr(generator, "setstate"):
        version, words, spare = state
        generator.setstate((version, tuple(words), spare))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state
