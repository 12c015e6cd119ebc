"""ONNX Runtime, which has no complex numbers, and copies views inside the timing."""

from collections.abc import Iterator
from typing import Any

import onnxruntime
from onnx import helper

from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way
from benchmark.route import left_to_right


def _way(task: Task, nodes: list[Any], operands: dict[str, Array]) -> Way:
    element = helper.np_dtype_to_tensor_dtype(operands["in0"].dtype)
    graph = helper.make_graph(
        nodes,
        task.job.name,
        [helper.make_tensor_value_info(name, element, x.shape) for name, x in operands.items()],
        [helper.make_tensor_value_info(nodes[-1].output[0], element, None)],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = task.threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda: session.run(None, {name: row_major(x) for name, x in operands.items()})[0]


def ways(task: Task) -> Iterator[Way]:
    job, route = task.job, task.route
    if job.is_complex:
        return
    operands = {f"in{i}": array for i, array in enumerate(random_operands(job))}
    names, nodes = list(operands), []
    for i, step in enumerate(route.steps):
        inputs = [names.pop(position) for position in step.positions]
        names.append(f"step{i}")
        nodes.append(helper.make_node("Einsum", inputs, names[-1:], equation=step.expr))
    yield _way(task, nodes, operands)

    # A single node takes no path: it contracts its operands in the order given.
    if job.expr.isascii() and len(operands) > 1:
        chain = left_to_right(job)
        if chain.multiply_adds <= 8 * route.multiply_adds and chain.largest_elements <= 2**28:
            node = helper.make_node("Einsum", list(operands), ["out"], equation=job.expr)
            yield _way(task, [node], operands)
