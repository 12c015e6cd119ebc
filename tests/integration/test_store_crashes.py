"""kill -9 of a daemon while it writes. `./dev test-crashes` runs this with 100 rounds."""

import itertools
import os
import random
import signal
import subprocess
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from numpy.testing import assert_array_equal

from cli_support import Cli
from domain_calls import call_request, register
from domain_support import CALLS, spec_of
from service_api import Service, domain_pb

ROUNDS = int(os.environ.get("EINLOOM_TEST_CRASHES", "3"))
# So small that evictions and checkpoints are among the writes.
FLAGS = ("--max-store-size", "64KiB")
IDS = {"A": 1, "B": 2, "IMPORTED": 3}
BATCH = 3


def text_of(number):
    """Up to a few pages, so that a write that is torn would show."""
    return f"{number} " * (1 + number * 37 % 1500)


class Clients:
    def __init__(self):
        self.acknowledged = defaultdict(dict)  # The description, by name and version.
        self.numbers = itertools.count(1)
        self.plans = self.kernels = 0

    def register(self, service, name):
        text = text_of(next(self.numbers))
        version = register(service, name, IDS[name], description=text).domain.version
        assert version not in self.acknowledged[name]
        self.acknowledged[name][version] = text

    def import_batch(self, service):
        first = next(self.numbers) * BATCH
        texts = {version: text_of(version) for version in range(first, first + BATCH)}
        master = "domain IMPORTED 3\n0 A\n"
        versions = [
            {"version": n, "master": master, "spec": spec_of("IMPORTED", 3, description=text)}
            for n, text in texts.items()
        ]
        service.domains.ImportDomain(domain_pb.DomainExport(format=1, versions=versions))
        self.acknowledged["IMPORTED"].update(texts)

    def plan(self, service):
        service.plan("ij,jk,k->i", [next(self.numbers), 9], [9, 10], [10])
        self.plans += 1

    def compile(self, service):
        x = np.arange(1.0 + self.kernels % 500)
        _, minus = service.domains.Call(call_request("test.calls.SIGNS", x)).results
        assert_array_equal(service.fetch(minus), -x)
        self.kernels += 1

    def check(self, service):
        for name, texts in self.acknowledged.items():
            export = service.domains.ExportDomain(domain_pb.ExportDomainRequest(name=name))
            found = {each.version: each.spec.description for each in export.versions}
            assert not [version for version, text in texts.items() if found.get(version) != text]
            # What was not acknowledged may be there too, but only whole.
            assert all(text == text_of(int(text.split()[0])) for text in found.values())
            assert name != "IMPORTED" or len(found) % BATCH == 0


def repeat(step, under_way, killed):
    try:
        while True:
            step()
            under_way.set()
    except grpc.RpcError:
        if not killed.is_set():
            raise
    finally:
        under_way.set()


def kill_while_writing(daemon, service, clients, seconds):
    steps = [
        lambda: clients.register(service, "A"),
        lambda: clients.register(service, "B"),
        lambda: clients.import_batch(service),
        lambda: clients.plan(service),
        lambda: clients.compile(service),
    ]
    killed, under_way = threading.Event(), [threading.Event() for _ in steps]
    with ThreadPoolExecutor(len(steps)) as pool:
        ends = pool.map(repeat, steps, under_way, itertools.repeat(killed))
        for event in under_way:
            event.wait(60)
        time.sleep(seconds)
        killed.set()
        assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        list(ends)


def test_no_acknowledged_version_is_lost_to_a_kill(start_daemon, bin_dir, tmp_path):
    store, clients, chance = tmp_path / "store.db", Clients(), random.Random(0)
    Cli(bin_dir / "einloom", tmp_path, "--store", store).run("domain", "register", CALLS)
    for rounds_left in range(ROUNDS, -1, -1):
        daemon = start_daemon(*FLAGS, store=store)  # It checks the whole file.
        service = Service(daemon.address, ("grpc.max_receive_message_length", -1))
        clients.check(service)
        assert "damaged" not in daemon.log()
        if rounds_left:
            kill_while_writing(daemon, service, clients, chance.uniform(0, 0.15))
            # The next one is killed too, as it starts and recovers.
            command = [bin_dir / "einloomd", "--listen=127.0.0.1:0", "--store", store, *FLAGS]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as brief:
                time.sleep(chance.uniform(0, 0.08))
                brief.kill()
        service.channel.close()
    assert clients.acknowledged.keys() == IDS.keys()
    versions = sum(map(len, clients.acknowledged.values()))
    print(f"{ROUNDS} rounds: {versions} versions, {clients.plans} plans, {clients.kernels} kernels")
