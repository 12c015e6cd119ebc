"""The count, the error and the tables of `./dev bench --only halves`."""

import math

import numpy as np
import onnx
import onnx.parser
import pytest

from benchmark import halves
from benchmark.ours import Einloom
from benchmark.trained_models import TrainedModel


def test_each_kind_of_product_counts_by_its_shapes_and_its_type(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
        g (float[N,4,6] x, float[2,2,3] w, float16[4,5] m, float[N,7] b) => (float[10,7] y) {
            c = Conv<group=2>(x, w)
            h = Cast<to=10>(c)
            p = MatMul(h, m)
            f = Cast<to=1>(p)
            a = Flatten(f)
            y = Gemm<transA=1>(a, b)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    shapes = {"x": (3, 4, 6), "w": (2, 2, 3), "m": (4, 5), "b": (3, 7)}
    feed = {name: np.ones(shape, "e" if name == "m" else "f") for name, shape in shapes.items()}
    conv, matmul, gemm = 3 * 2 * 4 * 6, 3 * 2 * 5 * 4, 10 * 7 * 3
    share = halves.converted_share(tmp_path / "m.onnx", feed)
    assert share == pytest.approx(matmul / (conv + matmul + gemm))


@pytest.mark.parametrize(
    ("got", "error"), [([1.5, -4], 0.125), ([np.nan, -4], math.inf), ([[1, -4]], math.inf)]
)
def test_an_error_is_a_share_of_the_greatest_magnitude(got, error):
    assert halves.relative_error(np.float32(got), np.float32([1, -4])) == error


def test_the_judge_sees_the_angle_that_the_peer_rounds(bin_dir, tmp_path):
    text = """<ir_version: 9, opset_import: ["": 17]> g (float[N,8] x, float[8,8] w, float[8] a)
        => (float[N,8] y) { p = MatMul(x, w) c = Cos(a) y = Mul(p, c) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    limits, rng = {"x": (0, 1), "w": (0, 1), "a": (0, 8000)}, np.random.default_rng(0)
    shapes = {"x": (2, 8), "w": (8, 8), "a": 8}
    feeds = [{k: rng.uniform(*limits[k], shapes[k]).astype("f") for k in shapes} for _ in range(4)]
    model = TrainedModel(tmp_path / "m.onnx", limits, {"N": 2}, feeds)
    program, written = Einloom(bin_dir / "einloom", 1, tmp_path), tmp_path / "half.onnx"
    halves.convert(program, model, written)
    ours = halves.judge(program, model, written)
    halves.convert_by_peer(model, written)
    theirs = halves.judge(program, model, written)
    assert 0 < ours.error < 0.01 < theirs.error
    assert ours.converted_share == theirs.converted_share == 1


def test_the_table_names_the_node_that_prevents_a_proof():
    finding = {"node": "n", "op_type": "Conv", "status": "too_loose", "reach": "may_reach"}
    answer = {"verdict": "unknown", "findings": [finding], "keep_float32": [{}]}
    answer |= {"mixed": {"verdict": "safe", "findings": []}, "accuracy": {"nodes": [{}] * 9}}
    ours, theirs = halves.Judgement(0.0042, 0.9999), halves.Judgement(math.inf, 1)
    found = [halves.Conversion("a", answer, 2, ours, theirs), halves.Conversion("b")]
    text = halves.markdown(found, {"onnxruntime": "1"}, 2)
    assert "| a | 0.42% | 99.9% | 1 of 9 | 2 s | NaN or Inf | 100% |" in text
    assert "| b | failed |" in text
    assert "| a | unknown: Conv too loose, at `n` | safe |" in text
