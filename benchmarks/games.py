"""Times self-play on our Connect Four and on PettingZoo's, with the same network and agent.

Run it on an otherwise idle machine, with an interpreter that has `pettingzoo` and `pygame-ce`.
The two sides give the same weights, so they do the same work but for the game itself.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import CORES, train

ENVS = ("ConnectFour", 'PettingZoo(id: "classic/connect_four-v3")')
DEFAULT_NETWORK = """(
    env: ConnectFour, steps: 1, num_envs: 64, self_play: (every: Steps(20_000)),
    agent: Ppo(rollout_steps: 32, batch_size: 512, epochs: 4),
)"""


def speed(experiment: str | Path, env: str, steps: int, seed: int) -> tuple[float, float]:
    """Steps a second, and the share of the time that went to the envs and the opponents."""
    settings = [f"env={env}", f"steps={steps}", f"seed={seed}", "evaluation.every=Never"]
    _, summary = train(experiment, settings, len(CORES))
    phases = summary["phase_seconds"]
    return summary["steps_per_second"], phases["envs"] / sum(phases.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=65_536)
    arguments = parser.parse_args()
    os.environ["THORNDIKE_PYTHON"] = sys.executable

    print("| Experiment | Ours, steps/s | In envs | PettingZoo's, steps/s | In envs | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "default-network.ron")
        small.write_text(DEFAULT_NETWORK)
        for experiment in (small, Path("self-play-connect-four")):
            cells, speeds = [experiment.stem], []
            for env in ENVS:
                runs = [speed(experiment, env, arguments.steps, n) for n in range(arguments.rounds)]
                rate, share = map(statistics.median, zip(*runs, strict=True))
                cells += [f"{rate:,.0f}", f"{share:.0%}"]
                speeds.append(rate)
            print(f"| {' | '.join(cells)} | {speeds[0] / speeds[1]:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
