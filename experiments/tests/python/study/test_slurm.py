"""Sweeps on a real Slurm cluster of two nodes. Run these under `.ci/with-cluster`."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[4]
THORNDIKE = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "thorndike"
# Shell code, sbatch's own symbols, and what begins a formula.
AWKWARD = "=a b'c\"$(touch pwned)%j<..>"

EXPERIMENT = """Experiment(
    env: CartPole,
    steps: 300,
    agent: Dqn(
        network: [Linear(32), Tanh],
        learning_starts: 100,
        target: Copy(every: 50),
        loss: Mse,
        max_grad_norm: None,
    ),
    evaluation: (every: AtEnd, episodes: 2),
)"""


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.02)
    return result


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    """Keeps these tests off any cluster but the throwaway one."""
    assert os.environ.get("IN_CLUSTER_NAMESPACE"), "run this under .ci/with-cluster"
    monkeypatch.chdir(tmp_path)
    Path("e.ron").write_text(EXPERIMENT)


def plan(fields):
    Path("s.ron").write_text(f'Sweep(experiment: "e.ron", {fields})')


def start(out, *arguments):
    command = [THORNDIKE, "sweep", "s.ron", f"--out={out}", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process, status=0):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == status, printed
    return printed


def weights(out):
    return {path.parent.name: path.read_bytes() for path in Path(out).glob("*/policy.safetensors")}


def jobs():
    """What the controller knows of each job that this test submitted."""
    lines = slurm("scontrol", "--oneliner", "show", "jobs").splitlines()
    known = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
    return [job for job in known if job.get("WorkDir") == str(Path.cwd())]


def test_a_sweep_with_a_requeued_job_gives_the_weights_of_a_local_one():
    plan('seeds: [1, 2], grid: {"steps": [150000, 300]}')
    sweep = start(AWKWARD, "--slurm", "--wait", "--", "--comment=passed-on")
    run = Path(AWKWARD, "steps=150000,seed=1")
    table = run / "metrics.csv"
    wait_until(lambda: table.exists() and table.stat().st_size > 5000)
    first = min(int(job["ArrayJobId"]) for job in jobs())
    slurm("scontrol", "requeue", f"{first}_0")

    wait_until((run / "summary.json").exists)
    stopped = json.loads((run / "summary.json").read_text())
    assert stopped["status"] == "interrupted"
    assert 0 < stopped["steps"] < 150000
    assert any((run / "checkpoints").iterdir())
    printed = finish(sweep)
    assert "Finished 4 of 4 runs" in printed

    finish(start("local"))
    assert len(weights("local")) == 4
    assert weights(AWKWARD) == weights("local")
    log = Path(AWKWARD, ".sweep", "logs", f"{first}_0.log").read_text()
    assert log.count("Training steps=150000,seed=1") == 2
    assert f"Resuming from step {stopped['steps']:,}\n" in log

    # Four runs are over this cluster's MaxArraySize.
    ran = jobs()
    assert len({job["ArrayJobId"] for job in ran}) == 2
    assert {job["NodeList"] for job in ran} == {"node1", "node2"}
    assert sorted(job["Restarts"] for job in ran) == ["0", "0", "0", "1"]
    assert {job["Comment"] for job in ran} == {"passed-on"}
    assert not list(Path().rglob("pwned"))

    assert "(4 earlier)" in finish(start(AWKWARD, "--slurm", "--wait"))
    assert len(jobs()) == 4


def test_queued_runs_are_not_submitted_twice_and_a_failed_one_is_reported():
    rates = '"agent.optimizer.lr": [0.01, 1e30, 0.02, 0.03]'
    plan(f'set: {{"agent.optimizer": Sgd}}, grid: {{{rates}}}')
    out = "back\\slash%A"
    printed = finish(start(out, "--slurm", "--jobs=2", "--", "--hold"))
    first, second = re.search(r"queue: (\d+), (\d+)", printed).groups()
    held = {job["ArrayJobId"]: job for job in jobs()}
    assert held[first]["ArrayTaskThrottle"] == "2"
    assert held[second]["Dependency"].startswith(f"afterany:{first}")

    for arguments in [["--slurm"], []]:
        assert f"`scancel {first} {second}`" in finish(start(out, *arguments), status=2)
    waiting = start(out, "--slurm", "--wait")
    assert any("to go" in line for line in waiting.stdout)
    waiting.send_signal(signal.SIGINT)
    assert "in Slurm's queue" in finish(waiting, status=130)

    waiting = start(out, "--slurm", "--wait")
    assert any("to go" in line for line in waiting.stdout)
    slurm("scancel", second)
    slurm("scontrol", "release", first)
    printed = finish(waiting, status=1)
    assert "Finished 2 of 4 runs; 1 failed, 1 unfinished" in printed
    assert "lr=1e30,seed=0: the run failed" in printed
    assert "lr=0.03,seed=0: its Slurm job (array index 0) ended before it did" in printed
    assert Path(out, ".sweep", "logs", "all.log").read_text().count("Training") == 3

    printed = finish(start(out, "--slurm", "--wait"), status=1)
    assert "Finished 3 of 4 runs (2 earlier); 1 failed" in printed


def test_what_sbatch_refuses_is_passed_on():
    plan("seeds: [1]")
    printed = finish(start("out", "--slurm", "--", "--partition=none"), status=2)
    assert "invalid partition specified: none" in printed
    assert not jobs()
