"""The forms of attention, and the rotation that gives queries and keys their positions."""

from math import prod
from typing import Any

from arguments import BYTE, INT32, SINGLE, by_column, late, needed, optional, set_types
from checking import at_most_results, broadcasts_to, one_element, same_type
from declaring import INT64, REAL, Arg, Attr, operator
from layering import ranked, require_shape, set_shape

from air import Argument, Attributes, AttrType, Context, PrimeType

HEADS = Attr("num_heads", AttrType.INT, "the number of heads", required=True)
SCALE = Attr("scale", 0.0, "the factor of the scores, or 0 for 1 / sqrt(size of a head)")
COMMON = (
    HEADS,
    SCALE,
    Attr("mask_filter_value", -10000.0, "what is added to the score of a key that is masked"),
    Attr("unidirectional", 0, "whether a query sees no key after its own"),
)
REFUSED = (
    Attr("do_rotary", 0, "only 0 is supported"),
    Attr("past_present_share_buffer", 0, "only 0 is supported"),
)
MASK = (
    "for each sequence its length, with or without all the starts after those, or else 1 for "
    "each key that is seen, as [batch, key] or [batch, query, key]"
)
PAST = "earlier keys and values, as [2, batch, head, position, element]"
SCORE_BIAS = optional("attention_bias", REAL, "what is added to [batch, head, query, key] scores")


def head_size(width: int, heads: int) -> int:
    assert heads > 0 and width > 0 and width % heads == 0, (
        f"a width of {width} can't be split into {heads} heads"
    )
    return width // heads


def check_mask(mask: Argument, scores: list[int]) -> None:
    if mask is None:
        return
    batch, shape = scores[0], mask.get_shape()
    if len(shape) == 1:
        assert shape[0] == batch or shape[0] == 2 * batch, (
            "a mask of one axis must have one or two numbers for each sequence"
        )
    else:
        require_shape(mask, [batch, *scores[3 if len(shape) == 2 else 2 :]], "the mask")


def check_masks(mask: Argument, bias: Argument, scores: list[int]) -> None:
    check_mask(mask, scores)
    if bias is not None:
        broadcasts_to(ranked(bias, 4, "attention_bias"), scores, "attention_bias")


def projected(
    ctx: Context, args: list[Argument], attrs: Attributes, widths: Any, past: Argument
) -> list[int]:
    """Sets the results of an attention that has its own weights, and gives the scores' shape."""
    assert not attrs.get("do_rotary"), "do_rotary is not supported"
    assert not attrs.get("past_present_share_buffer"), "past_present_share_buffer is not supported"
    batch, length, hidden = ranked(args[0], 3, "the input")
    heads = attrs.get("num_heads")
    assert len(widths) == 3 and widths[0] == widths[1], "queries and keys must have one width"
    size, value_size = head_size(widths[0], heads), head_size(widths[2], heads)
    require_shape(args[1], [hidden, sum(widths)], "the weights")
    require_shape(args[2], [sum(widths)], "the bias")
    total = length
    if past is not None:
        before = ranked(past, 5, "past")[3]
        require_shape(past, [2, batch, heads, before, size], "past")
        total = before + length
    if past is not None or ctx.get_res_num() > 1:
        assert size == value_size, "with past or present, keys and values must have one width"
    ctx.set_out_shape([batch, length, widths[2]])
    set_shape(ctx, 1, [2, batch, heads, total, size])
    return [batch, heads, length, total]


