"""Activations, and products with the nodes around them."""

from typing import Any

from arguments import optional
from checking import broadcasts_to, like_input, same_type
from declaring import REAL, Arg, Attr, operator
from layering import CONVOLUTION, convolution_shape, product_shape, ranked, require_shape

from air import Argument, Attributes, AttrType, Context

X = Arg("X", REAL, "the input")


def biased(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    assert args[0].get_rank() > 0, "the input needs an axis"
    require_shape(args[1], args[0].get_shape()[-1:], "the bias")


operator("Gelu", 1, "x times the normal distribution function of x", like_input, X)
operator("BiasGelu", 1, "Gelu of x plus a bias", biased, X, Arg("B", REAL, "along the last axis"))
operator(
    "FastGelu",
    1,
    "Gelu of x plus any bias, approximated with tanh",
    biased,
    X,
    optional("bias", REAL, "along the last axis"),
)
operator(
    "QuickGelu",
    1,
    "x times the sigmoid of alpha times x",
    like_input,
    X,
    Attr("alpha", 1.702, "the factor within the sigmoid"),
)


def as_multiplied(shape: Any, transposes: int, moves_batch: int) -> Any:
    if moves_batch:
        assert len(shape) > 2, "transBatchA and transBatchB need three axes or more"
        shape = [*shape[1:-1], shape[0], shape[-1]]
    if transposes and len(shape) > 1:
        return [*shape[:-2], shape[-1], shape[-2]]
    return shape


def fused_matmul(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    a = as_multiplied(args[0].get_shape(), attrs.get("transA"), attrs.get("transBatchA"))
    b = as_multiplied(args[1].get_shape(), attrs.get("transB"), attrs.get("transBatchB"))
    ctx.set_out_shape(product_shape(a, b))


PRODUCT = (
    Attr("alpha", 1.0, "the factor of the product"),
    Attr("transA", 0, "whether A's matrices are transposed first"),
    Attr("transB", 0, "whether B's matrices are transposed first"),
)

operator(
    "FusedMatMul",
    1,
    "alpha times MatMul, of operands that may be transposed",
    fused_matmul,
    Arg("A", REAL, "the left matrices"),
    Arg("B", REAL, "the right matrices"),
    *PRODUCT,
    Attr("transBatchA", 0, "whether A's first axis moves to before its last, ahead of transA"),
    Attr("transBatchB", 0, "the same for B"),
)

# By the number of their parameters.
PLAIN = ["", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]
WITH_ONE = ["Elu", "LeakyRelu", "ThresholdedRelu"]


def fused_gemm(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    name = attrs.get("activation")
    assert name in PLAIN + WITH_ONE + ["HardSigmoid", "Selu"], (
        f"the activation '{name}' is not supported"
    )
    assert name in PLAIN or attrs.has("activation_alpha"), f"{name} needs activation_alpha"
    assert name != "HardSigmoid" or attrs.has("activation_beta"), f"{name} needs activation_beta"
    assert name != "Selu" or attrs.has("activation_gamma"), f"{name} needs activation_gamma"
    a = as_multiplied(ranked(args[0], 2, "A"), attrs.get("transA"), 0)
    b = as_multiplied(ranked(args[1], 2, "B"), attrs.get("transB"), 0)
    shape = product_shape(a, b)
    ctx.set_out_shape(shape)
    if args[2] is not None:
        broadcasts_to(args[2].get_shape(), shape, "C")


ACTIVATION = Attr("activation", "", "the operator of ONNX that follows")

operator(
    "FusedGemm",
    1,
    "Gemm and an activation",
    fused_gemm,
    Arg("A", REAL, "the left matrix"),
    Arg("B", REAL, "the right matrix"),
    optional("C", REAL, "what is added"),
    *PRODUCT,
    Attr("beta", 1.0, "the factor of C"),
    ACTIVATION,
    Attr("activation_alpha", AttrType.FLOAT, "the activation's alpha"),
    Attr("activation_beta", AttrType.FLOAT, "the activation's beta"),
    Attr("activation_gamma", AttrType.FLOAT, "the activation's gamma"),
)


def fused_conv(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    name = attrs.get("activation")
    assert name in PLAIN + WITH_ONE + ["Clip", "HardSigmoid"], (
        f"the activation '{name}' is not supported"
    )
    count = 0 if name in PLAIN else 1 if name in WITH_ONE else 2
    assert len(attrs.get("activation_params", [])) == count, (
        f"activation_params must have {count} items"
    )
    shape = convolution_shape(args[0], args[1], attrs)
    require_shape(args[2], [shape[1]], "B")
    require_shape(args[3], shape, "Z")
    ctx.set_out_shape(shape)


operator(
    "FusedConv",
    1,
    "Conv, a sum with another tensor, and an activation",
    fused_conv,
    X,
    Arg("W", REAL, "the weights, as [filter, channel of its group, taps]"),
    optional("B", REAL, "what is added to each channel"),
    optional("Z", REAL, "what is added to each element"),
    *CONVOLUTION,
    ACTIVATION,
    Attr("activation_params", AttrType.FLOATS, "its alpha and beta, or the bounds of Clip"),
)
