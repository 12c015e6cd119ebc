"""TLS and tokens, as the daemon demands them and the CLI gives them."""

import os
import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from cli_support import Cli
from conftest import Daemon
from inference_api import INFERENCE_SERVICE
from service_api import Service, failure
from test_service_daemon import SERVICES, start_endless_call, wait_until
from tls_support import make_certificate, make_server_files, openssl, tls_flags

TOKEN = "Zq7-first.secret_k3/+="
OTHER_TOKEN = "Zq7-second"
# In every token here, right or wrong, so that one search finds a leak of any.
MARK = "Zq7"
# It is loopback, but einloom doesn't count it as local, so it can stand for any other address.
DISTANT = "[::ffff:127.0.0.1]"


def with_token(token):
    return {**os.environ, "EINLOOM_TOKEN": token}


def bearer(token):
    return [("authorization", f"Bearer {token}")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    make_server_files(folder)
    make_certificate(folder, "stranger")
    openssl(folder, "pkey", "-in", "server.key", "-aes128", "-passout", "pass:x", "-out", "locked")
    openssl(folder, "x509", "-in", "ca.pem", "-key", "ca.key", "-days", "0", "-out", "expired")
    make_certificate(folder, "weak", key=["-newkey", "rsa:512", "-noenc"])
    lines = (folder / "server.pem").read_text().splitlines(keepends=True)
    (folder / "cut").write_text("".join(lines + lines[:3]))
    (folder / "tokens").write_bytes(f"\ufeff{TOKEN}\r\n\r\n  {OTHER_TOKEN}\t\r\n".encode())
    (folder / "blank").write_text("\n \r\n")
    (folder / "spaced").write_text(f"{TOKEN}\n\n{MARK} two words\n")
    (folder / "wide").write_text(TOKEN, "utf-16")
    (folder / "long").write_text(MARK * 2000)
    return folder


@pytest.fixture(scope="module")
def guarded(bin_dir, files):
    """A daemon with TLS and two tokens."""
    running = Daemon(bin_dir / "einloomd", files, *tls_flags(files), f"--token-file={files}/tokens")
    yield running
    assert running.stop() == 0
    assert MARK not in running.log()


@pytest.fixture(scope="module")
def channel(guarded, files):
    trust = grpc.ssl_channel_credentials((files / "ca.pem").read_bytes())
    with grpc.secure_channel(guarded.address, trust, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.fixture
def einloom(bin_dir, files):
    return Cli(bin_dir / "einloom", files)


def list_services(channel, metadata=None):
    stub = reflection_pb2_grpc.ServerReflectionStub(channel)
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    (answer,) = stub.ServerReflectionInfo(iter([request]), metadata=metadata, timeout=60)
    return [service.name for service in answer.list_services_response.service]


def health_of(channel, service=""):
    answer = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(service=service), timeout=60
    )
    return answer.ServingStatus.Name(answer.status)


@pytest.mark.parametrize(
    "metadata",
    [
        [],
        bearer(TOKEN[:-1]),
        bearer(TOKEN + "x"),
        bearer(TOKEN * 2),
        bearer(TOKEN.swapcase()),
        [("authorization", "Bearer")],
        [("authorization", TOKEN)],
        [("authorization", f"Basic {TOKEN}")],
    ],
)
def test_every_call_but_a_health_check_needs_a_token(channel, guarded, metadata):
    names = set(list_services(channel, bearer(TOKEN))) - {"grpc.health.v1.Health"}
    assert names > SERVICES
    names.remove(INFERENCE_SERVICE.full_name)
    # Later versions of gRPC serve two versions of reflection, and Python describes only one.
    reflection = {name for name in names if name.startswith("grpc.reflection.")}
    services = map(descriptor_pool.Default().FindServiceByName, names - reflection)
    paths = [f"/{name}/ServerReflectionInfo" for name in reflection]
    for service in [INFERENCE_SERVICE, *services]:
        paths += [f"/{service.full_name}/{method.name}" for method in service.methods]
    for path in paths:
        # On the wire, a call of any kind is a stream, and any request may be empty.
        call = channel.stream_stream(path)
        code, message = failure(list, call(iter([b""]), metadata=metadata, timeout=60))
        assert code == "UNAUTHENTICATED", path
        assert MARK not in message
    assert health_of(channel) == "SERVING"
    wait_until(lambda: "UNAUTHENTICATED" in guarded.log())
    assert MARK.lower() not in guarded.log().lower()


@pytest.mark.parametrize("header", [f"Bearer {TOKEN}", f"bearer  {OTHER_TOKEN}"])
def test_any_token_of_the_file_will_do(channel, header):
    call = channel.unary_unary("/einloom.v1.ServerService/Status")
    assert call(b"", metadata=[("authorization", header)], timeout=60)


def test_the_cli_moves_and_releases_large_tensors_over_tls(bin_dir, tmp_path, guarded, files):
    options = ["--tls-ca", files / "ca.pem", "--token-file", files / "tokens"]
    cli = Cli(bin_dir / "einloom", tmp_path, "--server", guarded.address, *options)
    array = np.arange(400.0 * 400).reshape(400, 400)
    # The file wins over the variable.
    result = cli.einsum("ij->ji", *cli.save(a=array), env=with_token(MARK))
    np.testing.assert_array_equal(result, array.T)
    assert cli.json("status")[0]["handles"] == 0


@pytest.mark.parametrize(
    ("options", "token", "advice"),
    [
        (["--tls-ca=ca.pem"], None, "needs a token; give one with --token-file"),
        (["--tls-ca=ca.pem"], MARK, "refused the token"),
        ([], TOKEN, "if it uses TLS, give --tls"),
        (["--tls"], TOKEN, "--tls-ca FILE must have the authority"),
        (["--tls-ca=stranger.pem"], TOKEN, "--tls-ca FILE must have the authority"),
    ],
)
def test_the_cli_says_why_it_is_not_let_in(einloom, guarded, options, token, advice):
    jobs = einloom.save_jobs({"expr": "i", "shapes": [[2]]})  # It is no fault of one job.
    command = ["--server", guarded.address, *options, "plan", "--jobs", jobs]
    _, message = einloom.run(*command, status=3, env=token and with_token(token))
    assert advice in message
    assert MARK not in message


def test_the_cli_says_when_a_daemon_has_no_tls(einloom, start_daemon):
    _, message = einloom.run("--server", start_daemon().address, "--tls", "status", status=3)
    assert "leave out --tls" in message


def test_a_distant_address_is_served_with_tls_and_a_token(einloom, start_daemon, files):
    flags = [*tls_flags(files), f"--token-file={files}/tokens"]
    port = start_daemon(*flags, listen=f"{DISTANT}:0").address.rpartition(":")[2]
    command = ["--tls-ca=ca.pem", "--token-file=tokens", "status", "--server"]
    einloom.run(*command, f"localhost:{port}")
    no_proxy = {name: it for name, it in os.environ.items() if "proxy" not in name.lower()}
    _, message = einloom.run(*command, f"{DISTANT}:{port}", status=3, env=no_proxy)
    assert "a name that its certificate has" in message


def test_a_token_goes_far_in_the_clear_only_if_asked(einloom, start_daemon, monkeypatch):
    monkeypatch.setenv("EINLOOM_TOKEN", TOKEN)
    monkeypatch.setenv("no_grpc_proxy", DISTANT.strip("[]"))
    daemon = start_daemon("--insecure", listen=f"{DISTANT}:0")
    assert "--insecure" in einloom.refusal("--server", daemon.address, "status")
    assert "Status" not in daemon.log()
    einloom.run("--server", daemon.address, "--insecure", "status")
    local = daemon.address.replace(DISTANT, "127.0.0.1")
    einloom.run("--server", local, "status")
    einloom.run("--server", local, "status", status=3, env=with_token(OTHER_TOKEN))


def test_files_from_windows_serve_over_a_socket(einloom, start_daemon, files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    for name in ["server.pem", "server.key", "ca.pem"]:
        text = "\ufeff" + (files / name).read_text().replace("\n", "\r\n\r\n")
        (folder / name).write_bytes(text.encode())
    daemon = start_daemon(*tls_flags(folder), listen=f"unix:{folder}/socket")
    einloom.run("--server", daemon.address, "--tls-ca", folder / "ca.pem", "status")


TLS = "--tls-cert=server.pem --tls-key=server.key"
FAR = f"--listen={DISTANT}:0"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (FAR, "without TLS (--tls-cert and --tls-key) and a token (--token-file"),
        (f"{FAR} {TLS}", "without a token (--token-file or EINLOOM_TOKEN),"),
        (f"{FAR} --token-file=tokens", "without TLS (--tls-cert and --tls-key),"),
        ("--tls-cert=server.pem", "both --tls-cert and --tls-key"),
        ("--tls-key=server.key", "both --tls-cert and --tls-key"),
        ("--tls-cert=gone --tls-key=server.key", '--tls-cert: can\'t read "gone": No such'),
        ("--tls-cert=server.pem --tls-key=.", '--tls-key: can\'t read ".": Is a directory'),
        ("--tls-cert=server.key --tls-key=server.pem", '"server.key" has no certificate'),
        ("--tls-cert=cut --tls-key=server.key", "damaged certificate"),
        ("--tls-cert=server.pem --tls-key=tokens", '"tokens" has no valid private key'),
        ("--tls-cert=server.pem --tls-key=locked", "passphrase"),
        ("--tls-cert=server.pem --tls-key=ca.key", "is not the key of"),
        ("--tls-cert=expired --tls-key=ca.key", "has expired"),
        ("--tls-cert=weak.pem --tls-key=weak.key", "too small"),
        ("--token-file=gone", "No such file"),
        ("--token-file=blank", "has no token"),
        ("--token-file=spaced", "line 3: the token may have only printable ASCII"),
        ("--token-file=wide", "UTF-16"),
        ("--token-file=long", "longer than 4096"),
        ("--token-file=/dev/zero", "over 2 MiB"),
    ],
)
def test_the_daemon_refuses_to_start(bin_dir, files, flags, cause):
    listen = [] if FAR in flags else ["--listen=127.0.0.1:0"]
    command = [bin_dir / "einloomd", "--store", "unused.db", *listen, *flags.split()]
    done = subprocess.run(command, cwd=files, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert cause in done.stderr
    assert MARK not in done.stderr
    assert not (files / "unused.db").exists()


@pytest.mark.parametrize(
    ("option", "token", "cause"),
    [
        ("--tls-ca=tokens", TOKEN, '--tls-ca "tokens" has no certificate'),
        ("--token-file=blank", TOKEN, "has no token"),
        ("--tls", "", "EINLOOM_TOKEN has no token"),
        ("--tls", f"{MARK}\u00e9", "printable ASCII"),
    ],
)
def test_the_cli_refuses_wrong_credentials(einloom, guarded, option, token, cause):
    message = einloom.refusal("--server", guarded.address, option, "status", env=with_token(token))
    assert cause in message
    assert MARK not in message


def test_the_address_for_probes_has_only_health_and_shows_a_drain(start_daemon, tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('s')}/health"
    daemon = start_daemon("--health-listen", address, "--drain-timeout", "60")
    probe = Service(address)
    assert {health_of(probe.channel, name) for name in ["", *SERVICES]} == {"SERVING"}
    assert failure(probe.plan, "i", [2])[0] == "UNIMPLEMENTED"
    assert failure(list_services, probe.channel)[0] == "UNIMPLEMENTED"

    call = start_endless_call(Service(daemon.address))
    watch = health_pb2_grpc.HealthStub(probe.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    daemon.process.terminate()
    assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert health_of(probe.channel) == "NOT_SERVING"
    call.cancel()
    assert daemon.process.wait(30) == 0  # The watcher doesn't keep it.


def test_the_address_for_probes_needs_no_tls(start_daemon, files, tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('s')}/health"
    start_daemon("--health-listen", address, *tls_flags(files), f"--token-file={files}/tokens")
    assert health_of(Service(address).channel) == "SERVING"


def test_a_taken_address_for_probes_names_its_flag(start_daemon, guarded):
    with pytest.raises(RuntimeError, match="another address with --health-listen"):
        start_daemon("--health-listen", guarded.address)
