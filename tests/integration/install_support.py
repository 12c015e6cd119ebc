"""Builds users' projects against an installed einloom. conftest.py's `prefix` is the install."""

import re
import subprocess
from collections import defaultdict

from conftest import ROOT


def without(*packages):
    """CMake's flags that hide these packages from a project."""
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in packages]


WITHOUT_UNWANTED = without("gRPC", "SQLite3", "GTest")


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, folder, prefix, flags=WITHOUT_UNWANTED):
    # Debian's compiler does this by default, and others don't.
    flags = ["-DCMAKE_EXE_LINKER_FLAGS_INIT=-Wl,--as-needed", *flags]
    run("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", folder)


def files_of(page):
    """A page's files. Each is the blocks of code that follow comments with its name."""
    text = (ROOT / page).read_text()
    files = defaultdict(str)
    for name, block in re.findall(r"<!-- file: (\S+) -->\n```\w*\n(.*?)```", text, re.DOTALL):
        files[name] += block
    return dict(files)
