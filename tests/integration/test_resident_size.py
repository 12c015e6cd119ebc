"""The daemon's resident size stays within the margin of docs/reference/limits.md."""

import re
from pathlib import Path

import numpy as np
import pytest

import einloom
from admin_support import wait_until
from onnx_support import make_model, node

LIMITS = (Path(__file__).resolve().parents[2] / "docs/reference/limits.md").read_text()
FIXED_MIB = int(re.search(r"its memory budget plus (\d+) MiB", LIMITS)[1])
BUDGET_MIB = 300

pytestmark = pytest.mark.no_sanitizer("a sanitizer has memory of its own")


def mebibytes(daemon, field):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) >> 10


def chain(layers, width):
    """Each layer doubles an input of ones, and no two have equal weights."""
    nodes = [node("MatMul", f"x{i} w{i}", f"x{i + 1}") for i in range(layers)]
    weights = {f"w{i}": np.roll(2 * np.eye(width, dtype="f4"), i, 0) for i in range(layers)}
    return make_model(nodes, {"x0": ("f4", ["n", width])}, f"x{layers}", weights)


@pytest.fixture
def budgeted(start_daemon, package_environment):
    daemon = start_daemon(f"--memory-budget={BUDGET_MIB}MiB")
    with einloom.connect(daemon.address) as remote:
        yield daemon, remote
    assert mebibytes(daemon, "VmHWM") <= BUDGET_MIB + FIXED_MIB


def test_tensors_that_fill_little_of_a_huge_page_take_little_more(budgeted):
    daemon, remote = budgeted
    held = [remote.upload(np.ones(150_000, "f4")) for _ in range(350)]
    assert held[0].download().all()
    assert mebibytes(daemon, "RssAnon") < BUDGET_MIB


def test_the_memory_of_small_tensors_goes_back_to_the_system(budgeted):
    daemon, remote = budgeted
    held = [remote.upload(np.ones(15_000, "f4")) for _ in range(2000)]
    assert mebibytes(daemon, "RssAnon") > 110
    # Those that stay keep the heaps from shrinking by themselves.
    held = held[::50]
    remote.upload([1])  # A call releases what was collected.
    wait_until(lambda: mebibytes(daemon, "RssAnon") < 50)


def test_models_that_push_each_other_out_serve_many_shapes(budgeted):
    _, remote = budgeted
    models = []
    for layers, width in [(60, 384), (20, 768), (5, 1500), (70, 400)]:
        models.append(remote.load_model(chain(layers, width)))
        for batch in (1, 2, 30, 77, 200):
            [y] = models[-1].run({"x0": np.ones((batch, width), "f4")}).values()
            assert (y == 2.0**layers).all()
