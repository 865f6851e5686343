"""What the bridge reads from PettingZoo's two APIs, against PettingZoo's own loops and checkers."""

import importlib
import random
import sys
from collections import Counter

import game_envs
import numpy as np
import pettingzoo
import pytest
from bridge_runs import ROOT
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.test.example_envs import generated_agents_env_v0, generated_agents_parallel_v0

sys.path.append(str(ROOT / "envs" / "src" / "gymnasium"))
turns = importlib.import_module("thorndike_bridge.turns")
importlib.import_module("mpe2")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def choose(env, agent, observation, draws):
    mask = observation["action_mask"] if isinstance(observation, dict) else None
    return draws.choice(range(env.action_space(agent).n) if mask is None else np.flatnonzero(mask))


def by_the_bridge(env, seed=0):
    """Each turn and each exit, with the agent's rewards since its last; and the warnings."""
    warnings, record, owed, draws = [], [], Counter(), random.Random(seed)
    kind = turns.ParallelTurns if isinstance(env, pettingzoo.ParallelEnv) else turns.AecTurns
    game = kind(env, warnings.append)
    reports = game.reset(seed)
    for _ in range(10_000):
        actions = []
        for agent, reward, status, observation, _ in reports:
            owed[agent] += reward
            if status != turns.WAITING:
                seen = None if status == turns.TERMINATED else repr(observation)
                record.append((agent, status, owed.pop(agent), seen))
            if status == turns.TO_MOVE:
                actions.append(choose(env, agent, observation, draws))
        if not game.movers:
            return record, set(warnings)
        reports = game.step(actions)
    pytest.fail("the game has not ended")


def entry(agent, observation, reward, terminated, truncated):
    if terminated:
        return agent, turns.TERMINATED, reward, None
    return agent, turns.TRUNCATED if truncated else turns.TO_MOVE, reward, repr(observation)


def by_agent_iter(env, seed):
    record, draws = [], random.Random(seed)
    env.reset(seed=seed)
    for agent in env.agent_iter():
        observation, *outcome, _ = env.last()
        record.append(entry(agent, observation, *outcome))
        env.step(None if any(outcome[1:]) else choose(env, agent, observation, draws))
    return record


@pytest.mark.parametrize(
    "name",
    [
        "classic/tictactoe-v3",
        "classic/connect_four-v3",
        "classic/rps-v2",
        "mpe/simple_spread-v4",
        "tiny/Relay-v0",
        "tiny/Latecomer-v0",
    ],
)
def test_turns_and_rewards_are_those_of_last(name):
    for seed in range(3):
        expected = by_agent_iter(pettingzoo.make("aec", name), seed)
        assert by_the_bridge(pettingzoo.make("aec", name), seed) == (expected, set())


def test_agents_that_come_and_go_in_turns_are_those_of_last():
    def outcomes(record):
        # Its observations are drawn from spaces that it does not all seed.
        return [turn[:3] for turn in record]

    expected = outcomes(by_agent_iter(generated_agents_env_v0.env(), 1))
    record, warnings = by_the_bridge(generated_agents_env_v0.env(), 1)
    assert outcomes(record) == expected and not warnings
    assert {status for _, status, _ in expected} == {1, 2, 3}


def test_agents_that_come_and_go_together_leave_once_with_all_their_rewards():
    env, paid = generated_agents_parallel_v0.parallel_env(), Counter()
    own_step = env.step

    def step(actions):
        # It does not count its steps, and would never end.
        env.num_steps += 1
        paid.update((result := own_step(actions))[1])
        return result

    env.step = step
    record, warnings = by_the_bridge(env, 1)
    exits = [agent for agent, status, *_ in record if status != turns.TO_MOVE]
    assert sorted(exits) == sorted(paid) and len(exits) > 10 and not warnings
    assert {it: sum(turn[2] for turn in record if turn[0] == it) for it in paid} == dict(paid)


def test_the_tiny_games_keep_pettingzoos_rules():
    api_test(game_envs.Trap())
    for env in (game_envs.Relay(), game_envs.Latecomer(), game_envs.Picky()):
        parallel_api_test(env)


@pytest.mark.parametrize(
    ("kind", "flaw", "warning"),
    [
        (game_envs.Trap, "keeps_rewards", None),
        (game_envs.Trap, "vanishes", None),
        (game_envs.Trap, "never_accumulates", turns.NOT_CUMULATIVE),
        (game_envs.Relay, "lists_all", None),
        (game_envs.Relay, "pays_all", turns.PAYS_THE_DEPARTED),
    ],
)
def test_a_common_slip_changes_no_reward(kind, flaw, warning):
    record, warnings = by_the_bridge(kind(flaw=flaw))
    assert sorted(record) == sorted(by_the_bridge(kind())[0])
    assert warnings == ({warning} if warning else set())


@pytest.mark.parametrize(
    ("kind", "flaw", "cause"),
    [
        (game_envs.Trap, "stays", "`first` is selected after it has left"),
        (game_envs.Relay, "revives", "`a` has come back"),
        (game_envs.Relay, "old_api", "`step` must return"),
    ],
)
def test_a_broken_rule_is_named(kind, flaw, cause):
    with pytest.raises(Exception, match=cause):
        by_the_bridge(kind(flaw=flaw))
