"""Layers of neural networks. Images are NCHW."""

from collections.abc import Callable, Sequence
from math import erf, exp, inf, prod, sqrt

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    UNKNOWN,
    Argument,
    Array,
    Attributes,
    AttrType,
    Context,
    OprProp,
    PrimeType,
    TypeRule,
    TypeTrait,
    is_known,
)

CREATE_DOMAIN("nn", 1).description("Layers of neural networks. Images are NCHW.")

REALS = [PrimeType.FLOAT_32, PrimeType.FLOAT_64]
tensor = REGISTER_TY("tensor", TypeTrait.ARRAY)
real = REGISTER_TY("real", TypeTrait.ARRAY).set_elem_type(REALS)
vector = REGISTER_TY("vector", TypeTrait.ARRAY).set_elem_type(REALS).set_dim([None])
matrix = REGISTER_TY("matrix", TypeTrait.ARRAY).set_elem_type(REALS).set_dim([None] * 2)
image = REGISTER_TY("image", TypeTrait.ARRAY).set_elem_type(REALS).set_dim([None] * 4)
sizes = REGISTER_TY("sizes", TypeTrait.ARRAY).set_elem_type(PrimeType.INT_S64).set_dim([None])


def require_one_type(args: list[Argument]) -> None:
    for arg in args:
        if arg is not None:
            assert arg.get_elem_type() == args[0].get_elem_type(), "the element types differ"


def require_axis(axis: int, rank: int) -> None:
    assert -rank <= axis < rank, f"there is no axis {axis} among {rank}"


def around(shape: Sequence[int], axis: int) -> list[int]:
    """A shape with all the axes before one merged, and all those after it."""
    axis %= len(shape)
    return [prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])]


# Activations


def rectify(v: float) -> float:
    return 0.0 if v < 0 else v  # This way round, NaN stays NaN.


def logistic(v: float) -> float:
    small = exp(-abs(v))  # It cannot overflow.
    return (small if v < 0 else 1.0) / (1.0 + small)


def gelu(v: float) -> float:
    return 0.5 * v * (1.0 + erf(v / sqrt(2.0)))


def for_each(function: Callable[[float], float]) -> Callable[[Array, Array], None]:
    def body(x: Array, y: Array) -> None:
        source, result = x.reshape(-1), y.reshape(-1)
        for i in range(x.size):
            result[i] = function(source[i])

    return body


for name, activation, description in [
    ("RELU", rectify, "Replaces each negative element by zero"),
    ("SIGMOID", logistic, "1 / (1 + exp(-x)) of each element"),
    ("GELU", gelu, "Each element times the normal distribution function at it"),
]:
    (
        REGISTER_OP(name)
        .description(description)
        .set_arg_num(1)
        .add_arg("X", real, "the input")
        .add_prop(OprProp.EXPR)
        .type_and_shape_inference(TypeRule("LikeInput"))
        .body(for_each(activation))
    )


def softmax_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_axis(attrs.get("axis"), args[0].get_rank())


def softmax(x: Array, y: Array, *, axis: int) -> None:
    outer, length, inner = around(x.shape, axis)
    source, result = x.reshape([outer, length, inner]), y.reshape([outer, length, inner])
    for i in range(outer):
        for k in range(inner):
            # With the largest taken off, no exponential overflows.
            largest = -inf
            for j in range(length):
                largest = max(largest, source[i, j, k])
            total = 0.0
            for j in range(length):
                result[i, j, k] = exp(source[i, j, k] - largest)
                total += result[i, j, k]
            for j in range(length):
                result[i, j, k] /= total


(
    REGISTER_OP("SOFTMAX")
    .description("Exponentials, scaled to sum to one along an axis")
    .set_arg_num(1)
    .add_arg("X", real, "the scores")
    .add_attr("axis", -1, "the axis that sums to one")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(softmax_rule)
    .body(softmax)
)


# Sliding windows


