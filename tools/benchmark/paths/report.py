"""The comparison of paths as Markdown."""

import math

from benchmark.machine import processor_name
from benchmark.paths import peer
from benchmark.paths.contest import ELEMENT_BYTES, Found, Row, cheapest
from benchmark.table import format_mean, format_number, format_table, format_time

HUGE_TARGET_SECONDS = 2
RATIO = ",.2f"


def _cost(found: Found | None) -> str:
    if not found:
        return "failed"
    return f"{math.log10(found.cost.multiply_adds):.2f} ({format_time(found.seconds)})"


def _ratio(value: float | None) -> str:
    return format_number(value, RATIO)


def _peak(found: Found | None) -> str:
    return f"{found.cost.peak_elements * ELEMENT_BYTES / 2**20:.1f} MiB" if found else ""


def _slices(found: Found | None) -> str:
    return f"{found.cost.slices:,}" if found else ""


def unsliced(rows: list[Row], seconds: float, long_seconds: float) -> str:
    heads = ["Network", "Operands", "einloom"]
    cells = [[row.name, str(row.operands), _cost(row.ours)] for row in rows]
    if rows[0].theirs:
        heads += [
            *peer.SEARCHES,
            "Best ÷ ours",
            f"{peer.LONG_SEARCH}, {long_seconds:g} s",
            "÷ ours",
        ]
        equal = [row.ratio(row.theirs) for row in rows]
        longer = [row.ratio(row.theirs_at_length) for row in rows]
        for line, row, first, second in zip(cells, rows, equal, longer, strict=True):
            line += [*map(_cost, row.theirs.values()), _ratio(first)]
            line += [_cost(cheapest(row.theirs_at_length)), _ratio(second)]
        means = [format_mean(equal, RATIO), "", format_mean(longer, RATIO)]
        cells.append(["Geometric mean", *[""] * (len(heads) - 4), *means])
    return f"## {seconds:g} s on one core\n\n{format_table(heads, cells)}\n"


def sliced(rows: list[Row], seconds: float) -> str:
    heads = ["Network", "einloom", *peer.SLICERS, "Best ÷ ours"]
    heads += ["Our peak", "Best's peak", "Our slices", "Best's slices"]
    cells = []
    for row in rows:
        both = (row.ours, cheapest(row.theirs))
        costs = map(_cost, (row.ours, *row.theirs.values()))
        ratio = _ratio(row.ratio(row.theirs))
        cells.append([row.name, *costs, ratio, *map(_peak, both), *map(_slices, both)])
    mean = format_mean([row.ratio(row.theirs) for row in rows], RATIO)
    cells.append(["Geometric mean", *[""] * (len(heads) - 6), mean, *[""] * 4])
    return (
        f"## Sliced, {seconds:g} s on one core\n\n"
        "einloom's memory limit is the peak of cotengra's cheapest plan, in float32.\n\n"
        f"{format_table(heads, cells)}\n"
    )


def huge(rows: list[Row], threads: int) -> str:
    cells = [
        [
            row.name,
            f"{row.operands:,}",
            _cost(row.ours),
            "met" if row.ours and row.ours.seconds < HUGE_TARGET_SECONDS else "missed",
        ]
        for row in rows
    ]
    heads = ["Network", "Operands", "einloom", f"Target of {HUGE_TARGET_SECONDS} s"]
    return f"## Default planning\n\nThreads: {threads}\n\n{format_table(heads, cells)}\n"


def head(versions: dict[str, str]) -> str:
    peers = ", ".join(f"{package} {version}" for package, version in versions.items())
    return (
        f"# Contraction paths\n\n- Processor: {processor_name()}\n- Peer: {peers or 'none'}\n\n"
        "A plan is shown as log10 of its multiply-adds, with the time that it took to find. There\n"
        "is no ratio where einloom took longer than cotengra's best search.\n"
    )
