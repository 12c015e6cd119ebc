"""Layers that hand a state of fixed size from one part of a sequence to the next."""

from typing import Any

from checking import same_dim, same_type
from declaring import REAL, Arg, Attr, operator
from layering import MAX_STEP, ranked, require_shape, set_shape

from air import Argument, Attributes, AttrType, Context


def causal_conv(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    for result in range(2):
        ctx.set_out_elem_type(same_type(args), result)
    assert attrs.get("activation") in ("none", "silu", "swish"), (
        "activation must be none, silu or swish"
    )
    dilation = 1 if version < 29 else attrs.get("dilation")
    assert 0 < dilation < MAX_STEP, f"dilation must be at least 1 and under {MAX_STEP}"
    batch, channels, length = ranked(args[0], 3, "input")
    taps = ranked(args[1], 3, "weight")[2]
    assert taps > 0, "the kernel can't be empty"
    state = [batch, channels, (taps - 1) * dilation]
    require_shape(args[1], [channels, 1, taps], "weight")
    require_shape(args[2], [channels], "bias")
    require_shape(args[3], state, "past_state")
    ctx.set_out_shape([batch, channels, length])
    ctx.set_out_shape(state, 1)


operator(
    "CausalConvWithState",
    27,
    "Convolves each channel with its own past; also the past that the next part needs",
    causal_conv,
    Arg("input", REAL, "as [batch, channel, time]"),
    Arg("weight", REAL, "as [channel, 1, tap]"),
    Arg("bias", REAL, "what is added to each channel", optional=True),
    Arg("past_state", REAL, "the elements before the input, or else zeros", optional=True),
    Attr("activation", "none", "silu or swish for Swish of the result, or else none"),
    Attr("dilation", 1, "the distance between taps", since=29),
    results=2,
)


def head_size(arg: Argument, steps: list[int], heads: int, name: str) -> Any:
    """Of an input whose first two sizes are `steps`."""
    shape = ranked(arg, 3, name)
    assert shape[:2] == steps, f"{name} must have the batch and the positions of query"
    assert shape[2] % heads == 0, f"the number of heads must divide the last axis of {name}"
    return shape[2] // heads


def check_updates(args: list[Argument], rule: str, steps: list[int], heads: int, size: int) -> None:
    assert rule in ("linear", "gated", "delta", "gated_delta"), (
        "update_rule must be linear, gated, delta or gated_delta"
    )
    assert (args[4] is not None) == (rule in ("gated", "gated_delta")), (
        "decay goes with the rules gated and gated_delta, and no other"
    )
    assert (args[5] is not None) == (rule in ("delta", "gated_delta")), (
        "beta goes with the rules delta and gated_delta, and no other"
    )
    if args[4] is not None:
        each = head_size(args[4], steps, heads, "decay")
        assert each == 1 or each == size, "decay must be given by head, or by element of a key"
    if args[5] is not None:
        each = head_size(args[5], steps, 1, "beta")
        assert each == 1 or each == heads, "beta must be given by head, or for all at once"


def linear_attention(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    assert 2 <= ctx.get_res_num() <= (2 if version < 29 else 3), (
        "it has 2 outputs, or from opset 29 on also 3"
    )
    element = same_type([args[0], args[1], args[2], args[4], args[5]])
    ctx.set_out_elem_type(element)
    for result in range(1, ctx.get_res_num()):
        ctx.set_out_elem_type(element if args[3] is None else args[3].get_elem_type(), result)

    q_heads, k_heads = attrs.get("q_num_heads"), attrs.get("kv_num_heads")
    v_heads = k_heads if version < 29 else attrs.get("v_num_heads") or k_heads
    assert min(q_heads, k_heads, v_heads) > 0, "the numbers of heads must be positive"
    assert q_heads % k_heads == 0 and v_heads % k_heads == 0, "kv_num_heads must divide the others"
    assert k_heads in (q_heads, v_heads), "only one of query and value may have more heads than key"
    steps = ranked(args[0], 3, "query")[:2]
    size = same_dim(
        head_size(args[0], steps, q_heads, "query"),
        head_size(args[1], steps, k_heads, "key"),
        "the sizes of a query and a key",
    )
    width = head_size(args[2], steps, v_heads, "value")
    assert size > 0 and width > 0, "a head must have elements"
    check_updates(args, attrs.get("update_rule"), steps, v_heads, size)
    require_shape(args[3], [steps[0], v_heads, size, width], "past_state")
    ctx.set_out_shape([*steps, max(q_heads, v_heads) * width])
    set_shape(ctx, 1, [steps[0], v_heads, size, width])
    set_shape(ctx, 2, [*steps, v_heads, size, width])


operator(
    "LinearAttention",
    27,
    "Multiplies each query by a running sum of keys times values; also the last sum, and all",
    linear_attention,
    Arg("query", REAL, "as [batch, position, head and element]"),
    Arg("key", REAL, "likewise"),
    Arg("value", REAL, "likewise"),
    Arg("past_state", REAL, "the sum so far, as [batch, head, key, value]", optional=True),
    Arg("decay", REAL, "the logarithm of what each step keeps of the sum", optional=True),
    Arg("beta", REAL, "how far each step moves its key's answer to its value", optional=True),
    Attr("chunk_size", 64, "ignored, since it doesn't change the result"),
    Attr("kv_num_heads", AttrType.INT, "the heads of key, and by default of value", required=True),
    Attr("q_num_heads", AttrType.INT, "the heads of query", required=True),
    Attr("scale", 0.0, "the factor of the result, or 0 for 1 / sqrt(a key's size)"),
    Attr("update_rule", "gated_delta", "linear, gated (decay), delta (beta) or gated_delta"),
    Attr("v_num_heads", 0, "the heads of value and of the sum, if not 0", since=29),
    variadic_results=True,
)
