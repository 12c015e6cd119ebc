"""Sliced plans, their export and import, ranges of slices, and a separate exponent."""

import json
import pickle
import subprocess

import cotengra
import numpy as np
import opt_einsum
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from slicing_support import lattice, ring

import einloom
from einloom._local import InProcess
from einloom._remote import Remote

CHAIN = "ab,bc,cd->ad"
PATH = [(0, 1), (0, 1)]


def chain():
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(float) for shape in [(3, 5), (5, 4), (4, 2)]]


def variables(operands, constants):
    return [it for i, it in enumerate(operands) if i not in constants]


@pytest.fixture
def contractions(monkeypatch):
    """The operands of each contraction that the engine is asked for."""
    seen = []

    def spy_on(contract):
        def spy(backend, call):
            seen.append(call.operands)
            return contract(backend, call)

        return spy

    for backend in (InProcess, Remote):
        monkeypatch.setattr(backend, "contract", spy_on(backend.contract))
    monkeypatch.setattr(InProcess, "attempt", lambda *_: None)  # It would bypass the spy.
    return seen


def test_a_memory_limit_slices_a_plan(api):
    expr, operands = lattice(5, 6)
    whole = api.plan(expr, *operands)
    assert (whole.sliced, whole.slices, whole.extra_multiply_adds) == ({}, 1, 0)
    limit = int(whole.peak_bytes + 3 * sum(it.nbytes for it in operands)) // 4
    plan = api.plan(expr, *operands, memory_limit=limit)
    assert plan.slices == np.prod([-(-6 // block) for block in plan.sliced.values()]) > 1
    assert plan.peak_bytes <= limit
    assert_allclose(plan(*operands), opt_einsum.contract(expr, *operands))
    again = api.plan(expr, *operands, optimize=json.loads(json.dumps(plan.export())))
    assert again.export() == plan.export()


def test_a_seed_and_trials_repeat_a_search(package_environment, start_daemon):
    expr, operands = lattice(7, 2)
    with einloom.connect(start_daemon().address) as elsewhere:
        here, there = (
            [tuple(api.plan(expr, *operands, seed=i, search_trials=2).path) for i in range(4)]
            for api in (einloom, elsewhere)
        )
    assert here == there
    assert len(set(here)) > 1


def test_the_search_favours_products_of_constants(api):
    a, b = np.ones((40, 40)), np.ones((40, 40))
    assert api.plan("ij,jk,k", a, b, (40,)).path[0] == (1, 2)
    assert api.plan("ij,jk,k", a, b, (40,), constants=[0, 1]).path[0] == (0, 1)


def test_constants_of_a_sliced_plan_are_folded_once(api, contractions):
    a, b, c = chain()
    plan = api.plan(CHAIN, a, b, c.shape, constants=[0, 1], optimize=PATH, sliced=["c", "d"])
    assert [len(it) for it in contractions] == [2]
    assert_array_equal(plan(c), a @ b @ c)
    assert_array_equal(plan(c, slices=range(4)), (a @ b)[:, :2] @ c[:2])
    assert [len(it) for it in contractions] == [2, 2, 2]


@pytest.mark.parametrize("share", [0.6, 0.3, 0.15])
def test_constants_are_folded_once_under_a_memory_limit(api, contractions, share):
    expr, operands = lattice(5, 6)
    constants = range(20)
    fixed = sum(it.nbytes for it in operands)
    limit = int(fixed + share * (api.plan(expr, *operands).peak_bytes - fixed))
    plan = api.plan(expr, *operands, constants=constants, memory_limit=limit)
    assert plan.slices > 1
    given, expected = variables(operands, constants), opt_einsum.contract(expr, *operands)
    assert_allclose(plan(*given), expected)
    assert any(len(it) > 1 for it in contractions[:-1])
    contractions.clear()
    assert_allclose(plan(2 * given[0], *given[1:]), 2 * expected)
    [last] = contractions
    assert len(last) < len(operands)
    halves = range(plan.slices // 2), range(plan.slices // 2, plan.slices)
    assert_allclose(sum(plan(*given, slices=it) for it in halves), expected)


def test_a_constant_with_no_room_for_a_copy_is_read_where_it_is_held(api, contractions):
    w, x = np.arange(250_000.0).reshape(500, 500), np.ones(500)
    plan = api.plan("ij,j", w, x.shape, constants=[0], memory_limit=w.nbytes * 3 // 2)
    for _ in range(2):
        assert_array_equal(plan(x), w @ x, strict=True)
    first, second = (it[0] for it in contractions)
    assert first is second
    assert api is einloom or first.spare is not None
    assert first.shape == w.shape


@pytest.mark.parametrize("constants", [[], [0], [0, 1], [1, 2], [0, 1, 2]])
def test_slices_are_numbered_as_exported_whatever_is_constant(api, constants):
    a, b, c = operands = chain()
    sliced = {"b": 2, "d": 1, "c": 3}
    plan = api.plan(CHAIN, *operands, constants=constants, optimize=PATH, sliced=sliced)
    assert (plan.sliced, plan.slices) == (sliced, 12)
    given = variables(operands, constants)
    for number, (i, j, k) in enumerate(np.ndindex(3, 2, 2)):
        of_b, of_c, expected = slice(2 * i, 2 * i + 2), slice(3 * k, 3 * k + 3), np.zeros((3, 2))
        expected[:, j] = a[:, of_b] @ b[of_b, of_c] @ c[of_c, j]
        assert_array_equal(plan(*given, slices=range(number, number + 1)), expected)
    out = plan(*given, slices=range(5))
    assert plan(*given, slices=range(5, 12), out=out, beta=1) is out
    assert_array_equal(out, a @ b @ c)
    assert_array_equal(plan(*given), a @ b @ c)


def test_a_range_does_not_pay_for_folding_all_slices(api, contractions):
    a, b, c = chain()
    plan = api.plan(CHAIN, a, b, c.shape, constants=[0, 1], optimize=PATH, sliced=["b"])
    plan(c, slices=range(1))
    assert [len(it) for it in contractions] == [3]
    plan(c), plan(c)
    assert [len(it) for it in contractions] == [3, 2, 2, 2]


def test_a_sliced_plan_can_be_pickled(package_environment):
    a, b, c = chain()
    plan = einloom.plan(CHAIN, a, b, c, constants=[0, 1], optimize=PATH, sliced=["c"])
    copy = pickle.loads(pickle.dumps(plan))
    assert_array_equal(copy(c, slices=range(1, 3)), (a @ b)[:, 1:3] @ c[1:3])


@pytest.mark.parametrize("slices", [range(0), range(-1, 2), range(5), range(0, 4, 2), (0, 2)])
def test_a_wrong_range_is_refused(api, slices):
    plan = api.plan(CHAIN, *chain(), optimize=PATH, sliced=["c"])
    with pytest.raises((ValueError, TypeError), match=r"within range\(4\)|must be a range"):
        plan(*chain(), slices=slices)


def test_an_exported_plan_needs_only_its_path_and_takes_bare_labels(api):
    a, b, c = chain()
    arguments = a, [0, 1], b, [1, 12], c, [12, 3]
    assert api.plan(*arguments, optimize={"path": PATH, "note": 1}).slices == 1
    exported = {"path": PATH, "sliced": [12, "0", {"label": "1", "block": 2}, {"label": 3}]}
    plan = api.plan(*arguments, optimize=exported)
    assert [*plan.sliced.items()] == [("12", 1), ("0", 1), ("1", 2), ("3", 1)]
    assert plan.export()["sliced"][2] == {"label": "1", "block": 2}
    assert api.plan(*arguments, optimize=exported, sliced=[]).slices == 1
    assert_array_equal(api.einsum(*arguments, optimize=plan.export()), a @ b @ c)
    wide = (it.astype(np.longdouble) for it in (a, b, c))
    assert_array_equal(api.einsum(CHAIN, *wide, optimize=plan.export()), a @ b @ c)


@pytest.mark.parametrize(
    ("exported", "kind", "words"),
    [
        ({}, ValueError, "must have a 'path'"),
        ({"path": "greedy"}, TypeError, "list of steps"),
        ({"path": PATH, "shapes": [[3, 5]]}, ValueError, "for 1 operands, but there are 3"),
        ({"path": PATH, "shapes": [[3, 5], [5, 4], [4]]}, ValueError, "operand 2 has shape"),
        ({"path": PATH, "shapes": 3}, TypeError, "lists of integers"),
        ({"path": PATH, "sliced": ["z"]}, ValueError, "no such label"),
        ({"path": PATH, "sliced": ["b", "b"]}, ValueError, "listed twice"),
        ({"path": PATH, "sliced": "bc"}, TypeError, "must list labels"),
        ({"path": PATH, "sliced": [{"block": 1}]}, TypeError, "string or an integer"),
        ({"path": PATH, "sliced": [{"label": "b", "block": 0}]}, ValueError, "give 1 to"),
        ({"path": PATH, "sliced": [{"label": "b", "block": 1.5}]}, TypeError, "an integer"),
    ],
)
def test_a_wrong_exported_plan_is_refused(api, exported, kind, words):
    for function in (api.plan, api.einsum):
        with pytest.raises(kind, match=words):
            function(CHAIN, *chain(), optimize=exported)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sliced": ["b"]}, "give the path too"),
        ({"seed": -1}, "seed is -1"),
        ({"search_trials": 1, "search_seconds": 1}, "not both"),
    ],
)
def test_wrong_options_of_a_search_are_refused(api, options, words):
    with pytest.raises(ValueError, match=words):
        api.plan(CHAIN, *chain(), **options)


def test_a_tree_of_cotengra_keeps_its_path_and_its_slices_under_other_names(api):
    expr, operands = lattice(4, 3, open_legs=1)
    names = sorted(set(expr) - set(",->"))
    renamed = expr.translate(str.maketrans("".join(names), "".join(reversed(names))))
    tree = cotengra.einsum_tree(renamed, *(it.shape for it in operands), optimize="greedy")
    tree.slice_(target_slices=9, allow_outer=False)
    plan = api.plan(expr, *operands, optimize=tree)
    assert plan.slices == tree.nslices >= 9
    assert [*map(sorted, plan.path)] == [*map(sorted, tree.get_path())]
    for i in range(plan.slices):
        assert_allclose(plan(*operands, slices=range(i, i + 1)), tree.contract_slice(operands, i))
    assert_allclose(api.einsum(expr, *operands, optimize=tree), tree.contract(operands))


def test_a_tree_s_indices_are_found_among_integers_and_ellipses(api):
    a, b = np.arange(120.0).reshape(2, 3, 4, 5), np.arange(15.0).reshape(5, 3)
    tree = cotengra.ContractionTree.from_path(
        ["wxyz", "zx"], "wxy", dict(zip("wxyz", a.shape, strict=True)), path=[(0, 1)]
    )
    tree.remove_ind_("z").remove_ind_("x")
    for arguments, summed in [
        (("... j k, k...", a, b), "k"),
        ((a, [..., 1, 20], b, [20, ...]), "20"),
    ]:
        assert [*api.plan(*arguments, optimize=tree).sliced] == ["...1", summed]
        assert_array_equal(api.einsum(*arguments, optimize=tree), np.einsum(*arguments))
    assert api.einsum("ij->", b, optimize=cotengra.einsum_tree("ab->", b.shape)) == b.sum()


def test_a_tree_that_projects_or_is_for_another_network_is_refused(api):
    a, b, c = chain()
    tree = cotengra.einsum_tree(CHAIN, a.shape, b.shape, c.shape, canonicalize=False)
    with pytest.raises(ValueError, match="projects index 'b'"):
        api.plan(CHAIN, a, b, c, optimize=tree.remove_ind("b", project=0))
    with pytest.raises(ValueError, match="for 3 operands"):
        api.plan("ab,bc", a, b, optimize=tree)
    with pytest.raises(ValueError, match="operand 2 has 1 axes"):
        api.plan("ab,bc,c", a, b, (4,), optimize=tree)
    with pytest.raises(ValueError, match="another network"):
        api.einsum("ab,cb,cd", a, b.T, c, optimize=tree)


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_a_separate_exponent_holds_what_float64_can_t(api, contractions, scale):
    expr, operands, logarithm = ring(40, scale)
    assert not 0 < api.einsum(expr, *operands) < np.inf
    mantissa, exponent = api.einsum(expr, *operands, separate_exponent=True)
    assert (type(mantissa), type(exponent)) == (np.float64, int)
    assert np.log2(mantissa) + exponent == pytest.approx(logarithm, abs=1e-9)

    path = api.plan(expr, *operands, constants=range(38)).path
    plan = api.plan(expr, *operands, constants=range(38), optimize=path, sliced=["a"])
    mantissa, exponent = plan(*operands[38:], separate_exponent=True)
    assert np.log2(mantissa) + exponent == pytest.approx(logarithm, abs=1e-9)
    contractions.clear()
    halves = [plan(*operands[38:], slices=range(i, i + 1), separate_exponent=True) for i in (0, 1)]
    assert sum(np.ldexp(it, own - exponent) for it, own in halves) == pytest.approx(mantissa)
    assert [len(it) for it in contractions] == [3, 3]


@pytest.mark.parametrize("dtype", ["f8", ">f8", "c16"])
def test_a_mantissa_may_go_to_out(api, dtype):
    a, out = np.full((2, 2), 2.0**600), np.zeros(2, dtype)
    mantissa, exponent = api.einsum("ij,ij->i", a, a, out=out, alpha=3, separate_exponent=True)
    assert mantissa is out
    assert_array_equal(out * 2.0 ** (exponent - 1200), [6, 6])


def test_a_mantissa_may_go_to_another_type_in_a_daemon(package_environment, daemon):
    with einloom.connect(daemon.address) as api:
        a, out = np.full(2, 2.0**100, "f4"), api.upload(np.zeros(2))
        _, exponent = api.einsum("i,i->i", a, a, dtype="f4", out=out, separate_exponent=True)
        assert_array_equal(np.ldexp(out.download(), exponent), [2.0**200] * 2)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"dtype": int, "casting": "unsafe"}, ValueError, "is for floats"),
        ({"dtype": np.longdouble}, TypeError, "can't keep its exponent"),
        ({"out": np.zeros((), complex), "dtype": float, "beta": 1}, ValueError, "beta must be 0"),
    ],
)
def test_a_separate_exponent_is_refused_where_it_has_no_meaning(api, options, kind, words):
    with pytest.raises(kind, match=words):
        api.einsum("i->", np.ones(2), separate_exponent=True, **options)


def test_the_command_line_and_python_read_each_other_s_plans(
    package_environment, bin_dir, tmp_path
):
    def run(*arguments):
        return subprocess.check_output([bin_dir / "einloom", *arguments], cwd=tmp_path)

    operands = chain()
    for name, operand in zip("abc", operands, strict=True):
        np.save(tmp_path / name, operand)
    options = "--shapes=3x5,5x4,4x2", "--path=[(0,1),(0,1)]", "--sliced=b:2,d", "--json"
    plan = einloom.plan(CHAIN, *operands, optimize=json.loads(run("plan", CHAIN, *options)))
    assert plan.sliced == {"b": 2, "d": 1}
    (tmp_path / "plan.json").write_text(json.dumps(plan.export()))
    run(
        "einsum",
        CHAIN,
        "a.npy",
        "b.npy",
        "c.npy",
        "--plan=plan.json",
        "--slices=1:4",
        "-o",
        "r.npy",
    )
    assert_array_equal(np.load(tmp_path / "r.npy"), plan(*operands, slices=range(1, 4)))
