"""ONNX Runtime, which has no complex numbers, and copies views inside the timing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime

from benchmark.einsum_models import einsum_node, input_names, make_model
from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way
from benchmark.route import left_to_right

DTYPES = ("float16", "float32", "float64", "int32", "int64")  # Those of its Einsum.


def open_session(model: Path | bytes, threads: int, may_spin: bool = True) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.force_spinning_stop", "0" if may_spin else "1")
    return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])


def _way(model: Any, operands: dict[str, Array], threads: int) -> Way:
    session = open_session(model.SerializeToString(), threads)
    return lambda: session.run(None, {name: row_major(x) for name, x in operands.items()})[0]


def ways(task: Task) -> Iterator[Way]:
    job, route = task.job, task.route
    if job.dtype not in DTYPES or job.operand_dtypes:
        return
    operands = dict(zip(input_names(job), random_operands(job), strict=True))
    names, nodes = list(operands), []
    for i, step in enumerate(route.steps):
        inputs = [names.pop(position) for position in step.positions]
        names.append(f"step{i}")
        nodes.append(einsum_node(step.expr, inputs, names[-1]))
    yield _way(make_model(job, nodes), operands, task.threads)

    # A single node takes no path: it contracts its operands in the order given.
    if job.expr.isascii() and len(operands) > 1:
        chain = left_to_right(job)
        if chain.multiply_adds <= 8 * route.multiply_adds and chain.largest_elements <= 2**28:
            yield _way(make_model(job), operands, task.threads)
