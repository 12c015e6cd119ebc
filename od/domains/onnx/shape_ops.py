"""Operators that keep every element, and arrange them in another shape."""

from math import prod

from checking import (
    at_most_results,
    axes_of,
    broadcast,
    like_input,
    one_element,
    product,
    shape_in,
    unknown_shape,
    values_of,
)
from declaring import BOOL, INT64, INT64_LIST, REAL, TENSOR, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType, is_known

DATA = Arg("data", TENSOR, "the input")

operator("Identity", 1, "The input itself", like_input, DATA)


def dropout_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    at_most_results(ctx, 2)
    if version >= 10 and ctx.get_res_num() == 2:
        ctx.set_out_elem_type(PrimeType.BOOL, 1)
    if version >= 12:
        one_element(args[1], "ratio")
        one_element(args[2], "training_mode")
        if args[2] is not None:
            ratio = 0.5 if args[1] is None else values_of(args[1])[0]
            assert not values_of(args[2])[0] or ratio == 0, (
                "dropping elements at random, as in training, is not supported"
            )


operator(
    "Dropout",
    [7, 10],
    "The input itself, and a mask that keeps all of it. In training the ratio must be 0",
    dropout_rule,
    Arg("data", REAL, "the input"),
    Arg("ratio", REAL, "the share that training drops", optional=True, since=12),
    Arg("training_mode", BOOL, "whether this is training", optional=True, since=12),
    Attr("ratio", 0.5, "ignored", until=12),
    Attr("seed", AttrType.INT, "ignored", since=12),
    variadic_results=True,
)


def reshape_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    old, wanted = args[0].get_shape(), shape_in(args[1])
    if not is_known(wanted):
        ctx.set_out_shape(wanted)
        return
    assert all(size >= -1 for size in wanted), "a size is below -1"
    assert wanted.count(-1) <= 1, "only one size may be -1"
    zero_copies = version < 14 or not attrs.get("allowzero")
    copied = [i for i in range(len(wanted)) if zero_copies and wanted[i] == 0]
    assert all(i < len(old) for i in copied), "a 0 stands for an axis that the input lacks"
    new = [old[i] if i in copied else wanted[i] for i in range(len(wanted))]
    if -1 in wanted:
        # The copied sizes cancel, even if they are names.
        count = product([old[i] for i in range(len(old)) if i not in copied])
        others = prod([size for size in wanted if size > 0])
        assert zero_copies or 0 not in wanted, "beside a size of 0, -1 could be any size"
        assert count % others == 0, f"the elements of {old} don't fill the shape {wanted}"
        new[wanted.index(-1)] = count if others == 1 else count // others
    else:
        assert prod(new) == prod(old), f"the elements of {old} don't fill the shape {wanted}"
    ctx.set_out_shape(new)


operator(
    "Reshape",
    5,
    "The same elements, in row-major order, in another shape",
    reshape_rule,
    DATA,
    Arg("shape", INT64_LIST, "the sizes. A 0 copies the input's, and a -1 takes what is left"),
    Attr("allowzero", 0, "whether a 0 is itself a size", since=14),
)


def flatten_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, axis = args[0].get_shape(), attrs.get("axis")
    assert -len(shape) <= axis <= len(shape), f"there is no axis {axis} among {len(shape)}"
    ctx.set_out_shape([product(shape[:axis]), product(shape[axis:])])


operator(
    "Flatten",
    1,
    "A matrix, with the axes before one as its rows and the rest as its columns",
    flatten_rule,
    DATA,
    Attr("axis", 1, "the first axis of the columns"),
)


def squeeze_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    shape = args[0].get_shape()
    if version < 13:
        axes = attrs.get("axes", [])
    elif args[1] is None:
        axes = []
    else:
        axes = values_of(args[1])
    if not is_known(axes) or not args[0].has_shape():
        ctx.set_out_shape(unknown_shape(len(shape) - len(axes)))
    elif len(axes) == 0:
        ctx.set_out_shape([size for size in shape if size != 1])
    else:
        gone = axes_of(axes, len(shape))
        assert all(shape[axis] == 1 for axis in gone), "only an axis of size 1 can be dropped"
        ctx.set_out_shape([shape[i] for i in range(len(shape)) if i not in gone])


