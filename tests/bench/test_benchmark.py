"""The arithmetic, table, operands and workers of `./dev bench`, on made-up timings."""

import os
import re
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmark import ranges
from benchmark.jobs import Job, read_jobs
from benchmark.machine import Machine
from benchmark.model_files import disagreement, find_models, with_weights
from benchmark.operands import random_operands
from benchmark.results import ModelTiming, Result, Timing
from benchmark.table import markdown, models_markdown
from benchmark.worker import Worker, WorkerError
from onnx_support import make_model, node

pytestmark = pytest.mark.no_sanitizer("it runs only Python")

MACHINE = Machine("Abacus", 2, 256, 2e9, 1e9, 0.5e9, 1e9)
PRODUCT = Job("product", "gemm", "ik,kj->ij", [[100, 100], [100, 100]])


def timed(job=PRODUCT, seconds=2e-3, multiply_adds=1e6, **peers):
    return Result(job, Timing(seconds, 2 * seconds, multiply_adds), peers, 1e6)


@pytest.mark.parametrize(
    ("dtype", "seconds"),
    [("float32", 1e-3), ("float64", 2e-3), ("complex64", 4e-3), ("complex128", 8e-3)],
)
def test_the_roofline_counts_flops_by_type(dtype, seconds):
    assert timed(replace(PRODUCT, dtype=dtype)).roofline_seconds(MACHINE) == pytest.approx(seconds)


def test_the_roofline_takes_the_cheaper_path_and_the_larger_bound():
    assert timed(multiply_adds=9e6).roofline_seconds(MACHINE) == pytest.approx(1e-3)
    assert timed(multiply_adds=1).roofline_seconds(MACHINE) == pytest.approx(120e-6)


def test_narrow_types_and_repeated_arrays_have_no_share():
    for change in ({"dtype": "int32"}, {"arrays": [0, 0]}, {"operand_dtypes": ["int8", "float32"]}):
        assert timed(replace(PRODUCT, **change)).share(MACHINE) is None


def test_bytes_leave_out_what_is_never_read():
    job = Job("", "", "iij,j->ij", [[5, 5, 3], [1]], "float64", [[100, 10, 2], [1]])
    assert job.least_bytes() == 8 * (15 + 1 + 15)


def test_each_ceiling_is_the_best_measured():
    other = replace(MACHINE, float32_flops=1, read_bytes_per_second=3e9)
    assert MACHINE.best_with(other) == replace(MACHINE, read_bytes_per_second=3e9)


def test_the_table_has_means_blanks_and_failures():
    results = [
        timed(numpy=8e-3, torch=4e-3, jax=None, pytblis=1e-3),
        timed(replace(PRODUCT, name="second"), 0.125, jax=1.0),
        timed(replace(PRODUCT, name="alone", family="other"), 999.9e-6),
        Result(replace(PRODUCT, name="broken", family="other"), None, {"numpy": 5e-4}, 1e6),
    ]
    lines = markdown(results, MACHINE, {"torch": "2.0"}).splitlines()
    assert {
        "- Peak: 2.0 GFLOP/s in float32, 1.0 in float64",
        "- Peers: PyTorch 2.0",
        "| gemm | 2 | 4.00 | 2.00 | 0.50 (1 of 2) |  |  | 6% | 2% |",
        "| other | 2 |  |  |  |  |  | 100% | 200% |",
        "| product | 2 ms | 4 ms | PyTorch | 4 ms | 2.00 | 1 ms |  |  | 50% |",
        "| second | 125 ms | 250 ms | JAX | 1 s | 8.00 |  |  |  | 1% |",
        "| alone | 1 ms | 2 ms |  |  |  |  |  |  | 100% |",
        "| broken | failed |  | NumPy | 500 µs |  |  |  |  |  |",
    } <= set(lines)


