"""The builds that `.ci/platforms` makes, and running them."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
CROSS = TARGET / "platforms"
ARM = CROSS / "aarch64-unknown-linux-gnu/debug/thorndike"
WINDOWS = CROSS / "x86_64-pc-windows-gnu/debug/thorndike.exe"
WINDOWS_PYTHON = CROSS / "python/python.exe"
COMMANDS = {
    "native": [TARGET / "debug/thorndike"],
    "arm": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", ARM],
    "windows": ["wine", WINDOWS],
}


def start(command, folder, **environment):
    """Wine gives a program usable standard streams only if they are pipes."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, text=True, **pipes)


def finish(process, status=0):
    """Gives stdout and stderr."""
    try:
        out, errors = process.communicate(timeout=1200)
    finally:
        process.kill()
    assert process.returncode == status, out[-3000:] + errors[-3000:]
    return out, errors


def thorndike(platform, folder, *arguments, status=0):
    return finish(start([*COMMANDS[platform], *arguments], folder), status)


def sets(*settings):
    return [f"--set={setting}" for setting in settings]


def summary(run):
    return json.loads((run / "summary.json").read_text())


def results(run):
    """The policy's file, and the log without its timings."""
    rows = (run / "metrics.csv").read_text().splitlines()
    untimed = [row for row in rows if "/SPS," not in row and ",time/" not in row]
    return (run / "policy.safetensors").read_bytes(), untimed


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