def unsqueeze_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    axes = attrs.get("axes") if version < 13 else values_of(args[1])
    shape = args[0].get_shape()
    new = unknown_shape(len(shape) + len(axes))
    if is_known(axes) and args[0].has_shape():
        added = axes_of(axes, len(new))
        new = shape
        for axis in sorted(added):
            new.insert(axis, 1)
    ctx.set_out_shape(new)


operator(
    "Squeeze",
    1,
    "Drops axes of size 1",
    squeeze_rule,
    DATA,
    Arg("axes", INT64, "those to drop, or all", optional=True, since=13),
    Attr("axes", AttrType.INTS, "those to drop, or all", until=13),
)
operator(
    "Unsqueeze",
    1,
    "Adds axes of size 1",
    unsqueeze_rule,
    DATA,
    Arg("axes", INT64, "their places in the result", since=13),
    Attr("axes", AttrType.INTS, "their places in the result", required=True, until=13),
)


def transpose_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, order = args[0].get_shape(), attrs.get("perm")
    if order is None:
        ctx.set_out_shape(shape[::-1])
    else:
        assert sorted(order) == list(range(len(order))), "perm must list each axis once"
        assert len(order) == len(shape), "perm must list each axis once"
        ctx.set_out_shape([shape[axis] for axis in order])


operator(
    "Transpose",
    1,
    "The axes in another order",
    transpose_rule,
    DATA,
    Attr("perm", AttrType.INTS, "the input's axis for each of the result's, or else the reverse"),
)


def expand_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    sizes = shape_in(args[1])
    assert all(size >= 0 for size in sizes), "a size is negative"
    ctx.set_out_shape(broadcast(args[0].get_shape(), sizes))


def tile_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, repeats = args[0].get_shape(), values_of(args[1])
    assert len(repeats) == len(shape), "repeats must have an item for each axis"
    assert all(count >= 0 for count in repeats), "a count is negative"
    rank = len(shape) if args[0].has_shape() else len(repeats)
    ctx.set_out_shape([product([shape[i], repeats[i]]) for i in range(rank)])


operator(
    "Expand",
    8,
    "The input, broadcast together with a shape",
    expand_rule,
    DATA,
    Arg("shape", INT64_LIST, "the shape"),
)
operator(
    "Tile",
    6,
    "Copies of the input, side by side along each axis",
    tile_rule,
    DATA,
    Arg("repeats", INT64_LIST, "the number of copies along each axis"),
)


def image_shape(arg: Argument, block: int) -> list[int]:
    assert arg.get_rank() == 4, "the input must have the axes NCHW"
    assert block > 0, "blocksize must be positive"
    return arg.get_shape() if arg.has_shape() else [UNKNOWN] * 4


def to_space_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    block = attrs.get("blocksize")
    n, c, h, w = image_shape(args[0], block)
    assert version < 11 or attrs.get("mode") in ["DCR", "CRD"], "mode must be DCR or CRD"
    assert c % (block * block) == 0, "the square of blocksize must divide the channels"
    ctx.set_out_shape([n, c // (block * block), h * block, w * block])


def to_depth_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    if version >= 28:
        assert attrs.get("mode") in ["DCR", "CRD"], "mode must be DCR or CRD"
    block = attrs.get("blocksize")
    n, c, h, w = image_shape(args[0], block)
    assert h % block == 0 and w % block == 0, "blocksize must divide the height and the width"
    ctx.set_out_shape([n, c * block * block, h // block, w // block])


BLOCKSIZE = Attr("blocksize", AttrType.INT, "the side of a square", required=True)

operator(
    "DepthToSpace",
    1,
    "Spreads groups of channels over squares of pixels",
    to_space_rule,
    DATA,
    BLOCKSIZE,
    Attr("mode", "DCR", "CRD if a square's channels are neighbours, or else DCR", since=11),
)
operator(
    "SpaceToDepth",
    1,
    "Stacks each square of pixels as channels",
    to_depth_rule,
    DATA,
    BLOCKSIZE,
    Attr("mode", "DCR", "CRD if a square's channels are neighbours, or else DCR", since=28),
)
