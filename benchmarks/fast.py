"""Trains the `fast-*` experiments, and rewrites their rows and plots in docs/scores.md.

Run it on an otherwise idle machine, with an interpreter that has `gymnasium[mujoco]` and `minatar`.
The exit status is 1 if a mark or a budget is missed.
"""

import argparse
import json
import os
import queue
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from measuring import CORES, HERE, TARGET, binary, measure, peer_python

DOCS = HERE.parent / "docs"
PEERS = ["stable-baselines3", "sbx"]
EPISODES = 50


@dataclass(frozen=True)
class Entry:
    name: str
    mark: float
    # SAC's score after a million steps of the v4 env.
    published: str
    # Each retuning takes seeds that no earlier run has used.
    seeds: range
    # The budget is Stable-Baselines3's time for a million steps of this env, over the divisor.
    peer_env: str
    divisor: int


# The longest are first, so that runs on single cores end at about the same time.
FAST = [
    Entry("fast-ant", 5500, "5,732", range(301, 302), "Ant-v5", 10),
    Entry("fast-humanoid", 5000, "4,824", range(201, 202), "Humanoid-v5", 10),
    Entry("fast-half-cheetah", 11_000, "11,320", range(201, 204), "HalfCheetah-v5", 20),
    Entry("fast-walker", 4500, "4,536", range(101, 104), "Walker2d-v5", 20),
    Entry("fast-minatar-breakout", 40, "", range(201, 204), "HalfCheetah-v5", 20),
    Entry("fast-hopper", 3300, "2,786", range(101, 104), "Hopper-v5", 80),
]


@dataclass(frozen=True)
class Score:
    seconds: float
    steps: int
    return_mean: float


def train(name: str, seed: int, out: Path, free: queue.SimpleQueue[list[int]]) -> Score:
    """Trains on a set of cores from `free`. The seconds are those of the whole process."""
    cores = free.get()
    pinned: list[str | Path] = ["taskset", "--cpu-list", ",".join(map(str, cores)), binary()]
    try:
        began = time.perf_counter()
        command = [*pinned, "train", name, f"--seed={seed}", "--quiet", "--out", out]
        subprocess.run(command, check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - began
        scored = subprocess.check_output([*pinned, "eval", out, f"--episodes={EPISODES}", "--json"])
    finally:
        free.put(cores)
    steps = json.loads((out / "summary.json").read_text())["steps"]
    score = Score(seconds, steps, json.loads(scored)["return_mean"])
    print(f"{name}, seed {seed}: {score}", file=sys.stderr)
    return score


def peer_seconds(peer: str, envs: list[str]) -> dict[str, float]:
    """Estimates for a million steps on two cores, by env."""
    command: list[str | Path] = [peer_python("sbx"), HERE / "peers" / "default_sac.py", peer, *envs]
    return dict(json.loads(measure(command, 2).printed.splitlines()[-1]))


def medians(scores: list[Score]) -> tuple[float, float]:
    """Of the returns, and of the seconds."""
    returns = statistics.median(score.return_mean for score in scores)
    return returns, statistics.median(score.seconds for score in scores)


def misses(entry: Entry, scores: list[Score], sb3_seconds: float) -> list[str]:
    (median, seconds), budget = medians(scores), sb3_seconds / entry.divisor
    missed = [f"its mark of {entry.mark:,}"] if median < entry.mark else []
    missed += [f"its budget of {budget:,.0f} s"] if seconds > budget else []
    return [f"{entry.name} missed {what}" for what in missed]


def row(entry: Entry, seeds: range, scores: list[Score], cores: int, peers: list[float]) -> str:
    """`peers` are the seconds of each for a million steps."""
    median, seconds = medians(scores)
    cells = [
        f"`{entry.name}`",
        f"{scores[0].steps:,}",
        " / ".join(map(str, seeds)),
        " / ".join(f"{score.return_mean:,.0f}" for score in scores),
        f"{median:,.0f}",
        entry.published,
        str(cores),
        f"{seconds:,.0f}",
        *(f"{each:,.0f}" if "minatar" not in entry.name else "" for each in peers),
    ]
    return f"| {' | '.join(cells)} |"


def publish(name: str, line: str, runs: Path) -> None:
    page = DOCS / "scores.md"
    page.write_text(re.sub(rf"(?m)^\| `{name}` \|.*$", line, page.read_text(), count=1))
    plot = ["--plot", str(DOCS / "images" / f"{name}.svg"), "--seconds"]
    subprocess.run([binary(), "compare", runs, *plot], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the experiments' names")
    parser.add_argument(
        "--cores", type=int, choices=[1, 2], default=2, help="of the two, for each run"
    )
    parser.add_argument("--first-seed", type=int, help="print the rows for other seeds instead")
    arguments = parser.parse_args()
    entries = [entry for entry in FAST if re.search(arguments.only, entry.name)]
    if not entries:
        parser.error(f"no experiment's name matches {arguments.only}")
    first = arguments.first_seed
    seeds = {
        entry: entry.seeds if first is None else range(first, first + len(entry.seeds))
        for entry in entries
    }
    os.environ.setdefault("THORNDIKE_PYTHON", sys.executable)
    binary()

    envs = sorted({entry.peer_env for entry in entries})
    peers = [peer_seconds(peer, envs) for peer in PEERS]
    free: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
    for start in range(0, 2, arguments.cores):
        free.put(CORES[-2:][start : start + arguments.cores])
    missed = []
    with tempfile.TemporaryDirectory(dir=TARGET) as out, ThreadPoolExecutor(free.qsize()) as pool:
        started = {
            entry: [
                pool.submit(train, entry.name, seed, Path(out, entry.name, str(seed)), free)
                for seed in seeds[entry]
            ]
            for entry in entries
        }
        for entry, runs in started.items():
            seconds = [peer[entry.peer_env] for peer in peers]
            scores = [run.result() for run in runs]
            line = row(entry, seeds[entry], scores, arguments.cores, seconds)
            print(line, flush=True)
            missed += misses(entry, scores, seconds[0])
            if first is None:
                publish(entry.name, line, Path(out, entry.name))
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
