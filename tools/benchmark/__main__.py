"""Times einloom and its peers on the jobs in tests/bench and on models, and writes reports."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from benchmark import (
    ccsd,
    chart,
    compiled,
    gradients,
    halves,
    models,
    one_node,
    operators,
    ours,
    ranges,
    semiring,
    table,
    training,
    typed_jobs,
)
from benchmark.first_calls import section as first_calls
from benchmark.first_calls.cases import find_families
from benchmark.jobs import Job, read_jobs
from benchmark.machine import measure_machine
from benchmark.model_files import ModelFile, find_models
from benchmark.paths import section as paths
from benchmark.paths.peer import PACKAGES as COTENGRA_PACKAGES
from benchmark.programs import section as whole_programs
from benchmark.programs.cases import find_programs
from benchmark.race import race
from benchmark.results import PEERS, ModelTiming, Result, Row
from benchmark.rewrite import cases, evaluation, report
from benchmark.traffic import section as traffic
from benchmark.traffic.cases import find_cases as find_traffic
from benchmark.trained_models import TRAINED_MODELS

ROOT = Path(__file__).resolve().parents[2]
ALL_PEERS = [*PEERS, "cotengra", semiring.PEER]

T = TypeVar("T")
Lead = tuple[str, Callable[[T], float | None]]  # What a result's main ratio is called, and is.


def installed_versions(peers: list[str]) -> dict[str, str]:
    versions = {}
    for peer in peers:
        try:
            versions[peer] = metadata.version(peer)
        except metadata.PackageNotFoundError:
            print(f"{peer} is not installed, and is left out", file=sys.stderr)
    return versions


def collect(
    results: Iterable[T], cases: Sequence[Job | ModelFile], family: str, lead: Lead[T] | None = None
) -> list[T]:
    """Say on stderr when each case's result comes."""
    collected = []
    for case, result in zip(cases, results, strict=True):
        collected.append(result)
        figure = f": {lead[0]} = {ratio:.2f}" if lead and (ratio := lead[1](result)) else ""
        print(f"[{len(collected)}/{len(cases)}] {family}{case.name}{figure}", file=sys.stderr)
    return collected


def compare(jobs: list[Job], peers: list[str], build: Path, out: Path) -> bool:
    """Write the reports, and return whether einloom ran every job."""
    versions = installed_versions([peer for peer in peers if peer in PEERS])
    machine = measure_machine(build / "bin/machine_limits")
    racing = race(jobs, list(versions), build, machine.threads)
    results = collect(racing, jobs, "", ("best peer ÷ ours", Result.speedup))
    machine = machine.best_with(measure_machine(build / "bin/machine_limits"))

    rows = [vars(it) | {"roofline_seconds": it.roofline_seconds(machine)} for it in results]
    text = table.markdown(results, machine, versions)
    table.write_reports(out, "results", text, machine=machine, versions=versions, results=rows)
    if charted := [result for result in results if result.job.has_roofline]:
        chart.draw(charted, machine, out / "roofline.svg")
        print(f"Wrote roofline.svg to {out}", flush=True)
    return all(result.ours for result in results)


def compare_one_node(jobs: list[Job], build: Path, threads: int, out: Path) -> bool:
    """Write the reports, and return whether every model ran and gave its einsum's result."""
    racing = one_node.race(jobs, build)
    rows = collect(racing, jobs, one_node.FAMILY, ("model ÷ einsum", one_node.slowdown))
    text = one_node.markdown(rows, threads)
    table.write_reports(out, "one-node", text, threads=threads, results=rows)
    return all(map(one_node.slowdown, rows))


