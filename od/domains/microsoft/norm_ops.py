"""Layer normalisations, with the sums that come before them in a transformer."""

from arguments import BYTE, INT32, SINGLE, late, needed, optional, set_types
from checking import at_most_results, axis_of, broadcasts_to, one_element, same_type
from declaring import REAL, Arg, Attr, operator
from layering import ranked, require_shape, set_shape

from air import UNKNOWN, Argument, ArrayTypeDescEntry, Attributes, AttrType, Context, PrimeType

EPSILON = Attr("epsilon", 1e-12, "what is added to the variance")
GAMMA = Arg("gamma", REAL, "the scale, along the last axis")
BETA = optional("beta", REAL, "the shift, along the last axis")
BIAS = optional("bias", REAL, "a third term of the sum, along the last axis")
TERMS = (Arg("input", REAL, "the input"), Arg("skip", REAL, "what is added to it"))


def skip_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 4)
    set_types(ctx, same_type(args))
    for result in range(1, min(ctx.get_res_num(), 3)):
        ctx.set_out_elem_type(PrimeType.FLOAT_32, result)
    shape = args[0].get_shape()
    assert len(shape) in (2, 3), "the input must have 2 or 3 axes"
    broadcasts_to(args[1].get_shape(), shape, "skip")
    for vector in args[2:]:
        require_shape(vector, shape[-1:], "each of gamma, beta and bias")
    set_shape(ctx, 1, [*shape[:-1], 1])
    set_shape(ctx, 2, [*shape[:-1], 1])


operator(
    "SkipLayerNormalization",
    1,
    "LayerNormalization of a sum; also the mean, 1 / deviation and the sum",
    skip_normalization,
    *TERMS,
    GAMMA,
    BETA,
    BIAS,
    EPSILON,
    variadic_results=True,
)
operator(
    "SkipSimplifiedLayerNormalization",
    1,
    "RMSNormalization of a sum; also zeros, 1 / root mean square and the sum",
    skip_normalization,
    *TERMS,
    GAMMA,
    BIAS,
    EPSILON,
    variadic_results=True,
)


def simplified_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 2)
    set_types(ctx, PrimeType.FLOAT_32)
    ctx.set_out_elem_type(args[1].get_elem_type())
    assert attrs.get("stash_type") == 1, "stash_type must be float32"
    shape = args[0].get_shape()
    axis = axis_of(attrs.get("axis"), len(shape))
    broadcasts_to(args[1].get_shape(), shape, "scale")
    set_shape(ctx, 1, shape[:axis] + [1] * (len(shape) - axis) if args[0].has_shape() else UNKNOWN)


operator(
    "SimplifiedLayerNormalization",
    1,
    "RMSNormalization; also 1 / root mean square",
    simplified_normalization,
    Arg("X", REAL, "the input"),
    Arg("scale", REAL, "the factor of the result"),
    Attr("axis", -1, "the first of the axes that are normalised"),
    Attr("epsilon", 1e-5, "what is added to the mean square"),
    Attr("stash_type", 1, "ONNX's number for the type of the second result"),
    variadic_results=True,
)


def embedded(ctx: Context, args: list[Argument], element: PrimeType, has_positions: bool) -> None:
    set_types(ctx, element)
    if ctx.get_res_num() > 1:
        ctx.set_out_elem_type(PrimeType.INT_S32, 1)
    needed(args[2], "word_embedding")
    needed(args[3], "position_embedding")
    needed(args[5], "gamma")
    needed(args[6], "beta")
    assert (args[1] is None) == (args[4] is None), "segment_ids and segment_embedding go together"
    batch, length = ranked(args[0], 2, "input_ids")
    hidden = ranked(args[2], 2, "word_embedding")[1]
    for table in args[3:5]:
        if table is not None:
            assert ranked(table, 2, "an embedding")[1] == hidden, "the embeddings differ in width"
    require_shape(args[1], [batch, length], "segment_ids")
    require_shape(args[5], [hidden], "gamma")
    require_shape(args[6], [hidden], "beta")
    require_shape(args[7], [batch, length], "mask")
    if not has_positions:
        assert length <= args[3].get_shape()[0], "position_embedding has too few rows"
    else:
        broadcasts_to(ranked(args[8], 2, "position_ids"), [batch, length], "position_ids")
    ctx.set_out_shape([batch, length, hidden])
    set_shape(ctx, 1, [batch])
    set_shape(ctx, 2, [batch, length, hidden])


def embed_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 3)
    embedded(ctx, args, same_type(args[2:7]), args[8] is not None)


def embedding_inputs(kind: ArrayTypeDescEntry) -> list[Arg]:
    return [
        Arg("input_ids", INT32, "the words, as [batch, position]"),
        optional("segment_ids", INT32, "the segment of each word"),
        late("word_embedding", kind, "a row for each word"),
        late("position_embedding", kind, "a row for each position"),
        optional("segment_embedding", kind, "a row for each segment"),
        late("gamma", kind, "the scale"),
        late("beta", kind, "the shift"),
        optional("mask", INT32, "1 for each word that is not padding"),
    ]


operator(
    "EmbedLayerNormalization",
    1,
    "LayerNormalization of a sum of embeddings; also the number of ones in each mask, and the sum",
    embed_normalization,
    *embedding_inputs(REAL),
    optional("position_ids", INT32, "the position of each word, by default from 0 up"),
    EPSILON,
    Attr("mask_index_type", AttrType.INT, "it changes nothing"),
    variadic_results=True,
)


def quantized_embed_normalization(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    at_most_results(ctx, 2)
    embedded(ctx, args, PrimeType.FLOAT_32, False)
    for codes, scale, zero in zip(args[2:7], args[8:13], args[13:], strict=True):
        if codes is not None:
            needed(scale, "the scale of each quantised input")
            needed(zero, "the zero point of each quantised input")
        same_type([codes, zero])
        one_element(scale, "a scale")
        one_element(zero, "a zero point")


QUANTIZED = ("word_embedding", "position_embedding", "segment_embedding", "gamma", "beta")

operator(
    "QEmbedLayerNormalization",
    1,
    "EmbedLayerNormalization with quantised weights, and without the sum",
    quantized_embed_normalization,
    *embedding_inputs(BYTE),
    *(optional(f"{name}_scale", SINGLE, f"the scale of {name}") for name in QUANTIZED),
    *(optional(f"{name}_zero_point", BYTE, f"what stands for 0 in {name}") for name in QUANTIZED),
    EPSILON,
    variadic_results=True,
)
