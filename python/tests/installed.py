"""What must work with nothing installed but the wheel and what it requires."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import thorndike as td

assert Path(td.__file__).is_relative_to(sys.prefix)
agent, settings = td.Ppo(rollout_steps=64), {"num_envs": 2, "evaluation": {"episodes": 2}}
whole = td.train("CartPole-v1", agent, 512, out="whole", **settings)
with td.Run(lambda: gym.make("CartPole-v1"), agent, 512, out="halves", **settings) as run:
    run.learn(256)
td.train(
    lambda: gym.make("CartPole-v1"), agent, 512, out="halves", resume=True, workers=2, **settings
)
assert td.load("halves").to_bytes() == whole.policy.to_bytes()
assert whole.policy.predict([0, 0, 0, 0])[0] in (0, 1)

command = Path(sys.executable).with_name("thorndike")
subprocess.run([command, "train", "whole/experiment.ron", "--out", "again"], check=True)
assert td.load("again").to_bytes() == whole.policy.to_bytes()
