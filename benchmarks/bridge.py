"""Times the envs' phase of a run on Python envs, beside a plain Python loop over the same envs.

Run it on an otherwise idle machine, with an interpreter that has `gymnasium[mujoco]` and `minatar`.
Both sides step every copy in one Python process, with the actions of an untrained policy.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
from measuring import CORES, HERE, train


@dataclass(frozen=True)
class Workload:
    env: str
    copies: int
    steps: int


WORKLOADS = {
    "minatar": Workload("MinAtar/Breakout-v0", 64, 524_288),
    "half-cheetah": Workload("HalfCheetah-v5", 16, 32_768),
    "nothing": Workload("gymnasium_envs:Nothing-v0", 64, 524_288),
}


def untrained_action(space: Any) -> Any:
    """As PPO's first policy draws it. The cost of a physics step depends on the forces."""
    if isinstance(space, gymnasium.spaces.Box):
        return space.np_random.normal(size=space.shape).clip(space.low, space.high).astype("f")
    return space.sample()


def plain_loop(workload: Workload) -> float:
    """Seconds a step. The actions are drawn beforehand, and nothing is done with the results."""
    envs = [gymnasium.make(workload.env, disable_env_checker=True) for _ in range(workload.copies)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    drawn = [[untrained_action(env.action_space) for env in envs] for _ in range(256)]
    began = time.perf_counter()
    for step in range(workload.steps // workload.copies):
        for env, action in zip(envs, drawn[step % len(drawn)], strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return (time.perf_counter() - began) / workload.steps


def thorndike(workload: Workload, seed: int) -> float:
    """Seconds a step. The learning rate is too small to change how long episodes last."""
    experiment = f"""(
        env: Gymnasium(id: "{workload.env}"), num_envs: {workload.copies}, steps: {workload.steps},
        seed: {seed}, workers: 0, evaluation: (every: Never),
        agent: Ppo(rollout_steps: 128, batch_size: 512, epochs: 1, optimizer: Adam(lr: 1e-9)),
    )"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bridge.ron")
        path.write_text(experiment)
        _, summary = train(path, [], len(CORES))
    return float(summary["phase_seconds"]["envs"] / summary["steps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ.update(THORNDIKE_PYTHON=sys.executable, PYTHONPATH=str(HERE))
    importlib.import_module("minatar.gym").register_envs()

    print("| Env | Copies | Plain loop, µs | Envs' phase, µs | Share of the loop's speed |")
    print("|---|---:|---:|---:|---:|")
    for workload in (WORKLOADS[name] for name in arguments.workloads):
        rounds = [(plain_loop(workload), thorndike(workload, n)) for n in range(arguments.rounds)]
        plain, ours = (1e6 * statistics.median(side) for side in zip(*rounds, strict=True))
        share = statistics.median(plain / ours for plain, ours in rounds)
        print(f"| {workload.env} | {workload.copies} | {plain:.1f} | {ours:.1f} | {share:.0%} |")


if __name__ == "__main__":
    main()
