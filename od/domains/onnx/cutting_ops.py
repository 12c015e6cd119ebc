"""Operators that cut boxes out of tensors, or join them."""

from collections.abc import Sequence
from typing import Any

from checking import (
    axes_of,
    axis_of,
    count_steps,
    one_element,
    same_dim,
    same_type,
    unknown_shape,
    values_of,
    with_dim,
)
from declaring import INDEX, INT64, INT64_LIST, TENSOR, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context, is_known

DATA = Arg("data", TENSOR, "the input")

# No axis is as long, so exporters write at least this for "to the end".
ENDLESS = 1 << 62


def concat_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    shapes = [arg.get_shape() for arg in args if arg.has_shape()]
    if len(shapes) == 0:
        return
    joined = list(shapes[0])
    axis = axis_of(attrs.get("axis"), len(joined))
    for shape in shapes[1:]:
        assert len(shape) == len(joined), "the inputs must have one rank"
        for i in range(len(joined)):
            if i == axis:
                joined[i] += shape[i]
            else:
                joined[i] = same_dim(joined[i], shape[i], "the sizes of the other axes")
    ctx.set_out_shape(joined if len(shapes) == len(args) else with_dim(joined, axis, UNKNOWN))


operator(
    "Concat",
    4,
    "The inputs, end to end along an axis",
    concat_rule,
    Arg("inputs", TENSOR, "the parts", variadic=True),
    Attr("axis", AttrType.INT, "the axis that grows", required=True),
)


