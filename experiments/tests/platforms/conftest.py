import subprocess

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


@pytest.fixture(params=["arm", "windows"])
def platform(request):
    if request.param == "windows":
        request.getfixturevalue("wine")
    return request.param
