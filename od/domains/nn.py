"""Layers of neural networks, with bodies on whole arrays. Images are NCHW."""

from collections.abc import Callable
from math import inf, prod, sqrt

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    UNKNOWN,
    Argument,
    Attributes,
    AttrType,
    Context,
    OprProp,
    Opset,
    PrimeType,
    TypeRule,
    TypeTrait,
    WholeArray,
    is_known,
)
from air import numpy as np

CREATE_DOMAIN("nn", 1).description("Layers of neural networks. Images are NCHW.")

onnx = Opset(18)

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


# Activations


def rectify(x: WholeArray) -> WholeArray:
    return onnx.Relu(x)


def logistic(x: WholeArray) -> WholeArray:
    return onnx.Sigmoid(x)


def gelu(x: WholeArray) -> WholeArray:
    return 0.5 * x * (1 + np.erf(x * sqrt(0.5)))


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
        .body(activation)
    )


def softmax_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    require_axis(attrs.get("axis"), args[0].get_rank())


def softmax(x: WholeArray, *, axis: int) -> WholeArray:
    return onnx.Softmax(x, axis=axis)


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
    x: WholeArray,
    w: WholeArray,
    b: WholeArray | None,
    *,
    strides: list[int],
    padding: list[int],
    groups: int,
) -> WholeArray:
    return onnx.Conv(x, w, b, strides=strides, pads=padding * 2, group=groups)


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


def pool(average: bool) -> Callable[..., WholeArray]:
    def body(
        x: WholeArray, *, window: list[int], strides: list[int], padding: list[int]
    ) -> WholeArray:
        if average:
            return onnx.AveragePool(x, kernel_shape=window, strides=strides, pads=padding * 2)
        numbers = np.where(np.isnan(x), -inf, x)  # A NaN is passed over.
        return onnx.MaxPool(numbers, kernel_shape=window, strides=strides, pads=padding * 2)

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
    a: WholeArray,
    b: WholeArray,
    c: WholeArray | None,
    *,
    alpha: float,
    transpose_a: bool,
    transpose_b: bool,
) -> WholeArray:
    product = (a.T if transpose_a else a) @ (b.T if transpose_b else b)
    scaled = product if alpha == 1 else alpha * product
    return scaled if c is None else scaled + c


(
    REGISTER_OP("GEMM")
    .description("alpha * A * B + C")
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


def normalise(centred: bool) -> Callable[..., WholeArray]:
    def body(
        x: WholeArray, gain: WholeArray, bias: WholeArray | None, *, epsilon: float
    ) -> WholeArray:
        if centred:
            x = x - x.mean(-1, keepdims=True)
        scaled = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain
        return scaled if bias is None else scaled + bias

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


def merged(dims: list[int]) -> int:
    """Their product. A single dimension keeps its name, which arithmetic would lose."""
    return dims[0] if len(dims) == 1 else prod(dims)


def flatten_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape, axis = args[0].get_shape(), attrs.get("axis")
    assert abs(axis) <= len(shape), f"cannot split {len(shape)} axes at {axis}"
    ctx.set_out_shape([merged(shape[:axis]), merged(shape[axis:])])


def flatten(x: WholeArray, *, axis: int) -> WholeArray:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


(
    REGISTER_OP("FLATTEN")
    .description("The same elements as a matrix")
    .set_arg_num(1)
    .add_arg("X", tensor, "the input")
    .add_attr("axis", 1, "the axes before this one become the rows, and the rest the columns")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(flatten_rule)
    .body(flatten)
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


def reshape(x: WholeArray, shape: WholeArray) -> WholeArray:
    return x.reshape(shape)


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


def concat(parts: list[WholeArray], *, axis: int) -> WholeArray:
    return np.concatenate(parts, axis)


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
