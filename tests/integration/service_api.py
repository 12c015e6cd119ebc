"""The service as a Python user sees it: stubs made from proto/ on import, and NumPy conversions."""

import importlib
import sys
import tempfile
from pathlib import Path

import grpc
import numpy as np
from grpc_tools import protoc

PROTO = Path(__file__).resolve().parents[2] / "proto"
CHUNK = 1 << 20

_stubs = tempfile.TemporaryDirectory()
_outputs = [f"--python_out={_stubs.name}", f"--grpc_python_out={_stubs.name}"]
if protoc.main(["protoc", f"-I{PROTO}", *_outputs, *map(str, PROTO.rglob("*.proto"))]) != 0:
    raise ImportError("protoc refused the files in proto/")
sys.path.insert(0, _stubs.name)
# The Python package may have been imported before these stubs existed.
importlib.import_module("einloom").__path__.append(f"{_stubs.name}/einloom")

cache_pb = importlib.import_module("einloom.v1.cache_pb2")
compile_pb = importlib.import_module("einloom.v1.compile_pb2")
domain_pb = importlib.import_module("einloom.v1.domain_pb2")
einsum_pb = importlib.import_module("einloom.v1.einsum_pb2")
lease_pb = importlib.import_module("einloom.v1.lease_pb2")
model_pb = importlib.import_module("einloom.v1.model_pb2")
ranges_pb = importlib.import_module("einloom.v1.ranges_pb2")
server_pb = importlib.import_module("einloom.v1.server_pb2")
tensor_pb = importlib.import_module("einloom.v1.tensor_pb2")


def dtype_of(dtype):
    return tensor_pb.DType.Value(f"DTYPE_{np.dtype(dtype).name.upper()}")


def inline(array):
    return tensor_pb.Tensor(dtype=dtype_of(array.dtype), shape=array.shape, data=array.tobytes())


def shapes(*each):
    return [{"sizes": sizes} for sizes in each]


def _to_array(description, data):
    name = tensor_pb.DType.Name(description.dtype).removeprefix("DTYPE_").lower()
    return np.frombuffer(data, name).reshape(tuple(description.shape))


def failure(call, *args, **kwargs):
    """The name of the status code, and the message, of a call that has to fail."""
    try:
        call(*args, **kwargs)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("the call succeeded")


class Service:
    def __init__(self, address, *options):
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), *options])
        self.cache = self._stub("cache")
        self.compiler = self._stub("compile")
        self.domains = self._stub("domain")
        self.einsum = self._stub("einsum")
        self.leases = self._stub("lease")
        self.models = self._stub("model")
        self.ranges = self._stub("ranges")
        self.server = self._stub("server")
        self.tensors = self._stub("tensor")

    def _stub(self, name):
        module = importlib.import_module(f"einloom.v1.{name}_pb2_grpc")
        return getattr(module, f"{name.title()}ServiceStub")(self.channel)

    def upload(self, array, chunk=CHUNK):
        data = array.tobytes()

        def messages():
            header = {"dtype": dtype_of(array.dtype), "shape": array.shape}
            yield tensor_pb.UploadRequest(header=header)
            for start in range(0, len(data), chunk):
                yield tensor_pb.UploadRequest(data=data[start : start + chunk])

        return self.tensors.Upload(messages()).tensor

    def fetch(self, tensor):
        if not tensor.handle:
            return _to_array(tensor, tensor.data)
        parts = list(self.tensors.Download(tensor_pb.DownloadRequest(handle=tensor.handle)))
        return _to_array(parts[0].header, b"".join(part.data for part in parts))

    def release(self, *tensors):
        request = tensor_pb.ReleaseRequest(handles=[tensor.handle for tensor in tensors])
        return self.tensors.Release(request).released

    def contract(self, expr, *tensors, **fields):
        """Takes arrays, messages or dictionaries for tensors, and returns the result's message."""
        operands = [{"tensor": inline(t) if isinstance(t, np.ndarray) else t} for t in tensors]
        request = einsum_pb.ContractRequest(**{"expr": expr, "operands": operands, **fields})
        return self.einsum.Contract(request).result

    def plan(self, expr, *sizes, **fields):
        return self.einsum.Plan(einsum_pb.PlanRequest(expr=expr, shapes=shapes(*sizes), **fields))

    def list_cache(self):
        parts = self.cache.ListCache(cache_pb.ListCacheRequest())
        return [entry for part in parts for entry in part.entries]
