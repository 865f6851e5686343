"""Runs of the real `train` binary on Python envs."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[3]
TRAIN = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "train"
EXPERIMENT = """(
    env: {env},
    steps: 256,
    num_envs: 4,
    workers: 0,
    threads: 1,
    agent: Ppo(network: [Linear(8), Tanh], rollout_steps: 8, batch_size: 32, epochs: 1),
    evaluation: (every: AtEnd, episodes: 1, max_episode_steps: 20),
)"""


def start(folder, env, *settings, out="run", python=sys.executable, quiet=True, **streams):
    """Starts or resumes a run, in a working folder that has the test envs.

    `env` is what goes inside `Gymnasium(..)`, or a whole `PettingZoo(..)`.
    """
    env = env if env.startswith("PettingZoo(") else f"Gymnasium({env})"
    names = ("awkward", "game", "goal", "own", "vector")
    for module in (HERE / f"{name}_envs.py" for name in names):
        shutil.copy(module, folder)
    (folder / "test.ron").write_text(EXPERIMENT.format(env=env))
    sets = [word for setting in settings for word in ("--set", setting)]
    return subprocess.Popen(
        [TRAIN, "test.ron", "--out", out, *["--quiet"] * quiet, "--resume", *sets],
        cwd=folder,
        env=os.environ | {"THORNDIKE_PYTHON": str(python)},
        text=True,
        errors="replace",
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )


def train(folder, env, *settings, status=0, **options):
    """Gives stdout and stderr, once nothing holds them open."""
    process = start(folder, env, *settings, **options)
    try:
        out, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == status, errors[-3000:]
    return out, errors


def resumed(folder, env, *settings, stops=(160, 416), steps=640):
    """An unbroken run, and one that is stopped and resumed on other workers. Gives its warnings."""
    train(folder, env, *settings, f"steps={steps}", out="whole")
    parts = enumerate([*stops, steps])
    return "".join(train(folder, env, *settings, f"steps={n}", f"workers={w}")[1] for w, n in parts)


def thorndike(folder, *arguments, status=0):
    """Any other command, in a folder that `start` has prepared. Gives stdout and stderr."""
    finished = subprocess.run(
        [TRAIN.with_name("thorndike"), *arguments],
        cwd=folder,
        env=os.environ | {"THORNDIKE_PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == status, finished.stderr[-3000:]
    return finished.stdout, finished.stderr


def evaluated(folder, *arguments, run="run"):
    return json.loads(thorndike(folder, "eval", run, "--json", *arguments)[0])


def own(name, more=""):
    return f'id: "own_envs:{name}-v0", {more}'


def summary(run):
    return json.loads((run / "summary.json").read_text())


def weights(run):
    return (run / "policy.safetensors").read_bytes()


def logged(run):
    """Each tag's values, but for timings."""
    tags = {}
    with (run / "metrics.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            if row["tag"] != "charts/SPS" and not row["tag"].startswith("time/"):
                tags.setdefault(row["tag"], []).append(float(row["value"]))
    return tags


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pids(folder):
    return set((folder / "pids.txt").read_text().split())


def is_running(pid):
    try:
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
