"""Steps 4,096 CartPoles with random actions on one core: ours, and Gymnasium's vectorised ones.

It needs Linux, an otherwise idle machine and `pip install gymnasium`.
"""

import os
import statistics
import subprocess
import time

import gymnasium
import numpy as np
from measuring import CORES, HERE

ENVS = 4096
ROUNDS = 5


def ours() -> float:
    command = ["cargo", "bench", "--quiet", "--package=thorndike-envs", "--bench=cart_pole"]
    return float(subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout)


def theirs() -> float:
    envs = gymnasium.make_vec("CartPole-v1", ENVS, vectorization_mode="vector_entry_point")
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=(256, ENVS), dtype=np.int32)
    calls, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < 1:
        envs.step(actions[calls % len(actions)])
        calls += 1
    return calls * ENVS / seconds


def main() -> None:
    ours()
    os.sched_setaffinity(0, CORES[-1:])
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    thorndike, peer = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"Steps a second: {thorndike:,.0f} against {peer:,.0f}, or {thorndike / peer:.2f} times")


if __name__ == "__main__":
    main()
