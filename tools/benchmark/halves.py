"""Converts trained models to float16, by einloom and by ONNX Runtime's converter, and judges both.

A written model runs in einloom, in true 16 bits, on inputs that no converter saw. The reference is
ONNX Runtime's run of the original. Nothing that a converter says of its own work is used for that.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmark import ranges, table
from benchmark.model_files import download_minilm
from benchmark.operands import Array
from benchmark.ours import Einloom, with_empty_store
from benchmark.trained_models import TRAINED_MODELS, Feed, TrainedModel

FAMILY = "halves/"
PEER = "onnxruntime"
TOLERANCE = 0.01
LONGEST = 512  # MiniLM has no more positions.

Shape = list[int]
# From the shapes of a product's first two operands and of its result.
MULTIPLY_ADDS: dict[str, Callable[[Shape, Shape, Shape], int]] = {
    "MatMul": lambda a, _, result: math.prod(result) * a[-1],
    "Gemm": lambda a, _, result: math.prod(a) * result[1],
    "Conv": lambda _, weight, result: math.prod(result) * math.prod(weight[1:]),
}


@dataclass
class Judgement:
    error: float  # The greatest of any output, as a share of its greatest magnitude.
    converted_share: float  # Of the multiply-adds.


@dataclass
class Conversion:
    name: str
    answer: Any = None  # The JSON of `einloom ranges`, or None if that failed.
    seconds: float = 0
    ours: Judgement | None = None
    theirs: Judgement | None = None


def run_in_onnx_runtime(model: onnx.ModelProto, feeds: list[Feed]) -> list[dict[str, Array]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    names = [output.name for output in model.graph.output]
    return [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds]


def converted_share(path: Path, feed: Feed) -> float:
    """Count by the shapes and types that the file's products have in a run."""
    model = onnx.load(path)
    graph = model.graph
    products = [node for node in graph.node if node.op_type in MULTIPLY_ADDS]
    wanted = {node.output[0] for node in products}
    for name in sorted({name for node in products for name in node.input[:2]}):
        graph.node.append(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]))
        wanted.add(f"shape of {name}")
    wanted -= {output.name for output in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(wanted))
    [values] = run_in_onnx_runtime(model, [feed])
    converted = total = 0
    for node in products:
        a, b = (values[f"shape of {name}"].tolist() for name in node.input[:2])
        result = values[node.output[0]]
        count = MULTIPLY_ADDS[node.op_type](a, b, list(result.shape))
        total += count
        converted += count * (result.dtype == np.float16)
    return converted / total


def relative_error(got: Array, wanted: Array) -> float:
    if got.shape != wanted.shape or not np.isfinite(got).all():
        return math.inf
    return float(np.abs(got.astype(np.float64) - wanted).max() / np.abs(wanted).max())


def judge(einloom: Einloom, model: TrainedModel, written: Path) -> Judgement:
    errors = []
    references = run_in_onnx_runtime(onnx.load(model.path), model.unseen)
    for feed, reference in zip(model.unseen, references, strict=True):
        np.savez(einloom.folder / "in.npz", allow_pickle=False, **feed)
        patience = f"--timeout={ranges.PATIENCE_SECONDS}"
        einloom.run("run", str(written), "--inputs=in.npz", "-o", "out.npz", patience)
        with np.load(einloom.folder / "out.npz") as got:
            errors += [relative_error(got[name], wanted) for name, wanted in reference.items()]
    return Judgement(max(errors), converted_share(written, model.unseen[0]))


def convert(einloom: Einloom, model: TrainedModel, written: Path) -> Any:
    np.savez(einloom.folder / "samples.npz", allow_pickle=False, **model.samples)
    return ranges.ask(
        einloom,
        str(model.path),
        *(f"--input={name}={lo}:{hi}" for name, (lo, hi) in model.ranges.items()),
        *(f"--dim={name}={size}" for name, size in model.dims.items()),
        "--as=float16",
        f"--tolerance={TOLERANCE}",
        "--samples=samples.npz",
        f"--output={written}",
    )


