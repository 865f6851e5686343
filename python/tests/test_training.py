"""`train` and `Run`, against the command line."""

import json
import threading
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
import thorndike as td
from small_envs import EVALUATION, PPO, PPO_IN_RON, Walk, train, weights


def write_experiment(env):
    Path("e.ron").write_text(
        f"(env: {env}, agent: {PPO_IN_RON}, steps: 256, num_envs: 4, seed: 3,"
        " evaluation: (every: Steps(128), episodes: 2))"
    )


@pytest.mark.parametrize(
    ("in_ron", "forms"),
    [
        ("CartPole", [td.envs.CartPole(), td.envs.CartPole]),
        ('Gymnasium(id: "CartPole-v1")', ["CartPole-v1", lambda: gym.make("CartPole-v1")]),
        ('Gymnasium(entry_point: "small_envs:Walk")', [Walk, lambda: Walk()]),
    ],
)
def test_every_form_of_an_env_gives_the_weights_of_the_command_line(command, in_ron, forms):
    write_experiment(in_ron)
    command("train", "e.ron", "--out", "cli")
    expected = Path("cli/policy.safetensors").read_bytes()
    score = json.loads(Path("cli/summary.json").read_text())["evaluation"]
    for workers, env in ((0, forms[0]), (0, forms[1]), (2, forms[1])):
        run = train(env, num_envs=4, seed=3, workers=workers)
        assert (weights(run), run.evaluation) == (expected, score)
    assert weights(td.train("e.ron", quiet=True)) == expected


def test_keywords_change_only_their_own_settings_of_a_file():
    write_experiment("CartPole")
    run = td.train(Path("e.ron"), steps=384, seed=5, evaluation={"episodes": 3}, quiet=True)
    same = train(
        td.envs.CartPole(), steps=384, num_envs=4, seed=5, evaluation=EVALUATION | {"episodes": 3}
    )
    assert (run.folder / "experiment.ron").read_text() == (
        same.folder / "experiment.ron"
    ).read_text()


def test_it_learns():
    agent = td.Ppo(
        optimizer=td.Adam(lr=td.Ramp(start=2e-3, end=0.0)), rollout_steps=64, batch_size=256
    )
    evaluation = {"every": td.AtEnd(), "episodes": 5}
    run = train(lambda: gym.make("CartPole-v1"), agent, 30_000, num_envs=8, evaluation=evaluation)
    assert run.summary["return_mean"] > 200


@pytest.mark.parametrize("workers", [0, 2])
def test_a_closed_run_resumes_exactly(workers):
    settings = {"num_envs": 2, "evaluation": EVALUATION, "quiet": True, "out": "run"}
    with td.Run(lambda: Walk(), PPO, 512, **settings) as run:
        assert (run.steps, run.evaluation, run.summary["status"]) == (0, {}, "running")
        assert run.learn(100).steps == 128
        assert run.learn(1).steps == 192
    assert run.summary["status"] == "interrupted"
    with pytest.raises(td.RunError, match="resume=True"):
        run.learn(1)
    resumed = td.train(lambda: Walk(), PPO, 512, resume=True, workers=workers, **settings)
    assert resumed.summary["inexact"] == []
    assert weights(resumed) == weights(train(lambda: Walk(), steps=512, num_envs=2))
    assert td.train(lambda: Walk(), PPO, 512, resume=True, **settings).steps == 512


def test_a_run_that_has_taken_its_steps_stays_open_until_it_is_closed():
    with td.Run(Walk, PPO, 64, evaluation=EVALUATION, quiet=True) as run:
        run.learn(64).log("mine", 1)
    assert run.summary == json.loads((run.folder / "summary.json").read_text())
    assert (run.summary["status"], run.learn(10).steps) == ("finished", 64)


def test_a_branch_goes_on_from_another_run():
    first = train(Walk, steps=128)
    assert weights(train(Walk, branch_from=first.folder)) == weights(train(Walk))


def test_the_callback_follows_each_evaluation_and_can_stop_the_run():
    seen = []

    def callback(run):
        seen.append((run.steps, run.evaluation["level"]))
        run.log("mine/steps", run.steps)
        run.set_parameter("level", len(seen))
        assert run.parameter("level") == len(seen)
        assert run.metrics()["tag"][-1] == "mine/steps"
        return None if len(seen) == 1 else len(seen) < 3

    run = train(lambda: Walk(), steps=10_000, callback=callback)
    assert seen == [(128, 0), (256, 1), (384, 2)]
    assert (run.summary["status"], run.summary["stopped_by"], run.steps) == (
        "finished",
        "caller",
        384,
    )
    frame = pd.DataFrame(run.metrics())
    assert frame[frame.tag == "mine/steps"].value.tolist() == [128, 256, 384]


def test_an_exception_in_the_callback_leaves_a_checkpoint():
    with pytest.raises(ZeroDivisionError):
        train(Walk, out="run", callback=lambda run: 1 / 0)
    assert weights(train(Walk, out="run", resume=True)) == weights(train(Walk))


def test_a_run_that_is_dropped_or_left_open_is_closed(script):
    script("""
        import thorndike as td
        from small_envs import PPO, Walk
        td.Run(Walk, PPO, 1000, out="dropped").learn(32)
        td.Run(Walk, PPO, 1000, out="dropped", resume=True).learn(32)
        run = td.Run(Walk, PPO, 1000, out="left", workers=1).learn(64)
    """)
    for folder in ("dropped", "left"):
        summary = json.loads(Path(folder, "summary.json").read_text())
        assert (summary["status"], summary["steps"]) == ("interrupted", 64)


def test_another_thread_may_read_a_run_but_not_advance_it():
    found = []

    def use():
        with pytest.raises(td.RunError, match="thread"):
            run.learn(1)
        found.append(run.steps)

    with td.Run(Walk, PPO, 64, quiet=True) as run:
        run.learn(1)
        (thread := threading.Thread(target=use)).start()
        thread.join()
    assert found == [32]


def test_the_commands_take_the_folder_of_a_python_run(command):
    run = train(lambda: Walk(), out="runs/mine")
    assert 'maker: "env"' in (run.folder / "experiment.ron").read_text()
    command("export", "runs/mine", "--onnx", "policy.onnx")
    run.policy.export_onnx("same.onnx")
    assert Path("policy.onnx").read_bytes() == Path("same.onnx").read_bytes()
    assert f"{run.evaluation['return_mean']:.1f}" in command("compare", "runs/mine")
    assert "stores no code" in command("eval", "runs/mine", status=2)
    named = 'env=Gymnasium(entry_point: "small_envs:Walk")'
    for arguments in (["runs/mine", "--set", named], [train(Walk).folder]):
        scores = json.loads(command("eval", *arguments, "--json"))
        assert scores["return_mean"] == run.evaluation["return_mean"]
    with pytest.raises(td.SettingError, match="give the env again"):
        td.train("runs/mine/experiment.ron")


def test_the_command_runs_a_sweep_of_itself(command):
    write_experiment("CartPole")
    Path("sweep.ron").write_text('Sweep(experiment: "e.ron", seeds: [1, 2])')
    command("sweep", "sweep.ron", "--out", "sweep")
    assert len(list(Path("sweep").rglob("policy.safetensors"))) == 2
    assert td.__version__ in command("--version")


@pytest.mark.parametrize(
    "env", ["CartPole-v1", lambda: gym.make("CartPole-v1"), td.envs.CartPole()]
)
def test_a_run_records_its_policy(env):
    assert train(env, steps=32).record_gif("a.gif").read_bytes().startswith(b"GIF89a")
