"""The order of contraction that the peers share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import opt_einsum

from benchmark.jobs import Job

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    positions: tuple[int, ...]  # Descending, in the list of tensors that are left.
    expr: str  # In ASCII letters.
    is_blas: bool


@dataclass(frozen=True)
class Route:
    path: list[tuple[int, ...]]
    steps: list[Step]
    multiply_adds: float
    largest_elements: float

    def follow(self, kernels: Sequence[Callable[..., T]], operands: Sequence[T]) -> T:
        """Contract the operands with one kernel for each step."""
        left = list(operands)
        for step, kernel in zip(self.steps, kernels, strict=True):
            left.append(kernel(*map(left.pop, step.positions)))
        return left[0]


def route_by(job: Job, strategy: Any) -> Route:
    """Follow a path, or search with one of opt_einsum's strategies."""
    path, found = opt_einsum.contract_path(job.expr, *job.shapes, shapes=True, optimize=strategy)
    extents = job.extents()
    steps, multiply_adds = [], 0
    for positions, _, expr, _, blas in found.contraction_list:
        steps.append(
            Step(
                tuple(positions), opt_einsum.parser.convert_to_valid_einsum_chars(expr), bool(blas)
            )
        )
        multiply_adds += math.prod(extents.get(x, 1) for x in set(expr))
    return Route(path, steps, float(multiply_adds), float(found.largest_intermediate))


def search_route(job: Job) -> Route:
    """Search exactly where that is quick, and take the best of many greedy tries elsewhere."""
    if len(job.shapes) > 12:
        return route_by(job, "random-greedy-128")
    return route_by(job, opt_einsum.DynamicProgramming(search_outer=len(job.shapes) <= 6))


def left_to_right(job: Job) -> Route:
    count = len(job.shapes)
    path = [(0, count - done if done > 1 else 1) for done in range(1, count)]
    return route_by(job, path or [(0,)])
