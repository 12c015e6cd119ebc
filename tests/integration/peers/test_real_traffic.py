"""Published models agree with ONNX Runtime on each request of the benchmark's traffic."""

import pytest

from benchmark.traffic.cases import CASES
from benchmark.traffic.section import OURS, PEER, race
from package_support import PACKAGES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_request_gets_the_same_answer(case):
    outcome = race(case, [OURS, PEER], PACKAGES.parents[2], 2)
    assert (outcome.fault, outcome.requests >= 25) == ("", True)
