"""Holds the memory that `thorndike check` estimates against each run's measured peak.

It needs Linux, and a Python with `.ci/requirements-envs.txt`. It exits with 1 if a peak is over
its estimate, or if a bundled experiment that passes 100 MB is estimated at twice its peak.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from measuring import HERE, TARGET, binary

UNITS = {"B": 1e-6, "kB": 1e-3, "MB": 1.0, "GB": 1e3}
IMAGES = "env=Catch(rows: 84, columns: 84)"
CONV = "[Conv(channels: 32, kernel: 3), Relu, MaxPool(kernel: 4), Flatten, Linear(16), Relu]"
WIDE = "[Linear(1024), Relu, Linear(1024), Relu]"
UNFUSED = "[Linear(512), LayerNorm, Gelu, Residual([LayerNorm, Gelu, Linear(512), Sigmoid])]"
SHORT_DQN = "learning_starts: 0, train_every: 512, batch_size: 32, epsilon: 0.1"
# Each stresses one part of the estimate, and is the bundled `dqn` with these settings.
STRESSES = {
    "256 envs of 84x84 through a `Conv`, DQN": [
        *[IMAGES, "num_envs=256", "steps=2048"],
        f"agent=Dqn(network: {CONV}, {SHORT_DQN})",
    ],
    "256 envs of 84x84 through a `Conv`, PPO": [
        *[IMAGES, "num_envs=256", "steps=2048"],
        f"agent=Ppo(network: {CONV}, rollout_steps: 4, epochs: 1)",
    ],
    "100,000 envs, DQN": [
        *["num_envs=1e5", "steps=5e5"],
        "agent=Dqn(network: [Linear(256), Relu, Linear(256), Relu], train_every: 1e4)",
    ],
    "100,000 envs, PPO": [
        *["num_envs=1e5", "steps=8e5"],
        "agent=Ppo(rollout_steps: 4, batch_size: 1e4, epochs: 1)",
    ],
    "100,000 envs, SAC": [
        *["env=Pendulum", "num_envs=1e5", "steps=5e5"],
        "agent=Sac(train_every: 1e4, replay: Prioritized(capacity: 4e5))",
    ],
    "`TimeLimit(1)` on images, DQN": [
        *[IMAGES, "wrappers=[TimeLimit(1)]", "num_envs=8", "steps=40_000"],
        f"agent=Dqn(network: [Linear(8)], {SHORT_DQN})",
    ],
    "`TimeLimit(1)` on images, PPO": [
        *[IMAGES, "wrappers=[TimeLimit(1)]", "num_envs=8", "steps=32_768"],
        "agent=Ppo(network: [Linear(8)], epochs: 1)",
    ],
    "PPO with truncations at odd times": [
        *["wrappers=[TimeLimit(14)]", "num_envs=64", "steps=40_960"],
        f"agent=Ppo(network: {WIDE}, rollout_steps: 32, batch_size: 2048, epochs: 1)",
    ],
    "An LSTM, with 4,096 envs": [
        *["num_envs=4096", "steps=65_536"],
        "agent=Ppo(network: [Lstm(128)], rollout_steps: 8, batch_size: 8192, epochs: 1)",
    ],
    "Wide noisy quantile DQN in `F64`": [
        *["dtype=F64", "steps=1024"],
        f"agent=Dqn(network: {WIDE}, noisy: true, quantiles: 200, batch_size: 1024, "
        "learning_starts: 0, train_every: 256)",
    ],
    "Unfused layers, a large batch and 16 threads": [
        *["num_envs=16_384", "steps=32_768", "threads=16"],
        f"agent=Ppo(network: {UNFUSED}, rollout_steps: 2, batch_size: 32_768, epochs: 1)",
    ],
    "Unfused layers, 50,000 envs": [
        *["num_envs=5e4", "steps=1e5"],
        f"agent=Dqn(network: {UNFUSED}, epsilon: 0, train_every: 1e4)",
    ],
    "Wide SAC": [
        *["env=Pendulum", "steps=200"],
        f"agent=Sac(network: {WIDE}, batch_size: 2048, train_every: 25)",
    ],
}
# Enough steps to fill the replay or to make several updates, where a whole run takes long.
SHORTENED = {
    "dqn-minatar-breakout": ["steps=120_000", "evaluation.episodes=16"],
    "dqn-lunar-lander": ["steps=120_000"],
    "dqn-lunar-lander-long": ["steps=220_000"],
    "ppo-lunar-lander": ["steps=50_000"],
    "ppo-hopper": ["steps=50_000"],
    "fast-hopper": ["steps=40_960"],
    "fast-minatar-breakout": ["steps=40_960"],
    **{f"fast-{env}": ["steps=12_000"] for env in ("ant", "half-cheetah", "humanoid", "walker")},
    "ppo-pong": ["steps=4096", "evaluation.max_episode_steps=200"],
}


def estimate(arguments: list[str]) -> float:
    """In megabytes."""
    command: list[str | Path] = [binary(), "check", *arguments]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    [(number, unit)] = re.findall(r"Memory: up to ([\d.]+) (\w+)", printed)
    return float(number) * UNITS[unit]


def peak(arguments: list[str]) -> float:
    """In megabytes, of the trainer alone. GNU time would give a Python env's if it were higher."""
    with tempfile.TemporaryDirectory(dir=TARGET) as out, tempfile.TemporaryFile("w+") as said:
        command: list[str | Path] = [binary(), "train", *arguments, "--quiet", "--out", out]
        process, kibibytes = subprocess.Popen(command, stdout=said, stderr=said), 0
        while process.poll() is None:
            # The kernel keeps the highest mark, until the process lets go of its memory.
            with suppress(OSError, ValueError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                [kibibytes] = map(int, re.findall(r"VmHWM:\s*(\d+)", status))
            time.sleep(0.002)
        if process.returncode != 0:
            said.seek(0)
            sys.exit(f"{command} failed:\n{said.read()}")
    return kibibytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the names of cases")
    only = parser.parse_args().only
    os.environ.setdefault("THORNDIKE_PYTHON", sys.executable)
    bundled = sorted(path.stem for path in (HERE.parent / "experiments").glob("*.ron"))
    bundled += sorted(path.stem for path in (HERE.parent / "experiments/zoo").glob("*.ron"))
    cases = [(name, "dqn", [*sets, "evaluation.every=AtEnd"]) for name, sets in STRESSES.items()]
    cases += [(f"`{name}`", name, SHORTENED.get(name, [])) for name in bundled]

    misses = []
    print("| Experiment | Peak, MB | Estimate, MB | Ratio |\n|---|---:|---:|---:|")
    for name, experiment, settings in cases:
        if not re.search(only, name):
            continue
        arguments = [experiment, *(f"--set={setting}" for setting in settings)]
        expected, measured = estimate(arguments), peak(arguments)
        ratio = expected / measured
        print(f"| {name} | {measured:,.0f} | {expected:,.0f} | {ratio:.2f} |", flush=True)
        if ratio < 1 or (name not in STRESSES and measured > 100 and ratio >= 2):
            misses.append(name)
    if misses:
        sys.exit(f"the estimate misses on: {', '.join(misses)}")


if __name__ == "__main__":
    main()
