"""What the benchmarks share: building our binaries, installing peers, and measuring a process."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target")
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Process:
    printed: str
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Result:
    steps_per_second: float
    final_return: float | None
    startup_seconds: float
    megabytes: float


def measure(
    command: Sequence[str | Path], cores: int, environment: dict[str, str] | None = None
) -> Process:
    """Run `command` on that many cores."""
    if cores > len(CORES):
        sys.exit(f"this benchmark needs {cores} cores")
    allowed = ",".join(map(str, CORES[-cores:]))
    # A child of this process would inherit its peak memory, so a small program does the measuring.
    with tempfile.NamedTemporaryFile("r") as peak:
        watched = ["time", "--format=%M", f"--output={peak.name}", *command]
        began = time.perf_counter()
        finished = subprocess.run(
            ["taskset", "--cpu-list", allowed, *watched],
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - began
        if finished.returncode != 0:
            sys.exit(f"{command} failed:\n{finished.stderr}")
        return Process(finished.stdout, seconds, int(peak.read()) * 1024 / 1e6)


@functools.cache
def binary(profile: str = "dev") -> Path:
    """The `thorndike` command, up to date."""
    command = ["cargo", "build", "--quiet", "--bin", "thorndike", "--profile", profile]
    subprocess.run(command, cwd=HERE, check=True)
    return TARGET / ("debug" if profile == "dev" else profile) / "thorndike"


@functools.cache
def peer_python(name: str) -> Path:
    """The interpreter of a virtual environment with `peers/requirements-NAME.txt`."""
    python = TARGET / "peers" / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    requirements = HERE / "peers" / f"requirements-{name}.txt"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
    return python


def train(
    experiment: str | Path, settings: Sequence[str], cores: int, profile: str = "dev"
) -> tuple[Process, dict[str, Any]]:
    """One run of ours, and its summary."""
    command: list[str | Path] = [binary(profile), "train", experiment]
    with tempfile.TemporaryDirectory(dir=TARGET) as out:
        process = measure([*command, "--out", out, *(f"--set={each}" for each in settings)], cores)
        return process, json.loads(Path(out, "summary.json").read_text())


@dataclass(frozen=True)
class Thorndike:
    """Our trainer with its default settings, which give it a thread for each core."""

    name: str
    profile: str
    cores: int

    def run(self, workload: str, seed: int) -> Result:
        experiment = HERE / "experiments" / f"{workload}.ron"
        process, summary = train(experiment, [f"seed={seed}"], self.cores, self.profile)
        # All that the process does outside its loop, so its exit is counted as start-up too.
        inside = sum(summary[f"{part}_seconds"] for part in ("train", "evaluation", "checkpoint"))
        speed, final_return = summary["steps_per_second"], summary["return_mean"]
        return Result(speed, final_return, process.seconds - inside, process.megabytes)
