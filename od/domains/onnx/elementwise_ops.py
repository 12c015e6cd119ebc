"""Operators that work on each element alone, broadcasting their inputs as NumPy does."""

from checking import (
    broadcast,
    broadcasts_to,
    element_type,
    like_input,
    one_element,
    same_type,
    stored_type,
)
from declaring import (
    BOOL,
    FLOATS,
    INTEGER,
    NUMBER,
    ORDERED,
    REAL,
    TENSOR,
    UNSIGNED,
    Arg,
    Attr,
    operator,
    tensor_of,
)

from air import Argument, ArrayTypeDescEntry, Attributes, AttrType, Context, PrimeType

# One input.


def unary(
    name: str, since: int, description: str, *attrs: Attr, of: ArrayTypeDescEntry = REAL
) -> None:
    operator(name, since, description, like_input, Arg("X", of, "the input"), *attrs)


unary("Abs", 6, "The magnitude of x", of=NUMBER)
unary("Neg", 6, "x with the other sign", of=NUMBER)
unary("Sign", 9, "-1, 0 or 1, as x is negative, zero or positive", of=NUMBER)
unary("Floor", 6, "x rounded down")
unary("Ceil", 6, "x rounded up")
unary("Round", 11, "The integer nearest to x, and the even one in a tie")
unary("Reciprocal", 6, "1 / x")
unary("Sqrt", 6, "The square root of x")
unary("Exp", 6, "e to the power x")
unary("Log", 6, "The logarithm of x to the base e")
unary("Expm1", 29, "exp(x) - 1, with no loss of precision near 0")
unary("Log1p", 29, "log(1 + x), with no loss of precision near 0")
unary("Erf", 9, "Gauss's error function of x", of=NUMBER)
unary("Not", 1, "True where x is false", of=BOOL)
unary("BitwiseNot", 18, "x with each bit flipped", of=INTEGER)

unary("Sin", 7, "The sine of x radians")
unary("Cos", 7, "The cosine of x radians")
unary("Tan", 7, "The tangent of x radians")
unary("Asin", 7, "The angle whose sine is x")
unary("Acos", 7, "The angle whose cosine is x")
unary("Atan", 7, "The angle whose tangent is x")
unary("Sinh", 9, "The hyperbolic sine of x")
unary("Cosh", 9, "The hyperbolic cosine of x")
unary("Tanh", 6, "The hyperbolic tangent of x")
unary("Asinh", 9, "The number whose hyperbolic sine is x")
unary("Acosh", 9, "The number, from 0 up, whose hyperbolic cosine is x")
unary("Atanh", 9, "The number whose hyperbolic tangent is x")

unary("Relu", 6, "x, or 0 where x is negative", of=NUMBER)
unary("LeakyRelu", 6, "x, or alpha x where x is negative", Attr("alpha", 0.01, "the slope below 0"))
unary("ThresholdedRelu", 10, "x above alpha, and 0 elsewhere", Attr("alpha", 1.0, "the threshold"))
unary("Sigmoid", 6, "1 / (1 + exp(-x))")
unary(
    "HardSigmoid",
    6,
    "alpha x + beta, kept between 0 and 1",
    Attr("alpha", 0.2, "the slope"),
    Attr("beta", 0.5, "the value at 0"),
)
unary("HardSwish", 14, "x times x / 6 + 1 / 2, with that factor kept between 0 and 1")
unary("Elu", 6, "x, or alpha (exp(x) - 1) where x is negative", Attr("alpha", 1.0, "the depth"))
unary(
    "Selu",
    6,
    "gamma times Elu",
    Attr("alpha", 1.6732632423543772, "the depth of the Elu"),
    Attr("gamma", 1.0507009873554805, "the scale"),
)
unary(
    "Celu",
    12,
    "x, or alpha (exp(x / alpha) - 1) where x is negative",
    Attr("alpha", 1.0, "the depth"),
)
unary("Softplus", 1, "log(1 + exp(x))")
unary("Softsign", 1, "x / (1 + abs(x))")
SWISH_ALPHA = Attr("alpha", 1.0, "the factor of the sigmoid's argument")
unary("Swish", 24, "x / (1 + exp(-alpha x))", SWISH_ALPHA)
unary("Mish", 18, "x tanh(log(1 + exp(x)))")
unary(
    "Shrink",
    9,
    "0 where x is within lambd of 0, and elsewhere x moved toward 0 by bias",
    Attr("lambd", 0.5, "the threshold"),
    Attr("bias", 0.0, "how far to move"),
    of=NUMBER,
)


