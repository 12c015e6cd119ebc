"""A conversion to 16 bits gives the original's answers, and keeps little in float32 for that."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from ranges_support import input_flags, ranges, save_model

f32 = np.float32
QUICK = "--search-seconds=0.3"


def parse(text, opset=17, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    for name, value in constants.items():
        array = f32(value) if isinstance(value, float) else np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def convert(cli, model, inputs, *flags, to="float16"):
    return ranges(cli, model, inputs, "--as", to, "-o", "mixed.onnx", QUICK, *flags)


def kept(result):
    return " ".join(entry["node"] for entry in result["keep_float32"])


def run(cli, name, feed):
    np.savez(cli.folder / "feed.npz", **feed)
    cli.json("run", name, "--inputs", "feed.npz", "-o", "out.npz")
    return cli.load("out.npz")["y"]


def error_on(cli, model, feed):
    want = run(cli, save_model(cli, model), feed).astype(float)
    return np.abs(run(cli, "mixed.onnx", feed) - want).max() / np.abs(want).max()


def weights(seed, *shape, scale=1.0):
    return f32(np.random.default_rng(seed).standard_normal(shape) * scale / np.sqrt(shape[0]))


# The graph, its constants, the range of x, an input that shows the harm, and the nodes to keep.
HAZARDS = {
    "angle": (
        "(float[2] x) => (float[2] y) { a = Mul(x, c) s = Sin(a) y = Neg(s) }",
        {"c": 440.0},
        (0, 30),
        [17.003, 29.99],
        "a s",
    ),
    "angle_with_a_small_phase": (
        "(float[2] x) => (float[2] y) { t = Tanh(p) a = Add(x, t) y = Cos(a) }",
        {"p": 0.3},
        (0, 5000),
        [4001.1, 4999],
        "a y",
    ),
    "count": (
        "(int32[2] x) => (int32[2] y) { f = Cast<to=1>(x) m = Mul(f, c) y = Cast<to=6>(m) }",
        {"c": 1.5},
        (0, 2000),
        [1999, 1367],
        "f m",
    ),
    "step": (
        "(float[2] x) => (float[2] y) { a = Mul(x, c) r = Floor(a) y = Neg(r) }",
        {"c": 3.0},
        (0, 1),
        [0.33334, 0.99999],
        "a r",
    ),
    "comparison": (
        "(float[2] x) => (bool[2] y) { a = Neg(x) y = Less(a, c) }",
        {"c": 0.5},
        (-1, 1),
        [-0.49999, 0],
        "a y",
    ),
    "faint_scale": (
        "(float[2] x) => (float[2] y) { a = Mul(x, c) b = Mul(a, d) e = Mul(b, d) y = Neg(e) }",
        {"c": 1e-8, "d": 1e4},
        (-1, 1),
        [0.3, -1],
        "a b",
    ),
    "false_mask": (
        "(float[2] x) => (float[2] y) { a = Div(x, c) y = Neg(a) }",
        {"c": -1e5},
        (0, 6e4),
        [3e4, 100],
        "a",
    ),
    "mask_in_an_output": (
        "(float[2] x) => (float[2] y) { m = Equal(x, z) w = Where(m, c, x) y = Identity(w) }",
        {"c": -1e9, "z": 0.625},
        (0, 1),
        [0.625, 0],
        "w y",
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_the_bounds_show_where_16_bits_fail(embedded, name):
    text, constants, limits, x, nodes = HAZARDS[name]
    model = parse(text, **constants)
    result = convert(embedded, model, {"x": limits})
    proved = [it["node"] for it in result["keep_float32"] if it["proved"]]
    assert " ".join(proved) == nodes
    assert result["passes"]
    dtype = np.int32 if "int32" in text else f32
    assert error_on(embedded, model, {"x": np.array(x, dtype)}) < 1e-2


def test_a_small_angle_and_a_true_mask_are_converted(embedded):
    text = "(float[4] x) => (float[4] y) { s = Sin(x) a = Add(s, mask) y = Softmax(a) }"
    result = convert(embedded, parse(text, mask=f32([0, 0, -1e9, 0])), {"x": (-3, 3)})
    assert (kept(result), result["passes"]) == ("", True)


def cancelling(position, layers=5):
    """A perceptron in which one layer adds a large offset and takes it off again."""
    lines, constants = [], {"offset": 300.0}
    for i in range(layers):
        constants[f"w{i}"] = weights(i, 32, 32)
        lines.append(f"p{i} = MatMul(h{i}, w{i})")
        if i == position:
            lines.append(f"up = Add(p{i}, offset) down = Sub(up, offset) h{i + 1} = Tanh(down)")
        else:
            lines.append(f"h{i + 1} = Tanh(p{i})")
    body = " ".join(lines).replace(f"h{layers}", "y").replace("h0", "x")
    return parse(f"(float[8,32] x) => (float[8,32] y) {{ {body} }}", **constants)


@pytest.mark.parametrize("position", [0, 2, 4])
def test_runs_find_the_nodes_that_lose_the_answer(embedded, position):
    model = cancelling(position)
    result = convert(embedded, model, {"x": (-1, 1)})
    assert kept(result) == "up down"
    assert not any(it["proved"] for it in result["keep_float32"])
    assert (result["accuracy"]["met"], result["accuracy"]["converted_share"]) == (True, 1)
    x = f32(np.random.default_rng(7).uniform(-1, 1, (8, 32)))
    assert error_on(embedded, model, {"x": x}) < 1e-2


def test_the_small_product_is_kept_and_the_large_one_converted(embedded):
    # The second makes angles of about 60, and only runs can tell.
    text = """(float[16,256] x) => (float[16,2] y)
        { large = MatMul(x, w) t = Sigmoid(large) small = MatMul(t, v) y = Sin(small) }"""
    model = parse(text, w=weights(0, 256, 256), v=weights(1, 256, 2) + f32(0.5))
    result = convert(embedded, model, {"x": (-1, 1)})
    assert "small" in kept(result) and "large" not in kept(result)
    assert result["accuracy"]["met"] and result["accuracy"]["converted_share"] > 0.99


@pytest.mark.parametrize(("tolerance", "nodes"), [(0, "a y"), (0.5, "")])
def test_the_tolerance_decides(embedded, tolerance, nodes):
    model = parse("(float[64] x) => (float[64] y) { a = Add(x, c) y = Sub(a, c) }", c=100.0)
    result = convert(embedded, model, {"x": (-1, 1)}, "--tolerance", tolerance)
    assert (kept(result), result["passes"]) == (nodes, True)


def test_bfloat16_has_a_tolerance_of_its_own(embedded):
    model = parse("(float[64] x) => (float[64] y) { a = Add(x, c) y = Sub(a, c) }", c=4.0)
    result = convert(embedded, model, {"x": (-1, 1)}, to="bfloat16")
    (error,) = result["accuracy"]["trial_errors"]
    assert (kept(result), result["accuracy"]["tolerance"]) == ("", 0.05)
    assert 0.01 < error["relative"] < 0.05


def test_a_sample_shows_what_no_trial_does(embedded):
    model = parse("(float[4] x) => (float[4] y) { d = Sub(x, c) y = Mul(d, d) }", c=0.7)
    assert kept(convert(embedded, model, {"x": (-1, 1)})) == ""
    np.savez(embedded.folder / "in.npz", x=f32(0.7 + 1e-2 * np.arange(4)))
    result = convert(embedded, model, {"x": (-1, 1)}, "--samples", "in.npz")
    assert kept(result) == "d"
    assert result["errors"][0]["relative"] < 1e-2


def test_the_longest_length_is_tried(embedded):
    text = """(float[n] x) => (float[n] y)
        { s = CumSum(x, axis) b = CumSum<exclusive=1>(x, axis) y = Sub(s, b) }"""
    model = parse(text, axis=0)
    assert kept(convert(embedded, model, {"x": (0, 1)}, "--dim", "n=1:3")) == ""
    np.savez(embedded.folder / "in.npz", x=np.ones(2, f32))
    result = convert(embedded, model, {"x": (0, 1)}, "--dim", "n=1:900", "--samples", "in.npz")
    assert kept(result) == "s b y"


def test_a_sample_outside_the_range_of_sizes_is_refused(embedded):
    name = save_model(embedded, parse("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    np.savez(embedded.folder / "in.npz", x=np.ones(9, f32))
    flags = "--input=x=0:1", "--dim", "n=1:8", "--samples", "in.npz"
    assert "n=9, which is outside --dim n=1:8" in embedded.refusal("ranges", name, *flags)


def test_a_forced_node_misses_the_tolerance_and_is_named(embedded):
    result = convert(embedded, cancelling(1), {"x": (-1, 1)}, "--convert", "u*", "--tolerance=1%")
    assert (result["accuracy"]["met"], result["passes"], kept(result)) == (False, False, "")
    assert max(result["accuracy"]["nodes"], key=lambda it: it["added"])["node"] == "down"


def test_keep_takes_names_and_operators_and_wins(embedded):
    flags = "--keep", "Tanh", "--keep", "p3", "--convert", "*3", "--tolerance=0.9"
    result = convert(embedded, cancelling(None), {"x": (-1, 1)}, *flags)
    assert kept(result) == "h1 h2 h3 p3 h4 y"
    assert result["accuracy"]["converted_share"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--keep", "Conv"], '--keep: "Conv" matches no node'),
        (["--convert", "Shape"], "only nodes that can't be converted, such as 's'"),
    ],
)
def test_refuses_a_pattern_that_does_nothing(embedded, flags, words):
    model = parse("(float[4] x) => (float[4] y) { s = Shape(x) y = Reshape(x, s) }")
    name = save_model(embedded, model)
    inputs = input_flags({"x": (0, 1)})
    assert words in embedded.refusal("ranges", name, *inputs, "--as", "float16", *flags)


@pytest.mark.parametrize(
    ("text", "constants", "count"),
    [
        ("(float[5,3] x) => (float[5,7] y) { y = Gemm<transB=1>(x, w) }", {"w": (7, 3)}, 105),
        ("(float[1,4,9] x) => (float[1,6,7] y) { y = Conv<group=2>(x, w) }", {"w": (6, 2, 3)}, 252),
        (
            '(float[2,5,3] x) => (float[2,5,7] y) { y = Einsum<equation="...j, jk">(x, w) }',
            {"w": (3, 7)},
            210,
        ),
    ],
)
def test_counts_multiply_adds(embedded, text, constants, count):
    model = parse(text, **{name: weights(0, *shape) for name, shape in constants.items()})
    (node,) = convert(embedded, model, {"x": (-1, 1)})["accuracy"]["nodes"]
    assert node["multiply_adds"] == count


def test_the_model_says_what_it_was_checked_for(embedded):
    model = parse("(float[b,n] x) => (float[b,n] y) { y = Neg(x) }")
    onnx.helper.set_model_props(model, {"author": "lab", "einloom.checked.dim.old": "3"})
    convert(embedded, model, {"x": (-2, 0.5)}, "--dim", "b=2", "--dim", "n=1:512")
    written = {it.key: it.value for it in onnx.load(embedded.folder / "mixed.onnx").metadata_props}
    assert written == {
        "author": "lab",
        "einloom.checked.as": "float16",
        "einloom.checked.verdict": "safe",
        "einloom.checked.tolerance": "0.01",
        "einloom.checked.tolerance_met": "true",
        "einloom.checked.input.x": "-2:0.5",
        "einloom.checked.dim.b": "2",
        "einloom.checked.dim.n": "1:512",
    }
