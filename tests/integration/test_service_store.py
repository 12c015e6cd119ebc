"""A daemon and its store: what stops it from starting, the limit on size, and a full disk."""

import itertools
import os
import resource
import shlex
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli_support import Cli
from conftest import Daemon
from domain_calls import call_request, get, register
from service_api import Service, failure
from store_support import FORMATS, leave_in_log

PAGE = 4096


def execute(store, script):
    with closing(sqlite3.connect(store)) as database:
        database.executescript(script)


@pytest.fixture
def store(tmp_path):
    """Has the domains NN and BODY, a plan and a kernel."""
    path = tmp_path / "disk" / "store.db"
    path.parent.mkdir()
    path.touch(0o600)
    execute(path, "PRAGMA synchronous = OFF;" + (FORMATS / "2.sql").read_text())
    return path


def refusal(program, store):
    command = [program, "--listen=127.0.0.1:0", "--store", store]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert str(store) in done.stderr
    return done.stderr


def overwrite(store, offset, data):
    with store.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def spoil_an_index(store):
    key = b"dd273c9d4164fa1c4065301a7c2ab8c1"
    overwrite(store, store.read_bytes().rindex(key), b"ee")


def with_a_log(spoil):
    def both(store):
        leave_in_log(store, "UPDATE domains SET registered = 1")
        spoil(store)

    return both


