"""Runs on PettingZoo's envs, and on tiny ones with known values."""

import re

import numpy as np
import onnxruntime
import pytest
from bridge_runs import evaluated, logged, resumed, summary, thorndike, train, weights
from PIL import Image, ImageSequence

TIC_TAC_TOE = 'PettingZoo(id: "classic/tictactoe-v3")'
SPREAD = 'PettingZoo(module: "mpe2.simple_spread_v4", args: {"max_cycles": 7})'
SELF_PLAY = "self_play=(snapshots: 2, every: Steps(64))"
DQN = """agent=Dqn(network: [], gamma: 0.5, epsilon: 1, learning_starts: 50, batch_size: 32,
    train_every: 1, target: Copy(every: 20), optimizer: Adam(lr: Linear(start: 0.03, end: 0)))"""
APIS = pytest.mark.parametrize("parallel", ["true", "false"])


def tiny(name, more=""):
    return f'PettingZoo(id: "game_envs:tiny/{name}-v0", {more})'


def q_values(folder):
    """A row for each one-hot observation."""
    thorndike(folder, "export", "run", "--onnx", "q.onnx", "--outputs", "q_values")
    model = onnxruntime.InferenceSession(folder / "q.onnx")
    return model.run(["q_values"], {model.get_inputs()[0].name: np.eye(4, dtype="f")})[0]


def test_a_loss_on_the_opponents_move_reaches_the_losers_last_transition(tmp_path):
    _, errors = train(tmp_path, 'PettingZoo(module: "game_envs")', DQN, "steps=2000")
    first, _, second_after_one, _ = q_values(tmp_path)
    assert first == pytest.approx([-1, 0.5], abs=0.02)
    assert second_after_one == pytest.approx([-0.5, -0.5], abs=0.02)
    scores = summary(tmp_path / "run")["evaluation"]
    assert [scores[it] for it in ("return/first", "return/second", "choice/first")] == [
        0.5,
        -0.5,
        1,
    ]
    (warning,) = errors.splitlines()
    assert "their returns add up to 0" in warning


@APIS
@pytest.mark.parametrize(("truncates", "values"), [("false", [1, 1.5, 1.75]), ("true", [2, 2, 2])])
def test_a_seat_that_has_left_adds_no_transition(tmp_path, parallel, truncates, values):
    env = tiny("Relay", f'parallel: {parallel}, args: {{"truncates": {truncates}}}')
    train(tmp_path, env, DQN, "steps=2000")
    assert q_values(tmp_path)[1:] == pytest.approx(np.transpose([values] * 2), abs=0.02)
    tags = logged(tmp_path / "run")
    for name, value in {"return/a": 1, "return/b": 2, "return/c": 3, "team_return": 6}.items():
        assert set(tags[f"episode/{name}"] + tags[f"eval/{name}"]) == {value}
    # The seats that leave before it do not end its figures.
    assert set(tags["episode/time/c"] + tags["eval/time/c"]) == {3}


@APIS
def test_a_seat_may_join_late(tmp_path, parallel):
    train(tmp_path, tiny("Latecomer", f"parallel: {parallel}"))
    tags = logged(tmp_path / "run")
    assert set(tags["episode/return/c"]) == {2} and set(tags["episode/team_return"]) == {5}


@APIS
@pytest.mark.parametrize("place", ["info", "observation"])
def test_learners_and_opponents_obey_a_mask(tmp_path, parallel, place):
    env = tiny("Picky", f'parallel: {parallel}, args: {{"place": "{place}"}}')
    _, errors = train(tmp_path, env, SELF_PLAY, "evaluation.episodes=4")
    tags = logged(tmp_path / "run")
    # Each legal move earns 1, so a seat that made an illegal one would lose.
    assert set(tags["charts/episodic_return"]) == {4} and errors == ""
    assert set(tags["episode/draw_rate"] + tags["eval/draw_rate"]) == {1}


def test_without_its_mask_the_same_game_is_not_played_legally(tmp_path):
    train(tmp_path, tiny("Picky", "mask: false"))
    assert max(logged(tmp_path / "run")["episode/team_return"]) < 4


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (TIC_TAC_TOE, [SELF_PLAY]),
        (SPREAD, []),
        (SPREAD, ["env.parallel=false", "env.args.continuous_actions=true"]),
        (tiny("KeptDice"), []),
        ('PettingZoo(module: "game_envs")', ["evaluation.opponent=Random"]),
    ],
)
def test_a_seed_gives_one_run_whatever_the_workers_and_the_stops(tmp_path, env, settings):
    errors = resumed(tmp_path, env, *settings, stops=(192,), steps=576)
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == [] and errors == ""


def test_state_that_is_not_kept_is_named(tmp_path):
    env = 'PettingZoo(entry_point: "game_envs:Dice")'
    train(tmp_path, env, "steps=192")
    _, errors = train(tmp_path, env, "steps=384")
    assert "`Dice.games`" in errors and "went differently when it was replayed" in errors
    assert summary(tmp_path / "run")["status"] == "finished"


