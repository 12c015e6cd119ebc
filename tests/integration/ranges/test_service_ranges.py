"""RangesService from Python: defaults, handles, limits, and malformed messages."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from onnx_support import Runner, make_model, node
from service_api import dtype_of, failure, inline, model_pb, ranges_pb

X = {"name": "x", "shape": [6], "splits": [{"starts": [0, 4]}], "lo": [-1, 2], "hi": [1, 3]}
RELU = {"op_type": "Relu", "inputs": ["x"], "outputs": ["y"]}
LOG = make_model([node("Log", "x", "y")], {"x": ("float32", [3])}, {"y": ("float32", [3])})
FROM_ZERO = [{"name": "x", "lo": 0, "hi": 1}]


def ask(service, **fields):
    request = ranges_pb.AbstractRequest(**{"inputs": [X], "nodes": [RELU], **fields})
    return service.ranges.Abstract(request).outputs


def piece_of(model, missing=0):
    data = model.SerializeToString()
    return {"piece": {"file": {"bytes": len(data) + missing}, "data": data}}


def stream(service, *messages):
    return list(service.ranges.Analyse(ranges_pb.AnalyseRequest(**it) for it in messages))


def analyse(service, **options):
    return stream(service, {"options": {"inputs": FROM_ZERO, **options}}, piece_of(LOG))


def test_a_query_needs_no_type_flags_outputs_or_cap(runner):
    [y] = ask(runner)
    assert (y.name, y.dtype, y.splits[0].starts) == ("y", dtype_of("float32"), [0, 4])
    assert (y.lo, y.hi, y.may_be_nan) == ([0, 2], [1, 3], [False, False])


def test_an_attribute_may_be_a_tensor_by_handle(runner):
    held = runner.upload(np.array([5, 5, 7], np.float32))
    constant = {"op_type": "Constant", "outputs": ["c"], "attributes": {"value": {"tensor": held}}}
    [c] = ask(runner, inputs=[], nodes=[constant])
    assert (c.splits[0].starts, c.lo) == ([0, 2], [5, 7])
    assert runner.release(held) == 1


def changed(**fields):
    return {"inputs": [{**X, **fields}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (changed(hi=[1]), "2 in lo, 1 in hi"),
        (changed(may_be_nan=[True]), "1 in may_be_nan"),
        (changed(lo=[0], hi=[1]), 'the input "x": its splits make 2 blocks'),
        (changed(lo=[0, np.nan]), 'the input "x", block [1]: an end is NaN'),
        (changed(splits=[]), "rank 1"),
        (changed(splits=[{}]), "axis 0 has no splits"),
        (changed(shape=[1] * 65), "65 axes"),
        (changed(dtype=99), "99"),
        (changed(name=""), "input 0 has no name"),
        ({"inputs": [X, X]}, 'two inputs have the name "x"'),
        ({"nodes": [{}]}, "no outputs"),
        ({"nodes": [{"op_type": "Stretch", "inputs": ["x"]}, RELU]}, "has no output"),
        ({"nodes": [{**RELU, "attributes": {"a": {}}}]}, "has no value"),
        ({"nodes": [RELU, RELU]}, "'y'"),
        ({"max_blocks": -1}, "give 1 to 1048576"),
    ],
)
def test_a_malformed_query_is_refused(runner, fields, words):
    code, message = failure(ask, runner, **fields)
    assert code == "INVALID_ARGUMENT"
    assert words in message


def test_the_blocks_of_a_query_count_against_the_budget(start_daemon):
    service = Runner(start_daemon("--memory-budget", "3MB").address)
    huge = changed(shape=[10**9])
    assert failure(ask, service, **huge, max_blocks=2**20)[0] == "RESOURCE_EXHAUSTED"
    assert ask(service, **huge)[0].hi == [1, 3]


def test_both_calls_get_the_default_timeout(start_daemon):
    service = Runner(start_daemon("--default-timeout", "1e-9").address)
    for code, message in (failure(ask, service), failure(analyse, service, search_seconds=0)):
        assert code == "DEADLINE_EXCEEDED"
        assert "default timeout" in message
    assert analyse(service, search_seconds=60)[0].result.report.findings


def test_a_witness_by_handle_feeds_a_run(runner):
    sample = runner.upload(np.ones(3, np.float32))
    samples = [{"name": "x", "tensor": sample}]
    [answer] = analyse(runner, samples=samples, result_form="RESULT_FORM_HANDLE")
    report = answer.result.report
    assert report.verdict == report.VERDICT_DEFECT
    [finding], [x] = report.findings, report.witness
    assert (finding.status, finding.reach) == (finding.STATUS_DEFECT, finding.REACH_REACHES)
    assert report.tensors[0].seen.lo == 1
    assert np.isinf(runner.run(LOG, {"x": x.tensor})["y"]).any()
    assert runner.release(sample, x.tensor) == 2


def test_the_converted_model_is_a_stream_that_load_takes(runner):
    inputs = [{"name": "x", "lo": 1, "hi": 2}]
    head, *rest = analyse(runner, inputs=inputs, as_dtype=dtype_of("float16"), convert=True)
    assert head.result.mixed.verdict == head.result.mixed.VERDICT_SAFE
    loaded = runner.models.Load(part.piece for part in rest)
    assert_array_equal(runner.outputs(loaded, {"x": np.ones(3, np.float32)})["y"], 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": []}, "--input x="),
        ({"inputs": [{"name": "x", "lo": 2, "hi": 1}]}, "x"),
        ({"inputs": [{"name": "x", "lo": np.nan}]}, "x"),
        ({"shapes": {"x": {"sizes": [-3]}}}, "x"),
        ({"as_dtype": dtype_of("int8")}, "float16"),
        ({"convert": True}, "--as"),
        ({"max_blocks": 2**40}, "give 1 to"),
        ({"search_seconds": np.nan}, "search_seconds"),
        ({"search_seconds": -1}, "search_seconds"),
        ({"result_form": 9}, "result_form"),
        ({"data_location": "d" * 5000}, "data_location"),
        ({"samples": [model_pb.NamedTensor(name="x")]}, 'the sample "x"'),
        ({"samples": [{"name": "x", "tensor": inline(np.ones(5, np.float32))}]}, "x"),
    ],
)
def test_malformed_options_are_refused(runner, options, words):
    code, message = failure(analyse, runner, **options)
    assert code == "INVALID_ARGUMENT"
    assert words in message


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "before the ONNX file"),
        ([piece_of(LOG), {"options": {}}], "only the first message"),
        ([piece_of(LOG, missing=1)], "lacks 1 of"),
    ],
)
def test_a_malformed_stream_is_refused(runner, messages, words):
    code, message = failure(stream, runner, *messages)
    assert code == "INVALID_ARGUMENT"
    assert words in message
