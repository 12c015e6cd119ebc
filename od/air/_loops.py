"""What a body can say about its loops."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def reorder_sums(items: Iterable[T]) -> Iterable[T]:
    """The same items. A compiled loop over them may add up the terms of its sums in any order."""
    return items
