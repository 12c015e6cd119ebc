"""The admin endpoint, the metrics, the log and draining."""

import contextlib
import os
import re
import signal
import socket
import stat
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from admin_support import ADMIN, Admin, log_fields, wait_until
from service_api import Service, domain_pb, einsum_pb, failure, shapes, tensor_pb

OPERATIONS = Path(__file__).resolve().parents[2] / "docs/reference/operations.md"
ENDLESS = einsum_pb.BenchmarkRequest(expr="ij,jk", shapes=shapes((9, 9), (9, 9)), min_seconds=3600)
LONG_DRAIN = ("--drain-timeout", "3600")


@pytest.fixture
def watched(start_daemon):
    def start(*flags):
        daemon = start_daemon(*ADMIN, *flags)
        return daemon, Service(daemon.address), Admin(daemon.log())

    return start


@pytest.fixture
def einloomd(bin_dir):
    def run(*flags, **variables):
        command, env = [bin_dir / "einloomd", *flags], os.environ | variables
        return subprocess.run(command, capture_output=True, text=True, timeout=60, env=env)

    return run


@pytest.fixture
def piped(bin_dir):
    """Starts a daemon whose log is a pipe, and doesn't wait for it to be ready."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            command = [bin_dir / "einloomd", "--listen=127.0.0.1:0", "--store", "", *ADMIN, *flags]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process, Admin(process.stderr.readline())

        yield start


def service_of(process):
    return Service(process.stdout.readline().split()[-1])


def test_the_pages_and_what_is_refused(watched):
    _, _, admin = watched()
    assert admin.get("/healthz") == (200, "ok\n")
    assert admin.get("/readyz?verbose") == (200, "ready\n")
    assert admin.get("/readyz", "HEAD") == (200, "")
    assert admin.get("/readyz", "POST")[0] == 405
    assert admin.get("/")[0] == 404
    for request, status in [
        (b"GET /healthz HTTP/1.1\r\nLong: " + b"x" * 100_000 + b"\r\n\r\n", b"431"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"400"),
        (b"\xff\x00 nonsense\r\n\r\n", b"400"),
    ]:
        with socket.create_connection(admin.where, 60) as client:
            client.sendall(request)
            assert client.recv(100).split()[1] == status


def test_idle_clients_give_way_to_a_probe(watched):
    daemon, _, admin = watched()
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(admin.where, 60)) for _ in range(200)]
        assert admin.get("/healthz")[0] == 200
        assert idle[0].recv(1) == b""
        assert len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir())) < 150
        assert daemon.stop() == 0


def test_metrics_follow_the_work_and_hold_no_users_text(watched):
    _, service, admin = watched()
    stored = service.upload(np.ones(1000))
    for _ in range(3):
        service.contract("i,i", stored, stored)
    failure(service.contract, "secret->?", stored)
    metrics = admin.metrics()
    assert metrics['einloom_calls_total{code="OK",method="Contract"}'] == 3
    assert metrics['einloom_calls_total{code="INVALID_ARGUMENT",method="Contract"}'] == 1
    assert metrics['einloom_call_duration_seconds_bucket{method="Contract",le="+Inf"}'] == 4
    assert metrics['einloom_call_duration_seconds_sum{method="Upload"}'] > 0
    assert metrics["einloom_handles"] == metrics["einloom_plans_made_total"] == 1
    assert 8000 <= metrics["einloom_handle_bytes"] <= metrics["einloom_memory_used_bytes"]
    assert (metrics["einloom_ready"], metrics["einloom_calls_in_progress"]) == (1, 0)
    assert metrics["einloom_store_bytes"] > 0
    assert metrics["process_resident_memory_bytes"] > 1e6

    text = admin.get("/metrics")[1]
    assert "secret" not in text and stored.handle not in text
    documented = re.findall(r"`((?:einloom|process)_\w+)`", OPERATIONS.read_text())
    assert set(re.findall(r"# TYPE (\w+)", text)) == set(documented)


def test_the_health_check_of_a_container(watched, einloomd):
    daemon, _, admin = watched()
    assert einloomd("--check-health", admin.address).returncode == 0
    assert einloomd("--check-health", EINLOOMD_ADMIN_LISTEN=admin.address).returncode == 0
    assert einloomd("--check-health").returncode == 2
    assert einloomd("--check-health", daemon.address).returncode == 1
    taken = einloomd("--listen=127.0.0.1:0", "--store", "", "--admin-listen", admin.address)
    assert taken.returncode == 3
    assert "--admin-listen" in taken.stderr


def test_the_endpoint_on_a_unix_socket_outlives_a_crash(start_daemon, einloomd, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "admin"
    address = f"unix:{path}"
    start_daemon("--admin-listen", address).stop(signal.SIGKILL)
    assert einloomd("--check-health", address).returncode == 1
    daemon = start_daemon("--admin-listen", address)
    assert (
        einloomd("--listen=127.0.0.1:0", "--store", "", "--admin-listen", address).returncode == 3
    )
    assert einloomd("--check-health", address).returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert daemon.stop() == 0
    assert not path.exists()


def test_it_is_alive_but_not_ready_while_it_starts(piped, tmp_path):
    # The start waits for a certificate that nobody writes.
    os.mkfifo(pipe := tmp_path / "certificate")
    process, admin = piped("--tls-cert", pipe, "--tls-key", pipe)
    assert admin.get("/healthz")[0] == 200
    assert admin.get("/readyz") == (503, "starting\n")
    assert admin.metrics()["einloom_ready"] == 0
    process.terminate()
    wait_until(lambda: admin.get("/readyz") == (503, "draining\n"))
    process.terminate()
    assert process.wait(60) == 0


def test_a_drain_lets_a_running_call_finish(watched, einloomd):
    daemon, service, admin = watched(*LONG_DRAIN)
    go_on = threading.Event()

    def messages():
        yield tensor_pb.UploadRequest(header={"dtype": "DTYPE_UINT8", "shape": [1]})
        go_on.wait(60)
        yield tensor_pb.UploadRequest(data=b"1")

    upload = service.tensors.Upload.future(messages())
    wait_until(lambda: admin.metrics()["einloom_calls_in_progress"] == 1)
    daemon.process.terminate()
    wait_until(lambda: admin.get("/readyz") == (503, "draining\n"))
    assert admin.get("/healthz")[0] == 200
    assert einloomd("--check-health", admin.address).returncode == 1
    metrics = admin.metrics()
    assert (metrics["einloom_ready"], metrics["einloom_calls_in_progress"]) == (0, 1)
    assert failure(service.plan, "i", (2,))[0] == "UNAVAILABLE"
    go_on.set()
    assert upload.result().tensor.handle
    assert daemon.process.wait(60) == 0
    assert log_fields(daemon.log().splitlines()[-1])["event"] == "stopped"


def test_a_silent_connection_does_not_hold_up_a_drain(watched):
    daemon, service, _ = watched(*LONG_DRAIN)
    host, port = daemon.address.split(":")
    with socket.create_connection((host, int(port)), 60) as silent:
        # HTTP/2's greeting and empty settings, and then no answer to anything.
        silent.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0")
        service.plan("i", (2,))
        assert daemon.stop() == 0


@pytest.mark.parametrize(("seconds", "signals"), [("0.1", 1), ("3600", 2)])
def test_the_timeout_or_a_second_signal_cancels_what_runs(watched, seconds, signals):
    daemon, service, admin = watched("--drain-timeout", seconds)
    call = service.einsum.Benchmark.future(ENDLESS)
    wait_until(lambda: admin.metrics()["einloom_calls_in_progress"] == 1)
    for _ in range(signals):
        daemon.process.terminate()
        wait_until(lambda: "event=stopping signal=SIGTERM" in daemon.log())
    assert daemon.process.wait(60) == 0
    assert failure(call.result)[0] in {"UNAVAILABLE", "CANCELLED"}


def test_every_line_of_the_log_parses(watched):
    daemon, service, _ = watched()
    failure(service.contract, 'i" code=OK \\\n', np.ones(2))
    daemon.stop()
    _, call, *rest = map(log_fields, daemon.log().splitlines())
    assert list(call) == ["level", "method", "code", "seconds", "peer", "message"]
    assert (call["method"], call["code"]) == ("Contract", "INVALID_ARGUMENT")
    assert float(call["seconds"]) > 0
    assert "127.0.0.1:" in call["peer"]
    assert [line["event"] for line in rest] == ["stopping", "stopped"]


def fill_log(service, admin):
    """Returns how many calls it took for lines to be dropped."""
    request = domain_pb.CallRequest(op={"domain": {"name": "\x01" * 3000}, "name": "A"})
    for calls in range(50, 10_000, 50):
        for _ in range(50):
            assert failure(service.domains.Call, request, timeout=60)[0] != "DEADLINE_EXCEEDED"
        if admin.metrics()["einloom_log_lines_dropped_total"] > 0:
            return calls
    raise AssertionError("no line was dropped")


def test_a_stalled_reader_of_the_log_costs_lines_which_are_counted(piped):
    process, admin = piped()
    calls = fill_log(service_of(process), admin)
    lines = []
    while not lines or lines[-1].get("event") != "log_dropped":
        lines.append(log_fields(process.stderr.readline().rstrip("\n")))
    assert sum("method" in line for line in lines) + int(lines[-1]["lines"]) == calls


@pytest.mark.parametrize("closed", [False, True])
def test_a_stalled_or_lost_reader_does_not_hold_up_the_exit(piped, closed):
    process, admin = piped()
    if closed:
        process.stderr.close()
    fill_log(service_of(process), admin)
    process.terminate()
    assert process.wait(60) == 0
