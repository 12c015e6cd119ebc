"""What rules and bodies see, as types for their authors' editors and type checkers.

A dimension is typed as an int, though it may be a name or unknown, because arithmetic and
comparisons are defined on all three, as docs/reference/rules-and-bodies.md explains.
"""

from collections.abc import Sequence
from typing import Any, Final, Protocol, TypeAlias

from air._enums import PrimeType
from air._types import TypeDescEntry


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final[Any] = _Unknown()
"""A dimension, shape, element type or value that a rule doesn't know. Test with `is_known`."""


def is_known(value: object) -> bool:
    """Tells a rule whether a dimension, shape, element type or value is known.

    Args:
        value: Anything that the rule has read or computed.

    Returns:
        False for `UNKNOWN`, for the name of a dimension, and for a list that holds either.
    """
    if isinstance(value, list | tuple):
        return all(is_known(item) for item in value)
    return value is not UNKNOWN and not isinstance(value, str)


class Shape(list[int]):
    """A list of dimensions. Each is a size, a name such as `"batch"`, or `UNKNOWN`.

    The four methods read a shape of rank 4 in NCHW order. Any other rank fails the rule.
    """

    def get_batch_size(self) -> int:
        """Returns the dimension of axis 0."""
        return self[0]

    def get_channels(self) -> int:
        """Returns the dimension of axis 1."""
        return self[1]

    def get_height(self) -> int:
        """Returns the dimension of axis 2."""
        return self[2]

    def get_width(self) -> int:
        """Returns the dimension of axis 3."""
        return self[3]


class Argument(Protocol):
    """What a rule knows about one argument of a call: an item of its `args`."""

    def get_elem_type(self) -> PrimeType:
        """Returns the element type, or `UNKNOWN`."""

    def has_shape(self) -> bool:
        """Returns whether the rank is known. The sizes may still be unknown."""

    def get_shape(self) -> Shape:
        """Returns a new list of the dimensions, or `UNKNOWN` if the rank is unknown."""

    def get_rank(self) -> int:
        """Returns the number of axes, or `UNKNOWN`."""

    def has_value(self) -> bool:
        """Returns whether the argument is a constant, whose elements the rule can read."""

    def get_value(self) -> list[Any]:
        """Reads the elements of a constant argument. No other method reads them.

        Returns:
            A flat list in row-major order. Unless the argument is a constant, the items or the
            whole list are `UNKNOWN`.
        """

    def get_type_name(self) -> str:
        """Returns the name of a record, pointer or signature type, or else an empty string."""


class Attributes(Protocol):
    """The attributes of a call: a rule's `attrs`."""

    def has(self, name: str) -> bool:
        """Tells whether an attribute has a value.

        Args:
            name: The name of a declared attribute, as a constant string.

        Returns:
            True if the call passed it or it has a default.
        """

    def get(self, name: str, fallback: object = None) -> Any:
        """Reads an attribute.

        Args:
            name: The name of a declared attribute, as a constant string.
            fallback: What to return if the call omitted it and it has no default.

        Returns:
            The value, or else `fallback`. A tensor has the methods of an `Argument`.
        """


class Context(Protocol):
    """The types of a call's results: a rule's `ctx`.

    Each result starts with the element type and the shape of the first argument. A negative size,
    or a result or an axis that doesn't exist, fails the rule.
    """

    def set_out_shape(self, shape: Sequence[int | str], result: int = 0) -> None:
        """Sets a result's shape.

        Args:
            shape: A list of sizes, names and `UNKNOWN`, or `UNKNOWN` for an unknown rank.
            result: The result's position, from 0.
        """

    def set_out_dim(self, axis: int, size: int | str, result: int = 0) -> None:
        """Sets one dimension of a result. It does nothing if the result's rank is unknown.

        Args:
            axis: The axis. A negative one counts from the end.
            size: A size, the name of a dimension, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_batch_size(self, size: int | str, result: int = 0) -> None:
        """Sets the batch size, which is axis 0 of a result of rank 4 in NCHW order.

        Args:
            size: A size, the name of a dimension, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_channels(self, size: int | str, result: int = 0) -> None:
        """Sets the number of channels, which is axis 1 of a result of rank 4 in NCHW order.

        Args:
            size: A size, the name of a dimension, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_height(self, size: int | str, result: int = 0) -> None:
        """Sets the height, which is axis 2 of a result of rank 4 in NCHW order.

        Args:
            size: A size, the name of a dimension, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_width(self, size: int | str, result: int = 0) -> None:
        """Sets the width, which is axis 3 of a result of rank 4 in NCHW order.

        Args:
            size: A size, the name of a dimension, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_elem_type(self, type: PrimeType, result: int = 0) -> None:
        """Sets a result's element type.

        Args:
            type: A `PrimeType`, or `UNKNOWN`.
            result: The result's position, from 0.
        """

    def set_out_type(self, type: Argument | TypeDescEntry | str, result: int = 0) -> None:
        """Sets a result's whole type, with its element type and its shape.

        Args:
            type: An argument to copy the type from, or a declared type as its entry or its name.
                What a declared type leaves free is unknown.
            result: The result's position, from 0.
        """

    def get_out_shape(self, result: int = 0) -> Shape:
        """Reads a result's shape as it is now.

        Args:
            result: The result's position, from 0.

        Returns:
            A new list of the dimensions, or `UNKNOWN` if the rank is unknown.
        """

    def get_out_elem_type(self, result: int = 0) -> PrimeType:
        """Reads a result's element type as it is now.

        Args:
            result: The result's position, from 0.

        Returns:
            A `PrimeType`, or `UNKNOWN`.
        """

    def get_res_num(self) -> int:
        """Returns the number of results."""

    def set_res_num(self, n: int) -> None:
        """Changes the number of results, for an operator whose results are variadic.

        Args:
            n: The number, up to 65,536. If the caller asked for a number, the rule must end with
                that one.
        """


class Array(Protocol):
    """An argument or a result of a body with loops. A NumPy array is one.

    `x[i, j]` reads an element, and assigns to one of a result. `x[()]` is the element of an array
    with no axes. With fewer indices than axes, `x[i]` is a view. `len(x)` is the size of the first
    axis.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""

    @property
    def ndim(self) -> int:
        """The number of axes."""

    @property
    def size(self) -> int:
        """The number of elements."""

    def reshape(self, shape: int | Sequence[int], /) -> "Array":
        """Views the same elements with another shape.

        Args:
            shape: The new sizes, or -1 for a flat view.

        Returns:
            A view. Assigning to its elements changes this array.
        """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int | tuple[int, ...], /) -> Any: ...
    def __setitem__(self, index: int | tuple[int, ...], value: Any, /) -> None: ...


WholeArray: TypeAlias = Any
"""An argument or a result of a body on whole arrays. It behaves like a NumPy array."""


class TypeRule:
    """A rule as a class. Subclass it and override `rule`.

    The subclass's other methods are helpers, and the attributes of `self` are constants. `TypeRule`
    itself accepts any call, and makes each result like the first argument.

    Args:
        name: The rule's name in the domain. By default it is the name of the class.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = type(self).__name__ if name is None else name

    def rule(self, ctx: Context, args: list[Argument], attrs: Attributes) -> None:
        """Checks a call with `assert`, and sets the types of its results.

        Args:
            ctx: The results' types, for the rule to set.
            args: An item for each declared argument, which is `None` for an omitted one. The
                operands of a variadic argument are separate items at the end.
            attrs: The call's attributes.
        """

    def get_name(self) -> str:
        """Returns the rule's name."""
        # A subclass's constructor need not call this class's.
        return getattr(self, "name", type(self).__name__)
