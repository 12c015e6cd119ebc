"""The limits that only a daemon shows. tests/engine/limits_test.cc has the others."""

import numpy as np
from google.protobuf import json_format

from domain_support import spec_with_body
from service_api import Service, domain_pb, failure, inline, tensor_pb


def test_ten_thousand_operands_are_contracted(daemon):
    labels = {"inputs": [{"labels": [i, i + 1]} for i in range(10_000)]}
    service = Service(daemon.address)
    shear = inline(np.array([[1.0, 1], [0, 1]]))
    result = service.contract(None, *[shear] * 10_000, labels=labels)
    assert service.fetch(result).tolist() == [[1, 10_000], [0, 1]]


def test_an_upload_is_refused_by_its_header(daemon):
    header = tensor_pb.UploadRequest(header={"dtype": "DTYPE_FLOAT32", "shape": [1] * 257})
    assert failure(Service(daemon.address).tensors.Upload, iter([header])) == (
        "RESOURCE_EXHAUSTED",
        "the tensor has rank 257, but the limit is 256 (a daemon sets it with --max-rank)",
    )


def test_a_body_too_long_to_compile_is_computed_as_the_refusal_advises(start_daemon, tmp_path):
    service = Service(start_daemon().address)
    loop = "for j in range(len(x)):\n    y[j] += x[j]"
    request = domain_pb.RegisterDomainRequest()
    json_format.Parse(spec_with_body(tmp_path, [loop] * 300), request.spec)
    service.domains.RegisterDomain(request)
    call = domain_pb.CallRequest(
        op={"domain": {"name": "K"}, "name": "F"}, arguments=[{"tensor": inline(np.ones(50))}]
    )
    code, message = failure(service.domains.Call, call)
    assert code == "RESOURCE_EXHAUSTED"
    assert "--max-kernel-size" in message
    assert "--mode compute" in message
    call.mode = domain_pb.CALL_MODE_COMPUTE
    assert service.fetch(service.domains.Call(call).results[0]).tolist() == [300] * 50
