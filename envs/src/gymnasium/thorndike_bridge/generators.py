"""Every generator that an env is known to draw from: seeded, saved and restored."""

from __future__ import annotations

import random
from typing import Any

import gymnasium
import numpy as np

from .attributes import GENERATORS, Path, follow, state_of, walk
from .making import Made
from .scores import layers

# These packages' envs and wrappers draw from `np_random` and the emulator alone.
CAREFUL = ("gymnasium.", "ale_py.")


class Generators:
    """One env's. Unless it `is_careful`, its `globals` must be installed before every call."""

    def __init__(self, made: Made) -> None:
        self.layers, self.globals = layers(made.env), made.globals
        self.env, self.seats = self.layers[-1], made.seats
        self.owners = [it for it in self.layers if not type(it).__module__.startswith(CAREFUL)]
        entry_point = str(getattr(getattr(self.env, "spec", None), "entry_point", ""))
        self.is_careful = entry_point.startswith(CAREFUL) and not (self.owners or made.is_given)
        # Stored names count the keeper of the score as a layer, beneath the listed wrappers.
        listed = made.listed_wrappers
        self.depths = {id(it): at + (at >= listed > 0) for at, it in enumerate(self.layers)}
        self.paths: dict[str, tuple[Any, Path]] = {}
        self.snapshots = 0

    def seed(self, seed: int) -> None:
        self.globals.reseed(seed)
        # Some vector envs have a tuple of their copies' here.
        is_single = isinstance(self.env, gymnasium.Env)
        if is_single and isinstance(self.env.np_random, np.random.Generator):
            gymnasium.Env.reset(self.env, seed=seed)
        for index, space in enumerate(self.spaces(), 1):
            space.seed(seed + (index << 32))

    def states(self) -> dict[str, Any]:
        # A search is slow, so it is made ever more seldom.
        if self.snapshots & (self.snapshots - 1) == 0:
            self.search()
        self.snapshots += 1
        states = {name: state_of(generator) for name, generator in self.by_name().items()}
        if hasattr(getattr(self.env, "ale", None), "cloneState"):
            states["emulator"] = self.env.ale.cloneState(include_rng=True)
        return states if self.is_careful else states | self.globals.states()

    def restore(self, states: dict[str, Any]) -> None:
        """`states` have been through JSON. A replay shows whether any that was missed matters."""
        self.search()
        for name, generator in self.by_name().items():
            if name in states:
                restore(generator, states[name])
        if "emulator" in states:
            emulator = self.env.ale
            emulator.restoreState(type(emulator.cloneState())(bytes.fromhex(states["emulator"])))
        self.globals.restore(states)

    def spaces(self) -> list[Any]:
        both = [getattr(self.env, name, None) for name in ("observation_space", "action_space")]
        both += [space for spaces in self.seats.values() for space in spaces]
        return [space for space in both if isinstance(space, gymnasium.Space)]

    def search(self) -> None:
        self.paths = {
            ".".join(map(str, (self.depths[id(owner)], *path))): (owner, path)
            for owner in self.owners
            for path, _, value in walk(owner, self.layers)
            if type(value) in GENERATORS
        }

    def by_name(self) -> dict[str, Any]:
        """A generator that is held in several places has the first of its names."""
        spaces = self.spaces()
        for space in spaces:
            inner = getattr(space, "spaces", ())
            spaces.extend(inner.values() if isinstance(inner, dict) else inner)
        found = [(f"space {index}", space.np_random) for index, space in enumerate(spaces)]
        found.append(("np_random", getattr(self.env, "np_random", None)))
        found += [(name, follow(*place)) for name, place in self.paths.items()]
        names = {id(it): (name, it) for name, it in reversed(found) if type(it) in GENERATORS}
        return dict(names.values())


def for_json(part: Any) -> Any:
    """What JSON lacks: arrays, bytes, a state that is yet to be converted, an emulator's."""
    if isinstance(part, np.ndarray):
        return part.tolist()
    if callable(part):
        return part()
    return (part if isinstance(part, bytes) else part.serialize()).hex()


def restore(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        version, words, spare = state
        generator.setstate((version, tuple(words), spare))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
