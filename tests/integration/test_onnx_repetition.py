"""Scan, sequences and SequenceMap, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_support import MODES, Refused, make_graph, make_model, node, reference

RNG = np.random.default_rng(20)
ANY = ("float32", None)


def floats(*shape):
    return RNG.uniform(-1, 1, shape).astype("f4")


def check(runner, model, *feeds):
    """One load serves all the feeds, so later ones meet what was compiled for the first."""
    loaded = runner.load(model)
    for feed in feeds:
        wanted = reference(model, feed)
        for mode in MODES:
            for name, got in runner.outputs(loaded, feed, mode).items():
                np.testing.assert_allclose(got, wanted[name], 1e-5, 1e-6, strict=True)
    runner.unload(loaded)


def scan(opset=18, item=ANY, **attributes):
    """Over `a` and `b`, whose slices are [2, 3]. Its body reads `w` from around it."""
    steps = [node("Mul", "p w", "scaled"), node("Add", "state scaled", "next")]
    steps += [node("Sub", "next q", "first"), node("Tanh", "q", "second")]
    body = make_graph(
        steps,
        dict.fromkeys(["state", "p", "q"], ANY),
        {"next": ANY, "first": item, "second": item},
    )
    nodes = [node("Scan", "s a b", "last y z", body=body, num_scan_inputs=2, **attributes)]
    stack = ("float32", [None] * 3)
    inputs = {"s": ("float32", [2, 3]), "a": stack, "b": stack}
    outputs = {"last": inputs["s"], "y": stack, "z": stack}
    return make_model(nodes, inputs, outputs, {"w": floats(3)}, opset)


def scan_feed(rounds, axes=(0, 0)):
    a, b = (np.ascontiguousarray(np.moveaxis(floats(rounds, 2, 3), 0, axis)) for axis in axes)
    return {"s": floats(2, 3), "a": a, "b": b}


SCANS = [
    (9, {}),
    (9, {"scan_input_axes": [1, 2], "scan_output_axes": [2, 1], "scan_input_directions": [1, 0]}),
    (11, {"scan_input_axes": [-1, 0], "scan_output_axes": [-1, -2]}),
    (21, {"scan_output_directions": [1, 1], "scan_output_axes": [0, -3]}),
    (21, {"scan_input_directions": [0, 1], "scan_output_directions": [1, 0]}),
]


@pytest.mark.parametrize("item", [ANY, ("float32", [2, 3])], ids=["no rank", "declared"])
@pytest.mark.parametrize(("opset", "attributes"), SCANS)
def test_a_scan_goes_along_any_axis_in_either_direction(runner, opset, attributes, item):
    axes = attributes.get("scan_input_axes", (0, 0))
    check(runner, scan(opset, item, **attributes), *(scan_feed(n, axes) for n in (4, 1, 5)))


@pytest.mark.parametrize("mode", MODES)
def test_a_scan_of_nothing_keeps_its_state(runner, mode):
    feed = scan_feed(0)
    got = runner.run(scan(scan_output_axes=[0, 1]), feed, mode)
    np.testing.assert_array_equal(got["last"], feed["s"])
    assert (got["y"].shape, got["z"].shape) == ((0, 2, 3), (2, 0, 3))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("longer", ["a", "b"])
def test_scanned_inputs_must_have_one_length(runner, mode, longer):
    with pytest.raises(Refused, match="Scan/Gather"):
        runner.run(scan(), scan_feed(3) | {longer: floats(4, 2, 3)}, mode)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opset": 8}, "not supported before opset 9"),
        ({"scan_input_axes": [0]}, "scan_input_axes must have 2 integers"),
        ({"scan_output_directions": [0, 2]}, "must be 0 or 1"),
        ({"item": ("float32", [2, 3]), "scan_output_axes": [0, 3]}, "out of range"),
    ],
)
def test_a_wrong_scan_is_refused(runner, settings, message):
    with pytest.raises(Refused, match=message):
        runner.run(scan(**settings), scan_feed(3))


def on_matrix(nodes, weights=None):
    """From `x` to `y`."""
    return make_model(nodes, {"x": ("float32", ["n", 4])}, "y", weights)


def matrices(*rows):
    return [{"x": floats(n, 4)} for n in rows]


@pytest.mark.parametrize(
    ("split", "attributes", "joining"),
    [
        (None, {}, {"axis": 1}),
        (None, {"keepdims": 0}, {"axis": -1, "new_axis": 1}),
        (2, {}, {"axis": 0}),
        (3, {"axis": -1}, {"axis": 1}),
        ([1, 0, 3], {"axis": 1}, {"axis": -1}),
    ],
)
def test_a_tensor_is_split_and_joined(runner, split, attributes, joining):
    nodes = [
        node("SplitToSequence", "x" if split is None else "x split", "parts", **attributes),
        node("SequenceAt", "parts zero", "head"),
        node("SequenceErase", "parts zero", "tail"),
        node("SequenceInsert", "tail head", "turned"),
        node("ConcatFromSequence", "turned", "y", **joining),
    ]
    weights = {"zero": 0} | ({} if split is None else {"split": split})
    check(runner, on_matrix(nodes, weights), *matrices(5, 1, 6))


def test_positions_may_come_with_the_run(runner):
    nodes = [
        node("Neg", "x", "minus"),
        node("Exp", "x", "power"),
        node("SequenceConstruct", "x minus", "two"),
        node("SequenceInsert", "two power at", "three"),
        node("SequenceErase", "three", "fewer"),
        node("SequenceLength", "fewer", "count"),
        node("SequenceAt", "three at", "item"),
        node("ConcatFromSequence", "three", "y", axis=0),
    ]
    model = make_model(nodes, {"x": ("float32", ["n"]), "at": ("int32", [])}, "count item y")
    check(runner, model, *({"x": floats(3 + at), "at": np.array(at, "i4")} for at in range(-2, 3)))


def collecting():
    """A Loop adds each row to a sequence, and an If adds the row doubled if its sum is positive."""
    longer = [node("Add", "row row", "twice"), node("SequenceInsert", "more twice", "most")]
    branches = {
        "then_branch": make_graph(longer, [], "most"),
        "else_branch": make_graph([node("Identity", "more", "same")], [], "same"),
    }
    steps = [
        node("Identity", "going", "again"),
        node("Gather", "x round", "row"),
        node("SequenceInsert", "rows row", "more"),
        node("ReduceSum", "row", "sum", keepdims=0),
        node("Greater", "sum nought", "positive"),
        node("If", "positive", "next", **branches),
    ]
    flag = ("bool", [])
    body = make_graph(
        steps, {"round": ("int64", []), "going": flag, "rows": None}, {"again": flag, "next": None}
    )
    for info in (body.input[2], body.output[1]):
        info.type.sequence_type.elem_type.tensor_type.elem_type = 1
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "count"),
        node("SequenceEmpty", "", "none"),
        node("Loop", ["count", "", "none"], "all", body=body),
        node("ConcatFromSequence", "all", "y", axis=0, new_axis=1),
    ]
    return on_matrix(nodes, {"zero": 0, "nought": np.float32(0)})


def test_a_sequence_passes_through_loops_and_branches(runner):
    check(runner, collecting(), *matrices(6, 1, 3))


def mapping():
    steps = [node("Mul", "row other", "product"), node("Add", "product all", "sum")]
    body = make_graph(steps, dict.fromkeys(["row", "other", "all"], ANY), {"sum": ANY})
    nodes = [
        node("SplitToSequence", "x", "rows"),
        node("Identity", "rows", "same"),
        node("SequenceMap", "rows same x", "sums", body=body),
        node("ConcatFromSequence", "sums", "y", axis=0),
    ]
    return on_matrix(nodes)


def test_a_map_takes_the_items_of_sequences_and_the_whole_of_tensors(runner):
    check(runner, mapping(), *matrices(3, 1, 2))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("last", "message"),
    [
        (node("Identity", "pair", "y"), "an output is a sequence"),
        (node("Relu", "pair", "y"), "input 0 is a sequence"),
        (node("Reshape", "x pair", "y"), "input 1 is a sequence"),
        (node("SequenceLength", "x", "y"), "input 0 is a tensor"),
        (node("SequenceAt", "pair two", "y"), "2 items has no position 2"),
        (node("SequenceInsert", "pair two", "y"), "one element type"),
        (node("SequenceConstruct", "pair", "y"), "only tensors"),
        (node("SplitToSequence", "x sizes", "y"), "add up to 3"),
        (node("ConcatFromSequence", "pair", "y", axis=0), "can't be joined"),
        (node("ConcatFromSequence", "none", "y", axis=0), "is empty"),
    ],
    ids=lambda it: getattr(it, "op_type", ""),
)
def test_a_misused_sequence_is_refused(runner, last, message, mode):
    nodes = [node("SequenceEmpty", "", "none"), node("SequenceConstruct", "x row", "pair"), last]
    model = on_matrix(nodes, {"row": floats(4), "two": 2, "sizes": [1, 1]})
    with pytest.raises(Refused, match=message):
        runner.run(model, *matrices(3), mode)
