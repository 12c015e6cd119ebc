"""Bounds that come from kernels' bodies: users' operators, and the built-in opaque ones."""

import numpy as np
import pytest
from ranges_support import bounds, ranges

from cli_support import Cli
from domain_support import BOUNDED, NN
from onnx_support import make_model, node

SMALL, LARGE = (2, 8), (4096, 1024)
SHAPES = pytest.mark.parametrize("shape", [SMALL, LARGE])
NO_SEARCH = "--search-seconds=0"


@pytest.fixture(scope="module")
def cli(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounded")
    cli = Cli(bin_dir / "einloom", folder, "--store", folder / "s.db")
    for description in (NN, BOUNDED):
        cli.run("domain", "register", description)
    return cli


def model_of(op, domain="test.bounded", weights=None, **shapes):
    weights = weights or {}
    inputs = {name: ("float32", list(shape)) for name, shape in shapes.items()}
    call = node(op, [*shapes, *weights], "y", domain=domain)
    return make_model([call], inputs, ["y"], weights, domains=[domain])


def assert_proved(result, lo, hi):
    assert result["verdict"] == "safe", result["findings"]
    low, high = bounds(result, "y")
    assert lo <= low <= high <= hi


def draw(shape, lo, hi):
    """Rows of ends, of tiny numbers and of anything between."""
    rng = np.random.default_rng(8)
    x = rng.uniform(lo, hi, shape)
    x[::2] = rng.choice([lo, hi, 0, 1e-45, -1e-45], x[::2].shape)
    x[0], x[1], x[2] = lo, hi, 0
    return x.astype("f4")


@SHAPES
def test_the_example_rms_norm_is_safe(cli, shape):
    model = model_of("RMS_NORM", "NN", x=shape, gain=shape[1:])
    assert_proved(ranges(cli, model, {"x": (-10, 10), "gain": (-2, 2)}), -20_001, 20_001)


@pytest.mark.parametrize("side", [5, 500])
def test_the_example_convolution_is_bounded_by_its_taps(cli, side):
    weights = {"w": np.full((4, 3, 3, 3), 0.5, "f4"), "b": np.ones(4, "f4")}
    call = node(
        "CONV", ["x", "w", "b"], "y", domain="NN", kernel_shape=[4, 3, 3, 3], padding=[1, 1]
    )
    inputs = {"x": ("float32", [1, 3, side, side])}
    result = ranges(cli, make_model([call], inputs, ["y"], weights, domains=["NN"]), {"x": (0, 2)})
    assert bounds(result, "y") == pytest.approx((1, 28), rel=1e-4)


# The limits are for inputs within 1000 of 0, in the large shape.
SAFE = {
    "SOFTMAX": (0, 1),
    "LOG_SOFTMAX": (-2008, 0),
    "LAYER_NORM": (-7e5, 7e5),
    "GUARDED_LOG": (-104, 32),
    "COLUMN_NORMS": (0, 64_100),
    "SUM_UNTIL_NEGATIVE": (0, 1013),
    "SMOOTH": (-4000, 4000),
    "LIFT": (1, 1001),
    "LIFT_ALL_BUT_ONE": (0, 1001),
}


@pytest.mark.parametrize("op", SAFE)
def test_proves_safe_idioms_at_any_size_and_holds_their_results(cli, op):
    limits = {"x": (-1000, 1000)}
    assert_proved(ranges(cli, model_of(op, x=LARGE), limits, NO_SEARCH), *SAFE[op])
    for shape in [(4, 3), (12, 400)]:
        result = ranges(cli, model_of(op, x=shape), limits, NO_SEARCH)
        files = cli.save(x=draw(shape, -1000, 1000))
        cli.run("call", f"test.bounded.{op}", *files, "--mode=compute", "-o", "y.npy")
        y = cli.load("y.npy")
        lo, hi = bounds(result, "y")
        assert result["verdict"] == "safe" and lo <= y.min() and y.max() <= hi


@pytest.mark.parametrize("op", ["NAIVE_SOFTMAX", "CARELESS_LOG"])
def test_finds_a_fault_within_a_body(cli, op):
    result = ranges(cli, model_of(op, x=SMALL), {"x": (-1000, 1000)})
    assert result["verdict"] == "defect"
    large = ranges(cli, model_of(op, x=LARGE), {"x": (-1000, 1000)}, NO_SEARCH)
    assert large["verdict"] != "safe"


def test_an_operator_with_no_body_is_never_safe(cli):
    result = ranges(cli, model_of("BODILESS", x=SMALL), {"x": (1, 2)})
    assert result["verdict"] == "unknown" and result["tensors"]["y"]["may_be_nan"]


@SHAPES
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_a_cumulative_sum_is_bounded_by_its_axis(cli, shape, axis, reverse):
    call = node("CumSum", ["x", "axis"], "y", reverse=reverse)
    model = make_model([call], {"x": ("float32", shape)}, ["y"], {"axis": np.array(axis)})
    result = ranges(cli, model, {"x": (1, 2)})
    assert bounds(result, "y") == pytest.approx((1, 2 * shape[axis]), rel=1e-3)


@SHAPES
def test_top_k_gives_positions_on_its_axis(cli, shape):
    call = node("TopK", ["x", "k"], ["y", "places"])
    model = make_model([call], {"x": ("float32", shape)}, ["y", "places"], {"k": np.array([3])})
    result = ranges(cli, model, {"x": (1, 2)})
    assert (bounds(result, "y"), bounds(result, "places")) == ((1, 2), (0, shape[1] - 1))


@SHAPES
@pytest.mark.parametrize("reduction", ["none", "max", "add"])
def test_a_scatter_is_bounded_by_its_updates(cli, shape, reduction):
    call = node("ScatterND", ["x", "rows", "new"], "y", reduction=reduction)
    inputs = {"x": ("float32", shape), "rows": ("int64", [100, 1])}
    model = make_model([call], {**inputs, "new": ("float32", [100, shape[1]])}, ["y"])
    result = ranges(cli, model, {"x": (0, 1), "rows": (0, shape[0] - 1), "new": (2, 3)})
    assert bounds(result, "y") == pytest.approx((0, 301 if reduction == "add" else 3), rel=1e-3)
