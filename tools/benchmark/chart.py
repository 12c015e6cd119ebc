"""A chart of each job's share of the roofline, ours beside the best peer's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmark.machine import Machine
from benchmark.results import Result, by_family

# Jobs that fit in the caches can pass the roofline by far. A cut bar keeps its true label.
LONGEST_BAR = 125


def draw(results: list[Result], machine: Machine, file: Path) -> None:
    rows: list[tuple[float, Result]] = []
    for gaps, members in enumerate(by_family(results).values()):
        rows += [(row + 0.8 * gaps, result) for row, result in enumerate(members, len(rows))]
    places = [place for place, _ in rows]

    figure = Figure(figsize=(9, 1.4 + 0.25 * (places[-1] + 1)), layout="constrained")
    axes = figure.subplots()
    for label, colour, offset, share in (
        ("einloom", "#1f6fb4", -0.21, Result.share),
        ("Best of NumPy, PyTorch, JAX and ONNX Runtime", "#e6a23c", 0.21, Result.best_peer_share),
    ):
        percents = [100 * (share(result, machine) or 0) for _, result in rows]
        lengths = [min(percent, LONGEST_BAR) for percent in percents]
        bars = axes.barh([y + offset for y in places], lengths, 0.42, color=colour, label=label)
        texts = [f"{percent:.{int(percent < 10)}f}" if percent else "" for percent in percents]
        axes.bar_label(bars, texts, padding=2, fontsize=7)
    axes.axvline(100, color="#555555", linewidth=0.8, linestyle="--", zorder=0.8)
    axes.set_yticks(places, [result.job.name for _, result in rows], fontsize=8)
    axes.set(xlim=(0, LONGEST_BAR + 7), ylim=(places[-1] + 0.8, -0.8), axisbelow=True)
    axes.set_title(f"Share of the roofline in % ({machine.processor}, threads: {machine.threads})")
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.grid(axis="x", color="#e4e4e4")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "einloom"}):
        figure.savefig(file, metadata={"Date": None})
