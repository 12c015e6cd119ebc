"""What the descriptions of layers share: shapes of a fixed rank, and sliding windows."""

from collections.abc import Sequence
from typing import Any

from checking import broadcast, same_dim, unknown_shape
from declaring import Attr

from air import Argument, Attributes, AttrType, Context, is_known

# Far past any real window, and small enough that sums and products of two can't overflow.
MAX_STEP = 1 << 31

STRIDES = Attr("strides", AttrType.INTS, "the distance between windows, 1 by default")
PADS = Attr("pads", AttrType.INTS, "the padding before each spatial axis, then after each")
AUTO_PAD = Attr("auto_pad", "NOTSET", "SAME_UPPER, SAME_LOWER or VALID, in place of pads")


def dilations(since: int = 0) -> Attr:
    return Attr("dilations", AttrType.INTS, "the distance between taps, 1 by default", since=since)


CONVOLUTION = (
    AUTO_PAD,
    dilations(),
    Attr("group", 1, "the number of groups of channels, which don't meet"),
    Attr("kernel_shape", AttrType.INTS, "the spatial sizes of the weights"),
    PADS,
    STRIDES,
)


def ranked(arg: Argument, rank: int, name: str) -> Any:
    """Its shape, which must have this rank."""
    assert arg.get_rank() == rank, f"{name} must have {rank} axes"
    return arg.get_shape() if arg.has_shape() else unknown_shape(rank)


def require_shape(arg: Argument, shape: Sequence[int], name: str) -> None:
    """It may be left out."""
    if arg is not None:
        assert arg.get_shape() == shape, f"{name} must have the shape {shape}"


def set_shape(ctx: Context, result: int, shape: Sequence[int]) -> None:
    """Of a result that may be left out."""
    if result < ctx.get_res_num():
        ctx.set_out_shape(shape, result)


def per_axis(values: Any, count: int, least: int, name: str) -> Any:
    """A list attribute, each of whose items is `least` by default."""
    if values is None or len(values) == 0:
        return [least] * count
    assert len(values) == count, f"{name} must have {count} items"
    assert all(least <= each < MAX_STEP for each in values), (
        f"each of {name} must be at least {least} and under {MAX_STEP}"
    )
    return values


def pads_of(attrs: Attributes, count: int) -> Any:
    pads = per_axis(attrs.get("pads"), 2 * count, 0, "pads")
    assert attrs.get("auto_pad") in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), (
        "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER"
    )
    assert attrs.get("auto_pad") == "NOTSET" or not any(pads), "give pads or auto_pad, not both"
    return pads


def keeps_size(attrs: Attributes) -> bool:
    return attrs.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def spans_of(kernel: Sequence[int], given_dilations: Any) -> list[int]:
    """How far a window reaches along each axis."""
    assert all(size > 0 for size in kernel), "the kernel can't be empty"
    steps = per_axis(given_dilations, len(kernel), 1, "dilations")
    return [(size - 1) * step + 1 for size, step in zip(kernel, steps, strict=True)]


def count_windows(size: int, span: int, stride: int, before: int, after: int, ceil: bool) -> int:
    room = size + before + after - span + (stride - 1 if ceil else 0)
    assert room >= 0, f"a window of {span} doesn't fit in an axis of {size} with its padding"
    if is_known(span) and span - 1 == before + after and stride == 1:
        return size  # Which keeps a name.
    count = room // stride + 1
    # Rounding up makes no window that starts past the input.
    return count - 1 if ceil and (count - 1) * stride >= size + before else count


def windows_over(
    sizes: Sequence[int], spans: Sequence[int], attrs: Attributes, ceil: bool = False
) -> list[int]:
    count = len(spans)
    strides = per_axis(attrs.get("strides"), count, 1, "strides")
    pads = pads_of(attrs, count)
    if keeps_size(attrs):
        return [sizes[i] if strides[i] == 1 else -(-sizes[i] // strides[i]) for i in range(count)]
    return [
        count_windows(sizes[i], spans[i], strides[i], pads[i], pads[count + i], ceil)
        for i in range(count)
    ]


def convolved(x: Argument, weights: Argument, attrs: Attributes) -> list[Any]:
    """Checks what all convolutions have in common. Gives both shapes, and the windows' spans."""
    kernel = attrs.get("kernel_shape", [])
    rank = weights.get_rank() if weights.has_shape() else x.get_rank()
    rank = len(kernel) + 2 if kernel else rank
    assert rank >= 3, "the input needs a batch axis, channels and a spatial axis"
    assert attrs.get("group") > 0, "group must be positive"
    shape, filters = ranked(x, rank, "the input"), ranked(weights, rank, "the weights")
    taps = filters[2:]
    if kernel:
        taps = [
            same_dim(kernel[i], taps[i], "kernel_shape and the weights") for i in range(rank - 2)
        ]
    return [shape, filters, spans_of(taps, attrs.get("dilations"))]


def convolution_shape(x: Argument, weights: Argument, attrs: Attributes) -> list[int]:
    shape, filters, spans = convolved(x, weights, attrs)
    group = attrs.get("group")
    assert shape[1] == filters[1] * group, (
        f"the input has {shape[1]} channels, but the weights take {filters[1]} in each of {group} "
        "group(s)"
    )
    assert filters[0] % group == 0, "group must divide the number of filters"
    return [shape[0], filters[0], *windows_over(shape[2:], spans, attrs)]


def product_shape(a: Any, b: Any) -> Any:
    """As in numpy.matmul."""
    assert len(a) > 0 and len(b) > 0, "a scalar can't be multiplied as a matrix"
    inner = b[0] if len(b) == 1 else b[-2]
    assert a[-1] == inner, f"the inner sizes must be equal, but are {a[-1]} and {inner}"
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else [])
