"""Defects that the search finds only by the weights, by gradients, or by going on."""

import numpy as np
import onnx
import onnx.parser
import pytest
from ranges_support import ranges
from test_verdicts import replay, summary

F = np.float32
# Far more than any case needs, so that a busy machine doesn't matter. A search ends with its last
# suspect.
PATIENT = "--search-seconds=100"


def parse(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {text}')
    for name, value in weights.items():
        value = F(value) if isinstance(value, float) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def normal(seed, *shape, scale=1.0):
    return np.random.default_rng(seed).standard_normal(shape, F) * F(scale)


def unit_rows(seed, *shape):
    rows = normal(seed, *shape)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


# In each model the node "bad" fails, and noise comes nowhere near that.
DEFECTS = {
    "softmax of one layer": (
        """(float[1,3072] x) => (float[1,100] bad)
        { l = Gemm<transB=1>(x, w) p = Softmax(l) bad = Log(p) }""",
        {"w": normal(0, 100, 3072, scale=0.062)},
        (0, 1),
    ),
    "softmax of three layers": (
        """(float[2,784] x) => (float[2,10] bad)
        { a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Relu(c) l = MatMul(d, w)
          p = Softmax(l) bad = Log(p) }""",
        {
            "u": normal(1, 784, 128, scale=0.08),
            "v": normal(2, 128, 64, scale=0.2),
            "w": normal(3, 64, 10, scale=0.3),
        },
        (0, 1),
    ),
    "convolutions of an image": (
        """(float[1,3,224,224] x) => (float[1,4] bad)
        { a = Conv<strides=[4,4], pads=[2,2,2,2]>(x, u) b = Relu(a)
          c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
          d = Conv<strides=[2,2], group=2>(c, v) e = Tanh(d) f = Flatten(e) l = MatMul(f, w)
          p = Softmax(l) bad = Log(p) }""",
        {
            "u": normal(4, 8, 3, 5, 5, scale=0.1),
            "v": normal(5, 8, 4, 3, 3, scale=0.15),
            "w": normal(6, 8 * 13 * 13, 4, scale=0.15),
        },
        (0, 1),
    ),
    "a sigmoid behind a norm": (
        """(float[1,800] x) => (float[1,1] bad)
        { h = MatMul(x, u) n = LayerNormalization(h, g) z = MatMul(n, w) s = Sigmoid(z)
          c = Sub(one, s) bad = Log(c) }""",
        {
            "u": normal(7, 800, 256, scale=0.05),
            "g": np.ones(256, F),
            "w": unit_rows(8, 1, 256).T * F(1.3),
            "one": 1.0,
        },
        (-1, 1),
    ),
    "attention": (
        """(float[16,64] x) => (float[16,16] bad)
        { q = MatMul(x, u) k = MatMul(x, v) s = Einsum<equation="id,jd->ij">(q, k)
          bad = Exp(s) }""",
        {"u": normal(9, 64, 32, scale=0.16), "v": normal(10, 64, 32, scale=0.16)},
        (-1, 1),
    ),
    "gathered and joined": (
        """(float[1,9000] x) => (float[1,1] bad)
        { a = Gather<axis=1>(x, order) n = Neg(x) b = Slice(n, from, to, axis, step)
          c = Concat<axis=1>(a, b) m = Mul(c, w) z = ReduceSum(m) bad = Exp(z) }""",
        {
            "order": np.random.default_rng(11).integers(-9000, 9000, 7500),
            **{k: [v] for k, v in {"from": 8999, "to": 0, "axis": 1, "step": -2}.items()},
            "w": normal(12, 12000, scale=0.013),
        },
        (-1, 1),
    ),
    "bytes of an image": (
        """(uint8[1,20000] x) => (float[1,1] bad)
        { f = Cast<to=1>(x) h = MatMul(f, u) r = Relu(h) z = MatMul(r, w) bad = Exp(z) }""",
        {"u": normal(13, 20000, 32, scale=5e-5), "w": normal(14, 32, 1, scale=0.45)},
        (0, 255),
    ),
    "a small ball": (
        """(float[900] x) => (float[1] bad)
        { d = Sub(x, c) s = Mul(d, d) r = ReduceSum(s) m = Sub(r, e) bad = Sqrt(m) }""",
        {"c": normal(15, 900), "e": 1e-3},
        (-5, 5),
    ),
    "behind a branch": (
        """(float[1,900] x) => (float[1,1] bad)
        { top = ReduceMax<keepdims=0>(x) up = Greater(top, low)
          h = If(up) <then_branch = a () => (float[1,1] p) { p = MatMul(x, w) },
                      else_branch = b () => (float[1,1] q) { q = ReduceMin(x) }>
          bad = Exp(h) }""",
        {"w": normal(16, 900, 1, scale=0.14), "low": -0.5},
        (-1, 1),
    ),
}


@pytest.mark.parametrize("case", DEFECTS)
def test_a_steered_witness_breaks_onnx_runtime(embedded, case):
    text, weights, limits = DEFECTS[case]
    model = parse(text, **weights)
    result = ranges(embedded, model, {"x": limits}, "--witness=witness.npz", PATIENT)
    assert summary(result) == [("bad", "defect")]
    assert not np.isfinite(replay(embedded, model, {"x": limits}, "bad")).all()


def test_a_steered_search_repeats_itself(embedded):
    text, weights, limits = DEFECTS["softmax of three layers"]
    for name in ("a.npz", "b.npz"):
        ranges(embedded, parse(text, **weights), {"x": limits}, "--witness", name, PATIENT)
    assert np.array_equal(embedded.load("a.npz")["x"], embedded.load("b.npz")["x"])


def test_a_cosine_rounds_above_1_at_a_row_of_the_weights(embedded):
    text = """(float[4,512] x) => (float[4,30] bad)
        { n = ReduceL2<axes=[1]>(x) m = Max(n, floor) u = Div(x, m)
          c = Gemm<transB=1>(u, w) bad = Acos(c) }"""
    model = parse(text, w=unit_rows(17, 30, 512), floor=1e-6)
    result = ranges(embedded, model, {"x": (-3, 3)}, PATIENT)
    assert summary(result) == [("bad", "defect")]


def test_deep_products_overflow_in_float16(embedded):
    layers = " ".join(f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = Relu(m{i})" for i in range(6))
    weights = {f"w{i}": normal(20 + i, 6000 if i == 0 else 96, 96, scale=0.3) for i in range(6)}
    model = parse(f"(float[1,6000] h0) => (float[1,96] h6) {{ {layers} }}", **weights)
    noise = np.sign(normal(19, 500, 6000))
    for matrix in weights.values():
        noise = np.maximum(noise @ matrix, 0)
    assert noise.max() < 65504 / 4
    result = ranges(embedded, model, {"h0": (-1, 1)}, "--as=float16", "--search-seconds=3")
    assert ("m5", "defect") in summary(result)


def test_a_search_ends_once_it_has_tried_every_input(embedded):
    text = """(int32[2] x) => (float[2] y)
        { f = Cast<to=1>(x) c = Cos(f) s = Sin(f) t = Add(c, s) u = Add(t, k) y = Log(u) }"""
    # The command would be stopped long before this time is over.
    result = ranges(embedded, parse(text, k=1.5), {"x": (-9, 9)}, "--search-seconds=1e6")
    assert summary(result) == [("y", "suspect")]


def test_one_input_of_thousands_is_found(embedded):
    table = np.ones((120, 120), F)
    table[83, 41] = 0
    text = "(int64[1,2] x) => (float[1] bad) { v = GatherND(table, x) bad = Log(v) }"
    result = ranges(embedded, parse(text, table=table), {"x": (0, 119)}, PATIENT)
    assert summary(result) == [("bad", "defect")]
