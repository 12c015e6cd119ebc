"""Fixtures that find the built programs and run real daemons, each with a temporary store."""

import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
READY = "einloomd listening on "
PATIENCE_SECONDS = 60


class Daemon:
    """A running einloomd. Its log goes to a file, since a pipe that nobody reads would fill."""

    def __init__(self, program, folder, *flags, listen="127.0.0.1:0", store=None):
        self.store = folder / "store.db" if store is None else store
        self._log = folder / "einloomd.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [program, "--listen", listen, "--store", self.store, *flags],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        readable, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        line = self.process.stdout.readline() if readable else ""
        if not line.startswith(READY):
            self.stop(signal.SIGKILL)
            raise RuntimeError(f"einloomd didn't start: {line}{self.log()}")
        self.address = line.removeprefix(READY).strip()

    def log(self):
        return self._log.read_text()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status. Stopping twice is harmless."""
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture(scope="session")
def daemon(request, bin_dir, tmp_path_factory):
    """One daemon for all tests. Whatever they send, it has to live to exit cleanly."""
    if request.config.pluginmanager.has_plugin("container_support"):
        running = request.getfixturevalue("shared_container")
    else:
        running = Daemon(bin_dir / "einloomd", tmp_path_factory.mktemp("daemon"))
    yield running
    assert running.stop() == 0, running.log()


@pytest.fixture
def start_daemon(bin_dir, tmp_path_factory):
    """Starts daemons of the test's own: start_daemon(*flags, listen=..., store=...)."""
    started = []

    def start(*flags, **where):
        folder = tmp_path_factory.mktemp("daemon")
        started.append(Daemon(bin_dir / "einloomd", folder, *flags, **where))
        return started[-1]

    yield start
    for running in started:
        running.stop()


@pytest.fixture
def old_daemon(daemon):
    """The address of a server that passes each contraction on, without the newer fields."""
    import grpc

    from service_api import Service, einsum_pb

    service = Service(daemon.address)

    def forward(name):
        def handle(request, context):
            request.ClearField("semiring")
            request.ClearField("gradients")
            return getattr(service.einsum, name)(request).SerializeToString()

        parse = getattr(einsum_pb, f"{name}Request").FromString
        return grpc.unary_unary_rpc_method_handler(handle, parse)

    methods = {name: forward(name) for name in ("Contract", "Benchmark")}
    with ThreadPoolExecutor(1) as pool:
        handler = grpc.method_handlers_generic_handler("einloom.v1.EinsumService", methods)
        server = grpc.server(pool, [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(None).wait()


@pytest.fixture(scope="session")
def prefix(bin_dir, tmp_path_factory):
    """One install for all tests. It is moved, so nothing in it may depend on where it was put."""
    folder = tmp_path_factory.mktemp("install")
    command = ["cmake", "--install", bin_dir.parent, "--prefix", folder / "first"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=600)
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="session")
def runner(daemon):
    """Runs ONNX models in the shared daemon."""
    from onnx_support import Runner  # Only the tests of models pay for importing ONNX.

    return Runner(daemon.address)
