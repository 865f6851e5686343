"""Times a sweep of ten seeds on two cores against one single-threaded run, and prints the ratio.

Five is the ideal. Beside it is what the machine allows: the ratio for the same runs as separate
processes, two at a time. It needs Linux and an otherwise idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measuring

SEEDS = list(range(1, 11))


def seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([*command, "--quiet"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def one_round(binary: Path, experiment: str) -> tuple[float, float, float]:
    """The mean time of a lone run, the time of the sweep, and that of processes in pairs."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sweep = folder / "sweep.ron"
        sweep.write_text(f"Sweep(experiment: {json.dumps(experiment)}, seeds: {SEEDS})")

        def alone(seed: int, parent: str = "lone") -> float:
            options = [f"--seed={seed}", "--set=threads=1", f"--out={folder / parent / str(seed)}"]
            return seconds(binary, "train", experiment, *options)

        lone = [alone(seed) for seed in SEEDS[:5]]
        swept = seconds(binary, "sweep", sweep, "--out", folder / "swept")
        began = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda seed: alone(seed, "paired"), SEEDS))
        paired = time.perf_counter() - began
        lone += [alone(seed) for seed in SEEDS[5:]]
    return statistics.mean(lone), swept, paired


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=["dqn", "ppo"], help="bundled names")
    parser.add_argument("--rounds", type=int, default=3, help="for each experiment (default: 3)")
    arguments = parser.parse_args()
    cores = measuring.CORES[-2:]
    if arguments.rounds < 1 or len(cores) < 2:
        parser.error("it needs at least one round, and two cores")
    binary = measuring.binary()
    os.sched_setaffinity(0, cores)

    print("| Experiment | One run, s | Ten seeds, s | Ratio | Each round | Ratio of processes |")
    print("|---|---:|---:|---:|---|---:|")
    for experiment in arguments.experiments:
        times = [one_round(binary, experiment) for _ in range(arguments.rounds)]
        rounds = [(lone, swept, swept / lone, paired / lone) for lone, swept, paired in times]
        *ours, theirs = (f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True))
        each = " ".join(f"{row[2]:.2f}" for row in rounds)
        print("|", " | ".join([f"`{experiment}`", *ours, each, theirs]), "|", flush=True)


if __name__ == "__main__":
    main()
