"""Envs with a life of their own: state, parameters, faults, masks and names."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from bridge_runs import (
    HERE,
    TRAIN,
    evaluated,
    logged,
    own,
    resumed,
    start,
    summary,
    thorndike,
    train,
    wait_for,
    weights,
)

LEARNING = ["steps=1500", "agent.optimizer.lr=0.01", "evaluation.episodes=4"]


@pytest.mark.parametrize(
    "env",
    [
        own("KeptCurriculum"),
        own("Hoards"),
        own("BuiltAtRandom"),
        own("Unseeded"),
        own("Reseeds"),
        own("NormalisedInside"),
        own("Cue", 'wrappers: ["NormalizeReward"]'),
        'entry_point: "own_envs:Cue", wrappers: [("own_envs:Bonus", {"amounts": [0, 0.1]})]',
    ],
)
def test_a_seed_gives_one_run_whatever_the_workers_and_the_stops(tmp_path, env):
    resumed(tmp_path, env)
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == []


@pytest.mark.parametrize("how", ["imported", "gauss", "object", "unseeded"])
def test_a_copys_first_draw_in_a_step_is_its_own(tmp_path, how):
    env = own("Draws", f'args: {{"how": "{how}"}}')
    returns = []
    for workers in (0, 2):
        settings = ["steps=64", f"workers={workers}", "evaluation.every=Never"]
        train(tmp_path, env, *settings, out=str(workers))
        returns.append(logged(tmp_path / str(workers))["charts/episodic_return"])
    assert returns[0] == returns[1] and len(set(returns[0])) == 4


def test_state_that_is_not_kept_is_named(tmp_path):
    errors = resumed(tmp_path, own("Curriculum"), stops=[160])
    assert "`Curriculum.played`" in errors and "`state_dict`" in errors
    assert "`Curriculum.played`" in summary(tmp_path / "run")["inexact"][0]


def test_iterators_and_class_attributes_that_are_not_kept_are_named(tmp_path):
    errors = resumed(tmp_path, own("Tallies"), "evaluation.every=Never", stops=[480])
    assert all(f"`Tallies.{name}`" in errors for name in ("steps", "ticket", "queue"))


def test_a_state_dict_that_cannot_be_kept_is_said_to_be_lost(tmp_path):
    resumed(tmp_path, own("Unsavable"), stops=[160])
    assert "it holds a `PosixPath`" in "".join(summary(tmp_path / "run")["inexact"])


def test_parameters_follow_their_schedules_across_a_resume(tmp_path):
    ramp = 'parameters={"level": Linear(start: 0, end: 16, steps: 640)}'
    resumed(tmp_path, own("Counted"), ramp, "wrappers=[ActionRepeat(2), ClipReward(1.5)]")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == []
    # Four envs end an episode each 20 steps, and each began half a level after the last.
    tags = logged(tmp_path / "whole")
    assert tags["episode/level"] == [6, 14] and tags["eval/level"] == [16]
    for name, cause in [("levle", "neither the env nor a wrapper"), ("note", "is not a number")]:
        errors = train(tmp_path, own("Counted"), f'parameters={{"{name}": 1}}', out=name, status=2)
        assert f"parameters.{name}: " in errors[1] and cause in errors[1]


def test_an_env_that_raises_is_made_anew_alike_on_any_workers(tmp_path):
    flaky = [own("Flaky"), "steps=4000", "checkpoint.every=Steps(32)"]
    _, errors = train(tmp_path, *flaky, status=1)
    assert "the physics blew up" in errors and "`env_restarts`" in errors
    out, _ = train(tmp_path, *flaky, "env_restarts=20")
    run = summary(tmp_path / "run")
    assert run["status"] == "finished" and 1 < run["env_restarts"] == len(run["inexact"])
    assert f"restarted {run['env_restarts']} times" in out and "blew up" in run["inexact"][0]
    assert set(logged(tmp_path / "run")["charts/episodic_length"]) == {10}

    train(tmp_path, *flaky[:2], "env_restarts=20", "workers=3", out="whole")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    _, errors = train(tmp_path, *flaky[:2], "env_restarts=1", out="few", status=1)
    assert "All 1 `env_restarts` have been used" in errors


@pytest.mark.parametrize(("how", "workers"), [("exit", 0), ("exit", 2), ("hang", 2)])
def test_a_crash_or_a_timeout_restarts_its_process_and_counts_once(tmp_path, how, workers):
    settings = [f"workers={workers}", "env_restarts=30", "steps=640", "evaluation.episodes=40"]
    settings += ["env_timeout=1"] * (how == "hang")
    _, errors = train(tmp_path, own("Crashes", f'args: {{"how": "{how}"}}'), *settings)
    run = summary(tmp_path / "run")
    cause = "exit status: 3" if how == "exit" else "timed out"
    assert 1 < run["env_restarts"] == errors.count(cause) == len(run["inexact"])
    assert any("in the evaluation" in reason for reason in run["inexact"])
    assert run["evaluation"]["length_mean"] == 10


@pytest.mark.parametrize("form", [None, "rows", "dict", "nested"])
def test_a_mask_in_parts_is_obeyed_from_the_first_step(tmp_path, form):
    env = own("MaskedAs", f'args: {{"form": "{form}"}}') if form else own("MaskInParts")
    train(tmp_path, env)
    tags = logged(tmp_path / "run")
    assert set(tags["charts/episodic_return"] + tags["eval/return_mean"]) == {0}
    thorndike(tmp_path, "export", "run", "--onnx", "policy.onnx")


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("short", "5 entries, for 6"),
        ("columns", "rows of [2, 2, 2]"),
        ("unordered", "parts of the"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_is_refused(tmp_path, form, cause):
    _, errors = train(tmp_path, own("MaskedAs", f'args: {{"form": "{form}"}}'), status=2)
    assert "env.mask: " in errors and cause in errors


def test_what_looks_like_a_mask_is_not_passed_over_in_silence(tmp_path):
    assert '`info["action_masks"]` looks like' in train(tmp_path, own("Misnamed"))[1]
    flattened = own("MaskInParts", 'wrappers: ["FlattenObservation"]')
    assert "a wrapper takes out of the observation" in train(tmp_path, flattened, out="flat")[1]
    assert train(tmp_path, own("Misnamed", "mask: false"), out="off")[1] == ""


@pytest.mark.parametrize(
    ("env", "network"),
    [
        (own("Board", "channels: First"), "Conv(channels: 2, kernel: 3), Tanh"),
        (own("Board", 'args: {"dtype": "int8", "shape": (6, 7)}'), "Conv(channels: 2, kernel: 3)"),
        (own("TwoCameras"), "Conv(channels: 2, kernel: 3), Tanh, Linear(8), Tanh"),
        (own("Window"), "Conv1d(channels: 2, kernel: 5), Tanh"),
        (own("NothingAtTheEnd"), "Linear(8), Tanh"),
    ],
)
def test_observations_are_learned_from_as_they_come(tmp_path, env, network):
    _, errors = train(
        tmp_path, env, *LEARNING, "agent.optimizer.lr=0.004", f"agent.network=[{network}]"
    )
    assert summary(tmp_path / "run")["return_mean"] == 10 and errors == ""
    thorndike(tmp_path, "export", "run", "--onnx", "policy.onnx")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_channels_are_where_the_file_says_and_a_doubtful_guess_warns(tmp_path, dtype):
    def checked(shape, *settings):
        env = own("Board", f'args: {{"shape": {shape}, "dtype": "{dtype}"}}')
        start(tmp_path, env, "steps=0").communicate()
        sets = ["agent.network=[MaxPool(kernel: 1)]", *settings]
        return thorndike(tmp_path, "check", "test.ron", *(f"--set={it}" for it in sets))

    for shape, channels in [((12, 8, 8), "First"), ((8, 8, 12), "Last")]:
        out, errors = checked(shape, f"env.channels={channels}")
        assert "[12, 8, 8]" in out.partition("MaxPool  ")[2] and errors == ""
        assert "say `channels: First` or `channels: Last`" in checked(shape)[1]
    out, errors = checked((8, 8, 3))
    assert "[3, 8, 8]" in out.partition("MaxPool  ")[2] and errors == ""


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ('entry_point: "own_envs:not_an_env"', "is not a subclass of `gymnasium.Env`"),
        ('entry_point: "own_envs:NotAnEnv"', "is not a subclass of `gymnasium.Env`"),
        ('entry_point: "own_envs:NotAnEnv", vectorized: true', "is not a subclass"),
        (own("Cue", 'wrappers: ["own_envs:not_an_env"]'), "not a subclass of `gymnasium.Wrapper`"),
        (own("Cue", 'wrappers: ["own_envs:NotAnEnv"]'), "not a subclass of `gymnasium.Wrapper`"),
        ('entry_point: "venv.__main__:Env"', "is a program"),
        ('entry_point: "own_envs:Playlst"', "did you mean `Playlist`?"),
        ('entry_point: "Playlist"', "expected a module and a class"),
        ('entry_point: "own_envs:Cue", id: "CartPole-v1"', "give this or `id`, not both"),
        ("args: {}", "it needs `id` or `entry_point`"),
        ('id: "own_envs.py:Cue-v0"', "a module's name is needed, as in `own_envs`"),
        ('entry_point: "envs/mine.py:Walk"', "as in `envs.mine`"),
        (own("Counted", 'index_arg: "rank", args: {"rank": 1}'), "`rank` is in `args` too"),
    ],
)
def test_a_file_names_classes_of_envs_and_nothing_else_is_called(tmp_path, env, cause):
    _, errors = train(tmp_path, env, status=2)
    assert cause in errors and "pip install" not in errors
    assert not (tmp_path / "called").exists()


def test_messages_name_the_true_cause(tmp_path, monkeypatch):
    _, errors = train(tmp_path, 'id: "CartPole-v1", args: {"max_episode_steps": None}')
    assert "-1 removes it" in errors
    _, errors = thorndike(tmp_path, "eval", "run", "--gif", "pole.mp4", status=2)
    assert "call it pole.gif" in errors and not (tmp_path / "pole.mp4").exists()

    # As ale-py is with Gymnasium 1.0.0: it imports, and registers nothing.
    (tmp_path / "ale_py.py").write_text(
        "from unittest.mock import Mock\nALEInterface = LoggerMode = Mock()\n__version__ = '0.12.1'"
    )
    _, errors = train(tmp_path, 'id: "ALE/Pong-v5"', out="pong", status=2)
    assert "ale-py 0.12.1 is installed" in errors and "'gymnasium>=1.1'" in errors

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    _, errors = train(tmp_path, own("Cue"), out="other", status=2, preexec_fn=fill_the_disk)
    assert "exists and has room" in errors
    monkeypatch.setenv("TMPDIR", str(tmp_path / "gone"))
    _, errors = train(tmp_path, own("Cue"), out="other", status=2)
    assert "set TMPDIR" in errors and "interpreter" not in errors


def test_no_state_of_the_terminal_fails_an_env_that_prints(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    closed = {"stdout": writer, "stderr": writer, "quiet": False}
    assert start(tmp_path, own("Talkative"), **closed).wait(60) == 0

    # Ctrl-C ends `tee` too.
    trainer = start(tmp_path, own("Talkative"), "steps=1e9", out="long", stdout=writer)
    try:
        assert [trainer.stderr.readline() for _ in range(50)][-1] == "a new episode\n"
        trainer.stderr.close()
        trainer.send_signal(signal.SIGINT)
        assert trainer.wait(60) == 130 and list((tmp_path / "long" / "checkpoints").iterdir())
    finally:
        trainer.kill()
        os.close(writer)


def test_an_env_that_hangs_is_named_after_a_minute_and_a_later_signal_exits(tmp_path):
    trainer = start(tmp_path, own("Hangs"))
    try:
        wait_for((tmp_path / "hung").exists)
        trainer.terminate()
        assert "env 0 has not returned from its step 1 in 60 s" in trainer.stderr.readline()
        trainer.terminate()
        assert trainer.wait(30) == 143
    finally:
        trainer.kill()


def test_runs_that_the_first_release_stored_keep_their_spaces_and_their_scores(tmp_path):
    start(tmp_path, own("Cue"), "steps=0").communicate()
    for sample in (HERE / "format-1").iterdir():
        run = shutil.copytree(sample, tmp_path / sample.name)
        stored = summary(run)
        assert evaluated(tmp_path, run=run)["return_mean"] == stored["return_mean"]
        for steps in (2, 3):
            more = f"--set=steps={steps * stored['steps']}"
            thorndike(tmp_path, "train", sample / "experiment.ron", "--out", run, "--resume", more)
        (reason,) = summary(run)["inexact"]
        assert "version 0.1.0 wrote the checkpoint" in reason
        assert "num_envs: 16" in (run / "experiment.ron").read_text()


def test_runs_of_format_2_keep_their_scores_and_their_envs_state(tmp_path):
    start(tmp_path, own("Cue"), "steps=0").communicate()
    for name in ("curriculum", "tic-tac-toe"):
        run = shutil.copytree(HERE / "format-2" / name, tmp_path / name)
        assert evaluated(tmp_path, run=run)["return_mean"] == summary(run)["return_mean"]
        more = ["--out", run, "--resume", "--set=steps=96"]
        thorndike(tmp_path, "train", run / "experiment.ron", *more)
        assert summary(run)["steps"] == 96
        assert all("wrote the checkpoint" in reason for reason in summary(run)["inexact"])


def test_the_manuals_example_works_as_written(tmp_path):
    example = HERE.parents[2] / "examples" / "inventory"
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    page = (HERE.parents[3] / "docs" / "own-env.md").read_text()
    blocks = [block.partition("\n") for block in page.split("```")[1::2]]
    sources = "".join(path.read_text() for path in example.iterdir() if path.is_file())
    quoted = [text for language, _, text in blocks if language in ("python", "ron")]
    assert all(" ".join(text.split()) in " ".join(sources.split()) for text in quoted)

    path = os.pathsep.join([*{str(it.parent) for it in (TRAIN, Path(sys.executable))}, os.defpath])
    script = "".join(text for language, _, text in blocks if language == "sh")
    environment = os.environ | {"PATH": path, "THORNDIKE_PYTHON": sys.executable}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)

    tags = logged(tmp_path / "runs" / "shop")
    assert tags["parameters/noise"][0] < tags["parameters/noise"][-1] == 1
    assert tags["eval/success_rate"][-1] > 0.8 and tags["charts/success_rate"][0] < 0.5
    report = json.loads((tmp_path / "test-score.json").read_text())
    assert report["success_rate"] > 0.8 and len(set(report["returns"])) == report["episodes"]
    assert report["return_mean"] not in tags["eval/return_mean"]
