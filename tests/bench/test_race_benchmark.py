"""The turns, the types and the peers of the einsum families of `./dev bench`, at tiny sizes."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmark import trial, typed_jobs
from benchmark.jobs import Job
from benchmark.operands import random_operands
from benchmark.race import race, working_for
from benchmark.rounds import best_median, order_of_turns, play_rounds
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")

PRODUCT = Job("product", "gemm", "ik,kj->ij", [[24, 32], [32, 40]])
WIDENING = replace(PRODUCT, dtype="int32", operand_dtypes=["int8", "int8"])
# One job of each combination of types, at the size of PRODUCT.
TYPED = {
    str(job.operand_dtypes or job.dtype): replace(job, expr=PRODUCT.expr, shapes=PRODUCT.shapes)
    for job in typed_jobs.JOBS
    if not job.arrays
}


def verdicts(peer, job):
    """Tell for each of the peer's ways whether it gives the right result."""
    pytest.importorskip(peer)
    [(task, expected)] = trial.prepare(job, 1)
    return [trial.agree(job, trial.sample(way()), expected) for way in trial.ways_of(peer, task)]


def test_every_other_round_is_reversed():
    assert "".join(order_of_turns("abc", 3)) == "abccbaabc"


def test_neither_a_lucky_run_nor_a_slow_turn_counts():
    assert best_median([[1, 5, 6], [4, 4, 9], [20, 20, 20]]) == 4


def test_whoever_fails_a_turn_has_no_times():
    flaky = partial(next, iter([[0.1], []]))
    assert play_rounds({"flaky": flaky, "sound": lambda: [0.2]}, 3) == {"sound": [[0.2]] * 3}


def test_workers_do_not_inherit_settings_that_slow_openblas(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "256")
    before = dict(os.environ)
    with working_for("numpy", "job", 3):
        assert not {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & os.environ.keys()
        assert os.environ["OPENBLAS_NUM_THREADS"] == "3"
    assert dict(os.environ) == before


def test_a_gram_matrix_has_one_array_and_mixed_operands_keep_their_types():
    first, second = random_operands(Job("", "", "ik,jk->ij", [[2, 3]] * 2, arrays=[0, 0]))
    assert first is second
    mixed = replace(PRODUCT, dtype="complex64", operand_dtypes=["float32", "complex64"])
    assert [x.dtype.name for x in random_operands(mixed)] == mixed.operand_dtypes


def test_a_product_of_booleans_has_both_values():
    assert 0.2 < np.matmul(*random_operands(replace(PRODUCT, dtype="bool"))).mean() < 0.9


def test_integers_must_be_exact_and_nan_never_agrees():
    expected = np.array([1000.0, 1.0])
    assert trial.agree(PRODUCT, expected + 1, expected)
    assert not trial.agree(WIDENING, expected + 1, expected)
    assert not trial.agree(PRODUCT, expected * np.nan, expected)


def test_only_a_dense_product_of_two_matrices_is_one():
    assert PRODUCT.is_matrix_product
    for expr in ("ij,ij->ij", "ii,ij->ij", "ik,kj->ik", "ij,kl->ik", "ik,kj->i"):
        assert not Job("", "", expr, [[2, 2], [2, 2]]).is_matrix_product
    assert not replace(PRODUCT, strides=[[64, 1], [64, 1]]).is_matrix_product
    assert not replace(PRODUCT, shapes=[[24, 1], [32, 40]]).is_matrix_product


@pytest.mark.parametrize("peer", ["numpy", "torch", "jax", "onnxruntime", "pytblis", "aoclda"])
def test_a_peer_is_right_in_every_type_that_it_takes(peer):
    found = {name: verdicts(peer, job) for name, job in {"float32": PRODUCT, **TYPED}.items()}
    assert found["float32"]
    assert [name for name in found if not all(found[name])] == []


@pytest.mark.parametrize("expr", ["ik,kj->ij", "ki,kj->ij", "ik,jk->ij", "ki,jk->ji"])
@pytest.mark.parametrize(
    ("peer", "job"),
    [("torch", WIDENING)]
    + [("aoclda", replace(PRODUCT, dtype=x)) for x in ("float64", "complex64", "complex128")],
)
def test_a_routine_for_matrices_takes_any_transposes(peer, job, expr):
    shapes = [[job.extents()[x] for x in term] for term in expr[:5].split(",")]
    assert verdicts(peer, replace(job, expr=expr, shapes=shapes)) == [True]


def test_a_new_process_takes_up_the_way_that_was_chosen():
    [(task, _)] = trial.prepare(replace(PRODUCT, name="never chosen"), 1)
    [times] = trial.peer_turn("numpy", task, 1)
    assert times


def test_einloom_and_a_peer_both_get_a_time_after_a_job_that_fails():
    jobs = [replace(PRODUCT, shapes=[[2, 3], [5, 4]]), WIDENING]
    broken, good = race(jobs, ["numpy"], PACKAGES.parents[2], 1)
    assert (broken.ours, broken.peer_seconds) == (None, {"numpy": None})
    assert good.speedup() is not None
    assert good.ours.multiply_adds == good.peer_multiply_adds == 24 * 32 * 40


def test_a_wrong_result_of_ours_has_no_time(tmp_path, capfd):
    packages = tmp_path / "share/einloom/python"
    packages.mkdir(parents=True)
    (packages / "einloom.py").write_text("def einsum(expr, a, b): return 1.1 * a @ b\n")
    [result] = race([PRODUCT], [], tmp_path, 1)
    assert result.ours is None
    assert trial.DIFFERS in capfd.readouterr().err.replace("\\", "")
