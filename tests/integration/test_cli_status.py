"""`einloom status`, and how the CLI meets a daemon's limits on time and messages."""

import numpy as np
import pytest

from cli_support import Cli
from service_api import Service
from test_service_daemon import start_endless_call


def through(daemon, cli):
    return Cli(cli.program, cli.folder, "--server", daemon.address)


def test_status_shows_the_version_and_instruction_set(cli):
    (status,) = cli.json("status")
    assert cli.run("--version")[0].split() == ["einloom", status["version"]]
    assert status["isa"] in {"avx512", "avx2", "baseline"}
    text, _ = cli.run("status")
    assert f"Instruction set  {status['isa']}\n" in text
    assert ("Calls" in text) == ("--server" in cli.options)


def test_status_shows_the_size_of_the_embedded_store(embedded):
    embedded.run("plan", "ij,jk,kl", "--shapes", "2x3,3x4,4x5")
    (status,) = embedded.json("--threads", 1, "status")
    assert status["store_bytes"] > 0
    assert (status["threads"], status["calls"]) == (1, 0)


def test_status_follows_the_load(embedded, start_daemon):
    daemon = start_daemon("--threads", "1", "--memory-budget", "64MiB")
    cli, service = through(daemon, embedded), Service(daemon.address)
    (idle,) = cli.json("status")
    assert (idle["threads"], idle["memory_budget_bytes"]) == (1, 64 << 20)
    assert (idle["calls"], idle["handles"], idle["plans_made"]) == (1, 0, 0)

    service.upload(np.zeros(4096, "u1"))
    call = start_endless_call(service)
    (busy,) = cli.json("status")
    call.cancel()
    assert (busy["calls"], busy["queued"], busy["handles"]) == (2, 0, 1)
    assert (busy["plans_made"], busy["plans_cached"]) == (1, 1)
    assert busy["memory_used_bytes"] >= busy["handle_bytes"] >= 4096
    assert busy["uptime_seconds"] > idle["uptime_seconds"] > 0


def test_works_with_the_smallest_limit_on_messages(embedded, start_daemon):
    cli = through(start_daemon("--max-message-size", "2MiB"), embedded)
    # Each could travel in a request, but not all. The last is streamed in full chunks.
    arrays = {name: np.full(2**17, 2.0) for name in "abc"} | {"d": np.ones((2**17, 3))}
    np.testing.assert_array_equal(cli.einsum("i,i,i,ij->j", *cli.save(**arrays)), [2**20] * 3)
    jobs = cli.save_jobs({"expr": "i" + " " * 2**21, "shapes": [[2]]})
    assert "--max-message-size" in cli.run("plan", "--jobs", jobs, status=1)[1]


@pytest.mark.parametrize("command", ["einsum i --shapes 2", "plan i --shapes 2"])
def test_a_timeout_holds_the_work(cli, command):
    assert "--timeout of 0 s" in cli.run(*command.split(), "--timeout", 0, status=3)[1]


@pytest.mark.parametrize("command", ["status", "cache list", "domain list", "infer ai.onnx.Abs 2"])
def test_a_timeout_holds_every_call_to_a_daemon(embedded, daemon, command):
    _, message = through(daemon, embedded).run(*command.split(), "--timeout", 0, status=3)
    assert "--timeout of 0 s" in message


def test_a_timeout_is_for_each_job(cli):
    jobs = cli.save_jobs(*[{"expr": "i", "shapes": [[2]]}] * 2)
    _, message = cli.run("bench", jobs, "--min-seconds", 3600, "--timeout", 0.05, status=1)
    assert message.count("--timeout of 0.05 s") == 2


def test_a_timeout_replaces_the_daemons_default(embedded, start_daemon):
    cli = through(start_daemon("--default-timeout", "1e-9"), embedded)
    command = ["einsum", "ij,jk,kl", "--shapes", "2x3,3x4,4x5"]
    assert "--timeout" in cli.run(*command, status=3)[1]
    cli.run(*command, "--timeout", 60)
