"""A pytest plugin that loads descriptions. It is no conftest: other tests import that name."""

import json
import subprocess
import sys
import textwrap

import pytest

from air._load import load

# One line, so that line N of a test's text is line N + 1 of its file.
HEAD = "from air import *; import air, functools, math, typing; CREATE_DOMAIN('D', 1)\n"


@pytest.fixture
def describe(tmp_path, monkeypatch):
    """Loads describe(text, module=text, ...) in this process, as the file d.py and its siblings."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(text, **siblings):
        files = {"d": HEAD + textwrap.dedent(text).lstrip("\n"), **siblings}
        for name, content in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(content))
        try:
            return load(tmp_path / "d.py")
        finally:
            for name in files:
                sys.modules.pop(name, None)

    return run


@pytest.fixture
def spec_of(describe):
    """The same for a text that has no faults."""

    def run(text, **siblings):
        loaded = describe(text, **siblings)
        assert [str(fault) for fault in loaded.faults] == []
        return loaded.spec

    return run


@pytest.fixture
def require_valid(bin_dir, tmp_path):
    """Asserts that the validator finds no fault in a DomainSpec."""

    def check(spec):
        path = tmp_path / "d.json"
        path.write_text(json.dumps(spec))
        command = [bin_dir / "einloom-od", "check", path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr

    return check
