"""Attention, written on whole arrays."""

from air import CREATE_DOMAIN, REGISTER_OP, Argument, Attributes, Context, OprProp, WholeArray
from air import numpy as np

CREATE_DOMAIN("whole", 21)


def rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    q, k, v = args[0].get_shape(), args[1].get_shape(), args[2].get_shape()
    assert q[:2] == k[:2] and k[:3] == v[:3] and q[3] == k[3], "Q, K and V disagree"
    ctx.set_out_dim(3, v[3])


def attention(q: WholeArray, k: WholeArray, v: WholeArray, *, causal: bool) -> WholeArray:
    scores = q @ k.mT * q.shape[3] ** -0.5
    if causal:
        seen = np.arange(k.shape[2]) <= np.arange(q.shape[2])[:, None]
        scores = np.where(seen, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


(
    REGISTER_OP("ATTENTION")
    .description("Scaled dot-product attention")
    .set_arg_num(3)
    .add_attr("causal", False, "whether a query sees only the keys up to its own")
    .add_prop(OprProp.EXPR)
    .type_and_shape_inference(rule)
    .body(attention)
)
