"""The browser example, in Node beside the same source built natively, and in Chromium."""

import ctypes
import functools
import os
import random
import shutil
import struct
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from builds import CROSS, ROOT, TARGET, finish, sets, start, thorndike, wait_for
from safetensors import safe_open
from safetensors.numpy import save_file
from selenium import webdriver

MODULE = CROSS / "wasm32-unknown-unknown/debug/examples/browser.wasm"
NATIVE = ctypes.CDLL(TARGET / "debug/examples/libbrowser.so")
NATIVE.buffer.restype, NATIVE.rating.restype = ctypes.c_void_p, ctypes.c_double
PPO = "agent=Ppo(rollout_steps: 8, batch_size: 32, epochs: 1)"


def train(folder, *settings):
    short = sets("num_envs=8", "steps=12_000", "evaluation.every=Never", *settings)
    thorndike("native", folder, "train", "self-play-connect-four", "--out=run", "--quiet", *short)
    return folder / "run/policy.safetensors"


def load_natively(policy):
    file = policy.read_bytes()
    ctypes.memmove(NATIVE.buffer(ctypes.c_size_t(len(file))), file, len(file))
    assert NATIVE.load_policy() == 0


def compare_over_random_games(policy, moves):
    """Gives the last ratings."""
    load_natively(policy)
    draw, columns, expected = random.Random(1), [], []
    for _ in range(moves):
        choice = NATIVE.choose()
        ratings = [NATIVE.rating(ctypes.c_size_t(column)) for column in range(7)]
        expected.append(f"{choice} {struct.pack('7d', *ratings).hex()}")
        while (result := NATIVE.play(column := draw.randrange(7))) < 0:
            pass
        columns.append(str(column))
        if result > 0:
            NATIVE.new_game()
    command = ["node", Path(__file__).with_name("play.mjs"), MODULE, policy, *columns]
    assert finish(start(command, ROOT))[0].splitlines() == expected
    assert len(set(expected)) > moves / 2
    return ratings


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["dtype=F64", "agent.quantiles=5", "agent.loss=Huber"],
        [PPO, "agent.network=[Linear(37), LayerNorm, Gelu, Linear(3), Tanh, Linear(21), Sigmoid]"],
        [PPO, "agent.network=[Gru(18), Lstm(17)]", "frame_stack=2"],
    ],
    ids=["conv", "f64", "dense", "recurrent"],
)
def test_node_gives_the_native_actions_and_outputs(tmp_path, settings):
    compare_over_random_games(train(tmp_path, *settings), 300)


def test_a_multiply_add_is_rounded_once(tmp_path):
    """Each sum is 2^-70 from a tie, so rounding it first to f64 would give an even last place."""
    assert b"simd128" in MODULE.read_bytes()
    policy = train(tmp_path, "agent=Dqn(network: [Linear(2)])", "steps=8")
    with safe_open(policy, "numpy") as file:
        weights = {name: np.zeros_like(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        description = {"thorndike_policy": file.metadata()["thorndike_policy"]}
    odd, tiny = 1 + 2**-23, 2**-24 * (1 - 2**-23)
    signs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1], [1, 1], [1, -1], [-1, 1]])
    weights["0.bias"][:], weights["1.weight"][:] = odd, signs * [1, tiny]
    save_file(weights, policy, description)
    assert compare_over_random_games(policy, 1) == list(signs[:, 0] * odd)


@pytest.fixture
def page(tmp_path):
    """The example's folder, and a function that opens it in Chromium."""
    site = shutil.copytree(ROOT / "agents/examples/browser", tmp_path / "site")
    shutil.copy(MODULE, site)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site)
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        webdriver.Chrome(options, service) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def visit():
            browser.get(f"http://127.0.0.1:{server.server_port}")
            wait_for(lambda: "Loading" not in status(browser))
            return browser

        yield site, visit
        server.shutdown()


def status(browser):
    return browser.find_element("id", "status").text


def test_a_person_plays_whole_games_in_chromium(tmp_path, page):
    site, visit = page
    assert "policy.safetensors is not beside this page" in status(visit())
    shutil.copy(ROOT / "experiments/tests/samples/format-1/dqn/policy.safetensors", site)
    assert "not trained on Connect Four" in status(visit())

    load_natively(Path(shutil.copy(train(tmp_path), site)))
    browser = visit()
    assert "You are red" in status(browser)
    for button in ("first", "second"):
        browser.find_element("id", button).click()
        NATIVE.new_game()
        is_persons_turn, result, moves = button == "first", 0, 0
        while result == 0:
            if is_persons_turn:
                column = browser.find_elements("css selector", "#board button:enabled")[0]
                result = NATIVE.play(int(column.accessible_name[-1]) - 1)
                column.click()
            else:
                result = NATIVE.play(answer := NATIVE.choose())
                assert result or f"played column {answer + 1}" in status(browser)
            is_persons_turn, moves = not is_persons_turn, moves + 1
        winner = "The policy wins." if is_persons_turn else "You win."
        assert status(browser) == (winner if result == 1 else "It is a draw.")
        assert len(browser.find_elements("css selector", "#board span[class]")) == moves
        assert not browser.find_elements("css selector", "#board button:enabled")
