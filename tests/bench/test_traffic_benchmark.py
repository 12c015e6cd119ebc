"""The turns, the check and the table of `./dev bench --only traffic`."""

import numpy as np
import onnx
import pytest

from benchmark.traffic.cases import Case, continuation
from benchmark.traffic.section import OURS, PEER, Cost, Outcome, agree, markdown, race
from onnx_support import make_model, node
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")


def save(op, folder):
    onnx.save(make_model([node(op, "x", "y")], {"x": ("f4", ["n"])}, "y"), folder / "m.onnx")
    return folder / "m.onnx"


def relu(folder):
    return save("Relu", folder)


def noise(folder):
    return save("RandomUniformLike", folder)


def growing(rng):
    x = np.ones(2, "f4")
    for _ in range(12):
        [y] = yield {"x": x}
        x = np.append(y, rng.standard_normal(1, "f4"))


@pytest.mark.parametrize(("fetch", "requests", "fault"), [(relu, 12, ""), (noise, 5, "wrong")])
def test_each_answer_is_compared(fetch, requests, fault):
    outcome = race(Case("m", fetch, growing, 1e-6), [OURS, PEER], PACKAGES.parents[2], 1)
    assert (outcome.requests, outcome.fault) == (requests, fault)
    assert (outcome.speedup() is None) == bool(fault)


def test_an_answer_of_another_shape_disagrees():
    assert not agree(np.ones(1), np.ones(2), 1)


def test_a_continuation_takes_the_likeliest_token_and_the_new_caches():
    requests = continuation(np.random.default_rng(0))
    assert next(requests)["past11"].shape == (1, 12, 0, 64)
    feed = requests.send([np.array([[[9, 0, 0], [0, 0, 9]]]), *range(12)])
    assert (feed["tokens"].tolist(), feed["past11"]) == ([[2]], 11)


def test_a_fault_has_no_part_in_the_mean():
    good = Outcome("good", 9, {OURS: Cost(1, 2, 30), PEER: Cost(0.5, 3, 20)})
    text = markdown([good, Outcome("bad", fault="wrong")], 2)
    assert (
        "| good | 9 | 2 s | 3 s | 1.50 | 1 s | 500 ms | 30 MiB | 20 MiB |\n| bad | wrong |" in text
    )
    assert "ratios: 1.50 (1 of 2)." in text
