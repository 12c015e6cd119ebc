"""Has einloom and cotengra plan one network in turn, and never gives einloom the longer time."""

import json
import math
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.paths import peer
from benchmark.paths.cost import Cost, Plan, cost_of
from benchmark.paths.networks import Network
from benchmark.race import working_for
from benchmark.worker import Worker

ELEMENT_BYTES = 4  # Of float32.
# When einloom goes second, the rest of its time is for starting and printing.
SHARE_OF_SEARCH = 0.9


@dataclass(frozen=True)
class Found:
    cost: Cost
    seconds: float  # As measured, and for einloom of the whole command.


@dataclass
class Row:
    """A search that failed has None."""

    name: str
    operands: int
    ours: Found | None = None
    theirs: dict[str, Found | None] = field(default_factory=dict)
    theirs_at_length: dict[str, Found | None] = field(default_factory=dict)

    def ratio(self, searches: dict[str, Found | None]) -> float | None:
        """The multiply-adds of the best search over ours, unless we took longer than it did."""
        best = cheapest(searches)
        if not (best and self.ours) or self.ours.seconds > best.seconds:
            return None
        return math.exp(math.log(best.cost.multiply_adds) - math.log(self.ours.cost.multiply_adds))


def cheapest(searches: dict[str, Found | None]) -> Found | None:
    return min(filter(None, searches.values()), key=lambda it: it.cost.multiply_adds, default=None)


def plan_with_einloom(einloom: Path, name: str, network: Network, *options: str) -> Found | None:
    """Uses a new process and an empty store."""
    with TemporaryDirectory() as folder:
        jobs = Path(folder, "jobs.jsonl")
        jobs.write_text(json.dumps({"name": name, "dtype": "float32"} | network.job()) + "\n")
        command = [str(einloom), "plan", "--json", f"--store={folder}/store.db", f"--jobs={jobs}"]
        start = time.perf_counter()
        done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
    try:
        if done.returncode != 0:
            raise ValueError(done.stderr.strip() or f"exit status {done.returncode}")
        reply = json.loads(done.stdout)
        blocks = {it["label"]: it["block"] for it in reply.get("sliced", [])}
        cost = cost_of(network, Plan(reply["path"], blocks))
        if cost.slices != reply["slices"]:
            raise ValueError(f"its sliced labels make {cost.slices} slices, not {reply['slices']}")
    except ValueError as error:
        print(f"paths/{name}: einloom: {error!s:.200}", file=sys.stderr)
        return None
    return Found(cost, seconds)


@dataclass(frozen=True)
class Contest:
    einloom: Path
    cotengra: Worker | None

    def _ours(self, name: str, network: Network, seconds: float, limit: str) -> Found | None:
        options = ["--minimize=flops", f"--memory-limit={limit}", f"--search-seconds={seconds}"]
        return plan_with_einloom(self.einloom, name, network, "--threads=1", *options)

    def _theirs(
        self, search: str, name: str, network: Network, seconds: float, size: int | None = None
    ) -> Found | None:
        assert self.cotengra
        with working_for(f"cotengra, {search}", f"paths/{name}", threads=1):
            [(plan, taken)] = self.cotengra.stream(peer.search, search, network, seconds, size)
            return Found(cost_of(network, plan), taken)
        return None

    def unsliced(self, name: str, network: Network, seconds: float, long_seconds: float) -> Row:
        """einloom goes first, and each search of cotengra gets the time that its command took."""
        row = Row(name, len(network.inputs), self._ours(name, network, seconds, "none"))
        if self.cotengra:
            seconds = max(seconds, row.ours.seconds if row.ours else 0)
            for search in peer.SEARCHES:
                row.theirs[search] = self._theirs(search, name, network, seconds)
            search = peer.LONG_SEARCH
            row.theirs_at_length[search] = self._theirs(search, name, network, long_seconds)
        return row

    def sliced(self, name: str, network: Network, seconds: float, target_size: int) -> Row:
        """cotengra goes first, and the peak of its cheapest plan is einloom's memory limit."""
        row = Row(name, len(network.inputs))
        for search in peer.SLICERS:
            row.theirs[search] = self._theirs(search, name, network, seconds, target_size)
        if best := cheapest(row.theirs):
            limit = best.cost.peak_elements
            row.ours = self._ours(
                name, network, SHARE_OF_SEARCH * seconds, str(ELEMENT_BYTES * limit)
            )
            if row.ours and row.ours.cost.peak_elements > limit:
                print(f"paths/{name}: einloom: its plan is over the limit", file=sys.stderr)
                row.ours = None
        return row
