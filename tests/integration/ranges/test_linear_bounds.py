"""Linear bounds prove what intervals can't, and no run of einloom or ONNX Runtime leaves them."""

import os

import numpy as np
import pytest
import soundness
from boxes import Box, draw_feeds, spread
from onnxruntime.capi import onnxruntime_pybind11_state as peer
from random_networks import Network, adversaries, draw_network

from onnx_support import make_model, node

F, H = np.float32, np.float16
SEEDS = int(os.environ.get("EINLOOM_NETWORK_SEEDS", "25"))


def whole(net, lo, hi):
    return {"x": Box(net.shapes["x"], [], np.array(lo, net.dtype), np.array(hi, net.dtype))}


def element_bounds(runner, model, boxes, max_blocks=0):
    """A query has no initializers, so the weights become nodes."""
    weights = [node("Constant", [], it.name, value=it) for it in model.graph.initializer]
    outputs = [it.name for it in model.graph.output]
    inlined = make_model([*weights, *model.graph.node], {}, outputs)
    return soundness.query(runner, inlined, boxes, max_blocks)


def with_suspect(net, y):
    """Linear bounds are only made on the way to a suspect, and this one can't be cleared."""
    net.add("Sqrt", net.add("Sub", net.add("Tanh", y), net.constant(2)))
    return net.model(y, net.nodes[-1].output[0])


def draw_inputs(rng, net):
    """From single points, which leave room for rounding alone, to boxes that bend everything."""
    shape = net.shapes["x"]
    splits = [[*range(size)] if rng.integers(3) == 0 else [0] for size in shape]
    centres = rng.normal(size=int(np.prod([len(it) for it in splits])))
    radius = rng.choice([0, 1e-3, 0.1, 0.1, 1, 3])
    scale = rng.choice([1, 1, 1, 30, np.finfo(net.dtype).tiny])
    ends = ((scale * (centres + it)).astype(net.dtype) for it in (-radius, radius))
    return Box(shape, splits, *ends)


@pytest.mark.parametrize("dtype", [F, H, np.float64])
def test_no_run_of_a_random_network_leaves_its_bounds(runner, dtype):
    narrowed = attacked = 0
    for seed in range(SEEDS):
        rng = np.random.default_rng([seed, np.dtype(dtype).itemsize])
        net, y = draw_network(rng, dtype)
        alone, every = net.model(y), net.model(*(it.output[0] for it in net.nodes))
        box, cap = draw_inputs(rng, net), int(rng.choice([0, 0, 0, 24]))
        before = element_bounds(runner, alone, {"x": box}, cap)[y]
        suspect = with_suspect(net, y)
        suspect.graph.output.extend(it for it in every.graph.output if it.name != y)
        bounds = element_bounds(runner, suspect, {"x": box}, cap)
        assert (bounds[y].lo >= before.lo).all() and (bounds[y].hi <= before.hi).all(), seed
        narrowed += (bounds[y].hi - bounds[y].lo).sum() < 0.9 * (before.hi - before.lo).sum()

        feeds = list(draw_feeds(rng, {"x": box}))
        lo, hi = (spread(it, box.splits, box.shape) for it in (box.lo, box.hi))
        try:
            feeds += adversaries(rng, alone, lo, hi, 6)
            attacked += 1
        except peer.NotImplemented:
            assert dtype == np.float64
        # Both runtimes fuse more where few tensors are outputs.
        done = soundness.runs(runner, every, feeds)
        done += soundness.peer_runs(alone, feeds) + soundness.peer_runs(every, feeds)
        if seed % 5 == 0:
            done += soundness.runs(runner, alone, feeds, "compile")
        assert soundness.escape(bounds, done) is None, seed
    assert narrowed > SEEDS / 3
    assert attacked > SEEDS / 3


def test_the_bounds_of_two_padded_convolutions_are_reached_at_each_position(runner):
    rng = np.random.default_rng(0)
    net = Network(rng, F, (1, 2, 9, 8))
    y = net.conv(net.conv("x", 3, plain=True), 2, plain=True)
    alone, boxes = net.model(y), {"x": Box((1, 2, 9, 8), [[0]] * 4, F([1]), F([2]))}
    bounds = element_bounds(runner, with_suspect(net, y), boxes)[y]
    steps = [np.zeros(144, F), *np.eye(144, dtype=F)]
    feeds = [{"x": 1 + it.reshape(1, 2, 9, 8)} for it in steps]
    start, *moved = (it[y] for _, it in soundness.default_runs(alone, feeds))
    slopes = np.array(moved) - start
    np.testing.assert_allclose(bounds.lo, start + np.minimum(slopes, 0).sum(0), atol=2e-3)
    np.testing.assert_allclose(bounds.hi, start + np.maximum(slopes, 0).sum(0), atol=2e-3)


