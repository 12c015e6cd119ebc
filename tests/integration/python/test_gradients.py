"""Gradients and semirings, in the process and through a daemon."""

import json
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einloom
from einloom._gradients import gradients
from gradient_support import SEMIRINGS, SUMS, assert_close, cycle, random_network, reference

pytestmark = pytest.mark.usefixtures("package_environment")

A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4) % 5


class Overriding:
    shape = (2, 3)

    def __array_function__(self, *arguments):
        raise AssertionError("NumPy got the call")


@pytest.mark.parametrize(
    ("semiring", "dtype", "tolerance"),
    [(it, "f8", 1e-10) for it in SEMIRINGS]
    + [("plus-times", "c16", 1e-10), ("plus-times", "f4", 1e-4), ("log", "f4", 1e-4)],
)
def test_random_networks_agree_with_the_full_table(api, semiring, dtype, tolerance):
    for seed in range(60):
        expr, operands, cotangent = random_network(seed, dtype)
        want = reference(expr, operands, cotangent, semiring)
        got = api.value_and_grad(expr, *operands, cotangent=cotangent, semiring=semiring)
        assert_close(got, want, tolerance)
        assert {it.dtype for it in (got[0], *got[1])} == {np.dtype(dtype)}
        value = api.einsum(expr, *operands, semiring=semiring)
        assert_close((value, []), (want[0], []), tolerance)


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_random_plans_with_constants_and_slices_agree_with_the_full_table(api, semiring):
    for seed in range(60, 120):
        expr, operands, cotangent = random_network(seed)
        rng = np.random.default_rng(seed)
        constants = [i for i in range(len(operands)) if rng.random() < 0.4]
        variables = [i for i in range(len(operands)) if i not in constants]
        labels = sorted({*filter(str.isalpha, expr)})
        sliced = {it: int(rng.integers(1, 3)) for it in labels if rng.random() < 0.3}
        path = einloom.plan(expr, *operands).path
        plan = api.plan(
            expr, *operands, constants=constants, optimize=path, sliced=sliced, semiring=semiring
        )
        value, each = reference(expr, operands, cotangent, semiring)
        given = [operands[i] for i in variables]
        for _ in range(2):  # The second call takes the quick way.
            wrt = rng.permutation(len(given))[:3].tolist()
            got = plan.value_and_grad(*given, wrt=wrt, cotangent=cotangent)
            assert_close(got, (value, [each[variables[i]] for i in wrt]))
            assert_close((plan(*given), []), (value, []))


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_gradients_alone_are_those_that_come_with_the_value(semiring):
    expr, operands, cotangent, path = cycle()
    _, each = reference(expr, operands, cotangent, semiring)
    for given in (operands, [it.tolist() for it in operands]):
        for optimize in (None, path):
            got = gradients(expr, given, [3, 1], cotangent, optimize, semiring=semiring)
            assert_close((0, got), (0, [each[3], each[1]]))


def test_wrt_chooses_and_orders_the_gradients(api):
    of_a, of_b = np.ones((2, 4)) @ B.T, A.T @ np.ones((2, 4))
    for wrt, want in [(None, [of_a, of_b]), ([1, 0], [of_b, of_a]), (range(1), [of_a]), ((), [])]:
        assert_close(api.value_and_grad("ij,jk", A, B, wrt=wrt), (A @ B, want))
    got = api.value_and_grad(A, ["row", "bond"], B, ["bond", "z"], wrt=np.array([1]))
    assert_close(got, (A @ B, [of_b]))


def test_a_scalar_value_is_a_number_and_gradients_are_new_arrays(api):
    value, (of_scale, of_a) = api.value_and_grad(",ij->", 2.0, A, cotangent=3)
    assert (type(value), value) == (np.float64, 30)
    assert (type(of_scale), of_scale) == (np.ndarray, 45)
    assert_array_equal(of_a, np.full((2, 3), 6.0), strict=True)
    value, (own,) = api.value_and_grad("ij->ij", A, cotangent=A)
    assert not np.shares_memory(value, A) and not np.shares_memory(own, A)


def test_a_gradient_has_its_operands_type_or_else_the_results(api):
    for first, second, want in [
        ("f4", "f8", ["f4", "f8"]),
        ("f2", "i1", ["f2", "f2"]),
        (ml_dtypes.bfloat16, "f4", [ml_dtypes.bfloat16, "f4"]),
        ("f8", "c16", ["f8", "c16"]),
        (">f8", "f8", ["f8", "f8"]),
    ]:
        _, got = api.value_and_grad("ij,jk", A.astype(first), B.astype(second))
        assert [it.dtype for it in got] == want
        assert_array_equal(got[0].astype(float), np.ones((2, 4)) @ B.T)
    value, got = api.value_and_grad("ij,jk", A, B, dtype="f4", casting="same_kind")
    assert [it.dtype for it in (value, *got)] == ["f4", "f8", "f8"]


