"""JAX, with the whole path compiled. It has no views, so it copies them inside the timing."""

from collections.abc import Iterator
from functools import partial

import jax

from benchmark.operands import random_operands
from benchmark.peers import Task, Way


def ways(task: Task) -> Iterator[Way]:
    jax.config.update("jax_enable_x64", True)
    jax.clear_caches()
    options = {"preferred_element_type": task.job.dtype} if task.job.operand_dtypes else {}
    einsum = partial(jax.numpy.einsum, task.job.expr, optimize=task.route.path, **options)
    compiled = jax.jit(einsum)
    operands = [jax.device_put(x) if x.flags.c_contiguous else x for x in random_operands(task.job)]
    yield lambda: compiled(*operands).block_until_ready()
