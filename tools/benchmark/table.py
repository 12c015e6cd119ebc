"""The results as Markdown, and the files that hold the reports."""

import json
import re
from pathlib import Path

from benchmark.machine import Machine, processor_name
from benchmark.results import (
    EXTRA_PEERS,
    PEERS,
    ModelTiming,
    Result,
    Row,
    by_family,
    geometric_mean,
)


def format_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def format_number(value: float | None, spec: str = ".2f") -> str:
    return "" if value is None else format(value, spec)


def format_name(name: str) -> str:
    """Keep a user's text from being read as Markdown."""
    return re.sub(r"[^\w. -]", lambda it: f"&#{ord(it[0])};", name)


def format_table(heads: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heads) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, rule, *rows))


def format_mean(ratios: list[float | None], spec: str = ".2f") -> str:
    """Give the geometric mean, and how many ratios are known unless that is all or none."""
    known = [*filter(None, ratios)]
    partial = f" ({len(known)} of {len(ratios)})" if 0 < len(known) < len(ratios) else ""
    return format_number(geometric_mean(known), spec) + partial


def format_forms(rows: list[Row], forms: list[str], ratios: list[tuple[str, str]]) -> str:
    def quotient(value: float | None) -> str:
        return format_number(value, ".2g" if value and value < 0.1 else ".2f")

    def cells(row: Row) -> list[str]:
        found = [row.cells.get(form, "failed") for form in forms]
        times = [cell if isinstance(cell, str) else format_time(cell) for cell in found]
        return [row.name, *times, *(quotient(row.ratio(*pair)) for pair in ratios)]

    return format_table(["Job", *forms, *map(" ÷ ".join, ratios)], [*map(cells, rows)])


def heading(title: str, threads: int) -> str:
    return f"# {title}\n\n- Processor: {processor_name()}\n- Threads: {threads}\n"


def write_reports(out: Path, name: str, text: str, **raw: object) -> None:
    """Print the Markdown, and write it beside the raw figures, in which a dataclass is a dict."""
    (out / f"{name}.json").write_text(json.dumps(raw, default=vars) + "\n")
    (out / f"{name}.md").write_text(text, encoding="utf-8")
    print(f"{text}\nWrote {name}.md and {name}.json to {out}", flush=True)


def _hardware(machine: Machine, versions: dict[str, str]) -> str:
    peers = ", ".join(f"{PEERS[peer]} {version}" for peer, version in versions.items())
    return (
        f"- Processor: {machine.processor}, {machine.vector_bits}-bit vectors\n"
        f"- Threads: {machine.threads}\n"
        f"- Peak: {machine.float32_flops / 1e9:.1f} GFLOP/s in float32, "
        f"{machine.float64_flops / 1e9:.1f} in float64\n"
        f"- Bandwidth: {machine.read_bytes_per_second / 1e9:.1f} GB/s reading, "
        f"{machine.copy_bytes_per_second / 1e9:.1f} copying\n"
        f"- Peers: {peers or 'none'}"
    )


def _family_row(family: str, results: list[Result], machine: Machine) -> list[str]:
    def against(peer: str | None) -> str:
        return format_mean([result.speedup(peer) for result in results])

    return [
        family,
        str(len(results)),
        against(None),
        format_number(min(filter(None, (result.speedup() for result in results)), default=None)),
        *map(against, EXTRA_PEERS),
        format_number(geometric_mean(result.share(machine) for result in results), ".0%"),
        format_number(geometric_mean(result.best_peer_share(machine) for result in results), ".0%"),
    ]


def _job_row(result: Result, machine: Machine) -> list[str]:
    return [
        result.job.name,
        format_time(result.seconds) or "failed",
        format_time(result.ours.cold_seconds if result.ours else None),
        PEERS[result.best_peer] if result.best_peer else "",
        format_time(result.best_peer_seconds),
        format_number(result.speedup()),
        *(format_time(result.peer_seconds.get(peer)) for peer in EXTRA_PEERS),
        format_number(result.share(machine), ".0%"),
    ]


def markdown(results: list[Result], machine: Machine, versions: dict[str, str]) -> str:
    extras = EXTRA_PEERS.values()
    speedups = ["Best peer ÷ ours", "Lowest", *(f"{name} ÷ ours" for name in extras)]
    families = format_table(
        ["Family", "Jobs", *speedups, "Our share", "Best peer's share"],
        [_family_row(family, members, machine) for family, members in by_family(results).items()],
    )
    jobs = format_table(
        ["Job", "Warm", "Cold", "Best peer", "Its time", "Its time ÷ ours", *extras, "Our share"],
        [_job_row(result, machine) for result in results],
    )
    return (
        f"# Benchmark results\n\n{_hardware(machine, versions)}\n\n"
        "A share is the roofline's time over the measured time. A blank is a peer that was not\n"
        "run, lacks the job, crashed, ran out of time or gave a wrong result. Narrow types and\n"
        "jobs with structure have no roofline.\n\n"
        f"## Families\n\nGeometric means, but for the lowest ratio.\n\n{families}\n\n"
        f"## Jobs\n\n{jobs}\n"
    )


def _model_row(timing: ModelTiming) -> list[str]:
    return [
        format_name(timing.name),
        format_time(timing.seconds) or timing.fault,
        format_time(timing.peer_seconds),
        format_number(timing.speedup()),
        format_time(timing.first_seconds),
        format_time(timing.restart_seconds),
        format_number(timing.restart_kernels, "d"),
    ]


def models_markdown(timings: list[ModelTiming], threads: int, versions: dict[str, str]) -> str:
    peer = f"ONNX Runtime {versions.get('onnxruntime', '')}".strip()
    starts = ["First run", "Second start", "Kernels that it compiled"]
    models = format_table(
        ["Model", "Warm", peer, "Its time ÷ ours", *starts], [*map(_model_row, timings)]
    )
    ratios = [ratio for timing in timings if (ratio := timing.speedup())]
    mean = format_number(geometric_mean(ratios)) or "none"
    return (
        f"{heading('Models', threads)}\n{models}\n\n"
        f"Geometric mean of the ratios: {mean}, over {len(ratios)} of {len(timings)} models.\n"
    )
