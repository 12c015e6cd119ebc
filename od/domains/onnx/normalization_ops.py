"""Normalisations, and the family of Softmax."""

from checking import at_most_results, axes_of, axis_of, broadcasts_to, element_type, same_type
from declaring import REAL, Arg, Attr, operator
from layering import require_shape, set_shape

from air import UNKNOWN, Argument, Attributes, AttrType, Context, PrimeType

IMAGES = "the input, as [batch, channel, other axes]"
EPSILON = Attr("epsilon", 1e-5, "what is added under the square root")
FIRST_AXIS = Attr("axis", -1, "the first of the axes that are normalised together")
STATISTICS = "the type of the statistics, which are worked out in float32 or better"


def channels_of(x: Argument) -> int:
    assert x.get_rank() >= 2, "the input needs a batch axis and channels"
    return x.get_shape()[1]


def batch_normalization(
    ctx: Context, args: list[Argument], attrs: Attributes, version: int
) -> None:
    same_type(args if version < 14 else args[3:])
    same_type(args[:3] if version < 15 else args[1:3])
    if version >= 14:
        at_most_results(ctx, 3)
        assert ctx.get_res_num() == 1 or attrs.get("training_mode"), (
            "it has one output unless training_mode is set"
        )
    else:
        assert ctx.get_res_num() == 1, "the outputs for training are not supported before opset 14"
    for result in range(1, ctx.get_res_num()):
        ctx.set_out_type(args[2 + result], result)
    shape = args[0].get_shape()
    assert len(shape) >= 1, "X needs a batch axis"
    each = [1] if len(shape) == 1 else shape[1:2]
    if version < 9 and not attrs.get("spatial"):
        each = shape[1:]
    for parameter in args[1:]:
        require_shape(parameter, each, "each input after X")


operator(
    "BatchNormalization",
    [7, 15],
    "Standardises each channel by a given mean and variance, then scales and shifts it",
    batch_normalization,
    Arg("X", REAL, IMAGES),
    Arg("scale", REAL, "the factor of each channel"),
    Arg("B", REAL, "what is added to each channel"),
    Arg("mean", REAL, "the mean of each channel", until=14),
    Arg("var", REAL, "the variance of each channel", until=14),
    Arg("input_mean", REAL, "the mean of each channel", since=14),
    Arg("input_var", REAL, "the variance of each channel", since=14),
    EPSILON,
    Attr("momentum", 0.9, "in training, the share of the old statistics in the new"),
    Attr("spatial", 1, "whether the parameters go by channel, not by element", until=9),
    Attr("training_mode", 0, "whether to use the batch's own statistics", since=14),
    variadic_results=True,
)


def instance_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    require_shape(args[1], [channels_of(args[0])], "scale")
    require_shape(args[2], [channels_of(args[0])], "B")


operator(
    "InstanceNormalization",
    6,
    "Standardises each channel of each item, then scales and shifts it",
    instance_normalization,
    Arg("input", REAL, IMAGES),
    Arg("scale", REAL, "the factor of each channel"),
    Arg("B", REAL, "what is added to each channel"),
    EPSILON,
)


def group_normalization(
    ctx: Context, args: list[Argument], attrs: Attributes, version: int
) -> None:
    ctx.set_out_elem_type(same_type(args))
    groups, channels = attrs.get("num_groups"), channels_of(args[0])
    assert groups > 0, "num_groups must be positive"
    assert channels % groups == 0, "num_groups must divide the number of channels"
    require_shape(args[1], [groups if version < 21 else channels], "scale")
    require_shape(args[2], [groups if version < 21 else channels], "bias")


operator(
    "GroupNormalization",
    18,
    "Standardises each group of channels of each item, then scales and shifts it",
    group_normalization,
    Arg("X", REAL, IMAGES),
    Arg("scale", REAL, "the factor of each channel, or before version 21 of each group"),
    Arg("bias", REAL, "what is added, likewise"),
    EPSILON,
    Attr("num_groups", AttrType.INT, "the number of groups", required=True),
    Attr("stash_type", 1, STATISTICS, since=21),
)


def layer_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 3)
    ctx.set_out_elem_type(same_type(args))
    stash = element_type(attrs.get("stash_type"))
    assert stash in (PrimeType.FLOAT_32, PrimeType.BFLOAT_16, PrimeType.FLOAT_64), (
        "stash_type must be float32, bfloat16 or float64"
    )
    for result in range(1, ctx.get_res_num()):
        ctx.set_out_elem_type(stash, result)
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    broadcasts_to(args[1].get_shape(), shape, "Scale")
    if args[2] is not None:
        broadcasts_to(args[2].get_shape(), shape, "B")
    reduced = shape[:axis] + [1] * (len(shape) - axis) if args[0].has_shape() else UNKNOWN
    set_shape(ctx, 1, reduced)
    set_shape(ctx, 2, reduced)


operator(
    "LayerNormalization",
    17,
    "Standardises over the last axes, then scales and shifts; also the mean and 1 / deviation",
    layer_normalization,
    Arg("X", REAL, "the input"),
    Arg("Scale", REAL, "the factors"),
    Arg("B", REAL, "what is added", optional=True),
    FIRST_AXIS,
    EPSILON,
    Attr("stash_type", 1, STATISTICS),
    variadic_results=True,
)


def rms_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(args[1].get_elem_type())
    axis_of(attrs.get("axis"), args[0].get_rank())
    broadcasts_to(args[1].get_shape(), args[0].get_shape(), "scale")


operator(
    "RMSNormalization",
    23,
    "Divides by the root mean square over the last axes, then scales",
    rms_normalization,
    Arg("X", REAL, "the input"),
    Arg("scale", REAL, "the factors"),
    FIRST_AXIS,
    EPSILON,
    Attr("stash_type", 1, STATISTICS),
)


def along_axis(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    axis_of(attrs.get("axis"), args[0].get_rank())


def lp_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("p") in (1, 2), "p must be 1 or 2"
    along_axis(ctx, args, attrs)


operator(
    "LpNormalization",
    1,
    "Divides by the p-norm along an axis, unless that is 0",
    lp_normalization,
    Arg("input", REAL, "the input"),
    Attr("axis", -1, "the axis"),
    Attr("p", 2, "the norm's power"),
)


def mean_variance_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    axes_of(attrs.get("axes"), args[0].get_rank())


operator(
    "MeanVarianceNormalization",
    9,
    "Subtracts the mean over some axes, and divides by the standard deviation",
    mean_variance_normalization,
    Arg("X", REAL, "the input"),
    Attr("axes", [0, 2, 3], "the axes"),
    Attr("epsilon", 1e-9, "what is added to the deviation", since=29),
)


def lrn(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("size") > 0, "size must be positive"
    channels_of(args[0])


operator(
    "LRN",
    1,
    "Divides by a power of the mean square of the neighbouring channels",
    lrn,
    Arg("X", REAL, IMAGES),
    Attr("alpha", 1e-4, "the factor of the mean square"),
    Attr("beta", 0.75, "the power"),
    Attr("bias", 1.0, "what is added before the power is taken"),
    Attr("size", AttrType.INT, "the number of channels in a neighbourhood", required=True),
)

for name, description in {
    "Softmax": "Exponentials, divided by their sum along an axis",
    "LogSoftmax": "The logarithm of Softmax",
    "Hardmax": "1 at the first greatest element along an axis, and 0 elsewhere",
}.items():
    operator(
        name,
        1,
        description,
        along_axis,
        Arg("input", REAL, "the scores"),
        Attr("axis", 1, "the first of the axes that are taken as one", until=13),
        Attr("axis", -1, "the axis", since=13),
    )
