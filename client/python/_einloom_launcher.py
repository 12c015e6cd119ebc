"""The console scripts of the wheel, each of which becomes the real program.

This lies outside the package, because importing that would load NumPy and the engine for nothing.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).parent / "einloom" / "bin" / name
    if not os.environ.get("EINLOOM_PYTHON"):
        os.environ["EINLOOM_PYTHON"] = sys.executable
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: can't run {program}: {error.strerror}; install einloom again")


def einloom() -> NoReturn:
    _become("einloom")


def einloomd() -> NoReturn:
    _become("einloomd")
