"""The processes, the check and the table of `./dev bench --only programs`, on made-up programs."""

import json
import os
import re
from pathlib import Path

import pytest

from benchmark.programs.cases import Program, find_programs
from benchmark.programs.section import Timing, compare, markdown
from package_support import PACKAGES

pytestmark = pytest.mark.no_sanitizer("it loads the Python package")

loaded = []


def needs_a_new_process_and_store(contender):
    loaded.append(contender)
    assert len(loaded) == 1
    if contender == "einloom":
        store = Path(os.environ["EINLOOM_STORE"])
        assert not store.exists()
        store.touch()
    return lambda: [-1.0]


def drifts(contender):
    return lambda: [-1.0001 if contender == "einloom" else -1.0]


def breaks(contender):
    return lambda: [1 / (contender != "einloom")]


def run(load, rounds, out):
    program = Program("toy", "pyscf", ("default", "pytblis", "einloom"), load)
    passed = compare([program], {"pyscf": "2"}, PACKAGES.parents[2], 1, rounds, out)
    results = json.loads((out / "programs.json").read_text())["results"]
    return passed, {it["contender"]: it["fault"] or len(it["seconds"]) for it in results}


def test_each_run_starts_afresh_and_an_absent_peer_is_left_out(tmp_path):
    assert run(needs_a_new_process_and_store, 2, tmp_path) == (True, {"default": 2, "einloom": 2})


@pytest.mark.parametrize(("load", "fault"), [(drifts, "wrong"), (breaks, "failed")])
def test_a_fault_of_ours_fails_the_run(load, fault, tmp_path):
    assert run(load, 1, tmp_path) == (False, {"default": 1, "einloom": fault})


def test_programs_are_chosen_by_name():
    assert [it.name for it in find_programs(re.compile("programs/(adc|tebd)"))] == ["adc3", "tebd"]


def test_the_table_has_medians_and_names_the_losses():
    lost = [
        Timing("a", "default", "", [4, 9, 3]),
        Timing("a", "numpy", "", [1]),
        Timing("a", "einloom", "", [2]),
    ]
    won = [Timing("b", "default", "", [3]), Timing("b", "einloom", "", [2])]
    text = markdown([lost, won], 2, {"quimb": "1"})
    assert "| a | 2 s | 4 s (3 s to 9 s) | 1 s |  | 0.50 |\n| b | 2 s | 3 s |  |  | 1.50 |" in text
    assert "Slower than the best peer: a.\n" in text
