"""Attention, and the rotation that gives its queries and keys their positions."""

from typing import Any

from checking import at_most_results, broadcasts_to, element_type, same_dim, same_type
from declaring import FLOATS, INT64, ORDERED, REAL, Arg, Attr, operator
from layering import ranked, require_shape, set_shape

from air import Argument, Attributes, AttrType, Context

HEADS = "as [batch, head, position, element] or [batch, position, head and element]"


def by_head(arg: Argument, rank: int, heads: int, name: str) -> Any:
    """Its shape as [batch, head, position, element]."""
    assert rank in (3, 4), f"{name} must have 3 or 4 axes"
    shape = ranked(arg, rank, name)
    if rank == 4:
        return shape
    assert heads > 0, f"{name} has 3 axes, so an attribute must give its number of heads"
    assert shape[2] % heads == 0, f"the number of heads must divide the last axis of {name}"
    return [shape[0], heads, shape[1], shape[2] // heads]


def check_mask(mask: Argument, scores: list[int], version: int) -> None:
    shape = mask.get_shape()
    if version >= 24 and len(shape) > 0:
        assert shape[-1] <= scores[3], "attn_mask is longer than the keys"
        broadcasts_to(shape[:-1], scores[:3], "attn_mask")
    else:
        broadcasts_to(shape, scores, "attn_mask")


def attention(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    at_most_results(ctx, 4)
    scores = same_type([args[0], args[1], args[4]])
    values = same_type([args[2], args[5]])
    for result in range(ctx.get_res_num()):
        ctx.set_out_elem_type(values if result == 2 else scores, result)
    assert 0 <= attrs.get("qk_matmul_output_mode") <= 3, "qk_matmul_output_mode must be from 0 to 3"
    assert element_type(attrs.get("softmax_precision", 1)) in FLOATS, (
        "softmax_precision must be a float type"
    )
    assert (args[4] is None) == (args[5] is None), "give both past_key and past_value, or neither"

    rank = args[0].get_rank()
    batch, heads, queries, size = by_head(args[0], rank, attrs.get("q_num_heads", 0), "Q")
    k = by_head(args[1], rank, attrs.get("kv_num_heads", 0), "K")
    v = by_head(args[2], rank, attrs.get("kv_num_heads", 0), "V")
    batch = same_dim(batch, k[0], "the batch sizes of Q and K")
    size = same_dim(size, k[3], "the sizes of a query and a key")
    assert k[:3] == v[:3], "K and V must have the same batch, heads and positions"
    assert k[1] > 0 and heads % k[1] == 0, "the number of K's heads must divide that of Q's"
    keys = k[2]
    if args[4] is not None:
        past = ranked(args[4], 4, "past_key")[2]
        require_shape(args[4], [batch, k[1], past, size], "past_key")
        require_shape(args[5], [batch, k[1], past, v[3]], "past_value")
        keys = past + keys
    if args[3] is not None:
        check_mask(args[3], [batch, heads, queries, keys], version)
    if version >= 24:
        assert args[6] is None or args[4] is None, "give nonpad_kv_seqlen or past_key, not both"
        require_shape(args[6], [batch], "nonpad_kv_seqlen")
    if version >= 25:
        assert min(attrs.get("left_window_size"), attrs.get("right_window_size")) >= -1, (
            "the size of a window must be -1 or more"
        )
    ctx.set_out_shape(
        [batch, heads, queries, v[3]] if rank == 4 else [batch, queries, heads * v[3]]
    )
    set_shape(ctx, 1, [batch, k[1], keys, size])
    set_shape(ctx, 2, [batch, k[1], keys, v[3]])
    set_shape(ctx, 3, [batch, heads, queries, keys])


operator(
    "Attention",
    23,
    "Mixes values by how well their keys match each query; also all keys, values and scores",
    attention,
    Arg("Q", REAL, f"the queries, {HEADS}"),
    Arg("K", REAL, "the keys, likewise"),
    Arg("V", REAL, "the values, likewise"),
    Arg("attn_mask", ORDERED, "which keys are seen, or what is added to scores", optional=True),
    Arg("past_key", REAL, "earlier keys, with 4 axes", optional=True),
    Arg("past_value", REAL, "earlier values, with 4 axes", optional=True),
    Arg("nonpad_kv_seqlen", INT64, "how many keys each item really has", optional=True, since=24),
    Attr("is_causal", 0, "whether a query sees no later key"),
    Attr("left_window_size", -1, "how far back a query sees, or -1 for no limit", since=25),
    Attr("right_window_size", -1, "how far ahead it sees, likewise", since=25),
    Attr("kv_num_heads", AttrType.INT, "the number of heads of K and V, if they have 3 axes"),
    Attr("q_num_heads", AttrType.INT, "the number of heads of Q, if it has 3 axes"),
    Attr("qk_matmul_output_mode", 0, "the scores returned: plain, capped, masked or after Softmax"),
    Attr("scale", AttrType.FLOAT, "the factor of the scores, by default 1 / sqrt(a key's size)"),
    Attr("softcap", 0.0, "if positive, the size to which tanh holds the scores"),
    Attr("softmax_precision", AttrType.INT, "the least precision of Softmax"),
    variadic_results=True,
)


def rotary_embedding(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args[:3]))
    batch, _, positions, size = by_head(args[0], args[0].get_rank(), attrs.get("num_heads", 0), "X")
    rotated = attrs.get("rotary_embedding_dim") or size
    assert 0 <= rotated <= size and rotated % 2 == 0, (
        f"an even number of a head's {size} elements must be rotated, not {rotated}"
    )
    table = ranked(args[1], 3 if args[3] is None else 2, "cos_cache")
    assert table[-1] == rotated // 2, "cos_cache must have an angle for each pair that is rotated"
    require_shape(args[2], table, "sin_cache")
    if args[3] is None:
        broadcasts_to(table[:2], [batch, positions], "cos_cache")
    else:
        broadcasts_to(ranked(args[3], 2, "position_ids"), [batch, positions], "position_ids")


operator(
    "RotaryEmbedding",
    23,
    "Rotates pairs of a head's elements by angles that depend on the position",
    rotary_embedding,
    Arg("X", REAL, f"the input, {HEADS}"),
    Arg("cos_cache", REAL, "the cosines, by position's id or by batch and position"),
    Arg("sin_cache", REAL, "the sines, likewise"),
    Arg("position_ids", INT64, "the id of each position of each item", optional=True),
    Attr("interleaved", 0, "whether a pair is two neighbours, not one from each half"),
    Attr("num_heads", AttrType.INT, "the number of heads, if X has 3 axes"),
    Attr("rotary_embedding_dim", 0, "how many elements of a head are rotated, all by default"),
)
