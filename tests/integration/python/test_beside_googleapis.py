"""The package in a process that has google.rpc's own messages."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("order", [1, -1])
def test_the_package_loads_beside_the_real_messages(daemon, package_environment, order):
    imports = ["import einloom; einloom.einsum('i->', [1.0])", "import grpc_status.rpc_status"]
    use = f"assert einloom.connect({daemon.address!r}).einsum('i->', [1.0, 2.0]) == 3"
    subprocess.run([sys.executable, "-c", "\n".join([*imports[::order], use])], check=True)