@pytest.mark.parametrize("semiring", SUMS)
def test_one_operand_is_summed_in_the_semiring_and_a_sum_of_nothing_is_its_zero(api, semiring):
    assert_allclose(api.einsum("ij->i", A, semiring=semiring), SUMS[semiring].reduce(A, 1))
    assert_array_equal(api.einsum("ij->ji", A, semiring=semiring), A.T)
    empty = api.einsum("ij,jk", np.ones((2, 0)), np.ones((0, 1)), semiring=semiring)
    assert_array_equal(empty, np.full((2, 1), np.inf if semiring == "min-plus" else -np.inf))


def test_a_semiring_writes_to_any_out(api):
    want = (A[:, :, None] + B).max(1)
    for out in (np.empty((4, 2)).T, np.empty((2, 4), "f4"), np.empty((2, 4), ">f8")):
        api.einsum("ij,jk", A, B, out=out, semiring="max-plus", casting="same_kind")
        assert_array_equal(out, want)


def test_an_impossible_result_has_no_marginals_though_nothing_is_summed(api):
    _, (of_a, of_b) = api.value_and_grad(
        "i,j->ij", np.array([-np.inf, 0]), np.zeros(3), semiring="log"
    )
    assert (of_a.tolist(), of_b.tolist()) == ([0, 3], [1, 1, 1])


def test_log_is_right_past_the_range_of_exp_and_with_impossible_states(api):
    a = np.array([[1000, 1000, -np.inf], [-np.inf] * 3])
    value, (marginals,) = api.value_and_grad("ij->i", a, semiring="log")
    assert_allclose(value, [1000 + np.log(2), -np.inf])
    assert_allclose(marginals, [[0.5, 0.5, 0], [0, 0, 0]])


@pytest.mark.parametrize("sliced", [[], ["a", "c"]])
@pytest.mark.parametrize("semiring", ["max-plus", "min-plus"])
def test_ties_give_one_consistent_assignment(api, semiring, sliced):
    differ = (1 - np.eye(3)) * (1 if semiring == "max-plus" else -1)
    path = [(0, 1), (0, 1)]
    plan = api.plan("ab,bc,ca->", *[(3, 3)] * 3, optimize=path, sliced=sliced, semiring=semiring)
    value, marks = plan.value_and_grad(differ, differ, differ)
    [(a, b)], [(b_again, c)], [(c_again, a_again)] = map(np.argwhere, marks)
    assert (a, b, c) == (a_again, b_again, c_again)
    assert abs(value) == len({a, b, c}) == 3


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_a_memory_limit_changes_no_gradient(api, semiring):
    expr = "abc,ade,bdf,cef->"
    operands = list(np.random.default_rng(0).random((4, 16, 16, 16)))
    want = einloom.value_and_grad(expr, *operands, semiring=semiring)
    assert_close(
        api.value_and_grad(expr, *operands, semiring=semiring, memory_limit="600KiB"), want
    )
    with pytest.raises(MemoryError):
        api.value_and_grad(expr, *operands, semiring=semiring, memory_limit="200KiB")


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_ranges_join_by_the_semirings_sum(api, semiring):
    expr, operands, cotangent, path = cycle()
    plan = api.plan(expr, *operands, optimize=path, sliced={"a": 1, "c": 2}, semiring=semiring)
    parts = [range(5), range(5, plan.slices)]
    first, second = (plan(*operands, slices=it) for it in parts)
    total = SUMS.get(semiring, np.add)(first, second)
    found = []
    for part, own in zip(parts, (first, second), strict=True):
        weights = {"plus-times": 1, "log": np.exp(own - total)}.get(semiring, own == total)
        found.append(plan.value_and_grad(*operands, cotangent=cotangent * weights, slices=part)[1])
    assert_close((total, [*map(np.add, *found)]), reference(expr, operands, cotangent, semiring))


def test_a_plan_keeps_its_semiring_with_named_sizes_and_in_a_pickle():
    plan = einloom.plan("ni,ij,jk->nk", ("n", 2), A, B, constants=[1, 2], semiring="log")
    for rows in (1, 5, 5):
        x = np.random.default_rng(rows).random((rows, 2))
        value, each = reference("ni,ij,jk->nk", [x, A, B], semiring="log")
        assert_close(plan.value_and_grad(x), (value, each[:1]))
        plan = pickle.loads(pickle.dumps(plan))
        assert_allclose(plan(x), value)
    assert plan.semiring == "log"


