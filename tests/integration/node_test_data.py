"""The node tests that the onnx package makes."""

import copy
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

# The cases whose answers einloom doesn't give, with the reasons.
DISPUTED = {
    **dict.fromkeys(
        [f"test_resize_downsample_scales_{it}_align_corners" for it in ("linear", "cubic")],
        "It stretches to a fractional size, and PyTorch and ONNX Runtime to the whole one",
    ),
}


class NodeTest(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: dict | None


def _by_name(infos, values):
    def plain(value):
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic | int | float) else value

    return {info.name: plain(value) for info, value in zip(infos, values, strict=True)}


@cache
def _collected():
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def all_node_tests():
    """The models are copies, which the caller may change."""
    for case in _collected():
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        arrays = _by_name(graph.input, inputs), _by_name(graph.output, outputs)
        yield NodeTest(case.name, copy.deepcopy(case.model), *arrays)


def node_tests():
    """Without the disputed ones. One with a type that NumPy lacks has no inputs or outputs."""
    for test in all_node_tests():
        if test.name in DISPUTED:
            continue
        values = [*test.inputs.values(), *test.outputs.values()]
        plain = all(
            isinstance(it, np.ndarray) and it.dtype.isbuiltin == 1 and it.dtype.kind in "biufc"
            for it in values
        )
        yield test if plain else test._replace(inputs={}, outputs=None)
