"""Draws small networks of products and activations, and the inputs that drive them furthest."""

import numpy as np
import onnxruntime

from onnx_support import make_model, node

ACTIVATIONS = ["Relu"] * 5 + ["LeakyRelu", "Tanh", "Sigmoid", "Abs", "Elu", "Gelu", "Softplus"]


class Network:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self, rng, dtype, shape):
        self.rng, self.dtype = rng, dtype
        self.nodes, self.weights, self.shapes = [], {}, {"x": tuple(shape)}

    def constant(self, values, dtype=None):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(values, dtype or self.dtype)
        return name

    def normal(self, *shape, scale=1.0):
        return self.constant(self.rng.normal(0, scale, shape))

    def add(self, op_type, *inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(op_type, list(inputs), name, **attributes))
        self.shapes[name] = tuple(self.shapes[inputs[0]] if shape is None else shape)
        return name

    def model(self, *outputs):
        x = np.zeros(self.shapes["x"], self.dtype)
        return make_model(self.nodes, {"x": x}, list(outputs), self.weights, 21)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def activation(self, x):
        way = self.rng.integers(8)
        if way == 0:
            return self.add("Clip", x, self.constant(-0.5), self.constant(1))
        if way == 1:
            return self.add("Mul", x, self.add("Sigmoid", x))
        if way == 2:
            return self.add("PRelu", x, self.normal(self.shapes[x][-1]))
        return self.add(self.pick(*ACTIVATIONS), x)

    def dense(self, x, width):
        *rows, depth = self.shapes[x]
        scale, shape = depth**-0.5, (*rows, width)
        if len(rows) == 1 and self.rng.integers(2):
            weights, bias = self.normal(width, depth, scale=scale), self.normal(width)
            return self.add("Gemm", x, weights, bias, shape=shape, transB=1, alpha=0.7)
        y = self.add("MatMul", x, self.normal(depth, width, scale=scale), shape=shape)
        return self.add(self.pick("Add", "Sub", "Mul"), y, self.normal(width))

    def conv(self, x, channels, plain=False):
        """A plain one keeps the size of the image."""
        batch, depth, *image = self.shapes[x]
        taps, stride, dilation, pads = 3, 1, 1, [1] * 4
        if not plain:
            taps, stride, dilation = self.pick(1, 2, 3), self.pick(1, 1, 2), self.pick(1, 1, 2)
            pads = self.rng.integers(taps, size=4).tolist()
        span = (taps - 1) * dilation + 1
        sizes = [(it + pads[i] + pads[i + 2] - span) // stride + 1 for i, it in enumerate(image)]
        if min(sizes) < 2:
            return self.conv(x, channels, plain=True)
        group = self.pick(1, int(np.gcd(depth, channels)))
        weights = self.normal(channels, depth // group, taps, taps, scale=1 / taps)
        how = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads, "group": group}
        y = self.add(
            "Conv", x, weights, self.normal(channels), shape=(batch, channels, *sizes), **how
        )
        if self.rng.integers(3):
            return y
        variance = self.constant(self.rng.uniform(0.5, 2, channels))
        return self.add("BatchNormalization", y, *(self.normal(channels) for _ in "abc"), variance)

    def integers(self, *values):
        return self.constant(values, np.int64)

    def move(self, x):
        shape, way = list(self.shapes[x]), self.rng.integers(6)
        if way == 0:
            ends = (self.integers(it) for it in (-1, -99, -1, -1))
            return self.add("Sub", x, self.add("Slice", x, *ends))
        if way == 1:
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            return self.add("Transpose", x, shape=[shape[i] for i in order], perm=order)
        if way == 2:
            axis = self.pick(1, -1)
            shape[axis] *= 2
            return self.add("Concat", x, self.activation(x), shape=shape, axis=axis)
        if way == 3:
            shape[-2:] = shape[-1], shape[-2]
            return self.add("Reshape", x, self.integers(*shape), shape=shape)
        if way == 4:
            pads = self.integers(*[0] * (len(shape) - 1), 2, *[0] * (len(shape) - 1), 1)
            shape[-1] += 3
            return self.add("Pad", x, pads, self.constant(1.5), shape=shape)
        return self.add("Sub", x, self.add("ReduceMean", x, self.integers(-1)))

    def resample(self, x):
        batch, depth, *image = self.shapes[x]
        if self.rng.integers(3) == 0 and max(image) < 7:
            shape = (batch, 2, *(2 * it + 1 for it in image))
            weights = self.normal(depth, 2, 3, 3, scale=0.5)
            return self.add("ConvTranspose", x, weights, shape=shape, strides=[2, 2])
        return self.add(self.pick("AveragePool", "MaxPool"), x, kernel_shape=[3, 3], pads=[1] * 4)

    def layer(self, x, bends):
        is_image = len(self.shapes[x]) == 4
        bend = self.activation if bends else lambda it: it
        way = self.rng.integers(6)
        if way == 0:
            return self.move(x)
        if way == 1 and is_image:
            return self.resample(x)
        if way == 2:
            width = self.shapes[x][1 if is_image else -1]
            other = self.conv(bend(x), width, True) if is_image else self.dense(bend(x), width)
            return self.add(self.pick("Add", "Sub", "Max", "Min") if bends else "Add", x, other)
        return (self.conv if is_image else self.dense)(bend(x), int(self.rng.integers(2, 7)))


def draw_network(rng, dtype):
    """With the name of its last tensor. Some are affine, and nearly reach their bounds."""
    is_image = dtype != np.float64 and rng.integers(2)
    shape = (rng.integers(1, 3), 2, 6, 5) if is_image else (2, 3, 4)[rng.integers(2) :]
    net, bends = Network(rng, dtype, map(int, shape)), rng.integers(4) > 0
    y = net.conv("x", 4) if is_image else net.dense("x", 6)
    for _ in range(rng.integers(1, 5)):
        y = net.layer(y, bends)
    if is_image and rng.integers(2):
        return net, net.conv(y, 3)
    if is_image:
        first, *rest = net.shapes[y]
        y = net.add("Flatten", y, shape=(first, int(np.prod(rest))))
    return net, net.dense(y, 3)


def adversaries(rng, model, lo, hi, count):
    """Corners that take an element of the first output far up or down, by flipping one by one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(count):
        sign, which = rng.choice([-1, 1]), rng.integers(1 << 30)

        def height(ups, sign=sign, which=which):
            values = session.run(None, {"x": np.where(ups, hi, lo)})[0]
            return sign * float(values.flat[which % values.size])

        ups = rng.random(lo.shape) < 0.5
        best = height(ups)
        for at in range(ups.size):
            ups.flat[at] ^= True
            if (reached := height(ups)) > best:
                best = reached
            else:
                ups.flat[at] ^= True
        yield {"x": np.where(ups, hi, lo)}
