"""Layers whose weights, or inputs too, are quantised."""

from math import prod

from arguments import BYTE, INT32, SINGLE, by_column, late, needed, optional, set_types
from checking import at_most_results, broadcast, broadcasts_to, one_element, same_dim, same_type
from declaring import FLOATS, REAL, Arg, Attr, operator, tensor_of
from layering import MAX_STEP, product_shape, ranked, require_shape, set_shape

from air import Argument, Attributes, AttrType, Context, PrimeType

BY_COLUMN = "one in all, or one for each column"
RIGHT = Arg("B", BYTE, "the right matrices")
B_SCALE = Arg("b_scale", REAL, BY_COLUMN)
B_ZERO = optional("b_zero_point", BYTE, BY_COLUMN)
BIAS = optional("bias", REAL, "what is added to each column")


def scaled_product(a: Argument, b: Argument, zero: Argument, bias: Argument) -> list[int]:
    same_type([b, zero])
    assert b.get_rank() > 1, "B must have two axes or more"
    columns = b.get_shape()[-1]
    by_column(zero, columns, "b_zero_point")
    require_shape(bias, [columns], "bias")
    shape: list[int] = product_shape(a.get_shape(), b.get_shape())
    return shape


def matmul_integer_to_float(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[2], args[3], args[6]]))
    same_type([args[0], args[4]])
    one_element(args[4], "a_zero_point")
    shape = scaled_product(args[0], args[1], args[5], args[6])
    broadcasts_to(args[2].get_shape(), shape, "a_scale")
    broadcasts_to(args[3].get_shape(), shape, "b_scale")
    ctx.set_out_shape(shape)


operator(
    "MatMulIntegerToFloat",
    1,
    "MatMulInteger, times both scales, plus any bias",
    matmul_integer_to_float,
    Arg("A", BYTE, "the left matrices"),
    RIGHT,
    Arg("a_scale", REAL, "the scale of A"),
    B_SCALE,
    optional("a_zero_point", BYTE, "the integer that stands for 0 in A"),
    B_ZERO,
    BIAS,
)


def dynamic_quantize_matmul(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2], args[4]]))
    shape = scaled_product(args[0], args[1], args[3], args[4])
    broadcasts_to(args[2].get_shape(), shape, "b_scale")
    ctx.set_out_shape(shape)


operator(
    "DynamicQuantizeMatMul",
    1,
    "DynamicQuantizeLinear of A, and then MatMulIntegerToFloat",
    dynamic_quantize_matmul,
    Arg("A", SINGLE, "the left matrices"),
    RIGHT,
    B_SCALE,
    B_ZERO,
    BIAS,
)


