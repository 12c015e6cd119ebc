"""The losses of a classifier."""

from checking import at_most_results, same_type
from declaring import INDEX, REAL, Arg, Attr, operator
from layering import require_shape

from air import Argument, Attributes, AttrType, Context

TARGETS = "the right class of each item"
WEIGHTS = "the weight of each class"
ATTRIBUTES = (
    Attr("ignore_index", AttrType.INT, "a target that counts for nothing"),
    Attr("reduction", "mean", "none, sum, or mean by the weights"),
)


def loss(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 2)
    ctx.set_out_elem_type(same_type([args[0], args[2]]))
    assert attrs.get("reduction") in ("none", "sum", "mean"), "reduction must be none, sum or mean"
    shape = args[0].get_shape()
    assert len(shape) >= 2, "the scores need a batch axis and classes"
    require_shape(args[1], shape[:1] + shape[2:], "the targets")
    require_shape(args[2], [shape[1]], "the weights")
    ctx.set_out_shape(shape[:1] + shape[2:] if attrs.get("reduction") == "none" else [])


operator(
    "NegativeLogLikelihoodLoss",
    12,
    "The score of the right class, negated and weighted",
    loss,
    Arg("input", REAL, "logarithms of probabilities, as [batch, class, other axes]"),
    Arg("target", INDEX, TARGETS),
    Arg("weight", REAL, WEIGHTS, optional=True),
    *ATTRIBUTES,
)
operator(
    "SoftmaxCrossEntropyLoss",
    12,
    "NegativeLogLikelihoodLoss of the LogSoftmax over the classes, and that LogSoftmax",
    loss,
    Arg("scores", REAL, "the scores, as [batch, class, other axes]"),
    Arg("labels", INDEX, TARGETS),
    Arg("weights", REAL, WEIGHTS, optional=True),
    *ATTRIBUTES,
    variadic_results=True,
)
