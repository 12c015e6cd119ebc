"""Operators that sample an image between its elements."""

from math import floor, inf, prod
from typing import Any

from checking import axes_of, product, same_dim
from declaring import INT64_LIST, REAL, TENSOR, Arg, Attr, operator
from layering import ranked

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType, is_known

INPUT = Arg("X", TENSOR, "the input")
SCALES = "the factor of each axis"
TRANSFORMATIONS = [
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
]


def stretched(size: int, scale: float) -> float:
    """Their product, rounded to the 24 bits in which runtimes work it out, so 10 * 0.7 is 7."""
    exact = size * scale
    split = exact * (2**29 + 1)
    return split - (split - exact) if exact < 2**23 else exact


def scaled_sizes(sizes: list[int], scales: Any) -> list[int]:
    assert len(scales) == len(sizes), f"scales must have {len(sizes)} items"
    assert all(0 < scale < inf for scale in scales), "scales must be positive and finite"
    return [
        product([sizes[i], int(scales[i])])
        if scales[i] % 1 == 0
        else floor(stretched(sizes[i], scales[i]))
        for i in range(len(sizes))
    ]


def check_mixable(x: Argument, mode: str) -> None:
    assert mode == "nearest" or x.get_elem_type() != PrimeType.BOOL, "bools can't be interpolated"


def scale_all(ctx: Context, x: Argument, attrs: Attributes, scales: Any) -> None:
    assert attrs.get("mode") in ("nearest", "linear"), "mode must be nearest or linear"
    check_mixable(x, attrs.get("mode"))
    ctx.set_out_shape(scaled_sizes(x.get_shape(), scales))


