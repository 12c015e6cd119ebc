"""What ONNX's node tests leave out of the newer operators: changing sizes, and bad indices."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_support import MODES, Refused, make_model, node, reference

RNG = np.random.default_rng(29)


def floats(*shape, low=-1, high=1):
    return RNG.uniform(low, high, shape).astype("f4")


def model_of(op, arrays, outputs=1, opset=29, **attributes):
    """Every size is open. None stands for an input that is left out."""
    names = ["" if it is None else f"x{i}" for i, it in enumerate(arrays)]
    inputs = {k: (it.dtype, [None] * it.ndim) for k, it in feed_of(arrays).items()}
    results = [f"y{i}" for i in range(outputs)]
    return make_model([node(op, names, results, **attributes)], inputs, results, opset=opset)


def feed_of(arrays):
    return {f"x{i}": np.asarray(it) for i, it in enumerate(arrays) if it is not None}


def regions(n):
    """Some reach outside the image."""
    corners = np.sort(floats(n, 2, 2, low=-6, high=25), axis=1).reshape(n, 4)
    return [floats(2, 3, n + 2, 9), corners, RNG.integers(0, 2, n)]


def boxes(n):
    return [floats(2, 9 * n, 4, low=0), floats(2, 3, 9 * n), [n], np.float32([0.3]), floats(1)]


def gated_delta(n):
    keys = [floats(2, n, 6) / 2 for _ in range(2)]
    return [*keys, floats(2, n, 8), floats(2, 2, 3, 4), floats(2, n, 2, high=0), floats(2, n, 2)]


def padded_attention(n):
    keys = [floats(2, 1, n + 3, 4) for _ in range(2)]
    return [floats(2, 2, n, 4), *keys, floats(n, n + 2), None, None, [n + 1, n]]


HEADS = {"q_num_heads": 2, "kv_num_heads": 2}
BINS = {"opset": 16, "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
# The operator, its inputs for a size, and the other arguments of model_of.
CASES = [
    ("AffineGrid", lambda n: [floats(n, 2, 3), [n, 1, n + 1, 3]], {"align_corners": 1}),
    ("Attention", padded_attention, {"is_causal": 1, "left_window_size": 2}),
    ("CausalConvWithState", lambda n: [floats(2, 3, n), floats(3, 1, 4)], {"outputs": 2}),
    ("CumProd", lambda n: [floats(2, n), np.array(1)], {"exclusive": 1, "reverse": 1}),
    ("Gemm", lambda n: [floats(2, 5, n), floats(3, 5), floats(3)], {"transA": 1, "transB": 1}),
    ("GroupedMatMul", lambda n: [floats(n, 4), floats(3, 4, 5), RNG.integers(0, 3, (n, 2))], {}),
    ("LinearAttention", gated_delta, {"outputs": 2, **HEADS}),
    ("LinearAttention", gated_delta, {"outputs": 3, **HEADS}),
    ("LogCumSumExp", lambda n: [floats(n, 3) * 200], {}),
    ("NonMaxSuppression", boxes, {"opset": 11}),
    ("NonMaxSuppression", boxes, {"opset": 11, "center_point_box": 1}),
    ("RoiAlign", regions, BINS),
    ("RoiAlign", regions, {**BINS, "mode": "max"}),
    ("RoiAlign", regions, {**BINS, "opset": 10, "sampling_ratio": 2}),
    (
        "ScatterND",
        lambda n: [floats(3, 2), RNG.integers(0, 3, (n, 1)), floats(n, 2)],
        {"reduction": "mean"},
    ),
    ("TensorScatter", lambda n: [floats(2, n + 2, 3), floats(2, n, 3), [2, 1]], {}),
    (
        "TensorScatter",
        lambda n: [floats(2, n + 2, 3), floats(2, n, 3), [9, 3]],
        {"mode": "circular"},
    ),
]


@pytest.mark.parametrize(("op", "draw", "settings"), CASES, ids=[case[0] for case in CASES])
def test_one_model_serves_several_sizes(runner, op, draw, settings):
    model = model_of(op, draw(2), **settings)
    loaded = runner.load(model)
    for n in (5, 7, 1, 3):
        feed = feed_of(draw(n))
        if "opset" in settings:
            wanted = reference(model, feed).values()
        else:
            wanted = ReferenceEvaluator(model).run(None, feed)
        for mode in MODES:
            for got, want in zip(runner.outputs(loaded, feed, mode).values(), wanted, strict=True):
                np.testing.assert_allclose(got, want, 1e-4, 1e-5, strict=True)
    runner.unload(loaded)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("index", [-1, 2])
@pytest.mark.parametrize(
    ("op", "draw"),
    [
        ("GroupedMatMul", lambda i: [floats(1, 4), floats(2, 4, 3), [[i]]]),
        ("RoiAlign", lambda i: [floats(2, 1, 4, 4), floats(1, 4), [i]]),
        ("TensorScatter", lambda i: [floats(1, 3, 2), floats(1, 2, 2), [i]]),
    ],
)
def test_an_index_out_of_range_is_refused(runner, op, draw, index, mode):
    with pytest.raises(Refused, match=op):
        runner.run(model_of(op, draw(index)), feed_of(draw(index)), mode)


@pytest.mark.parametrize("mode", MODES)
def test_a_huge_region_costs_no_more_than_its_image(runner, mode):
    arrays = [np.ones([1, 1, 4, 4], "f4"), np.float32([[-1e9, -1e9, 1e9, 1e9]]), [0]]
    got = runner.run(model_of("RoiAlign", arrays), feed_of(arrays), mode, timeout=60)["y0"]
    assert 0 <= got.item() < 1e-12
