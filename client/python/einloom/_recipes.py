"""From the arguments that numpy.einsum takes to subscripts and options."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index
from typing import Any

from einloom import _native
from einloom._backend import Message, Recipe
from einloom._messages import encode_choice, make

Labels = tuple[int, ...]
Subscripts = str | tuple[tuple[Labels, ...], Labels | None]
Path = tuple[tuple[int, ...], ...]

_ELLIPSIS = -1


def _labels(sublist: Any) -> Labels:
    try:
        labels = [label if label is Ellipsis else index(label) for label in sublist]
    except TypeError:
        raise TypeError(f"each subscript must be an integer or ..., unlike {sublist!r}") from None
    if any(label is not Ellipsis and label < 0 for label in labels):
        raise ValueError(f"a subscript can't be negative, as in {sublist!r}")
    return tuple(_ELLIPSIS if label is Ellipsis else label for label in labels)


def read_arguments(arguments: Sequence[Any]) -> tuple[Subscripts, Sequence[Any]]:
    """Takes text and then operands, or operands and lists of labels in turn."""
    if len(arguments) < 2:
        raise ValueError("give subscripts and at least one operand")
    first = arguments[0]
    if isinstance(first, str | bytes):
        return str(first) if isinstance(first, str) else first.decode(), arguments[1:]
    pairs = arguments[: len(arguments) // 2 * 2]
    output = _labels(arguments[-1]) if len(arguments) % 2 else None
    return (tuple(map(_labels, pairs[1::2])), output), pairs[::2]


def read_path(optimize: Any) -> Path | None:
    """None for all that names a way to search, since einloom has its own."""
    if optimize is None or isinstance(optimize, bool | str):
        return None
    try:
        steps = list(optimize)
        if steps and isinstance(steps[0], str) and steps.pop(0) != "einsum_path":
            return None  # A name and a limit on size.
        return tuple(tuple(map(index, step)) for step in steps)
    except TypeError:
        raise TypeError(f"optimize must be a path, a name or a bool, not {optimize!r}") from None


def plan_request(
    subscripts: Subscripts,
    path: Path | None = None,
    minimize: str = "time",
    search_seconds: float = 0,
    memory_limit: int | str | None = None,
) -> Message:
    request = make("PlanRequest")
    if isinstance(subscripts, str):
        request.expr = subscripts
    else:
        inputs, output = subscripts
        for labels in inputs:
            request.labels.inputs.add(labels=labels)
        if output is not None:
            request.labels.output.SetInParent()
            request.labels.output.labels.extend(output)
    options = request.options
    if path is not None:
        options.path.SetInParent()
        for step in path:
            options.path.steps.add(positions=step)
    options.minimize = encode_choice("Objective", minimize, "minimize")
    options.search_seconds = search_seconds
    if memory_limit is not None:
        options.memory_limit_bytes = _native.read_size(str(memory_limit))
    return request


@lru_cache(maxsize=1024)
def recipe_for(
    subscripts: Subscripts, path: Path | None = None, memory_limit: int | str | None = None
) -> Recipe | str:
    if isinstance(subscripts, str) and path is None and memory_limit is None:
        return subscripts
    return Recipe(plan_request(subscripts, path, memory_limit=memory_limit).SerializeToString())
