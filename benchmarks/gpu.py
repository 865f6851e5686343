"""Times one update of each workload in Thorndike and in eager PyTorch, on the same GPU.

Thorndike's time is all that a real run spends between steps of its envs: drawing and uploading the
batch, the statistics for the log, and for PPO the values and advantages. PyTorch's is the update
alone, on data that is already on the GPU, with fused Adam, its default TF32 convolutions and no
statistics. The exit status is 1 if a ratio is under its target.
"""

import argparse
import copy
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

Update = Callable[[], None]
STORED = 4096
# Both sides wait for the GPU after this many updates.
BURST = 16


def mlp(outputs: int, activation: type[nn.Module]) -> nn.Module:
    hidden = [nn.Linear(4, 256), activation(), nn.Linear(256, 256), activation()]
    return nn.Sequential(*hidden, nn.Linear(256, outputs))


def atari_net() -> nn.Module:
    layers = []
    for sizes in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers += [nn.Conv2d(*sizes), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 3))


def stepper(model: nn.Module, max_norm: float) -> Callable[[torch.Tensor], None]:
    parameters = list(model.parameters())
    optimizer = torch.optim.Adam(parameters, lr=1e-4, fused=True)

    def step(loss: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.step()

    return step


def dqn(online: nn.Module, states: torch.Tensor, rows: int) -> Update:
    target, step = copy.deepcopy(online), stepper(online, 10.0)
    actions, rewards = torch.randint(2, (STORED, 1)), torch.rand(STORED)
    discounts = torch.full((STORED,), 0.99)

    def features(at: torch.Tensor) -> torch.Tensor:
        return states[at] / 255 if states.dtype == torch.uint8 else states[at]

    def update() -> None:
        at = torch.randint(STORED - 1, (rows,))
        with torch.no_grad():
            targets = rewards[at] + discounts[at] * target(features(at + 1)).amax(1)
        values = online(features(at)).gather(1, actions[at]).squeeze(1)
        step(nn.functional.smooth_l1_loss(values, targets))

    return update


def ppo() -> Update:
    actor, critic = mlp(2, nn.Tanh), mlp(1, nn.Tanh)
    step = stepper(nn.ModuleList([actor, critic]), 0.5)
    states, actions = torch.randn(STORED, 4), torch.randint(2, (STORED, 1))
    columns = torch.rand(3, STORED)

    def update() -> None:
        at = torch.randint(STORED, (256,))
        features, (surprises, advantages, returns) = states[at], columns[:, at]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        log_p = actor(features).log_softmax(1)
        ratio = (log_p.gather(1, actions[at]).squeeze(1) + surprises).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        entropy = -(log_p.exp() * log_p).sum(1).mean()
        value_loss = nn.functional.mse_loss(critic(features).squeeze(1), returns)
        step(0.5 * value_loss - gain - 0.01 * entropy)

    return update


@dataclass(frozen=True)
class Workload:
    name: str
    target: float
    # Without `steps`. A vector step of DQN, or a rollout of PPO, is followed by BURST updates.
    experiment: str
    steps_per_burst: int
    peer: Callable[[], Update]


DQN = """optimizer: Adam(lr: 1e-4), loss: Huber, max_grad_norm: 10, double: false, n_step: 1,
    learning_starts: 0, train_every: 1, gradient_steps: 1, replay: Uniform(capacity: 4096),
    target: Copy(every: 1000)"""
WORKLOADS = [
    Workload(
        "DQN, 256x256, batch 256",
        5.0,
        f"""env: CartPole, num_envs: {BURST}, agent: Dqn({DQN}, batch_size: 256,
            network: [Linear(256), Relu, Linear(256), Relu])""",
        BURST,
        lambda: dqn(mlp(2, nn.ReLU), torch.randn(STORED, 4), 256),
    ),
    Workload(
        "PPO, 256x256, batch 256",
        5.0,
        """env: CartPole, num_envs: 64, agent: Ppo(optimizer: Adam(lr: 1e-4), max_grad_norm: 0.5,
            network: [Linear(256), Tanh, Linear(256), Tanh], entropy_coef: 0.01,
            rollout_steps: 8, batch_size: 256, epochs: 8)""",
        512,
        ppo,
    ),
    Workload(
        "DQN, Atari conv net, batch 32",
        1.2,
        f"""env: Catch(rows: 84, columns: 84), frame_stack: 4, num_envs: {BURST}, agent: Dqn({DQN},
            batch_size: 32, network: [Conv(channels: 32, kernel: 8, stride: 4), Relu,
            Conv(channels: 64, kernel: 4, stride: 2), Relu, Conv(channels: 64, kernel: 3), Relu,
            Flatten, Linear(512), Relu])""",
        BURST,
        lambda: dqn(atari_net(), torch.randint(256, (STORED, 4, 84, 84), dtype=torch.uint8), 32),
    ),
]


def time_thorndike(workload: Workload, bursts: int, binary: Path, device: str) -> float:
    """Seconds for an update: the difference of two runs, so that warming up is left out."""
    totals = []
    for length in [bursts // 4, bursts // 4 + bursts]:
        with tempfile.TemporaryDirectory() as folder:
            file, out = Path(folder) / "e.ron", Path(folder) / "out"
            file.write_text(
                f"""({workload.experiment}, steps: {length * workload.steps_per_burst},
                device: {device}, evaluation: (every: AtEnd, episodes: 1, max_episode_steps: 1))"""
            )
            command: list[str | Path] = [binary, file, "--out", out, "--quiet"]
            finished = subprocess.run(command, capture_output=True, text=True)
            if finished.returncode != 0:
                sys.exit(f"{workload.name} failed:\n{finished.stderr}")
            summary = json.loads((out / "summary.json").read_text())
            if summary["updates"] != length * BURST:
                sys.exit(f"{workload.name} took {summary['updates']} updates, not {length * BURST}")
            totals.append(float(summary["phase_seconds"]["updating"]))
    return (totals[1] - totals[0]) / (bursts * BURST)


def enough_bursts(
    workload: Workload, bursts: int, seconds: float, binary: Path, device: str
) -> int:
    """At least `bursts`, and so many that the two runs differ by `seconds` of work."""
    while (took := time_thorndike(workload, bursts, binary, device) * bursts * BURST) < seconds:
        # A short difference is mostly noise, and may be negative.
        bursts = math.ceil(bursts * 1.2 * seconds / max(took, seconds / 10))
    return bursts


def time_peer(update: Update, bursts: int, wait: Callable[[], None]) -> float:
    for length in [bursts // 4, bursts]:
        start = time.perf_counter()
        for _ in range(length):
            for _ in range(BURST):
                update()
            wait()
    return (time.perf_counter() - start) / (bursts * BURST)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="`train`, built with `cuda`")
    parser.add_argument("--bursts", type=int, default=40, help=f"of {BURST} updates; at least 4")
    parser.add_argument("--seconds", type=float, default=1.5, help="the least of ours to time")
    parser.add_argument("--rounds", type=int, default=3, help="whose median is taken")
    parser.add_argument("--cpu", action="store_true", help="try the script out without a GPU")
    options = parser.parse_args()
    if options.bursts < 4 or options.rounds < 1:
        parser.error("it needs at least 4 bursts and 1 round")
    torch.set_default_device("cpu" if options.cpu else "cuda")
    wait = torch.cpu.synchronize if options.cpu else torch.cuda.synchronize
    device = "Cpu" if options.cpu else "Cuda(0)"
    print("CPU" if options.cpu else torch.cuda.get_device_name(), "and PyTorch", torch.__version__)
    print("\n| Update | Thorndike, µs | PyTorch, µs | Ratio | Target |\n|---|---:|---:|---:|---:|")
    are_met = True
    for workload in WORKLOADS:
        update, binary = workload.peer(), options.binary.resolve()
        # Each process starts CUDA and loads cuBLAS's kernels, which takes a varying time.
        bursts = enough_bursts(workload, options.bursts, options.seconds, binary, device)
        rounds = [
            (
                time_thorndike(workload, bursts, binary, device),
                time_peer(update, options.bursts, wait),
            )
            for _ in range(options.rounds)
        ]
        ours, theirs = (1e6 * statistics.median(side) for side in zip(*rounds, strict=True))
        cells = [f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}", f"{workload.target}"]
        print(f"| {workload.name} | {' | '.join(cells)} |")
        are_met &= theirs / ours >= workload.target
    sys.exit(0 if are_met else 1)


if __name__ == "__main__":
    main()
