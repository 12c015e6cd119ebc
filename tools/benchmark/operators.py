"""Times the compiled body of RMS_NORM, from the `nn` domain, beside NumPy's expression for it."""

import math
import timeit
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmark.ours import with_empty_store
from benchmark.race import working_for
from benchmark.worker import Worker

DOMAIN = Path(__file__).resolve().parents[2] / "tests/integration/domains/nn.py"
ROWS, WIDTH, RUNS = 4096, 1024, 50


def _time_numpy(folder: Path) -> Iterator[float]:
    x, gain = np.load(folder / "x.npy"), np.load(folder / "gain.npy")

    def expression() -> object:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * gain

    np.testing.assert_allclose(np.load(folder / "y.npy"), np.asarray(expression()), rtol=1e-4)
    yield min(timeit.repeat(expression, number=1, repeat=RUNS))


def compare(program: Path, threads: int) -> str:
    with with_empty_store(program, threads) as einloom:
        folder, rng = einloom.folder, np.random.default_rng(0)
        np.save(folder / "x.npy", rng.standard_normal((ROWS, WIDTH), np.float32))
        np.save(folder / "gain.npy", rng.standard_normal(WIDTH, np.float32))
        einloom.run("domain", "register", str(DOMAIN))
        call = ["call", "NN.RMS_NORM", "x.npy", "gain.npy", "-o", "y.npy", f"--repeat={RUNS}"]
        ours = einloom.ask(*call)["seconds"]
        worker = Worker(patience_seconds=60)
        theirs = math.nan
        with closing(worker), working_for("numpy", "RMS_NORM", threads):
            (theirs,) = worker.stream(_time_numpy, folder)
    return (
        f"RMS_NORM on {ROWS}x{WIDTH} float32: {ours * 1e3:.2f} ms compiled, "
        f"{theirs * 1e3:.2f} ms in NumPy, NumPy ÷ ours = {theirs / ours:.2f}"
    )
