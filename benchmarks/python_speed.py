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
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
torch.set_num_threads({threads})
model = PPO("MlpPolicy", make_vec_env("{w.env}", {w.num_envs}), n_steps={w.rollout_steps},
    n_epochs={w.epochs}, gamma={w.gamma}, gae_lambda={w.gae_lambda}, ent_coef={w.entropy_coef},
    learning_rate={w.learning_rate}, seed={seed}, device="cpu")
model.learn({steps})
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


def run(script: str, **values: object) -> tuple[float, str]:
    """The seconds that a script takes, from the interpreter's start, and what it prints."""
    source = script.format(**values)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", source], cwd=folder, text=True)
        return time.perf_counter() - began, printed


def compare(name: str, rounds: int, threads: list[int]) -> None:
    def median(script: str, **values: object) -> float:
        values |= {"w": WORKLOADS[name], "steps": STEPS}
        return statistics.median(run(script, seed=seed, **values)[0] for seed in range(rounds))

    theirs, count = min((median(THEIRS, threads=count), count) for count in threads)
    ours = median(OURS)
    print(f"{name}: {theirs:.1f} s on {count} thread(s), {ours:.2f} s, {theirs / ours:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=[*WORKLOADS, "predict"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, action="append", help="PyTorch's, to try")
    arguments = parser.parse_args()
    threads = arguments.threads or sorted({1, len(CORES)})
    # This brings the files into the cache.
    run("import stable_baselines3, thorndike")
    print("Stable-Baselines3, Thorndike, and their ratio")
    for name in arguments.workload or [*WORKLOADS, "predict"]:
        if name in WORKLOADS:
            compare(name, arguments.rounds, threads)
        else:
            theirs, ours = map(float, run(PREDICT, threads=threads)[1].split())
            print(f"predict: {theirs:.0f} µs, {ours:.1f} µs, {theirs / ours:.0f}x")


if __name__ == "__main__":
    main()
