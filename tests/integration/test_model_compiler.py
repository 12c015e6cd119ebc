"""Fusion and layouts, on random graphs of views, maps, reductions, joins and products."""

import math
import random
from pathlib import Path

import grpc
import numpy as np
import pytest

from onnx_support import MODES, Runner, make_model, node, reference

SIZES = [1, 1, 2, 3, 4, 6, 8, 9, 16, 20, 35]


class Builder:
    """Each step takes a tensor and its shape, and returns those of a new one, or nothing."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights, self.feed, self.shapes = [], {}, {}, {}

    def add(self, op, inputs, shape, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(op, inputs, [name], **attributes))
        self.shapes[name] = list(shape)
        return name

    def array(self, shape, constant=None):
        name = f"a{len(self.weights) + len(self.feed)}"
        constant = self.random.random() < 0.6 if constant is None else constant
        (self.weights if constant else self.feed)[name] = self.rng.uniform(-1, 1, shape).astype(
            "f4"
        )
        return name

    def ints(self, numbers):
        name = f"a{len(self.weights) + len(self.feed)}"
        self.weights[name] = np.array(numbers, "i8")
        return name

    def unary(self, x, shape):
        return self.add(self.random.choice(["Tanh", "Neg", "Relu", "Sigmoid"]), [x], shape)

    def binary(self, x, shape):
        fitting = [
            name
            for name, other in self.shapes.items()
            if len(other) <= len(shape)
            and all(a in (1, b) for a, b in zip(other[::-1], shape[::-1], strict=False))
        ]
        other = self.random.choice(fitting[-4:])
        if self.random.random() < 0.3:
            other = self.array([self.random.choice([1, size]) for size in shape])
        pair = self.random.sample([x, other], 2)
        return self.add(self.random.choice(["Add", "Sub", "Mul", "Max"]), pair, shape)

    def reduce(self, x, shape):
        axes = self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))
        keep = len(axes) == len(shape) or self.random.random() < 0.7
        left = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
        op = self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"])
        row = self.add(op, [x, self.ints(axes)], left, keepdims=keep)
        return self.add("Sub", [x, row], shape) if keep and self.random.random() < 0.7 else row

    def softmax(self, x, shape):
        return self.add("Softmax", [x], shape, axis=self.random.randrange(len(shape)))

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.add("Transpose", [x], [shape[i] for i in order], perm=order)

    def reshape(self, x, shape):
        left, sizes = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            sizes.append(self.random.choice([n for n in SIZES + shape if left % n == 0]))
            left //= sizes[-1]
        sizes.insert(self.random.randint(0, len(sizes)), left)
        return self.add("Reshape", [x, self.ints(sizes)], sizes)

    def slice(self, x, shape):
        axis, step = self.random.randrange(len(shape)), self.random.choice([1, 1, 2, -1])
        start = self.random.randrange(shape[axis])
        shape[axis] = len(range(shape[axis])[start::step])
        bounds = [self.ints([n]) for n in (start, step * 10**6, axis, step)]
        return self.add("Slice", [x, *bounds], shape)

    def gather(self, x, shape):
        axis = self.random.randrange(len(shape))
        indices = self.rng.integers(-shape[axis], shape[axis], self.random.choice([1, 2, 5]))
        shape[axis] = len(indices)
        return self.add("Gather", [x, self.ints(indices)], shape, axis=axis)

    def concat(self, x, shape):
        alike = [name for name, other in self.shapes.items() if other == shape]
        axis = self.random.randrange(len(shape))
        shape[axis] *= 2
        return self.add("Concat", [self.random.choice(alike), x], shape, axis=axis)

    def pad(self, x, shape):
        pads = [self.random.choice([0, 0, 1, 2]) for _ in range(2 * len(shape))]
        padded = [n + pads[i] + pads[i + len(shape)] for i, n in enumerate(shape)]
        return self.add("Pad", [x, self.ints(pads)], padded)

    def matmul(self, x, shape):
        columns = self.random.choice(SIZES)
        batch = self.random.choice([[], shape[:-2]])
        product = self.add(
            "MatMul", [x, self.array([*batch, shape[-1], columns])], [*shape[:-1], columns]
        )
        return self.add("Tanh", [product], self.shapes[product])

    def conv(self, x, shape):
        if len(shape) < 3:
            return None
        group = self.random.choice([n for n in (1, 2, shape[1]) if shape[1] % n == 0])
        channels = group * self.random.choice([1, 3, 8, 20])
        window = [self.random.choice([1, 3]) for _ in shape[2:]]
        stride = self.random.choice([1, 1, 2])
        inputs = [x, self.array([channels, shape[1] // group, *window]), self.array([channels])]
        result = [shape[0], channels, *((n - 1) // stride + 1 for n in shape[2:])]
        how = {"pads": [n // 2 for n in window] * 2, "strides": [stride] * len(window)}
        return self.add("Tanh", [self.add("Conv", inputs, result, group=group, **how)], result)

    def build(self, steps, scale=1):
        shape = [self.random.choice(SIZES[:9]) for _ in range(self.random.randint(2, 4))]
        shape[-1] *= scale
        x = self.array(shape, constant=False)
        self.shapes[x] = shape
        kinds = [self.unary, self.binary, self.binary, self.binary, self.reduce, self.reduce]
        kinds += [self.softmax, self.transpose, self.transpose, self.reshape, self.reshape]
        kinds += [self.slice, self.gather, self.concat, self.pad, self.matmul, self.conv, self.conv]
        for _ in range(steps):
            small = [name for name, it in self.shapes.items() if math.prod(it) < 4000 * scale]
            x = self.random.choice(small[-2:] or [x])
            self.random.choice(kinds)(x, list(self.shapes[x]))
        made = [it.output[0] for it in self.nodes]
        outputs = sorted({*made[-2:], *self.random.sample(made, 2)})
        return make_model(self.nodes, self.feed, outputs, self.weights)


def check(runner, seed, scale):
    builder = Builder(seed)
    model = builder.build(14, scale)
    wanted = reference(model, builder.feed)
    for mode in MODES:
        for name, got in runner.run(model, builder.feed, mode).items():
            note = f"{name} in {mode} mode"
            np.testing.assert_allclose(got, wanted[name], 1e-3, 2e-4, err_msg=note, strict=True)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_graph_agrees_with_onnx_runtime(runner, seed):
    check(runner, seed, scale=1)


@pytest.mark.parametrize("seed", range(1000, 1025))
def test_one_that_is_large_enough_to_share_threads(runner, seed):
    check(runner, seed, scale=37)


def test_a_long_chain_of_views_does_not_overflow_the_stack(runner):
    turns, x = 20_001, np.arange(6, dtype="f4").reshape(2, 3)
    nodes, wanted = [], x
    for i in range(turns):
        nodes += [node("Transpose", f"t{i}", f"u{i}"), node("Reshape", f"u{i} shape", f"t{i + 1}")]
        wanted = wanted.T.reshape(2, 3)
    model = make_model(nodes, {"t0": x}, f"t{turns}", {"shape": [2, 3]})
    np.testing.assert_array_equal(runner.run(model, {"t0": x})[f"t{turns}"], wanted)


def test_unrolling_a_long_sequence_meets_the_memory_budget(start_daemon):
    runner = Runner(start_daemon("--memory-budget", "16MB").address)
    feed, gates = {"x": np.ones((1, 1, 2), "f4")}, np.ones((1, 8, 2), "f4")
    nodes = [node("Expand", "x shape", "long"), node("LSTM", "long w w", ["", "y"], hidden_size=2)]
    model = make_model(nodes, feed, "y", {"shape": [50_000, 1, 2], "w": gates})
    with pytest.raises(grpc.RpcError, match="the model's unrolled graph") as caught:
        runner.run(model, feed)
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def kernels_of(runner, nodes, feed, weights):
    loaded = runner.load(make_model(nodes, feed, "y", weights))
    profile = runner.respond(loaded, feed, profile=True).profile
    runner.unload(loaded)
    return [" ".join(entry.operators) for entry in profile]


def test_a_decomposed_normalisation_is_one_kernel(runner):
    nodes = [
        node("ReduceMean", "x last", "mean"),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares last", "variance"),
        node("Sqrt", "variance", "spread"),
        node("Div", "centred spread", "y"),
    ]
    kernels = kernels_of(runner, nodes, {"x": np.ones((5, 40), "f4")}, {"last": [-1]})
    assert kernels == ["ReduceMean Sub Mul ReduceMean Sqrt Div"]


def test_views_and_the_parts_of_a_join_cost_no_kernel(runner):
    nodes = [
        node("Transpose", "x", "across"),
        node("Transpose", "across", "back"),
        node("Reshape", "back flat", "row"),
        node("Relu", "row", "first"),
        node("Neg", "first", "second"),
        node("Concat", "first second", "y", axis=0),
    ]
    assert kernels_of(runner, nodes, {"x": np.ones((5, 40), "f4")}, {"flat": [-1]}) == ["Relu Neg"]


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="tiles need AVX2")
def test_the_maps_after_a_convolution_are_in_its_kernel(runner):
    nodes = [node("Conv", "x w", "z", group=2), node("Add", "z r", "s"), node("Relu", "s", "y")]
    feed = {"x": np.ones((1, 32, 12, 12), "f4"), "r": np.ones((1, 48, 10, 10), "f4")}
    kernels = kernels_of(runner, nodes, feed, {"w": np.ones((48, 16, 3, 3), "f4")})
    assert kernels[0] == "Conv Add Relu"  # Another makes the output row-major.
