"""The scripts in examples/, each of which checks its own answer."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("coupled_cluster.py", ["The residual's norm is"]),
        ("circuit_amplitude.py", ["<00000000|U|0> =", "<11111111|U|0> ="]),
        (
            "float16_check.py",
            ["All in float16: defect", "  square: ", "in float32: safe", "square is kept"],
        ),
        ("custom_operator.py", ["3.5  7.5 13.5 21.5 31.5", "the window must fit in X"]),
        ("hidden_markov_model.py", ["log-likelihood of the throws: -3", "of the dice right"]),
    ],
)
def test_an_example_runs_from_any_folder(script, printed, package_environment, tmp_path):
    done = subprocess.run(
        [sys.executable, EXAMPLES / script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    for text in printed:
        assert text in done.stdout
