"""The cases for layers that the onnx package makes, which reach opsets past libonnx-testdata's."""

import importlib
import warnings

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as cases

from onnx_support import MODES

NEWEST_OPSET = 23
# Importing a module makes its cases, and to import them all takes too long.
MODULES = [
    *("attention", "averagepool", "col2im", "dequantizelinear", "dft", "gridsample"),
    *("groupnormalization", "lppool", "maxunpool", "qlinearmatmul", "quantizelinear", "resize"),
    *("rmsnormalization", "rotaryembedding"),
]
# It counts the taps that hang over the padding, unlike ONNX Runtime and PyTorch.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def arrays(values):
    return [numpy_helper.to_array(it) if isinstance(it, TensorProto) else it for it in values]


@pytest.mark.parametrize("module", MODULES)
def test_the_cases_of_an_operator_pass(runner, module):
    known = len(cases._NodeTestCases)
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{cases.__name__}.{module}")
    ran = 0
    for case in cases._NodeTestCases[known:]:
        inputs, outputs = map(arrays, case.data_sets[0])
        opset = case.model.opset_import[0]
        if "expanded" in case.name or any(it.dtype.isbuiltin != 1 for it in inputs + outputs):
            continue
        if case.name == DISPUTED or (module == "attention" and opset.version > NEWEST_OPSET):
            continue
        # For the others, later opsets only add types.
        opset.version = min(opset.version, NEWEST_OPSET)
        feed = {it.name: array for it, array in zip(case.model.graph.input, inputs, strict=True)}
        for mode in MODES:
            results = runner.run(case.model, feed, mode).values()
            for result, wanted in zip(results, outputs, strict=True):
                assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), case.name
                share = 2e-3 if wanted.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(result, wanted, share, share, err_msg=case.name)
        ran += 1
    assert ran > 0
