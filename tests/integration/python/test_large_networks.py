"""Graphical models, and expressions of very many operands."""

import numpy as np
import pytest

import einloom

pytestmark = pytest.mark.usefixtures("package_environment")


def test_an_ising_model_has_the_partition_function_of_its_transfer_matrix():
    rows, columns = 8, 30
    bond = np.exp(0.3 * np.array([[1.0, -1.0], [-1.0, 1.0]]))
    sites = [(row, column) for row in range(rows) for column in range(columns)]
    pairs = [((i, j), (i + 1, j)) for i, j in sites if i + 1 < rows]
    pairs += [((i, j), (i, j + 1)) for i, j in sites if j + 1 < columns]
    found = einloom.einsum(*(it for pair in pairs for it in (bond, list(pair))), [])

    spins = 1 - 2 * (np.arange(2**rows)[:, None] >> np.arange(rows) & 1)
    within = np.exp(0.3 * (spins[:, 1:] * spins[:, :-1]).sum(axis=1))
    transfer = np.exp(0.3 * spins @ spins.T) * within
    assert found == pytest.approx((within @ np.linalg.matrix_power(transfer, columns - 1)).sum())


def test_a_chain_of_150_000_operands_is_contracted():
    length, shear = 150_000, np.array([[1.0, 1.0], [0.0, 1.0]])
    operands = (it for i in range(length) for it in (shear, [i, i + 1]))
    assert einloom.einsum(*operands, [0, length]).tolist() == [[1, length], [0, 1]]


def test_too_many_operands_are_refused_with_the_limit():
    with pytest.raises(MemoryError, match="500001 operands, but the limit is 500000"):
        einloom.einsum("," * 500_000, *[np.ones(())] * 500_001)


@pytest.mark.parametrize("effort", [{"search_seconds": 0.01}, {"search_trials": 1}])
def test_a_path_with_an_effort_starts_a_search(api, effort):
    job, poor = ("ij,jk,k->i", (64, 64), (64, 64), (64,)), [(0, 1), (0, 1)]
    assert api.plan(*job, optimize=poor).path == poor
    assert api.plan(*job, optimize=poor, **effort).multiply_adds == 2 * 64 * 64
