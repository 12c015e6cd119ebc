"""What rules and bodies see, as types for their authors' editors and type checkers.

A dimension is typed as an int, though it may be a name or unknown, because arithmetic and
comparisons are defined on all three. docs/reference/rules-and-bodies.md gives the meaning of each method.
"""

from collections.abc import Sequence
from typing import Any, Final, Protocol, TypeAlias

from air._enums import PrimeType
from air._types import TypeDescEntry


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final[Any] = _Unknown()
"""A dimension, shape, element type or value that is not known."""


def is_known(value: object) -> bool:
    """False for UNKNOWN, for the name of a dimension, and for a list that holds either."""
    if isinstance(value, list | tuple):
        return all(is_known(item) for item in value)
    return value is not UNKNOWN and not isinstance(value, str)


class Shape(list[int]):
    """A list of dimensions. The accessors read one of four as NCHW."""

    def get_batch_size(self) -> int:
        return self[0]

    def get_channels(self) -> int:
        return self[1]

    def get_height(self) -> int:
        return self[2]

    def get_width(self) -> int:
        return self[3]


class Argument(Protocol):
    """An item of a rule's `args`."""

    def get_elem_type(self) -> PrimeType: ...
    def has_shape(self) -> bool: ...
    def get_shape(self) -> Shape: ...
    def get_rank(self) -> int: ...
    def has_value(self) -> bool: ...
    def get_value(self) -> list[Any]: ...
    def get_type_name(self) -> str: ...


class Attributes(Protocol):
    """A rule's `attrs`."""

    def has(self, name: str) -> bool: ...
    def get(self, name: str, fallback: object = None) -> Any: ...


class Context(Protocol):
    """A rule's `ctx`, which holds the types of the results."""

    def set_out_shape(self, shape: Sequence[int | str], result: int = 0) -> None: ...
    def set_out_dim(self, axis: int, size: int | str, result: int = 0) -> None: ...
    def set_out_batch_size(self, size: int | str, result: int = 0) -> None: ...
    def set_out_channels(self, size: int | str, result: int = 0) -> None: ...
    def set_out_height(self, size: int | str, result: int = 0) -> None: ...
    def set_out_width(self, size: int | str, result: int = 0) -> None: ...
    def set_out_elem_type(self, type: PrimeType, result: int = 0) -> None: ...
    def set_out_type(self, type: Argument | TypeDescEntry | str, result: int = 0) -> None: ...
    def get_out_shape(self, result: int = 0) -> Shape: ...
    def get_out_elem_type(self, result: int = 0) -> PrimeType: ...
    def get_res_num(self) -> int: ...
    def set_res_num(self, n: int) -> None: ...


class Array(Protocol):
    """An argument or a result of a body. A NumPy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    def reshape(self, shape: int | Sequence[int], /) -> "Array": ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int | tuple[int, ...], /) -> Any: ...
    def __setitem__(self, index: int | tuple[int, ...], value: Any, /) -> None: ...


WholeArray: TypeAlias = Any
"""An argument or a result of a body on whole arrays. It acts as one of NumPy's does."""


class TypeRule:
    """A rule as a class, whose other methods are helpers and whose attributes are constants."""

    def __init__(self, name: str | None = None) -> None:
        self.name = type(self).__name__ if name is None else name

    def rule(self, ctx: Context, args: list[Argument], attrs: Attributes) -> None:
        """Accepts anything, and leaves each result like the first argument."""

    def get_name(self) -> str:
        # A subclass's constructor need not call this class's.
        return getattr(self, "name", type(self).__name__)
