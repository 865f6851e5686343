"""Envs that catch careless trainers."""

import ast
import subprocess
import sys

import onnxruntime
from bridge_runs import TRAIN, logged, pids, summary, train, weights


def test_a_sloppy_env_is_learned_and_its_prints_stay_out_of_the_results(tmp_path):
    settings = ["steps=2000", "agent.optimizer.lr=0.02", "evaluation.episodes=16"]
    out, errors = train(tmp_path, 'id: "awkward_envs:Sloppy-v0"', *settings)
    assert "noise" in errors and "noise" not in out
    assert summary(tmp_path / "run")["return_mean"] == 4
    tags = logged(tmp_path / "run")
    assert (
        tags["env/count"][0] == 4 and tags["env/deep/er"][0] == 2.5 and tags["env/deep/7"][0] == 1
    )
    assert not {"nan", "huge", "infinite", "text", "array"} & {tag.split("/")[-1] for tag in tags}


def test_every_fixed_size_space_is_observed_and_acted_in_repeatably(tmp_path):
    env = 'id: "awkward_envs:EverySpace-v0"'
    train(tmp_path, env, "steps=128", out="whole")
    train(tmp_path, env, "steps=64")
    train(tmp_path, env, "steps=128")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


def test_masks_are_obeyed_unless_they_are_turned_off(tmp_path):
    for by in ("info", "method", "observation"):
        env = f'id: "awkward_envs:Masked-v0", args: {{"by": "{by}"}}'
        train(tmp_path, env, out=by)
    assert "illegal" in train(tmp_path, env, "env.mask=false", out="off", status=1)[1]

    command = [TRAIN.with_name("thorndike"), "export", "observation", "--onnx", "p.onnx"]
    subprocess.run(command, cwd=tmp_path, check=True)
    inputs = onnxruntime.InferenceSession(tmp_path / "p.onnx").get_inputs()
    names = ["observation.action_mask", "observation.count", "action_mask"]
    assert [port.name for port in inputs] == names


def test_a_last_state_needs_no_mask_and_a_mask_holds_only_flags(tmp_path):
    env = 'id: "awkward_envs:Tape-v0", args: {"mask": %s}'
    train(tmp_path, env % "[1, 0]")
    _, errors = train(tmp_path, env % "[0.0, -inf]", out="additive", status=1)
    assert "must have 1 for a legal choice and 0 for any other" in errors


def test_any_generator_gives_the_same_run_on_any_workers_and_after_a_resume(tmp_path):
    env = 'id: "awkward_envs:Dice-v0"'
    train(tmp_path, env, "steps=320", out="whole")
    # The stop is between two episodes, where a replay can notice nothing.
    train(tmp_path, env, "steps=160", "workers=2")
    train(tmp_path, env, "steps=320")
    whole, parts = (logged(tmp_path / run)["charts/episodic_return"] for run in ("whole", "run"))
    assert whole == parts and len(set(whole)) == 64
    assert summary(tmp_path / "run")["return_mean"] == summary(tmp_path / "whole")["return_mean"]


def test_statistics_that_an_env_keeps_to_itself_are_warned_of(tmp_path):
    _, errors = train(tmp_path, 'id: "awkward_envs:Normalized-v0"', "steps=32")
    assert "the env has `NormalizeObservation` in it" in errors


def test_a_mask_that_reset_lacks_is_not_silently_ignored(tmp_path):
    _, errors = train(tmp_path, 'id: "awkward_envs:Masked-v0", args: {"by": "step"}', status=1)
    assert "not from its first `reset`" in errors


def test_arguments_cross_as_data_and_survive_the_resolved_file(tmp_path):
    text = "__import__('os').system('touch pwned') $(touch pwned) é"
    written = f'''{{"a": 1, "b": 1.0, "c": None, "d": true, "e": "{text}", "f": [1, [-2.5e-9]],
        "g": (2, 3), "h": {{4: {{}}, "k": []}}}}'''
    expected = dict(
        a=1, b=1.0, c=None, d=True, e=text, f=[1, [-2.5e-9]], g=(2, 3), h={4: {}, "k": []}
    )
    env = f'id: "awkward_envs:Arguments-v0", args: {written}'
    train(tmp_path, env)
    assert repr(ast.literal_eval((tmp_path / "args.txt").read_text())) == repr(expected)
    assert not (tmp_path / "pwned").exists()
    # A longer run is refused if the resolved file reads back as other settings.
    train(tmp_path, env, "steps=288")


def test_a_replay_that_disagrees_starts_new_episodes_and_is_recorded(tmp_path):
    env, limit = 'id: "awkward_envs:Unrepeatable-v0"', "wrappers=[TimeLimit(100)]"
    train(tmp_path, env, limit)
    _, errors = train(tmp_path, env, limit, "steps=512")
    assert errors.count("went differently when it was replayed") == 1
    assert "went differently" in summary(tmp_path / "run")["inexact"][0]
    assert "charts/episodic_length" not in logged(tmp_path / "run"), "64 + 64 steps were joined"


def test_spare_envs_and_evaluations_reuse_processes(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('the working folder shadowed a module')")
    env = 'id: "awkward_envs:Faulty-v0", args: {"fault": "nothing"}'
    train(tmp_path, env, "workers=2", "evaluation=(every: Steps(32), episodes: 4)")
    # One for each worker, and one for evaluation's single copy.
    assert len(pids(tmp_path)) == 3


def test_a_sweep_keeps_no_process_of_a_run_that_is_over(tmp_path, monkeypatch):
    train(tmp_path, 'id: "awkward_envs:Crowded-v0"', "steps=32")
    monkeypatch.setenv("THORNDIKE_PYTHON", sys.executable)
    (tmp_path / "s.ron").write_text('(experiment: "test.ron", grid: {"steps": [32, 64]})')
    command = [TRAIN.with_name("thorndike"), "sweep", "s.ron", "--out", "out", "--jobs", "1"]
    subprocess.run(command, cwd=tmp_path, check=True)
    # One for training, and one for evaluation.
    assert max(map(int, (tmp_path / "crowds.txt").read_text().split())) == 2