def test_constants_of_integers_are_folded_as_floats(api):
    plan = api.plan("i,ij,jk", (2,), A.astype(int), B.astype(int), constants=[1, 2], semiring="log")
    assert_allclose(plan(A[:, 0]), reference("i,ij,jk->k", [A[:, 0], A, B], semiring="log")[0])


def test_an_exported_plan_serves_only_the_semiring_that_it_names():
    usual = einloom.plan("ij,jk", A, B).export()
    named = json.loads(json.dumps(einloom.plan("ij,jk", A, B, semiring="min-plus").export()))
    assert "semiring" not in usual
    for exported in (usual, named):
        result = einloom.einsum("ij,jk", A, B, optimize=exported, semiring="min-plus")
        assert_array_equal(result, (A[:, :, None] + B).min(1))
    for function in (einloom.einsum, einloom.value_and_grad, einloom.plan):
        with pytest.raises(ValueError, match="give semiring='min-plus'"):
            function("ij,jk", A, B, optimize=named)


def test_gradients_stay_in_the_daemon_with_an_operand_and_large_ones_come_back(daemon):
    large = np.random.default_rng(0).random((400, 400))
    want = (large @ large, [large @ large.T, large.T @ large])
    with einloom.connect(daemon.address) as remote:
        assert_close(remote.value_and_grad("ij,jk", large, large, cotangent=large), want)
        held = remote.upload(large)
        for operand, cotangent in [(held, large), (large, held)]:
            value, each = remote.value_and_grad("ij,jk", operand, large, cotangent=cotangent)
            assert {type(it) for it in (value, *each)} == {einloom.RemoteTensor}
            assert_close((value, each), want)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"wrt": [2]}, ValueError, "wrt has operand 2, but there are 2"),
        ({"wrt": [-1]}, ValueError, "wrt has operand -1"),
        ({"wrt": [2**32]}, ValueError, "wrt has operand"),
        ({"wrt": [1, 1]}, ValueError, "twice"),
        ({"wrt": 0}, TypeError, "wrt must list"),
        ({"cotangent": np.ones(4)}, ValueError, "the cotangent has shape"),
        ({"cotangent": np.ones((2, 4), complex)}, ValueError, "the cotangent is complex128"),
        ({"cotangent": Overriding()}, TypeError, "asarray"),
        ({"semiring": "tropical"}, ValueError, "choose from plus-times, max-plus"),
        ({"dtype": object}, TypeError, "no type object"),
        ({"dtype": "f4"}, TypeError, "can't be cast"),
    ],
)
def test_wrong_requests_for_gradients_are_refused(api, options, error, words):
    with pytest.raises(error, match=words):
        api.value_and_grad("ij,jk", A, B, **options)


@pytest.mark.parametrize(
    ("operand", "options", "error", "words"),
    [
        (A, {"alpha": 2}, ValueError, "alpha can't be used with the semiring log"),
        (A, {"beta": 1, "out": np.ones(2)}, ValueError, "beta can't be used"),
        (A.astype("f4"), {"beta": 1, "out": np.ones(2), "dtype": "f4"}, ValueError, "beta can't"),
        (A, {"separate_exponent": True}, ValueError, "separate_exponent can't"),
        (A.astype(complex), {}, ValueError, "for real floats"),
        (A.astype(int), {}, ValueError, "for real floats"),
        (A.astype(object), {}, TypeError, "no semiring log"),
        (A.astype(np.longdouble), {}, TypeError, "no semiring log"),
        (Overriding(), {}, TypeError, "semiring"),
    ],
)
def test_what_has_no_meaning_in_a_semiring_is_refused(api, operand, options, error, words):
    with pytest.raises(error, match=words):
        api.einsum("ij->i", operand, semiring="log", **options)


def test_a_plan_refuses_what_has_no_meaning_in_its_semiring(api):
    plan = api.plan("ij,jk", A, B, semiring="max-plus")
    plan(A, B)
    for name in ("alpha", "separate_exponent"):
        with pytest.raises(ValueError, match=f"{name} can't be used"):
            plan(A, B, **{name: 2})
    with pytest.raises(ValueError, match="twice"):
        plan.value_and_grad(A, B, wrt=[0, 0])
    with pytest.raises(ValueError, match="for real floats"):
        api.plan("ij,jk", A, B, dtype=complex, semiring="max-plus")


def test_a_connection_takes_no_other_answer_from_an_old_daemon(old_daemon):
    with einloom.connect(old_daemon) as remote:
        assert remote.einsum("ij->", A) == 15
        with pytest.raises(ValueError, match="too old to have semirings"):
            remote.einsum("ij->", A, semiring="log")
        with pytest.raises(ValueError, match="too old to have gradients"):
            remote.value_and_grad("ij->", A)
