"""Models, domains and abstract tensors from Python, and what only a connection has."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einloom
from service_api import Service, server_pb
from tls_support import make_server_files, tls_flags

NN = Path(__file__).parents[1] / "domains/nn.py"


def model_of(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')


def test_a_model_runs_and_its_outputs_are_the_caller_s_own(api):
    graph = "(float[N,2] x) => (float[N,2] y, float[N,2] same, float[2] w) <float[2] w = {1, 2}>"
    model = api.load_model(model_of(graph + "{ t = Add(x, w) y = Neg(t) same = Identity(x) }"))
    assert model.inputs == [einloom.TensorInfo("x", np.dtype("f4"), ("N", 2))]
    x = np.ones((2, 3), "f4").T
    for mode in ("compile", "compute", "compile"):
        outputs = model.run({"x": x}, mode=mode)
        assert_array_equal(outputs["y"], [[-2, -3]] * 3)
        assert_array_equal(outputs["w"], [1, 2])
        for output in outputs.values():
            output[...] = 0
    assert_array_equal(model.run({"x": x.copy()}, outputs=["t"])["t"], x + np.array([1, 2]))
    with pytest.raises(ValueError, match="'x' is missing"):
        model.run({})


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["g", "gg", "ggg", "gggg"])  # One of them aligns the weights.
def test_a_model_keeps_its_weights_when_its_files_are_written_again(api, tmp_path, name, external):
    model = model_of("(float[4096] x) => (float[4096] y) { y = Add(x, w) }")
    model.graph.name = name
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4096, 3, "f4"), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external)
    loaded = api.load_model(tmp_path / "m.onnx")
    for size, mode in ((20_000, "compile"), (0, "compute")):
        for file in tmp_path.iterdir():
            file.write_bytes(bytes(size))
        assert_array_equal(loaded.run({"x": np.ones(4096, "f4")}, mode=mode)["y"], 4)


def test_an_onnx_operator_that_passes_its_operand_on_gives_a_new_array(api):
    x = np.arange(6, dtype="f4")
    y = api.domain("ai.onnx").Identity(x)
    assert_array_equal(y, x)
    assert not np.shares_memory(x, y)


def test_a_model_with_external_data_is_optimised_and_saved(api, tmp_path):
    model = model_of(
        '(float[2,900] x) => (float[2] y) { y = Einsum<equation="ij,jk,k->i">(x, a, b) }'
    )
    a, b, x = (np.ones(shape, "f4") for shape in [(900, 900), (900,), (2, 900)])
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (a, b), "ab"))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    written = api.optimize_model(tmp_path / "in.onnx")
    [report] = written.einsums
    assert (report.skipped, report.equation) == ("", "ij,jk,k->i")
    written.save(tmp_path / "out.onnx")
    assert "Einsum" not in {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}
    for form in (written, bytes(written), str(tmp_path / "out.onnx")):
        assert_array_equal(api.load_model(form).run({"x": x})["y"], [810_000] * 2)
    with pytest.raises(FileNotFoundError):
        api.load_model(tmp_path / "none.onnx")
    with pytest.raises(ValueError, match="ONNX"):
        api.load_model(b"no model")


def test_an_analysis_gives_a_witness_and_a_mended_model(api):
    model = model_of("(float[N] x) => (float[N] y) { t = Exp(x) y = Sqrt(t) }")
    safe = api.analyse_model(model, {"x": (0, 16)}, dims={"N": 4})
    assert (safe.verdict, safe.findings, safe.converted) == ("safe", [], None)
    assert safe.tensors["y"].hi == pytest.approx(np.exp(8), rel=1e-3)
    half = api.analyse_model(model, {"x": (0, 16)}, dims={"N": 4}, as_dtype=np.half, convert=True)
    [finding] = half.findings
    assert (half.verdict, finding.status, finding.cause) == ("defect", "defect", "overflow")
    assert np.exp(half.witness["x"]).max() > 65504
    assert (half.mixed.verdict, "t" in half.keep_float32) == ("safe", True)
    assert np.isfinite(api.load_model(half.converted).run(half.witness)["y"]).all()


def test_a_domain_is_registered_and_called(api, tmp_path):
    nn = api.register_domain(NN)
    x, gain = np.arange(6, dtype="f4").reshape(2, 3), np.ones(3, "f4")
    expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5)
    assert_allclose(api.domain("NN").RMS_NORM(x, gain, epsilon=0.5), expected, rtol=1e-6)
    spec = subprocess.check_output([sys.executable, "-m", "air", NN])
    saved = json.dumps(json.loads(spec), indent=2).replace("\n", "\r\n")
    (tmp_path / "nn.json").write_text(saved, encoding="utf-8-sig")
    assert api.register_domain(tmp_path / "nn.json").version == nn.version
    with pytest.raises(ValueError, match=r"nn\.py"):
        nn.RMS_NORM(x, gain[:2])
    with pytest.raises(AttributeError, match="NOTHING"):
        nn.NOTHING(x)
    with pytest.raises(LookupError, match="nowhere"):
        api.domain("nowhere")
    (tmp_path / "bad.py").write_text("import air\n1 / 0\n")
    with pytest.raises(ValueError, match=r"bad\.py:2"):
        api.register_domain(tmp_path / "bad.py")


def test_abstract_tensors_have_arithmetic(api):
    x = api.abstract([[0], [-2]], [[1], [2]], (4, 3), splits=[[0, 1], [0]])
    y = 1 - (2 * x + x) @ np.ones((3, 2))
    assert (y.shape, y.splits[0], y.may_be_nan.any()) == ((4, 2), [0, 1], False)
    assert_allclose([y.lo[:, 0], y.hi[:, 0]], [[-8, -17], [1, 19]], rtol=1e-5)
    assert (np.ones(3) * x).apply("Log").may_be_nan[:, 0].tolist() == [False, True]
    with pytest.raises(ValueError, match="MatMul"):
        x @ x


def handles(daemon):
    return Service(daemon.address).server.Status(server_pb.StatusRequest()).handles


def test_tensors_stay_in_the_daemon_until_they_are_dropped(start_daemon, package_environment):
    daemon, a = start_daemon(), np.arange(600.0 * 600).reshape(600, 600).T % 5
    with einloom.connect(daemon.address) as remote:
        assert_array_equal(remote.einsum("ij,jk", a, a), a @ a)
        assert handles(daemon) == 0
        held = remote.upload(a)
        total = remote.transpose(remote.einsum("ij,jk->ki", held, a))
        assert remote.einsum("ij", held, out=total, beta=2) is total
        assert_array_equal(np.asarray(total), 2 * a @ a + a)
        assert handles(daemon) == 2
        with pytest.raises(TypeError, match="in a daemon"):
            einloom.einsum("ij", held)
        held.release()
        with pytest.raises(LookupError):
            held.download()
        del total
        gc.collect()
        model = remote.load_model(model_of("(double[2] x) => (double[2] y) { y = Neg(x) }"))
        assert handles(daemon) == 1
        y = model.run({"x": remote.upload([1.0, 2.0])})["y"]
        assert y.download().tolist() == [-1, -2]
    assert handles(daemon) == 0


def test_a_plan_sends_its_constants_again_if_the_daemon_has_lost_them(
    start_daemon, package_environment
):
    with einloom.connect(start_daemon("--max-handles=1").address) as remote:
        plan = remote.plan("i,i", np.ones(3), (3,), constants=[0])
        assert plan(np.ones(3)) == 3
        other = remote.upload([1])
        assert plan(np.ones(3)) == 3
        assert other.download() == [1]


def test_a_deadline_stops_a_call(daemon, package_environment):
    with einloom.connect(daemon.address) as remote, pytest.raises(TimeoutError):
        clique = [np.ones((200, 200), "i4")] * 6
        remote.with_timeout(0.2).plan(
            "ab,ac,ad,bc,bd,cd" + ",a" * 30, *clique, *[(200,)] * 30, search_seconds=100
        )
    with pytest.raises(ConnectionError, match="unix:/nowhere"):
        einloom.connect("unix:/nowhere").einsum("i->", [1])


def test_tls_over_a_socket_expects_localhost(start_daemon, package_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    make_server_files(folder)
    daemon = start_daemon(*tls_flags(folder), listen=f"unix:{folder}/socket")
    assert einloom.connect(daemon.address, tls_ca=folder / "ca.pem").einsum("i->", [1, 2]) == 3


def test_tls_and_tokens(start_daemon, package_environment, tmp_path, monkeypatch):
    make_server_files(tmp_path)
    (tmp_path / "tokens").write_text("a-long-enough-secret\r\n", encoding="utf-8-sig")
    address = start_daemon(*tls_flags(tmp_path), f"--token-file={tmp_path}/tokens").address

    def total(**how):
        return einloom.connect(address, **how).einsum("i->", [1, 2])

    ca = tmp_path / "ca.pem"
    assert total(tls_ca=ca, token_file=tmp_path / "tokens") == 3
    with pytest.raises(PermissionError):
        total(tls_ca=ca, token="another-long-secret")
    with pytest.raises(ConnectionError):
        total(tls=True)
    monkeypatch.setenv("EINLOOM_TOKEN", "a-long-enough-secret")
    assert total(tls_ca=ca) == 3
    with pytest.raises(ValueError, match="in the clear"):
        einloom.connect("einloom.invalid:7461")


def test_a_refused_release_does_not_cost_the_result(package_environment, daemon, monkeypatch):
    with einloom.connect(daemon.address) as api:
        channel = api._remote.channel
        call = channel.call

        def busy(method, *arguments):
            if method.endswith("Release"):
                raise MemoryError("too many calls")
            return call(method, *arguments)

        monkeypatch.setattr(channel, "call", busy)
        assert api.einsum("i->", np.ones(200_000)) == 200_000
