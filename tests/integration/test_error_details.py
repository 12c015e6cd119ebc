"""The google.rpc details of the daemon's errors, as gRPC's own decoder reads them."""

import re
import resource
import sqlite3
from contextlib import closing

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from admin_support import wait_until
from onnx_support import make_model, node
from service_api import (
    PROTO,
    Service,
    domain_pb,
    inline,
    lease_pb,
    model_pb,
    server_pb,
    tensor_pb,
)
from test_service_daemon import ENDLESS
from test_service_load import benchmark

BUDGET = "--memory-budget=50MB"
TWO = np.array(2, "f4")
MANUAL = (PROTO.parent / "docs/reference/service.md").read_text()
# Each reason's status code, and whether it comes with a RetryInfo.
DOCUMENTED = {
    reason: (code, retry == "Yes")
    for code, reason, retry in re.findall(r"^\| `(\w+)` \| `(\w+)` \| (Yes|No) \|", MANUAL, re.M)
}


def reason_in(error):
    """It also checks the rest of the details against the manual."""
    status = rpc_status.from_call(error)  # It raises unless the code and message are the call's.
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    assert status.details[0].Unpack(info)
    assert info.domain == "einloom"
    code, may_retry = DOCUMENTED[info.reason]
    assert (error.code().name, len(status.details)) == (code, 1 + may_retry)
    if may_retry:
        assert status.details[1].Unpack(retry)
        assert retry.retry_delay.ToSeconds() == 1
    return info.reason


def error_of(call, *args, **kwargs):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **kwargs)
    return caught.value


def reason_of(call, *args, **kwargs):
    return reason_in(error_of(call, *args, **kwargs))


def take_the_only_place(daemon):
    """Returns an endless call, once it runs in a daemon with --max-calls=1."""
    service = Service(daemon.address)
    while True:
        call = service.einsum.Benchmark.future(ENDLESS)
        wait_until(lambda call=call: call.done() or status_of(service).plans_made)
        if not call.done():
            return call
        assert reason_in(call) == "QUEUE_FULL"  # A Status had the place.


def status_of(service):
    return service.server.Status(server_pb.StatusRequest())


def megabytes(count):
    return np.zeros(count * 250_000, "f4")


def upload(service, count, lease):
    header = {"dtype": "DTYPE_UINT8", "shape": [count * 1_000_000]}
    pieces = [tensor_pb.UploadRequest(data=bytes(1_000_000))] * count
    messages = iter([tensor_pb.UploadRequest(header=header), *pieces])
    return service.tensors.Upload(messages, metadata=[("einloom-lease", lease)])


def load(service, model):
    data = model.SerializeToString()
    request = model_pb.LoadRequest(file={"bytes": len(data)}, data=data)
    return service.models.Load(iter([request])).handle


def test_each_kind_of_error_has_its_reason(start_daemon, tmp_path):
    service = Service(start_daemon("--default-timeout=0.2", "--max-rank=4").address)
    clique = ["ab,ac,ad,bc,bd,cd,ae,be,ce,de", *[np.ones((100, 100), "f4")] * 10]
    assert reason_of(service.contract, "i->j", np.ones(2)) == "INVALID_REQUEST"
    assert reason_of(service.contract, "i", {"handle": "gone"}) == "NOT_FOUND"
    assert reason_of(service.fetch, tensor_pb.Tensor(handle="gone")) == "NOT_FOUND"
    assert reason_of(service.plan, "abcde", (2,) * 5) == "TOO_LARGE"
    assert reason_of(service.contract, *clique) == "TIMED_OUT"
    (tmp_path / "token").write_text("for-this-test\n")
    guarded = Service(start_daemon("--token-file", tmp_path / "token").address)
    assert reason_of(guarded.plan, "i", (2,)) == "BAD_TOKEN"


