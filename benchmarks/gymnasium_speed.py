"""Times whole PPO runs on Python envs against Stable-Baselines3, and on one worker against two.

Run it on an otherwise idle machine, after `cargo build --bin train`, with an interpreter that has
`stable-baselines3` and `gymnasium[box2d,mujoco]`. Both trainers use that interpreter.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRAIN = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "train"


@dataclass(frozen=True)
class Workload:
    """The settings of a file in experiments/zoo/, with a constant learning rate."""

    env: str
    num_envs: int
    learning_rate: float
    gamma: float
    epochs: int
    gae_lambda: float
    entropy_coef: float = 0.0
    initial_std: float = 1.0
    critic_width: int = 64
    rollout_steps: int = 256
    batch_size: int = 64


WORKLOADS = {
    "lunar-lander": Workload("LunarLander-v3", 16, 6e-4, 0.999, 4, 0.98, entropy_coef=0.01),
    "hopper": Workload("Hopper-v5", 8, 3e-4, 0.992, 10, 0.95, initial_std=0.7, critic_width=128),
}
BUSY = Workload("gymnasium_envs:Busy-v0", 8, 3e-4, 0.99, 4, 0.95)


@dataclass(frozen=True)
class Timing:
    whole: float
    training: float


def thorndike(workload: Workload, steps: int, seed: int, more: str = "", args: str = "") -> Timing:
    w = workload
    experiment = f"""(
        env: Gymnasium(id: "{w.env}", args: {{{args}}}), num_envs: {w.num_envs}, steps: {steps},
        seed: {seed}, normalize: (observations: true, rewards: true),
        agent: Ppo(
            optimizer: Adam(lr: {w.learning_rate}, eps: 1e-5), gamma: {w.gamma},
            rollout_steps: {w.rollout_steps}, batch_size: {w.batch_size}, epochs: {w.epochs},
            gae_lambda: {w.gae_lambda}, entropy_coef: {w.entropy_coef},
            initial_std: {w.initial_std},
            critic_network: [Linear({w.critic_width}), Tanh, Linear({w.critic_width}), Tanh],
        ),
        evaluation: (every: AtEnd, episodes: 1), {more}
    )"""
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "benchmark.ron"), Path(folder, "run")
        path.write_text(experiment)
        whole, _ = timed([TRAIN, path, "--out", out, "--quiet"])
        return Timing(whole, json.loads((out / "summary.json").read_text())["train_seconds"])


def train_peer(name: str, steps: int, seed: int, vector: str) -> None:
    """Runs in a process of its own, and prints the seconds of its training loop."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

    torch.set_num_threads(1)
    w = WORKLOADS[name]
    forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    kind = forked if vector == "subproc" else {"vec_env_cls": DummyVecEnv}
    envs = VecNormalize(make_vec_env(w.env, w.num_envs, seed, **kind), gamma=w.gamma)
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=w.learning_rate,
        n_steps=w.rollout_steps,
        batch_size=w.batch_size,
        n_epochs=w.epochs,
        gamma=w.gamma,
        gae_lambda=w.gae_lambda,
        ent_coef=w.entropy_coef,
        policy_kwargs={
            "log_std_init": math.log(w.initial_std),
            "net_arch": {"pi": [64, 64], "vf": [w.critic_width] * 2},
        },
        seed=seed,
        device="cpu",
    )
    began = time.perf_counter()
    model.learn(steps)
    print(time.perf_counter() - began)
    played = VecNormalize(make_vec_env(w.env, 1, seed), training=False)
    played.obs_rms = envs.obs_rms
    evaluate_policy(model, played, n_eval_episodes=1)
    envs.close()


def peer(name: str, steps: int, seed: int, vector: str) -> Timing:
    call = f"from gymnasium_speed import train_peer; train_peer{(name, steps, seed, vector)!r}"
    whole, printed = timed([sys.executable, "-c", call])
    return Timing(whole, float(printed.splitlines()[-1]))


def timed(command: list[str | Path]) -> tuple[float, str]:
    environment = os.environ | {"THORNDIKE_PYTHON": sys.executable}
    began = time.perf_counter()
    finished = subprocess.run(command, cwd=HERE, env=environment, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(f"{command} failed:\n{finished.stderr}")
    return time.perf_counter() - began, finished.stdout


def one_round(name: str, steps: int, seed: int, vector: str) -> tuple[Timing, Timing]:
    """The baseline, and then what is compared with it."""
    if name != "workers":
        return peer(name, steps, seed, vector), thorndike(WORKLOADS[name], steps, seed)
    one, two = (thorndike(BUSY, steps, seed, f"workers: {n}", '"seconds": 1e-3') for n in (1, 2))
    return one, two


def main() -> None:
    names = [*WORKLOADS, "workers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=names, help="default: all")
    parser.add_argument("--steps", type=int, default=131_072, help="a multiple of 4,096")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trainer (default: 3)")
    parser.add_argument("--vector", choices=["dummy", "subproc"], default="dummy", help="SB3's")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.steps < 1 or arguments.steps % 4096:
        parser.error("--rounds must be at least 1, and --steps a positive multiple of 4,096")
    print("| Workload | Baseline, s | Ours, s | Whole run | Training loop |")
    print("|---|---:|---:|---:|---:|")
    for name in arguments.workload or names:
        seeds = range(1, arguments.rounds + 1)
        rounds = [one_round(name, arguments.steps, seed, arguments.vector) for seed in seeds]
        baseline, ours = (statistics.median(pair[side].whole for pair in rounds) for side in (0, 1))
        loop = statistics.median(first.training / second.training for first, second in rounds)
        print(f"| {name} | {baseline:.1f} | {ours:.1f} | {baseline / ours:.2f}x | {loop:.2f}x |")


if __name__ == "__main__":
    main()
