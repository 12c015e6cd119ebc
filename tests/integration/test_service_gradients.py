"""Gradients and semirings over gRPC, and what clients make of a daemon that lacks them."""

import numpy as np
import pytest

from cli_support import Cli
from gradient_support import assert_close, cycle, reference
from service_api import Service, einsum_pb, failure, inline, shapes, tensor_pb

EXPR, OPERANDS, COTANGENT, _ = cycle()


@pytest.fixture
def service(daemon):
    return Service(daemon.address)


def contract(service, **fields):
    operands = [{"tensor": inline(operand)} for operand in OPERANDS]
    request = einsum_pb.ContractRequest(expr=EXPR, operands=operands, **fields)
    return service.einsum.Contract(request)


def test_no_positions_ask_for_all_gradients(service):
    response = contract(service, gradients={}, semiring="SEMIRING_LOG")
    assert response.semiring == einsum_pb.SEMIRING_LOG
    got = service.fetch(response.result), map(service.fetch, response.gradients)
    assert_close(got, reference(EXPR, OPERANDS, None, "log"))


def test_the_cotangent_and_the_gradients_may_go_by_handle(service):
    cotangent = service.upload(COTANGENT)
    gradients = {"wrt": [2, 0], "cotangent": cotangent, "skip_value": True}
    response = contract(service, gradients=gradients, result_form=tensor_pb.RESULT_FORM_HANDLE)
    _, each = reference(EXPR, OPERANDS, COTANGENT)
    assert service.fetch(response.result).size == 0
    assert_close((0, map(service.fetch, response.gradients)), (0, [each[2], each[0]]))
    assert service.release(cotangent, response.result, *response.gradients) == 4


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"semiring": 99}, "INVALID_ARGUMENT", "unknown value 99 of semiring"),
        ({"gradients": {"wrt": [4]}}, "INVALID_ARGUMENT", "operand 4"),
        ({"gradients": {"wrt": [1, 1]}}, "INVALID_ARGUMENT", "twice"),
        ({"gradients": {}, "alpha": {"real": 2}}, "INVALID_ARGUMENT", "alpha"),
        ({"gradients": {"cotangent": {}}}, "INVALID_ARGUMENT", "the cotangent"),
        ({"gradients": {"cotangent": {"handle": "none"}}}, "NOT_FOUND", "the cotangent"),
    ],
)
def test_wrong_requests_are_refused(service, fields, code, words):
    status, message = failure(contract, service, **fields)
    assert status == code and words in message


def test_a_benchmark_confirms_what_it_timed(service):
    asked = {"semiring": einsum_pb.SEMIRING_MIN_PLUS, "gradients": True}
    request = einsum_pb.BenchmarkRequest(expr="i->", shapes=shapes([3]), min_seconds=0, **asked)
    response = service.einsum.Benchmark(request)
    assert (response.semiring, response.gradients) == (*asked.values(),)


def test_the_command_takes_no_other_answer_from_an_old_daemon(embedded, old_daemon):
    cli = Cli(embedded.program, embedded.folder, "--server", old_daemon)
    command = ["i->", *cli.save(a=np.arange(4.0))]
    assert cli.einsum(*command) == 6
    assert "too old to have semirings" in cli.refusal("einsum", *command, "--semiring", "log")
    assert "too old to have gradients" in cli.refusal("einsum", *command, "--gradients", "g.npz")
    jobs = cli.save_jobs({"expr": "i->", "shapes": [[3]]})
    for flag in ("--gradients", "--semiring=log"):
        assert "too old" in cli.json("bench", jobs, "--min-seconds", 0, flag, status=1)[0]["error"]
