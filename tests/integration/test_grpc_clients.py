"""Generates stubs for other languages, and runs the Go client of docs/how-to/grpc-clients.md."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from service_api import PROTO, Service, server_pb
from test_error_details import take_the_only_place

PAGE = (PROTO.parent / "docs/how-to/grpc-clients.md").read_text()
BUDGET = "--memory-budget=50MB"
# Where Debian's packages put the sources of Go's libraries, so that nothing is downloaded.
GO_LIBRARIES = Path("/usr/share/gocode")
GO_SOURCES = [
    "google.golang.org/genproto",
    "google.golang.org/grpc",
    "google.golang.org/protobuf",
    # Only from version 1.4. Debian installs 1.3 unless told, which panics on these stubs.
    "github.com/golang/protobuf/proto/registry.go",
]
GO_PACKAGES = (
    "golang-go protoc-gen-go protoc-gen-go-grpc golang-google-grpc-dev "
    "golang-google-genproto-dev golang-google-protobuf-dev golang-github-golang-protobuf-1-5-dev"
)

pytestmark = pytest.mark.skipif(not shutil.which("protoc"), reason="protoc is not on the PATH")


def run(command, folder, **variables):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, command + done.stderr


def generate(flag, folder):
    """Runs the page's command that has this flag."""
    shutil.copytree(PROTO, folder / "proto")
    run(re.search(f"protoc -I proto {flag}[^`\n]*", PAGE)[0], folder)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    has_tools = all(map(shutil.which, ["go", "protoc-gen-go", "protoc-gen-go-grpc"]))
    if not has_tools or not all((GO_LIBRARIES / "src" / path).exists() for path in GO_SOURCES):
        pytest.skip(f"Go or its gRPC is missing; on Debian, install {GO_PACKAGES}")
    root = tmp_path_factory.mktemp("go")
    folder = root / "src/app"
    generate("--go_out", folder)
    (folder / "main.go").write_text(re.search(r"```go\n(.*?)```", PAGE, re.DOTALL)[1])
    run("go build", folder, GO111MODULE="off", GOPATH=f"{root}:{GO_LIBRARIES}", GOFLAGS="")
    return folder / "app"


def start(app, daemon, size):
    return subprocess.Popen(
        [app, daemon.address, size], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_the_go_client_prints_what_the_page_shows(app, start_daemon):
    daemon = start_daemon(BUDGET)
    runs = re.findall(r"^\$ \./app \S+ (\d+)\n(.*)", PAGE, re.MULTILINE)
    assert len(runs) == 3
    for size, shown in runs:
        with start(app, daemon, size) as client:
            (line,) = client.stdout.read().splitlines()
        assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), line)
        assert client.returncode == ("TOO_LARGE" in shown)
    assert Service(daemon.address).server.Status(server_pb.StatusRequest()).handles == 0


def test_the_go_client_retries_until_memory_is_free(app, start_daemon):
    daemon = start_daemon(BUDGET)
    service = Service(daemon.address)
    held = service.upload(np.zeros(30_000_000, "u1"))
    with start(app, daemon, "2000") as client:
        assert client.stdout.readline() == "einloom/MEMORY_IN_USE: retrying after 1s\n"
        service.release(held)
        assert client.stdout.read().endswith("[2000 2000] 32000000 bytes\n")
    assert client.returncode == 0


def test_the_go_client_retries_until_the_queue_has_room(app, start_daemon):
    daemon = start_daemon("--max-calls=1")
    call = take_the_only_place(daemon)
    with start(app, daemon, "2") as client:
        assert client.stdout.readline() == "einloom/QUEUE_FULL: retrying after 1s\n"
        call.cancel()
        assert client.stdout.read().endswith("[2 2] [1 2 2 4]\n")
    assert client.returncode == 0


def test_java_gets_a_class_for_each_message_in_one_package(tmp_path):
    generate("--java_out", tmp_path)
    sources = list(tmp_path.rglob("*.java"))
    assert {source.parent for source in sources} == {tmp_path / "einloom/v1"}
    protos = "".join(path.read_text() for path in PROTO.rglob("*.proto"))
    messages = set(re.findall(r"^message (\w+)", protos, re.MULTILINE))
    assert messages < {source.stem for source in sources}


def test_csharp_gets_a_source_for_each_file_in_one_namespace(tmp_path):
    generate("--csharp_out", tmp_path)
    sources = [path.read_text() for path in tmp_path.glob("*.cs")]
    assert len(sources) == len(list(PROTO.rglob("*.proto")))
    assert all("\nnamespace Einloom.V1 {" in source for source in sources)
