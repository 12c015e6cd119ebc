"""Times each case as a body of llm.py and as llm.cpp, and checks that the two agree."""

import ctypes
import os
import re
import subprocess
import sys
import timeit
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark import table
from benchmark.operands import Array
from benchmark.ours import Einloom, with_empty_store
from benchmark.race import working_for
from benchmark.worker import Worker

FAMILY = "loops/"
HERE = Path(__file__).resolve().parent
COMPILER = "g++ -O3 -march=native -ffast-math -fopenmp"
RUNS = 20


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    length: int
    width: int
    batch: int = 1
    heads: int = 8
    states: int = 16
    causal: bool = False

    @property
    def function(self) -> str:
        return self.operator.partition("_")[0].capitalize()

    def arguments(self) -> list[Array]:
        rng = np.random.default_rng(0)

        def draw(low: float, high: float, *shape: int) -> Array:
            return rng.uniform(low, high, shape).astype(np.float32)

        if self.function == "Scan":
            rows, states = (self.batch, self.length), self.states
            return [
                draw(-1, 1, *rows, self.width),
                draw(0.001, 0.1, *rows, self.width),
                draw(-16, -1, self.width, states),
                *(draw(-1, 1, *rows, states) for _ in "BC"),
            ]
        shape = (self.batch, self.heads, self.length, self.width)
        others = (self.length, self.width // 2) if self.function == "Rope" else shape
        return [draw(-1, 1, *shape), draw(-1, 1, *others), draw(-1, 1, *others)]


CASES = [
    Case("scan", "SCAN", 1024, 1536),
    Case("scan-float32", "SCAN_FLOAT32", 1024, 1536),
    Case("scan-reordered", "SCAN_REORDERED", 1024, 1536),
    Case("scan-float32-wide", "SCAN_FLOAT32", 256, 200, batch=3, states=128),
    Case("attention", "ATTENTION", 512, 64),
    Case("attention-causal", "ATTENTION", 512, 64, causal=True),
    Case("rope", "ROPE", 2048, 128),
]


@dataclass(frozen=True)
class Timing:
    name: str
    ours: float
    compiled: float | None
    agrees: bool


def find_cases(only: re.Pattern[str]) -> list[Case]:
    return [case for case in CASES if only.search(FAMILY + case.name)]


def _time_compiled(case: Case, folder: Path) -> Iterator[float]:
    """In a worker, since a library built with -ffast-math changes how its process rounds."""
    sizes = ("batch", "heads", "length", "width", "states", "causal")
    macros = [f"-D{size.upper()}={int(getattr(case, size))}" for size in sizes]
    library = folder / f"{case.name}.so"
    command = [*COMPILER.split(), "-shared", "-fPIC", *macros, str(HERE / "llm.cpp")]
    subprocess.run([*command, "-o", library], check=True)
    function = ctypes.CDLL(str(library))[case.function]
    arrays = case.arguments()
    arrays.append(np.zeros_like(arrays[0]))
    addresses = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    seconds = min(timeit.repeat(lambda: function(*addresses), number=1, repeat=RUNS))
    np.save(folder / "theirs.npy", arrays[-1])
    yield seconds


def _time(case: Case, einloom: Einloom) -> Timing:
    folder, files = einloom.folder, []
    for position, array in enumerate(case.arguments()):
        files.append(f"argument{position}.npy")
        np.save(folder / files[-1], array)
    options = ["-o", "ours.npy", f"--repeat={RUNS}", *["--attr=causal=true"] * case.causal]
    ours = einloom.ask("call", f"llm.{case.operator}", *files, *options)["seconds"]
    worker = Worker(patience_seconds=120)
    compiled = None
    with closing(worker), working_for("g++", case.name, einloom.threads):
        (compiled,) = worker.stream(_time_compiled, case, folder)
    if compiled is None:
        return Timing(case.name, ours, None, agrees=False)
    found, wanted = (np.load(folder / f"{whose}.npy") for whose in ("ours", "theirs"))
    return Timing(case.name, ours, compiled, np.allclose(found, wanted, rtol=1e-4, atol=1e-5))


def compare(cases: list[Case], program: Path, threads: int, out: Path) -> bool:
    """Write the reports, and return whether every body gave the result of its C++."""
    with with_empty_store(program, threads) as einloom:
        # The description imports NumPy, which this Python has.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(
            [einloom.program, "--store=store.db", "domain", "register", HERE / "llm.py"],
            cwd=einloom.folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        timings = [_time(case, einloom) for case in cases]
    rows = [
        [
            it.name,
            table.format_time(it.ours),
            table.format_time(it.compiled),
            f"{it.ours / it.compiled:.2f}" if it.compiled and it.agrees else "failed",
        ]
        for it in timings
    ]
    heads = ["Case", "Body", f"`{COMPILER}`", "Body ÷ C++"]
    text = f"{table.heading('Loops in bodies', threads)}\n{table.format_table(heads, rows)}\n"
    table.write_reports(out, "loops", text, threads=threads, results=timings)
    return all(it.agrees for it in timings)
