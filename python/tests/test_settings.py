"""Settings as keywords: what they become, what is refused, and what a type checker sees."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import thorndike as td
from small_envs import PPO, Walk


def test_the_keywords_are_those_of_the_rust_settings():
    generator = Path(__file__).parents[1] / "scripts/generate_settings.py"
    subprocess.run([sys.executable, generator, "--check"], check=True)


def test_keywords_mean_what_a_file_does():
    Path("e.ron").write_text(r"""(
        env: Gymnasium(entry_point: "small_envs:Walk",
            wrappers: [("TimeLimit", {"max_episode_steps": 5})]),
        steps: 2000, dtype: F64, workers: 0, wrappers: [ClipReward(1), HideObservation([0, 2])],
        parameters: {"level": Linear(start: 0, end: 1, steps: 10)}, normalize: (rewards: true),
        agent: Dqn(
            network: [Linear(8), Residual([Linear(8), Relu])], max_grad_norm: None, double: true,
            optimizer: Adam(lr: 1e-5, betas: (0.5, 0.9)), replay: Prioritized(capacity: 500),
        ),
        evaluation: (every: Never, best_by: "a \"b\"\\\né"), checkpoint: (every: Auto),
    )""")
    agent = td.Dqn(
        network=(td.Linear(np.int64(8)), td.Residual([td.Linear(8), td.Relu])),
        max_grad_norm=None,
        double=np.True_,
        optimizer=td.Adam(lr=1e-5, betas=(0.5, 0.9)),
        replay=td.Prioritized(capacity=500),
    )
    assert pickle.loads(pickle.dumps(agent)) == copy.deepcopy(agent) == agent
    td.Run(
        td.envs.Gymnasium(maker=Walk, wrappers=[("TimeLimit", {"max_episode_steps": 5})]),
        agent,
        2e3,
        dtype="F64",
        wrappers=[td.ClipReward(1), td.HideObservation(np.array([0, 2]))],
        parameters={"level": td.Ramp(0, 1, steps=10)},
        normalize={"rewards": True},
        evaluation={"every": td.Never(), "best_by": 'a "b"\\\né'},
        checkpoint={"every": td.Auto()},
        out="keywords",
    ).close()
    td.Run("e.ron", out="file").close()
    assert Path("keywords/experiment.ron").read_text() == Path("file/experiment.ron").read_text()
    assert repr(td.Ppo(network=[td.Linear(3)])) == "Ppo(network=[Linear(3)])"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (lambda: {"agent": td.Ppo(gama=0.9)}, "`gama`; did you mean `gamma`"),
        (lambda: {"agent": td.Ppo(network=[td.Conv(kernel=3)])}, "channels"),
        (lambda: {"num_env": 2}, "`num_env`; did you mean `num_envs`"),
        (lambda: {"resum": True}, "did you mean `resume`"),
        (lambda: {"evaluation": {"episode": 2}}, "`episode`; did you mean `episodes`"),
        (lambda: {"evaluation": {"every": "Nevr"}}, "^evaluation.every: .*did you mean `Never`"),
        (lambda: {"evaluation": None}, "^evaluation: expected a dict"),
        (lambda: {"agent": td.Ppo(gamma=2)}, "^agent.gamma: must be"),
        (lambda: {"agent": td.Ppo(gamma="high")}, "^agent.gamma: expected a finite number[^|]*$"),
        (lambda: {"agent": td.Ppo(gamma=float("nan"))}, "^agent.gamma: expected a finite"),
        (lambda: {"agent": td.Ppo(clip=lambda left: left)}, "^agent.clip: .*td.Ramp"),
        (lambda: {"agent": td.Adam()}, "^agent: unknown name `Adam`"),
        (lambda: {"agent": td.Ppo(network=[td.Linear(10**12)])}, "^agent.network"),
        (lambda: {"agent": None}, "^agent: it is needed"),
        (lambda: {"steps": -1}, "^steps: expected a whole number"),
        (lambda: {"seed": 10**50}, "seed"),
        (lambda: {"critic_only": ["\ud800"]}, "^critic_only.0: .*Unicode"),
        (lambda: {"out": 3}, "^out: expected a path"),
        (lambda: {"resume": True}, "`resume=True` needs the run's folder as `out`"),
        (lambda: {"env": "CartPol-v1"}, "^env.id: .*CartPole"),
        (
            lambda: {"env": td.envs.Gymnasium("A-v0", args={"data": object()})},
            "env.args.data: .*lambda",
        ),
    ],
)
def test_a_wrong_setting_is_named_before_any_work(arguments, problem):
    with pytest.raises(td.SettingError, match=problem):
        td.train(**{"env": Walk, "agent": PPO, "steps": 64} | arguments())
    assert list(Path().iterdir()) == []


USERS_SCRIPT = """
import gymnasium as gym
import thorndike as td

optimizer = td.Adam(lr=td.Ramp(start=1e-3, end=0.0))
agent = td.Ppo(network=[td.Linear(64), td.Tanh()], optimizer=optimizer)
run = td.train(
    lambda: gym.make("CartPole-v1"), agent, steps=100_000, num_envs=8, out="runs/mine",
    evaluation={"env": "CartPole-v1", "every": td.Steps(10_000), "episodes": 5},
    callback=lambda run: run.evaluation["return_mean"] < 475,
)
with td.Run(td.envs.CartPole(), td.Dqn(), 10, start_from=td.load(run.folder)) as other:
    steps: int = other.learn(5).steps
action, state = td.from_sb3(None).predict([0.0])
"""
MISTAKES = [
    "td.Ppo(gama=0.9)",
    'td.Ppo(gamma="high")',
    "td.Ppo(network=[td.Adam()])",
    'td.train("A-v0", agent, 1, num_env=2)',
    'td.train("A-v0", agent, 1, evaluation={"episodes": 0.5})',
    "run.policy.predicts",
]


def test_mypy_passes_a_users_script_and_finds_each_mistake():
    Path("good.py").write_text(USERS_SCRIPT)
    Path("bad.py").write_text(
        "from good import agent, run; import thorndike as td\n" + "\n".join(MISTAKES)
    )
    mypy = [sys.executable, "-m", "mypy", "--strict", "good.py", "bad.py"]
    printed = subprocess.run(mypy, capture_output=True, text=True).stdout
    places = {line.partition(": ")[0] for line in printed.splitlines() if ": error: " in line}
    assert places == {f"bad.py:{line}" for line in range(2, 2 + len(MISTAKES))}, printed
