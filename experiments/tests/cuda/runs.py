"""Short runs of a `train` that was built with the `cuda` feature. $THORNDIKE_BIN is its folder."""

import array
import csv
import json
import os
import subprocess
from pathlib import Path

DQN = """(env: CartPole, steps: 160, num_envs: 4, wrappers: [TimeLimit(9)], agent: Dqn(
    network: [Linear(10), Relu], optimizer: Adam(lr: Linear(start: 0.01, end: 0.001)),
    batch_size: 12, learning_starts: 20, train_every: 2, n_step: 3, double: true,
    replay: Uniform(capacity: 60), target: Copy(every: 32)))"""
PPO = """(env: Pendulum, steps: 240, num_envs: 4, wrappers: [TimeLimit(9)], agent: Ppo(
    network: [Linear(8), Tanh], optimizer: Adam(lr: Linear(start: 0.01, end: 0.001)),
    clip: Linear(start: 0.2, end: 0.01), entropy_coef: Linear(start: 0.1, end: 0),
    rollout_steps: 12, batch_size: 16, epochs: 3))"""
SAC = """(env: Pendulum, steps: 72, num_envs: 4, wrappers: [TimeLimit(9)], agent: Sac(
    network: [Linear(8), Relu], optimizer: Adam(lr: Linear(start: 0.01, end: 0.001)),
    batch_size: 12, learning_starts: 20))"""
NORMALIZED = "normalize=(observations: true, rewards: true)"
CONV = "[Conv(channels: 2, kernel: 3, stride: 2, padding: 1), Relu, Flatten, Linear(6), Relu]"

# Between them they use every agent and kind of replay and of observation, and all have schedules.
VARIANTS = {
    "dqn": (DQN, []),
    "rainbow": (
        DQN,
        [
            "env=Catch",
            "steps=80",
            "wrappers=[TimeLimit(7)]",
            "frame_stack=2",
            f"agent.network={CONV}",
            "agent.dueling=true",
            "agent.noisy=true",
            "agent.quantiles=3",
            "agent.replay=Prioritized(capacity: 60)",
            "agent.target=Polyak(tau: 0.1)",
        ],
    ),
    "ppo": (PPO, []),
    "masked-ppo": (PPO, ["env=Taxi", "steps=144", "agent.critic_optimizer=Sgd(momentum: 0.9)"]),
    "recurrent-ppo": (
        PPO,
        [
            "steps=144",
            "agent.network=[Gru(3), Lstm(2)]",
            "agent.sequence_length=4",
            "agent.target_kl=0.001",
            NORMALIZED,
        ],
    ),
    "sac": (SAC, [NORMALIZED]),
    "prioritized-sac": (SAC, ["agent.replay=Prioritized(capacity: 40)"]),
    "categorical-sac": (SAC, ["agent.categorical=(low: -20, high: 5, atoms: 9)"]),
    "td3": (SAC.replace("Sac(", "Td3("), []),
    "pqn": (
        PPO,
        [
            "env=CartPole",
            "steps=144",
            "agent=Pqn(network: [Linear(8), LayerNorm, Relu], rollout_steps: 12, batch_size: 16)",
        ],
    ),
    "hindsight": (
        DQN,
        ["env=BitFlipping(bits: 10)", "agent.n_step=1", "agent.replay=Hindsight(capacity: 60)"],
    ),
    "self-play": (DQN, ["env=TicTacToe", "self_play=(snapshots: 2, every: Steps(40))"]),
}
ALWAYS = ["device=Cuda(0)", "evaluation=(every: AtEnd, episodes: 2, max_episode_steps: 9)"]


def program(name):
    return Path(os.environ["THORNDIKE_BIN"]).resolve() / name


class Run:
    """A folder that one experiment is trained into."""

    def __init__(self, folder, text, settings=()):
        folder.mkdir(exist_ok=True)
        self.file, self.out, self.settings = folder / "e.ron", folder / "out", [*ALWAYS, *settings]
        self.file.write_text(text)

    def attempt(self, *settings, flags=(), **variables):
        sets = [word for setting in [*self.settings, *settings] for word in ("--set", setting)]
        command = [program("train"), self.file, "--out", self.out, "--quiet", *flags, *sets]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)

    def train(self, *settings, **options):
        finished = self.attempt(*settings, **options)
        assert finished.returncode == 0, finished.stderr
        return self

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def numbers(self):
        """Each weight of the policy and each logged number that is no timing, by name."""
        data = (self.out / "policy.safetensors").read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        numbers = {}
        for name, entry in json.loads(data[8:start]).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                code = {"F32": "f", "F64": "d"}[entry["dtype"]]
                values = array.array(code, data[start + first : start + end])
                numbers |= {(name, at): value for at, value in enumerate(values)}
        with (self.out / "metrics.csv").open() as table:
            for step, tag, value in list(csv.reader(table))[1:]:
                if not tag.startswith("time/") and not tag.endswith("/SPS"):
                    numbers[tag, int(step)] = float(value)
        return numbers
