"""Pools, and MaxUnpool."""

from typing import Any

from checking import at_most_results
from declaring import INT64, INT64_LIST, NUMBER, REAL, Arg, Attr, operator
from layering import (
    AUTO_PAD,
    PADS,
    STRIDES,
    dilations,
    per_axis,
    ranked,
    require_shape,
    set_shape,
    spans_of,
    windows_over,
)

from air import Argument, Attributes, AttrType, Context, PrimeType

IMAGES = Arg("X", REAL, "the input, as [batch, channel, spatial axes]")
KERNEL = Attr("kernel_shape", AttrType.INTS, "the sizes of a window", required=True)
WINDOW = (AUTO_PAD, KERNEL, PADS, STRIDES)
POWER = Attr("p", 2, "the norm's power")


def ceil_mode(since: int) -> Attr:
    return Attr("ceil_mode", 0, "whether a last window may hang over the end", since=since)


def kernel_of(attrs: Attributes) -> Any:
    kernel = attrs.get("kernel_shape")
    assert len(kernel) > 0, "kernel_shape can't be empty"
    return per_axis(kernel, len(kernel), 1, "kernel_shape")


def pooled(x: Argument, attrs: Attributes, given_dilations: Any, ceil: int) -> list[int]:
    spans = spans_of(kernel_of(attrs), given_dilations)
    shape = ranked(x, len(spans) + 2, "with this kernel_shape, X")
    return [shape[0], shape[1], *windows_over(shape[2:], spans, attrs, ceil != 0)]


def max_pool(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    at_most_results(ctx, 2 if version >= 8 else 1)
    if version >= 8:
        assert attrs.get("storage_order") in (0, 1), "storage_order must be 0 or 1"
    if ctx.get_res_num() == 2:
        ctx.set_out_elem_type(PrimeType.INT_S64, 1)
    steps = attrs.get("dilations") if version >= 10 else None
    shape = pooled(args[0], attrs, steps, attrs.get("ceil_mode") if version >= 10 else 0)
    ctx.set_out_shape(shape)
    set_shape(ctx, 1, shape)


operator(
    "MaxPool",
    1,
    "The greatest element of each window, and its flat index in the input",
    max_pool,
    Arg("X", NUMBER, IMAGES.description),
    *WINDOW,
    Attr("storage_order", 0, "whether indices count spatial axes in column-major order", since=8),
    ceil_mode(10),
    dilations(10),
    variadic_results=True,
)


def average_pool(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    steps = attrs.get("dilations") if version >= 19 else None
    ctx.set_out_shape(pooled(args[0], attrs, steps, attrs.get("ceil_mode") if version >= 10 else 0))


operator(
    "AveragePool",
    1,
    "The mean of each window",
    average_pool,
    IMAGES,
    *WINDOW,
    Attr("count_include_pad", 0, "whether the padding counts, as zeros", since=7),
    ceil_mode(10),
    dilations(19),
)


def lp_pool(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    assert attrs.get("p") > 0, "p must be positive"
    steps = attrs.get("dilations") if version >= 18 else None
    ctx.set_out_shape(pooled(args[0], attrs, steps, attrs.get("ceil_mode") if version >= 18 else 0))


operator(
    "LpPool",
    2,
    "The p-norm of each window",
    lp_pool,
    IMAGES,
    *WINDOW,
    POWER,
    ceil_mode(18),
    dilations(18),
)


def global_pool(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape = args[0].get_shape()
    assert len(shape) >= 2, "X needs a batch axis and channels"
    ctx.set_out_shape(shape[:2] + [1] * (len(shape) - 2))


def global_lp_pool(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("p") > 0, "p must be positive"
    global_pool(ctx, args, attrs)


operator("GlobalAveragePool", 1, "The mean of each channel", global_pool, IMAGES)
operator("GlobalMaxPool", 1, "The greatest element of each channel", global_pool, IMAGES)
operator("GlobalLpPool", 2, "The p-norm of each channel", global_lp_pool, IMAGES, POWER)


def max_unpool(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    kernel = kernel_of(attrs)
    count = len(kernel)
    shape = ranked(args[0], count + 2, "with this kernel_shape, X")
    require_shape(args[1], shape, "I")
    strides = per_axis(attrs.get("strides"), count, 1, "strides")
    pads = per_axis(attrs.get("pads"), 2 * count, 0, "pads")
    result = shape[:2] + [
        (shape[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[count + i]
        for i in range(count)
    ]
    if args[2] is not None:
        require_shape(args[2], [count + 2], "output_shape")
        assert version >= 22 or args[2].get_value() == result, (
            f"an output_shape other than {result} is not supported before opset 22, since ONNX's "
            "tests and its runtimes disagree on what the indices then mean"
        )
        result = args[2].get_value()
    ctx.set_out_shape(result)


operator(
    "MaxUnpool",
    [9, 22],
    "Zeros, with each element of X at the place from which MaxPool took it",
    max_unpool,
    IMAGES,
    Arg("I", INT64, "the flat index of each element in the result"),
    Arg("output_shape", INT64_LIST, "the shape of the result", optional=True),
    KERNEL,
    PADS,
    STRIDES,
)
