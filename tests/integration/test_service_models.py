"""ModelService from Python: streams, handles, limits, and one model that many calls run."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onnx_support import MODES, Runner, endless_loop, make_model, node
from service_api import CHUNK, domain_pb, dtype_of, failure, model_pb, server_pb, tensor_pb

W = np.random.default_rng(0).standard_normal((8, 5), np.float32)
LAYER = make_model(
    [node("MatMul", "x w", "product"), node("Tanh", "product", "y")],
    {"x": ("float32", ["N", 8]), "w": W},
    {"y": ("float32", ["N", None])},
    {"w": W},
)


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 8), np.float32)


def with_table(elements):
    """A model that returns its one weight, which is in the file "table"."""
    model = make_model([node("Identity", "table", "y")], {}, "y")
    table = model.graph.initializer.add(name="table", dims=[elements])
    table.data_type, table.data_location = onnx.TensorProto.UINT8, onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    return model


def test_load_describes_the_inputs_without_defaults_and_the_outputs(runner):
    loaded = runner.load(LAYER, chunk=7)
    [x], [y] = loaded.inputs, loaded.outputs
    assert (x.name, y.name, x.type.dtype) == ("x", "y", dtype_of("float32"))
    assert [(dim.name, dim.size) for dim in x.type.shape.dims] == [("N", 0), ("", 8)]
    assert [(dim.name, dim.size) for dim in y.type.shape.dims] == [("N", 0), ("", 5)]


@pytest.mark.parametrize("mode", MODES)
def test_one_handle_serves_many_shapes_and_threads(runner, mode):
    loaded = runner.load(LAYER)

    def check(count):
        got = runner.outputs(loaded, {"x": rows(count)}, mode)["y"]
        assert_allclose(got, np.tanh(rows(count) @ W), atol=1e-5, strict=True)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, [3, 3, 3, 1, 0, 40] * 10))


def test_a_model_is_compiled_once(start_daemon):
    runner = Runner(start_daemon().address)
    loaded = runner.load(LAYER)
    counts = [runner.respond(loaded, {"x": rows(n)}).kernels_compiled for n in (2, 300, 2, 300)]
    assert [count > 0 for count in counts] == [True, False, False, False]


def test_tensors_come_and_go_by_handle_and_outlive_the_model(runner):
    table = np.random.default_rng(1).integers(256, size=3 * CHUNK + 5, dtype=np.uint8)
    source = runner.load(with_table(table.size), {"table": table.tobytes()})
    [held] = runner.respond(source, {}).outputs
    assert (runner.unload(source), runner.unload(source)) == (1, 0)
    assert failure(runner.respond, source, {})[0] == "NOT_FOUND"
    double = make_model([node("Add", "x x", "y")], {"x": table}, "y")
    assert_array_equal(runner.run(double, {"x": held.tensor})["y"], table + table)
    assert_array_equal(runner.fetch(held.tensor), table)


def test_a_later_run_leaves_an_earlier_result_alone(runner):
    loaded = runner.load(LAYER)
    [first] = runner.respond(loaded, {"x": rows(4)}, result_form="RESULT_FORM_HANDLE").outputs
    runner.respond(loaded, {"x": -rows(4)})
    assert_allclose(runner.fetch(first.tensor), np.tanh(rows(4) @ W), atol=1e-5)


def test_a_handle_is_of_one_kind(runner):
    loaded, tensor = runner.load(LAYER), runner.upload(W)
    assert "no model" in failure(runner.respond, tensor, {})[1]
    assert "no tensor" in failure(runner.fetch, tensor_pb.Tensor(handle=loaded.handle))[1]


def test_a_model_is_charged_until_it_is_released_or_expires(start_daemon):
    size = 2 * CHUNK
    files = with_table(size), {"table": bytes(size)}
    runner = Runner(start_daemon("--memory-budget", "3MiB").address)
    loaded = runner.load(*files)
    code, message = failure(runner.load, *files)
    assert (code, "table" in message) == ("RESOURCE_EXHAUSTED", True)
    runner.unload(loaded)
    runner.load(*files)
    # A graph with no weights is not free either.
    long = make_model([node("Neg", f"t{i}", f"t{i + 1}") for i in range(300)], {"t0": W}, "t300")
    runner.load(long)
    assert failure(lambda: [runner.load(long) for _ in range(20)])[0] == "RESOURCE_EXHAUSTED"

    runner = Runner(start_daemon("--handle-ttl", "0.05").address)
    loaded = runner.load(LAYER)
    time.sleep(0.1)
    assert failure(runner.respond, loaded, {"x": rows(1)})[0] == "NOT_FOUND"


def test_the_daemon_opens_no_data_file(runner, tmp_path):
    (tmp_path / "table").write_bytes(bytes(4))
    model = with_table(4)
    model.graph.initializer[0].external_data[0].value = str(tmp_path / "table")
    assert failure(runner.load, model)[0] == "INVALID_ARGUMENT"
    assert "missing" in failure(runner.load, with_table(4))[1]


def announce(size, name="", **fields):
    return {"file": {"name": name, "bytes": size}, **fields}


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "ended before"),
        ([{"data": b"x"}], "must announce"),
        ([announce(0, "table")], "comes first"),
        ([announce(-1)], "negative"),
        ([announce(2, data=b"x")], "lacks 1 of the 2"),
        ([announce(2), announce(0, "table")], "lacks 2 of the 2"),
        ([announce(2, data=b"x"), {"data": b"yz"}], "more than the 2"),
        ([announce(0), announce(0, "table"), announce(0, "table")], "twice"),
        ([announce(2**63 - 1)], "budget"),
    ],
)
def test_refuses_a_malformed_stream(runner, messages, words):
    assert words in failure(runner.models.Load, (model_pb.LoadRequest(**m) for m in messages))[1]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"repeat": -1}, "negative"),
        ({"mode": 9}, "mode"),
        ({"dump": 9}, "unknown value 9 of dump"),
        ({"result_form": 9}, "result_form"),
        ({"find_non_finite": True}, "compute mode"),
        ({"inputs": [{"name": "x"}]}, '"x"'),
        ({"inputs": [{"name": "x", "tensor": {"dtype": 12, "shape": [0, 8]}}] * 2}, "twice"),
    ],
)
def test_refuses_a_malformed_run(runner, fields, words):
    request = model_pb.RunRequest(handle=runner.load(LAYER).handle, **fields)
    code, message = failure(runner.models.Run, request)
    assert (code, words in message) == ("INVALID_ARGUMENT", True), message


@pytest.mark.parametrize("mode", MODES)
def test_an_endless_loop_gets_the_default_timeout(start_daemon, mode):
    runner = Runner(start_daemon("--default-timeout", "0.2").address)
    with pytest.raises(grpc.RpcError, match=r"default timeout of 0\.2 s"):
        runner.run(endless_loop(), {"x": np.zeros((2, 3), np.float32)}, mode)


def test_a_model_keeps_the_domains_that_it_was_loaded_with(start_daemon):
    runner = Runner(start_daemon().address)

    def register(expression):
        op = {"name": "A", "description": "a", "arg_num": 1, "properties": ["EXPR"]}
        spec = {"name": "D", "id": 1, "operators": [{**op, "einsum": expression}]}
        runner.domains.RegisterDomain(domain_pb.RegisterDomainRequest(spec=spec))

    model = make_model([node("A", "x", "y", domain="D")], {"x": W}, "y", domains=["D"])
    assert failure(runner.load, model)[0] == "INVALID_ARGUMENT"
    register("ij->ji")
    earlier = runner.load(model)
    register("ij->i")
    assert_allclose(runner.run(model, {"x": W})["y"], W.sum(1), atol=1e-5)
    runner.domains.RemoveDomain(domain_pb.RemoveDomainRequest(name="D"))
    assert_array_equal(runner.outputs(earlier, {"x": W})["y"], W.T)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("op", ["Identity", "Flatten"])
def test_results_that_are_views_of_handles_do_not_pile_up(start_daemon, op, mode):
    daemon = start_daemon()
    runner = Runner(daemon.address)
    loaded = runner.load(make_model([node(op, "x", "y")], {"x": W}, "y"))
    tensor, used = runner.upload(W), []
    for _ in range(10):
        response = runner.respond(loaded, {"x": tensor}, mode, result_form="RESULT_FORM_HANDLE")
        assert runner.release(tensor) == 1
        tensor = response.outputs[0].tensor
        used.append(runner.server.Status(server_pb.StatusRequest()).memory_used_bytes)
    assert used[-1] == used[1]
    assert_array_equal(runner.fetch(tensor), W)
    runner.respond(loaded, {"x": tensor}, mode, result_form="RESULT_FORM_HANDLE")
    assert daemon.stop() == 0
