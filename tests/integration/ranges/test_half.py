"""`einloom ranges` with --as, -o and --samples."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from ranges_support import bounds, input_flags, ranges, save_model

from cli_support import Cli
from onnx_support import info, make_graph, make_model, node, reference

VECTOR = ("float32", [4])
HALF = ("--as", "float16")
f32 = np.float32


def nodes_of(text):
    """Each line is `output = Operator inputs...`. A node has no name, so it goes by its output."""
    lines = [line.split() for line in text.split(";")]
    return [node(words[2], words[3:], words[0]) for words in lines]


def model_of(text, weights=None, y=VECTOR, **fields):
    nodes = nodes_of(text) if isinstance(text, str) else text
    return make_model(nodes, {"x": VECTOR}, {"y": y}, weights, **fields)


def convert(cli, model, inputs, *flags, to="float16"):
    """The report and the written model, which is valid and has the original's interface."""
    result = ranges(cli, model, inputs, "--as", to, "-o", "mixed.onnx", *flags)
    mixed = onnx.load(cli.folder / "mixed.onnx")
    onnx.checker.check_model(mixed, full_check=True)
    assert (mixed.graph.input, mixed.graph.output) == (model.graph.input, model.graph.output)
    assert "/as_" not in str(result) and "by_cast" not in str(result)
    assert set(result["tensors"]) == set(result["mixed"]["tensors"])
    return result, mixed


def kept(result):
    return " ".join(entry["node"] for entry in result["keep_float32"])


def blamed(result):
    return [(finding["node"], finding["cause"]) for finding in result["findings"]]


def casts(model):
    return sum(each.op_type == "Cast" for each in model.graph.node)


def assert_close(mixed, model, *vectors):
    for vector in vectors:
        feed = {"x": np.resize(f32(vector), 4)}
        want = reference(model, feed)["y"]
        assert np.isfinite(want).all()
        np.testing.assert_allclose(reference(mixed, feed)["y"], want, rtol=2e-2, atol=2e-2)


# The nodes, their constants, the range of x, the first finding in float16, and the nodes to keep.
MENDED = {
    "overflow": ("a = Neg x; e = Exp a; l = Sqrt e; y = Neg l", {}, 12, ("e", "overflow"), "e l"),
    "overflow_to_output": ("a = Neg x; y = Exp a", {}, 12, ("y", "overflow"), "y"),
    "input": ("a = Abs x; s = Sqrt a; y = Neg s", {}, 1e6, ("x", "overflow"), "a s"),
    "constant": ("a = Div x big; y = Neg a", {"big": 1e6}, 1, ("a", "overflow"), "a y"),
    "added_guard": (
        "a = Abs x; g = Add a tiny; l = Log g; y = Neg l",
        {"tiny": 1e-10},
        1,
        ("l", "guard_vanishes"),
        "a g l",
    ),
    "floor": (
        "a = Abs x; g = Max a tiny; s = Sqrt g; l = Log s; y = Neg l",
        {"tiny": 1e-20},
        1,
        ("l", "guard_vanishes"),
        "a g s l",
    ),
    "underflow": (
        "a = Abs x; g = Add a small; s = Mul g g; l = Log s; y = Neg l",
        {"small": 1e-4},
        1,
        ("l", "log_of_zero"),
        "s l",
    ),
    "rounds_to_one": (
        "a = Neg x; p = Min a nearly; q = Sub one p; l = Log q; y = Neg l",
        {"nearly": 0.99999, "one": 1},
        1,
        ("l", "log_of_zero"),
        "p q l",
    ),
    "mask_times_zero": (
        "r = Relu x; m = Mul r low; e = Exp m; y = Neg e",
        {"low": -1e9},
        1,
        ("m", "indeterminate"),
        "r m e",
    ),
}


@pytest.mark.parametrize("name", MENDED)
def test_keeps_the_few_nodes_that_mend_a_new_defect(embedded, name):
    text, constants, end, finding, nodes = MENDED[name]
    model = model_of(text, {key: f32(value) for key, value in constants.items()})
    result, mixed = convert(embedded, model, {"x": (-end, end)})
    assert result["verdict"] == "defect"
    assert blamed(result) == [finding]
    assert kept(result) == nodes
    proved = {entry["node"] for entry in result["keep_float32"] if entry["proved"]}
    assert finding[0] in proved | {"x"}
    assert (result["mixed"]["verdict"], result["passes"]) == ("safe", True)
    assert casts(mixed) <= 4
    assert_close(mixed, model, 0, [-end, end])
    for constant in {"tiny", "big", "low"} & set(constants):
        assert f"'{constant}'" in result["findings"][0]["reason"]
    written = ranges(embedded, "mixed.onnx", {"x": (-end, end)})
    assert written["verdict"] == "safe"


