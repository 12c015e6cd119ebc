"""Operators that draw random numbers."""

from math import isfinite

from checking import element_type
from declaring import FLOATS, REAL, TENSOR, Arg, Attr, operator
from layering import ranked

from air import Argument, Attributes, AttrType, Context, PrimeType

SEED = Attr("seed", AttrType.FLOAT, "makes the numbers of each run the same after every load")
TYPE = "ONNX's number for the element type"
LIKE = (
    Arg("input", TENSOR, "a tensor of the wanted shape"),
    Attr("dtype", AttrType.INT, f"{TYPE}, or else the input's"),
)
SHAPED = (Attr("shape", AttrType.INTS, "the shape", required=True), Attr("dtype", 1, TYPE))
NORMAL = (Attr("mean", 0.0, "the mean"), Attr("scale", 1.0, "the standard deviation"))
UNIFORM = (Attr("low", 0.0, "the lower end"), Attr("high", 1.0, "the upper end"))


def typed(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    if attrs.has("dtype"):
        ctx.set_out_elem_type(element_type(attrs.get("dtype")))


def floats(ctx: Context, args: list[Argument], attrs: Attributes, ends: list[float]) -> None:
    typed(ctx, args, attrs)
    assert ctx.get_out_elem_type() in FLOATS, "it draws only floats"
    assert all(isfinite(end) for end in ends), "its attributes must be finite"


def normal_like(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    floats(ctx, args, attrs, [attrs.get("mean"), attrs.get("scale")])


def uniform_like(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    floats(ctx, args, attrs, [attrs.get("low"), attrs.get("high")])


def normal(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    normal_like(ctx, args, attrs)
    ctx.set_out_shape(attrs.get("shape"))


def uniform(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    uniform_like(ctx, args, attrs)
    ctx.set_out_shape(attrs.get("shape"))


def multinomial(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    typed(ctx, args, attrs)
    assert ctx.get_out_elem_type() in [PrimeType.INT_S32, PrimeType.INT_S64], (
        "dtype must be int32 or int64"
    )
    rows, classes = ranked(args[0], 2, "the input")
    assert classes > 0, "there is no class to draw"
    ctx.set_out_shape([rows, attrs.get("sample_size")])


operator("RandomNormal", 1, "Normally distributed numbers", normal, *SHAPED, *NORMAL, SEED)
operator(
    "RandomNormalLike",
    1,
    "Normally distributed numbers, in a tensor's shape",
    normal_like,
    *LIKE,
    *NORMAL,
    SEED,
)
operator("RandomUniform", 1, "Evenly distributed numbers", uniform, *SHAPED, *UNIFORM, SEED)
operator(
    "RandomUniformLike",
    1,
    "Evenly distributed numbers, in a tensor's shape",
    uniform_like,
    *LIKE,
    *UNIFORM,
    SEED,
)
operator(
    "Bernoulli",
    15,
    "For each element, 1 with that chance and otherwise 0",
    typed,
    Arg("input", REAL, "the chances"),
    LIKE[1],
    SEED,
)
operator(
    "Multinomial",
    7,
    "For each row, classes that are drawn by their softmax",
    multinomial,
    Arg("input", REAL, "the logits, as [batch, class]"),
    Attr("dtype", 6, TYPE),
    Attr("sample_size", 1, "how many to draw for each row"),
    SEED,
)