@pytest.mark.parametrize("dtype", [F, H])
@pytest.mark.parametrize("op_type", ["Log", "Sqrt", "Reciprocal"])
@pytest.mark.parametrize(("margin", "safe"), [(1.3, True), (0.99, False)])
def test_products_that_cancel_stay_in_a_domain(runner, dtype, op_type, margin, safe):
    rng = np.random.default_rng(1)
    net = Network(rng, dtype, (5, 32))
    first = rng.normal(size=(32, 16)).astype(dtype)
    second = (first + rng.normal(0, 0.05, first.shape)).astype(dtype)
    a, b = (net.add("MatMul", "x", net.constant(it)) for it in (first, second))
    reach = np.abs(first.astype(float) - second).sum(0)
    y = net.add(op_type, net.add("Add", net.add("Sub", a, b), net.constant(margin * reach)))
    assert soundness.is_safe(soundness.analyse(runner, net.model(y), whole(net, -1, 1))) == safe


def deep_perceptron(activation):
    net, y = Network(np.random.default_rng(2), H, (4, 64)), "x"
    for _ in range(8):
        y = net.add("MatMul", y, net.normal(64, 64, scale=0.16))
        y = activation(net, net.add("Add", y, net.normal(64, scale=0.1)))
    return net, y, 1


def small_cnn():
    net, y = Network(np.random.default_rng(3), H, (1, 3, 16, 16)), "x"
    for layer, depth in enumerate([3, 8, 8, 8, 8]):
        y = net.add("Conv", y, net.normal(8, depth, 3, 3, scale=0.2), pads=[1] * 4)
        y = net.add("Relu", y)
        if layer == 0:
            y = net.add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])
    return net, net.add("MatMul", net.add("Flatten", y), net.normal(512, 10, scale=0.06)), 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: deep_perceptron(lambda net, x: net.add("Relu", x)),
        lambda: deep_perceptron(lambda net, x: net.add("LeakyRelu", x, alpha=0.2)),
        lambda: deep_perceptron(lambda net, x: net.add("Gelu", x)),
        lambda: deep_perceptron(lambda net, x: net.add("Mul", x, net.add("Sigmoid", x))),
        small_cnn,
    ],
    ids=["relu", "leaky", "gelu", "silu", "cnn"],
)
def test_a_network_whose_intervals_overflow_float16_is_proved_safe(runner, make):
    net, y, reach = make()
    assert soundness.is_safe(soundness.analyse(runner, net.model(y), whole(net, -reach, reach)))
    # In float32 there is no suspect, so these are the intervals.
    net.dtype, net.weights = F, {name: F(it) for name, it in net.weights.items()}
    report = soundness.analyse(runner, net.model(y), whole(net, -reach, reach))
    assert soundness.hulls(report)[y].hi > 65504


def test_the_errors_of_weights_that_onnx_runtime_folds_do_not_cancel(runner):
    """Two channels are equal but for a scale, which rounds each weight in its own way."""
    rng = np.random.default_rng(4)
    net = Network(rng, H, (1, 256, 1, 1))
    weights, scales = H(rng.uniform(1, 2, 128)), H([1, 1.3])
    weights = np.concatenate([weights, H(weights + 2**-10)])
    y = net.add("Conv", "x", net.constant(np.tile(weights, (2, 1)).reshape(2, 256, 1, 1)))
    y = net.add("Mul", y, net.constant(scales.reshape(2, 1, 1)))
    y = net.add("Conv", y, net.constant(H([-scales[1], 1]).reshape(1, 2, 1, 1)))
    # The terms cancel in pairs, and their errors add up.
    errors = H(weights * scales[1]) - weights.astype(float) * float(scales[1])
    signs = np.where(errors[:128] > errors[128:], 1, -1)
    x = H(np.concatenate([signs, -signs]))
    alone, box = net.model(y), Box((1, 256, 1, 1), [[0], [*range(256)], [0], [0]], x, x)
    bounds = element_bounds(runner, with_suspect(net, y), {"x": box})
    done = soundness.default_runs(alone, [{"x": x.reshape(1, 256, 1, 1)}])
    assert done[0][1][y].item() > 0.02
    assert soundness.escape(bounds, done) is None