def convert_by_peer(model: TrainedModel, written: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(model.path), keep_io_types=True), written)


def prove_minilm(einloom: Einloom) -> Any:
    """The JSON for float32, and for every text of every length."""
    inputs = [f"--input={name}={lo}:{hi}" for name, (lo, hi) in ranges.MINILM_RANGES.items()]
    sizes = ["--dim=batch_size=1", f"--dim=sequence_length=1:{LONGEST}"]
    return ranges.ask(einloom, str(download_minilm()), *inputs, *sizes)


def _compare(name: str, program: Path, threads: int) -> Conversion:
    it = Conversion(name)
    with with_empty_store(program, threads) as einloom:
        ours, theirs = einloom.folder / "ours.onnx", einloom.folder / "theirs.onnx"
        try:
            model = TRAINED_MODELS[name](einloom.folder)
            start = time.perf_counter()
            it.answer = convert(einloom, model, ours)
            it.seconds = time.perf_counter() - start
            it.ours = judge(einloom, model, ours)
            convert_by_peer(model, theirs)
            it.theirs = judge(einloom, model, theirs)
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common.
            print(f"{name}: {error}", file=sys.stderr)
    return it


def _figures(it: Judgement | None) -> list[str]:
    if it is None:
        return ["failed", ""]
    error = f"{100 * it.error:.2g}%" if it.error < 1 else f"{it.error:.0%}"
    share = f"{math.floor(1000 * it.converted_share) / 10:g}%"
    return [error if math.isfinite(it.error) else "NaN or Inf", share]


def _verdict(report: Any) -> str:
    if not report["findings"]:
        return str(report["verdict"])
    node = report["findings"][0]["node"]
    return f"{ranges.describe(ranges.verdict_of(report))}, at `{node}`"


def _row(it: Conversion) -> list[str]:
    kept = (
        f"{len(it.answer['keep_float32'])} of {len(it.answer['accuracy']['nodes'])}"
        if it.answer
        else ""
    )
    time_taken = table.format_time(it.seconds or None)
    return [it.name, *_figures(it.ours), kept, time_taken, *_figures(it.theirs)]


def markdown(conversions: list[Conversion], versions: dict[str, str], threads: int) -> str:
    peer = f"ONNX Runtime {versions[PEER]}"
    heads = ["Model", "Error", "In 16 bits", "Nodes kept", "Time", f"Error of {peer}", "In 16 bits"]
    verdicts = [
        [it.name, _verdict(it.answer), _verdict(it.answer["mixed"])]
        for it in conversions
        if it.answer
    ]
    return (
        f"{table.heading('Conversions to float16', threads)}\n"
        f"{table.format_table(heads, [*map(_row, conversions)])}\n\n"
        f"{table.format_table(['Model', 'All in float16', 'As written'], verdicts)}\n"
    )


def compare(
    names: list[str], versions: dict[str, str], program: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether einloom converted each model within the tolerance."""
    if PEER not in versions:
        print(f"the conversions are left out, since they need {PEER}", file=sys.stderr)
        return True
    found = []
    for name in names:
        found.append(_compare(name, program, threads))
        print(f"[{len(found)}/{len(names)}] {FAMILY}{name}", file=sys.stderr)
    text = markdown(found, versions, threads)
    if any(it.name == "minilm" and it.answer for it in found):
        with with_empty_store(program, threads) as einloom:
            start = time.perf_counter()
            verdict = _verdict(prove_minilm(einloom))
            seconds = table.format_time(time.perf_counter() - start)
        text += f"\nMiniLM in float32, for lengths from 1 to {LONGEST}: {verdict}, in {seconds}.\n"
    table.write_reports(out, "halves", text, threads=threads, versions=versions, results=found)
    return all(it.ours and it.ours.error <= TOLERANCE for it in found)
