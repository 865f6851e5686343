"""Sweeps on a real Slurm cluster of two nodes. Run these under `.ci/with-cluster`."""

import json
import os
import re
import shutil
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


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [({}, ["--cpus-per-gpu=1"]), ({"SBATCH_CPUS_PER_GPU": "1"}, [])],
)
def test_cpus_may_be_asked_for_by_the_gpu(monkeypatch, variables, arguments):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    plan("seeds: [1]")
    printed = finish(start("out", "--slurm", "--wait", "--", "--gpus=1", *arguments))
    assert "Finished 1 of 1" in printed
    assert [job["CpusPerTres"] for job in jobs()] == ["gres:gpu:1"]


def test_what_would_hide_a_job_is_refused_before_any_is_queued(monkeypatch):
    plan("seeds: [1]")
    for argument in ["--qui", "-HQ", "-vW", "e.ron"]:
        printed = finish(start("out", "--slurm", "--", argument), status=2)
        assert f"cannot pass {argument} to sbatch" in printed
    monkeypatch.setenv("SBATCH_WAIT", "1")
    assert "cannot pass SBATCH_WAIT" in finish(start("out", "--slurm"), status=2)
    assert not jobs()


def test_the_users_output_and_dependency_hold_for_every_array(monkeypatch):
    monkeypatch.setenv("SBATCH_OUTPUT", "mine-%a.log")
    plan("seeds: [1, 2, 3, 4]")
    printed = finish(start("out", "--slurm", "--jobs=1", "--", "-H", "--dep", "singleton"))
    first, second = re.search(r"queue: (\d+), (\d+)", printed).groups()
    held = {job["ArrayJobId"]: job for job in jobs()}
    slurm("scancel", first, second)
    assert all("/mine-" in job["StdOut"] for job in held.values()) and "Logs:" not in printed
    assert re.match(rf"singleton\S*,afterany:{first}", held[second]["Dependency"])


def wrap(monkeypatch, program, script):
    """Puts a script in front of one of Slurm's programs, which it may call as `$REAL`."""
    path = Path("bin", program)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\nREAL={shutil.which(program)}\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(path.parent.absolute()), prepend=os.pathsep)


def test_jobs_are_found_when_sbatch_fails_after_queueing_them_or_their_record_is_lost(monkeypatch):
    wrap(monkeypatch, "sbatch", '$REAL "$@" >/dev/null; [[ $1 == --version ]]')
    plan("seeds: [1]")
    number = re.search(r"queue: (\d+)", finish(start("o ut", "--slurm", "--", "--hold")))[1]
    record = Path("o ut", ".sweep", "arrays")
    assert record.read_text() == number
    for damage in [lambda: record.write_bytes(bytes(4)), record.unlink]:
        damage()
        for arguments in [["--slurm"], []]:
            assert f"`scancel {number}`" in finish(start("o ut", *arguments), status=2)
    slurm("scancel", number)
    assert len(jobs()) == 1


def test_arrays_are_cut_to_the_least_limit_of_the_clusters_that_may_take_them(monkeypatch):
    """Other clusters need an accounting database, so here scripts stand in for them."""
    limits = "--clusters=big) echo MaxArraySize = 9;; --clusters=small) echo MaxArraySize = 2;;"
    wrap(monkeypatch, "scontrol", f'case $1 in {limits} *) $REAL "$@";; esac')
    wrap(monkeypatch, "squeue", "[[ $1 != --clusters=small || ! -e calls ]] || echo 1")
    submit = 'echo "$*" >>calls; echo "$(wc -l <calls);small"'
    wrap(monkeypatch, "sbatch", f"[[ $1 != --version ]] || exit 0; {submit}")
    plan("seeds: [1, 2, 3]")
    finish(start("out", "--slurm", "--", "-Mbig,small"))
    assert re.findall(r"--array=(\S+)", Path("calls").read_text()) == ["0-1", "0"]
    assert "`scancel --clusters=small 1`" in finish(start("out"), status=2)
