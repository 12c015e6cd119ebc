"""The calls that the native module reads itself give what NumPy gives, mistakes included."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einloom

pytestmark = pytest.mark.usefixtures("package_environment")
A = np.arange(24.0).reshape(2, 3, 4)
B = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize(
    "axes", [0, 2, (1, 0), (-1, 1), ([2, 1], [1, 0]), [(-2, -1), (-3, -2)], ([], [])], ids=str
)
def test_tensordot(axes):
    assert_array_equal(einloom.tensordot(A, B, axes), np.tensordot(A, B, axes), strict=True)


@pytest.mark.parametrize(
    "axes", [1, 4, (3, 0), (1, -4), ([1, 1], [0, 0]), ([1, 2], [0]), (1, 0, 0), 2**70], ids=str
)
def test_tensordot_refuses(axes):
    with pytest.raises(ValueError, match="ax"):
        einloom.tensordot(A, B, axes)


def test_tensordot_broadcasts_nothing_and_gives_an_array():
    with pytest.raises(ValueError, match="sizes"):
        einloom.tensordot(A[:, :1], B, (1, 0))
    assert type(einloom.tensordot(A, A, 3)) is np.ndarray


@pytest.mark.parametrize("last", [[], [[40, 7]], [(7, 3, 40)], [[]]], ids=str)
def test_lists_of_labels(last):
    arguments = A, [40, 2, 3], B, (2, 3, 7), *last
    assert_array_equal(einloom.einsum(*arguments), np.einsum(*arguments), strict=True)


def test_out_is_written_and_returned():
    out = np.full((5, 2), np.nan).T
    assert einloom.einsum("abc,bcd", A, B, out=out) is out
    assert_array_equal(out, np.einsum("abc,bcd", A, B))
    square = np.arange(9.0).reshape(3, 3)
    einloom.einsum("ij->ji", square, out=square)
    assert_array_equal(square, np.arange(9.0).reshape(3, 3).T)
    with pytest.raises(TypeError, match="can't be cast"):
        einloom.einsum("abc,bcd", A, B, out=out.astype("f4"))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        einloom.einsum("abc,bcd", A, B, out=out)


def test_a_plan_that_has_run_still_checks_and_promotes():
    plan = einloom.plan("abc,bcd,d->a", A.shape, B.astype("f4"), (5,), constants=[1])
    for dtype in ("f4", "f4", "f8", "f8", "f4", "c8"):
        operands = A.astype(dtype), np.ones(5, dtype)
        want = np.einsum("abc,bcd,d->a", operands[0], B.astype("f4"), operands[1])
        assert_array_equal(plan(*operands), want, strict=True)
        assert_array_equal(plan(*operands, out=np.empty(2, dtype)), want, strict=True)
        with pytest.raises(ValueError, match="the plan is for"):
            plan(operands[0][:1], operands[1])
    assert_array_equal(pickle.loads(pickle.dumps(plan))(*operands), want, strict=True)
