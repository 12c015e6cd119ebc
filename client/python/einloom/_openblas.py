"""Keeps OpenBLAS's idle threads off the cores that a contraction needs.

After each of its calls they spin for tens of milliseconds, and a contraction that follows takes up
to twice as long. NumPy, SciPy and PySCF each carry a copy of it.
"""

import ctypes
import os
import threading
from pathlib import Path

_SETTING = "OPENBLAS_THREAD_TIMEOUT"
_LOG2_CYCLES = 4  # The least. Even 0.1 ms slows the small contractions that follow.
# As around a fork, the threads end and start again. Only then do they take a new setting.
_RESTART = ("openblas_read_env", "blas_thread_shutdown_", "blas_thread_init")


def shorten_spinning() -> None:
    """Does nothing if the user has set how long they spin."""
    if _SETTING in os.environ:
        return
    os.environ[_SETTING] = str(_LOG2_CYCLES)  # For the copies that are loaded later.
    if threading.active_count() > 1:  # Another thread may be inside one.
        return
    for library in _loaded_copies():
        if all(hasattr(library, name) for name in _RESTART):
            for name in _RESTART:
                library[name]()


def _loaded_copies() -> list[ctypes.PyDLL]:
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        paths = {Path(line.split(maxsplit=5)[-1]) for line in mappings}
        return [ctypes.PyDLL(str(p), os.RTLD_NOLOAD) for p in paths if "openblas" in p.name]
    except OSError:  # There is no /proc, or a library's file has been replaced.
        return []
