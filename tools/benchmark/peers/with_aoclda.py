"""AMD's BLAS (AOCL), from the wheel of its data analytics. It gets plain matrix products only."""

import ctypes
from collections.abc import Iterator
from functools import cache
from importlib import metadata

import numpy as np

from benchmark.operands import Array, random_operands
from benchmark.peers import Task, Way

PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
# From cblas.h.
ROW_MAJOR, AS_IT_IS, TRANSPOSED = 101, 111, 112


def _load(prefix: str) -> ctypes.CDLL:
    [file] = [it for it in metadata.files("aoclda") or () if it.name.startswith(prefix)]
    return ctypes.CDLL(str(file.locate()))


@cache
def _blas() -> ctypes.CDLL:
    _load("libomp-")  # The BLAS needs it, and has no search path.
    return _load("libblis-mt-")


def _address(array: Array) -> ctypes.c_void_p:
    """The pointer keeps the array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def ways(task: Task) -> Iterator[Way]:
    job = task.job
    if not (job.has_blas_type and job.is_matrix_product):
        return
    gemm = getattr(_blas(), f"cblas_{PREFIXES[job.dtype]}gemm")
    left, right = job.as_matrices(random_operands(job))
    (m, k), n = left.shape, right.shape[1]
    one, zero = np.ones(1, job.dtype), np.zeros(1, job.dtype)
    # An argument fills 64 bits either way, so these suit a BLAS with integers of either width.
    size = ctypes.c_int64

    def scalar(value: Array) -> object:
        return (
            _address(value) if job.is_complex else np.ctypeslib.as_ctypes_type(value.dtype)(*value)
        )

    def form(matrix: Array) -> int:
        return AS_IT_IS if matrix.flags.c_contiguous else TRANSPOSED

    def memory(matrix: Array) -> tuple[object, object]:
        return _address(matrix), size(matrix.shape[1 if form(matrix) == AS_IT_IS else 0])

    def run() -> Array:
        result = np.empty((m, n), job.dtype)
        gemm(*arguments, *memory(result))
        return result

    arguments = [ROW_MAJOR, form(left), form(right), size(m), size(n), size(k), scalar(one)]
    arguments += [*memory(left), *memory(right), scalar(zero)]
    yield run