def test_the_job_files_are_well_formed():
    jobs = read_jobs(Path(__file__).parent.glob("*.jsonl"), re.compile(""))
    assert len({job.name for job in jobs}) == len(jobs) > 0
    for job in jobs:
        assert "->" in job.expr
        assert job.least_bytes() > 0
        assert list(map(len, job.strides or job.shapes)) == list(map(len, job.shapes))


def test_a_view_lies_in_the_shortest_array_that_holds_it():
    (view,) = random_operands(Job("", "", "ij->ij", [[3, 2]], strides=[[-5, 2]]))
    (array,) = random_operands(Job("", "", "i->i", [[13]]))
    assert (view == array[[[10, 12], [5, 7], [0, 2]]]).all()


def misbehave(how):
    yield how
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "raise":
        raise ValueError(how)


def test_a_worker_outlives_an_error_and_a_crash():
    with closing(Worker(120)) as worker:
        for how, message in (("raise", "ValueError"), ("crash", "crashed")):
            items = worker.stream(misbehave, how)
            assert next(items) == how
            with pytest.raises(WorkerError, match=message):
                next(items)
        assert list(worker.stream(misbehave, "not")) == ["not"]


def test_a_worker_that_hangs_is_given_up():
    with closing(Worker(0.01)) as worker, pytest.raises(WorkerError, match="out of time"):
        list(worker.stream(signal.pause))


def test_the_mean_over_models_leaves_out_those_with_no_ratio():
    timings = [
        ModelTiming("a|b", "", 1e-3, 8e-3, 2, 0.5, 0),
        ModelTiming("c", "", 2e-3, 1e-3),
        ModelTiming("d", "wrong"),
    ]
    text = models_markdown(timings, 2, {})
    assert "| a&#124;b | 1 ms | 8 ms | 8.00 | 2 s | 500 ms | 0 |" in text
    assert "| d | wrong |" in text
    assert "2.00, over 2 of 3" in text


def test_models_are_chosen_by_family_or_by_name(tmp_path):
    def names(only):
        return [model.name for model in find_models(tmp_path, re.compile(only))]

    index = tmp_path / "index.json"
    index.write_text('\ufeff[{"file": "net.onnx",\r\n"inputs": {}}]\r\n', encoding="utf-8")
    assert (names("models"), names("net"), names("gemm")) == (["net", "minilm_128"], ["net"], [])
    index.write_text('[{"file": "net.onnx"}]')
    with pytest.raises(ValueError, match="lacks 'inputs'"):
        names("models")


def test_placeholders_become_weights_only_where_they_are_the_bulk(tmp_path):
    def weighted(**others):
        weights = {"shape": np.int64([4, 5]), **others}
        onnx.save(make_model([node("ConstantOfShape", "shape", "w")], {}, "w", weights), path)
        return onnx.load(with_weights(path, scratch)).graph

    path, scratch = tmp_path / "m.onnx", tmp_path / "scratch"
    scratch.mkdir()
    graph = weighted()
    assert not graph.node
    assert len(np.unique(onnx.numpy_helper.to_array(graph.initializer[-1]))) == 20
    assert weighted(real=np.ones(100)).node


@pytest.mark.parametrize(
    ("ours", "agrees"),
    [([100, 0.1, np.nan], True), ([100, 1, np.nan], False), ([100, 0, 0.0], False), ([1.0], False)],
)
def test_outputs_agree_within_a_share_of_the_largest(ours, agrees):
    assert (not disagreement({"y": np.array(ours)}, {"y": np.array([100, 0, np.nan])})) == agrees


def test_the_table_of_ranges_gives_the_verdicts_and_a_missed_target():
    verdicts = {"float32": ranges.Verdict("safe", 0), "float16": ranges.Verdict("defect", 3, "Log")}
    text = ranges.markdown(
        [ranges.Analysis("a", 1, 1.5, 9, verdicts, 2), ranges.Analysis("b", 5)], 2
    )
    assert "| a | 9 | 1.5 s | 1 s, missed | safe | defect: Log, and 2 more | 2 |" in text
    assert "| b |  | failed |" in text
