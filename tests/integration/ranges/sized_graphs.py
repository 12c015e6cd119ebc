"""Seeded graphs with ranges of sizes, whose values tell their positions apart.

The bounds of a tensor are only reported as a whole, so single places of each are sliced out too.
"""

import itertools

import numpy as np

from onnx_support import make_graph, make_model, node

END = 10**9
STEPS = {}


class Builder:
    """Each step takes and gives a float32 tensor of rank 3 with no empty axis."""

    def __init__(self, rng):
        self.rng, self.nodes, self.weights = rng, [], {}
        self.names = (f"t{i}" for i in itertools.count())

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def op(self, op_type, *inputs, **attributes):
        """A list among the inputs becomes an int64 constant, and a number a float32."""
        inputs = [it if isinstance(it, str) else self.constant(it) for it in inputs]
        self.nodes.append(node(op_type, inputs, [name := next(self.names)], **attributes))
        return name

    def constant(self, value):
        dtype = np.int64 if isinstance(value, list) else getattr(value, "dtype", np.float32)
        self.weights[name := next(self.names)] = np.asarray(value, dtype)
        return name

    def noise(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype("f4")

    def axis(self):
        return self.one(0, 1, 2)

    def length(self, x, axis):
        return self.op("Gather", self.op("Shape", x), np.int64(axis))

    def real(self, x):
        return self.op("Cast", x, to=1)

    def along(self, row, axis):
        return self.op("Unsqueeze", row, [it for it in range(3) if it != axis])

    def places(self, x, axis):
        return self.op("Range", np.int64(0), self.length(x, axis), np.int64(1))

    def model(self, inputs, outputs):
        return make_model(self.nodes, inputs, outputs, self.weights)


def step(function):
    STEPS[function.__name__] = function
    return function


@step
def positions(g, x):
    axis = g.axis()
    places = g.places(x, axis)
    if g.one(True, False):
        places = g.op("Sub", g.length(x, g.one(axis, axis, g.axis())), places)
    return g.op("Add", x, g.op("Mul", g.along(g.real(places), axis), g.one(1, -3, 0.25)))


@step
def table(g, x):
    """Rows of a constant, counted from its start or from another size, in either direction."""
    axis = g.axis()
    places = g.op("Add", g.places(x, axis), g.one(np.int64(0), g.length(x, g.axis())))
    places = g.op("Mod", places, np.int64(64))
    if g.one(True, False):
        places = g.op("Sub", np.int64(-1), places)
    return g.op("Add", x, g.along(g.op("Gather", 9 * g.noise(64), places), axis))


@step
def sliced_table(g, x):
    axis = g.axis()
    start = g.op("Unsqueeze", g.one(np.int64(0), g.length(x, g.axis())), [0])
    end = g.op("Add", start, g.length(x, axis))
    rows = g.op("Slice", np.cumsum(g.noise(20_000)), start, end)
    return g.op("Add", x, g.along(rows, axis))


@step
def sliced(g, x):
    ends = g.one((-1, END, 1), (-3, END, 1), (0, END, 2), (-1, -END, -1), (-1, -END, -3), (0, 5, 1))
    return g.op("Slice", x, [ends[0]], [ends[1]], [g.axis()], [ends[2]])


@step
def gathered(g, x):
    axis = g.axis()
    places = g.one([-1, 0, -1], [0, 0], g.op("Sub", np.int64(-1), g.places(x, axis)))
    return g.op("Gather", x, places, axis=axis)


@step
def joined(g, x):
    axis = g.axis()
    other = g.op("Add", g.one(x, g.op("Slice", x, [0], [2], [axis])), g.one(100, -100))
    return g.op("Concat", *g.one((x, other), (other, x), (other, x, other)), axis=axis)


@step
def padded(g, x):
    axis = g.axis()
    if g.one(True, False):
        mode = g.one("constant", "edge")
        return g.op("Pad", x, [g.one(0, 2), g.one(1, 3)], 50, [axis], mode=mode)
    length = g.op("Unsqueeze", g.length(x, axis), [0])
    to_multiple = g.op("Mod", g.op("Neg", length), [4])
    to_fixed = g.op("Max", g.op("Sub", [24], length), [0])
    pads = g.one(([0], to_multiple), ([0], to_fixed), (to_fixed, [0]))
    return g.op("Pad", x, g.op("Concat", *pads, axis=0), -50, [axis])


@step
def reshaped(g, x):
    x = g.op("Transpose", x, perm=g.rng.permutation(3).tolist())
    turned = g.op("Gather", g.op("Shape", x), g.rng.permutation(3).tolist())
    return g.op("Reshape", x, g.one([0, -1, 1], [1, -1, 1], [-1, 1, 0], turned))


@step
def reduced(g, x):
    kind = g.one("Sum", "Mean", "Mean", "Max", "Min", "L2", "LogSumExp", "Prod")
    if kind == "Prod":
        x = g.op("Add", g.op("Mul", g.op("Sin", x), 0.1), g.one(0.8, 1.15, -1))
    y = g.op(f"Reduce{kind}", x, g.one([0], [1], [2], [1, 2]))
    return g.one(y, g.op("Sub", x, y))


@step
def best_place(g, x):
    return g.real(g.op(g.one("ArgMax", "ArgMin"), x, axis=g.axis(), select_last_index=g.one(0, 1)))


@step
def normalised(g, x):
    axis, kind = g.axis(), g.one("Softmax", "LogSoftmax", "layer", "parts")
    if kind == "layer":
        ones = g.op("Expand", 1, g.op("Shape", x, start=2))
        return g.op("LayerNormalization", x, ones)
    if kind != "parts":
        return g.op(kind, x, axis=axis)
    deviation = g.op("Sub", x, g.op("ReduceMean", x, [axis]))
    variance = g.op("ReduceMean", g.op("Mul", deviation, deviation), [axis])
    return g.op("Div", deviation, g.op("Sqrt", g.op("Add", variance, 1e-3)))


@step
def attention(g, x):
    x = g.op("Mul", g.op("Transpose", x, perm=g.one([0, 1, 2], [0, 2, 1])), 0.1)
    keys = g.op("Concat", g.op("Sub", x, 1), x, axis=1)
    scores = g.op("MatMul", x, g.op("Transpose", keys, perm=[0, 2, 1]))
    hidden = g.op("ConstantOfShape", g.op("Shape", scores), value=tensor_of(-np.inf))
    mask = g.op("Trilu", hidden, g.op("Add", g.length(x, 1), np.int64(1)))
    return g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), keys)