FAULTS = {
    "junk": ("damaged", lambda store: store.write_bytes(b"junk" * 2000)),
    "cut off": ("damaged", lambda store: os.truncate(store, 3 * PAGE)),
    "a page": ("damaged", lambda store: overwrite(store, PAGE, bytes(PAGE))),
    "an index": ("damaged", spoil_an_index),
    "an index, with a log": ("damaged", with_a_log(spoil_an_index)),
    "emptied, with a log": ("damaged", with_a_log(lambda store: os.truncate(store, 0))),
    "a table": ("`domains` is missing", lambda store: execute(store, "DROP TABLE domains")),
    "newer": ("newer", lambda store: execute(store, "PRAGMA user_version = 99")),
    "newer in the log": ("format 99", lambda store: leave_in_log(store, "PRAGMA user_version=99")),
    "foreign": ("another program", lambda store: execute(store, "PRAGMA application_id = 5")),
    "shared": ("other users", lambda store: store.chmod(0o660)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_refuses_a_bad_store_and_leaves_it_untouched(bin_dir, store, fault):
    def contents():
        # The log's index holds no data, and whoever reads the log rebuilds it.
        return {p: p.read_bytes() for p in store.parent.iterdir() if not p.name.endswith("-shm")}

    words, spoil = FAULTS[fault]
    spoil(store)
    before = contents()
    assert words in refusal(bin_dir / "einloomd", store)
    assert contents() == before


def test_the_cli_goes_on_where_a_daemon_would_not_start(bin_dir, tmp_path):
    (tmp_path / "file").write_text("junk" * 100)
    (tmp_path / "file").chmod(0o600)
    # Permissions would not stop root, but a file in place of a folder does.
    for store in (tmp_path / "file", tmp_path / "file" / "store.db"):
        refusal(bin_dir / "einloomd", store)
        cli = Cli(bin_dir / "einloom", tmp_path, "--store", store)
        assert "warning" in cli.run("plan", "ij,jk,k", "--shapes", "2x3,3x4,4")[1]


def test_says_when_domains_are_only_in_memory(start_daemon, bin_dir, tmp_path):
    assert "lost when" in start_daemon(store="").log()
    homeless = {"PATH": os.environ["PATH"]}
    _, message = Cli(bin_dir / "einloom", tmp_path).run("domain", "list", env=homeless)
    assert "no home folder" in message


def test_a_damaged_row_spoils_only_itself(start_daemon, store):
    execute(store, "UPDATE domains SET spec = x'00' WHERE name = 'NN' AND version = 1")
    execute(store, "UPDATE entries SET value = x'00'")
    daemon = start_daemon(store=store)
    assert "version 1 of the domain NN" in daemon.log()
    service = Service(daemon.address)
    assert failure(get, service, "NN", 1)[0] == "UNAVAILABLE"
    assert get(service, "NN").opcodes == {"B": 1025, "C": 1026}
    assert not service.plan("ij,jk,k", [8, 9], [9, 10], [10]).cached
    (result,) = service.domains.Call(call_request("BODY.TWICE", np.ones(2))).results
    assert_array_equal(service.fetch(result), [2, 2])


def test_evicts_plans_but_not_domains(start_daemon, store):
    daemon = start_daemon("--max-store-size", "8KiB", store=store)
    service = Service(daemon.address)
    for rows in range(1, 400):
        service.plan("ij,jk,k", [rows, 9], [9, 10], [10])
    assert daemon.stop() == 0
    assert store.stat().st_size < 64 << 10
    service = Service(start_daemon(store=store).address)
    assert service.plan("ij,jk,k", [399, 9], [9, 10], [10]).cached
    assert not service.plan("ij,jk,k", [1, 9], [9, 10], [10]).cached
    assert get(service, "NN", 1).opcodes == {"A": 1024, "B": 1025}


def with_mounts(bin_dir, folder, commands):
    """A program that runs `commands` in a mount namespace of its own, and becomes the daemon."""
    probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", folder]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip("mounting needs a user namespace")
    program = folder / "mounting"
    inside = shlex.quote(f'{commands} && exec "$0" "$@"')
    daemon = shlex.quote(str(bin_dir / "einloomd"))
    program.write_text(f'#!/bin/sh\nexec unshare -rm sh -c {inside} {daemon} "$@"\n')
    program.chmod(0o700)
    return program


def test_refuses_a_read_only_disk(bin_dir, tmp_path, store):
    disk = shlex.quote(str(store.parent))
    program = with_mounts(bin_dir, tmp_path, f"mount --bind -o ro {disk} {disk}")
    assert "read-only" in refusal(program, store)


def small_disk(store):
    """Commands that move the store to a disk of 1 MiB."""
    disk, file = shlex.quote(str(store.parent)), store.name
    mount = f"mount -t tmpfs -o size=1m,mode=700 none {disk}"
    return f"cd {disk} && {mount} && cp {file} {disk} && cd {disk}"


@pytest.fixture(params=["disk", "file size"])
def cramped(request, bin_dir, tmp_path, store):
    """A daemon with little room, its store as this process can reach it, and a way to make room."""
    if request.param == "disk":
        commands = f"{small_disk(store)} && head -c 800000 /dev/zero >ballast"
        daemon = Daemon(with_mounts(bin_dir, tmp_path, commands), tmp_path, store=store)
        disk = Path(f"/proc/{daemon.process.pid}/cwd")
        yield daemon, disk / store.name, (disk / "ballast").unlink
    else:
        daemon = Daemon(bin_dir / "einloomd", tmp_path, store=store)
        pid, size = daemon.process.pid, resource.RLIMIT_FSIZE
        usual = resource.prlimit(pid, size, (200_000, resource.getrlimit(size)[1]))
        yield daemon, store, lambda: resource.prlimit(pid, size, usual)
    daemon.stop(signal.SIGKILL)


def test_a_full_disk_loses_nothing_and_heals(cramped, start_daemon, tmp_path):
    daemon, store, make_room = cramped
    service, texts = Service(daemon.address), {}
    with pytest.raises(grpc.RpcError) as full:
        for n in range(1000):
            text = f"{n} " * 3000
            texts[register(service, "D", 9, description=text).domain.version] = text
    assert full.value.code().name == "UNAVAILABLE" and "full" in full.value.details()
    assert get(service).domain.version == max(texts)
    for n in range(1, 30):
        a = np.ones((n, 3))
        assert_array_equal(service.fetch(service.contract("ij,kj,k", a, a, a[:, 0])), [3 * n] * n)
    (result,) = service.domains.Call(call_request("BODY.TWICE", np.ones(5))).results
    assert_array_equal(service.fetch(result), [2] * 5)
    assert daemon.log().count("kept in memory") == 1

    make_room()
    assert register(service, "D", 9, description="after").domain.version == max(texts) + 1
    texts[max(texts) + 1] = "after"
    # A copy of the files is what a crash would leave.
    copy, log = tmp_path / "copy.db", Path(f"{store}-wal")
    before = log.read_bytes()
    for rows in itertools.count(1):
        service.plan("ij,jk,kl", [rows, 7], [7, 8], [8, 9])
        if log.read_bytes() != before:
            break
        assert rows < 2000, "plans are still not stored"
        time.sleep(0.05)
    for source, target in ((store, copy), (log, Path(f"{copy}-wal"))):
        target.touch(0o600)
        target.write_bytes(source.read_bytes())
    restarted = Service(start_daemon(store=copy).address)
    assert {version: get(restarted, "D", version).spec.description for version in texts} == texts
    assert restarted.plan("ij,jk,kl", [rows, 7], [7, 8], [8, 9]).cached


def test_starts_on_a_full_disk_with_a_warning(bin_dir, tmp_path, store):
    commands = f"{small_disk(store)} && ! cat /dev/zero >ballast 2>/dev/null"
    daemon = Daemon(with_mounts(bin_dir, tmp_path, commands), tmp_path, store=store)
    try:
        assert "full" in daemon.log()
        service = Service(daemon.address)
        assert service.fetch(service.contract("i->", np.ones(3))) == 3
        assert failure(register, service, "D", 9)[0] == "UNAVAILABLE"
        Path(f"/proc/{daemon.process.pid}/cwd/ballast").unlink()
        assert register(service, "D", 9).changed
        assert get(service, "NN").domain.version == 2
    finally:
        daemon.stop()


@pytest.mark.parametrize("number", [1, 2])
def test_a_store_of_each_format_opens_whole_from_a_leftover_log(start_daemon, tmp_path, number):
    store = tmp_path / "store.db"
    store.touch(0o600)
    leave_in_log(store, (FORMATS / f"{number}.sql").read_text())
    assert store.stat().st_size == PAGE  # All else is in the log.
    service = Service(start_daemon(store=store).address)
    assert sorted(entry.kind for entry in service.list_cache()) == ["code", "plan"]
    if number > 1:
        assert get(service, "NN").domain.version == 2
