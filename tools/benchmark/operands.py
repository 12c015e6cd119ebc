"""Random operands for the peers, laid out as `einloom bench` lays out its own."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from benchmark.jobs import Job

Array = NDArray[Any]

# Values repeat, which makes filling fast. The period is prime, so that it lines up with no axis.
PERIOD = 100_003


def _noise(length: int, deviation: float, job: Job, seed: int) -> Array:
    real, imag = np.random.default_rng(seed).normal(0, deviation, (2, min(length, PERIOD)))
    period = (real + 1j * imag) * math.sqrt(0.5) if job.is_complex else real
    return np.resize(period.astype(job.dtype), length)


def random_operands(job: Job) -> list[Array]:
    """Return the same operands each time, scaled to keep every intermediate near 1."""
    holders = Counter("".join(job.terms))
    operands = []
    for i, (shape, extents) in enumerate(zip(job.shapes, job.operand_extents(), strict=True)):
        growth = sum(math.log(n) / holders[x] for x, n in extents.items() if x not in job.output)
        deviation = math.exp(-growth / 2)
        if not job.strides:
            operands.append(_noise(math.prod(shape), deviation, job, i).reshape(shape))
            continue
        reaches = [(n - 1) * step for n, step in zip(shape, job.strides[i], strict=True)]
        array = _noise(1 + sum(map(abs, reaches)), deviation, job, i)
        origin = -sum(reach for reach in reaches if reach < 0)
        steps = [step * array.itemsize for step in job.strides[i]]
        operands.append(as_strided(array[origin:], shape, steps))
    return operands


def row_major(array: Array) -> Array:
    return np.asarray(array, order="C")
