"""What differs on Windows, under Wine and with a Windows Python."""

import signal
import sys

import pytest
from builds import (
    COMMANDS,
    WINDOWS,
    WINDOWS_PYTHON,
    finish,
    results,
    sets,
    start,
    summary,
    wait_for,
)
from builds import thorndike as run_on

pytestmark = pytest.mark.usefixtures("wine")
EXPERIMENT = """(env: CartPole, steps: 256, num_envs: 4, evaluation: (episodes: 1),\r
    agent: Ppo(network: [Linear(8), Tanh], rollout_steps: 8, batch_size: 32, epochs: 1))\r
"""
TRAIN = ["train", "e.ron", "--quiet", "--resume", "--out"]


@pytest.fixture
def folder(envs_folder):
    (envs_folder / "e.ron").write_text(EXPERIMENT, encoding="utf-16")
    return envs_folder


def thorndike(folder, *arguments, status=0):
    return run_on("windows", folder, *arguments, status=status)


def python(folder, code):
    return start(["wine", WINDOWS_PYTHON, "-c", code], folder)


def start_walk(folder, args, *settings, platform="windows", out="run", interpreter=None):
    env = f'env=Gymnasium(entry_point: "windows_envs:Walk", args: {{{args}}})'
    own = f"Z:{WINDOWS_PYTHON}" if platform == "windows" else sys.executable
    command = [*COMMANDS[platform], *TRAIN, out, *sets(env, *settings)]
    return start(command, folder, THORNDIKE_PYTHON=interpreter or own)


def test_a_python_env_trains_and_resumes_to_the_bits_of_linux(folder):
    # An observation of this size does not fit a socket's buffer.
    args = '"fault": "greet", "size": 30_000'
    _, errors = finish(start_walk(folder, args, "steps=96", "workers=2"))
    assert "привет from win32 🙂" in errors
    finish(start_walk(folder, args, "workers=0"))
    for steps in ("steps=96", "steps=256"):
        finish(start_walk(folder, args, steps, platform="native", out="linux"))
    assert results(folder / "run") == results(folder / "linux")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exception", "gearbox is on fire"),
        ("exit", "ended with exit code: 7"),
        ("hang", "timed out"),
    ],
)
def test_a_fault_of_a_python_env_is_named(folder, fault, cause):
    trainer = start_walk(folder, f'"fault": "{fault}"', "workers=1", "env_timeout=3")
    _, errors = finish(trainer, status=1)
    assert "env 0 failed at its step 9" in errors and cause in errors


def test_an_interpreter_that_is_missing_or_ends_is_refused(folder):
    for interpreter in ("absent", "hostname"):
        _, errors = finish(start_walk(folder, "", interpreter=interpreter), status=2)
        assert f"`{interpreter}` cannot be used" in errors


def test_nothing_outlives_a_trainer_that_is_killed(folder):
    def can_remove():
        process = python(folder, "import os; os.remove('held')")
        process.communicate()
        return process.returncode == 0

    trainer = start_walk(folder, '"fault": "hang"', "workers=0")
    try:
        wait_for((folder / "holding").exists)
        assert not can_remove()
    finally:
        trainer.kill()
    wait_for(can_remove)


def test_ctrl_c_leaves_a_checkpoint_and_a_command_that_cmd_takes(folder):
    trainer = start_walk(folder, "", "steps=1e9", "checkpoint.every=Steps(64)", out="a run")
    wait_for(lambda: any(folder.glob("a run/checkpoints/*.safetensors")))
    assert "in use by another run" in thorndike(folder, *TRAIN, "a run", status=2)[1]
    trainer.send_signal(signal.SIGINT)
    command = finish(trainer, status=130)[0].partition("Resume: ")[2].strip()
    assert summary(folder / "a run")["status"] == "interrupted"
    (folder / "resume.bat").write_text(f"{command} --set stop.seconds=0.01\r\n")
    finish(
        start(["wine", "cmd", "/c", "resume.bat"], folder, THORNDIKE_PYTHON=f"Z:{WINDOWS_PYTHON}")
    )
    resumed = summary(folder / "a run")
    assert (resumed["status"], resumed["inexact"]) == ("finished", [])


