"""ONNX's own tests of single operators. Each is right, clearly refused, or listed as disputed."""

import os
from functools import partial

import numpy as np
import pytest

from node_test_data import DISPUTED, all_node_tests, node_tests
from onnx_support import Refused

AT_LEAST_RIGHT = 1897
AT_LEAST_COMPILED = 1298  # Of those in NumPy's types that don't expand an operator into others.


def compare(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
        return
    # ONNX's own tolerance, and a little for sums that cancel. Its answers in 16 bits were rounded
    # after each step, and ours only once.
    rtol, atol = {"float16": (2e-3, 1e-3), "bfloat16": (2e-2, 8e-3)}.get(
        want.dtype.name, (1e-3, 1e-6)
    )
    got, want = (it.astype(np.complex128 if it.dtype.kind == "c" else float) for it in (got, want))
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol * scale)


def count_right(run, tests):
    right, faults = 0, {}
    for test in tests:
        try:
            got = run(test.model, test.inputs)
            for name, want in test.outputs.items():
                compare(got[name], want)
            right += test.name not in DISPUTED
        except Refused as refusal:
            if "support" not in str(refusal):
                faults[test.name] = f"a valid model is called wrong: {refusal}"
        except Exception as error:
            if not (isinstance(error, AssertionError) and test.name in DISPUTED):
                faults[test.name] = " ".join(str(error).split())[:400]
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
    return right


@pytest.mark.skipif(
    "EINLOOM_SANITIZER_REPORTS" in os.environ, reason="a sanitized build has no Python package"
)
def test_no_computed_answer_is_wrong_and_most_are_given(package_environment):
    import einloom

    def run(model, feed):
        try:
            return einloom.load_model(model.SerializeToString()).run(feed, mode="compute")
        except ValueError as error:
            raise Refused(str(error)) from None

    assert count_right(run, all_node_tests()) >= AT_LEAST_RIGHT


def test_no_compiled_answer_is_wrong(runner):
    tests = [it for it in node_tests() if it.outputs is not None and "_expanded" not in it.name]
    run = partial(runner.run, mode="compile")
    assert count_right(run, tests) >= AT_LEAST_COMPILED