@pytest.mark.parametrize(
    ("name", "native"), [("tictactoe", "TicTacToe"), ("connect_four", "ConnectFour")]
)
def test_a_run_on_our_game_is_the_run_on_pettingzoos(tmp_path, name, native):
    env, same = f'PettingZoo(id: "classic/{name}-v3")', [SELF_PLAY, "evaluation.num_envs=1"]
    train(tmp_path, env, *same, "evaluation.episodes=8")
    train(tmp_path, env, *same, "evaluation.episodes=8", f"env={native}", out="native")
    assert logged(tmp_path / "run") == logged(tmp_path / "native")
    assert weights(tmp_path / "run") == weights(tmp_path / "native")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("exception", "fell off the table"), ("exit", "exit status: 3"), ("hang", "timed out")],
)
def test_a_fault_ends_the_run_unless_it_may_restart(tmp_path, fault, cause):
    env = tiny("KeptDice", f'args: {{"fault": "{fault}"}}')
    same = ["steps=96", "num_envs=2", "agent.batch_size=16", "evaluation.every=Never"]
    same += ["workers=1", "env_timeout=1"] * (fault == "hang")
    _, errors = train(tmp_path, env, *same, status=1, out="failed")
    assert "env 0 failed at its step" in errors and cause in errors
    train(tmp_path, env, *same, "env_restarts=10")
    run = summary(tmp_path / "run")
    assert run["status"] == "finished" and cause in run["inexact"][0]


def test_a_parameter_is_set_beneath_conversions_and_wrappers(tmp_path):
    env = tiny("Relay", 'parallel: false, wrappers: [("ClipRewardV1", {"max_reward": 2})]')
    _, errors = train(tmp_path, env, 'parameters={"pay": 1.5}', 'evaluation.parameters={"pay": 3}')
    tags = logged(tmp_path / "run")
    assert set(tags["episode/team_return"]) == {9} and tags["eval/team_return"] == [12]
    assert "the game has `ClipRewardV1` in it" in errors


def test_seats_whose_spaces_differ_are_refused_until_they_are_padded(tmp_path):
    env = 'PettingZoo(id: "mpe/simple_adversary-v3")'
    _, errors = train(tmp_path, env, status=2)
    assert all(part in errors for part in ("spaces differ", "`adversary_0`", "`agent_0`"))
    assert "`PadObservationsParallelV1`" in errors
    train(tmp_path, env, 'env.wrappers=["PadObservationsParallelV1"]')
    assert "return/adversary_0" in evaluated(tmp_path)["info"]


def recording(folder, env):
    """Its size, and its pictures."""
    train(folder, env, "steps=1")
    thorndike(folder, "eval", "run", "--gif", "game.gif")
    with Image.open(folder / "game.gif") as film:
        return film.size, [it.convert("RGB").tobytes() for it in ImageSequence.Iterator(film)]


def test_a_recording_has_a_picture_for_each_seats_move(tmp_path):
    env = 'PettingZoo(id: "classic/tictactoe-v3", args: {"screen_height": 100})'
    size, pictures = recording(tmp_path, env)
    assert size == (100, 100) and 6 <= len(set(pictures)) == len(pictures) <= 10


def test_a_recording_has_a_picture_for_each_parallel_step(tmp_path):
    size, pictures = recording(tmp_path, SPREAD)
    # The first step changes only velocities.
    assert (size, len(pictures), len(set(pictures))) == ((700, 700), 8, 7)


LOOKALIKES = {
    "plain": "def env(**_):\n    open('called', 'w')",
    "made_up": "import pettingzoo\n__getattr__ = lambda _: lambda **_: open('called', 'w')",
    "other": "import pettingzoo\nclass env:\n    def __init__(self):\n        open('called', 'w')",
}


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ('module: "plain"', "env.module: `plain.env` is neither"),
        ('module: "other"', "env.module: `other.env` is neither"),
        ('module: "made_up"', "has neither `parallel_env` nor `env`"),
        ('module: "venv.__main__"', "is a program"),
        ('entry_point: "game_envs:not_an_env"', "is not a subclass of `pettingzoo.AECEnv`"),
        ('module: "game_envs", wrappers: ["game_envs:not_an_env"]', "env.wrappers.0: .*subclass"),
        ('module: "mpe2.simple_spread_v3"', "did you mean `mpe2.simple_spread_v4`"),
        ('module: "absent"', "finds no module `absent`"),
        ('id: "classic/tictactoe-v9"', "env.id: .*did you mean `classic/tictactoe-v3`"),
        ('id: "classic/tictactoe-v3", parallel: true', "env.parallel: .*only the AEC API"),
        ('entry_point: "game_envs:Relay", parallel: false', "only the parallel API"),
        ('entry_point: "game_envs:Unnamed"', "it needs `possible_agents`"),
        ('module: "game_envs", args: {"flow": 1}', "'flow'"),
        ('module: "game_envs", id: "a"', "env.module: give this or `id`, not both"),
        ('maker: "env"', "a run stores no code"),
        ("mask: true", "it needs `id`, `module` or `entry_point`"),
    ],
)
def test_bad_settings_are_refused_and_nothing_else_is_called(tmp_path, env, cause):
    for name, source in LOOKALIKES.items():
        (tmp_path / f"{name}.py").write_text(source)
    _, errors = train(tmp_path, f"PettingZoo({env})", status=2)
    assert re.search(cause, errors), errors
    assert not (tmp_path / "called").exists() and not (tmp_path / "run").exists()


def test_an_id_of_pettingzoos_is_pointed_out_to_gymnasium(tmp_path):
    assert "name it in `PettingZoo`" in train(tmp_path, 'id: "classic/rps-v2"', status=2)[1]
