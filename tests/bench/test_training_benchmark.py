"""The cases, the check and the table of `./dev bench --only training`, which need no PyTorch."""

import re
from pathlib import Path

import numpy as np
import opt_einsum
import pytest

from benchmark import training
from benchmark.training import Timing
from benchmark.worker import WorkerError


def test_a_tensor_train_is_a_layer_from_a_batch_to_one_like_it():
    case = training.tensor_train((2, 3, 4), rank=5, batch=7)
    assert case.shapes == ((7, 2, 3, 4), (2, 2, 5), (5, 3, 3, 5), (5, 4, 4))
    result = opt_einsum.contract(case.expr, *map(np.ones, case.shapes))
    np.testing.assert_array_equal(result, np.full((7, 2, 3, 4), 24 * 5 * 5.0), strict=True)


def test_a_peps_gives_the_squared_norm_of_its_state():
    case = training.peps(2, bond=3)
    sites = [*map(np.random.default_rng(0).standard_normal, case.shapes)]
    state = np.einsum("pab,qac,rbd,scd->pqrs", *sites)
    assert opt_einsum.contract(case.expr, *sites, *sites) == pytest.approx((state**2).sum())


def test_cases_are_chosen_by_name():
    found = training.find_cases(re.compile("training/tt"))
    assert [case.name for case in found] == ["tt_1024", "tt_4096"]


class Scripted:
    """Stands in for a worker."""

    def __init__(self, gradient):
        self.gradient = gradient

    def stream(self, generate, *_):
        if self.gradient is None:
            raise WorkerError("crashed")
        yield [np.array(self.gradient)] if generate is training._settle else [1, 2, 9]


@pytest.mark.parametrize(("ours", "fault"), [(1.001, "wrong"), (np.nan, "wrong"), (None, "failed")])
def test_a_contender_with_a_fault_gets_no_time(ours, fault):
    workers = dict(zip(training.NAMES, map(Scripted, [1.0, ours, 1.0]), strict=True))
    timings = training.race(training.CASES[0], workers, Path(), 1)
    assert [it.fault or it.median for it in timings] == [2, fault, 2]


def test_the_table_has_medians_and_their_ratios():
    race = [
        Timing("a", "opt_einsum", "", [4, 9, 5]),
        Timing("a", "einloom", "", [1, 2, 7]),
        Timing("a", "our_path", "failed"),
    ]
    assert "| a | 2 s | 5 s | 2.50 | failed |  |" in training.markdown([race], 2, {"torch": "2"})
