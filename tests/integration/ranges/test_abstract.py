"""`einloom abstract`: worked examples, the forms of a query, the cap, and refusals."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ranges_support import abstract, per_element, save_query

from domain_support import NN

LINES = (Path(__file__).parent / "abstract_cases.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
GRID = {"shape": [4, 6], "splits": [[0, 1], [0, 3]], "lo": [[0, 1], [2, 3]], "hi": [[4, 5], [6, 7]]}


def uniform(lo, hi, shape=(3,), **more):
    return {"shape": shape, "lo": lo, "hi": hi, **more}


def query(op, *inputs, **attrs):
    return {"op": op, "attrs": attrs, "inputs": inputs}


def step(op, inputs, output, **attrs):
    return {"op": op, "attrs": attrs, "inputs": inputs.split(), "outputs": output.split()}


def graph(*nodes, **more):
    return {"inputs": [{"name": "x", **GRID}], "nodes": nodes, **more}


@pytest.mark.parametrize("name", CASES)
def test_a_worked_example_is_tight_and_has_few_blocks(embedded, name):
    [got], want = abstract(embedded, CASES[name]["query"]), CASES[name]["expect"]
    assert got["shape"] == want["shape"]
    for slack in (want["lo"] - per_element(got, "lo"), per_element(got, "hi") - want["hi"]):
        assert 0 <= slack.min() <= slack.max() < 0.01
    assert np.size(got["lo"]) <= want["max_blocks"]
    assert not np.any(got["may_be_nan"])


def test_an_answer_can_be_asked_about_in_turn(cli):
    lo, hi = ["-Infinity", -2, "Infinity", "Infinity"], [-1, "Infinity", "Infinity", "-Infinity"]
    x = uniform(lo, hi, [4], splits=[[0, 1, 2, 3]], may_be_nan=[False, True, False, True])
    [once] = abstract(cli, query("Neg", {**x, "dtype": "float16"}))
    assert once["lo"] == [1, "-Infinity", "-Infinity", "Infinity"]
    [twice] = abstract(cli, query("Neg", {**once, "name": "once"}))
    assert twice == {"name": "y", "dtype": "float16", **x}


@pytest.mark.parametrize(
    ("dtype", "given", "wanted"),
    [
        ("float16", (0.1, 2049), [0.0999755859375, 2050]),
        ("float16", (1e5, 1e6), [65504, "Infinity"]),
        ("float64", (0.1, 0.3), [0.1, 0.3]),
        ("int8", (-2.5, "Infinity"), [-3, 127]),
        ("bool", (False, True), [0, 1]),
    ],
)
def test_ends_are_rounded_outward_to_the_type(embedded, dtype, given, wanted):
    [y] = abstract(embedded, query("Identity", uniform(*given, [], dtype=dtype)))
    assert [y["lo"], y["hi"]] == wanted


def test_zero_times_infinity_may_be_nan_only_in_its_block(embedded):
    x = uniform([0, 1], [1, 2], [2], splits=[[0, 1]])
    [y] = abstract(embedded, query("Mul", x, uniform(1, "Infinity", [2])))
    assert (y["may_be_nan"], y["hi"]) == ([True, False], ["Infinity"] * 2)


def test_a_graph_flattens_and_stretches_what_its_nodes_made(cli):
    asked = graph(
        step("Stretch", "flat", "cut", shape=[1, 2, 12]),
        step("Unsqueeze", "x axes", "tall"),
        step("Flatten", "tall", "flat", start_dim=-2),
        step("Flatten", "x", "rows", axis=2),
        step("Reshape", "x", "x/shape", shape=[-1, 3]),
        outputs=["cut", "flat", "rows", "x/shape", "x"],
    )
    asked["inputs"].append({"name": "axes", "value": [0]})
    outputs = abstract(cli, asked)
    assert [y["shape"] for y in outputs] == [[1, 2, 12], [1, 24], [24, 1], [8, 3], [4, 6]]
    for y in outputs:
        assert_array_equal(per_element(y, "lo").ravel(), per_element(GRID, "lo").ravel())


@pytest.mark.parametrize(
    ("asked", "shape", "ends"),
    [
        (query("ReduceMax", GRID, {"value": [0]}, keepdims=0), [6], (2, 7)),
        (query("ReduceMin", GRID, uniform(1, 1, [1], dtype="int64")), [4, 1], (0, 6)),
        (query("Clip", GRID, None, {"value": 2.5}), [4, 6], (0, 2.5)),
        (query("Slice", GRID, {"value": [1]}, {"value": [2**63 - 1]}), [3, 6], (2, 7)),
        (query("Resize", GRID, None, {"value": [1, 1.5]}), [4, 9], (0, 7)),
        (query("Flatten", uniform(1, 2, []), start_dim=0), [1], (1, 2)),
        (query("ai.onnx.LeakyRelu", uniform(-4, 1), alpha=0.5), [3], (-2, 1)),
    ],
)
def test_constants_attributes_and_left_out_inputs_reach_the_operator(embedded, asked, shape, ends):
    [y] = abstract(embedded, asked)
    assert y["shape"] == shape
    assert_allclose((np.min(y["lo"]), np.max(y["hi"])), ends, atol=1e-5)


def test_an_operator_may_have_several_outputs(embedded):
    asked = {**query("Split", GRID, axis=1, num_outputs=2), "outputs": ["left", "right"]}
    got = {y["name"]: y["lo"] for y in abstract(embedded, asked)}
    assert got == {"left": [[0], [2]], "right": [[1], [3]]}


def test_an_empty_tensor_keeps_its_shape(embedded):
    [y] = abstract(embedded, query("Flatten", uniform(0, 1, [2, 0, 3]), start_dim=1))
    assert (y["shape"], y["splits"]) == ([2, 0], [[0], [0]])


def test_a_registered_operator_has_bounds(embedded):
    embedded.run("domain", "register", NN)
    operands = uniform(1, 2, [1, 2]), uniform(0, 1, [5, 2, 3]), uniform(-1, 1, [1, 3])
    [y] = abstract(embedded, query("NN.BILINEAR", *operands))
    assert y["shape"] == [1, 5]
    assert_allclose((y["lo"], y["hi"]), ([[-12]], [[12]]), rtol=1e-5)


def test_the_cost_follows_the_blocks_and_not_the_elements(cli):
    size = 10**9
    x = uniform([[0], [2]], [[1], [3]], [size, size], splits=[[0, 7], [0]], dtype="float64")
    [y] = abstract(cli, query("MatMul", x, x))
    assert (y["shape"], y["splits"]) == ([size, size], [[0, 7], [0]])
    assert_allclose(y["hi"], [[3 * size], [9 * size]], rtol=1e-5)
    [flat] = abstract(cli, query("Flatten", x, start_dim=0))
    assert flat["splits"] == [[0, 7 * size]]


def test_a_flatten_that_would_make_too_many_blocks_merges_them(embedded):
    x = uniform([[0, 2]], [[1, 3]], [10**12, 4], splits=[[0], [0, 1]])
    [y] = abstract(embedded, query("Flatten", x, start_dim=0))
    assert len(y["lo"]) <= 4096
    assert (min(y["lo"]), max(y["hi"])) == (0, 3)


@pytest.mark.parametrize("cap", [1, 5, 40])
def test_blocks_are_merged_soundly_past_the_cap(cli, cap):
    a, b = np.random.default_rng(cap).integers(-50, 50, (2, 12)).astype(float)
    asked = query("Add", {"value": a[:, None].tolist()}, {"value": b.tolist()})
    [y] = abstract(cli, asked, "--max-blocks", cap)
    assert np.size(y["lo"]) <= cap
    assert (per_element(y, "lo") <= a[:, None] + b).all()
    assert (per_element(y, "hi") >= a[:, None] + b).all()


def test_the_text_gives_each_blocks_place(embedded):
    x = uniform([[-1, 0.5]], [[1, "Infinity"]], [2, 6], splits=[[0], [0, 4]], may_be_nan=True)
    name = save_query(embedded, {**query("Identity", x), "outputs": ["y\x1b[2J"]})
    assert embedded.run("abstract", name)[0].splitlines() == [
        r"y\x1b[2J: float32 2x6, in 2 blocks",
        "  [0:2, 0:4]  -1 to 1, or NaN",
        "  [0:2, 4:6]  0.5 to Inf, or NaN",
    ]


def test_a_byte_order_mark_and_crlf_change_nothing(embedded):
    text = json.dumps(query("Neg", GRID), indent=1).replace("\n", "\r\n\r\n")
    (embedded.folder / "saved.json").write_bytes(text.encode("utf-8-sig"))
    assert embedded.json("abstract", "saved.json") == abstract(embedded, query("Neg", GRID))


def negated(**changes):
    return query("Neg", {**GRID, **changes})


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (negated(lo=[[0, 1], [9, 3]]), '"inputs[0]", block [1, 0]: lo is 9, which is more than hi'),
        (negated(splits=[[0, 1], [0, 0]]), "axis 1 must rise"),
        (negated(splits=[[1, 2], [0, 3]]), "axis 0 begin with 1"),
        (negated(splits=[[0, 4], [0, 3]]), "split 4 of axis 0 is past its end"),
        (negated(splits=[[0, 1]]), "inputs[0].splits must be"),
        (negated(splits=[[0, 1], []]), "inputs[0].splits must be"),
        (negated(hi=[[4, 5], [6]]), "inputs[0].hi[1] must be a list of 2, one for each block"),
        (negated(hi=7), "inputs[0].hi must be a list of 2"),
        (negated(lo=[[0, 1], [2, "NaN"]]), "inputs[0].lo[1][1] must be a number"),
        (negated(shape=[4, -6]), "axis 1 has the negative size -6"),
        (negated(shape=[4, 6.5]), "inputs[0].shape[1] must be a whole number"),
        (negated(shape=[2**40, 2**40]), '"inputs[0]"'),
        (negated(dtype="half"), "inputs[0].dtype"),
        (negated(dtype="complex64"), "complex"),
        (negated(dtype="int8", may_be_nan=True), "int8 has no NaN"),
        (negated(may_be_nan=1), "may_be_nan must be true or false"),
        (negated(low=0), 'it has "low"'),
        (query("Neg", uniform(-9, -2, dtype="uint8")), "uint8 has no value from -9 to -2"),
        (query("Neg", uniform(0, 1, [1] * 65)), "rank 64 at most"),
        (query("Neg", {"value": [[1, 2], [3]]}), "inputs[0].value[1] must be a list of 2"),
        (query("Neg", {"shape": [1], "lo": 0}), "inputs[0].hi is missing"),
        (query("Negate", GRID), "Negate"),
        (query("Nowhere.OP", GRID), "not registered"),
        (query("Neg", GRID, axis=[[1]]), "attrs.axis must be"),
        (query("Add", GRID, uniform(0, 1, [5])), "Add"),
        (query("Loop", None, None), "subgraphs"),
        (query("NonZero", GRID), "depends on elements"),
        (query("Flatten", GRID, start_dim=2), "start_dim is 2, but its input has rank 2"),
        (query("Flatten", GRID, start_dim=0, axis=1), "one attribute"),
        (query("Stretch", GRID, shape=[2, 2, 6]), "cuts only the last axis"),
        (query("Stretch", GRID), "'shape'"),
        (query("Reshape", GRID, shape=[5, 5]), "Reshape"),
        (query("Reshape", shape=[5, 5]), "one input"),
        (graph(), "no outputs"),
        (graph(step("Neg", "w", "y")), "'w'"),
        (graph(step("Neg", "x", "y"), outputs=["z"]), 'nothing defines the output "z"'),
        (graph(step("Neg", "x", "y"), outputs=["y", "y"]), "twice"),
        (graph(step("Neg", "a", "b"), step("Neg", "b", "a")), "cycle"),
        ({"inputs": [GRID], "nodes": []}, "inputs[0].name is missing"),
        ([], "the query must be an object"),
    ],
)
def test_a_wrong_query_is_refused_by_its_place(embedded, asked, words):
    assert words in embedded.refusal("abstract", save_query(embedded, asked))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        ('{"op":\n  Neg}', "line 2"),
        (json.dumps(query("Neg", uniform(0, np.inf))), 'the string "Infinity"'),
        ('{"op": "Neg", "inputs": [{"value": ' + "[" * 10**5 + "]" * 10**5 + "}]}", "rank 64"),
    ],
    ids=["empty", "bare word", "bare infinity", "deep"],
)
def test_a_wrong_file_is_refused_by_its_name(embedded, text, words):
    (embedded.folder / "bad.json").write_text(text)
    message = embedded.refusal("abstract", "bad.json")
    assert "bad.json" in message
    assert words in message


@pytest.mark.parametrize("cap", [0, 2**20 + 1])
def test_a_cap_out_of_range_is_refused(cli, cap):
    name = save_query(cli, negated())
    assert "--max-blocks" in cli.refusal("abstract", name, "--max-blocks", cap)
