"""The real onnxruntime and tract run exported policies as Thorndike does, and on Gymnasium envs."""

import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
import tract
from conftest import ROOT, thorndike, train

DTYPES = {"float": np.float32, "uint8": np.uint8, "int64": np.int64, "bool": np.bool_}
KINDS = ["dqn", "dqn-masked", "rainbow", "sac", "ppo-f64", "ppo-continuous", "ppo-recurrent"]
KINDS += ["ppo-mixed", "ppo-two-images", "ppo-two-cameras", "ppo-grids", "sac-sequences"]
KINDS += ["ppo-batch-norm", "ppo-critic-only", "sac-critic-only", "td3", "pqn"]


def in_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda feed: session.run(None, feed)


def in_tract(path):
    """The size of the batch is left open, as the file has it."""
    model = tract.onnx().load(path)
    names = [model.input_name(index) for index in range(model.input_count())]
    runnable = model.into_model().into_runnable()
    return lambda feed: [it.to_numpy() for it in runnable.run([feed[name] for name in names])]


each_runtime = pytest.mark.parametrize("load", [in_onnxruntime, in_tract])


def write_cases(writer, folder):
    command = ["cargo", "test", "--test", "cli", "--", "--ignored", "--exact", f"{writer}::write"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "ONNX_CASES": folder}, check=True)
    return folder


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = write_cases("onnx_cases", tmp_path_factory.mktemp("cases"))
    assert sorted(case.name for case in folder.iterdir()) == sorted(KINDS)
    return folder


def by_port(kind, leaves):
    """The documented names: a lone part goes by its kind alone, even beside a mask."""
    parts = [name for name in leaves if name != "action_mask"]
    names = {name: kind if len(parts) == 1 else f"{kind}.{name}" for name in parts}
    return {names.get(name, name): rows for name, rows in leaves.items()}


def feed_of(observation, ports):
    feed = {}
    for name, rows in by_port("observation", observation).items():
        dtype = DTYPES[ports[name].type.removeprefix("tensor(").removesuffix(")")]
        feed[name] = np.array(rows, dtype).reshape(len(rows), *ports[name].shape[1:])
    return feed


def ports_of(path):
    """The inputs by name, and the names of the outputs."""
    session = onnxruntime.InferenceSession(path)
    return {it.name: it for it in session.get_inputs()}, [it.name for it in session.get_outputs()]


def played(path, load):
    """Each of our steps, with what the model gives for it."""
    play, (ports, outputs) = load(path), ports_of(path)
    memory = np.zeros((10, ports["memory"].shape[1]), np.float32) if "memory" in ports else None
    for step in json.loads(path.with_name("steps.json").read_text()):
        feed = feed_of(step["observation"], ports) | ({} if memory is None else {"memory": memory})
        results = dict(zip(outputs, play(feed), strict=True))
        if memory is not None:
            memory = results.pop("next_memory")
            memory[step["ended"]] = 0
        yield step, results


def actions(case, load):
    """Ours and the runtime's, with a row for each observation."""
    ours, theirs = [], []
    for step, results in played(case / "policy.onnx", load):
        expected = by_port("action", step["action"])
        assert set(results) == set(expected)
        ours.append(np.hstack(list(expected.values())))
        theirs.append(np.hstack([results[name].reshape(10, -1) for name in expected]))
    return np.vstack(ours), np.vstack(theirs)


def other_outputs(case, load):
    """For each output beside the action: ours and the runtime's, a row for each observation."""
    steps = list(played(case / "outputs.onnx", load))
    return {
        name: (
            np.reshape([step["outputs"][name] for step, _ in steps], (1000, -1)),
            np.reshape([results[name] for _, results in steps], (1000, -1)),
        )
        for name in steps[0][0]["outputs"]
    }


@each_runtime
@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_our_greedy_actions(cases, kind, load):
    ours, theirs = actions(cases / kind, load)
    assert len(ours) == 1000 and all(len(set(column)) > 1 for column in ours.T)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-5)


@each_runtime
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind[:3] not in ("sac", "td3")])
def test_it_gives_our_probabilities_and_values(cases, kind, load):
    found = other_outputs(cases / kind, load)
    is_continuous = kind in ["ppo-continuous", "ppo-recurrent", "ppo-grids"]
    expected = ["value"] if is_continuous else ["probabilities", "value"]
    expected = ["probabilities"] if kind == "ppo-critic-only" else expected
    assert sorted(found) == (expected if kind.startswith("ppo") else ["q_values"])
    for name, (ours, theirs) in found.items():
        assert len(np.unique(ours)) > 20, name
        # A Q-value may be 100, which f32 holds only to 1e-5.
        rtol = 1e-6 if name == "q_values" else 0
        np.testing.assert_allclose(theirs, ours, rtol=rtol, atol=1e-5, err_msg=name)