def compare_models(
    chosen: list[ModelFile], peers: list[str], einloom: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether einloom ran every model, and rightly."""
    versions = installed_versions([peer for peer in peers if peer == "onnxruntime"])
    racing = models.race(chosen, einloom, threads, with_peer=bool(versions))
    timings = collect(racing, chosen, "", ("ONNX Runtime ÷ ours", ModelTiming.speedup))
    text = table.models_markdown(timings, threads, versions)
    table.write_reports(out, "models", text, threads=threads, versions=versions, results=timings)
    return not any(timing.fault for timing in timings)


def analyse_ranges(chosen: list[ModelFile], einloom: Path, threads: int, out: Path) -> bool:
    """Write the reports, and return whether einloom analysed every model."""
    found = collect((ranges.analyse(it, einloom, threads) for it in chosen), chosen, ranges.FAMILY)
    text = ranges.markdown(found, threads)
    table.write_reports(out, "ranges", text, threads=threads, results=found)
    return all(it.bounds_seconds is not None for it in found)


def compare_rewrites(
    jobs: list[Job], peers: list[str], einloom: Path, threads: int, platform: str, out: Path
) -> bool:
    """Write the reports, and return whether all that einloom wrote gave the right result."""
    versions = installed_versions([peer for peer in peers if peer in ("onnxruntime", "jax")])
    if not versions:
        print("the rewrites are left out, since they need onnxruntime or jax", file=sys.stderr)
        return True
    xla_platform = platform if "jax" in versions else None
    racing = evaluation.evaluate(jobs, einloom, threads, "onnxruntime" in versions, xla_platform)
    lead: Lead[Row] = "tree ÷ matmul", lambda row: row.ratio("tree", "matmul")
    rows = collect(racing, jobs, "rewrite/", lead)
    text = report.markdown(rows, threads, versions, platform)
    raw = {"threads": threads, "versions": versions, "xla_device": xla_platform}
    table.write_reports(out, "rewrite", text, **raw, results=rows)
    return all(map(report.passed, rows))


def scale_over_workers(build: Path, out: Path) -> bool:
    """In a process of its own, since it and its workers import the package that was built."""
    if not installed_versions(["distributed"]):
        return True
    folders = [str(build.resolve() / ours.PACKAGES), str(ROOT / "tools")]
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"PYTHONPATH": os.pathsep.join(folders), "EINLOOM_STORE": f"{scratch}/store.db"}
        done = subprocess.run(
            [sys.executable, "-m", "benchmark.cluster"],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=False,
        )
    if done.returncode == 0:
        (out / "cluster.md").write_text(done.stdout, encoding="utf-8")
        print(f"{done.stdout}\nWrote cluster.md to {out}", flush=True)
    return done.returncode == 0


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="to find in NAME, ccsd/TYPE or SECTION/NAME, with the sections first-calls, programs,"
        " gradients, training, semiring, one-node, traffic, models, ranges, halves, rewrite,"
        " paths and compiled",
    )
    parser.add_argument("--models", type=Path, metavar="DIR", help="with an index.json of models")
    parser.add_argument(
        "--graphical", type=Path, action="append", default=[], metavar="FILE", help="a UAI model"
    )
    parser.add_argument(
        "--peers", default=",".join(ALL_PEERS), metavar="LIST", help="some of %(default)s; or none"
    )
    parser.add_argument(
        "--xla-device", default="cpu", choices=["cpu", "gpu", "tpu"], help="for the rewrites"
    )
    parser.add_argument("--threads", type=int, default=len(cores), metavar="N", help="for all")
    parser.add_argument(
        "--rounds", type=int, default=whole_programs.ROUNDS, metavar="N", help="for the programs"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default build/bench")
    args = parser.parse_args()
    peers = [] if args.peers in ("", "none") else args.peers.split(",")
    if unknown := set(peers) - set(ALL_PEERS):
        parser.error(f"there is no peer {min(unknown)!r}; choose from {', '.join(ALL_PEERS)}")
    if not 1 <= args.threads <= len(cores):
        parser.error(f"--threads must be from 1 to {len(cores)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        only = re.compile(args.only)
    except re.error as error:
        parser.error(f"--only '{args.only}': {error}")
    files = sorted((ROOT / "tests/bench").glob("*.jsonl"))
    jobs = read_jobs(files, only) + typed_jobs.find_jobs(only)
    unseen, whole, served = find_families(only), find_programs(only), find_traffic(only)
    nodes = [*filter(one_node.fits_one_node, read_jobs(files, only, one_node.FAMILY))]
    differentiated = [
        job for job in read_jobs(files, only, gradients.FAMILY) if job.family in gradients.FAMILIES
    ]
    graphical = [path for path in args.graphical if only.search(gradients.FAMILY + path.stem)]
    try:
        chosen = find_models(args.models, only)
        bounded = find_models(args.models, only, ranges.FAMILY)
    except ValueError as error:
        parser.error(str(error))
    rewrites = cases.find_jobs(ROOT / "tests/bench", only)
    iterations = [case for case in ccsd.CASES if only.search(f"ccsd/{case.dtype}")]
    networks = paths.find_names(only)
    tropical = semiring.find_cases(only)
    ahead = compiled.find_cases(files, only)
    steps = training.find_cases(only)
    converted = [name for name in TRAINED_MODELS if only.search(halves.FAMILY + name)]
    others = differentiated or graphical or any(map(only.search, ["value", "operators", "cluster"]))
    if not any(
        [
            jobs,
            unseen,
            whole,
            nodes,
            served,
            chosen,
            bounded,
            converted,
            rewrites,
            iterations,
            steps,
            networks,
            tropical,
            ahead,
            others,
        ]
    ):
        parser.error(f"--only '{args.only}' matches no job or model")

    # Every child inherits the mask, and it is the only limit on threads that JAX obeys.
    os.sched_setaffinity(0, cores[: args.threads])
    # Suspended workers can't end themselves, so these signals must unwind the stack too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    programs, out = args.build / "bin", args.out or args.build / "bench"
    einloom, threads = programs / "einloom", args.threads
    out.mkdir(parents=True, exist_ok=True)
    passed = not jobs or compare(jobs, peers, args.build, out)
    if unseen:
        eager = [peer for peer in peers if peer in first_calls.NAMES]
        versions = installed_versions(eager + ["opt_einsum"] * ("numpy" in peers))
        passed &= first_calls.compare(unseen, versions, args.build, threads, out)
    if whole:
        packages = sorted({program.package for program in whole})
        versions = installed_versions(packages + [x for x in peers if x in whole_programs.NAMES])
        passed &= whole_programs.compare(whole, versions, args.build, threads, args.rounds, out)
    if differentiated or graphical:
        passed &= gradients.compare(differentiated, graphical, args.build, threads, out)
    passed &= not nodes or compare_one_node(nodes, args.build, threads, out)
    if served:
        versions = installed_versions([peer for peer in peers if peer == traffic.PEER])
        passed &= traffic.compare(served, versions, args.build, threads, out)
    passed &= not chosen or compare_models(chosen, peers, einloom, threads, out)
    passed &= not bounded or analyse_ranges(bounded, einloom, threads, out)
    if rewrites:
        passed &= compare_rewrites(rewrites, peers, einloom, threads, args.xla_device, out)
    if iterations:
        rivals = {"numpy": "opt_einsum", "pytblis": "pytblis"}
        versions = installed_versions([rivals[peer] for peer in rivals if peer in peers])
        passed &= ccsd.compare(iterations, versions, args.build, threads, out)
    if steps:
        versions = installed_versions([*training.PACKAGES])
        passed &= training.compare(steps, versions, args.build, threads, out)
    if networks:
        versions = installed_versions([*COTENGRA_PACKAGES] if "cotengra" in peers else [])
        passed &= paths.compare(networks, versions, einloom, paths.Times(), out)
    if tropical:
        versions = installed_versions([peer for peer in peers if peer == semiring.PEER])
        passed &= semiring.compare(tropical, versions, args.build, threads, out)
    passed &= not ahead or compiled.compare(ahead, args.build, out)
    if only.search("cluster"):
        passed &= scale_over_workers(args.build, out)
    if only.search("operators"):
        print(operators.compare(einloom, threads), flush=True)
    if only.search("value"):
        passed &= subprocess.run([programs / "value_bench"], check=False).returncode == 0
    if converted:  # Last, since it brings PyTorch and its threads into this process.
        versions = installed_versions([peer for peer in peers if peer == halves.PEER])
        passed &= halves.compare(converted, versions, einloom, threads, out)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
