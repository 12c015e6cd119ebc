"""The models of `einloomd --models`, as a user of tritonclient sees them."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_dtypes
import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from numpy.testing import assert_allclose, assert_array_equal
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from admin_support import ADMIN, Admin, wait_until
from conftest import Daemon
from inference_api import INFERENCE_FILE, INFERENCE_SERVICE
from onnx_support import endless_loop, make_model, node
from service_api import Service, failure, server_pb

WEIGHTS = np.linspace(-1, 1, 4 * 300, dtype="f4").reshape(4, 300)
X = np.arange(8, dtype="f4").reshape(2, 4)
RAW = X.tobytes()
LISTS = {
    "bool": "bool_contents",
    **dict.fromkeys(["int8", "int16", "int32"], "int_contents"),
    "int64": "int64_contents",
    **dict.fromkeys(["uint8", "uint16", "uint32"], "uint_contents"),
    "uint64": "uint64_contents",
    "float32": "fp32_contents",
    "float64": "fp64_contents",
}


def dense(weights=WEIGHTS):
    nodes = [node("MatMul", "x w", "sums"), node("Relu", "sums", "y"), node("Neg", "x", "minus")]
    outputs = {"y": ("f4", ["batch", weights.shape[1]]), "minus": None}
    return make_model(nodes, {"x": ("f4", ["batch", 4])}, outputs, {"w": weights})


def unary(op_type, dtype, **attributes):
    return make_model([node(op_type, "x", "y", **attributes)], {"x": (dtype, ["n"])}, "y")


def save(folder, **models):
    """A model may also be the bytes of its file."""
    for name, model in models.items():
        data = model if isinstance(model, bytes) else model.SerializeToString()
        (folder / f"{name}.onnx").write_bytes(data)
    return folder


def inputs_of(**arrays):
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def refusal(call, *args, **kwargs):
    with pytest.raises(InferenceServerException) as caught:
        call(*args, **kwargs)
    return caught.value.status().removeprefix("StatusCode."), caught.value.message()


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_grpc_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def served(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(dense(), folder / "dense.onnx", save_as_external_data=True, location="dense.data")
    save(folder, **{name: unary("Identity", name) for name in [*LISTS, "float16"]})
    shape = {"shape": np.array([-1, 2])}
    save(
        folder,
        bfloat16=unary("Identity", ml_dtypes.bfloat16),
        count=unary("Cast", "bool", to=onnx.TensorProto.UINT8),
        pairs=make_model([node("Reshape", "x shape", "y")], {"x": ("f4", ["n"])}, "y", shape),
    )
    for place, op_type in {"sign/9": "Abs", "sign/10": "Neg", "plain": "Neg"}.items():
        (folder / place).mkdir(parents=True)
        save(folder / place, model=unary(op_type, "f4"))
    (folder / "sign/config.pbtxt").write_text('name: "sign"\n')
    (folder / "notes").mkdir()
    (folder / ".partial.onnx").write_text("no model")
    running = Daemon(bin_dir / "einloomd", tmp_path_factory.mktemp("daemon"), "--models", folder)
    yield running
    assert running.stop() == 0, running.log()


@pytest.fixture(scope="module")
def client(served):
    with triton.InferenceServerClient(served.address) as opened:
        yield opened


@pytest.fixture(scope="module")
def infer(served):
    """Sends the fields of a request as they are, which tritonclient would check first."""
    with grpc.insecure_channel(served.address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        yield lambda **fields: stub.ModelInfer(service_pb2.ModelInferRequest(**fields), timeout=60)


def test_our_messages_and_calls_are_those_of_tritonclient():
    def fields(message):
        found = {}
        for it in message.fields:
            inner = it.message_type and (it.message_type.full_name, fields(it.message_type))
            found[it.name] = it.number, it.type, it.is_repeated, inner
        return found

    for name, ours in INFERENCE_FILE.message_types_by_name.items():
        assert fields(ours) == fields(service_pb2.DESCRIPTOR.message_types_by_name[name])
    theirs = service_pb2.DESCRIPTOR.services_by_name[INFERENCE_SERVICE.name]
    assert len(INFERENCE_SERVICE.methods) == 6
    for ours in INFERENCE_SERVICE.methods:
        method = theirs.methods_by_name[ours.name]
        assert ours.full_name == method.full_name
        assert ours.input_type.full_name == method.input_type.full_name
        assert ours.output_type.full_name == method.output_type.full_name


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("dense") and client.is_model_ready("dense", "1")
    assert not client.is_model_ready("dense", "2") and not client.is_model_ready("notes")
    assert client.get_server_metadata().name == "einloom"
    assert client.get_model_metadata("dense", as_json=True) == {
        "name": "dense",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": ["-1", "4"]}],
        "outputs": [
            {"name": "y", "datatype": "FP32", "shape": ["-1", "300"]},
            {"name": "minus", "datatype": "FP32", "shape": ["-1", "4"]},
        ],
    }


def test_a_model_answers_batches_of_any_size_from_many_threads(client):
    def check(batch):
        x = np.random.default_rng(batch).random((batch, 4), "f4")
        result = client.infer("dense", inputs_of(x=x), request_id=f"#{batch}")
        assert result.get_response().id == f"#{batch}"
        assert_allclose(result.as_numpy("y"), np.maximum(x @ WEIGHTS, 0), atol=1e-5, strict=True)
        assert_array_equal(result.as_numpy("minus"), -x, strict=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [1, 0, 2, 7, 33, 5000]))


def test_only_the_outputs_that_are_asked_for_come_back(client):
    result = client.infer("dense", inputs_of(x=X), outputs=[triton.InferRequestedOutput("minus")])
    assert result.as_numpy("y") is None
    assert_array_equal(result.as_numpy("minus"), -X)


def test_a_folder_serves_its_highest_version(client):
    x = inputs_of(x=np.float32([1, -2]))
    for name, version in [("sign", "10"), ("plain", "1")]:
        result = client.infer(name, x)
        assert result.get_response().model_version == version
        assert_array_equal(result.as_numpy("y"), [-1, 2])
    code, message = refusal(client.infer, "sign", x, model_version="9")
    assert code == "NOT_FOUND" and "served in version 10" in message


@pytest.mark.parametrize("name", LISTS)
def test_elements_come_as_bytes_or_in_the_list_of_their_type(client, infer, name):
    limits = np.iinfo(name) if "int" in name else None
    x = np.array([limits.min, 1, limits.max] if limits else [0, 1, -2.5], name)
    assert_array_equal(client.infer(name, inputs_of(x=x)).as_numpy("y"), x, strict=True)
    given = {"name": "x", "datatype": np_to_triton_dtype(x.dtype), "shape": [3]}
    response = infer(model_name=name, inputs=[given | {"contents": {LISTS[name]: x.tolist()}}])
    assert_array_equal(triton.InferResult(response).as_numpy("y"), x, strict=True)


@pytest.mark.parametrize(("name", "datatype"), [("float16", "FP16"), ("bfloat16", "BF16")])
def test_halves_come_as_bytes(infer, name, datatype):
    data = np.array([1, -2.5], name).tobytes()
    given = {"name": "x", "datatype": datatype, "shape": [2]}
    response = infer(model_name=name, inputs=[given], raw_input_contents=[data])
    assert (response.outputs[0].datatype, response.raw_output_contents[0]) == (datatype, data)


def test_any_byte_but_zero_is_true(infer):
    given = {"name": "x", "datatype": "BOOL", "shape": [3]}
    response = infer(model_name="count", inputs=[given], raw_input_contents=[b"\0\2\xff"])
    assert response.raw_output_contents == [b"\0\1\1"]


def request(raw=(RAW,), outputs=(), **changes):
    given = {"name": "x", "datatype": "FP32", "shape": [2, 4]} | changes
    return {"inputs": [given], "outputs": outputs, "raw_input_contents": raw}


SHARED = {"shared_memory_region": {"string_param": "region"}}
CLASSES = {"classification": {"int64_param": 2}}
BAD_REQUESTS = {
    'datatype "float" is not one of BOOL': request(datatype="float"),
    'datatype "BYTES" is not one of': request(datatype="BYTES"),
    "'x' must be float32 [batch, 4], but is int32": request(datatype="INT32"),
    "but is float32 [4, 2]": request(shape=[4, 2]),
    'input "x": float32 of shape 3x4 takes 48 bytes': request(shape=[3, 4]),
    "takes 17592186044416 bytes": request(shape=[1 << 40, 4]),
    "-2x-4 has a negative size": request(shape=[-2, -4]),
    "-1x4 has a negative size": request(raw=(), shape=[-1, 4]),
    "no input 'z'": request(name="z"),
    "'x' is missing": {},
    "'x' is given twice": {name: list(it) * 2 for name, it in request().items()},
    "1 inputs, but 2 entries": request(raw=[RAW] * 2),
    "0 inputs, but 1 entries": {"raw_input_contents": [b""]},
    "use one or the other": request(contents={"fp32_contents": [0] * 8}),
    "8 elements, but fp32_contents has 0": request(raw=()),
    "8 elements, but fp32_contents has 9": request(raw=(), contents={"fp32_contents": [0] * 9}),
    "belong in fp32_contents": request(raw=(), contents={"fp64_contents": [0] * 8}),
    "float16 has no list": request(raw=(), datatype="FP16"),
    "128 is outside the range of int8": request(
        raw=(), datatype="INT8", shape=[1], contents={"int_contents": [128]}
    ),
    'input "x": shared memory is not supported': request(raw=(), parameters=SHARED),
    'output "y": shared memory': request(outputs=[{"name": "y", "parameters": SHARED}]),
    "classification is not supported": request(outputs=[{"name": "y", "parameters": CLASSES}]),
    'no output "w"; it has "y", "minus"': request(outputs=[{"name": "w"}]),
    '"y" is asked for twice': request(outputs=[{"name": "y"}] * 2),
}


@pytest.mark.parametrize("fault", BAD_REQUESTS)
def test_a_bad_request_is_told_its_fault(infer, fault):
    code, message = failure(infer, model_name="dense", **BAD_REQUESTS[fault])
    assert code == "INVALID_ARGUMENT" and fault in message
    assert len(infer(model_name="dense", **request()).outputs) == 2


@pytest.mark.parametrize(("shape", "fault"), [([1 << 62] * 2, "overflows"), ([1] * 300, "rank")])
def test_a_shape_past_the_limits_is_refused(infer, shape, fault):
    code, message = failure(infer, model_name="dense", **request(shape=shape))
    assert code == "RESOURCE_EXHAUSTED" and fault in message


def test_an_unknown_model_is_answered_with_the_known_ones(client, daemon):
    for call, *args in [(client.infer, inputs_of(x=X)), (client.get_model_metadata,)]:
        code, message = refusal(call, "sparse", *args)
        assert code == "NOT_FOUND" and 'no model "sparse"' in message and '"dense"' in message
    with triton.InferenceServerClient(daemon.address) as other:
        assert "--models" in refusal(other.get_model_metadata, "dense")[1]


def test_a_size_that_breaks_a_rule_leaves_the_model_usable(client):
    code, message = refusal(client.infer, "pairs", inputs_of(x=np.ones(5, "f4")))
    assert code == "INVALID_ARGUMENT" and "Reshape" in message
    assert client.infer("pairs", inputs_of(x=np.ones(6, "f4"))).as_numpy("y").shape == (3, 2)


def test_models_are_compiled_charged_and_kept_from_the_start(start_daemon, tmp_path, monkeypatch):
    weights = np.ones((4, 1 << 16), "f4")
    monkeypatch.setenv("EINLOOMD_MODELS", str(save(tmp_path, dense=dense(weights))))
    daemon = start_daemon("--max-handles=1", "--handle-ttl=0.1")
    (tmp_path / "dense.onnx").unlink()
    service = Service(daemon.address)

    def status():
        return service.server.Status(server_pb.StatusRequest())

    at_start = status()
    assert at_start.kernels_compiled > 0 and at_start.memory_used_bytes >= weights.nbytes
    assert 'event=model_ready name="dense" version=1' in daemon.log()
    service.upload(X)
    service.upload(X)
    wait_until(lambda: status().handles == 0)
    with triton.InferenceServerClient(daemon.address) as client:
        for x in (X, X[:1]):
            assert_array_equal(client.infer("dense", inputs_of(x=x)).as_numpy("y"), x @ weights)
    assert status().kernels_compiled == at_start.kernels_compiled


def test_calls_have_the_daemon_s_token_limits_and_metrics(start_daemon, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    save(tmp_path, dense=dense(), endless=endless_loop())
    limits = ["--memory-budget=16MiB", "--max-message-size=2MiB", "--max-calls=1"]
    daemon = start_daemon(*ADMIN, *limits, "--models", tmp_path, "--token-file", tmp_path / "token")
    admin, token = Admin(daemon.log()), {"headers": {"authorization": "Bearer secret"}}
    with triton.InferenceServerClient(daemon.address) as client:
        assert refusal(client.infer, "dense", inputs_of(x=X))[0] == "UNAUTHENTICATED"
        for rows, limit in [(1 << 18, "larger than max"), (1 << 15, "budget"), (9000, "response")]:
            x = np.ones((rows, 4), "f4")
            code, message = refusal(client.infer, "dense", inputs_of(x=x), **token)
            assert code == "RESOURCE_EXHAUSTED" and limit in message

        running = client.async_infer("endless", inputs_of(x=X), lambda result, error: None, **token)
        wait_until(lambda: admin.metrics()["einloom_calls_in_progress"] == 1)
        assert "--max-calls" in refusal(client.infer, "dense", inputs_of(x=X), **token)[1]
        assert client.is_server_ready(**token)
        running.cancel()
        wait_until(lambda: admin.metrics()["einloom_calls_in_progress"] == 0)
        assert_array_equal(client.infer("dense", inputs_of(x=X), **token).as_numpy("minus"), -X)
    assert admin.metrics()['einloom_calls_total{code="OK",method="ModelInfer"}'] == 1


def test_a_daemon_that_is_compiling_is_not_ready_and_can_be_stopped(bin_dir, tmp_path):
    model = endless_loop()  # Of a constant, so that folding it never ends.
    del model.graph.input[:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "x"))
    command = [bin_dir / "einloomd", "--listen=127.0.0.1:0", "--store=", *ADMIN, "--models"]
    with subprocess.Popen(
        [*command, save(tmp_path, slow=model)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            admin = Admin(process.stderr.readline())
            wait_until(lambda: admin.metrics()["process_cpu_seconds_total"] > 0.5)
            assert admin.get("/readyz") == (503, "starting\n")
            process.send_signal(signal.SIGTERM)
            assert process.communicate(timeout=60)[0] == ""
            assert process.returncode == 0
        finally:
            process.kill()


def without_its_data(folder):
    onnx.save(dense(), folder / "bad.onnx", save_as_external_data=True, location="gone")
    (folder / "gone").unlink()


def twice(folder):
    (folder / "bad").mkdir()
    save(folder / "bad", model=dense())
    save(folder, bad=dense())


BAD_FOLDERS = {
    "not an ONNX": lambda folder: save(folder, bad=b"no model"),
    "Frobnicate": lambda folder: save(folder, bad=unary("Frobnicate", "f4")),
    "complex64": lambda folder: save(folder, bad=unary("Identity", "complex64")),
    "'gone'": without_its_data,
    "not a file": lambda folder: os.mkfifo(folder / "bad.onnx"),
    "nor a link": lambda folder: (folder / "bad.onnx").symlink_to("nowhere"),
    "1/model.onnx": lambda folder: (folder / "bad/1").mkdir(parents=True),
    "are both the model": twice,
}


def failed_start(bin_dir, *flags):
    command = [bin_dir / "einloomd", "--listen=127.0.0.1:0", "--store=", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert not done.stdout
    return done.returncode, done.stderr.splitlines()[-1]


@pytest.mark.parametrize("fault", BAD_FOLDERS)
def test_a_bad_file_stops_the_start_and_is_named(bin_dir, tmp_path_factory, fault):
    folder = save(tmp_path_factory.mktemp("models"), good=unary("Neg", "f4"))
    BAD_FOLDERS[fault](folder)
    status, message = failed_start(bin_dir, "--models", folder)
    assert status == 2 and f"{folder}/bad" in message and fault in message


def test_a_missing_folder_or_too_small_a_budget_stops_the_start(bin_dir, tmp_path):
    status, message = failed_start(bin_dir, "--models", tmp_path / "none")
    assert status == 2 and f"{tmp_path}/none" in message
    save(tmp_path, large=dense(np.ones((4, 1 << 18), "f4")))
    status, message = failed_start(bin_dir, "--models", tmp_path, "--memory-budget=2MiB")
    assert status == 3 and "large.onnx" in message and "budget" in message
