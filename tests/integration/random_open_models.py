"""Seeded graphs whose inputs have named sizes, each with feeds of several sizes.

A size is a tuple of its values in the runs. The graphs compute shapes as exporters do.
"""

import math
import random

import numpy as np

from onnx_support import make_model, node

RUNS = 5
# Those that count as fixed, and some below, at and past the widths of vectors and tiles.
VALUES = [1, 2, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 25, 33]
FIXED = [1, 2, 3, 8, 12, 16, 17, 32]
MOST_ELEMENTS = 20_000


def fixed(size):
    return (size,) * RUNS


def each(function, *sizes):
    return tuple(map(function, *sizes))


def count(shape):
    return each(lambda *sizes: math.prod(sizes), fixed(1), *shape)


def is_fixed(size):
    return len(set(size)) == 1


class Builder:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.shapes, self.names = [], {}, {}, {}, {}

    def add(self, op, inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(op, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = list(shape)
        return name

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def ints(self, *numbers):
        return self.constant(np.array(numbers, "i8"))

    def size(self, scale=1):
        if self.random.random() < 0.4:
            return fixed(self.random.choice(FIXED))
        return tuple(
            self.random.choice(VALUES) * self.random.choice([1, scale]) for _ in range(RUNS)
        )

    def operand(self, shape):
        if all(map(is_fixed, shape)) and self.random.random() < 0.7:
            return self.constant(self.rng.uniform(-1, 1, [it[0] for it in shape]).astype("f4"))
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.shapes[name] = list(shape)
        return name

    def length(self, x, axis):
        return self.add("Gather", [self.add("Shape", [x]), self.ints(axis)])

    def scaled(self, x, terms):
        return self.add("Mul", [x, self.constant(np.float32(max(terms) ** -0.5))], self.shapes[x])

    def unary(self, x, shape):
        return self.add(self.random.choice(["Tanh", "Neg", "Relu"]), [x], shape)

    def binary(self, x, shape):
        other = self.operand([self.random.choice([fixed(1), size, size]) for size in shape])
        pair = self.random.sample([x, other], 2)
        return self.add(self.random.choice(["Add", "Mul", "Max"]), pair, shape)

    def reduce(self, x, shape):
        axes = self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))
        left = [fixed(1) if i in axes else size for i, size in enumerate(shape)]
        op = self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"])
        row = self.add(op, [x, self.ints(*axes)], left)
        return self.add("Sub", [x, row], shape) if self.random.random() < 0.6 else row

    def softmax(self, x, shape):
        return self.add("Softmax", [x], shape, axis=self.random.randrange(len(shape)))

    def running_sum(self, x, shape):
        axis = self.random.randrange(len(shape))
        given = [x, self.constant(np.int64(axis))]
        sums = self.add("CumSum", given, shape, reverse=self.random.randrange(2))
        return self.scaled(sums, shape[axis])

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.add("Transpose", [x], [shape[i] for i in order], perm=order)

    def reshape(self, x, shape):
        """Joins two axes, and may part them again the other way round."""
        if len(shape) < 2:
            return None
        axis = self.random.randrange(len(shape) - 1)
        lengths = [self.length(x, i) for i in range(len(shape))]
        joined = [*shape[:axis], count(shape[axis : axis + 2]), *shape[axis + 2 :]]
        both = self.random.choice([self.ints(-1), self.add("Mul", lengths[axis : axis + 2])])
        sizes = self.add("Concat", [*lengths[:axis], both, *lengths[axis + 2 :]], axis=0)
        x = self.add("Reshape", [x, sizes], joined)
        if self.random.random() < 0.5:
            return x
        for items in (shape, lengths):
            items[axis], items[axis + 1] = items[axis + 1], items[axis]
        return self.add("Reshape", [x, self.add("Concat", lengths, axis=0)], shape)

    def slice(self, x, shape):
        axis, step = self.random.randrange(len(shape)), self.random.choice([1, 1, 2, 3, -1])
        how = self.random.choice(["half", "last", "first"]) if step > 0 else "all"
        start, end = self.ints(0 if step > 0 else -1), self.ints(step * 10**6)
        if how == "half":
            start = self.add("Div", [self.length(x, axis), self.ints(2)])
        start = self.ints(-4) if how == "last" else start
        end = self.ints(9) if how == "first" else end
        kept = {
            "half": lambda n: n - n // 2,
            "last": lambda n: min(n, 4),
            "first": lambda n: min(n, 9),
        }
        shape[axis] = each(lambda n: -(-kept.get(how, int)(n) // abs(step)), shape[axis])
        return self.add("Slice", [x, start, end, self.ints(axis), self.ints(step)], shape)

    def positions(self, x, shape):
        """Adds what depends on the sizes alone, as a mask or an embedding of positions does."""
        dtype = self.random.choice([1, 7])
        limit = self.add("Cast", [self.add("Squeeze", [self.length(x, -1)])], to=dtype)
        zero, one = (self.constant(np.array(n, "f4" if dtype == 1 else "i8")) for n in (0, 1))
        places = self.add("Cast", [self.add("Range", [zero, limit, one])], to=1)
        spread = self.add("Expand", [self.add("Sin", [places]), self.add("Shape", [x])])
        return self.add("Add", [x, spread], shape)

    def gather(self, x, shape):
        axis = self.random.randrange(len(shape))
        least = min(shape[axis])
        indices = self.rng.integers(-least, least, self.random.choice([1, 2, 5]))
        shape[axis] = fixed(len(indices))
        return self.add("Gather", [x, self.ints(*indices)], shape, axis=axis)

    def concat(self, x, shape):
        axis, other = self.random.randrange(len(shape)), list(shape)
        other[axis] = each(lambda n: n - 1, self.size())  # An empty cache too.
        shape[axis] = each(int.__add__, shape[axis], other[axis])
        return self.add("Concat", self.random.sample([x, self.operand(other)], 2), shape, axis=axis)

    def pad(self, x, shape):
        pads = [self.random.choice([0, 0, 1, 2]) for _ in range(2 * len(shape))]
        added = [fixed(pads[i] + pads[i + len(shape)]) for i in range(len(shape))]
        padded = [each(int.__add__, *pair) for pair in zip(shape, added, strict=True)]
        mode = self.random.choice(["constant", "edge"])
        return self.add("Pad", [x, self.ints(*pads)], padded, mode=mode)

    def matmul(self, x, shape):
        size, batch = self.size(), self.random.choice([[], shape[:-2]])
        if len(shape) > 1 and self.random.random() < 0.3:
            pair, depth = [self.operand([*batch, size, shape[-2]]), x], shape[-2]
            shape[-2] = size
        else:
            pair, depth = [x, self.operand([*batch, shape[-1], size])], shape[-1]
            shape[-1] = size
        return self.scaled(self.add("MatMul", pair, shape), depth)

    def einsum(self, x, shape):
        inner, last = self.size(), self.size()
        pair = [self.operand([shape[-1], inner]), self.operand([last, inner])]
        product = self.add("Einsum", [x, *pair], [*shape[:-1], last], equation="...i,ij,kj->...k")
        return self.scaled(product, count([shape[-1], inner]))

    def conv(self, x, shape):
        if not 3 <= len(shape) <= 4 or not is_fixed(shape[1]):
            return None
        channels, stride = fixed(self.random.choice([1, 8, 20])), self.random.choice([1, 1, 2])
        window = [fixed(self.random.choice([1, 3])) for _ in shape[2:]]
        how = {"strides": [stride] * len(window), "pads": [it[0] // 2 for it in window] * 2}
        op = self.random.choice(["Conv", "Conv", "ConvTranspose"])
        pair = [channels, shape[1]] if op == "Conv" else [shape[1], channels]
        spread = (
            (lambda n: (n - 1) // stride + 1) if op == "Conv" else lambda n: (n - 1) * stride + 1
        )
        result = [shape[0], channels, *(each(spread, size) for size in shape[2:])]
        product = self.add(op, [x, self.operand([*pair, *window])], result, **how)
        return self.scaled(product, count([shape[1], *window]))

    def pool(self, x, shape):
        if not 3 <= len(shape) <= 4:
            return None
        rank, stride = len(shape) - 2, self.random.choice([1, 2])
        sizes = [each(lambda n: (n - 1) // stride + 1, size) for size in shape[2:]]
        how = {"kernel_shape": [3] * rank, "strides": [stride] * rank, "pads": [1] * 2 * rank}
        return self.add(
            self.random.choice(["MaxPool", "AveragePool"]), [x], shape[:2] + sizes, **how
        )

    def declared(self, size):
        return size[0] if is_fixed(size) else self.names.setdefault(size, f"n{len(self.names)}")

    def build(self, steps, scale):
        shape = [self.size() for _ in range(self.random.randint(1, 2))]
        shape.insert(self.random.randint(0, len(shape)), self.size(scale))
        self.inputs["x"] = self.shapes["x"] = shape
        kinds = [self.unary, self.binary, self.reduce, self.reduce, self.softmax, self.running_sum]
        kinds += [self.transpose, self.transpose, self.reshape, self.reshape, self.slice]
        kinds += [self.positions, self.gather, self.concat, self.pad, self.einsum, self.pool]
        kinds += [self.matmul, self.matmul, self.matmul, self.conv, self.conv, self.conv]
        chain = ["x"]
        while len(chain) <= steps and max(count(self.shapes[chain[-1]])) < MOST_ELEMENTS * scale:
            step = self.random.choice(kinds)
            chain += filter(None, [step(chain[-1], list(self.shapes[chain[-1]]))])
        if len(chain) == 1:
            chain.append(self.unary("x", shape))
        outputs = [it for it in chain[1:-1] if self.random.random() < 0.15] + chain[-1:]
        inputs = {k: ("f4", list(map(self.declared, v))) for k, v in self.inputs.items()}
        return make_model(self.nodes, inputs, outputs, self.weights)

    def feed(self, run):
        return {
            name: self.rng.uniform(-1, 1, [size[run] for size in shape]).astype("f4")
            for name, shape in self.inputs.items()
        }


def draw(seed):
    """A model and its feeds. One in eight is large enough for threads and for blocked sums."""
    builder = Builder(seed)
    model = builder.build(builder.random.randint(2, 6), scale=23 if seed % 8 == 7 else 1)
    return model, [builder.feed(run) for run in range(RUNS)]
