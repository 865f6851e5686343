"""`predict` and the rest of `Policy`, against what the trainer itself plays."""

import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import thorndike as td
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from small_envs import Sampled, Walk, train

VECTOR = spaces.Box(-1, 1, (3,))
OBSERVATIONS = [
    VECTOR,
    spaces.Box(-1, 1, (2, 3), np.float64),
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 5]]),
    spaces.MultiBinary(4),
    spaces.Box(0, 255, (5, 6, 3), np.uint8),
    spaces.Box(0, 7, (2, 5, 5), np.uint8),
    spaces.Dict(b=spaces.Discrete(3), a=spaces.Tuple([VECTOR, spaces.Discrete(2)])),
]
ACTIONS = [
    spaces.Discrete(3, start=4),
    spaces.Box(0, 5, (2, 2)),
    spaces.MultiDiscrete([3, 2]),
    spaces.MultiBinary(3),
    spaces.Box(-2, 2, (2,), np.int32),
    spaces.Box(0, 1000, (2,), np.int64),
    spaces.Tuple([spaces.Discrete(4), VECTOR]),
    spaces.Dict(move=VECTOR, tool=spaces.Discrete(2)),
]


def evaluated(env, log):
    """An env that appends what it shows and is told, and whether an episode starts, to `log`."""

    class Logged(gym.Wrapper):
        def reset(self, **options):
            self.last, self.is_first = super().reset(**options), True
            return self.last

        def step(self, action):
            log.append((self.last[0], action, self.is_first))
            self.last, self.is_first = super().step(action), False
            return self.last

    return {"env": lambda: Logged(env()), "every": td.AtEnd(), "episodes": 4}


@pytest.mark.parametrize(("observations", "actions"), list(zip(OBSERVATIONS, ACTIONS, strict=True)))
def test_predict_gives_the_actions_of_an_evaluation_alone_and_in_a_batch(observations, actions):
    def make():
        return Sampled(copy.deepcopy(observations), actions)

    log = []
    policy = td.load(train(make, steps=64, evaluation=evaluated(make, log)).folder)
    shown, played, _ = zip(*log, strict=True)
    for observation, expected in zip(shown, played, strict=True):
        action, state = policy.predict(observation)
        np.testing.assert_equal(action, expected)
        assert (type(action), state, actions.contains(action)) == (type(expected), None, True)
    batch = concatenate(observations, shown, create_empty_array(observations, len(shown)))
    together = policy.predict(batch)[0]
    np.testing.assert_equal(list(iterate(batch_space(actions, len(shown)), together)), list(played))


@pytest.mark.parametrize(("layer", "frames"), [(td.Lstm(8), 1), (td.Linear(8), 3)])
def test_a_state_carries_memory_and_frames_and_can_be_used_again(layer, frames):
    def make():
        return Sampled(spaces.Box(-1, 1, (3,)), VECTOR)

    log, state = [], None
    agent = td.Ppo(network=[layer], rollout_steps=32, batch_size=32)
    policy = train(make, agent, 32, frame_stack=frames, evaluation=evaluated(make, log)).policy
    for observation, expected, is_first in log:
        policy.predict(-observation, state)
        action, state = policy.predict(observation, state, np.array([is_first]))
        np.testing.assert_equal(action, expected)
    assert (policy.predict(observation)[0] != action).any()
    with pytest.raises(ValueError, match="state is that of 1 envs"):
        policy.predict(np.zeros((2, 3)), state)


def test_masks_are_obeyed_from_the_argument_or_the_observation():
    info = {"action_mask": np.ones(3, np.int8)}
    policy = train(lambda: Sampled(VECTOR, spaces.Discrete(3), info), steps=32).policy
    assert policy.predict(np.zeros((3, 3)), action_masks=np.eye(3))[0].tolist() == [0, 1, 2]
    assert policy.outputs(np.zeros(3), action_masks=[0, 1, 0])["probabilities"].tolist() == [
        0,
        1,
        0,
    ]
    with pytest.warns(td.RunWarning, match="action_masks"):
        policy.predict(np.zeros(3))
    for mask, problem in (([1, 0], "2 entries"), ([0, 0, 0], "mask")):
        with pytest.raises(ValueError, match=problem):
            policy.predict(np.zeros(3), action_masks=mask)
    taxi = train(td.envs.Taxi(), steps=32).policy
    assert taxi.predict({"state": [7] * 6, "action_mask": np.eye(6)})[0].tolist() == list(range(6))


