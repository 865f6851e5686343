"""The Python package's wheel, in a virtual environment of a Windows Python under Wine."""

import signal
import sys

import pytest
from builds import COMMANDS, CROSS, ROOT, WINDOWS_PYTHON, finish, results, start, summary, wait_for

EXPERIMENT = """(env: Gymnasium(entry_point: "windows_envs:Walk"), steps: 256, num_envs: 4,
    agent: Ppo(network: [Linear(8), Tanh], rollout_steps: 8, batch_size: 32, epochs: 1),
    evaluation: (episodes: 1))"""


@pytest.fixture(scope="module")
def scripts(wine, tmp_path_factory):
    """The folder of its `python.exe` and `thorndike.exe`."""
    folder = tmp_path_factory.mktemp("package")
    finish(start(["wine", WINDOWS_PYTHON, "-m", "venv", "--system-site-packages", "venv"], folder))
    (wheel,) = CROSS.glob("wheels/*-win_amd64.whl")
    install = ["-m", "pip", "install", "--no-index", f"Z:{wheel}"]
    finish(start(["wine", "venv/Scripts/python.exe", *install], folder))
    return folder / "venv/Scripts"


@pytest.fixture
def folder(envs_folder):
    (envs_folder / "e.ron").write_text(EXPERIMENT)
    return envs_folder


def on_linux(folder, *arguments):
    finish(start([*COMMANDS["native"], *arguments], folder, THORNDIKE_PYTHON=sys.executable))


def test_it_trains_resumes_and_predicts_with_nothing_else_installed(scripts, folder):
    finish(start(["wine", scripts / "python.exe", f"Z:{ROOT}/python/tests/installed.py"], folder))


def test_its_command_runs_a_sweep_to_the_bits_of_linux(scripts, folder):
    (folder / "s.ron").write_text('Sweep(experiment: "e.ron", seeds: [1, 2])')
    finish(start(["wine", scripts / "thorndike.exe", "sweep", "s.ron", "--out", "there"], folder))
    on_linux(folder, "sweep", "s.ron", "--out", "here")
    here = sorted(folder.glob("here/*=*"))
    assert len(here) == 2
    assert all(results(run) == results(folder / "there" / run.name) for run in here)


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_is_raised_after_a_checkpoint_that_linux_continues(scripts, folder, workers):
    code = f"""if True:
        import sys, thorndike as td
        try:
            td.train("e.ron", steps=10**9, workers={workers}, out="run", quiet=True,
                     checkpoint=dict(every=td.Steps(64)))
        except KeyboardInterrupt:
            sys.exit(7)
    """
    # The environment's own `python.exe` only starts this one, and Wine signals a single process.
    packages = f"Z:{scripts.parent}/Lib/site-packages"
    trainer = start(["wine", WINDOWS_PYTHON, "-c", code], folder, PYTHONPATH=packages)
    wait_for(lambda: any(folder.glob("run/checkpoints/*.safetensors")))
    trainer.send_signal(signal.SIGINT)
    finish(trainer, status=7)
    stopped = summary(folder / "run")
    assert stopped["status"] == "interrupted"

    steps = f"--set=steps={stopped['steps'] + 64}"
    on_linux(folder, "train", "e.ron", steps, "--out", "branch", "--from", "run")
    on_linux(folder, "train", "e.ron", steps, "--out", "unbroken")
    assert results(folder / "branch")[0] == results(folder / "unbroken")[0]
