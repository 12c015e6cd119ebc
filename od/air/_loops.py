"""What a body can say about its loops."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def reorder_sums(items: Iterable[T]) -> Iterable[T]:
    """Lets a loop in a body add up its sums in another order, so that it can be vectorised.

    einloom uses the same order in both modes and on every CPU. It is not Python's order, so the
    last bits may differ when you run the body as Python.

    ```python
    for j in air.reorder_sums(range(width)):
        total += x[i, j] * x[i, j]
    ```

    Args:
        items: What the loop or the generator expression iterates over.

    Returns:
        `items`, unchanged.
    """
    return items
