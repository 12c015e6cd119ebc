"""Times and bounds each model twice: with described operators, and with ONNX's in their place."""

import statistics
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmark.ours import import_einloom
from benchmark.rounds import SETTLING_RUNS, SETTLING_SECONDS, take_turns, time_runs
from benchmark.table import format_time, heading
from benchmark.worker import Worker

DOMAINS = [Path(__file__).parents[3] / "od/domains/nn.py", Path(__file__).parent / "attention.py"]
TARGET_RATIO = 1.3
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, ...]  # Of the inputs a, b and c, and of the output y.
    described: str
    built_in: str


CHAIN = "s = Add(a, b) r = {}(s) m = Mul(r, c) y = {}(m)"
CASES = [
    Case(
        "Add, Relu, Mul, Softmax",
        (1024, 1024),
        CHAIN.format("nn.RELU", "nn.SOFTMAX"),
        CHAIN.format("Relu", "Softmax"),
    ),
    Case("attention", (1, 8, 512, 64), "y = whole.ATTENTION(a, b, c)", "y = Attention(a, b, c)"),
    Case(
        "causal attention",
        (1, 8, 512, 64),
        "y = whole.ATTENTION<causal = 1>(a, b, c)",
        "y = Attention<is_causal = 1>(a, b, c)",
    ),
]


def _model(shape: tuple[int, ...], nodes: str) -> bytes:
    import onnx.parser

    tensor = f"float{list(shape)}"
    text = f"""<ir_version: 11, opset_import: ["": 23, "nn": 1, "whole": 1]>
        g ({tensor} a, {tensor} b, {tensor} c) => ({tensor} y) {{ {nodes} }}"""
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def _rows(build: Path, folder: Path) -> Iterator[str]:
    einloom, rng = import_einloom(build, folder), np.random.default_rng(0)
    for path in DOMAINS:
        einloom.register_domain(path)
    for case in CASES:
        feed = {name: rng.uniform(-1, 1, case.shape).astype(np.float32) for name in "abc"}
        models = {
            form: _model(case.shape, getattr(case, form)) for form in ("described", "built_in")
        }
        ways = {form: partial(einloom.load_model(it).run, feed) for form, it in models.items()}
        result, wanted = (way()["y"] for way in ways.values())
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-6)
        for way in ways.values():
            time_runs(way, SETTLING_SECONDS, SETTLING_RUNS)
        ours, theirs = map(statistics.median, take_turns(ways).values())
        found = [einloom.analyse_model(it, {"*": (-1, 1)}).tensors["y"] for it in models.values()]
        bounds = [f"{it.lo:.4g} to {it.hi:.4g}" for it in found]
        ratio = f"{ours / theirs:.2f}" + (" (over)" if ours > TARGET_RATIO * theirs else "")
        yield " | ".join([case.name, format_time(ours), format_time(theirs), ratio, *bounds])


def compare(build: Path, threads: int) -> str:
    with TemporaryDirectory() as folder, closing(Worker(PATIENCE_SECONDS)) as worker:
        rows = list(worker.stream(_rows, build, Path(folder)))
    head = "Model | Described | Built in | Ratio | Bounds, described | Bounds, built in"
    table = "\n".join(f"| {row} |" for row in [head, " | ".join(["---"] * 6), *rows])
    return f"{heading('Bodies on whole arrays', threads)}\n{table}\n"
