"""Convolutions, and Col2Im."""

from math import prod

from checking import same_type
from declaring import INT64_LIST, REAL, TENSOR, Arg, Attr, operator
from layering import (
    CONVOLUTION,
    PADS,
    STRIDES,
    convolution_shape,
    convolved,
    count_windows,
    dilations,
    keeps_size,
    pads_of,
    per_axis,
    ranked,
    require_shape,
    spans_of,
)

from air import Argument, Attributes, AttrType, Context

IMAGES = Arg("X", REAL, "the input, as [batch, channel, spatial axes]")
BIAS = Arg("B", REAL, "what is added to each channel of the result", optional=True)


def conv(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    shape = convolution_shape(args[0], args[1], attrs)
    require_shape(args[2], [shape[1]], "B")
    ctx.set_out_shape(shape)


operator(
    "Conv",
    1,
    "The sum of each window of the input, weighted by each filter",
    conv,
    IMAGES,
    Arg("W", REAL, "the weights, as [filter, channel of its group, taps]"),
    BIAS,
    *CONVOLUTION,
)


def conv_transpose(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    shape, filters, spans = convolved(args[0], args[1], attrs)
    assert shape[1] == filters[0], (
        f"the input has {shape[1]} channels, but the weights take {filters[0]}"
    )
    assert filters[0] % attrs.get("group") == 0, "group must divide the number of channels"
    channels = filters[1] * attrs.get("group")
    require_shape(args[2], [channels], "B")
    count = len(spans)
    strides = per_axis(attrs.get("strides"), count, 1, "strides")
    extra = per_axis(attrs.get("output_padding"), count, 0, "output_padding")
    pads = pads_of(attrs, count)
    sizes = [
        (shape[i + 2] - 1) * strides[i] + spans[i] + extra[i] - pads[i] - pads[count + i]
        for i in range(count)
    ]
    given = attrs.get("output_shape")
    if given:
        # Some exporters put the batch and the channels first.
        sizes = per_axis(given[2:] if len(given) == count + 2 else given, count, 1, "output_shape")
    elif keeps_size(attrs):
        sizes = [shape[i + 2] * strides[i] for i in range(count)]
    assert all(size > 0 for size in shape[2:]), "a spatial axis of the input is empty"
    assert all(size > 0 for size in sizes), "the pads leave nothing of the result"
    ctx.set_out_shape([shape[0], channels, *sizes])


operator(
    "ConvTranspose",
    1,
    "Spreads each element of the input over a window of the result, weighted by a filter",
    conv_transpose,
    IMAGES,
    Arg("W", REAL, "the weights, as [channel, filter of its group, taps]"),
    BIAS,
    *CONVOLUTION,
    Attr("output_padding", AttrType.INTS, "what is added to the end of each spatial axis"),
    Attr("output_shape", AttrType.INTS, "the spatial sizes of the result, in place of pads"),
)


def col2im(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    batch, rows, blocks = ranked(args[0], 3, "the input")
    image, block = args[1].get_value(), args[2].get_value()
    count = len(image)
    assert count > 0 and len(block) == count, "the image and the block need the same axes"
    assert all(size >= 0 for size in image), "image_shape has a negative size"
    spans = spans_of(block, attrs.get("dilations"))
    strides = per_axis(attrs.get("strides"), count, 1, "strides")
    pads = per_axis(attrs.get("pads"), 2 * count, 0, "pads")
    fitting = prod(
        count_windows(image[i], spans[i], strides[i], pads[i], pads[count + i], False)
        for i in range(count)
    )
    assert blocks == fitting, f"the image has {fitting} blocks, but the input has {blocks}"
    assert rows % prod(block) == 0, "the size of a block must divide the input's second axis"
    ctx.set_out_shape([batch, rows // prod(block), *image])


operator(
    "Col2Im",
    18,
    "Adds up blocks, each at its place in an image",
    col2im,
    Arg("input", TENSOR, "the blocks, as [batch, channel and tap, block]"),
    Arg("image_shape", INT64_LIST, "the spatial sizes of the result"),
    Arg("block_shape", INT64_LIST, "the sizes of a block"),
    dilations(),
    PADS,
    STRIDES,
)