def gelu_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("approximate") in ["none", "tanh"], "approximate must be none or tanh"


APPROXIMATE = Attr("approximate", "none", "none, or tanh for the formula with that function")

operator(
    "Gelu",
    20,
    "x times the normal distribution function at x",
    gelu_rule,
    Arg("X", REAL, "the input"),
    APPROXIMATE,
)


def predicate_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.BOOL)


operator("IsNaN", 9, "True where x is NaN", predicate_rule, Arg("X", REAL, "the input"))
operator(
    "IsInf",
    10,
    "True where x is infinite",
    predicate_rule,
    Arg("X", REAL, "the input"),
    Attr("detect_negative", 1, "whether minus infinity counts"),
    Attr("detect_positive", 1, "whether plus infinity counts"),
)


def cast_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(stored_type(attrs.get("to")))


def cast_like_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(args[1].get_elem_type())


SATURATE = Attr("saturate", 1, "whether an 8-bit float that overflows stays finite", since=19)
ROUND_MODE = Attr("round_mode", "up", "how a float8e8m0 is rounded", since=24)

operator(
    "Cast",
    6,
    "x in another element type. A float is cut toward zero and saturates, and integers wrap",
    cast_rule,
    Arg("input", TENSOR, "the input"),
    Attr("to", AttrType.INT, "ONNX's number for the type", required=True),
    SATURATE,
    ROUND_MODE,
)
operator(
    "CastLike",
    15,
    "Cast to the element type of another tensor",
    cast_like_rule,
    Arg("input", TENSOR, "the input"),
    Arg("target_type", TENSOR, "a tensor of the wanted type"),
    SATURATE,
    ROUND_MODE,
)

BY_WIDTH = [
    [PrimeType.BOOL, PrimeType.INT_S8, PrimeType.INT_U8],
    [PrimeType.FLOAT_16, PrimeType.BFLOAT_16, PrimeType.INT_S16, PrimeType.INT_U16],
    [PrimeType.FLOAT_32, PrimeType.INT_S32, PrimeType.INT_U32],
    [PrimeType.FLOAT_64, PrimeType.INT_S64, PrimeType.INT_U64],
]


def bit_cast_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    source, target = args[0].get_elem_type(), element_type(attrs.get("to"))
    ctx.set_out_elem_type(target)
    assert any(source in types and target in types for types in BY_WIDTH), (
        "the two types must have one width, and complex ones are not supported"
    )


operator(
    "BitCast",
    26,
    "The bits of x, read as another element type of the same width",
    bit_cast_rule,
    Arg("input", TENSOR, "the input"),
    Attr("to", AttrType.INT, "ONNX's number for the type", required=True),
)

# Several inputs.


def broadcast_all(ctx: Context, args: list[Argument]) -> None:
    shape = args[0].get_shape()
    for arg in args[1:]:
        shape = broadcast(shape, arg.get_shape())
    ctx.set_out_shape(shape)


def arithmetic_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    broadcast_all(ctx, args)


def comparison_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(PrimeType.BOOL)
    same_type(args)
    broadcast_all(ctx, args)


def operands(of: ArrayTypeDescEntry) -> tuple[Arg, Arg]:
    return Arg("A", of, "the left operand"), Arg("B", of, "the right operand")


