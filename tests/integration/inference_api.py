"""The daemon's declaration of the Open Inference Protocol.

It has a pool of its own, since tritonclient puts the same names in the default one.
"""

import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_tools import protoc

SERVER = Path(__file__).resolve().parents[2] / "server"


def _describe():
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "inference.pb"
        if protoc.main(["protoc", f"-I{SERVER}", f"-o{output}", "inference.proto"]) != 0:
            raise ImportError("protoc refused server/inference.proto")
        [file] = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


INFERENCE_FILE = _describe()
INFERENCE_SERVICE = INFERENCE_FILE.services_by_name["GRPCInferenceService"]
