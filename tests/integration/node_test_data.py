"""The node tests that the onnx package makes."""

import copy
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

FORMS = ("", "_expanded")
ROUNDED_SUM = "LogSoftmax takes the logarithm of a rounded sum, so a tiny result becomes 0"
# The cases whose answers einloom doesn't give, with the reasons.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts the taps that hang over the padding, unlike ONNX Runtime and PyTorch"
    ),
    **{
        f"test_bernoulli{kind}{form}": "Its answer is NumPy's draw of random numbers"
        for kind in ("", "_double", "_seed")
        for form in FORMS
    },
    **{
        f"test_sce_small_loss_{dtype}_{reduction}{form}": ROUNDED_SUM
        for dtype in ("float32", "float64")
        for reduction in ("mean", "none", "sum")
        for form in FORMS
    },
    **{
        f"test_logsoftmax_small_log_probability_{dtype}_axis_{axis}{form}": ROUNDED_SUM
        for dtype in ("float16", "float32", "float64")
        for axis in (-1, 0, 1)
        for form in (*FORMS, "_expanded_ver18")
        if form or dtype != "float16"
    },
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
