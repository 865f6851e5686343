"""What only the emulated driver can show: other machines, and the calls that a run makes.

It is in $THORNDIKE_EMULATOR, and this machine must have no real driver or cuBLAS.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from runs import DQN, PPO, SAC, Run, program


@pytest.mark.parametrize(
    ("libraries", "variables", "advice"),
    [
        ([], {}, "no NVIDIA driver was found"),
        (["cuda"], {}, "cuBLAS 12 or 13 was not found"),
        (["cuda", "cublas"], {"EMULATED_GPUS": "0"}, "shows no GPU"),
        (["cuda", "cublas"], {"EMULATED_DRIVER": "11080"}, "too old: it supports CUDA 11.8"),
        (["cuda", "cublas"], {"EMULATED_DRIVER": "12040"}, "rebuild with the nvcc of CUDA 12.4"),
        (["cuda", "cublas"], {"EMULATED_CAPABILITY": "61"}, "THORNDIKE_CUDA_ARCH=compute_61"),
        (["cuda", "cublas"], {"EMULATED_MEMORY": "1000"}, "could not allocate 33554432 bytes"),
    ],
)
def test_an_unfit_machine_is_refused_and_still_trains_on_its_cpu(
    libraries, variables, advice, tmp_path
):
    for name in libraries:
        shutil.copy(Path(os.environ["THORNDIKE_EMULATOR"]) / f"lib{name}.so", tmp_path)
    run, variables = Run(tmp_path, DQN), variables | {"LD_LIBRARY_PATH": str(tmp_path)}
    finished = run.attempt(**variables)
    assert finished.returncode == 2 and "device: " in finished.stderr and advice in finished.stderr
    assert not run.out.exists()
    run.train("device=Cpu", **variables)


def test_the_second_gpu_gives_the_bits_of_the_first(tmp_path):
    first, second = (Run(tmp_path / str(n), DQN).train(f"device=Cuda({n})") for n in range(2))
    assert first.numbers() == second.numbers()


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        # The replay's copy, which is allocated before training.
        (["steps=1000000", "agent.replay.capacity=1000000"], (1_000_004 + 1024) * 16),
        # In `shortfall`, an operator that would panic.
        (["agent.quantiles=160", "agent.batch_size=8"], 8 * 160 * 160 * 4),
    ],
)
def test_running_out_of_memory_is_an_error_with_the_size(settings, size, tmp_path):
    finished = Run(tmp_path, DQN, settings).attempt(EMULATED_MEMORY=str(38 << 20))
    assert finished.returncode == 1 and "panicked" not in finished.stderr
    assert f"out of GPU memory: could not allocate {size} bytes" in finished.stderr


@pytest.mark.parametrize("text", [DQN, PPO, SAC], ids=["dqn", "ppo", "sac"])
def test_a_fault_on_the_gpu_ends_the_run_with_the_drivers_words(text, tmp_path):
    for launch in [1, 700, 1500]:
        finished = Run(tmp_path / str(launch), text).attempt(EMULATED_FAULT=str(launch))
        assert finished.returncode == 1 and "panicked" not in finished.stderr
        assert "illegal memory access" in finished.stderr


def calls_per_update(folder, text, settings, repeats):
    """What each further update adds to the driver's counts, as the setting `repeats` goes up."""
    counts = []
    for count in [6, 9]:
        run, report = Run(folder / str(count), text, settings), folder / "report.json"
        run.train(f"agent.{repeats}={count}", EMULATED_REPORT=str(report))
        counts.append(json.loads(report.read_text()) | {"updates": run.summary()["updates"]})
    added = {key: counts[1][key] - counts[0][key] for key in counts[0]}
    return {key: count / added["updates"] for key, count in added.items()}


@pytest.mark.parametrize(
    ("text", "settings", "repeats", "graphs"),
    [
        (DQN, ["steps=48"], "gradient_steps", 1),
        (PPO, ["steps=96"], "epochs", 1),
        (SAC, ["steps=40", "agent.train_every=4"], "gradient_steps", 3),
    ],
    ids=["dqn", "ppo", "sac"],
)
def test_an_update_is_replayed_and_does_not_wait(text, settings, repeats, graphs, tmp_path):
    calls = calls_per_update(tmp_path, text, settings, repeats)
    assert (calls["graphs"], calls["kernels"], calls["waits"]) == (graphs, 0, 0), calls


def test_the_runs_of_a_sweep_replay_their_own_graphs(tmp_path):
    (tmp_path / "e.ron").write_text(DQN)
    settings = '{"device": Cuda(0), "evaluation": (every: AtEnd, episodes: 1)}'
    sweep, report = tmp_path / "sweep.ron", tmp_path / "report.json"
    sweep.write_text(f'Sweep(experiment: "e.ron", seeds: [1, 2, 3, 4], set: {settings})')
    counts = {}
    for jobs in ["1", "4"]:
        command = [program("thorndike"), "sweep", sweep, "--out", tmp_path / jobs, "--jobs", jobs]
        subprocess.run(command, check=True, env=os.environ | {"EMULATED_REPORT": str(report)})
        counts[jobs] = json.loads(report.read_text())
    # One after another, a run may find the graphs of the one before.
    assert 0 < counts["4"]["captures"] <= 4 * counts["1"]["captures"], counts
    assert counts["4"]["kernels"] <= 4 * counts["1"]["kernels"], counts
    assert counts["4"]["replayed"] >= 0.8 * counts["1"]["replayed"], counts


def test_a_batch_of_images_is_gathered_on_the_gpu(tmp_path):
    settings = ["env=Catch(rows: 20, columns: 20)", "frame_stack=4", "agent.network=[]", "steps=24"]
    calls = calls_per_update(tmp_path, DQN, settings, "gradient_steps")
    # Less than the bytes of a tenth of the batch's 96 frames.
    assert 0 < calls["uploaded"] < 9.6 * 400, calls
