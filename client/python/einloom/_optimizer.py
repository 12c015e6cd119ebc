"""einloom's search for a path, in the form that opt_einsum and cotengra call."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from einloom._backend import Backend
from einloom._recipes import plan_request

# opt_einsum takes only its own subclasses.
if TYPE_CHECKING or not find_spec("opt_einsum"):
    PathOptimizer = object
else:
    from opt_einsum.paths import PathOptimizer


class Optimizer(PathOptimizer):
    def __init__(self, backend: Backend, **options: Any) -> None:
        self._backend = backend
        self._options = options

    def __call__(
        self,
        inputs: Sequence[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[Hashable, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        if memory_limit is not None:
            raise ValueError("for a limit on memory, use einloom.plan or minimize='size'")
        # In this order, since a set's changes from one process to the next.
        numbers = {label: number for number, label in enumerate(size_dict)}
        sizes = list(size_dict.values())
        *terms, result = (tuple(sorted(numbers[it] for it in term)) for term in [*inputs, output])
        request = plan_request((tuple(terms), result), memory_limit="none", **self._options)
        for term in terms:
            request.shapes.add(sizes=[sizes[label] for label in term])
        with self._backend.exchange() as exchange:
            found = exchange.ask("EinsumService/Plan", request)
        return [tuple(step.positions) for step in found.path.steps]
