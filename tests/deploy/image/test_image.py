"""The image as an operator meets it. Only `./dev test-container` runs these."""

import json
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from numpy.testing import assert_allclose

from cli_support import Cli
from container_support import LOOPBACK
from deploy_files import COMPOSE, DEPLOY, KUSTOMIZATION, POD, POD_MOUNTS, POD_VARIABLES, load
from domain_support import NN
from onnx_support import Runner, make_model, node
from service_api import Service, einsum_pb, failure, shapes

CHAIN = ("ij,jk,kl->il", (3, 40), (40, 5), (5, 60))
EINSUM = ("einsum", "ij,jk->ik", "--shapes", "20x30,30x40")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return f"127.0.0.1:{holder.getsockname()[1]}"


def health_at(address):
    stub = health_pb2_grpc.HealthStub(Service(address).channel)
    response = stub.Check(health_pb2.HealthCheckRequest(), timeout=60)
    return response.ServingStatus.Name(response.status)


def project(files, folder, mode, group):
    """Lays files out as the kubelet does a Secret or a ConfigMap: as links into a hidden folder."""
    hidden = folder / "..2030_01_01"
    hidden.mkdir(parents=True)
    (folder / "..data").symlink_to(hidden.name)
    for file in files:
        Path(shutil.copy(file, hidden)).chmod(mode)
        give_to_group(hidden / file.name, group)
        (folder / file.name).symlink_to(f"..data/{file.name}")
    return folder