def test_mends_a_norm_without_keeping_the_product_after_it(embedded):
    text = (
        "s = Mul x x; m = ReduceMean s; g = Add m tiny; r = Sqrt g; n = Div x r; "
        "a = Neg n; y = MatMul a w"
    )
    model = model_of(text, {"tiny": f32(1e-12), "w": np.full((4, 4), 100, f32)})
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert (kept(result), result["mixed"]["verdict"]) == ("s m g r n", "safe")
    assert_close(mixed, model, 0, 1e-4, 1)


def test_samples_are_run_in_parts_that_fit_the_budget(embedded, start_daemon):
    names = ["x", *(f"t{i}" for i in range(40))]
    nodes = [node("Add", [a, "one"], [b]) for a, b in itertools.pairwise(names)]
    large = ("float32", [1 << 18])
    model = make_model(nodes, {"x": large}, {names[-1]: large}, {"one": f32(1)})
    np.savez(embedded.folder / "in.npz", x=np.zeros(1 << 18, f32))
    address = start_daemon("--memory-budget", "16MiB").address
    remote = Cli(embedded.program, embedded.folder, "--server", address)
    result = ranges(remote, model, {"x": (0, 1)}, "--samples", "in.npz")
    assert [result["tensors"][name]["seen"]["hi"] for name in names] == list(range(41))


def test_reports_in_the_originals_names(cli):
    model = model_of("a = Neg x; y = Exp a")
    result = ranges(cli, model, {"x": (-12, 12)}, *HALF, "--witness", "w.npz")
    assert {k: v["dtype"] for k, v in result["tensors"].items()} == {
        "x": "float32",
        "a": "float16",
        "y": "float16",
    }
    assert [step["tensor"] for step in result["findings"][0]["chain"]] == ["x", "a"]
    assert (kept(result), result["mixed"]) == ("y", None)
    assert cli.load("w.npz")["x"].dtype == f32


def test_new_names_avoid_those_of_the_model(embedded):
    model = model_of("x/as_float16 = Neg x; y/as_float16 = Abs x/as_float16; y = Neg y/as_float16")
    result = ranges(embedded, model, {"x": (-1, 1)}, *HALF, "-o", "mixed.onnx")
    assert list(result["tensors"]) == ["x", "x/as_float16", "y/as_float16", "y"]
    assert_close(onnx.load(embedded.folder / "mixed.onnx"), model, [1, -1])


def test_a_negative_constant_that_makes_no_nan_is_a_mask(embedded):
    weights = {"keep": np.array([True, False] * 2), "low": f32(-1e9)}
    model = model_of("m = Where keep x low; e = Exp m; y = Neg e", weights)
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert (result["verdict"], kept(result)) == ("safe", "")
    assert_close(mixed, model, 1)


GUARDED = {
    "greatest": "a = Abs x; m = ReduceMax a; q = Div a m; n = Equal m zero; w = Where n zero q",
    "span": "l = ReduceMin x; d = Sub x l; m = ReduceMax d; q = Div d m; n = Equal m zero;"
    "w = Where n zero q",
    "negated_guard": "a = Abs x; m = ReduceSum a; n = Equal m zero; some = Not n; q = Div a m;"
    "w = Where some q zero",
    "logarithm": "a = Abs x; q = Log a; some = Greater a zero; w = Where some q zero",
}


@pytest.mark.parametrize("name", GUARDED)
def test_a_defect_that_the_original_masks_stays_masked(embedded, name):
    model, inputs = model_of(f"{GUARDED[name]}; y = Neg w", {"zero": f32(0)}), {"x": (-100, 100)}
    assert [it["reach"] for it in ranges(embedded, model, inputs)["findings"]] == ["masked"]
    result, mixed = convert(embedded, model, inputs, "--tolerance", "1%")
    assert [it["reach"] for it in result["mixed"]["findings"]] == ["masked"]
    assert result["passes"] and "y" not in kept(result).split()
    assert_close(mixed, model, 0, [1, 2, -3, 50])


