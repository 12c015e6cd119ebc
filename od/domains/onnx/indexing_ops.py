"""Operators that read or write at places which a tensor gives, or find such places."""

from collections.abc import Sequence

from checking import at_most_results, axis_of, same_dim, same_type, with_dim
from declaring import (
    BOOL,
    FLOATS,
    INDEX,
    INT64_LIST,
    ORDERED,
    SIGNED,
    TENSOR,
    UNSIGNED,
    Arg,
    Attr,
    operator,
)
from layering import require_shape

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType

DATA = Arg("data", TENSOR, "the input")
INDICES = Arg("indices", INDEX, "the positions, which count from the end if they are negative")
TUPLES = Arg("indices", INDEX, "along its last axis, a position for each of some first axes")
UPDATES = Arg("updates", TENSOR, "what to write")
AXIS = Attr("axis", 0, "the axis that is indexed")
REDUCTION = Attr("reduction", "none", "none to overwrite, or add, mul, max, min or mean", since=16)
AVERAGED = FLOATS + SIGNED + UNSIGNED


def gather_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    ctx.set_out_shape([*shape[:axis], *args[1].get_shape(), *shape[axis + 1 :]])


def check_element_indices(shape: Sequence[int], indices: Sequence[int], axis: int) -> None:
    assert len(indices) == len(shape), "indices must have the rank of data"
    axis = axis_of(axis, len(shape))
    assert all(i == axis or indices[i] <= shape[i] for i in range(len(shape))), (
        "indices is larger than data along another axis"
    )


def gather_elements_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    check_element_indices(args[0].get_shape(), args[1].get_shape(), attrs.get("axis"))
    ctx.set_out_shape(args[1].get_shape())


def gather_nd_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    shape, indices = args[0].get_shape(), args[1].get_shape()
    batch = 0 if version < 12 else attrs.get("batch_dims")
    assert 0 <= batch < min(len(shape), len(indices)), "batch_dims must be below both ranks"
    assert 1 <= indices[-1] <= len(shape) - batch, f"data lacks {indices[-1]} axes to index"
    shared = [same_dim(shape[i], indices[i], "the sizes of a batch axis") for i in range(batch)]
    ctx.set_out_shape([*shared, *indices[batch:-1], *shape[batch + indices[-1] :]])


operator("Gather", 1, "The slices at given positions of an axis", gather_rule, DATA, INDICES, AXIS)
operator(
    "GatherElements",
    11,
    "For each index, the element at that position of one axis and at the index's own of the rest",
    gather_elements_rule,
    DATA,
    INDICES,
    AXIS,
)
operator(
    "GatherND",
    11,
    "The slices at given positions of several axes",
    gather_nd_rule,
    DATA,
    TUPLES,
    Attr("batch_dims", 0, "how many first axes data and indices share", since=12),
)


def check_updates(ctx: Context, args: list[Argument], reduction: str, version: int) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2]]))
    if version >= 29 and reduction == "mean":
        assert ctx.get_out_elem_type() in AVERAGED, "a mean needs floats or integers"
    else:
        assert reduction in ["none", "add", "mul", "max", "min"], (
            "reduction must be none, add, mul, max or min, or from opset 29 on mean"
        )


def scatter_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    check_updates(ctx, args, "none" if version < 16 else attrs.get("reduction"), version)
    check_element_indices(args[0].get_shape(), args[1].get_shape(), attrs.get("axis"))
    assert args[2].get_shape() == args[1].get_shape(), "updates must have the shape of indices"


def scatter_nd_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    check_updates(ctx, args, "none" if version < 16 else attrs.get("reduction"), version)
    shape, indices = args[0].get_shape(), args[1].get_shape()
    assert len(indices) >= 1, "indices needs an axis"
    assert indices[-1] <= len(shape), f"data lacks {indices[-1]} axes to index"
    wanted = indices[:-1] + shape[indices[-1] :]
    assert args[2].get_shape() == wanted, f"updates must have the shape {wanted}"


