"""Conversions to and from quantised integers, and products of them."""

from math import prod

from checking import NARROW_FLOATS, axis_of, element_type, one_element, same_type, stored_type
from declaring import FLOATS, Arg, Attr, operator, tensor_of
from layering import CONVOLUTION, convolution_shape, product_shape, require_shape

from air import Argument, Attributes, Context, PrimeType

BYTES = [PrimeType.INT_S8, PrimeType.INT_U8]
CODES = [*BYTES, PrimeType.INT_S16, PrimeType.INT_U16]
SCALES = [PrimeType.FLOAT_16, PrimeType.BFLOAT_16, PrimeType.FLOAT_32]

BYTE = tensor_of("byte", BYTES)
# bfloat16 carries the floats of 8 bits or fewer.
CODE = tensor_of("code", [*CODES, PrimeType.BFLOAT_16])
WIDE_CODE = tensor_of("wide_code", [*CODES, PrimeType.INT_S32, PrimeType.BFLOAT_16])
SCALE = tensor_of("scale", SCALES)
QUANTIZABLE = tensor_of("quantizable", [*SCALES, PrimeType.INT_S32])

STEP = "the distance between two integers: one in all, or along the axis, or for each block"
ZERO = "the integer that stands for 0"
AXIS = Attr("axis", 1, "the axis along which the scale varies", since=13)
BLOCK_SIZE = Attr("block_size", 0, "how many elements along the axis share a scale", since=21)


def check_parameters(args: list[Argument], attrs: Attributes, version: int) -> None:
    shape, scale = args[0].get_shape(), args[1].get_shape()
    if args[2] is not None:
        zero = args[2].get_shape()
        assert zero == scale or prod(zero) == prod(scale) == 1, (
            "the zero point must have the shape of the scale"
        )
    block = attrs.get("block_size") if version >= 21 else 0
    assert block >= 0, "block_size can't be negative"
    if version < 13:
        one_element(args[1], "the scale")
    elif block == 0:
        assert prod(scale) == 1 or scale == [shape[axis_of(attrs.get("axis"), len(shape))]], (
            "the scale must have one element, or one for each place along the axis"
        )
    else:
        axis = axis_of(attrs.get("axis"), len(shape))
        blocks = [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]]
        assert scale == blocks, f"with this block_size, the scale must have the shape {blocks}"


