"""Random operands for every library, laid out as `einloom bench` lays out its own."""

import math
from collections import Counter
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy the name bfloat16)
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from benchmark.jobs import Job

Array = NDArray[Any]

# Values repeat, which makes filling fast. The period is prime, so that it lines up with no axis.
PERIOD = 100_003
# Small enough that no sum overflows 32 bits, and that none of a peer's 16-bit steps saturates.
LARGEST_INTEGER = 8


def _noise(length: int, deviation: float, dtype: np.dtype[Any], seed: int) -> Array:
    rng, count = np.random.default_rng(seed), min(length, PERIOD)
    period: Array
    if dtype.kind == "b":
        # So sparse that a product has both values, and a peer can't stop at a sum's first term.
        period = rng.random(count) < min(deviation**2, 0.5)
    elif dtype.kind == "i":
        period = rng.integers(-LARGEST_INTEGER, LARGEST_INTEGER, count, endpoint=True)
    else:
        real, imag = rng.normal(0, deviation, (2, count))
        period = (real + 1j * imag) * math.sqrt(0.5) if dtype.kind == "c" else real
    return np.resize(period.astype(dtype), length)


def random_operands(job: Job) -> list[Array]:
    """Return the same operands each time, scaled to keep every intermediate near 1."""
    holders = Counter("".join(job.terms))
    operands: list[Array] = []
    for i, (shape, extents) in enumerate(zip(job.shapes, job.operand_extents(), strict=True)):
        if job.arrays and job.arrays[i] != i:
            operands.append(operands[job.arrays[i]])
            continue
        dtype = np.dtype(job.operand_dtypes[i] if job.operand_dtypes else job.dtype)
        growth = sum(math.log(n) / holders[x] for x, n in extents.items() if x not in job.output)
        deviation = math.exp(-growth / 2)
        if not job.strides:
            operands.append(_noise(math.prod(shape), deviation, dtype, i).reshape(shape))
            continue
        reaches = [(n - 1) * step for n, step in zip(shape, job.strides[i], strict=True)]
        array = _noise(1 + sum(map(abs, reaches)), deviation, dtype, i)
        origin = -sum(reach for reach in reaches if reach < 0)
        steps = [step * array.itemsize for step in job.strides[i]]
        operands.append(as_strided(array[origin:], shape, steps))
    return operands


def row_major(array: Array) -> Array:
    return np.asarray(array, order="C")
