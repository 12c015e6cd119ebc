"""Contractions whose shape or operands get a way of their own give what the plain way gives."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom

pytestmark = pytest.mark.usefixtures("package_environment")


@pytest.mark.parametrize("dtype", ["f4", "c16", "i1", "?", "f2", ml_dtypes.bfloat16])
@pytest.mark.parametrize("expr", ["abcde->be", "abcde->bd", "abcde,abcde->ce", "abcde,abcde->ad"])
def test_sums_with_short_runs(expr, dtype):
    x = np.random.default_rng(0).integers(-1, 2, (39, 17, 11, 25, 3)).astype(dtype)
    operands = [x] * (expr.count(",") + 1)
    want = np.einsum(expr, *(it.real.astype("i8") for it in operands)).astype(dtype)
    assert_array_equal(einloom.einsum(expr, *operands), want, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "?", "f2"])
def test_an_array_times_its_transpose(dtype):
    x = np.random.default_rng(0).integers(-1, 2, (301, 67)).astype(dtype)
    other = np.roll(x, 1)
    for y in (x, other, x):
        assert_array_equal(einloom.einsum("ik,kj", x, y.T), x @ y.T, strict=True)


def test_a_sliding_window_of_bytes_loses_no_term():
    window = np.lib.stride_tricks.sliding_window_view(np.ones(1342, "u1"), 863)
    assert (einloom.einsum("ik,jk", window, window, dtype="i4") == 863).all()


def test_a_long_sum_needs_no_room_beyond_its_result():
    a, b = np.ones((200, 1000), "f4"), np.ones((1000, 20), "f4")
    limit = a.nbytes + b.nbytes + 200 * 20 * 4 + 4096
    assert_array_equal(einloom.einsum("ij,jk", a, b, memory_limit=limit), a @ b, strict=True)
