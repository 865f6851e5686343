"""What training leaves alone in its caller's process, and Ctrl-C."""

import _thread
import json
import os
import pty
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import thorndike as td
from small_envs import PPO, Walk, at_call, train, weights


def process_state():
    generator = np.random.get_state()
    return (
        (random.getstate(), generator[1].tobytes(), generator[2:], np.random.get_bit_generator()),
        (dict(vars(random)), dict(vars(random.Random)), np.random.bit_generator.randbits),
        ([signal.getsignal(it) for it in signal.valid_signals()], list(sys.path), dict(os.environ)),
    )


def test_generators_and_handlers_are_the_callers_whenever_it_has_control():
    # Each now holds a spare normal draw.
    random.seed(1), np.random.seed(1), random.gauss(0, 1), np.random.normal()
    before, during = process_state(), []
    run = train(Walk, callback=lambda run: during.append(process_state()))
    run.policy.predict(np.zeros(3), deterministic=False)
    with pytest.raises(ZeroDivisionError):
        train(lambda: Walk(lambda: 1 / 0))
    assert [*during, process_state()] == [before] * 3


def test_the_callers_draws_do_not_change_a_run():
    def draw(run):
        random.seed(), np.random.seed(), np.random.default_rng()

    assert weights(train(Walk, callback=draw)) == weights(train(Walk))


def test_runs_on_several_threads_give_their_own_weights():
    def of_seed(seed):
        return weights(train(Walk, steps=2048, seed=seed))

    before = process_state()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(of_seed, range(3))) == list(map(of_seed, range(3)))
    assert process_state() == before


def test_a_forked_process_can_train(script):
    printed = script("""
        import multiprocessing, thorndike as td
        from small_envs import train, weights

        def work(seed):
            return weights(train("Pendulum-v1", td.Sac(), 120, seed=seed))

        first = work(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work, [0]).get(100) == first)
    """)
    assert printed == "True\n"


def test_other_threads_run_during_one_long_iteration():
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.monotonic())

    with td.Run(td.envs.CartPole(), td.Ppo(rollout_steps=16_384), 10**6, quiet=True) as run:
        (thread := threading.Thread(target=tick)).start()
        began = time.monotonic()
        run.learn(1)
        third = (time.monotonic() - began) / 3
        done.set()
        thread.join()
    assert any(began + third < at < began + 2 * third for at in ticks)


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize("press", [press_ctrl_c, _thread.interrupt_main])
def test_ctrl_c_in_a_step_checkpoints_and_the_run_resumes_exactly(press):
    with pytest.raises(KeyboardInterrupt):
        train(lambda: Walk(at_call(70, press)), out="run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["status"], summary["steps"]) == ("interrupted", 96)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    resumed = train(lambda: Walk(at_call(0, press)), out="run", resume=True)
    assert weights(resumed) == weights(train(Walk))


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (td.envs.CartPole(), {}),
        (Walk, {"workers": 1}),
        # An evaluation that would take hours.
        (
            td.envs.MountainCar(max_episode_steps=None),
            {"evaluation": {"every": td.Steps(1), "max_episode_steps": 10**12}},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::thorndike.RunWarning")
def test_ctrl_c_reaches_a_run_that_is_not_in_python(env, settings):
    run = td.Run(env, PPO, 10**12, quiet=True, **settings)
    threading.Timer(0.5, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        run.learn()
    assert run.summary["status"] == "interrupted"
    assert (run.folder / "policy.safetensors").exists()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_second_ctrl_c_ends_the_wait_for_an_env_that_hangs(workers):
    run = td.Run(lambda: Walk(lambda: time.sleep(600)), PPO, 64, quiet=True, workers=workers)
    for delay in (0.5, 1):
        threading.Timer(delay, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        run.learn()
    assert run.summary["status"] == "failed"


def test_the_callers_own_handler_is_called_after_the_checkpoint():
    found = []

    def handler(*_):
        found.append(Path("run/policy.safetensors").exists())

    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train(lambda: Walk(at_call(5, press_ctrl_c)), out="run")
        assert (found, signal.getsignal(signal.SIGINT)) == ([True], handler)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_import_needs_only_numpy_and_gymnasium(script):
    printed = script("""
        import sys, gymnasium, numpy.random
        before = set(sys.modules)
        import thorndike
        added = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(added - sys.stdlib_module_names))
    """)
    assert printed == "['thorndike', 'thorndike_bridge']\n"


def test_progress_goes_to_a_replaced_stderr_unless_the_run_is_quiet(capsys):
    train(Walk)
    assert capsys.readouterr() == ("", "")
    train(Walk, quiet=False)
    assert "█ 256/256 steps" in capsys.readouterr().err.rpartition("\r")[2]


def test_a_terminal_gets_a_bar():
    source = (
        "import thorndike as td; td.train(td.envs.CartPole(), td.Ppo(), 10**9, stop={'seconds': 1})"
    )
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", source],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen), os.close(terminal)
    assert "░" in shown
    assert "/1,000,000,000 steps" in shown