def test_only_the_guard_of_a_masked_defect_is_kept(embedded):
    text = (
        "t = Tanh x; c = Neg t; k = Greater c zero; a = Abs x; m = ReduceMax a; q = Div a m;"
        "u = Where k q zero; n = Equal m zero; y = Where n zero u"
    )
    result, _ = convert(embedded, model_of(text, {"zero": f32(0)}), {"x": (-100, 100)})
    reasons = {entry["node"]: entry["reason"] for entry in result["keep_float32"]}
    assert reasons["n"] == "it guards 'q'"
    assert not {"t", "c", "k"} & set(reasons)
    assert [it["reach"] for it in result["mixed"]["findings"]] == ["masked"]


def test_a_defect_of_the_original_is_not_mended(embedded):
    result, _ = convert(embedded, model_of("a = Abs x; y = Log a"), {"x": (-1, 1)})
    assert blamed(result["mixed"]) == [("y", "log_of_zero")]
    assert not any(entry["proved"] for entry in result["keep_float32"])


def test_a_constant_serves_readers_of_both_types(embedded):
    model = model_of("a = Add x c; e = Exp a; b = Mul e c; y = Sqrt b", {"c": f32(1.1)})
    result, mixed = convert(embedded, model, {"x": (0, 12)})
    assert kept(result) == "e b y"
    assert mixed.graph.initializer == model.graph.initializer
    assert_close(mixed, model, [0, 12])


def test_converts_every_source_of_floats(embedded):
    fill = numpy_helper.from_array(f32([2]))
    nodes = [
        node("Constant", "", "c", value_floats=[1.0, 2, 3, 4]),
        node("Shape", "x", "shape"),
        node("ConstantOfShape", "shape", "zeros"),
        node("ConstantOfShape", "shape", "twos", value=fill),
        node("Cast", "integers", "whole", to=TensorProto.FLOAT),
        node("Sum", "x c zeros twos whole w", "s"),
        node("Neg", "s", "y"),
    ]
    model = model_of(nodes, {"integers": np.arange(4), "w": np.ones(4, f32)})
    model = onnx.shape_inference.infer_shapes(model)
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert (kept(result), casts(mixed)) == ("", 3)
    types = {each.type.tensor_type.elem_type for each in mixed.graph.value_info}
    assert types == {TensorProto.FLOAT16, TensorProto.INT64}
    assert_close(mixed, model, [1, -1])


def test_sizes_and_settings_stay_exact(embedded):
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "size", to=TensorProto.FLOAT),
        node("Mul", "size factor", "scaled"),
        node("Cast", "scaled", "count", to=TensorProto.INT64),
        node("Resize", ["x", "", "factor"], "long"),
        node("Reshape", "long count", "y"),
    ]
    model = model_of(nodes, {"factor": f32([1025.25])}, y=("float32", [4101]))
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert kept(result) == "size scaled"
    assert_close(mixed, model, 1)


@pytest.mark.parametrize(
    ("to", "opset", "nodes"), [("float16", 13, "s"), ("float16", 14, ""), ("bfloat16", 18, "y")]
)
def test_leaves_operators_that_lack_the_type(embedded, to, opset, nodes):
    model = model_of("s = CumSum x axis; y = Sin s", {"axis": np.int64(0)}, opset=opset)
    result, _ = convert(embedded, model, {"x": (-1, 1)}, to=to)
    assert kept(result) == nodes
    assert all(f"opset {opset}" in entry["reason"] for entry in result["keep_float32"])


def test_bfloat16_has_the_range_of_float32(embedded):
    model = model_of("e = Exp x; g = Add e tiny; y = Log g", {"tiny": f32(1e-12)})
    result, _ = convert(embedded, model, {"x": (-50, 50)}, to="bfloat16")
    assert (result["verdict"], kept(result)) == ("safe", "")
    assert result["tensors"]["e"]["dtype"] == "bfloat16"


def test_statistics_keep_their_own_type(embedded):
    nodes = [node("LayerNormalization", "x w", "n mean"), node("Add", "n mean", "y")]
    model = model_of(nodes, {"w": np.ones(4, f32)})
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert [result["tensors"][name]["dtype"] for name in ("n", "mean")] == ["float16", "float32"]
    assert_close(mixed, model, [1, 0])