def test_a_call_past_the_limit_on_calls_may_retry(start_daemon):
    daemon = start_daemon("--max-calls=1")
    call = take_the_only_place(daemon)
    assert reason_of(Service(daemon.address).plan, "i", (2,)) == "QUEUE_FULL"
    call.cancel()


def test_a_call_past_the_queue_for_memory_may_retry(start_daemon):
    service = Service(start_daemon(BUDGET, "--max-queue=1").address)
    calls = [service.einsum.Benchmark.future(benchmark(30, 3600)) for _ in range(3)]
    (refused,) = wait_until(lambda: [call for call in calls if call.done()])
    assert reason_in(refused) == "QUEUE_FULL"
    # However busy the daemon is.
    assert reason_of(service.einsum.Benchmark, benchmark(60, 0)) == "TOO_LARGE"
    for call in calls:
        call.cancel()


def test_memory_that_running_work_holds_is_worth_a_retry(start_daemon):
    service = Service(start_daemon(BUDGET, "--max-queue=0").address)
    call = service.einsum.Benchmark.future(benchmark(30, 3600))
    wait_until(lambda: status_of(service).memory_used_bytes >= 30e6)
    assert reason_of(service.upload, megabytes(30)) == "MEMORY_IN_USE"
    call.cancel()


def test_memory_that_another_handle_holds_is_worth_a_retry(start_daemon):
    service = Service(start_daemon(BUDGET, "--max-handle-memory=50MB").address)
    operand, other = service.upload(megabytes(20)), service.upload(megabytes(20))
    assert reason_of(service.contract, "i,->i", operand, TWO) == "MEMORY_IN_USE"
    service.release(other)
    assert service.contract("i,->i", operand, TWO).handle


def test_memory_that_the_calls_own_operand_holds_is_not(start_daemon):
    service = Service(start_daemon(BUDGET).address)
    operand = service.upload(megabytes(30))
    service.upload(megabytes(1))
    assert reason_of(service.contract, "i,->i", operand, TWO) == "TOO_LARGE"
    # A model's run doesn't count its inputs, so only the budget refuses it.
    handle = load(service, make_model([node("Neg", "x", "y")], {"x": ("f4", ["n"])}, "y"))
    request = model_pb.RunRequest(handle=handle, inputs=[{"name": "x", "tensor": operand}])
    error = error_of(service.models.Run, request)
    assert (reason_in(error), "of the memory budget" in error.details()) == ("TOO_LARGE", True)


def test_memory_that_the_call_has_taken_itself_is_not(start_daemon):
    service = Service(start_daemon(BUDGET, "--max-message-size=40MB").address)
    service.upload(megabytes(1))
    handle = load(service, make_model([node("Neg", "x", "y")], {"x": ("f4", ["n"])}, "y"))
    inputs = [{"name": "x", "tensor": inline(megabytes(30))}]
    error = error_of(service.models.Run, model_pb.RunRequest(handle=handle, inputs=inputs))
    assert (reason_in(error), "of the memory budget" in error.details()) == ("TOO_LARGE", True)


def test_memory_that_named_models_hold_is_not(start_daemon, tmp_path):
    weights = {"w": np.arange(5_000_000, dtype="f4")}
    model = make_model([node("Gather", "w i", "y")], {"i": ("i8", [1])}, "y", weights)
    (tmp_path / "table.onnx").write_bytes(model.SerializeToString())
    service = Service(start_daemon(BUDGET, "--models", tmp_path).address)
    service.upload(megabytes(10))
    assert reason_of(service.upload, megabytes(25)) == "MEMORY_IN_USE"
    assert reason_of(service.upload, megabytes(35)) == "TOO_LARGE"


