"""Every RPC, from Python, against NumPy."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import json_format
from numpy.testing import assert_allclose, assert_array_equal

from service_api import (
    CHUNK,
    PROTO,
    Service,
    cache_pb,
    dtype_of,
    einsum_pb,
    failure,
    inline,
    shapes,
    tensor_pb,
)

DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16"
CHAIN = ("ij,jk,k->i", (30, 40), (40, 50), (50,))


@pytest.fixture
def service(daemon):
    return Service(daemon.address)


def whole_numbers(*shape, dtype="f8"):
    """Small, so that every order of summing gives the same bits."""
    real, imag = np.random.default_rng(shape).integers(0, 4, (2, *shape), dtype="i1")
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real, dtype)


def positions(path):
    return [sorted(step.positions) for step in path.steps]


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_contracts_every_type(service, dtype):
    a, b = whole_numbers(3, 4, dtype=dtype), whole_numbers(4, 5, dtype=dtype)
    result = service.contract("ij,jk", a, b)
    assert not result.handle
    assert_array_equal(service.fetch(result), np.einsum("ij,jk", a, b), strict=True)


@pytest.mark.parametrize(
    ("expr", "sizes"),
    [(",", [(), ()]), ("", [()]), ("ij,jk", [(2, 0), (0, 3)]), ("ij->ji", [(0, 3)])],
)
def test_contracts_scalars_and_empty_tensors_inline_and_by_handle(service, expr, sizes):
    arrays = [whole_numbers(*shape) for shape in sizes]
    expected = np.einsum(expr, *arrays)
    assert_array_equal(service.fetch(service.contract(expr, *arrays)), expected, strict=True)
    result = service.contract(expr, *map(service.upload, arrays), result_form="RESULT_FORM_HANDLE")
    assert result.handle
    assert_array_equal(service.fetch(result), expected, strict=True)


def test_takes_integer_labels_and_tells_no_output_from_an_empty_one(service):
    a, b = whole_numbers(2, 3, 4), whole_numbers(4, 5)
    labels = {"inputs": [{"labels": [-1, 700]}, {"labels": [700, 0]}]}
    assert_array_equal(service.fetch(service.contract(None, a, b, labels=labels)), a @ b)
    labels = {"inputs": [{"labels": [1, 0]}], "output": {}}
    assert_array_equal(service.fetch(service.contract(None, b, labels=labels)), b.sum())


def test_conjugates_scales_and_adds(service):
    a, b, out = (whole_numbers(*shape, dtype="c16") for shape in [(3, 4), (4, 5), (3, 5)])
    result = service.contract(
        "ij,jk",
        operands=[{"tensor": inline(a), "conjugate": True}, {"tensor": inline(b)}],
        alpha={"real": 2, "imag": -1},
        beta={"imag": 3},
        out=inline(out),
    )
    assert_array_equal(service.fetch(result), (2 - 1j) * a.conj() @ b + 3j * out)


def test_the_result_type_is_promoted_or_named(service):
    a, b = whole_numbers(4, dtype="i4"), whole_numbers(4, dtype="f4")
    assert service.contract("i,i", a, b).dtype == dtype_of("f8")
    assert service.contract("i,i", a, b, dtype=dtype_of("c8")).dtype == dtype_of("c8")
    described = service.contract("i,i->i", a, b, out={"dtype": dtype_of("f4"), "shape": [4]})
    assert_array_equal(service.fetch(described), (a * b).astype("f4"), strict=True)


def test_calls_that_share_an_out_handle_never_see_each_other(service):
    a = whole_numbers(200, 200)
    stored = service.upload(a)

    def add(alpha):
        fields = {"alpha": {"real": alpha}, "beta": {"real": 1}, "out": stored}
        return service.fetch(service.contract("ij,jk", stored, stored, **fields))

    with ThreadPoolExecutor(8) as pool:
        for alpha, result in enumerate(pool.map(add, range(16))):
            assert_array_equal(result, alpha * (a @ a) + a)
    assert_array_equal(service.fetch(stored), a)


def test_lists_keep_64_bit_integers_and_complex_numbers(service):
    def echo(**tensor):
        return service.contract("i", {"shape": [2], **tensor}, result_form="RESULT_FORM_VALUES")

    assert echo(int_values=[-(2**63), 2**63 - 1]).int_values == [-(2**63), 2**63 - 1]
    assert echo(uint_values=[2**64 - 1, 2**53 + 1]).uint_values == [2**64 - 1, 2**53 + 1]
    result = echo(values=[1, 2], imag_values=[3, 0.1])
    assert (result.dtype, result.values, result.imag_values) == (dtype_of("c16"), [1, 2], [3, 0.1])
    assert echo(dtype="DTYPE_BFLOAT16", values=[1.5, 257]).values == [1.5, 256]


def test_the_manuals_request_gives_the_manuals_response(service):
    manual = (PROTO.parent / "docs/reference/service.md").read_text()
    request, response = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)[:2]
    answer = service.einsum.Contract(json_format.Parse(request, einsum_pb.ContractRequest()))
    assert json_format.MessageToDict(answer)["result"] == json.loads(response)["result"]


@pytest.mark.parametrize(
    ("form", "most"), [("RESULT_FORM_UNSPECIFIED", CHUNK // 8), ("RESULT_FORM_VALUES", 65536)]
)
def test_only_a_large_result_comes_as_a_handle(service, form, most):
    assert not service.contract("i", whole_numbers(most), result_form=form).handle
    large = whole_numbers(most + 1)
    result = service.contract("i", large, result_form=form)
    assert result.handle
    assert_array_equal(service.fetch(result), large)


def test_a_300_mb_operand_goes_up_and_comes_back(service):
    rng = np.random.default_rng(0)
    a, v = rng.random((7500, 10000), dtype="f4"), rng.random(10000, dtype="f4")
    stored = service.upload(a)
    assert_allclose(service.fetch(service.contract("ij,j", stored, v)), a @ v, rtol=1e-4)
    transposed = service.contract("ij->ji", stored)
    assert np.array_equal(service.fetch(transposed), a.T)
    assert service.release(stored, transposed) == 2


def test_a_handle_works_alone_until_it_is_released(service):
    a = whole_numbers(5, 7)
    stored = service.upload(a, chunk=3)
    assert_array_equal(service.fetch(service.contract("ij->", {"handle": stored.handle})), a.sum())
    assert service.release(stored) == 1
    assert service.release(stored) == 0
    assert failure(service.fetch, stored)[0] == "NOT_FOUND"
    assert failure(service.contract, "ij->", stored)[0] == "NOT_FOUND"


def test_plans_and_draws(service):
    plan = service.plan(*CHAIN, format="PLAN_FORMAT_DOT")
    assert positions(plan.path) == [[1, 2], [0, 1]]
    assert (plan.shape, plan.slices, plan.multiply_adds) == ([30], 1, 40 * 50 + 30 * 40)
    assert plan.peak_bytes >= 4 * (30 * 40 + 40 * 50 + 50)
    assert "digraph" in plan.drawing
    assert not service.plan(*CHAIN).drawing


def test_follows_the_callers_path(service):
    path = {"steps": [{"positions": [0, 1]}, {"positions": [0, 1]}]}
    plan = service.plan(*CHAIN, options={"path": path})
    assert positions(plan.path) == [[0, 1], [0, 1]]
    assert plan.multiply_adds == 30 * 40 * 50 + 30 * 50


def test_benchmarks(service):
    request = einsum_pb.BenchmarkRequest(expr="ij,jk", shapes=shapes((8, 9), (9, 7)), min_seconds=0)
    result = service.einsum.Benchmark(request)
    assert result.multiply_adds == 8 * 9 * 7
    assert result.runs >= 3
    assert min(result.seconds, result.cold_seconds, result.plan_seconds) > 0


def test_lists_and_clears_the_cache(start_daemon):
    service = Service(start_daemon().address)
    assert service.list_cache() == []
    assert not service.plan(*CHAIN).cached
    assert service.plan(*CHAIN).cached
    (entry,) = service.list_cache()
    assert entry.kind == "plan"
    assert entry.description
    assert entry.bytes > 0
    assert service.cache.ClearCache(cache_pb.ClearCacheRequest()).removed == 1
    assert service.list_cache() == []
    assert not service.plan(*CHAIN).cached


def vector(**fields):
    return {"dtype": "DTYPE_FLOAT32", "shape": [2], **fields}


GOOD = vector(values=[1, 2])


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ({}, "needs a dtype"),
        (vector(), "takes 8 bytes, but data has 0"),
        (vector(data=bytes(9)), "takes 8 bytes, but data has 9"),
        (vector(shape=[2**40], data=bytes(8)), "but data has 8"),
        (vector(shape=[-2], data=bytes(8)), "negative"),
        (vector(dtype=99, data=bytes(8)), "unknown dtype 99"),
        (vector(values=[1, 2, 3]), "2 elements, but 3"),
        (vector(values=[1], int_values=[2]), "only one of"),
        (vector(values=[1, 2], imag_values=[1, 2]), "can't have imag_values"),
        (vector(dtype="DTYPE_COMPLEX64", values=[1, 2], imag_values=[1, 2, 3]), "3 imag_values"),
        (vector(dtype="DTYPE_INT8", values=[1, 128]), "128 is outside the range of int8"),
        (vector(dtype="DTYPE_UINT64", int_values=[1, -1]), "-1 is outside"),
        (vector(dtype="DTYPE_BOOL", values=[1, 2]), "2 is outside"),
        (vector(dtype="DTYPE_INT32", values=[1, 1.5]), "1.5 is not a whole number"),
        (vector(dtype="DTYPE_INT32", values=[1, np.nan]), "not a whole number"),
        (vector(dtype="DTYPE_INT64", values=[1, 2**53 + 1]), "use int_values"),
    ],
)
def test_refuses_a_malformed_tensor(service, tensor, cause):
    code, message = failure(service.contract, "i,i", GOOD, tensor)
    assert code == "INVALID_ARGUMENT"
    assert message.startswith("operand 1: ")
    assert cause in message


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"expr": None}, "expr or labels"),
        ({"expr": "i,j->q"}, "'q'"),
        ({"operands": []}, "operand"),
        ({"dtype": -1}, "unknown dtype"),
        ({"result_form": 9}, "result_form"),
        ({"dump": 9}, "unknown value 9 of dump"),
        ({"options": {"minimize": 9}}, "minimize"),
        ({"options": {"search_seconds": np.nan}}, "search_seconds"),
        ({"options": {"memory_limit_bytes": -1}}, "memory_limit_bytes"),
        ({"options": {"path": {"steps": [{"positions": [0, -7]}]}}}, "path"),
        ({"beta": {"real": 1}}, "beta"),
        ({"beta": {"real": 1}, "out": {"dtype": "DTYPE_FLOAT32"}}, "out: "),
        ({"out": GOOD}, "out"),
    ],
)
def test_refuses_a_malformed_contraction(service, fields, cause):
    request = {"expr": "i,i", "operands": [{"tensor": GOOD}] * 2, **fields}
    code, message = failure(service.einsum.Contract, einsum_pb.ContractRequest(**request))
    assert code == "INVALID_ARGUMENT"
    assert cause in message


@pytest.mark.parametrize("claim", [{"shape": [3]}, {"dtype": "DTYPE_INT64"}, {"data": b"x"}])
def test_refuses_a_handle_that_is_wrongly_described(service, claim):
    stored = service.upload(np.ones(2))
    assert (
        failure(service.contract, "i", {"handle": stored.handle, **claim})[0] == "INVALID_ARGUMENT"
    )


@pytest.mark.parametrize(
    ("messages", "code", "cause"),
    [
        ([], "INVALID_ARGUMENT", "before its header"),
        ([{"data": bytes(8)}], "INVALID_ARGUMENT", "needs a header"),
        ([{"header": {"shape": [2]}}], "INVALID_ARGUMENT", "needs a dtype"),
        ([{"header": vector()}] * 2, "INVALID_ARGUMENT", "only the first"),
        ([{"header": vector(), "data": bytes(7)}], "INVALID_ARGUMENT", "ended after 7"),
        ([{"header": vector(), "data": bytes(8)}, {"data": b"x"}], "INVALID_ARGUMENT", "least 9"),
        ([{"header": vector(shape=[2**32, 2**32])}], "RESOURCE_EXHAUSTED", "overflows"),
        ([{"header": vector(shape=[2**50])}], "RESOURCE_EXHAUSTED", "memory budget"),
    ],
)
def test_refuses_a_malformed_upload(service, messages, code, cause):
    seen = failure(service.tensors.Upload, (tensor_pb.UploadRequest(**m) for m in messages))
    assert seen[0] == code
    assert cause in seen[1]


def test_refuses_a_result_that_is_past_the_budget(service):
    code, _ = failure(service.contract, "i,j,k", *[np.ones(100_000)] * 3)
    assert code == "RESOURCE_EXHAUSTED"


def test_a_huge_error_message_is_cut_and_keeps_its_code(service):
    code, message = failure(service.plan, "×" * 100_000 + "->q", (2,) * 100_000)
    assert code in {"INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"}
    assert len(message.encode()) < 2100


def test_bytes_that_are_no_message_leave_it_serving(service):
    failure(service.channel.unary_unary("/einloom.v1.EinsumService/Contract"), b"\xff" * 64)
    assert service.fetch(service.contract("i,i", GOOD, GOOD)) == 5