def test_an_unknown_operator_keeps_its_types(embedded):
    nodes = [node("Neg", "x", "a"), node("Odd", "a", "b", domain="lab"), node("Abs", "b", "y")]
    result, mixed = convert(embedded, model_of(nodes, domains=["lab"]), {"x": (-1, 1)})
    assert (result["verdict"], kept(result), casts(mixed)) == ("unknown", "b", 2)


@pytest.mark.parametrize(("end", "nodes"), [(1, ""), (12, "chosen")])
def test_converts_branches_and_keeps_an_if_whole(embedded, end, nodes):
    def branch(text, weights=None):
        return make_graph(nodes_of(text), {}, {"out": VECTOR}, weights)

    branches = {
        "then_branch": branch("t = Exp a; out = Sqrt t"),
        "else_branch": branch("t = Mul a w; out = Add t x", {"w": f32(0.5)}),
    }
    graph = [
        *nodes_of("a = Neg x; s = ReduceSum x; flag = Less s zero"),
        node("If", "flag", "chosen", **branches),
        node("Neg", "chosen", "y"),
    ]
    model = model_of(graph, {"zero": f32(0)})
    result, mixed = convert(embedded, model, {"x": (-end, end)}, "--convert=s", "--tolerance=9")
    assert (kept(result), result["mixed"]["verdict"]) == (nodes, "safe")
    assert result["mixed"]["tensors"]["chosen"]["dtype"] == ("float32" if nodes else "float16")
    assert_close(mixed, model, end, -end)


def test_converts_a_loop_and_a_function(embedded):
    flag = ("bool", [])
    body = make_graph(
        [
            *nodes_of("again = Identity going; sum = Add state x"),
            node("Halve", "sum", "next", domain="lab"),
        ],
        {"turn": ("int64", []), "going": flag, "state": VECTOR},
        {"again": flag, "next": VECTOR},
    )
    halve = [node("Constant", "", "half", value_float=0.5), node("Mul", "a half", "b")]
    function = helper.make_function("lab", "Halve", "a", "b", halve, [helper.make_opsetid("", 18)])
    loop = node("Loop", ["count", "", "x"], "y", body=body)
    model = model_of([loop], {"count": np.int64(3)}, domains=["lab"], functions=[function])
    result, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert (result["verdict"], result["tensors"]["y"]["dtype"]) == ("safe", "float16")
    assert_close(mixed, model, [1, -0.5])


@pytest.mark.parametrize(("end", "stored"), [(2, TensorProto.FLOAT16), (1e6, TensorProto.FLOAT)])
def test_weights_with_a_range_are_written_as_they_were_stored(embedded, end, stored):
    model = model_of("m = Mul x w; y = Tanh m", {"w": f32([1, 2, -1, 0])})
    np.savez(embedded.folder / "in.npz", x=np.ones(4, f32))
    flags = f"--weight=w={-end}:{end}", "--samples", "in.npz"
    result, mixed = convert(embedded, model, {"x": (-1, 1)}, *flags)
    assert result["mixed"]["verdict"] == "safe"
    assert bounds(result["mixed"], "m")[1] >= end
    assert result["tensors"]["m"]["seen"]["hi"] == 2
    assert [each.data_type for each in mixed.graph.initializer] == [stored]
    assert_close(mixed, model, 1)


def test_an_input_with_a_default_keeps_its_type(embedded):
    model = model_of("y = Mul x w", {"w": f32([1, 2, 3, 4])})
    model.graph.input.append(info("w", VECTOR))
    _, mixed = convert(embedded, model, {"x": (-1, 1)})
    assert_close(mixed, model, 1)


def deep_model(gain):
    """Its bounds grow a hundredfold with each layer, but its values only by `gain` in the last."""
    cancelling = np.eye(4, dtype=f32) + f32(25) * np.outer([1, -1, 1, -1], np.ones(4, f32))
    weights = {"spread": np.full((4, 4), 0.25, f32), "w": f32(cancelling)}
    weights["last"] = f32(gain * np.eye(4))
    # Linear bounds would see the terms cancel, but end at a Gather.
    weights["order"] = np.array([2, 0, 3, 1])
    text = "a = MatMul x spread; p = Gather a order; b = MatMul p w; q = Gather b order"
    text += "; c = MatMul q w; r = Gather c order; d = MatMul r w"
    return model_of(text + "; e = MatMul d last; f = Tanh e; y = Neg f", weights)


