"""Tiny PettingZoo envs with known values, and some that break its rules."""

import os
import random
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec


def one_hot(index, size=4):
    return np.eye(size, dtype="f")[index]


class Seated:
    metadata: ClassVar = {"name": "tiny"}
    render_mode = None
    observations, actions = spaces.Box(0, 1, (4,)), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.observations

    def action_space(self, agent):
        return self.actions


class Trap(Seated, AECEnv):
    """`first` moves and then `second`, on whose move `first` gets -1 for a 0 and 0.5 for a 1."""

    def __init__(self, flaw=None):
        self.possible_agents, self.flaw = ["first", "second"], flaw

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos, self.choice = {agent: {} for agent in self.agents}, None

    def observe(self, agent):
        return one_hot(0 if agent == "first" else 1 + (self.choice or 0))

    def step(self, action):
        if self.terminations[self.agent_selection]:
            if self.flaw == "keeps_rewards":
                kept = dict(self.rewards)
                self._was_dead_step(action)
                self.rewards = {agent: kept[agent] for agent in self.agents}
            elif self.flaw != "stays":
                self._was_dead_step(action)
        elif self.agent_selection == "first":
            self.choice, self.agent_selection = int(action), "second"
        else:
            prize = (-1, 0.5)[self.choice]
            self.rewards = {"first": prize, "second": -prize}
            self.terminations, self.agent_selection = dict.fromkeys(self.agents, True), "first"
            self.infos["first"] = {"choice": self.choice}
            if self.flaw != "never_accumulates":
                self._accumulate_rewards()
            if self.flaw == "vanishes":
                self.agents = []


class Relay(Seated, ParallelEnv):
    """Seat `n` earns 1 a step and leaves after `n + 1`. It sees how many it has left.

    With `truncates`, the last thing that it sees is that one is left, so that step is worth 2 at a
    discount of a half.
    """

    def __init__(self, truncates=False, flaw=None):
        self.possible_agents, self.truncates, self.flaw = ["a", "b", "c"], truncates, flaw
        self.pay = 1

    def left(self, agent):
        return self.possible_agents.index(agent) + 1 - self.time

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.look(self.agents), {agent: {} for agent in self.agents}

    def look(self, agents):
        return {agent: one_hot(max(self.left(agent), 1)) for agent in agents}

    def step(self, actions):
        assert list(actions) == [it for it in self.possible_agents if self.left(it) > 0]
        self.time += 1
        told = self.possible_agents if self.flaw == "pays_all" else list(actions)
        ended, no = {it: self.left(it) <= 0 for it in told}, dict.fromkeys(told, False)
        if self.flaw != "lists_all":
            self.agents = [agent for agent in actions if not ended[agent]]
        if self.flaw == "revives" and self.time == 2:
            self.agents, ended["a"], no["a"] = ["a", *self.agents], False, False
        flags = (no, ended) if self.truncates else (ended, no)
        infos = {agent: {"time": self.time} for agent in told}
        result = self.look(told), dict.fromkeys(told, self.pay), *flags, infos
        return result[1:] if self.flaw == "old_api" else result


class Latecomer(Relay):
    """`c` joins after the first step."""

    def reset(self, seed=None, options=None):
        super().reset()
        self.agents = ["a", "b"]
        return self.look(self.agents), {"a": {}, "b": {}}

    def step(self, actions):
        is_first = self.time == 0
        assert ("c" in actions) != is_first
        result = super().step(actions | {"c": 0})
        result[1]["c"] *= not is_first
        return result


class Picky(Seated, ParallelEnv):
    """Allows each seat one action of five, which it does not show but in the mask."""

    actions = spaces.Discrete(5)

    def __init__(self, place="info"):
        self.possible_agents, self.place = [0, 1], place
        if place == "observation":
            mask = spaces.MultiBinary(5)
            self.observations = spaces.Dict(observation=self.observations, action_mask=mask)

    def reset(self, seed=None, options=None):
        self.agents, self.time = [0, 1], 0
        return self.deal()

    def deal(self):
        self.legal = {agent: random.randrange(5) for agent in (0, 1)}
        seen, infos = dict.fromkeys((0, 1), one_hot(0)), {0: {}, 1: {}}
        for agent, legal in self.legal.items():
            # As in PettingZoo's own games, nothing is legal once it is over.
            mask = {"action_mask": (one_hot(legal, 5) * (self.time < 4)).astype("b")}
            if self.place == "info":
                infos[agent] = mask
            else:
                seen[agent] = mask | {"observation": seen[agent]}
        return seen, infos

    def step(self, actions):
        self.time += 1
        rewards = {agent: int(actions[agent] == self.legal[agent]) for agent in (0, 1)}
        self.agents, (seen, infos) = [0, 1] * (self.time < 4), self.deal()
        return seen, rewards, {0: False, 1: False}, dict.fromkeys((0, 1), self.time == 4), infos


class Dice(Relay):
    """Its rewards come from generators of every kind, and from how many games it has played."""

    def __init__(self, fault=None):
        super().__init__()
        self.own, self.games, self.fault = np.random.default_rng(), 0, fault

    def reset(self, seed=None, options=None):
        self.games, self.pay = self.games + 1, 0
        self.extra = self.action_space("a").sample()
        return super().reset()

    def action_space(self, agent):
        return vars(self).setdefault("own_actions", spaces.Discrete(2))

    def step(self, actions):
        self.pay = self.own.random() + random.random() + np.random.rand() + self.games / 10
        self.pay += self.extra * sum(actions.values())
        if self.fault and self.games == 7:
            getattr(self, self.fault)()
        return super().step(actions)

    def exception(self):
        raise ValueError("the dice fell off the table")

    def exit(self):
        os._exit(3)

    def hang(self):
        time.sleep(1000)


class KeptDice(Dice):
    def state_dict(self):
        return {"games": self.games}

    def load_state_dict(self, state):
        self.games = state["games"]


class Unnamed(Relay):
    def __init__(self):
        pass


def in_turns(kind):
    return lambda **args: parallel_to_aec(kind(**args))


for kind in (Relay, Latecomer, Picky, KeptDice):
    pettingzoo.register("parallel", f"tiny/{kind.__name__}-v0", kind)
    pettingzoo.register("aec", f"tiny/{kind.__name__}-v0", in_turns(kind))


def env(**args):
    return Trap(**args)


def not_an_env(**_):
    Path("called").touch()
