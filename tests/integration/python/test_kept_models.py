"""A model outlives its handle, its files and its process."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import einloom
from admin_support import wait_until
from onnx_support import make_model, node
from service_api import Service, server_pb

WEIGHTS = np.arange(3000, dtype="f4").reshape(3, 1000)
X = np.float32([[1, 0, 2]])


def product():
    nodes = [node("MatMul", "x w", "sums"), node("Add", "sums one", "y")]
    return make_model(nodes, {"x": ("f4", ["n", 3])}, "y", {"w": WEIGHTS, "one": np.float32(1)})


def check(model):
    assert_array_equal(model.run({"x": X})["y"], X @ WEIGHTS + 1)


@pytest.mark.parametrize("external", [False, True])
def test_a_model_is_pickled_without_its_files(package_environment, tmp_path, external):
    onnx.save(product(), tmp_path / "m.onnx", save_as_external_data=external)
    model = einloom.load_model(tmp_path / "m.onnx")
    check(model)
    for file in tmp_path.iterdir():
        file.unlink()
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.inputs, twin.outputs) == (model.inputs, model.outputs)
    del model
    check(twin)
    check(copy.deepcopy(twin))


def test_another_process_runs_a_pickled_model_beside_tritonclient(package_environment):
    program = (
        "import pickle, sys, tritonclient.grpc\n"
        "model, x = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(model.run({'x': x})['y'], sys.stdout.buffer)"
    )
    sent = pickle.dumps((einloom.load_model(product()), X))
    answer = subprocess.check_output([sys.executable, "-c", program], input=sent, timeout=60)
    assert_array_equal(pickle.loads(answer), X @ WEIGHTS + 1)


def test_a_connection_s_model_says_why_it_is_not_pickled(daemon, package_environment):
    with einloom.connect(daemon.address) as remote:
        model = remote.load_model(product())
        with pytest.raises(TypeError, match="connection's model"):
            pickle.dumps(model)
        check(copy.copy(model))


def test_a_model_loads_itself_again_after_an_expiry_or_a_restart(
    start_daemon, package_environment, tmp_path
):
    onnx.save(product(), tmp_path / "m.onnx", save_as_external_data=True)
    daemon = start_daemon("--handle-ttl=0.2")
    service = Service(daemon.address)
    with einloom.connect(daemon.address) as remote:
        model = remote.load_model(tmp_path / "m.onnx")
        for file in tmp_path.iterdir():
            file.unlink()
        wait_until(lambda: service.server.Status(server_pb.StatusRequest()).handles == 0)
        check(model)
        daemon.stop()
        start_daemon(listen=daemon.address)
        check(model)
