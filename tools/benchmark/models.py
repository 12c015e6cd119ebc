"""Times whole models with `einloom run` and in ONNX Runtime, in turns and never both at once."""

import math
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.model_files import ModelFile, disagreement, random_inputs, with_weights
from benchmark.operands import Array
from benchmark.ours import Einloom, with_empty_store
from benchmark.peers.with_onnxruntime import open_session
from benchmark.race import working_for
from benchmark.results import ModelTiming
from benchmark.rounds import SETTLING_RUNS, time_runs
from benchmark.worker import Worker

ROUNDS = 3
MIN_SECONDS = 0.5
PATIENCE_SECONDS = 900


def _runs_for(seconds: float | None) -> int:
    return max(SETTLING_RUNS, math.ceil(MIN_SECONDS / seconds) if seconds else 0)


def _time_peer(
    path: Path, feed: dict[str, Array], threads: int
) -> Iterator[tuple[float, dict[str, Array]]]:
    session = open_session(path, threads)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feed), strict=True))
    yield min(time_runs(lambda: session.run(None, feed), MIN_SECONDS, SETTLING_RUNS)), outputs


def _race(model: ModelFile, einloom: Einloom, peer: Worker | None) -> ModelTiming:
    folder, threads = einloom.folder, einloom.threads
    path = with_weights(model.fetch(), folder)
    feed: dict[str, Any] = random_inputs(model)
    np.savez(folder / "in.npz", **feed)
    files = [str(path), "--inputs=in.npz", "-o", "out.npz", f"--timeout={PATIENCE_SECONDS}"]

    def run(repeat: int) -> Any:
        return einloom.ask("run", *files, f"--repeat={repeat}")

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
            try:
                with with_empty_store(program, threads) as einloom:
                    yield _race(model, einloom, worker if with_peer else None)
            except (subprocess.CalledProcessError, OSError) as error:
                print(f"{model.name}: {error}", file=sys.stderr)
                yield ModelTiming(model.name, fault="failed")