@each_runtime
@pytest.mark.parametrize("kind", ["sac", "ppo-f64", "ppo-recurrent", "ppo-mixed"])
def test_it_draws_actions_from_our_distribution(cases, kind, load):
    path, draws = (
        cases / kind / "sampling.onnx",
        json.loads((cases / kind / "draws.json").read_text()),
    )
    (ports, outputs), expected = ports_of(path), by_port("action", draws["action"])
    feed = {
        name: np.repeat(it, 2000, 0) for name, it in feed_of(draws["observation"], ports).items()
    }
    if "memory" in ports:
        feed["memory"] = np.zeros((2000, ports["memory"].shape[1]), np.float32)
    feed["noise"] = np.random.default_rng(0).random((2000, ports["noise"].shape[1]), np.float32)
    feed["noise"][:2] = [[0], [1]]
    results = dict(zip(outputs, load(path)(feed), strict=True))
    ours = np.hstack(list(expected.values()))
    theirs = np.hstack([results[name].reshape(2000, -1) for name in expected])
    assert np.isfinite(theirs).all() and ours.std(axis=0).max() > 0.1
    for our, their in zip(np.sort(ours.T), np.sort(theirs.T), strict=True):
        # Two samples of one distribution pass this Kolmogorov-Smirnov test 9,999 times in 10,000.
        points = np.concatenate([our, their]) + 1e-5
        gaps = np.searchsorted(our, points) - np.searchsorted(their, points)
        assert np.abs(gaps).max() / 2000 < 0.07
        assert len(set(our)) > 3 or set(their) == set(our), "it drew a masked choice"


def test_it_gives_our_greedy_actions_on_a_walk_over_random_settings(tmp_path):
    varied = 0
    for case in write_cases("walk", tmp_path).iterdir():
        ours, theirs = actions(case, in_onnxruntime)
        settings = (case / "experiment.ron").read_text()
        np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-4, err_msg=settings)
        for pair in other_outputs(case, in_onnxruntime).values():
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4, err_msg=settings)
        varied += len(np.unique(ours)) > 1
    # A policy that always takes one action shows little.
    assert varied > 50


ODD_ENV = """
import gymnasium, numpy as np
from gymnasium import spaces

class Odd(gymnasium.Env):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (9, 8, 3), np.uint8),
        grid=spaces.Box(0, 1, (9, 8, 2), bool),
        level=spaces.Discrete(3, start=-1),
        modes=spaces.MultiDiscrete([3, 2], np.int32, start=[2, -1]),
        switches=spaces.MultiBinary((2, 2)),
        count=spaces.Box(-3, 3, (2,), np.int32),
    )
    action_space = spaces.Tuple([
        spaces.Discrete(3, start=5),
        spaces.MultiDiscrete([[2, 3]], start=[[-1, 4]]),
        spaces.MultiDiscrete([2, 2], np.int8),
        spaces.Box(-400, 400, (1,), np.int64),
        spaces.Box(-400, 400, (2,), np.int32),
        spaces.Box(-0.1, 0.1, (1,), np.float64),
    ])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(0)
        self.steps, self.weights = 0, np.random.default_rng(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(tuple(action))
        entries = np.hstack([np.ravel(part) for part in action])
        self.steps += 1
        reward = entries @ self.weights.normal(size=len(entries))
        return self.observation_space.sample(), reward, self.steps == 100, False, {}

gymnasium.register("Odd-v0", Odd)
"""


@each_runtime
def test_it_takes_and_gives_the_values_of_a_gymnasium_env_as_they_are(tmp_path, monkeypatch, load):
    """The env always shows the same episode, and any other action earns another return."""
    (tmp_path / "odd.py").write_text(ODD_ENV)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("THORNDIKE_PYTHON", sys.executable)
    network = "[Conv(channels: 2, kernel: 3), Tanh]"
    agent = f"agent=Ppo(network: {network}, rollout_steps: 64, epochs: 1)"
    settings = ['env=Gymnasium(id: "odd:Odd-v0")', agent, "num_envs=1", "steps=64"]
    run = train("ppo.ron", tmp_path / "run", *settings, "evaluation.episodes=1")
    thorndike("export", run, "--onnx", tmp_path / "policy.onnx")
    play = load(tmp_path / "policy.onnx")

    env, total = gymnasium.make("odd:Odd-v0"), 0.0
    observation, _ = env.reset()
    for _ in range(100):
        feed = {f"observation.{name}": np.asarray(part)[None] for name, part in observation.items()}
        for name in ["observation.switches", "observation.count"]:
            feed[name] = feed[name].astype(np.float32)
        action = [part[0] for part in play(feed)]
        observation, reward, *_ = env.step(tuple(action))
        total += reward
    assert total == pytest.approx(json.loads((run / "summary.json").read_text())["return_mean"])


@pytest.mark.parametrize(
    ("experiment", "settings", "env_id", "least"),
    [
        ("ppo.ron", [], "CartPole-v1", 475),
        ("sac.ron", ["normalize.observations=true"], "Pendulum-v1", -200),
    ],
)
def test_a_policy_earns_its_reported_return_on_gymnasium(
    tmp_path, experiment, settings, env_id, least
):
    run = train(experiment, tmp_path / "run", *settings)
    reported = json.loads(thorndike("eval", run, "--episodes", "1000", "--json"))
    thorndike("export", run, "--onnx", tmp_path / "policy.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx", options)

    env, returns = gymnasium.make(env_id), np.zeros(100)
    for episode in range(len(returns)):
        observation, ended = env.reset(seed=episode)[0], False
        while not ended:
            [[action]] = session.run(["action"], {"observation": observation[None]})
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[episode] += reward
            ended = terminated or truncated
    # The episodes differ, so the means may be three standard errors apart.
    error = max(reported["return_std"], returns.std()) * np.sqrt(1 / 100 + 1 / 1000)
    assert reported["return_mean"] > least
    assert abs(returns.mean() - reported["return_mean"]) <= 3 * error