@pytest.mark.parametrize("mode", ["CALL_MODE_COMPILE", "CALL_MODE_COMPUTE"])
def test_a_refusal_deep_in_a_model_keeps_its_reason(start_daemon, mode):
    service = Service(start_daemon(BUDGET).address)
    steps = {"first": np.array(0), "step": np.array(1)}
    model = make_model([node("Range", "first last step", "y")], {"last": ("i8", [])}, "y", steps)
    handle = load(service, model)

    def run(count):
        inputs = [{"name": "last", "tensor": {"int_values": [count * 125_000]}}]
        return service.models.Run(model_pb.RunRequest(handle=handle, inputs=inputs, mode=mode))

    other = service.upload(megabytes(35))
    assert reason_of(run, 20) == "MEMORY_IN_USE"
    assert reason_of(run, 60) == "TOO_LARGE"
    service.release(other)
    assert run(20).outputs


def test_what_a_model_has_kept_is_its_own(start_daemon):
    service = Service(start_daemon(BUDGET).address)
    constants = {"w": np.ones(2_500_000, "f4"), "first": np.array(0), "step": np.array(1)}
    nodes = [
        node("Sin", "w", "s"),
        node("Gather", "s i", "g"),
        node("Range", "first last step", "y"),
    ]
    handle = load(
        service, make_model(nodes, {"last": ("i8", []), "i": ("i8", [])}, "g y", constants)
    )

    def run(count):
        values = {"last": count, "i": 0}
        inputs = [{"name": name, "tensor": {"int_values": [it]}} for name, it in values.items()]
        return service.models.Run(model_pb.RunRequest(handle=handle, inputs=inputs))

    run(1)
    assert status_of(service).memory_used_bytes > 20e6
    service.upload(TWO)
    assert reason_of(run, 4_400_000) == "TOO_LARGE"


def test_a_lease_waits_for_others_but_not_for_itself(start_daemon):
    service = Service(start_daemon(BUDGET, "--max-queue=1").address)
    first, second, third = "a" * 16, "b" * 16, "c" * 16
    upload(service, 30, first)
    assert reason_of(upload, service, 30, first) == "TOO_LARGE"
    assert reason_of(upload, service, 30, second) == "LEASE_MUST_WAIT"
    waiting = service.leases.Hold(lease_pb.HoldRequest(lease=second))
    wait_until(lambda: status_of(service).queued == 1)
    assert reason_of(upload, service, 30, third) == "LEASE_MUST_WAIT"
    assert reason_of(list, service.leases.Hold(lease_pb.HoldRequest(lease=third))) == "QUEUE_FULL"
    waiting.cancel()


def test_a_full_store_is_worth_a_retry_and_a_damaged_one_is_not(start_daemon):
    daemon = start_daemon()
    service = Service(daemon.address)
    trace = {"name": "T", "description": "T.", "arg_num": 1, "properties": ["EXPR"], "einsum": "ii"}
    request = domain_pb.RegisterDomainRequest(spec={"name": "Demo", "id": 1, "operators": [trace]})
    pid, size = daemon.process.pid, resource.RLIMIT_FSIZE
    usual = resource.prlimit(pid, size, (1, resource.getrlimit(size)[1]))
    assert reason_of(service.domains.RegisterDomain, request) == "STORE_BUSY"
    resource.prlimit(pid, size, usual)
    assert service.domains.RegisterDomain(request).changed
    with closing(sqlite3.connect(daemon.store, isolation_level=None)) as database:
        database.execute("DROP TABLE domains")
    assert reason_of(service.domains.ListDomains, domain_pb.ListDomainsRequest()) == "NEEDS_REPAIR"


@pytest.mark.parametrize("character", ["x", "%", "é", "語"])
def test_a_long_message_fits_a_clients_headers_twice(daemon, character):
    limits = [("grpc.max_metadata_size", 8192), ("grpc.absolute_max_metadata_size", 8192)]
    service = Service(daemon.address, *limits)
    request = domain_pb.GetDomainRequest(domain={"name": character * 9000})
    error = error_of(service.domains.GetDomain, request)
    assert reason_in(error) == "NOT_FOUND"
    assert f"{character} ... {character}" in error.details()
    assert len(error.details().encode()) > (2000 if character == "x" else 1500)
