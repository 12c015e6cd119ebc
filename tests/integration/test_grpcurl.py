"""Runs the commands of docs/how-to/grpcurl.md, and compares what they print with the page."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from service_api import PROTO
from tls_support import make_server_files, tls_flags

PAGE = (Path(__file__).parents[2] / "docs/how-to/grpcurl.md").read_text()
EXAMPLES = re.findall(r"```sh\n([^`]*)```\n```json\n([^`]*)```", PAGE)
ANY = "..."


def documents(text):
    """The JSON values that follow one another in it."""
    values = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        values.append(value)
        text = text[end:]
    return values


def masked(printed, shown):
    """`printed`, less what the page leaves open: a value of "...", or other keys beside "..."."""
    if shown == ANY:
        return ANY
    if isinstance(printed, dict) and isinstance(shown, dict):
        kept = {k: masked(v, shown.get(k)) for k, v in printed.items() if k in shown}
        return kept | {ANY: ANY} if ANY in shown else printed | kept
    if isinstance(printed, list) and isinstance(shown, list) and len(printed) == len(shown):
        return list(map(masked, printed, shown))
    return printed


def test_the_page_has_an_answered_call_of_every_service():
    assert len(EXAMPLES) == PAGE.count("```sh")
    protos = "".join(path.read_text() for path in PROTO.rglob("*.proto"))
    services = {f"einloom.v1.{name}" for name in re.findall(r"^service (\w+)", protos, re.M)}
    called = {name for command, _ in EXAMPLES for name in re.findall(r"(\S+\.\w+)/\w+", command)}
    assert called == services | {"grpc.health.v1.Health"}


@pytest.mark.skipif(
    not shutil.which("grpcurl"),
    reason="grpcurl is not on the PATH; install it, or micromamba so that `./dev test` can",
)
def test_the_commands_print_what_the_page_shows(start_daemon, tmp_path):
    make_server_files(tmp_path)
    (tmp_path / "token").write_text("for-the-page\n")
    guarded = start_daemon(*tls_flags(tmp_path), "--token-file", tmp_path / "token")
    addresses = {"127.0.0.1:7461": start_daemon().address, "localhost:7462": guarded.address}
    environment = {name: it for name, it in os.environ.items() if "proxy" not in name.lower()}
    for example, answer in EXAMPLES:
        pattern = "|".join(map(re.escape, addresses))
        command, replaced = re.subn(pattern, lambda found: addresses[found[0]], example)
        assert replaced == example.count("grpcurl ")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0, command + done.stderr
        shown = documents(answer)
        assert masked(documents(done.stdout), shown) == shown, command
