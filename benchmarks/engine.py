"""Times the engine beside PyTorch on the CPU, in turn and at equal thread counts.

Run it with a Python that has `torch`, on an otherwise idle Linux machine with GNU time.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import CORES, measure

HERE = Path(__file__).resolve().parent
WORKLOADS = ["mnist", "atari", "resnet-1", "resnet-8"]


def build(profile: str) -> str:
    command = ["cargo", "build", "--package", "thorndike-engine", "--bench", "engine"]
    command += ["--profile", profile, "--message-format", "json-render-diagnostics"]
    output = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout
    executables = [json.loads(line).get("executable") for line in output.splitlines()]
    return str(next(filter(None, executables)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    parser.add_argument("--threads", type=int, action="append", choices=range(1, len(CORES) + 1))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", default="2", help="of timed steps in each round")
    parser.add_argument("--profile", default="release", help="Cargo's")
    arguments = parser.parse_args()
    ours: list[str | Path] = [build(arguments.profile)]
    theirs: list[str | Path] = [sys.executable, HERE / "engine_pytorch.py"]

    imported = measure([sys.executable, "-c", "import torch"], 1).megabytes
    print(
        f"`import torch` alone peaks at {imported:.0f} MB. Load average: {os.getloadavg()[0]:.1f}\n"
    )
    print("| Workload | Threads | Ours, ms | PyTorch, ms | Speed-up | Ours, MB | PyTorch, MB |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for workload in arguments.workload or WORKLOADS:
        for threads in arguments.threads or sorted({1, len(CORES)}):
            settings = [workload, str(threads), arguments.seconds]
            rounds = [
                [measure([*side, *settings], threads) for side in (ours, theirs)]
                for _ in range(arguments.rounds)
            ]
            sides = list(zip(*rounds, strict=True))
            times = [1000 * statistics.median(float(run.printed) for run in runs) for runs in sides]
            peaks = [max(run.megabytes for run in runs) for runs in sides]
            print(
                f"| {workload} | {threads} | {times[0]:.2f} | {times[1]:.2f} "
                f"| {times[1] / times[0]:.2f} | {peaks[0]:.0f} | {peaks[1]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
