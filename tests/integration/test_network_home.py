"""A home on NFS or Lustre, as network_shim.cc plays it. Each host has a local disk of its own."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import grpc
import pytest

from cli_support import Cli
from conftest import ROOT
from domain_calls import get, register
from domain_support import spec_of
from service_api import Service
from store_support import FORMATS, leave_in_log

NFS, LUSTRE = 0x6969, 0x0BD00BD0
PLAN = ("plan", "ij,jk,k", "--shapes", "2x3,3x4,4")
OTHER_USER = 12345
ROUNDS = int(os.environ.get("EINLOOM_TEST_CRASHES", "3"))


class Host:
    def __init__(self, program, shim, home, disk, kind):
        self.cli, self.disk = Cli(program, disk), disk
        self.cache = disk / f"einloom-{os.geteuid()}"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(disk)}
        self.environment |= {k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")}
        if kind:
            self.environment |= {"LD_PRELOAD": str(shim), "SHIM_FOLDER": str(home)}
            self.environment["SHIM_TYPE"] = str(kind)

    def run(self, *args, **environment):
        """Returns the lines of JSON, having checked that there was no warning."""
        output, warnings = self.cli.run("--json", *args, env=self.environment | environment)
        assert not warnings
        return [json.loads(line) for line in output.splitlines()]

    def has_plan(self, **environment):
        return self.run(*PLAN, **environment)[0]["cached"]

    def spec(self, text, name="D", number=9):
        path = self.disk / f"{name}-{text}.json"
        path.write_text(json.dumps(spec_of(name, number, description=text)))
        return path

    def register(self, text, **environment):
        return self.run("domain", "register", self.spec(text), **environment)[0]["version"]

    def versions(self, **environment):
        return {d["name"]: d["version"] for d in self.run("domain", "list", **environment)}

    def texts(self):
        """The description of each version of D."""
        (export,) = self.run("domain", "export", "D", "-o", self.disk / "export")
        versions = json.loads(Path(export["file"]).read_text())["versions"]
        return {int(each["version"]): each["spec"]["description"] for each in versions}


@pytest.fixture
def store(tmp_path):
    """Where the store is by default. Only the home exists."""
    (tmp_path / "home").mkdir(0o700)
    return tmp_path / "home/.local/share/einloom/store.db"


@pytest.fixture
def new_host(bin_dir, store, tmp_path):
    """With no kind of file system, it is the file server, for which the home is a local disk."""
    shim, numbers = bin_dir.parent / "tests/lib/libnetwork_shim.so", itertools.count()
    assert shim.exists()

    def make(kind=NFS):
        disk = tmp_path / f"disk{next(numbers)}"
        disk.mkdir(0o700)
        return Host(bin_dir / "einloom", shim, tmp_path / "home", disk, kind)

    return make


@pytest.fixture
def serve(start_daemon, store):
    def start(host):
        with mock.patch.dict(os.environ, host.environment, clear=True):
            return start_daemon(store=store)

    return start


def write_old_store(store, number=2):
    """All but its first page is in the log."""
    store.parent.mkdir(0o700, parents=True)
    store.touch(0o600)
    leave_in_log(store, (FORMATS / f"{number}.sql").read_text())


@pytest.mark.no_sanitizer("Python lacks the runtime that a sanitized shim needs")
def test_the_shim_refuses_sqlite_its_locks(new_host, store):
    write_old_store(store)
    code = f"import sqlite3; sqlite3.connect('{store}').execute('SELECT * FROM domains')"
    done = subprocess.run(
        [sys.executable, "-c", code], env=new_host().environment, capture_output=True, text=True
    )
    assert "OperationalError" in done.stderr


@pytest.mark.parametrize("kind", [NFS, LUSTRE])
def test_plans_stay_on_the_host_and_domains_reach_the_others(new_host, store, tmp_path, kind):
    one, other = new_host(kind), new_host(kind)
    assert [one.has_plan(), one.has_plan(), other.has_plan()] == [False, True, False]
    assert one.versions() == {} and not list((tmp_path / "home").iterdir())
    assert [one.register("a"), other.register("b"), one.register("b")] == [1, 2, 2]
    for path in [one.cache, *one.cache.iterdir(), *(tmp_path / "home").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    assert not store.exists()
    shutil.rmtree(one.cache)
    assert one.texts() == {1: "a", 2: "b"}
    assert [one.has_plan(), one.has_plan()] == [False, True]
    other.run("domain", "remove", "D")
    assert one.versions() == {}


@pytest.mark.no_sanitizer("a sanitized build has no Python package")
def test_python_keeps_its_code_and_shares_its_domains(new_host, package_environment):
    code = """
