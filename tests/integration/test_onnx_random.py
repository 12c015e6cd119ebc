"""The operators that draw random numbers."""

import numpy as np
import pytest

from onnx_support import MODES, make_graph, make_model, node

COUNT = 20_000
LIKE = {"x": np.full([COUNT], 0.25, "f4")}
LOGITS = {"x": np.log(np.array([[0.2, 0.5, 0.3]], "f4"))}
# The operator, its feed and attributes, and the mean and variance of what it draws.
CASES = [
    ("RandomNormal", {}, {"shape": [COUNT], "mean": 3.0, "scale": 2.0}, 3, 4),
    ("RandomNormalLike", LIKE, {"dtype": 11}, 0, 1),
    ("RandomUniform", {}, {"shape": [100, COUNT // 100], "low": -1.0, "high": 5.0}, 2, 3),
    ("RandomUniformLike", LIKE, {"dtype": 10}, 1 / 2, 1 / 12),
    ("Bernoulli", LIKE, {}, 1 / 4, 3 / 16),
    ("Multinomial", LOGITS, {"sample_size": COUNT}, 1.1, 0.49),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
each_mode = pytest.mark.parametrize("mode", MODES)


def two_runs(runner, case, mode, **seed):
    op, feed, attributes, *_ = case
    loaded = runner.load(make_model([node(op, [*feed], "y", **attributes, **seed)], feed, "y"))
    runs = [runner.outputs(loaded, feed, mode)["y"].astype(float).ravel() for _ in range(2)]
    runner.unload(loaded)
    return np.array(runs)


def are_unrelated(a, b):
    return abs(np.corrcoef(a, b)[0, 1]) < 6 / np.sqrt(len(a))


@each_mode
@each_case
def test_each_run_draws_anew_from_the_right_distribution(runner, case, mode):
    *_, mean, variance = case
    first, second = two_runs(runner, case, mode, seed=1.0)
    assert first.mean() == pytest.approx(mean, abs=5 * np.sqrt(variance / COUNT))
    assert first.var() == pytest.approx(variance, rel=0.05)
    assert are_unrelated(first, second)
    assert are_unrelated(first[1:], first[:-1])


@each_case
def test_a_seed_gives_the_same_runs_after_each_load_and_in_each_mode(runner, case):
    compiled = two_runs(runner, case, "compile", seed=2.0)
    np.testing.assert_array_equal(two_runs(runner, case, "compile", seed=2.0), compiled)
    np.testing.assert_allclose(two_runs(runner, case, "compute", seed=2.0), compiled, atol=1e-5)
    assert are_unrelated(two_runs(runner, case, "compile", seed=3.0)[0], compiled[0])


@each_mode
def test_without_a_seed_each_load_differs(runner, mode):
    assert are_unrelated(*(two_runs(runner, CASES[0], mode)[0] for _ in range(2)))


@each_mode
def test_each_round_of_a_loop_draws_anew(runner, mode):
    flag = ("bool", [])
    body = make_graph(
        [node("Identity", "going", "again"), node("RandomUniform", "", "r", shape=[8], seed=4.0)],
        {"round": ("int64", []), "going": flag},
        {"again": flag, "r": ("float32", [8])},
    )
    loaded = runner.load(make_model([node("Loop", ["n", ""], "y", body=body)], {}, "y", {"n": 3}))
    rounds = np.concatenate([runner.outputs(loaded, {}, mode)["y"] for _ in range(2)])
    runner.unload(loaded)
    assert len(np.unique(rounds, axis=0)) == 6
