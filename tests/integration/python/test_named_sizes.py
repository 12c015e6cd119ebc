"""Plans whose shapes have names in place of some sizes."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import einloom

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["f8", "c16", "i4"])
def test_one_plan_serves_every_size(api, dtype):
    w, v = RANDOM.integers(9, size=(5, 6)).astype(dtype), np.ones((6, 7), dtype)
    plan = api.plan("bi,ij,jk->bk", ("batch", 5), w, v, constants=[1, 2])
    assert (plan.shape, plan.path[0]) == (("batch", 7), (1, 2))
    folded = w @ v
    w[...] = 0
    for size in (3, 3, 0, 1, 50, 300, 3):
        x = RANDOM.integers(9, size=(size, 5)).astype(dtype)
        assert_allclose(plan(x), x @ folded, strict=True)


def test_names_may_be_summed_over_and_meet_an_axis_that_broadcasts(api):
    w = RANDOM.random((1, 4))
    plan = api.plan("...nd,...md,ne->...me", ("b", "n", "d"), ("m", "d"), w, constants=[2])
    assert plan.shape == ("b", "m", 4)
    for b, n, m, d in [(2, 3, 4, 5), (1, 1, 1, 1), (2, 0, 3, 4), (7, 60, 2, 0)]:
        x, y, out = RANDOM.random((b, n, d)), RANDOM.random((m, d)), np.ones((b, m, 4))
        plan(x, y, out=out, alpha=2, beta=1)
        assert_allclose(out, 1 + 2 * np.einsum("...nd,...md,ne->...me", x, y, w))


def test_a_call_gives_each_name_one_size(api):
    plan = api.plan("ij,ij,k->k", ("n", 3), ("n", 3), ("n",))
    x = np.ones((2, 3))
    assert_allclose(plan(x, x, np.ones(2)), [6, 6])
    with pytest.raises(ValueError, match="the size 'n' is 2 in operand 0, but 1 in operand 1"):
        plan(x, x[:1], np.ones(2))
    with pytest.raises(ValueError, match="the size 'n' is 2 in operand 0, but 4 in operand 2"):
        plan(x, x, np.ones(4))
    with pytest.raises(ValueError, match=r"shape \(2, 2\), but the plan is for \('n', 3\)"):
        plan(x[:, :2], x, np.ones(2))


def test_what_names_rule_out_is_refused():
    shapes = ("n", 4), (4, 5)
    with pytest.raises(ValueError, match="memory_limit needs a number for every size"):
        einloom.plan("ij,jk", *shapes, memory_limit="1GiB")
    with pytest.raises(ValueError, match="sliced needs a number for every size"):
        einloom.plan("ij,jk", *shapes, optimize=[(0, 1)], sliced=["j"])
    with pytest.raises(ValueError, match="has size 50, but axis 1 of operand 0 has the same label"):
        einloom.plan("ij,jk", (3, "n"), (50, 5))
    with pytest.raises(ValueError, match="operand 0 is constant, so its sizes can't be names"):
        einloom.plan("ij,jk", *shapes, constants={0: np.ones((50, 4))})


def test_it_can_be_pickled_and_exported():
    w, x = RANDOM.random((4, 5)), RANDOM.random((9, 4))
    plan = einloom.plan("ij,jk", ("n", 4), w, constants=[1])
    plan(x[:2])
    assert_allclose(pickle.loads(pickle.dumps(plan))(x), x @ w)
    exported = json.loads(json.dumps(plan.export()))
    assert exported["shapes"] == [["n", 4], [4, 5]]
    assert_allclose(einloom.plan("ij,jk", ("n", 4), (4, 5), optimize=exported)(x, w), x @ w)