def matmul_n_bits(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2], args[5]]))
    depth, columns = attrs.get("K"), attrs.get("N")
    bits, block = attrs.get("bits"), attrs.get("block_size")
    assert bits in (2, 4, 8), "bits must be 2, 4 or 8"
    assert 16 <= block < MAX_STEP and block & (block - 1) == 0, (
        "block_size must be a power of two, from 16 up"
    )
    assert depth > 0 and columns > 0, "K and N must be positive"
    assert args[4] is None, "g_idx is not supported"
    assert not attrs.get("weight_prepacked"), "weight_prepacked is not supported"
    blocks = -(-depth // block)
    require_shape(args[1], [columns, blocks, block * bits // 8], "B")
    assert prod(args[2].get_shape()) == columns * blocks, "scales needs one for each block"
    require_shape(args[5], [columns], "bias")
    ctx.set_out_shape(product_shape(args[0].get_shape(), [depth, columns]))
    if args[3] is not None:
        is_packed = args[3].get_elem_type() == PrimeType.INT_U8
        count = columns * (-(-blocks * bits // 8) if is_packed else blocks)
        assert prod(args[3].get_shape()) == count, f"zero_points must have {count} elements"


operator(
    "MatMulNBits",
    1,
    "MatMul with weights of 2, 4 or 8 bits, which have a scale for each block of a column",
    matmul_n_bits,
    Arg("A", REAL, "the left matrices"),
    Arg("B", tensor_of("packed", [PrimeType.INT_U8]), "as [column, block, byte], low bits first"),
    Arg("scales", REAL, "as [column, block]"),
    optional(
        "zero_points",
        tensor_of("packed_or_real", [PrimeType.INT_U8, *FLOATS]),
        "as [column, block], packed if they are bytes. By default, the middle of the range",
    ),
    optional("g_idx", INT32, "it is not supported"),
    BIAS,
    Attr("K", AttrType.INT, "the number of rows of the weights", required=True),
    Attr("N", AttrType.INT, "the number of columns", required=True),
    Attr("bits", 4, "the width of a weight"),
    Attr("block_size", AttrType.INT, "how many weights share a scale", required=True),
    Attr("accuracy_level", 0, "how coarsely A may be rounded. It never is"),
    Attr("weight_prepacked", 0, "only 0 is supported"),
)


def dynamic_quantize_lstm(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 3)
    set_types(ctx, PrimeType.FLOAT_32)
    assert attrs.get("direction") in ("forward", "reverse", "bidirectional"), (
        "direction must be forward, reverse or bidirectional"
    )
    directions = 2 if attrs.get("direction") == "bidirectional" else 1
    assert len(attrs.get("activations", [])) in (0, 3 * directions), (
        "activations must have three items for each direction"
    )
    assert attrs.get("clip", 1.0) > 0, "clip must be positive"
    steps, batch, width = ranked(args[0], 3, "X")
    hidden = ranked(args[2], 3, "R")[1]
    hidden = same_dim(attrs.get("hidden_size", hidden), hidden, "hidden_size and R's second axis")
    state = [directions, batch, hidden]
    require_shape(args[1], [directions, width, 4 * hidden], "W")
    require_shape(args[2], [directions, hidden, 4 * hidden], "R")
    require_shape(args[3], [directions, 8 * hidden], "B")
    require_shape(args[4], [batch], "sequence_lens")
    require_shape(args[5], state, "initial_h")
    require_shape(args[6], state, "initial_c")
    require_shape(args[7], [directions, 3 * hidden], "P")
    for parameter in args[8:]:
        needed(parameter, "each scale and zero point")
        assert parameter.get_shape() in ([directions], [directions, 4 * hidden]), (
            "a scale or a zero point must be [direction] or [direction, gate and hidden]"
        )
    same_type([args[1], args[9]])
    same_type([args[2], args[11]])
    ctx.set_out_shape([steps, *state])
    set_shape(ctx, 1, state)
    set_shape(ctx, 2, state)


BY_DIRECTION = "as [direction] or [direction, gate and hidden]"

operator(
    "DynamicQuantizeLSTM",
    1,
    "LSTM with quantised weights",
    dynamic_quantize_lstm,
    Arg("X", SINGLE, "the sequences, as [time, batch, input]"),
    Arg("W", BYTE, "the weights of the input, as [direction, input, gate and hidden]"),
    Arg("R", BYTE, "the weights of the state, as [direction, hidden, gate and hidden]"),
    optional("B", SINGLE, "for each direction, the biases of W and then of R"),
    optional("sequence_lens", INT32, "the length of each sequence"),
    optional("initial_h", SINGLE, "the first state, as [direction, batch, hidden]"),
    optional("initial_c", SINGLE, "the first cell, likewise"),
    optional("P", SINGLE, "the weights with which the gates see the cell"),
    late("W_scale", SINGLE, BY_DIRECTION),
    late("W_zero_point", BYTE, BY_DIRECTION),
    late("R_scale", SINGLE, BY_DIRECTION),
    late("R_zero_point", BYTE, BY_DIRECTION),
    Attr("activation_alpha", AttrType.FLOATS, "the alpha of each activation that has one"),
    Attr("activation_beta", AttrType.FLOATS, "the beta of each activation that has one"),
    Attr("activations", AttrType.STRINGS, "for each direction, Sigmoid, Tanh and Tanh by default"),
    Attr("clip", AttrType.FLOAT, "the bound on the size of a gate's input"),
    Attr("direction", "forward", "forward, reverse or bidirectional"),
    Attr("hidden_size", AttrType.INT, "the size of the state"),
    Attr("input_forget", 0, "whether the forget gate is 1 less the input gate"),
    variadic_results=True,
)


def quantized_gemm(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert (args[7] is None) == (args[8] is None), "y_scale and y_zero_point go together"
    ctx.set_out_elem_type(PrimeType.FLOAT_32 if args[8] is None else args[8].get_elem_type())
    same_type([args[0], args[2]])
    same_type([args[3], args[5]])
    a = ranked(args[0], 2, "A")[:: -1 if attrs.get("transA") else 1]
    b = ranked(args[3], 2, "B")[:: -1 if attrs.get("transB") else 1]
    for parameter in args[1:3] + args[7:]:
        one_element(parameter, "a scale or a zero point of A or Y")
    by_column(args[4], b[1], "b_scale")
    by_column(args[5], b[1], "b_zero_point")
    shape = product_shape(a, b)
    ctx.set_out_shape(shape)
    if args[6] is not None:
        broadcasts_to(args[6].get_shape(), shape, "C")


operator(
    "QGemm",
    1,
    "Gemm of quantised matrices, quantised again if there is a y_scale",
    quantized_gemm,
    Arg("A", BYTE, "the left matrix"),
    Arg("a_scale", SINGLE, "the scale of A"),
    Arg("a_zero_point", BYTE, "the integer that stands for 0 in A"),
    Arg("B", BYTE, "the right matrix"),
    Arg("b_scale", SINGLE, BY_COLUMN),
    Arg("b_zero_point", BYTE, BY_COLUMN),
    optional("C", INT32, "what is added to the sums"),
    optional("y_scale", SINGLE, "the scale of the result"),
    optional("y_zero_point", BYTE, "the integer that stands for 0 in the result"),
    Attr("alpha", 1.0, "the factor of the sums"),
    Attr("transA", 0, "whether A is transposed first"),
    Attr("transB", 0, "whether B is transposed first"),
)


def zero_point(name: str) -> Arg:
    return optional(f"{name}_zero_point", BYTE, f"the integer that stands for 0 in {name}")


FIRST = (Arg("X", BYTE, "the input"), Arg("X_scale", SINGLE, "the scale of X"), zero_point("X"))
RESULT = (late("Y_scale", SINGLE, "the scale of the result"), zero_point("Y"))


def quantized_unary(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2], args[-1]]))
    needed(args[-2], "Y_scale")
    for parameter in args[1:3] + args[-2:]:
        one_element(parameter, "a scale or a zero point")


def quantized_binary(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    quantized_unary(ctx, args, attrs)
    needed(args[3], "B")
    needed(args[4], "B_scale")
    same_type([args[0], args[3], args[5]])
    one_element(args[4], "B_scale")
    one_element(args[5], "B_zero_point")
    ctx.set_out_shape(broadcast(args[0].get_shape(), args[3].get_shape()))


def quantized_pool(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    quantized_unary(ctx, args, attrs)
    shape = args[0].get_shape()
    assert len(shape) > 2, "the input needs a batch axis, channels and a spatial axis"
    ones = [1] * (len(shape) - 2)
    ctx.set_out_shape(
        [shape[0], *ones, shape[-1]] if attrs.get("channels_last") else [*shape[:2], *ones]
    )


for name in ("Add", "Mul"):
    operator(
        f"QLinear{name}",
        1,
        f"{name} of quantised tensors, quantised again",
        quantized_binary,
        *FIRST,
        late("B", BYTE, "the other input"),
        late("B_scale", SINGLE, "the scale of B"),
        zero_point("B"),
        *RESULT,
    )

AGAIN = "of a quantised tensor, quantised again"

operator("QLinearSigmoid", 1, f"Sigmoid {AGAIN}", quantized_unary, *FIRST, *RESULT)
operator(
    "QLinearLeakyRelu",
    1,
    f"LeakyRelu {AGAIN}",
    quantized_unary,
    *FIRST,
    *RESULT,
    Attr("alpha", 0.01, "the slope below 0"),
)
operator(
    "QLinearGlobalAveragePool",
    1,
    f"GlobalAveragePool {AGAIN}",
    quantized_pool,
    *FIRST,
    *RESULT,
    Attr("channels_last", 0, "whether the channels are the last axis"),
)
