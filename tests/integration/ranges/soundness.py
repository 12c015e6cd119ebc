"""Asks a daemon for bounds, runs the model at points of its inputs, and compares the two."""

from typing import NamedTuple

import grpc
import numpy as np
import onnxruntime
from boxes import Box, spread
from onnx import helper, numpy_helper, printer

from service_api import dtype_of, ranges_pb
from test_onnx_domain import attribute_value

NEWEST_OPSET = 29


class Bounds(NamedTuple):
    """Each is for all of a tensor, or has its shape."""

    lo: np.ndarray
    hi: np.ndarray
    nan: np.ndarray


def analyse(runner, model, boxes, max_blocks=0):
    """The report on a model whose inputs have one block each, with no search for witnesses."""
    inputs = [{"name": k, "lo": it.lo.item(), "hi": it.hi.item()} for k, it in boxes.items()]
    options = {"inputs": inputs, "search_seconds": 0, "max_blocks": max_blocks}
    data = model.SerializeToString()
    messages = [
        ranges_pb.AnalyseRequest(options=options, piece={"file": {"bytes": len(data)}}),
        ranges_pb.AnalyseRequest(piece={"data": data}),
    ]
    [response] = runner.ranges.Analyse(iter(messages))
    return response.result.report


def is_safe(report):
    return report.verdict == report.VERDICT_SAFE


def hulls(report):
    return {it.name: Bounds(it.range.lo, it.range.hi, it.range.may_be_nan) for it in report.tensors}


def fits_a_query(model):
    return not any(it.HasField("g") for node in model.graph.node for it in node.attribute)


def query(runner, model, boxes, max_blocks=0):
    """The bounds of each element of the outputs, by an abstract query with the model's nodes."""
    boxes = dict(boxes)
    for weight in model.graph.initializer:
        array = numpy_helper.to_array(weight)
        splits = [list(range(size or 1)) for size in array.shape]
        ends = np.resize(array, [*map(len, splits)]).ravel()
        boxes[weight.name] = Box(array.shape, splits, ends, ends)
    request = ranges_pb.AbstractRequest(
        outputs=[it.name for it in model.graph.output], max_blocks=max_blocks
    )
    for name, box in boxes.items():
        splits = [{"starts": starts} for starts in box.splits]
        ends = {"lo": box.lo.astype(float), "hi": box.hi.astype(float)}
        dtype = dtype_of(box.lo.dtype)
        request.inputs.add(name=name, dtype=dtype, shape=box.shape, splits=splits, **ends)
    for it in model.graph.node:
        values = {a.name: attribute_value(helper.get_attribute_value(a)) for a in it.attribute}
        request.nodes.add(op_type=it.op_type, inputs=it.input, outputs=it.output, attributes=values)

    def elements(tensor):
        splits = [list(axis.starts) for axis in tensor.splits]
        parts = tensor.lo, tensor.hi, tensor.may_be_nan
        return Bounds(*(spread(list(part), splits, tensor.shape) for part in parts))

    return {it.name: elements(it) for it in runner.ranges.Abstract(request).outputs}


def runs(runner, model, feeds, mode="compute"):
    """Each feed with its outputs, unless the model refuses it, as it does a wrong index."""
    loaded, done, refusal = runner.load(model), [], None
    for feed in feeds:
        try:
            done.append((feed, runner.outputs(loaded, feed, mode)))
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise
            refusal = error.details()
    runner.unload(loaded)
    assert done, f"every point was refused: {refusal}"
    return done


def default_runs(model, feeds):
    """The same in ONNX Runtime as users run it, with its optimiser on."""
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [it.name for it in session.get_outputs()]
    return [(feed, dict(zip(names, session.run(None, feed), strict=True))) for feed in feeds]


def peer_runs(model, feeds):
    """Those, or none if ONNX Runtime lacks an operator for its type or refuses a feed."""
    try:
        return default_runs(model, feeds)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        return []


def describe(model, boxes):
    weights = {it.name: numpy_helper.to_array(it).tolist() for it in model.graph.initializer}
    nodes = "\n".join(printer.to_text(it) for it in model.graph.node)
    return f"opset {model.opset_import[0].version}\n{nodes}\nwith {weights}\nfor {boxes}"


def escape(bounds, done):
    """Describes the first value that is outside its bounds, if there is one."""
    for feed, outputs in done:
        for name, values in outputs.items():
            wide = values.astype(float)
            lo, hi, nan = bounds[name]
            outside = (wide < lo) | (wide > hi) | (np.isnan(wide) & (nan == 0))
            if outside.any():
                lo, hi, nan = (np.broadcast_to(part, wide.shape) for part in bounds[name])
                at = np.unravel_index(outside.argmax(), wide.shape)
                return (
                    f"{name}{[*map(int, at)]} is {wide[at]}, outside {lo[at]} to {hi[at]} "
                    f"(NaN: {nan[at]}), at { {k: it.tolist() for k, it in feed.items()} }"
                )
    return None


def spoilt(done, names, allow_infinities=False):
    """Describes the first of those tensors that holds NaN or Inf, if there is one."""
    for feed, outputs in done:
        for name in names:
            values = outputs[name]
            if (np.isnan(values) if allow_infinities else ~np.isfinite(values)).any():
                return (
                    f"{name} is {values.tolist()} at { {k: it.tolist() for k, it in feed.items()} }"
                )
    return None
