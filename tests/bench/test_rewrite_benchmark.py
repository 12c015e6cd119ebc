"""The models, turns and tables of `./dev bench --only rewrite`, on made-up timings."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from benchmark.einsum_models import input_names, make_model
from benchmark.jobs import Job
from benchmark.results import Row
from benchmark.rewrite.cases import einsum_nodes, find_jobs
from benchmark.rewrite.report import markdown, passed
from benchmark.rounds import ROUNDS, take_turns

pytestmark = pytest.mark.no_sanitizer("it runs only Python")


def test_jobs_are_chosen_together_or_by_name():
    def families(only):
        return [job.family for job in find_jobs(Path(__file__).parent, re.compile(only))]

    assert set(families("rewrite")) == {"basic", "trees"}
    assert (families("rewrite/trees_tt$"), families("^trees")) == (["trees"], [])


@pytest.mark.parametrize(("length", "nodes"), [(51, 1), (52, 2), (120, 3)])
def test_a_job_is_cut_only_when_the_letters_run_out(length, nodes):
    labels = [chr(0x4E00 + i) for i in range(length + 1)]
    terms = ",".join(labels[i] + labels[i + 1] for i in range(length))
    job = Job("chain", "", f"{terms}->{labels[-1]}{labels[0]}", [[2, 2]] * length, "float64")
    path = [(0, 1)] + [(0, length - done) for done in range(2, length)]
    model = make_model(job, [node.to_onnx() for node in einsum_nodes(job, path)])
    assert len(model.graph.node) == nodes
    operands = np.random.default_rng(0).uniform(0, 1, (length, 2, 2))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [got] = session.run(None, dict(zip(input_names(job), operands, strict=True)))
    np.testing.assert_allclose(got, np.linalg.multi_dot(operands).T)


def test_ways_take_turns_and_a_hopeless_one_stops():
    calls, costs = [], {"a": 0.125, "b": 0.25, "slow": 2.0}
    ways = {name: lambda name=name: calls.append(name) for name in costs}
    times = take_turns(ways, lambda: sum(map(costs.get, calls)))
    assert times == {name: [cost] * calls.count(name) for name, cost in costs.items()}
    assert calls[:7] == ["a", "b", "slow", "b", "a", "a", "b"]
    assert [*map(calls.count, costs)] == [ROUNDS, ROUNDS, 1]


def test_the_targets_count_only_what_was_timed():
    rows = [
        Row("a", "basic", {"original": 1.0, "tree": 9.0, "layout": 2.0, "matmul": 1.5}),
        Row("b", "trees", {"original": "not run", "tree": 8.0, "layout": 2.0, "matmul": 1.0}, 2),
        Row("c", "trees", {"original": 4.0, "tree": 2.0, "layout": 2.0, "matmul": 1.0}),
        Row("d", "trees", {"original": 4.0, "tree": 2.0, "layout": 2.0, "matmul": "wrong"}),
    ]
    text = markdown(rows, 2, {"onnxruntime": "1"}, "cpu")
    assert "| b | not run | 8 s | 2 s | 1 s |  | 8.00 |" in text
    assert "matmul ÷ original: 1.50 (a), over 2 of 4" in text
    assert "tree ÷ matmul: 4.00, over 2 of 3" in text
    assert "its original is 2 nodes" in text
    assert "XLA" not in text
    assert [passed(row) for row in (*rows, Row("e", ""))] == [True, True, True, False, False]
