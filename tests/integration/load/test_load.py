"""32 clients send mixed work to one daemon. `./dev test-load` sets EINLOOM_LOAD_SECONDS; without
it the run is brief, and neither memory nor time is judged."""

import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from grpc_health.v1 import health_pb2
from lean_client import LeanClient
from load_clients import WEIGHTS, Client

from admin_support import ADMIN, Admin, log_fields, wait_until
from cli_support import Cli
from domain_support import NN
from service_api import einsum_pb, inline

FULL = "EINLOOM_LOAD_SECONDS" in os.environ
SECONDS = float(os.environ.get("EINLOOM_LOAD_SECONDS", "1.5"))
CLIENTS = 32
PATIENCE_SECONDS = 120
MAX_GROWTH = 1.1
MAX_RATIO = 1.5
JOBS = list(WEIGHTS)
SHARES = np.array(list(WEIGHTS.values())) / sum(WEIGHTS.values())


def work(client, stop):
    # The first jobs are dealt out, so that even the shortest run has every kind.
    done, job = Counter(), JOBS[client.number % len(JOBS)]
    try:
        while True:
            job(client)
            done[job.__name__] += 1
            if stop.is_set():
                return done
            job = JOBS[client.random.choice(len(JOBS), p=SHARES)]
    finally:
        stop.set()


def apply_load(daemon, admin):
    """Returns how often each job was done, and the metrics seen in each quarter of the time."""
    clients = [Client(daemon.address, number) for number in range(CLIENTS)]
    stop, quarters = threading.Event(), [[], [], [], []]
    with ThreadPoolExecutor(CLIENTS) as pool:
        start = time.monotonic()
        workers = [pool.submit(work, client, stop) for client in clients]
        try:
            while not stop.wait(0.2) and (share := (time.monotonic() - start) / SECONDS) < 1:
                quarters[int(4 * share)].append(admin.metrics())
                # Only early, since later it would hide a cache that grows without limit.
                if share < 0.1:
                    clients[0].clear_cache()
        finally:
            stop.set()
            if hung := wait(workers, PATIENCE_SECONDS).not_done:
                daemon.process.kill()
        assert not hung
        return sum((worker.result() for worker in workers), Counter()), quarters


def median_seconds(address, rounds):
    """Of a health check and of a cached product of two 8x8 matrices, which take turns."""
    matrix = np.arange(64, dtype="float32").reshape(8, 8)
    product = einsum_pb.ContractRequest(expr="ij,jk->ik", operands=[{"tensor": inline(matrix)}] * 2)
    calls = [
        ("/grpc.health.v1.Health/Check", b"", health_pb2.HealthCheckResponse(status="SERVING")),
        (
            "/einloom.v1.EinsumService/Contract",
            product.SerializeToString(),
            einsum_pb.ContractResponse(result=inline(matrix @ matrix), cached=True),
        ),
    ]
    client, times = LeanClient(address), ([], [])
    client.call(*calls[1][:2])
    for _ in range(rounds):
        for (path, request, expected), taken in zip(calls, times, strict=True):
            seconds, response = client.call(path, request)
            assert expected.FromString(response) == expected
            taken.append(seconds)
    client.close()
    return map(statistics.median, times)


def test_mixed_load(start_daemon, bin_dir, tmp_path):
    daemon = start_daemon(*ADMIN, "--memory-budget", "64MiB", "--max-handle-memory", "none")
    admin = Admin(daemon.log())
    Cli(bin_dir / "einloom", tmp_path, "--server", daemon.address).run("domain", "register", NN)

    done, quarters = apply_load(daemon, admin)
    assert len(done) == len(JOBS)
    idle = ["calls_in_progress", "queued_requests", "handles", "handle_bytes", "memory_used_bytes"]
    wait_until(lambda: admin.metrics()["einloom_calls_in_progress"] == 0)
    metrics = admin.metrics()
    assert {name: metrics[f"einloom_{name}"] for name in idle} == dict.fromkeys(idle, 0)
    lines = [log_fields(line) for line in daemon.log().splitlines()]
    assert [line for line in lines if line["level"] != "info"] == []
    codes = Counter(line["code"] for line in lines if "code" in line)
    assert codes.total() == sum(v for k, v in metrics.items() if "einloom_calls_total" in k)

    health, contraction = median_seconds(daemon.address, 5000 if FULL else 10)
    assert daemon.stop() == 0
    if not FULL:
        return

    resident = [
        statistics.median(it["process_resident_memory_bytes"] for it in seen) / 2**20
        for seen in quarters
    ]
    print(f"\n{done.total()} jobs in {SECONDS:g} s:", dict(done.most_common()))
    print(f"{codes.total()} calls:", dict(codes.most_common()))
    for name in ["calls_in_progress", "queued_requests", "memory_used_bytes", "plans_cached"]:
        peaks = [round(max(it[f"einloom_{name}"] for it in seen)) for seen in quarters]
        print(f"Most {name} in each quarter:", peaks)
    print("Median resident MiB in each quarter:", [round(it) for it in resident])
    print(
        f"Health check {health * 1e6:.0f} us, cached contraction {contraction * 1e6:.0f} us: "
        f"{contraction / health:.2f} times"
    )
    assert resident[3] <= MAX_GROWTH * resident[1]
    assert contraction <= MAX_RATIO * health