def test_loose_bounds_keep_nothing_and_say_so(embedded):
    result, _ = convert(embedded, deep_model(1), {"x": (-1, 1)}, "--search-seconds", 0.5)
    assert (kept(result), result["mixed"]["verdict"]) == ("", "unknown")


@pytest.mark.parametrize("by_samples", [False, True])
def test_runs_choose_where_bounds_are_loose(embedded, by_samples):
    np.savez(embedded.folder / "in.npz", x=np.full(4, 1, f32))
    flags = (
        ("--samples", "in.npz", "--search-seconds", 0) if by_samples else ("--search-seconds", 1)
    )
    result, _ = convert(embedded, deep_model(4e4), {"x": (-2, 2)}, *flags)
    assert (kept(result), result["mixed"]["verdict"]) == ("e f", "unknown")
    assert not any(entry["proved"] for entry in result["keep_float32"])


def test_samples_give_the_ranges_seen_and_the_error(cli):
    model = make_model(
        nodes_of("a = Add x b; y = Exp a"), {"x": VECTOR, "b": VECTOR}, {"y": VECTOR}
    )
    stack, shared = f32([[0.1, 0.2, 0.3, 0.4], [-1, 0, 0.7, 0.9]]), np.full(4, 0.5, f32)
    np.savez(cli.folder / "in.npz", x=stack, b=shared)
    inputs = {"x": (-2, 2), "b": (0, 1)}
    plain = ranges(cli, model, inputs, "--samples", "in.npz")
    seen = plain["tensors"]["a"]["seen"]
    assert (f32(seen["lo"]), f32(seen["hi"]), plain["errors"]) == (-0.5, f32(0.9) + f32(0.5), [])
    (error,) = ranges(cli, model, inputs, "--samples", "in.npz", *HALF)["errors"]
    want = np.exp(stack + shared)
    got = np.exp(f32(stack.astype("f2") + shared.astype("f2"))).astype("f2")
    assert error["absolute"] == pytest.approx(np.abs(got - want).max(), rel=1e-2)
    assert error["relative"] == pytest.approx(error["absolute"] / want.max(), rel=1e-3)


def test_a_sample_can_be_the_witness(embedded):
    key = f32([0.123, -0.456, 0.789, 0.321])
    weights = {"key": key, "one": f32(1)}
    text = "same = Equal x key; hit = CastLike same x; n = ReduceMin hit; d = Sub one n; y = Log d"
    np.savez(embedded.folder / "in.npz", x=key)
    flags = "--samples", "in.npz", "--witness", "w.npz"
    ranges(embedded, model_of(text, weights, y=("float32", [1])), {"x": (-1, 1)}, *flags)
    np.testing.assert_array_equal(embedded.load("w.npz")["x"], key)


ONES = np.ones(4, f32)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": ONES}, "no array for the input 'b'"),
        ({"x": ONES, "b": ONES, "z": ONES}, "an array 'z'"),
        ({"x": np.ones(4), "b": ONES}, "'x' are float64, but the input is float32"),
        ({"x": np.ones(5, f32), "b": ONES}, "'x' have the shape 5, but the input has 4"),
        ({"x": np.ones((0, 4), f32), "b": ONES}, "'x' is empty"),
        ({"x": ONES * np.nan, "b": ONES}, "'x' hold NaN or Inf"),
        ({"x": [ONES] * 2, "b": [ONES] * 3}, "2 samples of 'x', but 3 of 'b'"),
    ],
)
def test_refuses_samples_that_do_not_suit(embedded, arrays, words):
    model = make_model(nodes_of("y = Add x b"), {"x": VECTOR, "b": VECTOR}, {"y": VECTOR})
    np.savez(embedded.folder / "in.npz", **arrays)
    flags = input_flags({"x": (0, 1), "b": (0, 1)})
    name = save_model(embedded, model)
    assert words in embedded.refusal("ranges", name, *flags, "--samples", "in.npz")


@pytest.mark.parametrize(("to", "opset"), [("float16", 5), ("bfloat16", 12)])
def test_refuses_an_opset_that_lacks_the_type(embedded, to, opset):
    name = save_model(embedded, model_of("y = Neg x", opset=opset))
    message = embedded.refusal("ranges", name, "--input=x=0:1", "--as", to)
    assert f"opset, {opset}, is too old for {to}" in message
