"""Operators on sequences, which are lists of tensors of one element type.

A rule sees a sequence as a tensor of that type and of unknown rank. So the definitions check which
inputs are sequences, and the items' shapes.
"""

from checking import axis_of, element_type, one_element, same_type
from declaring import INDEX, TENSOR, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType

SEQUENCE = Arg("input_sequence", TENSOR, "the sequence")
POSITION = "which counts from the end if it is negative"


def empty(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(element_type(attrs.get("dtype", 1)))
    ctx.set_out_shape(UNKNOWN)


def alike(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    ctx.set_out_shape(UNKNOWN)


def insert(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    alike(ctx, args[:2], attrs)
    one_element(args[2], "position")


def at_position(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_shape(UNKNOWN)
    one_element(args[1], "position")


def length(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S64)
    ctx.set_out_shape([])


def split(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_shape(UNKNOWN)
    axis_of(attrs.get("axis"), args[0].get_rank())
    if args[1] is not None:
        assert args[1].get_rank() <= 1, "split must be a scalar or a vector"


operator(
    "SequenceEmpty",
    11,
    "A sequence with no items",
    empty,
    Attr("dtype", AttrType.INT, "ONNX's number for the element type, or else float32"),
)
operator(
    "SequenceConstruct",
    11,
    "The sequence of the inputs",
    alike,
    Arg("inputs", TENSOR, "the items", variadic=True),
)
operator(
    "SequenceInsert",
    11,
    "A sequence with one more item, by default at the end",
    insert,
    SEQUENCE,
    Arg("tensor", TENSOR, "the item"),
    Arg("position", INDEX, f"the item that it goes before, {POSITION}", optional=True),
)
operator(
    "SequenceErase",
    11,
    "A sequence without one item, by default the last",
    at_position,
    SEQUENCE,
    Arg("position", INDEX, f"the item, {POSITION}", optional=True),
)
operator(
    "SequenceAt",
    11,
    "One item of a sequence",
    at_position,
    SEQUENCE,
    Arg("position", INDEX, f"the item, {POSITION}"),
)
operator("SequenceLength", 11, "How many items a sequence has", length, SEQUENCE)
operator(
    "SplitToSequence",
    11,
    "The sequence of the parts into which an axis is cut",
    split,
    Arg("input", TENSOR, "the input"),
    Arg("split", INDEX, "each part's size, or one for all but the last; else 1", optional=True),
    Attr("axis", 0, "the axis to cut"),
    Attr("keepdims", 1, "without split, whether the parts keep the axis"),
)
operator(
    "ConcatFromSequence",
    11,
    "The items of a sequence, end to end along an axis or stacked along a new one",
    alike,
    SEQUENCE,
    Attr("axis", AttrType.INT, "the axis of the result", required=True),
    Attr("new_axis", 0, "whether the items lack that axis"),
)
