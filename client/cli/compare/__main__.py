"""Runs two models in ONNX Runtime on the same inputs, and times them in turns.

The arguments are a folder and the two models. The folder has request.json, which names the inputs
and outputs, and the array of each input as input-N.npy. It gets first-N.npy and second-N.npy for
each output, and seconds.npy. If the request has an equation, NumPy's result for the arrays
operand-N.npy goes to numpy.npy. The caller judges the results.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# The exit statuses that the caller tells apart.
MODEL_REFUSED = 20
NOT_INSTALLED = 21

LEAST_ROUNDS = 3
LOG_ONLY_FATAL = 4

try:
    import numpy as np
    import onnxruntime
except ImportError as missing:
    print(missing)
    sys.exit(NOT_INSTALLED)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's own share no narrower base.
        print(f"{path}: ONNX Runtime can't run it:", *str(error).split())
        sys.exit(MODEL_REFUSED)


class Model:
    def __init__(self, path: str, threads: int, outputs: list[str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = LOG_ONLY_FATAL
        # Or one model's idle threads would take the cores from the other's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._path, self._outputs = path, outputs
        with blaming(path):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, feed: dict[str, Any]) -> tuple[list[Any], float]:
        """Returns the outputs and the seconds that they took."""
        with blaming(self._path):
            start = time.perf_counter()
            outputs = self._session.run(self._outputs, feed)
            return outputs, time.perf_counter() - start


def best_times(models: list[Model], feed: dict[str, Any], min_seconds: float) -> list[float]:
    best = [float("inf")] * len(models)
    rounds, end = 0, time.perf_counter() + min_seconds
    while rounds < LEAST_ROUNDS or time.perf_counter() < end:
        best = [min(old, model.run(feed)[1]) for old, model in zip(best, models, strict=True)]
        rounds += 1
    return best


def einsum(equation: str, operands: list[Any]) -> Any:
    """Computes floats in float64, and rounds once."""
    dtype = operands[0].dtype
    wide = [it.astype(np.float64) if dtype.kind == "f" else it for it in operands]
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    # ONNX sums over an ellipsis that the output lacks, where NumPy would refuse.
    sums_ellipsis = bool(arrow) and "..." in inputs and "..." not in output
    kept = "..." + output if sums_ellipsis else output
    result = np.asarray(np.einsum(inputs + arrow + kept, *wide, optimize="greedy"))
    if sums_ellipsis:
        result = result.sum(tuple(range(result.ndim - len(output))))
    with np.errstate(over="ignore"):
        return np.asarray(result).astype(dtype)


def main(folder: Path, paths: list[str]) -> None:
    request = json.loads((folder / "request.json").read_text())
    feed = {name: np.load(folder / f"input-{i}.npy") for i, name in enumerate(request["inputs"])}
    models = [Model(path, request["threads"], request["outputs"]) for path in paths]
    for stem, model in zip(("first", "second"), models, strict=True):
        for i, output in enumerate(model.run(feed)[0]):
            np.save(folder / f"{stem}-{i}.npy", output)
    np.save(folder / "seconds.npy", best_times(models, feed, request["min_seconds"]))
    if request["equation"] is not None:
        operands = [np.load(folder / f"operand-{i}.npy") for i in range(request["operands"])]
        np.save(folder / "numpy.npy", einsum(request["equation"], operands))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
