"""Runs the chosen parts of `./dev bench --only paths`, and writes the reports."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark.paths import peer, report
from benchmark.paths.contest import Contest, Row, plan_with_einloom
from benchmark.paths.networks import HUGE, SEARCHED, SLICED
from benchmark.table import write_reports
from benchmark.worker import Worker

PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Times:
    equal: float = 1
    long: float = 10
    sliced: float = 5


def find_names(only: re.Pattern[str]) -> list[str]:
    names = [*SEARCHED, *(f"sliced_{name}" for name in SLICED), *HUGE]
    return [name for name in names if only.search(f"paths/{name}")]


@contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def compare(
    names: list[str], versions: dict[str, str], einloom: Path, times: Times, out: Path
) -> bool:
    """Write the reports, and return whether every network has a plan from each tool."""
    if versions and (missing := [it for it in peer.PACKAGES if it not in versions]):
        print(f"cotengra is left out, since it needs {missing[0]} to do its best", file=sys.stderr)
        versions = {}
    if not versions and any(name.startswith("sliced_") for name in names):
        print("slicing is left out, since cotengra sets its limits", file=sys.stderr)
        names = [name for name in names if not name.startswith("sliced_")]
    threads = len(os.sched_getaffinity(0))
    rows: dict[str, list[Row]] = {"unsliced": [], "sliced": [], "huge": []}
    with closing(Worker(PATIENCE_SECONDS)) as worker:
        contest = Contest(einloom, worker if versions else None)
        for number, name in enumerate(names, 1):
            if name in HUGE:
                network = HUGE[name]()
                found = plan_with_einloom(einloom, name, network, f"--threads={threads}")
                rows["huge"].append(row := Row(name, len(network.inputs), found))
            elif name in SEARCHED:
                with _one_core():
                    row = contest.unsliced(name, SEARCHED[name](), times.equal, times.long)
                rows["unsliced"].append(row)
            else:
                whole = name.removeprefix("sliced_")
                with _one_core():
                    row = contest.sliced(name, SEARCHED[whole](), times.sliced, SLICED[whole])
                rows["sliced"].append(row)
            lead = f": cotengra ÷ ours = {ratio:.2f}" if (ratio := row.ratio(row.theirs)) else ""
            print(f"[{number}/{len(names)}] paths/{name}{lead}", file=sys.stderr)

    parts = [report.head(versions)]
    if rows["unsliced"]:
        parts.append(report.unsliced(rows["unsliced"], times.equal, times.long))
    if rows["sliced"]:
        parts.append(report.sliced(rows["sliced"], times.sliced))
    if rows["huge"]:
        parts.append(report.huge(rows["huge"], threads))
    text = "\n".join(parts)
    write_reports(out, "paths", text, threads=threads, versions=versions, seconds=times, **rows)
    every = [row for part in rows.values() for row in part]
    return all(row.ours and (not row.theirs or any(row.theirs.values())) for row in every)
