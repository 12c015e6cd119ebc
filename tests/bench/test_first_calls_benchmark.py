"""The jobs, the check and the table of `./dev bench --only first-calls`."""

import json
from itertools import islice

import pytest

from benchmark.first_calls.cases import FAMILIES, unseen_jobs
from benchmark.first_calls.section import BATCH, ROUNDS, Timing, compare, markdown
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")


@pytest.mark.parametrize("family", FAMILIES)
def test_no_job_repeats_and_every_run_has_the_same(family):
    jobs = list(islice(unseen_jobs(family), (1 + ROUNDS) * BATCH))
    assert len({(job.expr, str(job.shapes)) for job in jobs}) == len(jobs)
    assert jobs == list(islice(unseen_jobs(family), len(jobs)))
    assert max(job.least_bytes() for job in jobs) < 2**29


def test_the_first_batch_is_not_counted(tmp_path):
    assert compare(["small"], {"numpy": "2"}, PACKAGES.parents[2], 1, tmp_path, rounds=2)
    results = json.loads((tmp_path / "first-calls.json").read_text())["results"]
    counts = {it["library"]: len(it["seconds"]) for it in results}
    assert counts == {"einloom": 2 * BATCH, "numpy": 2 * BATCH}


@pytest.mark.parametrize(
    ("fault", "body"), [("wrong", "1.001 * numpy.einsum(*args)"), ("failed", "1 / 0")]
)
def test_a_faulty_package_fails_the_run(fault, body, tmp_path):
    packages = tmp_path / "share/einloom/python"
    packages.mkdir(parents=True)
    (packages / "einloom.py").write_text(f"import numpy\ndef einsum(*args): return {body}\n")
    assert not compare(["small"], {}, tmp_path, 1, tmp_path, rounds=1)
    assert f"| einloom | 0 | {fault} |" in (tmp_path / "first-calls.md").read_text(encoding="utf-8")


def test_the_table_compares_totals_and_medians():
    timings = [Timing("mid", "einloom", "", [1, 1, 10]), Timing("mid", "torch", "", [2, 2, 2])]
    assert "| mid | PyTorch | 3 | 6 s | 0.50 | 2 s | 2.00 | 2 s |" in markdown([timings], 2, {})
