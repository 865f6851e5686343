"""Whatever goes wrong in Python is named, and leaves no process behind."""

import sys
import venv
from pathlib import Path

import gymnasium
import pytest
from bridge_runs import is_running, pids, start, summary, train, wait_for


def faulty(fault):
    return f'id: "awkward_envs:Faulty-v0", args: {{"fault": "{fault}"}}'


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exception", 'in exception\n    raise ValueError("the gearbox is on fire")'),
        ("exit", "ended with exit status: 7"),
        ("kill", "ended with signal: 9 (SIGKILL)"),
        ("hang", "timed out"),
        ("shape", "the observation has shape (2,), and its space has (1,)"),
        ("nan", "entry 0 of the observation is NaN"),
        ("reward", "the reward must be one number, but is None"),
        ("flags", "`terminated` must be one number, but is {'first': False"),
        ("old_api", "`step` must return (observation, reward, terminated, truncated, info)"),
    ],
)
def test_a_fault_names_the_env_and_the_step_and_keeps_the_checkpoint(tmp_path, fault, cause):
    timeout = ["env_timeout=1", "workers=1"] if fault == "hang" else []
    _, errors = train(tmp_path, faulty(fault), "checkpoint.every=Steps(32)", *timeout, status=1)
    assert errors.count("env 2 failed at its step 23: ") == 1 and cause in errors
    assert summary(tmp_path / "run")["status"] == "failed"
    assert list((tmp_path / "run" / "checkpoints").iterdir())
    wait_for(lambda: not any(map(is_running, pids(tmp_path))))


def test_a_first_reset_that_hangs_times_out(tmp_path):
    env = 'id: "awkward_envs:HungReset-v0"'
    _, errors = train(tmp_path, env, "env_timeout=0.3", "workers=1", status=1)
    assert "env 0 failed at its step 0: it timed out" in errors


def test_nothing_outlives_a_trainer_that_is_killed(tmp_path):
    trainer = start(tmp_path, faulty("hang"))
    try:
        wait_for((tmp_path / "hung").exists)
        assert sum(map(is_running, pids(tmp_path))) == 3
    finally:
        trainer.kill()
    trainer.communicate(timeout=60)
    wait_for(lambda: not any(map(is_running, pids(tmp_path))))


def test_a_signal_to_the_whole_job_still_gives_a_checkpoint(tmp_path):
    train(tmp_path, faulty("terminate"), status=143)
    assert summary(tmp_path / "run")["status"] == "interrupted"
    assert list((tmp_path / "run" / "checkpoints").iterdir())


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ('id: "CartPol-v1"', ["env.id", sys.executable, "Did you mean: `CartPole`", "pip install"]),
        ('id: "absent:Walk-v0"', ["no module `absent`", f"{sys.executable} -m pip install absent"]),
        ('id: "CartPole-v1", args: {"gravty": 1}', ["env.args", "'gravty'"]),
        ('id: "CartPole-v1", args: {"mode": fast}', ['in quotes, as in "fast"']),
        ('id: "CartPole-v1", wrappers: ["Flatten_Observation"]', ["mean `FlattenObservation`"]),
        ('id: "CartPole-v1", wrappers: ["Autoreset"]', ["env.wrappers.0", "no effect"]),
        ('id: "awkward_envs:Unfit-v0"', ["the observation['path'] is a `Sequence`"]),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, env, expected):
    _, errors = train(tmp_path, env, status=2)
    assert all(part in errors for part in expected), errors
    assert not (tmp_path / "run").exists()


def test_a_missing_interpreter_or_package_is_refused_with_what_to_run(tmp_path):
    def refusal(python):
        return train(tmp_path, 'id: "LunarLander-v3"', python=python, status=2)[1]

    python = tmp_path / "bare python" / "bin" / "python"
    assert f"`{python}` cannot be used: No such file" in refusal(python)
    assert "`false` cannot be used" in refusal("false")
    venv.create(python.parents[1], symlinks=True)
    assert f"'{python}' -m pip install 'gymnasium~=1.0'" in refusal(python)

    (packages,) = python.parents[1].glob("lib/*/site-packages")
    ours = Path(gymnasium.__file__).parents[1]
    for package in ("gymnasium", "numpy", "cloudpickle", "typing_extensions", "farama_notif"):
        for path in ours.glob(f"{package}*"):
            (packages / path.name).symlink_to(path)
    assert f"'{python}' -m pip install 'gymnasium[box2d]'" in refusal(python)