def test_sampled_actions_follow_the_probabilities_and_a_seed():
    policy, observation = train(Walk, steps=2048).policy, np.ones(3)
    outputs = policy.outputs(observation)
    assert {name: it.shape for name, it in outputs.items()} == {"probabilities": (2,), "value": ()}
    policy.seed(1)
    drawn = [policy.predict(observation, deterministic=False)[0] for _ in range(4000)]
    assert np.mean(drawn) == pytest.approx(outputs["probabilities"][1], abs=0.03)
    policy.seed(1)
    assert [policy.predict(observation, deterministic=False)[0] for _ in range(50)] == drawn[:50]


def test_dqn_acts_on_its_q_values():
    policy = train(Walk, td.Dqn(learning_starts=0), 512).policy
    batch = np.random.default_rng(0).normal(size=(50, 3))
    best = policy.outputs(batch)["q_values"].argmax(axis=1)
    np.testing.assert_equal(policy.predict(batch, deterministic=False)[0], best)


def test_only_the_value_needs_the_critic_only_parts():
    space = spaces.Dict(seen=VECTOR, secret=spaces.Discrete(3))
    policy = train(lambda: Sampled(space, spaces.Discrete(2)), critic_only=["secret"]).policy
    whole = space.sample()
    assert list(policy.outputs(whole)) == ["probabilities", "value"]
    assert list(policy.outputs({"seen": whole["seen"]})) == ["probabilities"]
    assert policy.predict(whole) == policy.predict({"seen": whole["seen"]})


def test_a_policy_is_the_same_through_files_and_pickle_and_starts_a_run():
    run = train(Walk)
    run.policy.save("copy.safetensors")
    stored = (run.folder / "policy.safetensors").read_bytes()
    for policy in (td.load("copy.safetensors"), pickle.loads(pickle.dumps(run.policy))):
        assert policy.to_bytes() == stored
    assert (
        td.load(run.folder, best=True).to_bytes() == (run.folder / "best.safetensors").read_bytes()
    )
    by_path = train(Walk, start_from="copy.safetensors").policy
    train(Walk, steps=128, start_from=run.policy, out="runs/tuned")
    resumed = train(Walk, start_from=run.policy, out="runs/tuned", resume=True)
    assert resumed.policy.to_bytes() == by_path.to_bytes() != stored


def test_the_policies_of_the_last_release_load():
    samples = Path(__file__).parents[2] / "experiments/tests/samples/format-1"
    folders = [path.parent for path in samples.rglob("policy.safetensors")]
    assert folders
    for folder in folders:
        assert td.load(folder).to_bytes()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"observation": np.zeros(4)}, r"has shape \(4,\), and the policy takes \(3,\)"),
        ({"observation": np.zeros((0, 3))}, "one whole observation or more"),
        ({"observation": np.full(3, np.nan, "f")}, "NaN"),
        ({"observation": ["a", "b", "c"]}, "not an array of numbers"),
        ({"observation": None}, "has shape"),
        ({"observation": (np.zeros(3), {})}, "the pair that `reset` returns"),
        ({"state": np.zeros(3)}, "`state` must be"),
        ({"action_masks": [1, 1]}, "trained with no mask"),
    ],
)
def test_bad_input_to_predict_is_named(arguments, problem):
    policy = train(Walk, steps=1).policy
    with pytest.raises(ValueError, match=problem):
        policy.predict(**{"observation": np.zeros(3)} | arguments)


def test_what_is_no_policy_is_refused():
    Path("junk").write_bytes(b"junk" * 10)
    with pytest.raises(FileNotFoundError):
        td.load("absent")
    for path, problem in (("junk", "cannot load the policy"), (".", "not a run's folder")):
        with pytest.raises(ValueError, match=problem):
            td.load(path)