@step
def windows(g, x):
    x = g.op("Transpose", x, perm=g.one([0, 1, 2], [0, 2, 1]))
    how = g.one({"pads": [1, 1]}, {"pads": [2, 0]}, {"auto_pad": "SAME_UPPER"})
    how |= {"strides": [g.one(1, 2, 3)], "kernel_shape": [3]}
    kind = g.one("Conv", "Conv", "MaxPool", "AveragePool")
    if kind != "Conv":
        return g.op(kind, x, **how)
    return g.op("Conv", g.op("Slice", x, [0], [1], [1]), g.noise(2, 1, 3), **how)


@step
def running_sum(g, x):
    return g.op("CumSum", x, np.int64(g.axis()), reverse=g.one(0, 1), exclusive=g.one(0, 0, 1))


@step
def recurrent(g, x):
    x = g.op("Mul", g.op("Slice", x, [0], [1], [2]), 0.1)
    (op, gates), ways = g.one(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.one(1, 1, 2)
    direction = "bidirectional" if ways == 2 else g.one("forward", "reverse")
    weights = [g.constant(g.noise(ways, 2 * gates, width)) for width in (1, 2)]
    outputs = [next(g.names) for _ in range(2)]
    g.nodes.append(node(op, [x, *weights], outputs, hidden_size=2, direction=direction))
    return g.one(outputs[1], g.op("Gather", outputs[0], np.int64(-1), axis=1))


@step
def scattered(g, x):
    updates = g.op("Add", g.op("Slice", x, [0], [1], [0]), 70)
    return g.op("ScatterND", x, [[g.one(0, -1)]], updates)


@step
def loop(g, x):
    axis, outer = g.axis(), g.nodes
    turn, going, state = (next(g.names) for _ in range(3))
    g.nodes = []
    row = g.op("Gather", x, turn, axis=axis)
    total = g.op("Add", g.op("Mul", state, g.one(1, 0.5)), row)
    inputs = {turn: ("int64", []), going: ("bool", []), state: ("float32", None)}
    outputs = {g.op("Identity", going): ("bool", []), total: ("float32", None)}
    outputs[g.op("Neg", total)] = ("float32", None)
    body, g.nodes = make_graph(g.nodes, inputs, outputs), outer
    first = g.op("Gather", x, np.int64(0), axis=axis)
    last, stack = next(g.names), next(g.names)
    g.nodes.append(node("Loop", [g.length(x, axis), "", first], [last, stack], body=body))
    return g.one(stack, g.op("Unsqueeze", last, [axis]))


def tensor_of(number):
    return make_graph([], [], [], {"value": np.float32([number])}).initializer[0]


def draw(rng, name):
    """A model of the input x, in which that step stands among others, and its ranges of sizes."""
    g = Builder(rng)
    shape = g.one(
        (2, "n", 3), (1, 3, "n"), ("n", 1, 2), ("m", "n", 2), (1, "n", "m"), (2, "n", "n")
    )
    chain = [positions(g, positions(g, "x"))]
    for each in [g.one(*STEPS) for _ in range(g.one(0, 1))] + [name, g.one(*STEPS)]:
        chain.append(STEPS[each](g, chain[-1]))
    for x, axis in itertools.product(chain[-2:], range(3)):
        place = g.one(0, 1, 2, 4)
        g.op("Slice", x, [place], [place + 1], [axis])
    least = g.one(1, 1, 2, 6, 7)
    sizes = {"n": (least, least + g.one(3, 9, 14)), "m": (g.one(1, 2, 5), 6)}
    outputs = [output for it in g.nodes for output in it.output]
    return (
        g.model({"x": ("float32", shape)}, outputs),
        shape,
        {k: sizes[k] for k in sizes if k in shape},
    )
