"""Trains each workload with Thorndike and with the fastest peers, in turn, and prints the ratios.

It needs Linux, Python 3.11, GNU time and an otherwise idle machine. The peers are installed from
PyPI into target/peers on first use.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target")
WORKLOADS = json.loads((HERE / "peers" / "workloads.json").read_text())
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Result:
    steps_per_second: float
    final_return: float
    peak_megabytes: float


def measure(
    command: list[str | Path], cores: int, environment: dict[str, str]
) -> tuple[str, float]:
    """Run `command` on that many cores. Return what it printed, and its peak memory."""
    # A child of this process would inherit its peak, so a small program does the measuring.
    with tempfile.NamedTemporaryFile("r") as peak:
        finished = subprocess.run(
            ["time", "--format=%M", f"--output={peak.name}", *command],
            env=os.environ | environment,
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[-cores:]),
            capture_output=True,
            text=True,
        )
        if finished.returncode != 0:
            sys.exit(f"{command} failed:\n{finished.stderr}")
        return finished.stdout, int(peak.read()) * 1024 / 1e6


@dataclass(frozen=True)
class Thorndike:
    name: str
    profile: str
    threads: int

    def prepare(self) -> None:
        command = ["cargo", "build", "--quiet", "--bin", "train", "--profile", self.profile]
        subprocess.run(command, cwd=HERE, check=True)

    def run(self, workload: str, seed: int) -> Result:
        binary = TARGET / ("debug" if self.profile == "dev" else self.profile) / "train"
        with tempfile.TemporaryDirectory() as out:
            options = ["--out", out, "--seed", str(seed), "--set", f"threads={self.threads}"]
            experiment = HERE / "experiments" / f"{workload}.ron"
            _, peak = measure([binary, experiment, *options], self.threads, {})
            summary = json.loads(Path(out, "summary.json").read_text())
        return Result(summary["steps_per_second"], summary["return_mean"], peak)


@dataclass(frozen=True)
class Peer:
    name: str
    script: str
    workloads: list[str]
    environment: dict[str, str] = field(default_factory=dict)

    def prepare(self) -> None:
        venv = TARGET / "peers" / self.name
        requirements = HERE / "peers" / f"requirements-{self.name}.txt"
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = ["-m", "pip", "install", "--quiet", "--requirement", str(requirements)]
        subprocess.run([venv / "bin" / "python", *install], check=True)

    def run(self, workload: str, seed: int) -> Result:
        python = TARGET / "peers" / self.name / "bin" / "python"
        script = HERE / "peers" / self.script
        printed, peak = measure([python, script, workload, f"--seed={seed}"], 1, self.environment)
        report = json.loads(printed.splitlines()[-1])
        return Result(report["steps_per_second"], report["final_return"], peak)


OURS = [
    Thorndike("thorndike", "release", 1),
    Thorndike("thorndike, without --release", "dev", 1),
    Thorndike("thorndike, two threads", "release", 2),
]
PEERS = [
    Peer("rejax", "jax_rejax.py", list(WORKLOADS)),
    Peer(
        "rejax-legacy",
        "jax_rejax.py",
        # XLA aborts on ppo-wide.
        [name for name in WORKLOADS if name != "ppo-wide"],
        {"XLA_FLAGS": "--xla_cpu_use_thunk_runtime=false"},
    ),
    # It has no DQN, and compiles its trainer with g++.
    Peer("rltools", "cpp_rltools.py", [name for name in WORKLOADS if name != "dqn-cartpole"]),
]


def compare(workload: str, rounds: int) -> None:
    """Print a table row for each trainer. Taking turns spreads the machine's moods evenly."""
    peers = [peer for peer in PEERS if workload in peer.workloads]
    trainers: list[Thorndike | Peer] = [*OURS, *peers]
    results: dict[str, list[Result]] = defaultdict(list)
    for trainer in trainers:
        trainer.prepare()
    for seed in range(1, rounds + 1):
        for trainer in trainers:
            results[trainer.name].append(trainer.run(workload, seed))
            print(workload, trainer.name, results[trainer.name][-1], file=sys.stderr)

    speeds = {
        name: statistics.median(run.steps_per_second for run in runs)
        for name, runs in results.items()
    }
    fastest_peer = max(speeds[peer.name] for peer in peers)
    for name, runs in results.items():
        returns = " ".join(f"{run.final_return:.0f}" for run in runs)
        memory = max(run.peak_megabytes for run in runs)
        cells = [workload, name, f"{speeds[name]:,.0f}", f"{speeds[name] / fastest_peer:.2f}"]
        print("|", " | ".join([*cells, f"{memory:.0f}", returns]), "|", flush=True)


def main() -> None:
    available = sorted(path.stem for path in (HERE / "experiments").glob("*.ron"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=available, help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trainer (default: 3)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    print("| Workload | Trainer | Steps/s | To the fastest peer | Peak MB | Returns |")
    print("|---|---|---:|---:|---:|---|")
    for workload in arguments.workload or available:
        compare(workload, arguments.rounds)


if __name__ == "__main__":
    main()
