"""The agents on `Cuda`. These pass on a GPU, and on the emulated driver."""

import shutil
import subprocess

import pytest
from runs import DQN, PPO, SAC, VARIANTS, Run, program

CHECKPOINTS = "checkpoint=(every: Steps(48), keep: 100)"
each_variant = pytest.mark.parametrize("name", VARIANTS)


def cut_back(run, folder):
    """A copy of a run, as if it had been killed after its first checkpoint."""
    copy = Run(folder, run.file.read_text(), run.settings)
    shutil.copytree(run.out, copy.out)
    _, *later = sorted((copy.out / "checkpoints").iterdir())
    assert later
    for path in [*later, copy.out / "summary.json", copy.out / "policy.safetensors"]:
        path.unlink()
    return copy


@each_variant
def test_a_run_matches_the_cpus_and_checkpoints_move_both_ways(name, tmp_path):
    # In f64, rounding is too small to change an action.
    text, settings = VARIANTS[name]
    settings = [*settings, "dtype=F64", CHECKPOINTS]
    cpu = Run(tmp_path / "cpu", text, settings).train("device=Cpu")
    gpu = Run(tmp_path / "gpu", text, settings).train()
    expected = pytest.approx(cpu.numbers(), rel=1e-7, abs=1e-7)
    assert gpu.numbers() == expected
    assert any(tag.startswith("losses/") for tag, _ in gpu.numbers())
    for source, device in [(cpu, "Cuda(0)"), (gpu, "Cpu")]:
        moved = cut_back(source, tmp_path / f"to {device}")
        assert moved.train(f"device={device}", flags=["--resume"]).numbers() == expected


@each_variant
def test_replayed_eager_and_resumed_runs_have_the_same_bits(name, tmp_path):
    text, settings = VARIANTS[name]
    replayed = Run(tmp_path / "replayed", text, [*settings, CHECKPOINTS]).train()
    eager = Run(tmp_path / "eager", text, settings).train(THORNDIKE_CUDA_EAGER="1")
    resumed = cut_back(replayed, tmp_path / "resumed").train(flags=["--resume"])
    assert replayed.numbers() == eager.numbers() == resumed.numbers()


@pytest.mark.parametrize("dtype", ["F32", "F64"])
def test_first_weights_are_exactly_the_cpus(dtype, tmp_path):
    # Orthogonal weights of over 32 rows and columns are made by matrix products.
    settings = ["agent.network=[Linear(40), Linear(40)]", "agent.optimizer.lr=0", "agent.epochs=1"]
    weights = []
    for device in ["Cpu", "Cuda(0)"]:
        run = Run(tmp_path / device, PPO, [*settings, "steps=48", f"dtype={dtype}"])
        numbers = run.train(f"device={device}").numbers()
        weights.append({key: value for key, value in numbers.items() if "weight" in key[0]})
    assert weights[0] and weights[0] == weights[1]


def test_a_policy_plays_and_is_fine_tuned_on_the_other_device(tmp_path):
    for first, second in [("Cuda(0)", "Cpu"), ("Cpu", "Cuda(0)")]:
        trained = Run(tmp_path / f"on {first}", PPO).train(f"device={first}")
        start = f'start_from="{trained.out / "policy.safetensors"}"'
        still = Run(tmp_path / f"then {second}", PPO, [start, "agent.optimizer.lr=0", "steps=48"])
        still.train(f"device={second}")
        weights = [
            {key: value for key, value in run.numbers().items() if "weight" in key[0]}
            for run in (trained, still)
        ]
        assert weights[0] and weights[0] == weights[1]
        scores = [run.summary()["return_mean"] for run in (trained, still)]
        assert scores[0] == pytest.approx(scores[1], rel=1e-4)


@pytest.mark.parametrize("text", [DQN, PPO, SAC], ids=["dqn", "ppo", "sac"])
def test_divergence_stops_the_run_where_it_does_on_the_cpu(text, tmp_path):
    ends = []
    for device in ["Cpu", "Cuda(0)"]:
        run = Run(tmp_path / device, text, [f"device={device}", "agent.optimizer=Adam(lr: 1e30)"])
        finished = run.attempt()
        assert finished.returncode == 1 and "training diverged: the loss" in finished.stderr
        ends.append(run.summary()["steps"])
    assert ends[0] == ends[1]


def test_a_gpu_that_is_not_there_is_refused_by_check_too(tmp_path):
    run = Run(tmp_path, DQN)
    command = [program("thorndike"), "check", run.file, "--set", "device=Cuda(99)"]
    checked = subprocess.run(command, capture_output=True, text=True)
    for finished in [checked, run.attempt("device=Cuda(99)")]:
        assert finished.returncode == 2 and "there is no GPU 99" in finished.stderr
    assert not run.out.exists()
