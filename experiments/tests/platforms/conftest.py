import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wine():
    """Keeps Wine's services running. One that a test started would hold that test's pipes open."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run(["wineserver", "--wait"], check=True, timeout=60, **quiet)
    subprocess.run(["wineserver", "--persistent"], check=True, **quiet)
    subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)
    yield
    subprocess.run(["wineserver", "--kill"], check=True)


@pytest.fixture
def envs_folder(tmp_path):
    """Holds `windows_envs.py`, under a name with a space and another script."""
    folder = tmp_path / "мои опыты"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("windows_envs.py"), folder)
    return folder


@pytest.fixture(params=["arm", "windows"])
def platform(request):
    if request.param == "windows":
        request.getfixturevalue("wine")
    return request.param
