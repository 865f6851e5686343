"""Prints the seconds that a peer's default SAC would take for a million steps of each env.

It times a short run, after a shorter one that has done any compiling.
"""

import argparse
import json
import time
from typing import Any

WARM_UP = 200
STEPS = 1_000_000


def seconds_for_a_million(sac: Any, env: str, steps: int) -> float:
    model = sac("MlpPolicy", env, seed=1, device="cpu")
    model.learn(WARM_UP)
    began = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return (time.perf_counter() - began) * STEPS / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["stable-baselines3", "sbx"])
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--steps", type=int, default=600, help="the steps that are timed")
    arguments = parser.parse_args()
    if arguments.peer == "sbx":
        from sbx import SAC
    else:
        from stable_baselines3 import SAC
    seconds = {env: seconds_for_a_million(SAC, env, arguments.steps) for env in arguments.envs}
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