@pytest.mark.parametrize(("event", "status"), [(1, 130), (2, 129)], ids=["Ctrl-Break", "close"])
def test_the_consoles_other_events_leave_a_checkpoint(folder, event, status):
    """Wine's console sends neither. Windows does so by starting a thread at `CtrlRoutine`."""
    command = [f"Z:{WINDOWS}", *TRAIN, "run", *sets("steps=1e9", "checkpoint.every=Steps(64)")]
    code = f"""if True:
        import glob, subprocess, time
        from ctypes import c_void_p, windll
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        trainer = subprocess.Popen({command}, **pipes)
        try:
            while trainer.poll() is None and not glob.glob("run/checkpoints/*.safetensors"):
                time.sleep(0.01)
            process, routine = c_void_p(trainer._handle), windll.kernelbase.CtrlRoutine
            windll.kernel32.CreateRemoteThread(process, None, 0, routine, {event}, 0, None)
            print(trainer.wait(60))
        finally:
            trainer.kill()
    """
    assert int(finish(python(folder, code))[0]) == status
    stopped = summary(folder / "run")
    assert stopped["status"] == "interrupted"
    assert any(folder.glob(f"run/checkpoints/*{stopped['steps']}.safetensors"))


def test_a_file_that_another_program_has_open_is_waited_for_and_then_named(folder):
    thorndike(folder, *TRAIN, "run")
    before = results(folder / "run")
    reader = python(folder, "held = open('run/metrics.csv'); print(flush=True); input()")
    reader.stdout.readline()
    _, errors = thorndike(folder, *TRAIN, "run", "--set=steps=512", status=1)
    assert "metrics.csv" in errors and "another program may have it open" in errors
    assert results(folder / "run") == before

    trainer = start([*COMMANDS["windows"], *TRAIN, "run", "--set=steps=512"], folder)
    wait_for((folder / "run/metrics.csv.partial").exists)
    reader.communicate("\n")
    finish(trainer)
    assert summary(folder / "run")["steps"] == 512


def test_a_sweep_runs_and_is_compared_by_a_wildcard(folder):
    grid = '{"agent.network": [[Linear(3)], [Linear(4), Relu]], "agent.gamma": [0.9]}'
    (folder / "s.ron").write_text(f'Sweep(experiment: "e.ron", seeds: [1, 2], grid: {grid})')
    thorndike(folder, "sweep", "s.ron", "--out", r"runs\there", "--quiet")
    run_on("native", folder, "sweep", "s.ron", "--out", "runs/here", "--quiet")
    here = sorted(folder.glob("runs/here/*=*"))
    assert len(here) == 4
    assert all(results(run) == results(folder / "runs/there" / run.name) for run in here)
    table = thorndike(folder, "compare", r"runs\there\*", "--plot", "curves.svg")[0]
    assert table == run_on("native", folder, "compare", *here)[0]


def test_a_name_that_a_folder_cannot_have_is_refused(folder):
    assert "cannot use what?" in thorndike(folder, *TRAIN, "what?", status=2)[1]


def test_the_deepest_file_fits_the_stack_of_msvc(folder):
    """Its linker gives the main thread 1 MiB, which is a field of the program's header."""
    program = bytearray(WINDOWS.read_bytes())
    at = int.from_bytes(program[0x3C:0x40], "little") + 96
    assert int.from_bytes(program[at : at + 8], "little") == 2 << 20
    program[at : at + 8] = (1 << 20).to_bytes(8, "little")
    (folder / "small.exe").write_bytes(program)

    def train(depth, status):
        layers = f"agent.network={'[Residual(' * depth}[Tanh]{')]' * depth}"
        command = ["wine", "small.exe", *TRAIN, f"run-{depth}", *sets(layers)]
        return finish(start(command, folder), status)[1]

    train(28, status=0)
    assert "nested too deeply" in train(1000, status=2)
