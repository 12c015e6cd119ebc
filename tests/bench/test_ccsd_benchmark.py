"""The equations, the comparison and the reports of `./dev bench --only ccsd`, at tiny sizes."""

import json

import numpy as np
import pytest

from benchmark import ccsd
from benchmark.ccsd_equations import first_guess, iterate, random_system
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")

CASE = ccsd.Case("complex128", 3, 4)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_equations_are_exact_for_two_electrons(dtype):
    system = random_system(2, 4, dtype)
    amplitudes = first_guess(system)
    for _ in range(40):
        amplitudes, energy, _ = iterate(np.einsum, system, amplitudes)

    g = system.integrals
    core = system.fock - np.einsum("piqi->pq", g[:, :2, :, :2])
    one = np.einsum("pr,qs->pqrs", core, np.eye(6))
    one = one + one.transpose(1, 0, 3, 2)
    p, q = np.triu_indices(6, 1)
    hamiltonian = (one - one.swapaxes(2, 3) + g)[p, q][:, p, q]
    exact = np.linalg.eigvalsh(hamiltonian)[0] - hamiltonian[0, 0]
    assert energy == pytest.approx(exact, rel=1e-9)


def test_small_differences_and_nan_disagree():
    ones = np.ones(3)
    assert ccsd.agree([ones + 1e-13], [ones])
    for wrong in (ones + 1e-8, ones * np.nan, ones[:1]):
        assert not ccsd.agree([wrong], [ones])


def test_einloom_agrees_with_a_peer_and_both_are_reported(tmp_path):
    assert ccsd.compare([CASE], {"opt_einsum": "3"}, PACKAGES.parents[2], 1, tmp_path)
    ours, theirs = json.loads((tmp_path / "ccsd.json").read_text())["results"]
    assert (ours["contender"], theirs["contender"]) == ("einloom", "opt_einsum")
    assert ours["term_seconds"].keys() == theirs["term_seconds"].keys()
    assert "| `ijef,abef->ijab` |" in (tmp_path / "ccsd.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("fault", "body"), [("wrong", "1.001 * numpy.einsum(*args)"), ("failed", "1 / 0")]
)
def test_a_faulty_package_fails_the_run(fault, body, tmp_path):
    packages = tmp_path / "share/einloom/python"
    packages.mkdir(parents=True)
    (packages / "einloom.py").write_text(f"import numpy\ndef einsum(*args): return {body}\n")
    assert not ccsd.compare([CASE], {"opt_einsum": "3"}, tmp_path, 1, tmp_path)
    assert f"| einloom | {fault} |" in (tmp_path / "ccsd.md").read_text(encoding="utf-8")
