"""The files, the check and the table of `./dev bench --only gradients`."""

import numpy as np
import pytest

from benchmark.gradients import are_gradients, compare, markdown, read_uai
from benchmark.jobs import Job
from benchmark.results import Row
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")

UAI = "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.5 0.5\n6\n1 2 3 4 5 6\n"


@pytest.mark.parametrize("text", [UAI, "\ufeff" + UAI.replace("\n", "\r\n\r\n")])
def test_a_model_is_read(tmp_path, text):
    (tmp_path / "m.uai").write_bytes(text.encode())
    job, tables = read_uai(tmp_path / "m.uai")
    assert job.terms[0] == job.terms[1][0]
    assert [it.tolist() for it in tables] == [[0.5, 0.5], [[1, 2, 3], [4, 5, 6]]]


def test_a_model_that_is_cut_short_is_named(tmp_path):
    (tmp_path / "m.uai").write_text(UAI[:-4])
    with pytest.raises(ValueError, match=r"m\.uai is not a model"):
        read_uai(tmp_path / "m.uai")


def test_a_wrong_gradient_is_noticed():
    a, b = np.array([1.0, 2]), np.array([3.0, 5])
    assert are_gradients(np.array(a @ b), [a, b], [b, a])
    assert not are_gradients(np.array(a @ b), [a, b], [b, b])


def test_a_job_is_timed(tmp_path):
    job = Job("chain", "trees", "ij,jk,k->i", [[2, 3], [3, 4], [4]])
    assert compare([job], [], PACKAGES.parents[2], 1, tmp_path)
    assert "| chain |" in (tmp_path / "gradients.md").read_text()


def test_the_table_names_the_jobs_that_miss_the_target():
    rows = [Row(name, "", {"value": 1.0, "gradients": it}) for name, it in [("a", 1.0), ("b", 4.0)]]
    assert "ratios: 2.00.\n- Over the target of 3.5: b.\n" in markdown(rows, [], 2)
