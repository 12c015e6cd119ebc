"""The times of each form of each job, and their tables in Markdown."""

from dataclasses import dataclass, field

from benchmark.machine import processor_name
from benchmark.results import geometric_mean
from benchmark.rewrite.rounds import Cell
from benchmark.table import format_number, format_table, format_time

STAGES = ("tree", "layout", "matmul")
OWN_EINSUM = "jnp.einsum"
BEFORE, AFTER = "before layout", "after layout"
EXPORTS = {BEFORE: ["--no-layout"], AFTER: []}


@dataclass
class Row:
    name: str
    family: str
    cells: dict[str, Cell] = field(default_factory=dict)
    nodes: int = 1  # How many Einsum nodes the original model needs.

    def ratio(self, over: str, under: str) -> float | None:
        a, b = self.cells.get(over), self.cells.get(under)
        return a / b if isinstance(a, float) and isinstance(b, float) else None

    def passed(self) -> bool:
        """Tell whether all that einloom wrote ran, and gave NumPy's result."""
        ours = [self.cells[form] for form in (*STAGES, *EXPORTS) if form in self.cells]
        return bool(ours) and not any(isinstance(cell, str) for cell in ours)


def _ratio(value: float | None) -> str:
    return format_number(value, ".2g" if value and value < 0.1 else ".2f")


def _times(rows: list[Row], forms: list[str], ratios: list[tuple[str, str]]) -> str:
    def cells(row: Row) -> list[str]:
        found = [row.cells.get(form, "failed") for form in forms]
        times = [cell if isinstance(cell, str) else format_time(cell) for cell in found]
        return [row.name, *times, *(_ratio(row.ratio(*pair)) for pair in ratios)]

    return format_table(["Job", *forms, *map(" ÷ ".join, ratios)], [*map(cells, rows)])


def _mean(rows: list[Row], over: str, under: str) -> str:
    known = [ratio for row in rows if (ratio := row.ratio(over, under))]
    mean = format_number(geometric_mean(known)) or "none"
    return f"{over} ÷ {under}: {mean}, over {len(known)} of {len(rows)} jobs"


def _onnx_section(rows: list[Row], version: str) -> str:
    table = _times(rows, ["original", *STAGES], [("matmul", "original"), ("tree", "matmul")])
    known = [(ratio, row.name) for row in rows if (ratio := row.ratio("matmul", "original"))]
    worst = "{:.2f} ({})".format(*max(known)) if known else "none"
    trees = [row for row in rows if row.family == "trees"]
    notes = [
        f"Worst matmul ÷ original: {worst}, over {len(known)} of {len(rows)} jobs. "
        "The target is at most 1.05.",
        f"Geometric mean over `trees` of {_mean(trees, 'tree', 'matmul')}. "
        "The target is at least 1.3.",
        *(
            f"{row.name} has more labels than ONNX has letters, so its original is {row.nodes} "
            "nodes, cut along einloom's path."
            for row in rows
            if row.nodes > 1
        ),
    ]
    return f"## ONNX Runtime {version}\n\n{table}\n\n" + "".join(f"- {it}\n" for it in notes)


def _xla_section(rows: list[Row], version: str, platform: str) -> str:
    ratios = [(OWN_EINSUM, BEFORE), (OWN_EINSUM, AFTER)]
    table = _times(rows, [OWN_EINSUM, *EXPORTS], ratios)
    means = [f"- Geometric mean of {_mean(rows, *it)}.\n" for it in (*ratios, (BEFORE, AFTER))]
    return f"## XLA, from JAX {version}, on the {platform.upper()}\n\n{table}\n\n{''.join(means)}"


def markdown(rows: list[Row], threads: int, versions: dict[str, str], platform: str) -> str:
    sections = [f"# Rewrites\n\n- Processor: {processor_name()}\n- Threads: {threads}\n"]
    if "onnxruntime" in versions:
        sections.append(_onnx_section(rows, versions["onnxruntime"]))
    if "jax" in versions:
        sections.append(_xla_section(rows, versions["jax"], platform))
    return "\n".join(sections)