def upsample(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    scales = attrs.get("scales") if version < 9 else args[1].get_value()
    assert all(scale >= 1 for scale in scales), "scales must be at least 1"
    scale_all(ctx, args[0], attrs, scales)


def first_resize(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    scale_all(ctx, args[0], attrs, args[1].get_value())


operator(
    "Upsample",
    7,
    "Enlarges each axis by a factor",
    upsample,
    INPUT,
    Arg("scales", REAL, SCALES, since=9),
    Attr("scales", AttrType.FLOATS, SCALES, required=True, until=9),
    Attr("mode", "nearest", "nearest or linear"),
)
operator(
    "Resize",
    10,
    "Enlarges or shrinks each axis by a factor",
    first_resize,
    INPUT,
    Arg("scales", REAL, SCALES),
    Attr("mode", "nearest", "nearest or linear"),
)


def count_of(arg: Argument) -> int:
    """An empty input stands for one that is left out."""
    return 0 if arg is None else prod(arg.get_shape())


def fitted_sizes(sizes: list[int], wanted: Any, policy: str) -> Any:
    assert len(wanted) == len(sizes), f"sizes must have {len(sizes)} items"
    wanted = [wanted[i] for i in range(len(sizes))]
    assert all(size >= 0 for size in wanted), "sizes can't be negative"
    assert all(sizes[i] > 0 or wanted[i] == 0 for i in range(len(sizes))), (
        "an empty axis can't be enlarged"
    )
    if policy == "stretch":
        return wanted
    assert all(size > 0 for size in sizes), "an empty input has no aspect ratio"
    scales = [wanted[i] / sizes[i] for i in range(len(sizes))]
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [floor(size * scale + 0.5) for size in sizes]


def check_method(x: Argument, attrs: Attributes) -> None:
    assert attrs.get("mode") in ("nearest", "linear", "cubic"), (
        "mode must be nearest, linear or cubic"
    )
    assert attrs.get("nearest_mode") in (
        "round_prefer_floor",
        "round_prefer_ceil",
        "floor",
        "ceil",
    ), "nearest_mode must be round_prefer_floor, round_prefer_ceil, floor or ceil"
    assert attrs.get("coordinate_transformation_mode") in TRANSFORMATIONS, (
        f"coordinate_transformation_mode must be one of {TRANSFORMATIONS}"
    )
    check_mixable(x, attrs.get("mode"))


def resize(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    check_method(args[0], attrs)
    transformation = attrs.get("coordinate_transformation_mode")
    policy = attrs.get("keep_aspect_ratio_policy") if version >= 18 else "stretch"
    assert policy in ("stretch", "not_larger", "not_smaller"), (
        "keep_aspect_ratio_policy must be stretch, not_larger or not_smaller"
    )
    shape = args[0].get_shape()
    listed = attrs.get("axes") if version >= 18 else None
    axes = axes_of(listed, len(shape)) if listed else list(range(len(shape)))
    sizes = [shape[axis] for axis in axes]
    if transformation == "tf_crop_and_resize":
        assert count_of(args[1]) == 2 * len(axes), "roi must have a start and an end for each axis"
    assert (count_of(args[2]) > 0) != (count_of(args[3]) > 0), "give either scales or sizes"
    if args[3] is None or (is_known(count_of(args[2])) and count_of(args[2]) > 0):
        result = scaled_sizes(sizes, args[2].get_value())
    else:
        result = fitted_sizes(sizes, args[3].get_value(), policy) if count_of(args[3]) else UNKNOWN
    for i, axis in enumerate(axes):
        ctx.set_out_dim(axis, result[i])


REGION = "for tf_crop_and_resize, the start of each axis and then each end, from 0 to 1"

operator(
    "Resize",
    11,
    "Enlarges or shrinks axes by factors, or to sizes",
    resize,
    INPUT,
    Arg("roi", REAL, REGION, until=13),
    Arg("scales", REAL, SCALES, until=13),
    Arg("roi", REAL, REGION, optional=True, since=13),
    Arg("scales", REAL, SCALES, optional=True, since=13),
    Arg("sizes", INT64_LIST, "the size of each axis, in place of scales", optional=True),
    Attr("antialias", 0, "whether the filter widens when an axis shrinks", since=18),
    Attr("axes", AttrType.INTS, "the axes that the inputs describe, all by default", since=18),
    Attr("coordinate_transformation_mode", "half_pixel", "where an element lies in the input"),
    Attr("cubic_coeff_a", -0.75, "the parameter of the cubic filter"),
    Attr("exclude_outside", 0, "whether taps outside the input are dropped, not moved to its edge"),
    Attr("extrapolation_value", 0.0, "what a crop finds outside the input"),
    Attr("keep_aspect_ratio_policy", "stretch", "stretch, not_larger or not_smaller", since=18),
    Attr("mode", "nearest", "nearest, linear or cubic"),
    Attr("nearest_mode", "round_prefer_floor", "how the nearest element is chosen"),
)


def grid_sample(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    modes = ["nearest", "linear", "cubic"] if version >= 20 else ["nearest", "bilinear", "bicubic"]
    assert attrs.get("mode") in modes, f"mode must be one of {modes}"
    assert attrs.get("padding_mode") in ("zeros", "border", "reflection"), (
        "padding_mode must be zeros, border or reflection"
    )
    check_mixable(args[0], attrs.get("mode"))
    rank = args[0].get_rank() if args[0].has_shape() else args[1].get_rank()
    assert rank >= 3, "X needs a batch axis, channels and a spatial axis"
    shape, grid = ranked(args[0], rank, "X"), ranked(args[1], rank, "grid")
    assert all(size > 0 for size in shape[2:]), "a spatial axis of X is empty"
    assert grid[-1] == rank - 2, "a point of grid must have a coordinate for each spatial axis"
    ctx.set_out_shape([same_dim(shape[0], grid[0], "the batch sizes"), shape[1], *grid[1:-1]])


operator(
    "GridSample",
    16,
    "Samples each channel at given points",
    grid_sample,
    Arg("X", TENSOR, "the input, as [batch, channel, spatial axes]"),
    Arg("grid", REAL, "the points, with coordinates from -1 to 1 that begin with the last axis"),
    Attr("align_corners", 0, "whether -1 and 1 are the middles of the outer elements"),
    Attr("mode", "bilinear", "nearest, bilinear or bicubic", until=20),
    Attr("mode", "linear", "nearest, linear or cubic", since=20),
    Attr("padding_mode", "zeros", "what lies outside: zeros, border or reflection"),
)
