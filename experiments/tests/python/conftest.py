"""Runs of the real `train` binary, which `cargo build` must have made."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TRAIN = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "train"


def train(experiment, out, *settings, launcher=(), flags=()):
    sets = [word for setting in settings for word in ("--set", setting)]
    path = ROOT / "experiments" / experiment
    subprocess.run([*launcher, TRAIN, path, "--out", out, "--quiet", *flags, *sets], check=True)
    return out


def thorndike(*arguments):
    command = [TRAIN.with_name("thorndike"), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="session")
def dqn_run(tmp_path_factory):
    return train("dqn.ron", tmp_path_factory.mktemp("runs") / "dqn")
