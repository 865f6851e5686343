"""Trains each workload with Thorndike and with its peers, in turn, and prints the ratios.

It needs Linux, Python 3.11, g++, GNU time and an otherwise idle machine. The peers are installed
from PyPI into target/peers on first use.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field

from measuring import HERE, TARGET, Result, Thorndike, measure, peer_python

WORKLOADS = json.loads((HERE / "peers" / "workloads.json").read_text())
# A peer that is under this share of the fastest peer's speed in the first round is not run again.
CONTENDING = 0.85


@dataclass(frozen=True)
class Peer:
    name: str
    venv: str
    script: str
    workloads: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # A slow peer takes only this part of the steps, so its return says nothing.
    part: float = 1.0
    cores: int = 1

    def run(self, workload: str, seed: int) -> Result:
        steps = round(WORKLOADS[workload]["steps"] * self.part)
        options = [workload, f"--seed={seed}", f"--steps={steps}", f"--threads={self.cores}"]
        command = [str(peer_python(self.venv)), str(HERE / "peers" / self.script), *options]
        process = measure(command, self.cores, self.environment)
        report = json.loads(process.printed.splitlines()[-1])
        final_return = report["final_return"] if self.part == 1 else None
        return Result(
            report["steps_per_second"], final_return, report["startup_seconds"], process.megabytes
        )


def all_but(workload: str) -> list[str]:
    return [name for name in WORKLOADS if name != workload]


OURS = [
    Thorndike("thorndike, one thread", "release", cores=1),
    Thorndike("thorndike, two cores", "release", cores=2),
]
LEGACY_RUNTIME = {"XLA_FLAGS": "--xla_cpu_use_thunk_runtime=false"}
NO_MKL = {"RL_TOOLS_DISABLE_MKL": "1"}
PEERS = [
    Peer("rejax", "rejax", "jax_rejax.py", list(WORKLOADS)),
    # XLA aborts on ppo-wide.
    Peer("rejax-legacy", "rejax-legacy", "jax_rejax.py", all_but("ppo-wide"), LEGACY_RUNTIME),
    # It has no DQN.
    Peer("rltools-mkl", "rltools", "cpp_rltools.py", all_but("dqn-cartpole")),
    Peer("rltools-openblas", "rltools", "cpp_rltools.py", all_but("dqn-cartpole"), NO_MKL),
    Peer("stable-baselines3", "sb3", "sb3.py", list(WORKLOADS), part=0.1),
]


def peak_flops() -> float:
    """One core's rate of f32 arithmetic when it waits for nothing."""
    TARGET.mkdir(exist_ok=True)
    source, program = str(HERE / "peers" / "peak.cpp"), str(TARGET / "peak")
    measure(["g++", "-O3", "-march=native", "-ffp-contract=fast", source, "-o", program], 1)
    return float(measure([program], 1).printed)


def compare(workload: str, rounds: int, peak: float, names: list[str] | None) -> None:
    """Print a table row for each trainer. They take turns, so that a slow spell affects all."""
    peers = [peer for peer in PEERS if workload in peer.workloads]
    peers = [peer for peer in peers if names is None or peer.name in names]
    if not peers:
        sys.exit(f"none of those peers can train {workload}")
    trainers: list[Thorndike | Peer] = [*OURS, *peers]
    results: dict[str, list[Result]] = defaultdict(list)
    for seed in range(1, rounds + 1):
        first = {peer.name: results[peer.name][0].steps_per_second for peer in peers if seed > 1}
        behind = [name for name in first if first[name] < CONTENDING * max(first.values())]
        for trainer in trainers:
            if trainer.name not in behind:
                results[trainer.name].append(trainer.run(workload, seed))
                print(workload, trainer.name, results[trainer.name][-1], file=sys.stderr)

    speeds = {
        name: statistics.median(run.steps_per_second for run in runs)
        for name, runs in results.items()
    }
    speed_at_peak = peak / WORKLOADS[workload]["flops_per_step"]
    fastest_peer = max(speeds[peer.name] for peer in peers)
    for trainer in trainers:
        runs, speed = results[trainer.name], speeds[trainer.name]
        cells = [
            workload,
            trainer.name,
            f"{speed:,.0f}",
            f"{speed / fastest_peer:.2f}",
            f"{speed / speed_at_peak / trainer.cores:.0%}",
            f"{statistics.median(run.startup_seconds for run in runs):.3f}",
            f"{statistics.median(run.megabytes for run in runs):.0f}",
            " ".join(f"{run.final_return:.0f}" for run in runs if run.final_return is not None),
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    names = [peer.name for peer in PEERS]
    parser.add_argument("--peer", action="append", choices=names, help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each trainer (default: 5)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    peak = peak_flops()
    print(f"One core's peak is {peak / 1e9:.0f} GFLOP/s.\n")
    print("| Workload | Trainer | Steps/s | Ratio | Of peak | Start-up, s | MB | Returns |")
    print("|---|---|---:|---:|---:|---:|---:|---|")
    for workload in arguments.workload or sorted(WORKLOADS):
        compare(workload, arguments.rounds, peak, arguments.peer)


if __name__ == "__main__":
    main()
