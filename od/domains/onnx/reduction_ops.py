"""Operators that combine or rank the elements along axes."""

from collections.abc import Sequence
from typing import Any

from checking import axis_of, one_element, unknown_shape, values_of, with_dim
from declaring import INDEX, INT64, INT64_LIST, NUMBER, ORDERED, REAL, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType, is_known

KEEPDIMS = Attr("keepdims", 1, "whether each reduced axis stays, with size 1")


def reduced(shape: Sequence[int], axes: Sequence[int], keep: int) -> Any:
    rank = len(shape)
    if not is_known(rank):
        return UNKNOWN
    if not is_known(axes):
        # They may repeat, so their number doesn't tell the rank.
        return unknown_shape(rank) if keep else UNKNOWN
    gone = [axis_of(axis, rank) for axis in axes]
    return [1 if i in gone else shape[i] for i in range(rank) if keep or i not in gone]


def reduce_over(ctx: Context, shape: Sequence[int], axes: Sequence[int], keep: int) -> None:
    """No axes stand for all."""
    if not is_known(len(axes)) or len(axes) > 0:
        ctx.set_out_shape(reduced(shape, axes, keep))
    else:
        ctx.set_out_shape([1 for _ in shape] if keep else [])


def reduce_by_attribute(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    reduce_over(ctx, args[0].get_shape(), attrs.get("axes", []), attrs.get("keepdims"))


def reduce_by_input(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    axes = [] if args[1] is None else values_of(args[1])
    if not is_known(len(axes)) or len(axes) > 0 or not attrs.get("noop_with_empty_axes"):
        reduce_over(ctx, args[0].get_shape(), axes, attrs.get("keepdims"))


for name, description in [
    ("ReduceSum", "The sum along some axes"),
    ("ReduceProd", "The product along some axes"),
    ("ReduceMean", "The average along some axes"),
    ("ReduceMax", "The greatest element along some axes, or NaN if one is"),
    ("ReduceMin", "The least element along some axes, or NaN if one is"),
    ("ReduceL1", "The sum of magnitudes along some axes"),
    ("ReduceL2", "The root of the sum of squares along some axes"),
    ("ReduceSumSquare", "The sum of squares along some axes"),
    ("ReduceLogSum", "The logarithm of the sum along some axes"),
    ("ReduceLogSumExp", "The logarithm of the sum of exponentials along some axes"),
]:
    data = Arg("data", ORDERED if name in ("ReduceMax", "ReduceMin") else NUMBER, "the input")
    listed = Attr("axes", AttrType.INTS, "those to reduce, or all")
    operator(name, 1, description, reduce_by_attribute, data, listed, KEEPDIMS)
    # ONNX Runtime computes ReduceLogSumExp otherwise from opset 28 on, which its bounds must know.
    versions = {"ReduceSum": [13], "ReduceLogSumExp": [18, 28]}.get(name, [18])
    operator(
        name,
        versions,
        description,
        reduce_by_input,
        data,
        Arg("axes", INT64, "those to reduce", optional=True),
        KEEPDIMS,
        Attr("noop_with_empty_axes", 0, "whether no axes mean none, and not all"),
    )


def arg_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    assert shape[axis] > 0, "the axis has no elements to choose from"
    ctx.set_out_shape(reduced(shape, [axis], attrs.get("keepdims")))


for name, which in [("ArgMax", "greatest"), ("ArgMin", "least")]:
    operator(
        name,
        1,
        f"The position of the {which} element along an axis, or of a NaN if there is one",
        arg_rule,
        Arg("data", NUMBER, "the input"),
        Attr("axis", 0, "the axis to search"),
        KEEPDIMS,
        Attr("select_last_index", 0, "whether the last of equals wins", since=12),
    )


def running_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    one_element(args[1], "axis")
    axis_of(values_of(args[1])[0], args[0].get_rank())


for name, since, what in [("CumSum", 11, "sum"), ("CumProd", 26, "product")]:
    operator(
        name,
        since,
        f"Running {what}s along an axis",
        running_rule,
        Arg("x", NUMBER, "the terms"),
        Arg("axis", INDEX, "the axis to run along"),
        Attr("exclusive", 0, f"whether a {what} leaves out its own term"),
        Attr("reverse", 0, "whether to start from the end"),
    )


def log_running_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    axis_of(attrs.get("axis"), args[0].get_rank())


operator(
    "LogCumSumExp",
    29,
    "The logarithms of the running sums of exponentials along an axis",
    log_running_rule,
    Arg("X", REAL, "the exponents"),
    Attr("axis", 0, "the axis to run along"),
)


def top_k_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64, 1)
    if version < 10:
        k = attrs.get("k")
    else:
        one_element(args[1], "K")
        k = values_of(args[1])[0]
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    assert 0 <= k <= shape[axis], f"it can't take {k} of {shape[axis]} elements"
    for result in range(2):
        ctx.set_out_shape(with_dim(shape, axis, k), result)


operator(
    "TopK",
    1,
    "The k greatest or least elements along an axis, in order, and their positions",
    top_k_rule,
    Arg("X", NUMBER, "the input"),
    Arg("K", INT64_LIST, "how many to take", since=10),
    Attr("k", AttrType.INT, "how many to take", required=True, until=10),
    Attr("axis", -1, "the axis to search"),
    Attr("largest", 1, "1 for the greatest, or 0 for the least", since=11),
    Attr("sorted", 1, "ignored, since they are always in order", since=11),
    results=2,
)
