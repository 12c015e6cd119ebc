"""etops, one optimised operation for each step. It has float32 products and permutes only.

Intermediates have opt_einsum's layouts, since the package has no optimiser of whole trees.
"""

from collections.abc import Callable, Iterator
from functools import partial

import etops
import numpy as np
from numpy.lib.stride_tricks import as_strided

from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way


def _memory(array: Array) -> Array:
    """Return all that a view spans, since etops takes its strides from the configuration."""
    if array.flags.c_contiguous:
        return array
    span = sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True))
    return as_strided(array, [span // array.itemsize + 1], [array.itemsize])


def _compile(expr: str, inputs: list[Array], threads: int) -> Callable[..., Array]:
    terms = expr.replace("->", ",").split(",")
    sizes: dict[str, int] = {}
    for term, array in zip(terms, inputs, strict=False):
        sizes |= {x: max(n, sizes.get(x, 1)) for x, n in zip(term, array.shape, strict=True)}
    allocate = partial(np.empty, [sizes[x] for x in terms[-1]], inputs[0].dtype)
    labels = [x for x in sizes if sizes[x] > 1]
    strides = []
    for term, array in zip(terms, [*inputs, allocate()], strict=True):
        steps = dict.fromkeys(sizes, 0)
        for x, n, step in zip(term, array.shape, array.strides, strict=True):
            steps[x] += step // array.itemsize if n > 1 else 0
        strides.append(tuple(steps[x] for x in labels))

    # A label's kind follows from which tensors have it.
    dim, is_product = etops.dim, len(inputs) == 2
    kinds = {"11": dim.c, "111": dim.c, "101": dim.m, "011": dim.n, "110": dim.k}
    holders = ["".join(str(int(step != 0)) for step in axis) for axis in zip(*strides, strict=True)]
    if not kinds.keys() >= set(holders):
        raise NotImplementedError("a label is summed within one operand")
    config = etops.TensorOperationConfig(
        backend="tpp",
        data_type=etops.float32,
        prim_first=etops.prim.zero if is_product else etops.prim.none,
        prim_main=etops.prim.gemm if is_product else etops.prim.copy,
        prim_last=etops.prim.none,
        dim_types=tuple(kinds[key] for key in holders),
        exec_types=(etops.exec.seq,) * len(labels),
        dim_sizes=tuple(sizes[x] for x in labels),
        strides=(tuple(strides),),
    )
    settings = etops.backend.tpp.get_default_optimization_config() | {"num_threads": threads}
    operation = etops.TensorOperation(etops.optimize(config, settings))

    def run(first: Array, second: Array | None = None) -> Array:
        result: Array = allocate()
        operation.execute(_memory(first), None if second is None else _memory(second), result)
        return result

    return run


def _way(task: Task, operands: Callable[[], list[Array]]) -> Way:
    """Compile each step in the first run, when the layouts of its inputs are known."""
    kernels: list[Callable[..., Array]] = []

    def compile_and_run(i: int, *inputs: Array) -> Array:
        # The first input should hold the result's innermost label, which etops vectorises.
        terms, output = task.route.steps[i].expr.split("->")
        if output[-1:] in terms.split(",")[0]:
            kernels[i] = _compile(f"{terms}->{output}", list(inputs), task.threads)
        else:
            swapped = ",".join(terms.split(",")[::-1])
            kernel = _compile(f"{swapped}->{output}", list(inputs[::-1]), task.threads)
            kernels[i] = lambda first, second: kernel(second, first)
        return kernels[i](*inputs)

    kernels += [partial(compile_and_run, i) for i in range(len(task.route.steps))]
    return lambda: task.route.follow(kernels, operands())


def ways(task: Task) -> Iterator[Way]:
    # Its binding casts every array to float32, and then overruns it if the operation is in float64.
    if task.job.dtype != "float32":
        return
    operands = random_operands(task.job)
    yield _way(task, lambda: list(map(row_major, operands)))
    if task.job.strides and all(step > 0 for steps in task.job.strides for step in steps):
        yield _way(task, lambda: operands)