operator(
    "Scatter", 9, "The old name of ScatterElements", scatter_rule, DATA, INDICES, UPDATES, AXIS
)
operator(
    "ScatterElements",
    [11, 29],
    "A copy of the input, with updates at the places that GatherElements would read",
    scatter_rule,
    DATA,
    INDICES,
    UPDATES,
    AXIS,
    REDUCTION,
)
operator(
    "ScatterND",
    [11, 29],
    "A copy of the input, with updates at the places that GatherND would read",
    scatter_nd_rule,
    DATA,
    TUPLES,
    UPDATES,
    REDUCTION,
)


def tensor_scatter_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args[:2]))
    assert attrs.get("mode") in ["linear", "circular"], "mode must be linear or circular"
    shape, update = args[0].get_shape(), args[1].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    assert axis > 0, "the first axis is the batch, and can't be written along"
    assert len(update) == len(shape), "update must have the rank of past_cache"
    assert all(i == axis or update[i] == shape[i] for i in range(len(shape))), (
        "update and past_cache must be equal in their other axes"
    )
    assert update[axis] <= shape[axis], "update is longer than past_cache"
    require_shape(args[2], [shape[0]], "write_indices")


operator(
    "TensorScatter",
    24,
    "A copy of a cache, with a run of slices replaced in each item of the batch",
    tensor_scatter_rule,
    Arg("past_cache", TENSOR, "the cache"),
    Arg("update", TENSOR, "the new slices"),
    Arg("write_indices", INT64_LIST, "where each item's run starts, 0 by default", optional=True),
    Attr("axis", -2, "the axis of slices"),
    Attr("mode", "linear", "circular if a run wraps around the end, or else linear"),
)


def reverse_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, batch = args[0].get_shape(), attrs.get("batch_axis")
    assert sorted([batch, attrs.get("time_axis")]) == [0, 1], (
        "of batch_axis and time_axis, one must be 0 and the other 1"
    )
    assert len(shape) >= 2, "the input needs at least two axes"
    assert args[1].get_shape()[0] == shape[batch], "each sequence needs one length"


operator(
    "ReverseSequence",
    10,
    "Each sequence of a batch, with its first so many steps in reverse",
    reverse_rule,
    DATA,
    Arg("sequence_lens", INT64_LIST, "how many steps of each"),
    Attr("batch_axis", 1, "the axis of sequences"),
    Attr("time_axis", 0, "the axis of steps"),
)


def set_selection(ctx: Context, shape: Sequence[int], axis: int | None) -> None:
    """Some of the slices along an axis, or without one, some of the elements."""
    if axis is None:
        ctx.set_out_shape([UNKNOWN])
    else:
        ctx.set_out_shape(with_dim(shape, axis_of(axis, len(shape)), UNKNOWN))


def compress_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert args[1].get_rank() == 1, "condition must be a vector"
    set_selection(ctx, args[0].get_shape(), attrs.get("axis"))


def non_zero_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    ctx.set_out_shape([args[0].get_rank(), UNKNOWN])


def unique_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 4)
    for result in range(1, ctx.get_res_num()):
        ctx.set_out_elem_type(PrimeType.INT_S64, result)
        ctx.set_out_shape([UNKNOWN], result)
    set_selection(ctx, args[0].get_shape(), attrs.get("axis"))


SELECTED_AXIS = Attr("axis", AttrType.INT, "the axis of slices, or else all the elements in a row")

operator(
    "Compress",
    9,
    "The slices for which a condition holds",
    compress_rule,
    DATA,
    Arg("condition", BOOL, "which to keep. Those past its end are dropped"),
    SELECTED_AXIS,
)
operator(
    "NonZero", 9, "A column with the position of each element that is not 0", non_zero_rule, DATA
)
operator(
    "Unique",
    11,
    "The distinct slices, where each first occurs, which one each slice is, and their counts",
    unique_rule,
    Arg("X", ORDERED, "the input"),
    SELECTED_AXIS,
    Attr("sorted", 1, "1 for rising order, or 0 for that of the input"),
    variadic_results=True,
)
