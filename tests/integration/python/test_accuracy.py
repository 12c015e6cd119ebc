"""What `analyse_model` gives of a conversion's errors and of ranges of sizes."""

import numpy as np
import pytest

from onnx_support import make_model, node

MODEL = make_model(
    [node("Relu", "x", "r", name="rectify"), node("Sin", "r", "y", name="wave")],
    {"x": ("float32", ["n"])},
    "y",
)
HALF = {"dims": {"n": 16}, "as_dtype": "float16", "convert": True}


def test_the_errors_are_those_of_the_converted_model(api):
    x = np.random.default_rng(0).uniform(0, 1, 16).astype("f")
    analysis = api.analyse_model(MODEL, {"x": (0, 1)}, samples={"x": x}, tolerance=0.02, **HALF)
    error = np.abs(api.load_model(analysis.converted).run({"x": x})["y"] - np.sin(x)).max()
    assert analysis.errors["y"].absolute == pytest.approx(error, rel=0.01)
    assert analysis.errors["y"].relative == pytest.approx(error / np.sin(x).max(), rel=0.01)
    accuracy = analysis.accuracy
    assert (analysis.passes, accuracy.met, accuracy.tolerance) == (True, True, 0.02)
    assert (accuracy.samples, accuracy.trials > 0, list(accuracy.trial_errors)) == (1, True, ["y"])


@pytest.mark.parametrize("wrap", [str, lambda it: [it]], ids=["string", "list"])
def test_a_lone_string_is_one_pattern(api, wrap):
    patterns = {"keep_nodes": wrap("Sin"), "convert_nodes": wrap("rectify")}
    analysis = api.analyse_model(MODEL, {"x": (0, 9000)}, **patterns, **HALF)
    first, second = analysis.accuracy.nodes
    assert (first.node, first.kept, second.op_type, second.kept) == ("rectify", False, "Sin", True)
    assert first.error < 0.01 < second.added <= second.error
    assert (analysis.mixed.verdict, analysis.passes) == ("safe", False)


def test_a_verdict_names_its_ranges_of_sizes(api):
    analysis = api.analyse_model(MODEL, {"*": (0, 1)}, dims={"n": (1, 512)})
    assert (analysis.dim_ranges, analysis.passes) == ({"n": (1, 512)}, True)
    assert (analysis.accuracy, analysis.errors) == (None, {})
    with pytest.raises(ValueError, match=r"dims\['n'\] is \(1, 2, 3\)"):
        api.analyse_model(MODEL, {"x": (0, 1)}, dims={"n": (1, 2, 3)})
