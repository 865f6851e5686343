"""PettingZoo's two APIs as one: after a reset or a move, a report of each seat that it concerns.

They rely on what `api_test` and `parallel_api_test` in `pettingzoo.test` demand of an env.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .errors import Refusal
from .rows import flag, number

# In the order of `Status`, in wire.rs.
WAITING, TO_MOVE, TERMINATED, TRUNCATED = range(4)
# An agent, its reward, its status, its observation and its info. The env may change the last two
# once the next report is asked for.
Report = tuple[Any, Any, int, Any, Any]

NOT_CUMULATIVE = (
    "the reward that `last()` gives is not the sum of the agent's `rewards` since its last turn; "
    "the sum is used, so have each `step` set `rewards` for every agent"
)
PAYS_THE_DEPARTED = "the env gave a reward to an agent that had left, which is left out"


class Turns:
    def __init__(self, env: Any, warn: Callable[[str], None]) -> None:
        self.env, self.warn = env, warn
        # The agents whose actions the next step takes.
        self.movers: list[Any] = []
        self.left: set[Any] = set()

    def reset(self, seed: int | None) -> Iterator[Report]:
        raise NotImplementedError

    def step(self, actions: list[Any]) -> Iterator[Report]:
        """`actions` are those of `movers`."""
        raise NotImplementedError


def status_of(terminated: Any, truncated: Any) -> int:
    if terminated is not False and flag(terminated, "an agent's termination"):
        return TERMINATED
    if truncated is not False and flag(truncated, "an agent's truncation"):
        return TRUNCATED
    return TO_MOVE


def reward_of(value: Any) -> Any:
    return value if type(value) is int else float(number(value, "an agent's reward"))


class AecTurns(Turns):
    """An agent leaves when it is selected with an ending flag set, and is then given `None`."""

    def reset(self, seed: int | None) -> Iterator[Report]:
        self.env.reset(seed=seed)
        self.left.clear()
        # For each agent in play, the sum of its rewards since its last turn.
        self.sums: dict[Any, Any] = {}
        return self.until_next_turn(is_paid=False)

    def step(self, actions: list[Any]) -> Iterator[Report]:
        self.env.step(actions[0])
        return self.until_next_turn(is_paid=True)

    def until_next_turn(self, is_paid: bool) -> Iterator[Report]:
        env, sums, self.movers = self.env, self.sums, []
        # `api_test` adds up rewards from the first step on.
        if is_paid:
            yield from self.pay(env.rewards)
        while agents := env.agents:
            agent = env.agent_selection
            if agent in self.left or agent not in agents:
                raise Refusal(
                    f"`{agent}` is selected after it has left; the `step` of an agent that has "
                    "ended must call `_was_dead_step`, and no agent may come back"
                )
            observation, cumulative, terminated, truncated, info = env.last()
            total = sums.get(agent, 0)
            if cumulative != total and abs(reward_of(cumulative) - total) > 1e-4 * (1 + abs(total)):
                self.warn(NOT_CUMULATIVE)
            status = status_of(terminated, truncated)
            yield agent, 0, status, observation, info
            if status == TO_MOVE:
                self.movers, sums[agent] = [agent], 0
                break
            self.left.add(agent)
            sums.pop(agent, None)
            env.step(None)
            # An env that does not clear `rewards` here would pay its last ones twice.
            yield from self.pay({it: r for it, r in env.rewards.items() if r and self.is_live(it)})
        for agent in [agent for agent in sums if agent not in agents]:
            yield self.dropped(agent)

    def pay(self, rewards: Mapping[Any, Any]) -> Iterator[Report]:
        for agent, given in rewards.items():
            reward = reward_of(given)
            if reward and agent in self.left:
                self.warn(PAYS_THE_DEPARTED)
            elif reward:
                self.sums[agent] = self.sums.get(agent, 0) + reward
                yield agent, reward, WAITING, None, None

    def is_live(self, agent: Any) -> bool:
        return self.status(agent) == TO_MOVE

    def status(self, agent: Any) -> int:
        return status_of(self.env.terminations.get(agent, True), self.env.truncations.get(agent))

    def dropped(self, agent: Any) -> Report:
        """For an agent that has gone from `agents` without its last step."""
        self.left.add(agent)
        del self.sums[agent]
        info = self.env.infos.get(agent)
        if self.status(agent) == TRUNCATED:
            return agent, 0, TRUNCATED, self.env.observe(agent), info
        return agent, 0, TERMINATED, None, info


class ParallelTurns(Turns):
    """An agent leaves when a step sets one of its ending flags, or takes it out of `agents`."""

    def reset(self, seed: int | None) -> Iterator[Report]:
        result = self.env.reset(seed=seed)
        if not are_dicts(result, 2):
            raise Refusal(
                f"`reset` must return (observations, infos), each by agent, but returned "
                f"{result!r:.200}"
            )
        self.left.clear()
        self.movers = []
        return self.reports(result[0], {}, {}, {}, result[1])

    def step(self, actions: list[Any]) -> Iterator[Report]:
        result = self.env.step(dict(zip(self.movers, actions, strict=True)))
        if not are_dicts(result, 5):
            raise Refusal(
                "`step` must return (observations, rewards, terminations, truncations, infos), "
                f"each by agent, but returned {result!r:.200}"
            )
        return self.reports(*result)

    def reports(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> Iterator[Report]:
        live = dict.fromkeys(self.env.agents)
        in_play, self.movers = live | dict.fromkeys(self.movers), []
        for agent in in_play:
            status = status_of(terminations.get(agent, False), truncations.get(agent, False))
            if agent in self.left:
                # Some envs never take an agent out of `agents`.
                if status == TO_MOVE and agent in terminations:
                    raise Refusal(f"`{agent}` has come back after it left, which no agent may")
                continue
            if status == TO_MOVE and agent not in live:
                status = TERMINATED
            if status != TERMINATED and agent not in observations:
                raise Refusal(f"it gave no observation for `{agent}`")
            if status == TO_MOVE:
                self.movers.append(agent)
            reward = reward_of(rewards.get(agent, 0))
            yield agent, reward, status, observations.get(agent), infos.get(agent)
        for agent, given in rewards.items():
            if agent in self.left and reward_of(given):
                self.warn(PAYS_THE_DEPARTED)
            elif agent not in in_play and (reward := reward_of(given)):
                yield agent, reward, WAITING, None, None
        self.left.update(in_play.keys() - self.movers)


def are_dicts(result: Any, count: int) -> bool:
    is_sized = isinstance(result, (tuple, list)) and len(result) == count
    return is_sized and all(isinstance(part, (dict, Mapping)) for part in result)
