"""Other processors, emulated by qemu, train the same bits as this one."""

import platform

import pytest
from conftest import train

# Nehalem has neither AVX nor fused multiply-add; Haswell has AVX2 and no AVX-512.
# qemu-x86_64 can only run a binary that was built for x86-64.
PROCESSORS = ["Nehalem", "Haswell"] if platform.machine() == "x86_64" else []
SHORT = ["steps=1200", "evaluation.episodes=2", "agent.network=[Linear(35), Tanh, Linear(9), Relu]"]
RUNS = [("dqn.ron", SHORT), ("dqn.ron", [*SHORT, "dtype=F64", "env=Acrobot"])]
BRIEF = ["steps=1", "evaluation=(episodes: 1, max_episode_steps: 20)"]
NORMALIZED = "normalize=(observations: true, rewards: true)"
LAYERS = "agent.network=[Linear(37), Residual([LayerNorm, Linear(37), Gelu]), Lstm(5)]"
RMS_PROP = "agent.optimizer=RmsProp(lr: 1e-3, centered: true)"
RUNS += [
    ("dqn-catch.ron", [*BRIEF, "steps=200", "agent.learning_starts=100"]),
    ("ppo-memory.ron", [*BRIEF, "num_envs=8", "agent.epochs=2"]),
    ("sac.ron", [*BRIEF, "steps=505"]),
    ("sac.ron", [*BRIEF, "steps=503", "agent.replay=Prioritized(capacity: 100)", NORMALIZED]),
    ("ppo.ron", [*BRIEF, "env=Pendulum", "agent.epochs=2", LAYERS, NORMALIZED, RMS_PROP]),
]


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize(("experiment", "settings"), RUNS)
def test_the_weights_are_the_same(tmp_path, processor, experiment, settings):
    qemu = ["qemu-x86_64", "-cpu", processor]
    native = train(experiment, tmp_path / "native", *settings)
    emulated = train(experiment, tmp_path / "emulated", *settings, launcher=qemu)
    policy = "policy.safetensors"
    assert (native / policy).read_bytes() == (emulated / policy).read_bytes()
