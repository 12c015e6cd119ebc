"""The bounds of the functions that a body may call, and of its local arrays."""

import numpy as np
import pytest
from ranges_support import bounds, ranges

from body_support import OF_ONE_FLOAT, Domain, in_rows
from onnx_support import make_model, node

N = np.zeros(1, "i8")


@pytest.mark.parametrize(
    "ends", [(0.25, 0.75), (1.25, 6), (-0.875, -0.125), (-2.75, -2.25), (-9, 9)]
)
def test_the_bounds_of_functions_hold_and_are_tight(embedded, ends):
    expressions = [f"np.{name}(v)" for name in OF_ONE_FLOAT]
    expressions += [f"math.{name}(v)" for name in ("erfc", "gamma", "lgamma")]
    lines = [f"y[{i}] = {each}" for i, each in enumerate(expressions)]
    rows = Domain(embedded, in_rows(expressions), "\n".join(["v = x[0]", *lines]))
    seen = rows.call(np.tile(np.linspace(*ends, 1001, dtype="f4"), (len(lines), 1)), N)
    picks = [node("Gather", ["all", f"i{i}"], f"y{i}") for i in range(len(lines))]
    model = make_model(
        [node("F1", ["x", "n"], "all", domain="T"), *picks],
        {"x": ("float32", [len(lines)]), "n": ("int64", [1])},
        [f"y{i}" for i in range(len(lines))],
        {f"i{i}": np.array([i]) for i in range(len(lines))},
        domains=["T"],
    )
    result = ranges(embedded, model, {"x": ends, "n": (0, 0)}, "--search-seconds=0")
    for i, (values, name) in enumerate(zip(seen, expressions, strict=True)):
        finite = values[np.isfinite(values)]
        if finite.size == 0:
            continue
        low, high = bounds(result, f"y{i}")
        assert low <= finite.min() <= finite.max() <= high, name
        if finite.size == values.size and ends[0] > 0 and "tan(" not in name:
            assert (low, high) == pytest.approx((finite.min(), finite.max()), 1e-4, 1e-4), name


def test_local_arrays_and_reordered_sums_are_bounded(embedded):
    body = """
        for i in range(x.shape[0]):
            t = np.zeros(n[0] + 1, np.float32)
            t[n[0]] = sum(np.tanh(v) for v in reorder_sums(x[i]))
            y[i, 0] = t[0]
    """
    model = Domain(embedded, body).model([100, 1000], [1])
    result = ranges(embedded, model, {"x": (-50, 50), "n": (0, 9)}, "--search-seconds=0")
    assert bounds(result, "y") == pytest.approx((-1000, 1000), rel=0.02)
