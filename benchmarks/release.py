"""Measures this tree's speed as a multiple of release 0.1's, with the two taking turns.

It builds both, unless it is given their `train` programs. It needs Linux, GNU time, two otherwise
idle cores, and for Pong a Python with `gymnasium[atari]` and `opencv-python-headless`. Without the
builds it takes about three minutes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import HERE, TARGET, measure

RELEASE = "2aec400"


@dataclass(frozen=True)
class Workload:
    name: str
    experiment: str
    settings: list[str]
    cores: int
    # Whether only the updates are timed, or the whole training loop.
    updates_only: bool


# One rollout, and its 16 updates. The frames are the game's own, since the time of a convolution's
# gradient depends on how many of its ReLUs are active. The first update also touches new memory.
PONG = ["steps=1024"]
SAC = ["agent.network=[Linear(256), Relu, Linear(256), Relu]", "agent.batch_size=256", "steps=400"]
# Evaluations and checkpoints are not timed, so they are kept short.
BRIEF = ["evaluation=(every: AtEnd, episodes: 1, max_episode_steps: 1)", "checkpoint.every=AtEnd"]
WORKLOADS = [
    Workload("pong", "experiments/zoo/ppo-pong.ron", PONG, 1, True),
    Workload("pong", "experiments/zoo/ppo-pong.ron", PONG, 2, True),
    Workload("ppo-memory", "experiments/ppo-memory.ron", [], 2, False),
    Workload("sac-256", "benchmarks/experiments/sac-pendulum.ron", SAC, 1, True),
    Workload("sac-256", "benchmarks/experiments/sac-pendulum.ron", SAC, 2, True),
]


def build(tree: Path, target: Path) -> Path:
    """The `train` program of a source tree."""
    command = ["cargo", "build", "--quiet", "--locked", "--release", "--bin", "train"]
    subprocess.run([*command, "--target-dir", str(target)], cwd=tree, check=True)
    return target / "release" / "train"


def build_release() -> Path:
    tree = TARGET / f"release-{RELEASE}"
    if not (tree / "Cargo.toml").exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parent, capture_output=True)
        if archive.returncode != 0:
            sys.exit(f"this clone lacks commit {RELEASE}: fetch its history, or pass --released")
        tree.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=tree, check=True)
    return build(tree, tree / "target")


def milliseconds(program: Path, workload: Workload, seed: int) -> float:
    """For each update of one run."""
    settings = [f"--set={each}" for each in [*workload.settings, *BRIEF, f"seed={seed}"]]
    python = {"THORNDIKE_PYTHON": os.environ.get("THORNDIKE_PYTHON", sys.executable)}
    with tempfile.TemporaryDirectory() as out:
        command: list[str | Path] = [program, HERE.parent / workload.experiment, "--out", out]
        measure([*command, "--quiet", *settings], workload.cores, python)
        summary = json.loads(Path(out, "summary.json").read_text())
    updating, training = summary["phase_seconds"]["updating"], summary["train_seconds"]
    return float(1e3 * (updating if workload.updates_only else training) / summary["updates"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", type=Path, help="this tree's `train`")
    parser.add_argument("--released", type=Path, help=f"the `train` of commit {RELEASE}")
    parser.add_argument("--rounds", type=int, default=5, help="whose median is taken")
    parser.add_argument("--only", choices=sorted({each.name for each in WORKLOADS}))
    parser.add_argument("--cores", type=int, choices=[1, 2], help="only the rows with this many")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("it needs at least 1 round")
    for program in filter(None, [options.ours, options.released]):
        if not os.access(program, os.X_OK):
            parser.error(f"{program} is not a program")
    ours = (options.ours or build(HERE.parent, TARGET)).resolve()
    released = (options.released or build_release()).resolve()

    print("| Workload | Cores | Released, ms an update | Now | Speed-up | Its range |")
    print("|---|--:|--:|--:|--:|--:|")
    for workload in WORKLOADS:
        if options.only not in (None, workload.name) or options.cores not in (None, workload.cores):
            continue
        times: tuple[list[float], list[float]] = ([], [])
        for seed in range(options.rounds):
            # Each goes first in every other round.
            for side in (seed % 2, 1 - seed % 2):
                times[side].append(milliseconds((released, ours)[side], workload, seed))
        ratios = [before / now for before, now in zip(*times, strict=True)]
        cells = [workload.name, str(workload.cores)]
        cells += [f"{statistics.median(side):.3g}" for side in times]
        cells += [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
