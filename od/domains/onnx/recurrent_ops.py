"""Recurrent layers."""

from checking import at_most_results, same_dim, same_type
from declaring import REAL, Arg, Attr, operator, tensor_of
from layering import ranked, require_shape, set_shape

from air import Argument, Attributes, AttrType, Context, PrimeType

NAMES = [
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh"),
    *("HardSigmoid", "Elu", "Softsign", "Softplus"),
]
ACTIVATIONS = NAMES + [name.lower() for name in NAMES]

INPUTS = (
    Arg("X", REAL, "the sequences, as [time, batch, input]"),
    Arg("W", REAL, "the weights of the input, as [direction, gate and hidden, input]"),
    Arg("R", REAL, "the weights of the state, as [direction, gate and hidden, hidden]"),
    Arg("B", REAL, "for each direction, the biases of W and then of R", optional=True),
    Arg(
        "sequence_lens",
        tensor_of("lengths", [PrimeType.INT_S32]),
        "the length of each sequence",
        optional=True,
    ),
    Arg("initial_h", REAL, "the first state, as [direction, batch, hidden]", optional=True),
)
ATTRIBUTES = (
    Attr("activation_alpha", AttrType.FLOATS, "the alpha of each activation that has one"),
    Attr("activation_beta", AttrType.FLOATS, "the beta of each activation that has one"),
    Attr("clip", AttrType.FLOAT, "the bound on the size of a gate's input"),
    Attr("direction", "forward", "forward, reverse or bidirectional"),
    Attr("hidden_size", AttrType.INT, "the size of the state"),
    Attr("layout", 0, "whether the batch is the first axis of sequences and states", since=14),
)


def check_activations(attrs: Attributes, count: int, spare: int) -> None:
    names = attrs.get("activations", [])
    assert len(names) in (0, count, spare), f"activations must have {count} items"
    for name in names:
        assert name in ACTIVATIONS, f"there is no activation named '{name}'"
    assert attrs.get("clip", 1.0) > 0, "clip must be positive"


def recurrent(
    ctx: Context, args: list[Argument], attrs: Attributes, layout: int, gates: int, functions: int
) -> None:
    at_most_results(ctx, 3 if gates == 4 else 2)
    element = same_type(args[:4] + args[5:])
    for result in range(ctx.get_res_num()):
        ctx.set_out_elem_type(element, result)
    assert layout in (0, 1), "layout must be 0 or 1"
    assert attrs.get("direction") in ("forward", "reverse", "bidirectional"), (
        "direction must be forward, reverse or bidirectional"
    )
    directions = 2 if attrs.get("direction") == "bidirectional" else 1
    # RNN's default has one for each of two directions.
    check_activations(attrs, directions * functions, 2 if gates == 1 else 0)

    shape = ranked(args[0], 3, "X")
    steps, batch = shape[layout], shape[1 - layout]
    hidden = ranked(args[2], 3, "R")[2]
    hidden = same_dim(attrs.get("hidden_size", hidden), hidden, "hidden_size and R's last axis")
    require_shape(args[1], [directions, gates * hidden, shape[2]], "W")
    require_shape(args[2], [directions, gates * hidden, hidden], "R")
    require_shape(args[3], [directions, 2 * gates * hidden], "B")
    require_shape(args[4], [batch], "sequence_lens")
    state = [batch, directions, hidden] if layout else [directions, batch, hidden]
    require_shape(args[5], state, "initial_h")
    if gates == 4:
        require_shape(args[6], state, "initial_c")
        require_shape(args[7], [directions, 3 * hidden], "P")
    ctx.set_out_shape([batch, steps, directions, hidden] if layout else [steps, *state])
    set_shape(ctx, 1, state)
    set_shape(ctx, 2, state)


def declare(name: str, description: str, gates: int, functions: int, *parts: Arg | Attr) -> None:
    def rule(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
        recurrent(ctx, args, attrs, attrs.get("layout") if version >= 14 else 0, gates, functions)

    operator(name, 7, description, rule, *INPUTS, *ATTRIBUTES, *parts, variadic_results=True)


declare(
    "RNN",
    "A plain recurrent layer: the state after each step, and the last one",
    1,
    1,
    Attr("activations", ["Tanh", "Tanh"], "one for each direction"),
)
declare(
    "GRU",
    "A layer of gated recurrent units: the state after each step, and the last one",
    3,
    2,
    Attr("activations", AttrType.STRINGS, "for each direction, Sigmoid and Tanh by default"),
    Attr("linear_before_reset", 0, "whether the reset gate acts after the product with R"),
)
declare(
    "LSTM",
    "A layer with long short-term memory: the state after each step, the last one and its cell",
    4,
    3,
    Arg("initial_c", REAL, "the first cell, shaped as initial_h", optional=True),
    Arg("P", REAL, "the weights with which the gates see the cell", optional=True),
    Attr("activations", AttrType.STRINGS, "for each direction, Sigmoid, Tanh and Tanh by default"),
    Attr("input_forget", 0, "whether the forget gate is 1 less the input gate"),
)