def slide(ctx: Context, shape: list[int], window: list[int], attrs: Attributes) -> None:
    """Sets the result's height and width to the number of places for the window."""
    strides, padding = attrs.get("strides"), attrs.get("padding")
    assert len(strides) == 2 and min(strides) > 0, "strides must be two positive numbers"
    assert len(padding) == 2 and min(padding) >= 0, "padding must be two numbers, not negative"
    for i in range(2):
        room = shape[2 + i] + 2 * padding[i] - window[i]
        assert room >= 0, "the window is larger than the padded image"
        ctx.set_out_dim(2 + i, room // strides[i] + 1)


def conv_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_one_type(args)
    shape, filters, groups = args[0].get_shape(), args[1].get_shape(), attrs.get("groups")
    assert groups > 0, "there must be at least one group"
    assert shape.get_channels() == filters[1] * groups, "W needs the channels of one group of X"
    assert filters[0] % groups == 0, "the filters must divide evenly into the groups"
    assert args[2] is None or args[2].get_shape() == filters[:1], "B needs one item for each filter"
    ctx.set_out_channels(filters[0])
    slide(ctx, shape, filters[2:], attrs)


def conv(
    x: Array,
    w: Array,
    b: Array | None,
    y: Array,
    *,
    strides: list[int],
    padding: list[int],
    groups: int,
) -> None:
    filters, channels, height, width = w.shape
    for n in range(y.shape[0]):
        for f in range(filters):
            first = f // (filters // groups) * channels
            for p in range(y.shape[2]):
                for q in range(y.shape[3]):
                    top, left = p * strides[0] - padding[0], q * strides[1] - padding[1]
                    total = 0.0 if b is None else b[f]
                    for c in range(channels):
                        for i in range(max(-top, 0), min(height, x.shape[2] - top)):
                            for j in range(max(-left, 0), min(width, x.shape[3] - left)):
                                total += x[n, first + c, top + i, left + j] * w[f, c, i, j]
                    y[n, f, p, q] = total


(
    REGISTER_OP("CONV")
    .description("Correlates an image with each of a set of filters")
    .set_arg_num(3)
    .add_arg("X", image, "the images")
    .add_arg("W", image, "the filters: number, channels of a group, height and width")
    .add_arg("B", vector, "added to each filter's output", optional=True)
    .add_attr("strides", [1, 1], "how far the filter moves, down and across")
    .add_attr("padding", [0, 0], "rows and columns of zeros on each side")
    .add_attr("groups", 1, "splits the channels and the filters into this many separate sets")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(conv_rule)
    .body(conv)
)


def pool_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, window = args[0].get_shape(), attrs.get("window")
    assert len(window) == 2 and min(window) > 0, "window must be two positive numbers"
    slide(ctx, shape, window, attrs)
    for i, margin in enumerate(attrs.get("padding")):
        assert margin < window[i] and shape[2 + i] > 0, "a window would hold only padding"


def pool(average: bool) -> Callable[..., None]:
    def body(
        x: Array, y: Array, *, window: list[int], strides: list[int], padding: list[int]
    ) -> None:
        for n in range(y.shape[0]):
            for c in range(y.shape[1]):
                for p in range(y.shape[2]):
                    for q in range(y.shape[3]):
                        top, left = p * strides[0] - padding[0], q * strides[1] - padding[1]
                        bottom = min(top + window[0], x.shape[2])
                        right = min(left + window[1], x.shape[3])
                        top, left = max(top, 0), max(left, 0)
                        value = 0.0 if average else -inf
                        for i in range(top, bottom):
                            for j in range(left, right):
                                item = x[n, c, i, j]
                                value = value + item if average else max(value, item)
                        if average:
                            value /= (bottom - top) * (right - left)
                        y[n, c, p, q] = value

    return body


for name, average, description in [
    ("MAX_POOL", False, "The largest element of each window"),
    ("AVERAGE_POOL", True, "The mean of each window"),
]:
    (
        REGISTER_OP(name)
        .description(description)
        .set_arg_num(1)
        .add_arg("X", image, "the images")
        .add_attr("window", AttrType.INTS, "its height and width", required=True)
        .add_attr("strides", [1, 1], "how far the window moves, down and across")
        .add_attr("padding", [0, 0], "how far it may overhang each side; that part is not counted")
        .add_prop(OprProp.EXPR)
        .add_prop(OprProp.ATTR)
        .type_and_shape_inference(pool_rule)
        .body(pool(average))
    )


# Products


def gemm_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_one_type(args)
    rows, depth = args[0].get_shape()[:: -1 if attrs.get("transpose_a") else 1]
    depth_of_b, columns = args[1].get_shape()[:: -1 if attrs.get("transpose_b") else 1]
    assert depth == depth_of_b, "the inner sizes of A and B differ"
    assert args[2] is None or args[2].get_shape() == [columns], "C needs one item for each column"
    ctx.set_out_shape([rows, columns])


def gemm(
    a: Array,
    b: Array,
    c: Array | None,
    y: Array,
    *,
    alpha: float,
    transpose_a: bool,
    transpose_b: bool,
) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            total = 0.0
            for k in range(a.shape[0 if transpose_a else 1]):
                left = a[k, i] if transpose_a else a[i, k]
                total += left * (b[j, k] if transpose_b else b[k, j])
            y[i, j] = alpha * total + (0.0 if c is None else c[j])


(
    REGISTER_OP("GEMM")
    .description("alpha * A * B + C. For a plain product of large matrices, MATMUL is much faster")
    .set_arg_num(3)
    .add_arg("A", matrix, "the left factor")
    .add_arg("B", matrix, "the right factor")
    .add_arg("C", vector, "added to each row", optional=True)
    .add_attr("alpha", 1.0, "scales the product")
    .add_attr("transpose_a", False, "whether A is given transposed")
    .add_attr("transpose_b", False, "whether B is given transposed")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(gemm_rule)
    .body(gemm)
)

(
    REGISTER_OP("MATMUL")
    .description("The product of two matrices, or of each pair in two stacks of them")
    .set_arg_num(2)
    .add_arg("A", real, "the left factors")
    .add_arg("B", real, "the right factors")
    .add_prop(OprProp.EXPR)
    .einsum("...ik,...kj->...ij")
)


# Normalisation


def norm_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_one_type(args)
    assert args[0].get_rank() > 0, "X needs an axis to normalise"
    assert attrs.get("epsilon") >= 0, "epsilon cannot be negative"
    width = args[0].get_shape()[-1]
    assert width > 0, "the rows of X are empty"
    assert args[1].get_shape() == [width], "GAIN needs one item for each column"
    assert args[2] is None or args[2].get_shape() == [width], "BIAS needs one item for each column"


def normalise(centred: bool) -> Callable[..., None]:
    def body(x: Array, gain: Array, bias: Array | None, y: Array, *, epsilon: float) -> None:
        rows, width, _ = around(x.shape, -1)
        source, result = x.reshape([rows, width]), y.reshape([rows, width])
        for i in range(rows):
            mean = 0.0
            if centred:
                for j in range(width):
                    mean += source[i, j]
                mean /= width
            squares = 0.0
            for j in range(width):
                squares += (source[i, j] - mean) * (source[i, j] - mean)
            factor = 1.0 / sqrt(squares / width + epsilon)
            for j in range(width):
                scaled = (source[i, j] - mean) * factor * gain[j]
                result[i, j] = scaled if bias is None else scaled + bias[j]

    return body


for name, centred, description in [
    ("LAYER_NORM", True, "Brings the last axis to a mean of zero and a variance of one"),
    ("RMS_NORM", False, "Brings the last axis to a mean square of one"),
]:
    (
        REGISTER_OP(name)
        .description(description)
        .set_arg_num(3)
        .add_arg("X", real, "the input")
        .add_arg("GAIN", vector, "multiplies each normalised row")
        .add_arg("BIAS", vector, "is then added to it", optional=True)
        .add_attr("epsilon", 1e-5, "added under the square root")
        .add_prop(OprProp.EXPR)
        .add_prop(OprProp.ATTR)
        .type_and_shape_inference(norm_rule)
        .body(normalise(centred))
    )


# Shapes


def copy(x: Array, y: Array) -> None:
    source, result = x.reshape(-1), y.reshape(-1)
    for i in range(x.size):
        result[i] = source[i]


def merged(dims: list[int]) -> int:
    """Their product. A single dimension keeps its name, which arithmetic would lose."""
    return dims[0] if len(dims) == 1 else prod(dims)


def flatten_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, axis = args[0].get_shape(), attrs.get("axis")
    assert abs(axis) <= len(shape), f"cannot split {len(shape)} axes at {axis}"
    ctx.set_out_shape([merged(shape[:axis]), merged(shape[axis:])])


(
    REGISTER_OP("FLATTEN")
    .description("The same elements as a matrix")
    .set_arg_num(1)
    .add_arg("X", tensor, "the input")
    .add_attr("axis", 1, "the axes before this one become the rows, and the rest the columns")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(flatten_rule)
    .body(copy)
)


def reshape_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    wanted, size = args[1].get_value(), prod(args[0].get_shape())
    if not is_known(wanted):
        ctx.set_out_shape([UNKNOWN for _ in wanted])
        return
    assert all(dim >= -1 for dim in wanted), "a size cannot be less than -1"
    assert wanted.count(-1) <= 1, "only one size can be -1"
    if -1 in wanted:
        others = -prod(wanted)
        assert others > 0, "the size for -1 is ambiguous beside a size of 0"
        wanted = [size // others if dim == -1 else dim for dim in wanted]
    assert prod(wanted) == size, "SHAPE does not fit the number of elements of X"
    ctx.set_out_shape(wanted)


def reshape(x: Array, shape: Array, y: Array) -> None:
    copy(x, y)


(
    REGISTER_OP("RESHAPE")
    .description("The same elements in another shape")
    .set_arg_num(2)
    .add_arg("X", tensor, "the input")
    .add_arg("SHAPE", sizes, "the new sizes, of which one may be -1 to take what is left")
    .add_prop(OprProp.EXPR)
    .type_and_shape_inference(reshape_rule)
    .body(reshape)
)


def concat_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_one_type(args)
    first, axis = args[0].get_shape(), attrs.get("axis")
    require_axis(axis, len(first))
    for arg in args[1:]:
        shape = arg.get_shape()
        assert len(shape) == len(first), "the parts differ in rank"
        for i in range(len(first)):
            assert i == axis % len(first) or shape[i] == first[i], f"the parts differ on axis {i}"
    ctx.set_out_dim(axis % len(first), sum(arg.get_shape()[axis] for arg in args))


def concat(parts: list[Array], y: Array, *, axis: int) -> None:
    result = y.reshape(around(y.shape, axis))
    start = 0
    for part in parts:
        source = part.reshape(around(part.shape, axis))
        for i in range(source.shape[0]):
            for j in range(source.shape[1]):
                for k in range(source.shape[2]):
                    result[i, start + j, k] = source[i, j, k]
        start += source.shape[1]


(
    REGISTER_OP("CONCAT")
    .description("Joins tensors along an axis")
    .set_arg_num(1)
    .add_arg("PARTS", tensor, "alike in all but that axis", variadic=True)
    .add_attr("axis", 0, "the axis that grows")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(concat_rule)
    .body(concat)
)
