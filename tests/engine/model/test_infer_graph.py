"""Inference of whole graphs, against the tensors of ONNX's node tests and on small models."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from node_test_data import node_tests

ROOT = Path(__file__).resolve().parents[3]
TOOL = Path(os.environ.get("EINLOOM_BUILD_DIR", ROOT / "build")).resolve() / "tests/bin/infer_tool"
HEADER = '<ir_version: 10, opset_import: ["": 18, "nn": 1, "other": 1]>\n'


def infer(folder, models, *words):
    paths = [folder / f"{i}.onnx" for i in range(len(models))]
    for path, model in zip(paths, models, strict=True):
        path.write_bytes(model.SerializeToString())
    done = subprocess.run([TOOL, *words, *paths], capture_output=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def facts_of(folder, text, *words):
    return infer(folder, [onnx.parser.parse_model(HEADER + text)], *words)[0]


def dims_of(facts):
    return {name: tensor["dims"] for name, tensor in facts["tensors"].items()}


def untyped_cases():
    """Those on tensors: the model with no types on its outputs, its inputs and its outputs."""
    for name, model, given, wanted in node_tests():
        if wanted is None:
            continue
        model.graph.name = name
        for output in model.graph.output:
            output.ClearField("type")
        inputs = [*map(numpy_helper.from_array, given.values())]
        outputs = {key: numpy_helper.from_array(it) for key, it in wanted.items()}
        yield model, inputs, outputs


@pytest.mark.parametrize("known", ["values", "shapes", "some sizes"])
def test_what_is_inferred_is_true_of_the_node_tests(tmp_path, known):
    rng = random.Random(6)
    cases = list(untyped_cases())
    for model, inputs, _ in cases:
        for info, tensor in zip(model.graph.input, inputs, strict=True):
            tensor.name = info.name
            if known == "values":
                model.graph.initializer.append(tensor)
            for dim in info.type.tensor_type.shape.dim:
                if known == "some sizes" and dim.dim_value > 0 and rng.random() < 0.5:
                    dim.dim_param = rng.choice(["", str(dim.dim_value)])
    complete = folded = 0
    for (model, _, outputs), facts in zip(
        cases, infer(tmp_path, [c[0] for c in cases]), strict=True
    ):
        test = model.graph.name
        found = [facts["tensors"][name] for name in outputs]
        for ours, real in zip(found, outputs.values(), strict=True):
            assert ours["type"] in (0, real.data_type), test
            if ours["dims"] is not None:
                pairs = zip(ours["dims"], real.dims, strict=True)
                assert all(dim is None or int(dim) == size for dim, size in pairs), test
            if ours["value"] is not None:
                wanted = numpy_helper.to_array(real).ravel()
                value = np.frombuffer(bytes.fromhex(ours["value"]), wanted.dtype)
                atol = 2e-3 if wanted.dtype == np.float16 else 1e-5
                np.testing.assert_allclose(value, wanted, rtol=2e-3, atol=atol, err_msg=test)
        complete += all(each["dims"] is not None and None not in each["dims"] for each in found)
        folded += all(each["value"] is not None for each in found)
    assert complete >= {"values": 800, "shapes": 700, "some sizes": 350}[known]
    assert known != "values" or folded >= 700


def test_sizes_are_followed_from_shape_to_reshape(tmp_path):
    text = """g (float[B, T, 64] x, float[?, 6] u) => (y)
        <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] two = {2},
         int64[1] rest = {-1}, int64[2] heads = {-1, 16}, int64[2] flat = {-1, 64}> {
      shape = Shape (x)
      lead = Slice (shape, first, two)
      target = Concat <axis = 0> (lead, heads)
      split = Reshape (x, target)
      rows = Reshape (split, flat)
      back = Concat <axis = 0> (lead, rest)
      y = Reshape (rows, back)
      length = Gather (shape, one)
      narrow = Cast <to = 6> (length)
      wide = Cast <to = 7> (narrow)
      positions = Range (zero, wide, one)
      last = Gather (shape, two)
      half = Div (last, two)
      zeros = ConstantOfShape (lead)
      open = Equal (back, rest)
      kept = Where (open, one, back)
      mask = Expand (positions, kept)
      count = Size (u)
      listed = Unsqueeze (count, first)
      line = Reshape (u, listed)
      own = Shape <end = 1> (u)
      again = Concat <axis = 0> (own, rest)
      same = Reshape (line, again)
    }"""
    facts = facts_of(tmp_path, text)
    assert (
        dims_of(facts).items()
        >= {
            "split": ["B", "T", 4, 16],
            "rows": [None, 64],
            "y": ["B", "T", 64],
            "positions": ["T"],
            "zeros": ["B", "T"],
            "mask": ["B", "T", "T"],
            "same": [None, 6],
        }.items()
    )
    assert facts["tensors"]["target"]["sizes"] == ["B", "T", -1, 16]
    assert facts["tensors"]["half"]["value"] == np.int64(32).tobytes().hex()
    assert dims_of(facts_of(tmp_path, text, "B=2", "T=5"))["rows"] == [10, 64]


def test_if_gives_the_chosen_branch_or_what_both_share(tmp_path):
    branches = """<then_branch = a () => (p) { p = Concat <axis = 1> (x, x) },
                   else_branch = b () => (q) { q = Relu (x) }>"""
    facts = facts_of(
        tmp_path,
        f"""g (float[N, 3] x, bool c) => (y) <int64[1] three = {{3}}> {{
          y = If (c) {branches}
          width = Shape <start = 1> (x)
          yes = Equal (width, three)
          z = If (yes) {branches}
        }}""",
    )
    assert (dims_of(facts)["y"], dims_of(facts)["z"]) == (["N", None], ["N", 6])
    assert [dims_of(each) for each in facts["subgraphs"][:2]] == [{"q": ["N", 3]}, {"p": ["N", 6]}]


@pytest.mark.parametrize(("go_on", "rounds"), [("Identity (c)", "N"), ("Less (i, n)", None)])
def test_a_loop_keeps_the_sizes_that_no_round_changes(tmp_path, go_on, rounds):
    facts = facts_of(
        tmp_path,
        f"""g (float[N, 3] x) => (grown) <int64 zero = {{0}}> {{
          shape = Shape (x)
          n = Gather (shape, zero)
          grown, late, kept, stacked = Loop (n, "", x, x, x) <body =
            b (int64 i, bool c, float[N, 3] u, v, w) => (d, u2, v2, w2, each) {{
              d = {go_on}
              u2 = Concat <axis = 1> (u, x)
              v2 = Identity (u)
              w2 = Add (w, x)
              each = Transpose (w)
            }}>
        }}""",
    )
    wanted = {"grown": ["N", None], "late": ["N", None], "kept": ["N", 3]}
    assert dims_of(facts).items() >= (wanted | {"stacked": [rounds, 3, "N"]}).items()


def test_nested_loops_do_not_take_exponential_time(tmp_path):
    def info(name):
        return helper.make_empty_tensor_value_info(name)

    model = onnx.parser.parse_model(HEADER + "g (float[2] x) => (y) { y = Abs (x) }")
    nodes = []
    for depth in range(25):
        c, v, w, y = (f"{name}{depth}" for name in "cvwy")
        nodes = [*nodes, helper.make_node("Concat", [v, v], [w], axis=0)]
        body = helper.make_graph(nodes, "b", [*map(info, [f"i{depth}", c, v])], [info(c), info(w)])
        nodes = [helper.make_node("Loop", ["", "", "x"], [y], body=body)]
    model.graph.node.extend(nodes)
    assert infer(tmp_path, [model])[0]["tensors"]["y24"]["type"] == TensorProto.FLOAT


def test_unknown_and_faulty_nodes_give_what_is_declared(tmp_path):
    facts = facts_of(
        tmp_path,
        """g (float[N, 3] x, float[4, 5] w) => (float[9] y) <float[N, 4] a, float[7] stale> {
          a, b = other.Mystery <inner = h (float[2] i) => (j) { j = Neg (i) }> (x)
          stale = Einsum <equation = "...j,jk"> (a, w)
          c = Einsum <equation = "ij,jk->ki"> (b, w)
          y = MatMul (x, w)
        }""",
    )
    wanted = {"a": ["N", 4], "b": None, "stale": ["N", 5], "c": [5, None], "y": [9]}
    assert dims_of(facts).items() >= wanted.items()
    assert dims_of(facts["subgraphs"][0])["j"] == [2]
    assert facts["faults"].startswith("the MatMul node that writes 'y': ")


def test_a_registered_domain_has_its_own_rules(tmp_path):
    spec = subprocess.run(
        [sys.executable, "-m", "air", "domains/nn.py"],
        cwd=ROOT / "od",
        capture_output=True,
        check=True,
    )
    (tmp_path / "nn.json").write_bytes(spec.stdout)
    text = "g (float[N, 3] x) => (z) { y = nn.RELU (x)  z = Transpose (y) }"
    assert dims_of(facts_of(tmp_path, text))["z"] is None
    assert dims_of(facts_of(tmp_path, text, tmp_path / "nn.json"))["z"] == [3, "N"]
