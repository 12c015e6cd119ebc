"""The cases, the check and the table of `./dev bench --only semiring`."""

import re
from pathlib import Path

import pytest

from benchmark.results import Row
from benchmark.semiring import PEER, Case, find_cases, markdown, race
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")


def test_cases_are_found_by_name() -> None:
    assert find_cases(re.compile("semiring/min")) == [Case("min-plus", "float32", 1024)]


@pytest.mark.parametrize(("reduction", "cell"), [("max", float), ("min", str)])
def test_only_results_that_agree_get_times(
    reduction: str, cell: type, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "tropical_gemm.py").write_text(
        f"def maxplus_matmul_f64(a, b): return (a[:, :, None] + b).{reduction}(1).ravel()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    row = race(Case("max-plus", "float64", 9), [PEER], PACKAGES.parents[2], 1)
    assert [*map(type, row.cells.values())] == [cell, cell]


def test_the_table_names_the_cases_that_miss_the_target() -> None:
    rows = [
        Row("fast", "", {"einloom": 1e-3, PEER: 4e-3}),
        Row("slow", "", {"einloom": 1e-3, PEER: 2e-3}),
    ]
    text = markdown(rows, 2, {PEER: "0.4.0"})
    assert "| fast | 1 ms | 4 ms | 4.00 |\n" in text
    assert "- Under the target of 3: slow.\n" in text
    assert "| fast | 1 ms |\n" in markdown(rows, 2, {})
