"""Measures how memory and time grow with a run's size, and what checkpoints cost.

It needs Linux, GNU time and an otherwise idle machine.
"""

import statistics
from dataclasses import dataclass

from measuring import train

ROUNDS = 3
# One update in a hundred steps leaves the envs and the replay as the cost.
COLLECTING = ["env=Catch(rows: 32, columns: 32)", "agent=Dqn(network: [], train_every: 100)"]
COLLECTING += ["evaluation.every=AtEnd"]
ROLLOUTS = ["agent=Ppo(rollout_steps: 128, batch_size: 4096, epochs: 2)", "evaluation.every=AtEnd"]
# Each is an experiment, the settings of a usual run, and those that make it ten times as large.
GROWTH = {
    "steps, DQN": ("dqn", ["agent.replay.capacity=50_000", "steps=1e5"], ["steps=1e6"]),
    "steps, PPO": ("ppo", ["steps=1e5"], ["steps=1e6"]),
    "envs and steps": (
        "ppo",
        [*ROLLOUTS, "num_envs=1024", "steps=262_144"],
        ["num_envs=10_240", "steps=2_621_440"],
    ),
    "replay and steps": (
        "dqn",
        [*COLLECTING, "agent.replay.capacity=1e5", "steps=1e5"],
        ["agent.replay.capacity=1e6", "steps=1e6"],
    ),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    checkpoint_seconds: float
    peak_megabytes: float


def cost(experiment: str, settings: list[str]) -> Cost:
    """The medians of several whole processes, each on one core."""
    runs = []
    for _ in range(ROUNDS):
        process, summary = train(experiment, settings, 1)
        runs.append((process.seconds, summary["checkpoint_seconds"], process.megabytes))
    return Cost(*(statistics.median(column) for column in zip(*runs, strict=True)))


def main() -> None:
    print("| Ten times the | Seconds | Peak MB | Time in checkpoints |\n|---|---|---|---|")
    for name, (experiment, usual, larger) in GROWTH.items():
        pair = [cost(experiment, usual), cost(experiment, usual + larger)]
        columns = [
            [f"{run.seconds:.1f}" for run in pair],
            [f"{run.peak_megabytes:.0f}" for run in pair],
            [f"{run.checkpoint_seconds / run.seconds:.1%}" for run in pair],
        ]
        print(f"| {name} |", " | ".join(" to ".join(column) for column in columns), "|", flush=True)

    print("\n| Experiment | Seconds | Time in checkpoints |\n|---|---|---|")
    for experiment in ["dqn", "ppo", "sac"]:
        run = cost(experiment, [])
        print(f"| {experiment} | {run.seconds:.1f} | {run.checkpoint_seconds / run.seconds:.1%} |")


if __name__ == "__main__":
    main()
