"""Operators that make a tensor from attributes, shapes or a few numbers."""

from math import ceil, isfinite

from checking import (
    axis_of,
    count_steps,
    element_type,
    one_element,
    same_type,
    shape_in,
    unknown_shape,
    values_of,
)
from declaring import FLOATS, INT64_LIST, NUMBER, TENSOR, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType, is_known


def constant_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    given = [attrs.has("value")]
    if version >= 12:
        assert not attrs.has("value_string") and not attrs.has("value_strings"), (
            "strings are not supported"
        )
        given += [attrs.has("value_int"), attrs.has("value_ints")]
        given += [attrs.has("value_float"), attrs.has("value_floats")]
    assert given.count(True) == 1, "it needs exactly one value"
    if attrs.has("value"):
        ctx.set_out_type(attrs.get("value"))
    elif version >= 12:
        is_int = attrs.has("value_int") or attrs.has("value_ints")
        ctx.set_out_elem_type(PrimeType.INT_S64 if is_int else PrimeType.FLOAT_32)
        items = attrs.get("value_ints") if is_int else attrs.get("value_floats")
        ctx.set_out_shape([] if items is None else [len(items)])


operator(
    "Constant",
    1,
    "The tensor that an attribute holds",
    constant_rule,
    Attr("value", AttrType.TENSOR, "any tensor"),
    Attr("value_int", AttrType.INT, "an int64", since=12),
    Attr("value_ints", AttrType.INTS, "a vector of int64", since=12),
    Attr("value_float", AttrType.FLOAT, "a float32", since=12),
    Attr("value_floats", AttrType.FLOATS, "a vector of float32", since=12),
    Attr("value_string", AttrType.STRING, "not supported", since=12),
    Attr("value_strings", AttrType.STRINGS, "not supported", since=12),
)


def constant_of_shape_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    value = attrs.get("value")
    ctx.set_out_elem_type(PrimeType.FLOAT_32 if value is None else value.get_elem_type())
    one_element(value, "value")
    ctx.set_out_shape(shape_in(args[0]))


operator(
    "ConstantOfShape",
    9,
    "One number, repeated to fill a shape",
    constant_of_shape_rule,
    Arg("input", INT64_LIST, "the shape"),
    Attr("value", AttrType.TENSOR, "the number, or else a float32 zero"),
)


def shape_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    shape = args[0].get_shape()
    listed = shape if version < 15 else shape[attrs.get("start") : attrs.get("end")]
    ctx.set_out_shape([len(listed)])


def size_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    ctx.set_out_shape([])


operator(
    "Shape",
    1,
    "The sizes of a tensor's axes",
    shape_rule,
    Arg("data", TENSOR, "the tensor"),
    Attr("start", 0, "the first axis to list", since=15),
    Attr("end", AttrType.INT, "the axis to stop before", since=15),
)
operator("Size", 1, "How many elements a tensor has", size_rule, Arg("data", TENSOR, "the tensor"))


def is_whole(number: float) -> bool:
    return abs(number) <= 1 << 24 and number % 1 == 0


def range_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    for arg in args:
        one_element(arg, "each input")
    start, limit, delta = [values_of(arg)[0] for arg in args]
    assert delta != 0, "delta must not be 0"
    if not is_known([start, limit, delta]):
        ctx.set_out_shape([UNKNOWN])
    elif ctx.get_out_elem_type() in FLOATS and not all(is_whole(x) for x in (start, limit, delta)):
        assert isfinite((limit - start) / delta), "the range must be finite"
        ctx.set_out_shape([ceil(max((limit - start) / delta, 0.0))])
    else:
        ctx.set_out_shape([count_steps(int(start), int(limit), int(delta))])


operator(
    "Range",
    11,
    "Evenly spaced numbers",
    range_rule,
    Arg("start", NUMBER, "the first"),
    Arg("limit", NUMBER, "where to stop short of"),
    Arg("delta", NUMBER, "the step"),
)


def eye_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    if attrs.has("dtype"):
        ctx.set_out_elem_type(element_type(attrs.get("dtype")))
    assert args[0].get_rank() == 2, "the input must be a matrix"
    if not args[0].has_shape():
        ctx.set_out_shape(unknown_shape(2))


operator(
    "EyeLike",
    9,
    "A matrix of zeros with ones on a diagonal",
    eye_rule,
    Arg("input", TENSOR, "a matrix of the wanted shape"),
    Attr("dtype", AttrType.INT, "ONNX's number for the element type, or else the input's"),
    Attr("k", 0, "how far the diagonal lies above the main one"),
)


def one_hot_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(args[2].get_elem_type())
    one_element(args[1], "depth")
    assert args[2].get_shape() == [2], "values must be a vector of two"
    depth = int(values_of(args[1])[0])
    assert depth > 0, "depth must be positive"
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape) + 1)
    ctx.set_out_shape([*shape[:axis], depth, *shape[axis:]])


operator(
    "OneHot",
    9,
    "For each index, a vector that marks its place",
    one_hot_rule,
    Arg("indices", NUMBER, "the places. One that is out of range marks none"),
    Arg("depth", NUMBER, "the length of each vector"),
    Arg("values", TENSOR, "the background and the mark"),
    Attr("axis", -1, "where the new axis goes"),
)