for name, since, description, rule, of in [
    ("Add", 7, "a + b", arithmetic_rule, NUMBER),
    ("Sub", 7, "a - b", arithmetic_rule, NUMBER),
    ("Mul", 7, "a times b", arithmetic_rule, NUMBER),
    ("Div", 7, "a / b. Integers are cut toward zero, and give 0 if b is", arithmetic_rule, NUMBER),
    ("Equal", 7, "True where a equals b", comparison_rule, ORDERED),
    ("Less", 7, "True where a is below b", comparison_rule, NUMBER),
    ("Greater", 7, "True where a is above b", comparison_rule, NUMBER),
    ("LessOrEqual", 12, "True where a is at most b", comparison_rule, NUMBER),
    ("GreaterOrEqual", 12, "True where a is at least b", comparison_rule, NUMBER),
    ("And", 7, "True where both are", comparison_rule, BOOL),
    ("Or", 7, "True where either is", comparison_rule, BOOL),
    ("Xor", 7, "True where just one is", comparison_rule, BOOL),
    ("BitwiseAnd", 18, "The bits that are set in both", arithmetic_rule, INTEGER),
    ("BitwiseOr", 18, "The bits that are set in either", arithmetic_rule, INTEGER),
    ("BitwiseXor", 18, "The bits that are set in just one", arithmetic_rule, INTEGER),
]:
    operator(name, since, description, rule, *operands(of))

for name, description in [
    ("Min", "The least of the inputs at each place, or NaN if one is"),
    ("Max", "The greatest of the inputs at each place, or NaN if one is"),
    ("Sum", "The inputs added up"),
    ("Mean", "The inputs added up, and divided by their number"),
]:
    of = NUMBER if name in ("Min", "Max") else REAL
    operator(name, 6, description, arithmetic_rule, Arg("data", of, "the inputs", variadic=True))


def mod_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    arithmetic_rule(ctx, args, attrs)
    assert attrs.get("fmod") in [0, 1], "fmod must be 0 or 1"
    if version < 28 and attrs.get("fmod") == 0:
        assert ctx.get_out_elem_type() not in FLOATS, "floats need fmod = 1 before opset 28"


def shift_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    arithmetic_rule(ctx, args, attrs)
    assert attrs.get("direction") in ["LEFT", "RIGHT"], "direction must be LEFT or RIGHT"


def pow_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    broadcast_all(ctx, args)


def prelu_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    broadcasts_to(args[1].get_shape(), args[0].get_shape(), "slope")


def where_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args[1:]))
    broadcast_all(ctx, args)


def clip_rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    ctx.set_out_elem_type(same_type(args))
    if version >= 11:
        one_element(args[1], "min")
        one_element(args[2], "max")


operator(
    "Mod",
    [10, 28],
    "The remainder of a / b",
    mod_rule,
    *operands(NUMBER),
    Attr("fmod", 0, "1 for the sign of a, or 0 for that of b"),
)
for since, of in [(11, tensor_of("unsigned_integer", UNSIGNED)), (28, INTEGER)]:
    operator(
        "BitShift",
        since,
        "a with its bits moved by b places",
        shift_rule,
        *operands(of),
        Attr("direction", AttrType.STRING, "LEFT or RIGHT", required=True),
    )
operator("Pow", 7, "a to the power b, in the type of a", pow_rule, *operands(NUMBER))
operator(
    "PRelu",
    7,
    "x, or x times its slope where x is negative",
    prelu_rule,
    Arg("X", NUMBER, "the input"),
    Arg("slope", NUMBER, "the slopes, which broadcast to X"),
)
operator(
    "Where",
    9,
    "x where the condition holds, and y elsewhere",
    where_rule,
    Arg("condition", BOOL, "which to take"),
    Arg("X", TENSOR, "the elements for true"),
    Arg("Y", TENSOR, "the elements for false"),
)


def gated_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert args[0].get_shape() == args[1].get_shape(), "A and B must have one shape"
    arithmetic_rule(ctx, args, attrs)


def geglu_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    gelu_rule(ctx, args, attrs)
    gated_rule(ctx, args, attrs)


operator("SwiGLU", 28, "Swish of a, times b", gated_rule, *operands(REAL), SWISH_ALPHA)
operator("GeGLU", 29, "Gelu of a, times b", geglu_rule, *operands(REAL), APPROXIMATE)

FLOAT32_MAX = 3.4028234663852886e38

operator(
    "Clip",
    6,
    "x raised to min, and then lowered to max",
    clip_rule,
    Arg("input", NUMBER, "the input"),
    Arg("min", NUMBER, "the lower limit", optional=True, since=11),
    Arg("max", NUMBER, "the upper limit", optional=True, since=11),
    Attr("min", -FLOAT32_MAX, "the lower limit", until=11),
    Attr("max", FLOAT32_MAX, "the upper limit", until=11),
)