def quantize_linear(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    chosen = attrs.get("output_dtype") if version >= 21 else 0
    element = stored_type(chosen) if chosen else PrimeType.INT_U8
    if args[2] is not None:
        assert not chosen or element == args[2].get_elem_type(), (
            "output_dtype must be the type of the zero point"
        )
        element = args[2].get_elem_type()
    ctx.set_out_elem_type(element)
    assert element in CODES or chosen in NARROW_FLOATS, (
        "the result must be an integer of up to 16 bits, or a float of up to 8"
    )
    if version >= 23 and attrs.get("precision"):
        assert element_type(attrs.get("precision")) in FLOATS, "precision must be a float type"
    check_parameters(args, attrs, version)


operator(
    "QuantizeLinear",
    10,
    "Divides by a scale, rounds to even, adds a zero point and saturates",
    quantize_linear,
    Arg("x", QUANTIZABLE, "the numbers"),
    Arg("y_scale", QUANTIZABLE, STEP),
    Arg("y_zero_point", CODE, ZERO, optional=True),
    AXIS,
    Attr("saturate", 1, "whether an 8-bit float that overflows stays finite", since=19),
    BLOCK_SIZE,
    Attr("output_dtype", 0, "the result's type, if there is no zero point", since=21),
    Attr("precision", 0, "the type of the division, by default that of the scale", since=23),
)


def dequantize_linear(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    chosen = attrs.get("output_dtype") if version >= 23 else 0
    assert not chosen or element_type(chosen) in SCALES, (
        "output_dtype must be a float of 16 or 32 bits"
    )
    ctx.set_out_elem_type(element_type(chosen) if chosen else args[1].get_elem_type())
    same_type([args[0], args[2]])
    check_parameters(args, attrs, version)


operator(
    "DequantizeLinear",
    10,
    "Subtracts a zero point and multiplies by a scale",
    dequantize_linear,
    Arg("x", WIDE_CODE, "the integers"),
    Arg("x_scale", SCALE, STEP),
    Arg("x_zero_point", WIDE_CODE, ZERO, optional=True),
    AXIS,
    BLOCK_SIZE,
    Attr("output_dtype", 0, "the result's type, by default that of the scale", since=23),
)


def dynamic_quantize_linear(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_U8, 0)
    ctx.set_out_elem_type(PrimeType.FLOAT_32, 1)
    ctx.set_out_elem_type(PrimeType.INT_U8, 2)
    ctx.set_out_shape([], 1)
    ctx.set_out_shape([], 2)


operator(
    "DynamicQuantizeLinear",
    11,
    "Quantises to uint8 over the range of the input and 0; also the scale and the zero point",
    dynamic_quantize_linear,
    Arg("x", tensor_of("single", [PrimeType.FLOAT_32]), "the numbers"),
    results=3,
)


def by_line(parameter: Argument, matrices: Argument, inner: int, name: str) -> None:
    """One element in all, or one for each row or column. `inner` is the axis that is summed."""
    if parameter is not None:
        given, shape = parameter.get_shape(), matrices.get_shape()
        lines = shape[:-2] + ([*shape[-2:-1], 1] if inner == -1 else [1, *shape[-1:]])
        assert prod(given) == 1 or (len(shape) > 1 and given in (lines, [shape[-3 - inner]])), (
            f"{name} must have one element, or the shape {lines}"
        )


def by_filter(parameter: Argument, filters: int, name: str) -> None:
    if parameter is not None:
        assert prod(parameter.get_shape()) == 1 or parameter.get_shape() == [filters], (
            f"{name} must have one element, or one for each filter"
        )


def matmul_shape(a: Argument, a_zero: Argument, b: Argument, b_zero: Argument) -> list[int]:
    same_type([a, a_zero])
    same_type([b, b_zero])
    by_line(a_zero, a, -1, "a_zero_point")
    by_line(b_zero, b, -2, "b_zero_point")
    shape: list[int] = product_shape(a.get_shape(), b.get_shape())
    return shape


def conv_shape(
    x: Argument, x_zero: Argument, w: Argument, w_zero: Argument, attrs: Attributes
) -> list[int]:
    same_type([x, x_zero])
    same_type([w, w_zero])
    one_element(x_zero, "x_zero_point")
    shape = convolution_shape(x, w, attrs)
    by_filter(w_zero, shape[1], "w_zero_point")
    return shape


def matmul_integer(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S32)
    ctx.set_out_shape(matmul_shape(args[0], args[2], args[1], args[3]))


def conv_integer(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.INT_S32)
    ctx.set_out_shape(conv_shape(args[0], args[2], args[1], args[3], attrs))


def requantized(ctx: Context, args: list[Argument]) -> None:
    ctx.set_out_elem_type(args[7].get_elem_type())
    same_type([args[1], args[4], args[6]])
    one_element(args[6], "y_scale")
    one_element(args[7], "y_zero_point")


def qlinear_matmul(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    requantized(ctx, args)
    by_line(args[1], args[0], -1, "a_scale")
    by_line(args[4], args[3], -2, "b_scale")
    ctx.set_out_shape(matmul_shape(args[0], args[2], args[3], args[5]))


def qlinear_conv(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    requantized(ctx, args)
    shape = conv_shape(args[0], args[2], args[3], args[5], attrs)
    one_element(args[1], "x_scale")
    by_filter(args[4], shape[1], "w_scale")
    require_shape(args[8], [shape[1]], "B")
    ctx.set_out_shape(shape)


def zero_point(name: str, optional: bool = False) -> Arg:
    return Arg(f"{name}_zero_point", BYTE, f"{ZERO} in {name}", optional=optional)


def parameters(name: str) -> tuple[Arg, Arg]:
    return Arg(f"{name}_scale", SCALE, f"the scale of {name}"), zero_point(name)


operator(
    "MatMulInteger",
    10,
    "MatMul of bytes less their zero points, in int32",
    matmul_integer,
    Arg("A", BYTE, "the left matrices"),
    Arg("B", BYTE, "the right matrices"),
    zero_point("a", optional=True),
    zero_point("b", optional=True),
)
operator(
    "ConvInteger",
    10,
    "Conv of bytes less their zero points, in int32",
    conv_integer,
    Arg("x", BYTE, "the input"),
    Arg("w", BYTE, "the weights"),
    zero_point("x", optional=True),
    zero_point("w", optional=True),
    *CONVOLUTION,
)
operator(
    "QLinearMatMul",
    10,
    "MatMul of quantised matrices, quantised again",
    qlinear_matmul,
    Arg("a", BYTE, "the left matrices"),
    *parameters("a"),
    Arg("b", BYTE, "the right matrices"),
    *parameters("b"),
    *parameters("y"),
)
operator(
    "QLinearConv",
    10,
    "Conv of a quantised input and weights, quantised again",
    qlinear_conv,
    Arg("x", BYTE, "the input"),
    *parameters("x"),
    Arg("w", BYTE, "the weights"),
    *parameters("w"),
    *parameters("y"),
    Arg("B", tensor_of("sum", [PrimeType.INT_S32]), "what is added to the sums", optional=True),
    *CONVOLUTION,
)
