"""The forms in which each job is timed, and their tables in Markdown."""

from benchmark.results import Row, geometric_mean
from benchmark.table import format_forms, format_number, heading

STAGES = ("tree", "layout", "matmul")
OWN_EINSUM = "jnp.einsum"
BEFORE, AFTER = "before layout", "after layout"
EXPORTS = {BEFORE: ["--no-layout"], AFTER: []}


def passed(row: Row) -> bool:
    """Tell whether all that einloom wrote ran, and gave NumPy's result."""
    ours = [row.cells[form] for form in (*STAGES, *EXPORTS) if form in row.cells]
    return bool(ours) and not any(isinstance(cell, str) for cell in ours)


def _mean(rows: list[Row], over: str, under: str) -> str:
    known = [ratio for row in rows if (ratio := row.ratio(over, under))]
    mean = format_number(geometric_mean(known)) or "none"
    return f"{over} ÷ {under}: {mean}, over {len(known)} of {len(rows)} jobs"


def _onnx_section(rows: list[Row], version: str) -> str:
    table = format_forms(rows, ["original", *STAGES], [("matmul", "original"), ("tree", "matmul")])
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
    table = format_forms(rows, [OWN_EINSUM, *EXPORTS], ratios)
    means = [f"- Geometric mean of {_mean(rows, *it)}.\n" for it in (*ratios, (BEFORE, AFTER))]
    return f"## XLA, from JAX {version}, on the {platform.upper()}\n\n{table}\n\n{''.join(means)}"


def markdown(rows: list[Row], threads: int, versions: dict[str, str], platform: str) -> str:
    sections = [heading("Rewrites", threads)]
    if "onnxruntime" in versions:
        sections.append(_onnx_section(rows, versions["onnxruntime"]))
    if "jax" in versions:
        sections.append(_xla_section(rows, versions["jax"], platform))
    return "\n".join(sections)
