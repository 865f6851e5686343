"""Times whole Python scripts, and `predict`, beside Stable-Baselines3 with the same settings.

Run it on an otherwise idle machine, with an interpreter that has this package,
`stable-baselines3` and `gymnasium[box2d]`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

from gymnasium_speed import WORKLOADS as ZOO
from gymnasium_speed import Workload
from measuring import CORES

STEPS = 65_536
# What both trainers default to.
DEFAULTS = Workload("CartPole-v1", 1, 3e-4, 0.99, 10, 0.95, rollout_steps=2048)
WORKLOADS = {
    "cartpole": DEFAULTS,
    "lunar-lander": replace(DEFAULTS, env="LunarLander-v3"),
    "lunar-lander-16": ZOO["lunar-lander"],
}
OURS = """
import thorndike as td
agent = td.Ppo(optimizer=td.Adam(lr={w.learning_rate}, eps=1e-5),
    rollout_steps={w.rollout_steps},
    epochs={w.epochs}, gamma={w.gamma}, gae_lambda={w.gae_lambda}, entropy_coef={w.entropy_coef})
td.train("{w.env}", agent, {steps}, num_envs={w.num_envs}, seed={seed}, quiet=True,
    evaluation=dict(every=td.Never()))
"""
THEIRS = """
import time, torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
torch.set_num_threads({threads})
model = PPO("MlpPolicy", make_vec_env("{w.env}", {w.num_envs}), n_steps={w.rollout_steps},
    n_epochs={w.epochs}, gamma={w.gamma}, gae_lambda={w.gae_lambda}, ent_coef={w.entropy_coef},
    learning_rate={w.learning_rate}, seed={seed}, device="cpu")
began = time.perf_counter()
model.learn({steps})
print(time.perf_counter() - began)
model.save("model")
"""
PREDICT = """
import timeit, torch, thorndike as td
from stable_baselines3 import PPO
model = PPO("MlpPolicy", "CartPole-v1", device="cpu")
observation = model.observation_space.sample().clip(-1, 1)
def microseconds(policy, calls):
    times = timeit.repeat(lambda: policy.predict(observation, deterministic=True), number=calls)
    return sorted(times)[2] / calls * 1e6
theirs = []
for threads in {threads}:
    torch.set_num_threads(threads)
    theirs.append(microseconds(model, 1000))
print(min(theirs), microseconds(td.from_sb3(model), 20_000))
"""
THREADS = sorted({1, len(CORES)})


def run(script: str, **values: object) -> tuple[float, str]:
    """The seconds that a script takes, from the interpreter's start, and what it prints."""
    source = script.format(**values)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", source], cwd=folder, text=True)
        return time.perf_counter() - began, printed


def compare(name: str, rounds: int) -> None:
    workload = WORKLOADS[name]
    # One rollout finds the faster thread count, and brings the files into the cache.
    trial = {"w": workload, "steps": 1, "seed": 0}
    threads = min(THREADS, key=lambda it: float(run(THEIRS, threads=it, **trial)[1]))
    run(OURS, **trial)
    times = [
        [run(it, w=workload, steps=STEPS, seed=seed, threads=threads)[0] for it in (THEIRS, OURS)]
        for seed in range(rounds)
    ]
    theirs, ours = map(statistics.median, zip(*times, strict=True))
    print(f"{name}: {theirs:.1f} s on {threads} thread(s), {ours:.2f} s, {theirs / ours:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=[*WORKLOADS, "predict"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("Stable-Baselines3, Thorndike, and their ratio")
    for name in arguments.workload or [*WORKLOADS, "predict"]:
        if name in WORKLOADS:
            compare(name, arguments.rounds)
        else:
            theirs, ours = map(float, run(PREDICT, threads=THREADS)[1].split())
            print(f"predict: {theirs:.0f} µs, {ours:.1f} µs, {theirs / ours:.0f}x")


if __name__ == "__main__":
    main()