def thirds(weights: Argument) -> list[int]:
    return [ranked(weights, 2, "the weights")[1] // 3] * 3


def attention(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 2)
    set_types(ctx, same_type(args[:3] + args[4:]))
    widths = attrs.get("qkv_hidden_sizes", []) or thirds(args[1])
    check_masks(args[3], args[5], projected(ctx, args, attrs, widths, args[4]))


operator(
    "Attention",
    1,
    "Self-attention, with the product that makes its queries, keys and values; also the cache",
    attention,
    Arg("input", REAL, "as [batch, position, element]"),
    Arg("weights", REAL, "the columns for queries, for keys and for values"),
    optional("bias", REAL, "what is added to each column"),
    optional("mask_index", INT32, MASK),
    optional("past", REAL, PAST),
    SCORE_BIAS,
    *COMMON,
    *REFUSED,
    Attr("qkv_hidden_sizes", AttrType.INTS, "the widths of queries, keys and values"),
    Attr("rotary_embedding_dim", 0, "it concerns only do_rotary"),
    variadic_results=True,
)


def quantized_attention(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 2)
    set_types(ctx, PrimeType.FLOAT_32)
    same_type([args[0], args[6]])
    same_type([args[1], args[7]])
    widths = thirds(args[1])
    one_element(args[3], "input_scale")
    one_element(args[6], "input_zero_point")
    by_column(args[4], sum(widths), "weight_scale")
    by_column(args[7], sum(widths), "weight_zero_point")
    check_mask(args[5], projected(ctx, args, attrs, widths, args[8]))


operator(
    "QAttention",
    1,
    "Attention, of a quantised input and weights",
    quantized_attention,
    Arg("input", BYTE, "as [batch, position, element]"),
    Arg("weight", BYTE, "the columns for queries, for keys and for values"),
    Arg("bias", SINGLE, "what is added to each column"),
    Arg("input_scale", SINGLE, "the scale of the input"),
    Arg("weight_scale", SINGLE, "one in all, or one for each column"),
    optional("mask_index", INT32, MASK),
    optional("input_zero_point", BYTE, "the integer that stands for 0 in the input"),
    optional("weight_zero_point", BYTE, "one in all, or one for each column"),
    optional("past", SINGLE, PAST),
    *COMMON,
    *REFUSED,
    variadic_results=True,
)


def past_length(keys: Argument, values: Argument, batch: int, heads: int, sizes: list[int]) -> Any:
    assert (keys is None) == (values is None), "past_key and past_value go together"
    if keys is None:
        return 0
    length = ranked(keys, 4, "past_key")[2]
    require_shape(keys, [batch, heads, length, sizes[0]], "past_key")
    require_shape(values, [batch, heads, length, sizes[1]], "past_value")
    return length


def multi_head_attention(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 3)
    set_types(ctx, same_type(args[:4] + args[5:]))
    batch, length, width = ranked(args[0], 3, "query")
    heads = attrs.get("num_heads")
    size = head_size(width, heads)
    if args[1].get_rank() == 4:
        keys, value_size = ranked(args[2], 4, "value")[2:]
        require_shape(args[1], [batch, heads, keys, size], "key")
        require_shape(args[2], [batch, heads, keys, value_size], "value")
    else:
        keys, value_width = ranked(args[2], 3, "value")[1:]
        value_size = head_size(value_width, heads)
        require_shape(args[1], [batch, keys, width], "key")
        require_shape(args[2], [batch, keys, value_width], "value")
    assert not attrs.get("unidirectional") or keys == length, (
        "with unidirectional, there must be as many new keys as queries"
    )
    require_shape(args[3], [2 * width + heads * value_size], "bias")
    before = past_length(args[6], args[7], batch, heads, [size, value_size])
    total = keys if args[6] is None else before + keys
    check_masks(args[4], args[5], [batch, heads, length, total])
    ctx.set_out_shape([batch, length, heads * value_size])
    set_shape(ctx, 1, [batch, heads, total, size])
    set_shape(ctx, 2, [batch, heads, total, value_size])


CACHE = (
    optional("past_key", REAL, "earlier keys, as [batch, head, position, element]"),
    optional("past_value", REAL, "earlier values, likewise"),
)

operator(
    "MultiHeadAttention",
    1,
    "Attention over given queries, keys and values; also all the keys and all the values",
    multi_head_attention,
    Arg("query", REAL, "as [batch, position, head and element]"),
    Arg("key", REAL, "likewise, or as [batch, head, position, element]"),
    Arg("value", REAL, "laid out as key is"),
    optional("bias", REAL, "for queries, keys and values. Those of four axes get none"),
    optional("key_padding_mask", INT32, MASK),
    SCORE_BIAS,
    *CACHE,
    *COMMON,
    variadic_results=True,
)


def check_angles(cosines: Argument, sines: Argument, size: int) -> None:
    shape = ranked(cosines, 2, "cos_cache")
    require_shape(sines, shape, "sin_cache")
    assert 0 < 2 * shape[1] <= size, "cos_cache must have a column for each pair that is rotated"


def group_query_attention(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 3)
    set_types(ctx, same_type(args[:5] + args[7:]))
    needed(args[5], "seqlens_k")
    needed(args[6], "total_sequence_length")
    assert attrs.get("smooth_softmax") != 1, "smooth_softmax is not supported"
    assert attrs.get("qk_output") == 0, "qk_output is not supported"
    assert attrs.get("causal") == 1, "causal must be 1"
    window = attrs.get("local_window_size")
    assert window == -1 or window > 0, "local_window_size must be positive, or -1"
    heads, shared = attrs.get("num_heads"), attrs.get("kv_num_heads")
    assert shared > 0 and heads % shared == 0, "kv_num_heads must divide num_heads"
    assert (args[1] is None) == (args[2] is None), "key and value go together"
    batch, length, width = ranked(args[0], 3, "query")
    size = head_size(width, heads + 2 * shared if args[1] is None else heads)
    require_shape(args[1], [batch, length, shared * size], "key")
    require_shape(args[2], [batch, length, shared * size], "value")
    assert prod(args[5].get_shape()) == batch, "seqlens_k needs one number for each sequence"
    one_element(args[6], "total_sequence_length")
    if attrs.get("do_rotary"):
        needed(args[7], "with do_rotary, cos_cache")
        needed(args[8], "with do_rotary, sin_cache")
        check_angles(args[7], args[8], size)
    ctx.set_out_shape([batch, length, heads * size])
    total = args[6].get_value()[0]
    assert total >= length, "total_sequence_length is less than the number of queries"
    room = max(total, past_length(args[3], args[4], batch, shared, [size, size]))
    set_shape(ctx, 1, [batch, shared, room, size])
    set_shape(ctx, 2, [batch, shared, room, size])


ANGLES = "for each position, the {} of the angle of each pair"

operator(
    "GroupQueryAttention",
    1,
    "Causal attention in which heads share keys and values; also the caches of those",
    group_query_attention,
    Arg("query", REAL, "as [batch, position, head and element], or with keys and values after it"),
    optional("key", REAL, "as [batch, position, head and element]"),
    optional("value", REAL, "likewise"),
    *CACHE,
    late("seqlens_k", INT32, "for each sequence, the position of its last key"),
    late("total_sequence_length", INT32, "the length of the longest sequence, with its past"),
    optional("cos_cache", REAL, ANGLES.format("cosine")),
    optional("sin_cache", REAL, ANGLES.format("sine")),
    HEADS,
    Attr("kv_num_heads", AttrType.INT, "the number of heads of keys and values", required=True),
    SCALE,
    Attr("softcap", 0.0, "the bound that tanh puts on the scores, or 0 for none"),
    Attr("local_window_size", -1, "how many keys a query sees, with its own, or -1 for all"),
    Attr("do_rotary", 0, "whether queries and new keys are rotated"),
    Attr("rotary_interleaved", 0, "whether a pair is two neighbours"),
    Attr("causal", 1, "only 1 is supported"),
    Attr("smooth_softmax", -1, "1 is not supported"),
    Attr("qk_output", 0, "only 0 is supported"),
    variadic_results=True,
)


def rotary_embedding(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2], args[3]]))
    assert attrs.get("scale") == 1, "scale must be 1"
    assert not attrs.get("is_packed_batching"), "is_packed_batching is not supported"
    shape, rotated = args[0].get_shape(), 2 * ranked(args[2], 2, "cos_cache")[1]
    assert len(shape) in (3, 4), "the input must have 3 or 4 axes"
    if len(shape) == 4:
        size = shape[3]
    elif attrs.get("num_heads"):
        size = head_size(shape[2], attrs.get("num_heads"))
    else:
        size = rotated
        assert size > 0 and shape[2] % size == 0, "give num_heads, or rotate whole heads"
    check_angles(args[2], args[3], size)
    assert (attrs.get("rotary_embedding_dim") or size) == rotated, (
        "cos_cache must have a column for each pair that is rotated"
    )
    if args[1].get_rank() < 2:
        one_element(args[1], "position_ids of under two axes")
    else:
        require_shape(args[1], [shape[0], shape[-2]], "position_ids")


operator(
    "RotaryEmbedding",
    1,
    "Rotates pairs of each head's elements by the angles of their position",
    rotary_embedding,
    Arg("input", REAL, "[batch, position, head and element] or [batch, head, position, element]"),
    Arg("position_ids", INT64, "as [batch, position], or only the first position"),
    Arg("cos_cache", REAL, ANGLES.format("cosine")),
    Arg("sin_cache", REAL, ANGLES.format("sine")),
    Attr("interleaved", 0, "whether a pair is two neighbours"),
    Attr("num_heads", 0, "the number of heads, or 0 if cos_cache shows it"),
    Attr("rotary_embedding_dim", 0, "how many elements of a head are rotated, or 0 for all"),
    Attr("scale", 1.0, "only 1 is supported"),
    Attr("is_packed_batching", 0, "only 0 is supported"),
)
