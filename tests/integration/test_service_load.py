"""The daemon with more asked of it than it can do: queues, limits, stalls and evictions."""

import threading

import grpc
import numpy as np
import pytest

from admin_support import log_fields
from service_api import Service, einsum_pb, failure, inline, shapes, tensor_pb
from test_service_daemon import answers, start_endless_call, wait_until


def benchmark(megabytes, seconds):
    """Work that holds about so much memory for so long."""
    sizes = shapes((megabytes * 250_000,))
    return einsum_pb.BenchmarkRequest(expr="i->", shapes=sizes, min_seconds=seconds)


def test_work_waits_for_memory_until_the_queue_is_full(start_daemon):
    daemon = start_daemon("--memory-budget=50MB", "--max-queue=1")
    service = Service(daemon.address)
    first = service.einsum.Benchmark.future(benchmark(30, 3600))
    second = service.einsum.Benchmark.future(benchmark(30, 3600))
    third = service.einsum.Benchmark.future(benchmark(30, 3600))
    calls = [first, second, third]
    wait_until(lambda: any(call.done() for call in calls))
    (refused,) = [call for call in calls if call.done()]
    assert refused.code().name == "RESOURCE_EXHAUSTED"
    assert "--max-queue" in refused.details()
    assert answers(daemon)
    for call in calls:
        call.cancel()
    wait_until(lambda: daemon.log().count("method=Benchmark") == 3)
    assert service.einsum.Benchmark(benchmark(30, 0)).runs > 0


def test_calls_that_fit_only_in_turn_all_succeed(start_daemon):
    service = Service(start_daemon("--memory-budget=50MB").address)
    calls = [service.einsum.Benchmark.future(benchmark(30, 0.05)) for _ in range(4)]
    assert all(call.result().runs > 0 for call in calls)


def test_admitted_work_keeps_the_memory_that_it_frees_and_takes_again(start_daemon):
    service = Service(start_daemon("--memory-budget=50MB").address)
    request = einsum_pb.BenchmarkRequest(
        expr="i,j", shapes=shapes((2700,), (2700,)), min_seconds=0.2
    )
    calls = [service.einsum.Benchmark.future(request) for _ in range(4)]
    assert all(call.result().runs > 0 for call in calls)


def test_calls_past_the_limit_are_refused(start_daemon):
    daemon = start_daemon("--max-calls=2")
    service = Service(daemon.address)
    calls = [service.einsum.Benchmark.future(benchmark(1, 3600)) for _ in range(3)]
    wait_until(lambda: any(call.done() for call in calls))
    code, message = failure(service.plan, "i", (2,))
    assert (code, "--max-calls" in message) == ("RESOURCE_EXHAUSTED", True)
    assert service.tensors.Release(tensor_pb.ReleaseRequest(handles=["gone"])).released == 0
    for call in calls:
        call.cancel()


def test_a_call_with_no_deadline_gets_the_default(start_daemon):
    service = Service(start_daemon("--default-timeout=0.2").address)
    clique = [np.ones((100, 100), "f4")] * 10
    code, message = failure(service.contract, "ab,ac,ad,bc,bd,cd,ae,be,ce,de", *clique)
    assert (code, "default timeout of 0.2 s" in message) == ("DEADLINE_EXCEEDED", True)
    assert service.einsum.Benchmark(benchmark(1, 0.3)).runs > 0


def test_a_stalled_upload_is_ended_and_frees_its_memory(start_daemon):
    daemon = start_daemon("--memory-budget=3MB", "--stall-timeout=0.2")
    service, over = Service(daemon.address), threading.Event()

    def stall():
        yield tensor_pb.UploadRequest(header={"dtype": "DTYPE_UINT8", "shape": [2_000_000]})
        over.wait(60)

    assert failure(service.tensors.Upload, stall())[0] == "CANCELLED"
    over.set()
    wait_until(lambda: "--stall-timeout" in daemon.log())
    assert service.upload(np.zeros(2_000_000, "u1")).handle


def test_an_unread_download_is_ended(start_daemon):
    daemon = start_daemon("--stall-timeout=0.5")
    service = Service(daemon.address)
    vector = np.ones(8192, "f4")
    stored = service.contract("i,j->ij", vector, vector)
    unread = service.tensors.Download(tensor_pb.DownloadRequest(handle=stored.handle))
    wait_until(lambda: "--stall-timeout" in daemon.log())
    assert failure(list, unread)[0] == "CANCELLED"


@pytest.mark.parametrize("limit", ["--max-handles=2", "--max-handle-memory=2500"])
def test_the_handle_unused_the_longest_makes_room(start_daemon, limit):
    service = Service(start_daemon(limit).address)
    first, second = (service.upload(np.full(1000, n, "u1")) for n in (1, 2))
    service.fetch(first)
    third = service.upload(np.full(1000, 3, "u1"))
    assert failure(service.fetch, second)[0] == "NOT_FOUND"
    assert (service.fetch(first)[0], service.fetch(third)[0]) == (1, 3)


def test_a_message_past_the_limit_is_refused(start_daemon):
    service = Service(start_daemon("--max-message-size=2MiB").address)
    assert (
        failure(service.contract, "i", inline(np.zeros(3 << 20, "u1")))[0] == "RESOURCE_EXHAUSTED"
    )


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_refused(start_daemon, compression):
    daemon = start_daemon("--max-message-size=2MiB")
    operand = {"tensor": inline(np.zeros(3 << 20, "u1"))}
    request = einsum_pb.ContractRequest(expr="i", operands=[operand])
    service = Service(daemon.address)
    assert failure(service.einsum.Contract, request, compression=compression)[0] == "UNIMPLEMENTED"
    assert answers(daemon)
    assert "grpc" in [log_fields(line).get("event") for line in daemon.log().splitlines()]


def test_a_small_call_is_answered_beside_long_ones(start_daemon):
    daemon = start_daemon()
    calls = [start_endless_call(Service(daemon.address)) for _ in range(4)]
    assert answers(daemon)
    assert not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
