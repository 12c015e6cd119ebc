"""A pytest plugin that finds the built Python package, and keeps it off the user's store."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("EINLOOM_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
PACKAGES = BUILD / "share/einloom/python"

_folder = tempfile.TemporaryDirectory()
sys.path.append(str(PACKAGES))


def pytest_ignore_collect(collection_path):
    """A sanitized build has no Python package."""
    if "EINLOOM_SANITIZER_REPORTS" in os.environ and collection_path.name == "python":
        return True
    return None


@pytest.fixture
def package_environment(monkeypatch):
    """For this process, and for the Pythons that a test starts."""
    monkeypatch.setenv("EINLOOM_STORE", f"{_folder.name}/store.db")
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    for name in ("OMP_NUM_THREADS", "EINLOOM_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["process", "daemon"])
def api(request, package_environment):
    """Runs a test on the package's own functions, and on a connection's."""
    import einloom

    if request.param == "process":
        yield einloom
        return
    with einloom.connect(request.getfixturevalue("daemon").address) as connection:
        yield connection
