"""The examples of docs/reference/operator-descriptions.md register and run."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = Path(__file__).resolve().parents[3] / "docs/reference/operator-descriptions.md"


@pytest.mark.parametrize(
    ("file", "call", "expected"),
    [
        ("signal_ops.py", ["signal.DIFFERENCE", "--attr", "lag=2"], [8, 12]),
        ("tiny.json", ["tiny.TOTAL"], 30),
    ],
)
def test_an_example_runs(embedded, file, call, expected):
    block = re.search(rf"<!-- file: {file} -->\n```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (embedded.folder / file).write_text(block[1])
    embedded.run("domain", "register", file)
    embedded.run(
        "call", call[0], *embedded.save(x=np.array([1, 4, 9, 16])), *call[1:], "-o", "y.npy"
    )
    assert embedded.load("y.npy").tolist() == expected
