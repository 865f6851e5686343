"""Measures what the default thread count gains over one thread, alone and on a shared machine.

It needs Linux, GNU time and two otherwise idle cores.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor

from measuring import HERE, train

ROUNDS = 5
TINY = "agent.network=[Linear(8), Relu]"
LARGE = "agent.network=[Linear(512), Relu, Linear(512), Relu]"
# Each is a workload, and what is changed in it. The runs take about a second.
CASES = [
    ("dqn-cartpole", ["steps=1e5"]),
    ("ppo-cartpole", ["steps=3e5"]),
    ("ppo-pendulum", ["steps=6e5"]),
    ("ppo-wide", ["steps=6e5"]),
    ("sac-pendulum", ["steps=6000"]),
    ("dqn-cartpole", ["steps=5e5", TINY]),
    ("ppo-cartpole", ["steps=6e5", TINY]),
    ("sac-pendulum", ["steps=2e4", TINY]),
    ("ppo-cartpole", ["steps=2e5", "agent.batch_size=32"]),
    ("dqn-cartpole", ["steps=15_000", LARGE]),
    ("dqn-cartpole", ["steps=15_000", LARGE, "agent.batch_size=32"]),
]


def speed(workload: str, settings: list[str], copies: int) -> float:
    """The mean speed of that many runs at once, all free to use the same two cores."""

    def one(_copy: int) -> float:
        _, summary = train(HERE / "experiments" / f"{workload}.ron", settings, 2, "release")
        return float(summary["steps_per_second"])

    with ThreadPoolExecutor(copies) as pool:
        return statistics.mean(pool.map(one, range(copies)))


def gain(workload: str, settings: list[str], copies: int) -> float:
    return statistics.median(
        speed(workload, settings, copies) / speed(workload, [*settings, "threads=1"], copies)
        for _ in range(ROUNDS)
    )


def main() -> None:
    print("| Workload | Changed | Alone | Two runs at once |\n|---|---|---:|---:|")
    for workload, settings in CASES:
        changed = ", ".join(f"`{setting}`" for setting in settings[1:])
        alone, shared = (gain(workload, settings, copies) for copies in (1, 2))
        print(f"| {workload} | {changed} | {alone:.2f} | {shared:.2f} |", flush=True)


if __name__ == "__main__":
    main()