import sys, warnings, einloom, numpy
warnings.simplefilter("error")
einloom.register_domain(sys.argv[1])
print(einloom.domain("test.calls").SIGNS(numpy.ones(2))[1])
"""
    host = new_host()
    names = ("PYTHONPATH", "EINLOOM_BUILD_DIR")
    environment = host.environment | {n: os.environ[n] for n in names if n in os.environ}
    command = [sys.executable, "-c", code, ROOT / "tests/integration/domains/calls.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[-1. -1.]\n", "")
    assert "code" in {entry["kind"] for entry in host.run("cache", "list")}
    assert new_host().versions() == {"test.calls": 1}


def test_daemons_on_three_hosts_write_and_read_at_once(new_host, serve):
    daemons = [serve(new_host()) for _ in range(3)]

    def work(daemon):
        service, written = Service(daemon.address), {}
        for n in range(15):
            text = f"{daemon.address} {n} " * 200
            version = register(service, "D", 9, description=text).domain.version
            written[version] = text
            assert all(get(service).domain.version >= version for _ in range(3))
        return written

    with ThreadPoolExecutor(3) as pool:
        texts = {v: text for written in pool.map(work, daemons) for v, text in written.items()}
    assert sorted(texts) == list(range(1, 46))
    assert new_host().texts() == texts
    assert not [daemon.log() for daemon in daemons if "store" in daemon.log()]


def test_hosts_that_start_at_once_take_over_an_old_store_once(new_host, store):
    write_old_store(store)
    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(Host.register, [new_host() for _ in range(6)], "abcdef"))
    assert new_host().texts() == dict(zip(versions, "abcdef", strict=True))
    assert new_host().versions() == {"BODY": 1, "D": 6, "NN": 2}


def test_a_writer_killed_at_any_step_leaves_all_or_nothing(new_host, store):
    """The steps are those of taking over an old store, and then those of a registration."""
    write_old_store(store)
    victim, other, folder = new_host(), new_host(), Path(f"{store}.domains")
    command = victim.cli.command("domain", "register", victim.spec("victim"))
    outcomes = set()
    for step in itertools.count(1):
        shutil.rmtree(folder, ignore_errors=True)
        environment = victim.environment | {"SHIM_FAULT": f"kill={step}"}
        status = subprocess.run(command, env=environment, capture_output=True).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        outcomes.add(other.register("next"))
        (snapshot,) = set(folder.iterdir()) - {folder / "head"}
        with closing(sqlite3.connect(snapshot)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            rows = database.execute("SELECT name, version FROM domains ORDER BY 1, 2").fetchall()
        rows = [row for row in rows if row != ("D", 2)]
        assert rows == [("BODY", 1), ("D", 1), ("GONE", 1), ("NN", 1), ("NN", 2)]
    assert outcomes == {1, 2} and step > 20


def test_a_rename_whose_reply_is_lost_counts_once(new_host):
    host = new_host()
    assert [host.register(text, SHIM_FAULT="lost-reply") for text in "ab"] == [1, 2]
    assert new_host().texts() == {1: "a", 2: "b"}


@pytest.mark.parametrize("number", [1, 2])
def test_an_old_store_opens_whole_and_stays_as_it_is(new_host, store, number):
    write_old_store(store, number)
    before = {path: path.read_bytes() for path in store.parent.iterdir()}
    host = new_host()
    assert sorted(entry["kind"] for entry in host.run("cache", "list")) == ["code", "plan"]
    domains = {"BODY": 1, "NN": 2} if number > 1 else {}
    assert host.versions(SHIM_FAULT="quota") == host.versions() == domains
    if number > 1:
        assert host.run("domain", "show", "NN", "--version", 1)[0]["opcodes"]["A"] == 1024
        # A removed domain still has its opcodes and its count of versions.
        assert host.run("domain", "register", host.spec("", "GONE", 2))[0]["version"] == 2
        assert host.run("domain", "show", "GONE")[0]["opcodes"] == {"A": 2050}
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("fault", ["damaged", "other users"])
def test_a_bad_old_store_is_reported_and_not_passed_over(new_host, store, fault):
    write_old_store(store)
    if fault == "damaged":
        os.truncate(store, 0)
    else:
        store.chmod(0o660)
    host = new_host()
    for args in (["list"], ["register", host.spec("a")]):
        assert fault in host.cli.run("domain", *args, status=3, env=host.environment)[1]
    assert host.run("cache", "list") == []


def test_a_full_quota_refuses_a_registration_and_loses_nothing(new_host):
    host = new_host()
    host.register("a")
    full = host.environment | {"SHIM_FAULT": "quota"}
    assert "quota" in host.cli.run("domain", "register", host.spec("b"), status=3, env=full)[1]
    assert host.versions(SHIM_FAULT="quota") == {"D": 1}
    assert host.register("b") == 2


def test_the_file_server_and_its_clients_see_the_same_domains(new_host, serve):
    service, client = Service(serve(new_host(kind=None)).address), new_host()
    register(service, "D", 9, description="a")
    assert client.register("b") == 2
    assert register(service, "D", 9, description="c").domain.version == 3
    assert client.texts() == {1: "a", 2: "b", 3: "c"}


@pytest.mark.parametrize("wiped", ["", "*.db", "*-wal", "*-shm"])
def test_a_daemon_goes_on_caching_after_a_wipe(new_host, serve, wiped):
    host = new_host()
    daemon = serve(host)
    service = Service(daemon.address)
    service.plan("ij,jk,k", [8, 9], [9, 10], [10])
    if wiped:
        next(host.cache.glob(wiped)).unlink()
    else:
        shutil.rmtree(host.cache)
    service.plan("ij,jk,k", [2, 3], [3, 4], [4])
    assert any("2x3" in entry["description"] for entry in host.run("cache", "list"))
    assert "memory only" not in daemon.log()


def test_a_damaged_cache_is_replaced(new_host):
    host = new_host()
    host.has_plan()
    next(host.cache.glob("*.db")).write_bytes(b"junk" * 2000)
    assert [host.has_plan(), host.has_plan()] == [False, True]


@pytest.mark.parametrize("taken_by", ["link", "open folder", "file", "other user"])
def test_a_name_that_is_taken_is_left_alone(new_host, taken_by):
    host = new_host()
    bait = host.disk / "bait"
    bait.mkdir(0o700)
    if taken_by == "link":
        host.cache.symlink_to(bait)
    elif taken_by == "file":
        host.cache.touch()
    else:
        bait = bait.rename(host.cache)
        if taken_by == "open folder":
            bait.chmod(0o777)
        elif os.geteuid() == 0:
            os.chown(bait, OTHER_USER, OTHER_USER)
        else:
            pytest.skip("only root can give a folder away")
    assert [host.has_plan(), host.has_plan()] == [False, True]
    assert not list(bait.iterdir())
    assert len(list(host.disk.glob(f"{host.cache.name}-*/*.db"))) == 1


def test_the_cache_goes_to_the_first_folder_that_is_local_and_safe(new_host, tmp_path):
    host, choice = new_host(), tmp_path / "open" / "choice"
    choice.mkdir(0o700, parents=True)
    choice.parent.chmod(0o777)
    host.has_plan()
    for unfit in (choice, tmp_path / "home", tmp_path / "missing"):
        assert host.has_plan(XDG_CACHE_HOME=str(unfit))
    choice.parent.chmod(0o1777)
    assert not host.has_plan(XDG_CACHE_HOME=str(choice))
    assert list(choice.glob("*/*.db"))


def test_with_no_local_disk_there_is_a_warning_and_domains_still_work(new_host):
    host = new_host()
    host.environment["SHIM_FOLDER"] = "/"
    assert "XDG_CACHE_HOME" in host.cli.run(*PLAN, env=host.environment)[1]
    assert host.register("a") == 1


def test_hosts_killed_among_other_writers_lose_nothing_acknowledged(new_host, serve):
    """Each round kills all three daemons at once, wherever their writes have got to."""
    hosts, acknowledged, numbers = [new_host() for _ in range(3)], {}, itertools.count()

    def work(daemon, daemons):
        service = Service(daemon.address)
        with suppress(grpc.RpcError):
            for _ in range(5):
                text = f"{next(numbers)} " * 1000
                version = register(service, "D", 9, description=text).domain.version
                assert acknowledged.setdefault(version, text) == text
            for each in daemons:
                each.process.kill()

    for _ in range(ROUNDS):
        daemons = [serve(host) for host in hosts]  # Each checks the whole snapshot.
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, daemons, itertools.repeat(daemons)))
        assert [daemon.stop() for daemon in daemons] == [-signal.SIGKILL] * 3
    texts = new_host().texts()
    assert acknowledged.items() <= texts.items() and len(acknowledged) >= 5 * ROUNDS
    assert sorted(texts) == list(range(1, len(texts) + 1))
