"""Times the bounds that `einloom ranges` finds for whole models, and collects its verdicts."""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.model_files import MINILM, ModelFile
from benchmark.ours import Einloom, with_empty_store
from benchmark.table import format_name, format_table, format_time, heading

FAMILY = "ranges/"
ROUNDS = 3
PATIENCE_SECONDS = 900
TARGET_SECONDS = 1.0
MINILM_TARGET_SECONDS = 5.0
# Every token id and every mask, where a timed run needs only typical ones.
MINILM_RANGES = {"input_ids": [0, 30521], "attention_mask": [0, 1], "token_type_ids": [0, 1]}


@dataclass
class Verdict:
    verdict: str
    findings: int
    first: str = ""  # The operator and the cause of the first finding.


@dataclass
class Analysis:
    name: str
    target_seconds: float
    bounds_seconds: float | None = None  # None if einloom failed.
    tensors: int = 0
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # For float32 and float16.
    kept: int = 0  # The nodes to keep in float32.


def input_flags(model: ModelFile) -> list[str]:
    flags = []
    for name, it in model.inputs.items():
        lo, hi = MINILM_RANGES[name] if model is MINILM else it.range
        flags.append(f"--input={name}={lo}:{hi}")
        flags.append(f"--shape={name}={'x'.join(map(str, it.shape)) or 'scalar'}")
    return flags


def ask(einloom: Einloom, *arguments: str) -> Any:
    try:
        return einloom.ask("ranges", f"--timeout={PATIENCE_SECONDS}", *arguments)
    except subprocess.CalledProcessError as error:
        if error.returncode != 1:  # Which only says that the model isn't safe.
            raise
        return json.loads(error.stdout)


def verdict_of(answer: Any) -> Verdict:
    findings = answer["findings"]
    if not findings:
        return Verdict(answer["verdict"], 0)
    first = findings[0]
    cause = "too_loose" if first["status"] == "too_loose" else first["cause"]
    cause += " that is masked" if first["reach"] == "masked" else ""
    return Verdict(
        answer["verdict"], len(findings), f"{first['op_type']} {cause.replace('_', ' ')}"
    )


def analyse(model: ModelFile, program: Path, threads: int) -> Analysis:
    target = MINILM_TARGET_SECONDS if model is MINILM else TARGET_SECONDS
    try:
        common = [str(model.fetch()), *input_flags(model)]
        with with_empty_store(program, threads) as einloom:
            timed = [ask(einloom, *common, "--search-seconds=0") for _ in range(ROUNDS)]
            plain, half = ask(einloom, *common), ask(einloom, *common, "--as=float16")
    except (subprocess.CalledProcessError, OSError) as error:
        print(f"{model.name}: {error}", file=sys.stderr)
        return Analysis(model.name, target)
    return Analysis(
        model.name,
        target,
        min(answer["bounds_seconds"] for answer in timed),
        len(plain["tensors"]),
        {"float32": verdict_of(plain), "float16": verdict_of(half)},
        len(half["keep_float32"]),
    )


def describe(verdict: Verdict) -> str:
    more = f", and {verdict.findings - 1} more" if verdict.findings > 1 else ""
    return verdict.verdict + (f": {format_name(verdict.first)}{more}" if verdict.findings else "")


def _row(it: Analysis) -> list[str]:
    if it.bounds_seconds is None:
        return [format_name(it.name), "", "failed", format_time(it.target_seconds), "", "", ""]
    return [
        format_name(it.name),
        str(it.tensors),
        format_time(it.bounds_seconds),
        format_time(it.target_seconds)
        + ("" if it.bounds_seconds < it.target_seconds else ", missed"),
        *map(describe, it.verdicts.values()),
        str(it.kept),
    ]


def markdown(analyses: list[Analysis], threads: int) -> str:
    heads = ["Model", "Tensors", "Bounds", "Target", "float32", "float16", "Kept in float32"]
    return f"{heading('Ranges', threads)}\n{format_table(heads, [*map(_row, analyses)])}\n"