def give_to_group(path, group):
    try:
        shutil.chown(path, group=group)
    except PermissionError:
        pytest.skip("only root can lay out files as the kubelet does")


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """The folder that the commands of docs/how-to/deployment.md make."""
    page = (DEPLOY.parent / "docs/how-to/deployment.md").read_text()
    commands = re.search(r"## Secrets\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    top = tmp_path_factory.mktemp("checkout")
    (top / "deploy").mkdir()
    subprocess.run(["sh", "-ec", commands], cwd=top, check=True, capture_output=True)
    return top / "deploy/secrets"


@pytest.fixture
def compose_mounts(secrets):
    files = load("compose.yaml")["secrets"]
    return {f"/run/secrets/{s}": secrets.parent / files[s]["file"] for s in COMPOSE["secrets"]}


def client_within(variables):
    """The image's own einloom, calling the image's own port."""
    authority, token = variables["EINLOOMD_TLS_CERT"], variables["EINLOOMD_TOKEN_FILE"]
    return ["einloom", "--server", "localhost:7461", "--tls-ca", authority, "--token-file", token]


def test_is_not_root_and_has_no_build_tools(start_container):
    box = start_container(LOOPBACK)
    assert Service(box.address).plan(*CHAIN).path.steps
    store = box.run("sh", "-c", 'id -u; stat -c "%u %a" "$EINLOOMD_STORE"')
    assert store.splitlines() == ["10001", "10001 600"]
    tools = "cc c++ gcc g++ clang as ld mold cmake ninja make protoc python3"
    assert not box.run("sh", "-c", f"for tool in {tools}; do command -v $tool; done; true")
    packages = box.run("dpkg-query", "-W", "-f", "${Package} ").split()
    assert "libc6" in packages
    assert not [name for name in packages if name.endswith("-dev")]
    assert not box.run("find", "/usr/local", "!", "-user", "root")


def test_will_not_serve_everyone_unasked(start_container):
    box = start_container({}, isolated=True)
    assert box.wait() == 2
    for words in ["0.0.0.0:7461", "--tls-cert", "token", "--insecure"]:
        assert words in box.log()


def test_serves_in_the_clear_when_told_to(start_container):
    box = start_container({"EINLOOMD_INSECURE": "true"}, isolated=True)
    assert box.address == "0.0.0.0:7461"
    box.run("einloom", "--server", "127.0.0.1:7461", *EINSUM)
    box.check_health()


def test_runs_with_the_settings_of_the_compose_file(start_container, compose_mounts):
    box = start_container(COMPOSE["environment"], mounts=compose_mounts, isolated=True)
    assert [box.address.rpartition(":")[2]] == [port.split(":")[-1] for port in COMPOSE["ports"]]
    client = client_within(COMPOSE["environment"])
    box.run(*client, *EINSUM)
    version = json.loads(box.run(*client, "--json", "status"))["version"]
    assert COMPOSE["image"] == f"einloom:{version}"
    box.check_health()
    assert box.stop() == 0


def test_runs_with_the_settings_and_mounts_of_the_pod(start_container, secrets, embedded, tmp_path):
    embedded.run("domain", "register", NN)
    embedded.run("domain", "export", "-o", "exported")
    group = POD["securityContext"]["fsGroup"]
    (mode,) = [volume["secret"]["defaultMode"] for volume in POD["volumes"] if "secret" in volume]
    files = [secrets.parent / name for name in KUSTOMIZATION["secretGenerator"][0]["files"]]
    exported = (tmp_path / "exported").iterdir()
    mounts = {
        POD_MOUNTS["secrets"]: project(files, tmp_path / "secrets", mode, group),
        POD_MOUNTS["domains"]: project(exported, tmp_path / "domains", 0o644, group),
    }
    # As open as a volume gets: an emptyDir, after fsGroup.
    volume = tmp_path / "volume"
    volume.mkdir()
    give_to_group(volume, group)
    volume.chmod(0o2777)
    for _ in range(2):
        box = start_container(POD_VARIABLES, volume=volume, mounts=mounts, isolated=True)
        assert box.address == "0.0.0.0:7461"
        listed = box.run(*client_within(POD_VARIABLES), "--json", "domain", "list")
        assert (json.loads(listed)["name"], json.loads(listed)["version"]) == ("NN", 1)
        box.check_health()
        assert box.stop() == 0


def test_a_call_needs_tls_and_the_token_but_a_probe_neither(
    start_container, compose_mounts, secrets
):
    probed = free_address()
    variables = COMPOSE["environment"] | LOOPBACK | {"EINLOOMD_HEALTH_LISTEN": probed}
    box = start_container(variables, mounts=compose_mounts)
    tls = grpc.ssl_channel_credentials((secrets / "tls.crt").read_bytes())
    options = [("grpc.ssl_target_name_override", "localhost"), ("grpc.enable_http_proxy", 0)]
    plan = grpc.secure_channel(box.address, tls, options).unary_unary(
        "/einloom.v1.EinsumService/Plan", response_deserializer=einsum_pb.PlanResponse.FromString
    )
    request = einsum_pb.PlanRequest(expr=CHAIN[0], shapes=shapes(*CHAIN[1:])).SerializeToString()
    token = (secrets / "token").read_text().strip()

    assert len(plan(request, metadata=[("authorization", f"Bearer {token}")]).path.steps) == 2
    for metadata in [[], [("authorization", f"Bearer {token[::-1]}")]]:
        assert failure(plan, request, metadata=metadata)[0] == "UNAUTHENTICATED"
    assert failure(Service(box.address).plan, *CHAIN)[0] == "UNAVAILABLE"
    assert health_at(probed) == "SERVING"
    assert failure(Service(probed).plan, *CHAIN)[0] == "UNIMPLEMENTED"
    assert token not in box.log()


def test_sigterm_fails_the_health_checks_and_waits_for_a_call(start_container):
    probed = free_address()
    addresses = {"EINLOOMD_ADMIN_LISTEN": free_address(), "EINLOOMD_HEALTH_LISTEN": probed}
    box = start_container(LOOPBACK | addresses | {"EINLOOMD_DRAIN_TIMEOUT": "600"})
    service = Service(box.address)
    box.check_health()
    endless = {"expr": "ij,jk", "shapes": shapes((9, 9), (9, 9)), "min_seconds": 3600}
    call = service.einsum.Benchmark.future(einsum_pb.BenchmarkRequest(**endless), timeout=300)
    while not service.list_cache():  # Its plan shows that it has begun.
        assert not call.done()

    box.send(signal.SIGTERM)
    while health_at(probed) == "SERVING":
        assert not call.done()
        time.sleep(0.02)
    box.check_health(status=1)
    assert not call.done()
    call.cancel()
    assert box.wait() == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_new_container_finds_domains_plans_and_kernels(start_container, embedded, how):
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8)
    model = make_model([node("Tanh", "x", "t"), node("Mul", "t x", "y")], {"x": x}, "y")

    def work(box):
        runner = Runner(box.address)
        cli = Cli(embedded.program, embedded.folder, "--server", box.address)
        plan = runner.plan(*CHAIN)
        run = runner.respond(runner.load(model), {"x": x})
        assert_allclose(runner.fetch(run.outputs[0].tensor), np.tanh(x) * x, atol=1e-6)
        (registered,) = cli.json("domain", "register", NN)
        return registered["changed"], not plan.cached, run.kernels_compiled > 0

    first = start_container(LOOPBACK)
    assert work(first) == (True, True, True)
    handle = Service(first.address).upload(x)
    assert (first.stop(how) == 0) == (how == signal.SIGTERM)
    second = start_container(LOOPBACK, volume=first.volume)
    assert work(second) == (False, False, False)
    assert failure(Service(second.address).fetch, handle)[0] == "NOT_FOUND"
