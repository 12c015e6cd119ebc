"""Times whole models with `einloom run` and in ONNX Runtime, in turns and never both at once."""

import json
import math
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmark.model_files import (
    ModelFile,
    disagreement,
    download_minilm,
    random_inputs,
    with_weights,
)
from benchmark.operands import Array
from benchmark.race import MIN_SECONDS, working_for
from benchmark.results import ModelTiming
from benchmark.worker import Worker

ROUNDS = 3
# A contraction spends its first twenty runs on trials of other kernels.
FEWEST_RUNS = 25
PATIENCE_SECONDS = 900


def _runs_for(seconds: float | None) -> int:
    return max(FEWEST_RUNS, math.ceil(MIN_SECONDS / seconds) if seconds else 0)


def _time_peer(
    path: Path, feed: dict[str, Array], threads: int
) -> Iterator[tuple[float, dict[str, Array]]]:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feed), strict=True))
    timer = timeit.Timer(lambda: session.run(None, feed))
    yield min(timer.repeat(_runs_for(timer.timeit(1)), 1)), outputs


def _race(
    model: ModelFile, program: Path, threads: int, folder: Path, peer: Worker | None
) -> ModelTiming:
    path = with_weights(model.path or download_minilm(), folder).absolute()
    feed: dict[str, Any] = random_inputs(model)
    np.savez(folder / "in.npz", **feed)
    options = ["--json", "--store=store.db", f"--threads={threads}"]
    files = [str(path), "--inputs=in.npz", "-o", "out.npz", f"--timeout={PATIENCE_SECONDS}"]

    def run(repeat: int) -> Any:
        command = [str(program.resolve()), *options, "run", *files, f"--repeat={repeat}"]
        return json.loads(subprocess.check_output(command, cwd=folder))

    timing = ModelTiming(model.name, first_seconds=run(0)["first_seconds"])
    start = time.perf_counter()
    timing.restart_kernels = run(0)["kernels_compiled"]
    timing.restart_seconds = time.perf_counter() - start
    for _ in range(ROUNDS):
        timing.seconds = min(timing.seconds or math.inf, run(_runs_for(timing.seconds))["seconds"])
        if not peer:
            continue
        with working_for("onnxruntime", model.name, threads), np.load(folder / "out.npz") as ours:
            [(seconds, outputs)] = peer.stream(_time_peer, path, feed, threads)
            timing.peer_seconds = min(timing.peer_seconds or math.inf, seconds)
            if fault := disagreement(dict(ours), outputs):
                print(f"{model.name}: {fault}", file=sys.stderr)
                return ModelTiming(model.name, fault="wrong")
    return timing


def race(
    models: list[ModelFile], program: Path, threads: int, with_peer: bool
) -> Iterator[ModelTiming]:
    with closing(Worker(PATIENCE_SECONDS)) as worker:
        for model in models:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    yield _race(
                        model, program, threads, Path(folder), worker if with_peer else None
                    )
                except (subprocess.CalledProcessError, OSError) as error:
                    print(f"{model.name}: {error}", file=sys.stderr)
                    yield ModelTiming(model.name, fault="failed")
