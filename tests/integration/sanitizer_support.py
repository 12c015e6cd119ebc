"""A pytest plugin for `./dev test-sanitizers`, which sets EINLOOM_SANITIZER_REPORTS to the folder
where the programs leave their reports. Without that variable it changes nothing.
"""

import os
from pathlib import Path

import pytest

REPORTS = os.environ.get("EINLOOM_SANITIZER_REPORTS")


def pytest_configure(config):
    config.addinivalue_line("markers", "no_sanitizer(reason): skipped by ./dev test-sanitizers")


def pytest_collection_modifyitems(items):
    for item in items if REPORTS else []:
        if marker := item.get_closest_marker("no_sanitizer"):
            item.add_marker(pytest.mark.skip(reason=marker.args[0]))


@pytest.fixture(autouse=bool(REPORTS))
def no_new_report():
    """Blames the test during which a report came, even one that expected its program to fail."""
    before = set(Path(REPORTS).iterdir())
    yield
    if new := set(Path(REPORTS).iterdir()) - before:
        pytest.fail("\n".join(file.read_text(errors="replace") for file in new), pytrace=False)
