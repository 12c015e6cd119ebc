"""Valid single nodes of each built-in operator, gathered from the tests that run them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

import test_onnx_tensor_operators as tensors
from layers import layer_cases
from node_test_data import node_tests
from onnx_support import make_model, node

MOST_ELEMENTS = 1500
# The positions of the inputs that decide a shape, or that must be known before a run.
SETTINGS = {
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow", "ConstantOfShape"], (0,)),
    **dict.fromkeys(["CenterCropPad", "CumSum", "Expand", "OneHot", "Reshape", "Split"], (1,)),
    **dict.fromkeys(["AffineGrid", "CumProd", "RoiAlign"], (1,)),
    **dict.fromkeys(["Squeeze", "Tile", "TopK", "Trilu", "Unsqueeze", "Upsample"], (1,)),
    **dict.fromkeys(["Col2Im", "DFT", "Dropout"], (1, 2)),
    **dict.fromkeys(["Pad", "STFT"], (1, 3)),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}
# The position of an input of indices or counts, most of whose values would end or prolong a run.
INDICES = {
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "MaxUnpool", "ReverseSequence"], 1),
    **dict.fromkeys(["Scatter", "ScatterElements", "ScatterND"], 1),
    **dict.fromkeys(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"], 1),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], 4),
    **dict.fromkeys(["GroupedMatMul", "RoiAlign", "TensorScatter"], 2),
    "Loop": 0,
    "RotaryEmbedding": 3,
}


@dataclass
class Example:
    node: onnx.NodeProto
    opset: int
    arrays: dict
    peer: bool = True  # Whether ONNX Runtime is right about it, if it has it.

    def is_setting(self, name):
        op, position = self.node.op_type, list(self.node.input).index(name)
        axes = op.startswith("Reduce") and position == 1
        return axes or position in SETTINGS.get(op, ()) or self.arrays[name].size == 0

    def is_index(self, name):
        return INDICES.get(self.node.op_type) == list(self.node.input).index(name)

    def as_type(self, dtype):
        """With another type in place of float32, which the operator may refuse."""
        arrays = {
            name: it.astype(dtype) if it.dtype == np.float32 and not self.is_setting(name) else it
            for name, it in self.arrays.items()
        }
        return Example(self.node, self.opset, arrays, self.peer)

    def model(self, varied):
        inputs = {name: self.arrays[name] for name in varied}
        weights = {name: it for name, it in self.arrays.items() if name not in varied}
        outputs = [name for name in self.node.output if name]
        return make_model([self.node], inputs, outputs, weights, self.opset)


def _of_model(model, feed):
    weights = {it.name: numpy_helper.to_array(it) for it in model.graph.initializer}
    [only] = model.graph.node
    arrays = {name: it for name, it in (feed | weights).items() if name in only.input}
    return Example(only, model.opset_import[0].version, arrays)


def _of_layer(case):
    names = ["" if array is None else f"x{i}" for i, array in enumerate(case.inputs)]
    arrays = {name: np.asarray(it) for name, it in zip(names, case.inputs, strict=True) if name}
    made = node(case.op, names, [f"y{i}" for i in range(case.outputs)], **case.attributes)
    return Example(made, case.opset, arrays, not case.by_reference)


def _tensor_cases():
    draw = tensors.Draw("bounds")
    for family in [*tensors.FAMILIES, tensors.selections] * 6:
        yield from family(draw)
    # These have types and forms that ONNX's tests leave out, or are random.
    x = draw.array([3, 4], "float32")
    for op in ("Bernoulli", "Multinomial", "RandomNormalLike", "RandomUniformLike"):
        yield tensors.Case(op, x)
    yield tensors.Case("RandomNormal", shape=[3, 4], mean=2.0, scale=0.5)
    yield tensors.Case("RandomUniform", shape=[3, 4], low=-3.0, high=2.0)
    theta, size = draw.array([2, 2, 3], "float32"), tensors.Fixed([2, 1, 3, 4], "int64")
    yield tensors.Case("AffineGrid", theta, size)
    yield from (tensors.Case(op, x) for op in ("Erf", "Mish"))
    for approximate in ("none", "tanh"):
        yield tensors.Case("Gelu", x, approximate=approximate)
    for exponent in (0, 2, 3, -1, -2, 0.5, -0.5, 1.5):
        yield tensors.Case("Pow", x, tensors.Fixed(exponent, "float32"))
    for dtype in ("int8", "uint8", "int32", "uint64"):
        whole = np.ones([3, 4], dtype)
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Add", "Sub", "Mul", "Div", "Mod"):
            yield tensors.Case(op, whole, whole)
        yield from (tensors.Case(op, whole) for op in ("BitwiseNot", "Abs", "Sign"))
    types = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
    for source in types:
        for target in types:
            like, to = np.ones([3, 4], source), helper.np_dtype_to_tensor_dtype(np.dtype(target))
            yield tensors.Case("Cast", like, to=to)
            yield tensors.Case("CastLike", like, tensors.Fixed(1, target))


def _all():
    for test in node_tests():
        if test.outputs and len(test.model.graph.node) == 1:
            yield _of_model(test.model, test.inputs)
    for family in layer_cases.FAMILIES.values():
        yield from (_of_layer(family(layer_cases.Draw(seed))) for seed in range(24))
    yield from (_of_model(case.model, case.feed) for case in _tensor_cases())


@cache
def examples():
    """By operator. Some are of forms that einloom refuses."""
    found = defaultdict(list)
    for example in _all():
        if sum(it.size for it in example.arrays.values()) <= MOST_ELEMENTS:
            found[example.node.op_type].append(example)
    return found