def split_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    length = shape[axis]
    if version < 13:
        sizes = attrs.get("split", [])
    elif args[1] is None:
        sizes = []
    elif args[1].has_value():
        sizes = args[1].get_value()
    else:
        sizes = [UNKNOWN] * ctx.get_res_num()
    if version >= 18 and attrs.has("num_outputs"):
        assert len(sizes) == 0, "give split or num_outputs, but not both"
        count = attrs.get("num_outputs")
        assert count > 0, "num_outputs must be positive"
        ctx.set_res_num(count)
        most = (length + count - 1) // count
        assert most * (count - 1) <= length, f"{length} elements don't make {count} parts"
        sizes = [most] * (count - 1) + [length - most * (count - 1)]
    elif len(sizes) == 0:
        count = ctx.get_res_num()
        assert length % count == 0, f"{length} elements don't make {count} equal parts"
        sizes = [length // count] * count
    assert all(size >= 0 for size in sizes), "a size is negative"
    assert sum(sizes) == length, f"the parts must add up to {length}"
    ctx.set_res_num(len(sizes))
    for result, size in enumerate(sizes):
        ctx.set_out_shape(with_dim(shape, axis, size), result)


operator(
    "Split",
    2,
    "Cuts an axis into parts",
    split_rule,
    DATA,
    Arg("split", INT64_LIST, "their sizes, or else equal ones", optional=True, since=13),
    Attr("split", AttrType.INTS, "their sizes, or else equal ones", until=13),
    Attr("axis", 0, "the axis to cut"),
    Attr("num_outputs", AttrType.INT, "their number, if the last may be smaller", since=18),
    variadic_results=True,
)


def listed_axes(axes: Any, count: int, rank: int) -> Any:
    """From 0 up. None stands for the first `count`."""
    if not is_known(rank) or not is_known(count if axes is None else axes):
        return UNKNOWN
    return axes_of(range(count) if axes is None else axes, rank)


def slice_length(size: int, start: int, end: int, step: int) -> Any:
    assert step != 0, "a step is 0"
    if not is_known([size, start, end, step]):
        return size if start == 0 and end >= ENDLESS and step == 1 else UNKNOWN
    start, end = start + size if start < 0 else start, end + size if end < 0 else end
    if step > 0:
        return count_steps(max(start, 0), min(end, size), step)
    # Unlike Python's, a start before the first element stands for the first.
    return count_steps(min(max(start, 0), size - 1), max(end, -1), step)


def slice_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    if version < 10:
        starts, ends, axes = attrs.get("starts"), attrs.get("ends"), attrs.get("axes")
        steps = [1 for _ in starts]
    else:
        starts, ends = values_of(args[1]), values_of(args[2])
        axes = None if args[3] is None else values_of(args[3])
        steps = [1 for _ in starts] if args[4] is None else values_of(args[4])
    shape = args[0].get_shape()
    axes = listed_axes(axes, len(starts), len(shape))
    assert len(starts) == len(ends) == len(steps) == len(axes), (
        "starts, ends, axes and steps must be equally long"
    )
    if not is_known(axes):
        ctx.set_out_shape(unknown_shape(len(shape)))
        return
    for i, axis in enumerate(axes):
        ctx.set_out_dim(axis, slice_length(shape[axis], starts[i], ends[i], steps[i]))


operator(
    "Slice",
    1,
    "Evenly spaced elements along some axes",
    slice_rule,
    DATA,
    Arg("starts", INDEX, "the first position on each", since=10),
    Arg("ends", INDEX, "the position to stop short of", since=10),
    Arg("axes", INDEX, "the axes, or else the first ones", optional=True, since=10),
    Arg("steps", INDEX, "the steps, or else 1", optional=True, since=10),
    Attr("starts", AttrType.INTS, "the first position on each", required=True, until=10),
    Attr("ends", AttrType.INTS, "the position to stop short of", required=True, until=10),
    Attr("axes", AttrType.INTS, "the axes, or else the first ones", until=10),
)


def padded_length(size: int, before: int, after: int, mode: str) -> int:
    if is_known(before + after) and before == 0 and after == 0:
        return size
    length = size + before + after
    assert length >= 0, f"the pads cut more than the {size} elements of an axis"
    assert mode == "constant" or length == 0 or size + min(before, 0) + min(after, 0) > 0, (
        f"the mode {mode} has no elements to repeat"
    )
    return length


def pad_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    shape, mode = args[0].get_shape(), attrs.get("mode")
    assert mode in ["constant", "reflect", "edge", "wrap"], (
        "mode must be constant, reflect, edge or wrap"
    )
    if version < 11:
        pads = attrs.get("pads")
    else:
        ctx.set_out_elem_type(same_type([args[0], args[2]]))
        one_element(args[2], "constant_value")
        pads = values_of(args[1])
    axes = None if version < 18 or args[3] is None else values_of(args[3])
    axes = listed_axes(axes, len(shape), len(shape))
    assert len(pads) == 2 * len(axes), "pads must have two items for each axis"
    if not is_known(axes):
        ctx.set_out_shape(unknown_shape(len(shape)))
        return
    for i, axis in enumerate(axes):
        ctx.set_out_dim(axis, padded_length(shape[axis], pads[i], pads[len(axes) + i], mode))


PADS = "how many go before each axis, and then how many after each"

operator(
    "Pad",
    2,
    "Adds elements at the ends of axes, after cutting off those that negative pads ask for",
    pad_rule,
    DATA,
    Arg("pads", INT64_LIST, PADS, since=11),
    Arg("constant_value", TENSOR, "what the mode constant adds", optional=True, since=11),
    Arg("axes", INDEX, "the axes, or else all", optional=True, since=18),
    Attr("pads", AttrType.INTS, PADS, required=True, until=11),
    Attr("value", 0.0, "what the mode constant adds", until=11),
    Attr("mode", "constant", "constant, reflect, edge or wrap"),
)


def crop_pad_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    rank = args[0].get_rank()
    axes: Sequence[int] = listed_axes(attrs.get("axes"), rank, rank)
    sizes = values_of(args[1])
    assert len(sizes) == len(axes), "shape must have an item for each axis"
    for i, axis in enumerate(axes):
        ctx.set_out_dim(axis, sizes[i])


operator(
    "CenterCropPad",
    18,
    "Brings axes to given sizes, by cutting or adding zeros evenly at both ends",
    crop_pad_rule,
    DATA,
    Arg("shape", INDEX, "the sizes"),
    Attr("axes", AttrType.INTS, "the axes, or else all"),
)


def trilu_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert args[0].get_rank() >= 2, "the input needs at least two axes"
    one_element(args[1], "k")


operator(
    "Trilu",
    14,
    "Each matrix, with zeros on one side of a diagonal",
    trilu_rule,
    DATA,
    Arg("k", INT64, "how far the diagonal lies above the main one", optional=True),
    Attr("upper", 1, "1 to keep the upper side, or 0 for the lower"),
)
