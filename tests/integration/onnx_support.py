"""Makes small ONNX models, and runs them in a daemon or in ONNX Runtime.

`Runner(daemon.address).run(model, feed, mode)` costs two calls and no process, so it suits tests
that run hundreds of models. The `runner` fixture of conftest.py is one.
"""

import grpc
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from service_api import CHUNK, Service, inline, model_pb, tensor_pb

MODES = ("compute", "compile")


class Refused(Exception):
    """The daemon found the model or its inputs wrong or unsupported. Other failures are bugs."""


def node(op_type, inputs, outputs, **attributes):
    """Takes the names as lists, or as text with spaces between them."""
    inputs, outputs = (it.split() if isinstance(it, str) else it for it in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def info(name, like=None):
    """`like` is an array, a pair of a dtype and a shape that may hold names, or None."""
    if like is None:
        return onnx.ValueInfoProto(name=name)
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def make_graph(nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` map names to what `info` takes, or are just names."""

    def infos(given):
        given = given.split() if isinstance(given, str) else given
        return [info(name, given[name] if isinstance(given, dict) else None) for name in given]

    tensors = [numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()]
    return helper.make_graph(nodes, "test", infos(inputs), infos(outputs), tensors)


def make_model(nodes, inputs, outputs, weights=None, opset=18, domains=(), **fields):
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(it, 1) for it in domains)]
    graph = make_graph(nodes, inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **fields)


def endless_loop():
    """A model of one float32 input, `x`, that never finishes."""
    floats, flag = ("float32", None), ("bool", [])
    body = make_graph(
        [node("Identity", "going", "again"), node("Neg", "state", "next")],
        {"turn": ("int64", []), "going": flag, "state": floats},
        {"again": flag, "next": floats},
    )
    return make_model([node("Loop", ["", "", "x"], "y", body=body)], {"x": floats}, "y")


def _bytes_of(model):
    return model if isinstance(model, bytes) else model.SerializeToString()


def reference(model, feed):
    """ONNX Runtime's outputs by name, without its rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(_bytes_of(model), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


class Runner(Service):
    def load(self, model, external=None, chunk=CHUNK):
        """Takes a model or its bytes, and the bytes of its data files by name."""

        def messages():
            for name, data in {"": _bytes_of(model), **(external or {})}.items():
                yield model_pb.LoadRequest(file={"name": name, "bytes": len(data)})
                for start in range(0, len(data), chunk):
                    yield model_pb.LoadRequest(data=data[start : start + chunk])

        return self.models.Load(messages())

    def respond(self, loaded, feed, mode="compile", timeout=None, **fields):
        """The RunResponse for a feed of arrays or messages."""
        inputs = [
            {"name": k, "tensor": v if isinstance(v, tensor_pb.Tensor) else inline(np.asarray(v))}
            for k, v in feed.items()
        ]
        mode = f"CALL_MODE_{mode.upper()}"
        request = model_pb.RunRequest(handle=loaded.handle, inputs=inputs, mode=mode, **fields)
        return self.models.Run(request, timeout=timeout)

    def outputs(self, loaded, feed, mode="compile", **fields):
        outputs = self.respond(loaded, feed, mode, **fields).outputs
        arrays = {output.name: self.fetch(output.tensor) for output in outputs}
        if held := [output.tensor for output in outputs if output.tensor.handle]:
            self.release(*held)
        return arrays

    def unload(self, loaded):
        return self.models.Release(tensor_pb.ReleaseRequest(handles=[loaded.handle])).released

    def run(self, model, feed, mode="compile", **fields):
        """Loads, runs and releases. Returns the outputs by name, or raises Refused."""
        try:
            loaded = self.load(model)
            try:
                return self.outputs(loaded, feed, mode, **fields)
            finally:
                self.unload(loaded)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise
            raise Refused(error.details()) from None
