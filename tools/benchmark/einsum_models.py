"""A job as an ONNX model of Einsum nodes."""

import string
from typing import Any

import numpy as np
from onnx import helper

from benchmark.jobs import Job

LETTERS = string.ascii_letters  # All the labels that an ONNX equation may use.


def input_names(job: Job) -> list[str]:
    return [f"in{i}" for i in range(len(job.shapes))]


def einsum_node(expr: str, inputs: list[str], output: str) -> Any:
    return helper.make_node("Einsum", inputs, [output], equation=expr)


def make_model(job: Job, nodes: list[Any] | None = None) -> Any:
    """Return a model whose last node gives the result. By default one node does the whole job.

    Every operand is an input, so that none can be contracted or permuted ahead of time.
    """
    nodes = nodes or [einsum_node(job.expr, input_names(job), "out")]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(job.dtype))
    inputs = zip(input_names(job), job.shapes, strict=True)
    graph = helper.make_graph(
        nodes,
        job.name,
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs],
        [helper.make_tensor_value_info(nodes[-1].output[0], element, job.result_shape())],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
