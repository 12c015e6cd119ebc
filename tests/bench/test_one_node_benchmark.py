"""The jobs, the check and the table of `./dev bench --only one-node`."""

from dataclasses import replace

import pytest

from benchmark.jobs import Job
from benchmark.one_node import fits_one_node, markdown, race
from benchmark.results import Row
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")

PRODUCT = Job("product", "gemm", "iK,Kj->ji", [[2, 3], [3, 4]])


def test_a_node_takes_only_letters_and_real_row_major_operands():
    assert fits_one_node(PRODUCT)
    for change in ({"expr": "iα,αj->ji"}, {"dtype": "complex64"}, {"strides": [[1, 2], [4, 1]]}):
        assert not fits_one_node(replace(PRODUCT, **change))


def test_a_job_runs_both_ways_after_one_that_fails():
    broken, good = race([replace(PRODUCT, shapes=[[2, 3], [5, 4]]), PRODUCT], PACKAGES.parents[2])
    assert not broken.cells
    assert [*map(type, good.cells.values())] == [float, float]


def test_a_model_that_differs_from_its_einsum_is_wrong(tmp_path):
    packages = tmp_path / "share/einloom/python"
    packages.mkdir(parents=True)
    (packages / "einloom.py").write_text(
        "import numpy\n"
        "def einsum(*args): return numpy.ones(2)\n"
        "class load_model:\n"
        "    def __init__(self, model): pass\n"
        "    def run(self, feed): return {'out': numpy.zeros(2)}\n"
    )
    [row] = race([PRODUCT], tmp_path)
    assert row.cells["model"] == "wrong"


def test_the_table_names_the_long_jobs_that_miss_the_target():
    rows = [
        Row("level", "", {"einsum": 1e-3, "model": 1.25e-3}),
        Row("slow", "", {"einsum": 1e-3, "model": 2e-3}),
        Row("short", "", {"einsum": 50e-6, "model": 1e-3}),
        Row("broken", ""),
    ]
    text = markdown(rows, 2)
    assert "| slow | 1 ms | 2 ms | 2.00 |\n| broken | failed | failed |  |\n" in text
    assert "at 100 µs or less: 1.\n- Over the target of 1.3: slow.\n" in text
