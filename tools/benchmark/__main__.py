"""Times einloom and its peers on the jobs in tests/bench and on models, and writes reports."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from benchmark import ccsd, chart, models, operators, ranges, table
from benchmark.jobs import Job, read_jobs
from benchmark.machine import measure_machine
from benchmark.model_files import ModelFile, find_models
from benchmark.paths import section as paths
from benchmark.paths.peer import PACKAGES as COTENGRA_PACKAGES
from benchmark.race import race
from benchmark.results import PEERS, Result
from benchmark.rewrite import cases, evaluation, report

ROOT = Path(__file__).resolve().parents[2]
ALL_PEERS = [*PEERS, "cotengra"]


def installed_versions(peers: list[str]) -> dict[str, str]:
    versions = {}
    for peer in peers:
        try:
            versions[peer] = metadata.version(peer)
        except metadata.PackageNotFoundError:
            print(f"{peer} is not installed, and is left out", file=sys.stderr)
    return versions


def compare(jobs: list[Job], peers: list[str], programs: Path, out: Path) -> bool:
    """Write the reports, and return whether einloom ran every job."""
    out.mkdir(parents=True, exist_ok=True)
    versions = installed_versions([peer for peer in peers if peer in PEERS])
    machine = measure_machine(programs / "machine_limits")
    results: list[Result] = []
    for result in race(jobs, list(versions), programs / "einloom", machine.threads):
        results.append(result)
        lead = f": best peer ÷ ours = {result.speedup():.2f}" if result.speedup() else ""
        print(f"[{len(results)}/{len(jobs)}] {result.job.name}{lead}", file=sys.stderr)
    machine = machine.best_with(measure_machine(programs / "machine_limits"))

    rows = [asdict(it) | {"roofline_seconds": it.roofline_seconds(machine)} for it in results]
    raw = {"machine": asdict(machine), "versions": versions, "results": rows}
    (out / "results.json").write_text(json.dumps(raw) + "\n")
    text = table.markdown(results, machine, versions)
    (out / "results.md").write_text(text, encoding="utf-8")
    chart.draw(results, machine, out / "roofline.svg")
    print(f"{text}\nWrote results.md, results.json and roofline.svg to {out}", flush=True)
    return all(result.ours for result in results)


def compare_models(chosen: list[ModelFile], peers: list[str], einloom: Path, out: Path) -> bool:
    """Write the reports, and return whether einloom ran every model, and rightly."""
    out.mkdir(parents=True, exist_ok=True)
    versions = installed_versions([peer for peer in peers if peer == "onnxruntime"])
    threads, timings = len(os.sched_getaffinity(0)), []
    for timing in models.race(chosen, einloom, threads, with_peer=bool(versions)):
        timings.append(timing)
        lead = f": ONNX Runtime ÷ ours = {timing.speedup():.2f}" if timing.speedup() else ""
        print(f"[{len(timings)}/{len(chosen)}] {timing.name}{lead}", file=sys.stderr)
    raw = {"threads": threads, "versions": versions, "results": [*map(asdict, timings)]}
    (out / "models.json").write_text(json.dumps(raw) + "\n")
    text = table.models_markdown(timings, threads, versions)
    (out / "models.md").write_text(text, encoding="utf-8")
    print(f"{text}\nWrote models.md and models.json to {out}", flush=True)
    return not any(timing.fault for timing in timings)


def analyse_ranges(chosen: list[ModelFile], einloom: Path, out: Path) -> bool:
    """Write the reports, and return whether einloom analysed every model."""
    out.mkdir(parents=True, exist_ok=True)
    threads, analyses = len(os.sched_getaffinity(0)), []
    for model in chosen:
        analyses.append(ranges.analyse(model, einloom, threads))
        print(f"[{len(analyses)}/{len(chosen)}] {ranges.FAMILY}{model.name}", file=sys.stderr)
    raw = {"threads": threads, "results": [*map(asdict, analyses)]}
    (out / "ranges.json").write_text(json.dumps(raw) + "\n")
    text = ranges.markdown(analyses, threads)
    (out / "ranges.md").write_text(text, encoding="utf-8")
    print(f"{text}\nWrote ranges.md and ranges.json to {out}", flush=True)
    return all(it.bounds_seconds is not None for it in analyses)


def compare_rewrites(
    jobs: list[Job], peers: list[str], einloom: Path, platform: str, out: Path
) -> bool:
    """Write the reports, and return whether all that einloom wrote gave the right result."""
    versions = installed_versions([peer for peer in peers if peer in ("onnxruntime", "jax")])
    if not versions:
        print("the rewrites are left out, since they need onnxruntime or jax", file=sys.stderr)
        return True
    out.mkdir(parents=True, exist_ok=True)
    threads, rows = len(os.sched_getaffinity(0)), []
    xla_platform = platform if "jax" in versions else None
    for row in evaluation.evaluate(jobs, einloom, threads, "onnxruntime" in versions, xla_platform):
        rows.append(row)
        lead = f": tree ÷ matmul = {ratio:.2f}" if (ratio := row.ratio("tree", "matmul")) else ""
        print(f"[{len(rows)}/{len(jobs)}] rewrite/{row.name}{lead}", file=sys.stderr)
    raw = {"threads": threads, "versions": versions, "xla_device": xla_platform}
    (out / "rewrite.json").write_text(json.dumps(raw | {"results": [*map(asdict, rows)]}) + "\n")
    text = report.markdown(rows, threads, versions, platform)
    (out / "rewrite.md").write_text(text, encoding="utf-8")
    print(f"{text}\nWrote rewrite.md and rewrite.json to {out}", flush=True)
    return all(row.passed() for row in rows)


def scale_over_workers(build: Path, out: Path) -> bool:
    """In a process of its own, since it and its workers import the package that was built."""
    if not installed_versions(["distributed"]):
        return True
    folders = [str(build.resolve() / "share/einloom/python"), str(ROOT / "tools")]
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
        out.mkdir(parents=True, exist_ok=True)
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
        help="to find in NAME, models/NAME, ranges/NAME, rewrite/NAME, paths/NAME or ccsd/TYPE",
    )
    parser.add_argument("--models", type=Path, metavar="DIR", help="with an index.json of models")
    parser.add_argument(
        "--peers", default=",".join(ALL_PEERS), metavar="LIST", help="some of %(default)s; or none"
    )
    parser.add_argument(
        "--xla-device", default="cpu", choices=["cpu", "gpu", "tpu"], help="for the rewrites"
    )
    parser.add_argument("--threads", type=int, default=len(cores), metavar="N", help="for all")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default build/bench")
    args = parser.parse_args()
    peers = [] if args.peers in ("", "none") else args.peers.split(",")
    if unknown := set(peers) - set(ALL_PEERS):
        parser.error(f"there is no peer {min(unknown)!r}; choose from {', '.join(ALL_PEERS)}")
    if not 1 <= args.threads <= len(cores):
        parser.error(f"--threads must be from 1 to {len(cores)}")
    try:
        only = re.compile(args.only)
    except re.error as error:
        parser.error(f"--only '{args.only}': {error}")
    jobs = read_jobs(sorted((ROOT / "tests/bench").glob("*.jsonl")), only)
    try:
        chosen = find_models(args.models, only)
        bounded = find_models(args.models, only, ranges.FAMILY)
    except ValueError as error:
        parser.error(str(error))
    rewrites = cases.find_jobs(ROOT / "tests/bench", only)
    iterations = [case for case in ccsd.CASES if only.search(f"ccsd/{case.dtype}")]
    networks = paths.find_names(only)
    others = any(map(only.search, ["value", "operators", "cluster"]))
    if not (jobs or chosen or bounded or rewrites or iterations or networks or others):
        parser.error(f"--only '{args.only}' matches no job or model")

    # Every child inherits the mask, and it is the only limit on threads that JAX obeys.
    os.sched_setaffinity(0, cores[: args.threads])
    # Suspended workers can't end themselves, so these signals must unwind the stack too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    programs, out = args.build / "bin", args.out or args.build / "bench"
    passed = not jobs or compare(jobs, peers, programs, out)
    passed &= not chosen or compare_models(chosen, peers, programs / "einloom", out)
    passed &= not bounded or analyse_ranges(bounded, programs / "einloom", out)
    if rewrites:
        passed &= compare_rewrites(rewrites, peers, programs / "einloom", args.xla_device, out)
    if iterations:
        rivals = {"numpy": "opt_einsum", "pytblis": "pytblis"}
        versions = installed_versions([rivals[peer] for peer in rivals if peer in peers])
        passed &= ccsd.compare(iterations, versions, args.build, args.threads, out)
    if networks:
        versions = installed_versions([*COTENGRA_PACKAGES] if "cotengra" in peers else [])
        passed &= paths.compare(networks, versions, programs / "einloom", paths.Times(), out)
    if only.search("cluster"):
        passed &= scale_over_workers(args.build, out)
    if only.search("operators"):
        print(operators.compare(programs / "einloom", args.threads), flush=True)
    if only.search("value"):
        passed &= subprocess.run([programs / "value_bench"], check=False).returncode == 0
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
