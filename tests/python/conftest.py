"""Builds the engine for the tests that need NumPy, or a compiler of their own."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def artifacts(*arguments):
    """What `cargo build` made, by the name of each target."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *arguments]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    return {message["target"]["name"]: message for message in messages if "filenames" in message}


@pytest.fixture(scope="session")
def example():
    """Runs an example. The whole workspace is named so that the build is that of `cargo test`."""
    names = [f"--example={path.stem}" for path in (ROOT / "examples").glob("*.rs")]
    built = artifacts("--workspace", *names)

    def run(name, *arguments):
        command = [built[name]["executable"], *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture(scope="session")
def rustc():
    """Compiles one file against the engine, built without its default features."""
    arguments = ["--package=thorndike-engine", "--no-default-features"]
    built = artifacts(*arguments, "--config=profile.dev.opt-level=0")["thorndike_engine"]
    metadata = Path(next(name for name in built["filenames"] if name.endswith(".rmeta")))
    engine = [f"--extern=thorndike_engine={metadata.with_suffix('.rlib')}", f"-L{metadata.parent}"]

    def run(source, output, *options):
        command = ["rustc", "--edition=2024", *engine, source, "-o", output, *options]
        return subprocess.run(command, capture_output=True, text=True)

    return run
