import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# A shell starts its background jobs with Ctrl-C ignored, and the trainer would leave it so.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.delenv("THORNDIKE_PYTHON", raising=False)


@pytest.fixture
def command():
    """Runs the installed `thorndike`."""

    def run(*arguments, status=0):
        program = Path(sys.executable).with_name("thorndike")
        finished = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        return finished.stdout + finished.stderr

    return run


@pytest.fixture
def script():
    """Runs source as a program of its own, and gives what it printed."""

    def run(source):
        Path("script.py").write_text(textwrap.dedent(source))
        finished = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run
