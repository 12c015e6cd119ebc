"""What the rules of ONNX's operators share. Each helper takes names and unknowns as they come."""

from collections.abc import Sequence
from math import prod
from typing import Any

from air import UNKNOWN, Argument, Attributes, Context, PrimeType, is_known

MAX_RANK = 64

# By their numbers in TensorProto.DataType. VOID stands for those that einloom lacks.
ELEMENT_TYPES = [
    PrimeType.VOID,
    PrimeType.FLOAT_32,
    PrimeType.INT_U8,
    PrimeType.INT_S8,
    PrimeType.INT_U16,
    PrimeType.INT_S16,
    PrimeType.INT_S32,
    PrimeType.INT_S64,
    PrimeType.VOID,
    PrimeType.BOOL,
    PrimeType.FLOAT_16,
    PrimeType.FLOAT_64,
    PrimeType.INT_U32,
    PrimeType.INT_U64,
    PrimeType.COMPLEX_32,
    PrimeType.COMPLEX_64,
    PrimeType.BFLOAT_16,
]
NARROW_FLOATS = [17, 18, 19, 20, 23, 24, 27, 28]
NARROW_SIGNED = [22, 26]
NARROW_UNSIGNED = [21, 25]


def like_input(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    """The rule of an operator whose result has the type and shape of its first argument."""


def element_type(number: int) -> PrimeType:
    assert 0 <= number < len(ELEMENT_TYPES) and ELEMENT_TYPES[number] != PrimeType.VOID, (
        f"ONNX's element type {number} is not supported here"
    )
    return ELEMENT_TYPES[number]


def stored_type(number: int) -> PrimeType:
    """As element_type, but for a narrow type it is the carrier of engine/graph/narrow_types.h."""
    if number in NARROW_FLOATS:
        return PrimeType.BFLOAT_16
    if number in NARROW_SIGNED:
        return PrimeType.INT_S8
    return PrimeType.INT_U8 if number in NARROW_UNSIGNED else element_type(number)


def same_type(args: Sequence[Argument]) -> PrimeType:
    """The one element type of those arguments that are given."""
    found: PrimeType = UNKNOWN
    for arg in args:
        if arg is not None and is_known(arg.get_elem_type()):
            if is_known(found):
                assert arg.get_elem_type() == found, "the inputs must have one element type"
            found = arg.get_elem_type()
    return found


def at_most_results(ctx: Context, most: int) -> None:
    assert 1 <= ctx.get_res_num() <= most, f"it has from 1 to {most} outputs"


def one_element(arg: Argument, name: str) -> None:
    """Exporters write a scalar with no axes or with one. It may be left out."""
    if arg is not None:
        assert prod(arg.get_shape()) == 1, f"{name} must have one element"


def axis_of(axis: int, rank: int) -> int:
    """From 0 up."""
    assert -rank <= axis < rank, f"there is no axis {axis} among {rank}"
    return axis + rank if axis < 0 else axis


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    assert all(found.count(axis) == 1 for axis in found), "an axis is listed twice"
    return found


def unknown_shape(rank: int) -> Any:
    """So many unknown dimensions, or an unknown shape if even that is unknown."""
    if not is_known(rank):
        return UNKNOWN
    assert rank <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes"
    return [UNKNOWN] * rank


def same_dim(a: int, b: int, what: str) -> int:
    """The better known of two sizes that must be equal."""
    assert a == b, f"{what} must be equal, but are {a} and {b}"
    if is_known(a):
        return a
    return b if is_known(b) or not is_named(a) else a


def is_named(size: int) -> bool:
    """Whether it is a name or a number, since only an unknown may differ from itself."""
    return is_known(size == size)


def broadcast_dim(a: int, b: int) -> int:
    if is_known(a) and a == 1:
        return b
    if is_known(b) and b == 1:
        return a
    assert a == b or a == 1 or b == 1, f"the sizes {a} and {b} don't broadcast"
    if is_known(a):
        return a
    if is_known(b):
        return b
    return a if a == b else UNKNOWN


def broadcast(a: Sequence[int], b: Sequence[int]) -> Any:
    """The shape that two shapes broadcast to, as in NumPy."""
    if not is_known(len(a)) or not is_known(len(b)):
        return UNKNOWN
    rank = max(len(a), len(b))
    left, right = [1] * (rank - len(a)) + list(a), [1] * (rank - len(b)) + list(b)
    return [broadcast_dim(left[i], right[i]) for i in range(rank)]


def broadcasts_to(shape: Sequence[int], target: Sequence[int], name: str) -> None:
    """Broadcasting in one direction only."""
    assert len(shape) <= len(target), f"{name} has too many axes"
    if is_known(len(shape)) and is_known(len(target)):
        for i in range(-len(shape), 0):
            assert shape[i] == 1 or shape[i] == target[i], f"{name} doesn't broadcast to {target}"


def values_of(arg: Argument) -> Any:
    """The elements of a short list of sizes or axes: unknown ones, unless it is a constant."""
    return arg.get_value() if arg.has_value() else unknown_shape(prod(arg.get_shape()))


def shape_in(arg: Argument) -> Any:
    """The shape that a vector spells out."""
    assert prod(arg.get_shape()) <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes"
    return values_of(arg)


def product(sizes: Sequence[int]) -> Any:
    """As math.prod, but a name among ones stays a name."""
    if not is_known(len(sizes)):
        return UNKNOWN
    factors = [size for size in sizes if not is_known(size) or size != 1]
    return factors[0] if len(factors) == 1 else prod(factors)


def count_steps(start: int, stop: int, step: int) -> int:
    """As len(range(...)), but by arithmetic, which serves a model's open sizes too."""
    if start >= stop if step > 0 else start <= stop:
        return 0
    if abs(start // 2 - stop // 2) >= 1 << 61:  # The distance might overflow.
        return len(range(start, stop, step))
    return (stop - start - (1 if step > 0 else -1)) // step + 1


def with_dim(shape: Sequence[int], axis: int, size: int) -> Any:
    """`shape` with another size for one axis, which counts from 0 up."""
    if not is_known(axis):
        return unknown_shape(len(shape))
    return [*shape[:axis], size, *shape[axis + 1 :]]
