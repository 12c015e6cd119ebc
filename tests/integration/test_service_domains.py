"""DomainService from Python: what the CLI doesn't reach, and daemons that share a store."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import json_format
from numpy.testing import assert_array_equal

from cli_support import Cli
from domain_calls import call_request, get, register
from domain_support import CALLS, NN, spec_of
from service_api import CHUNK, PROTO, Service, domain_pb, failure


@pytest.fixture
def start(start_daemon, bin_dir, tmp_path):
    """Starts a daemon whose domain another process has registered."""

    def with_flags(*flags):
        daemon = start_daemon(*flags)
        cli = Cli(bin_dir / "einloom", tmp_path, "--store", daemon.store)
        cli.run("domain", "register", CALLS)
        return daemon, Service(daemon.address)

    return with_flags


def test_daemons_that_share_a_store_see_each_others_changes(start_daemon):
    first = start_daemon()
    services = [Service(first.address), Service(start_daemon(store=first.store).address)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda n: register(services[n % 2], description=str(n)), range(40))
        versions = {reply.domain.version: reply.domain.description for reply in replies}
    assert sorted(versions) == list(range(1, 41))
    assert {get(service).spec.description for service in services} == {versions[40]}
    services[0].domains.RemoveDomain(domain_pb.RemoveDomainRequest(name="D"))
    assert failure(get, services[1])[0] == "NOT_FOUND"


def test_a_daemon_with_no_store_keeps_domains_in_memory(start_daemon):
    service = Service(start_daemon(store="").address)
    assert register(service, check_only=True).changed
    assert not service.domains.ListDomains(domain_pb.ListDomainsRequest()).domains
    assert register(service).changed
    assert get(service).opcodes == {"A": 1024}
    assert "is taken" in register(service, "OTHER", check_only=True).faults[0]
    assert failure(register, service, "OTHER")[0] == "INVALID_ARGUMENT"
    empty = domain_pb.RegisterDomainRequest()
    assert failure(service.domains.RegisterDomain, empty)[0] == "INVALID_ARGUMENT"


def test_generates_from_a_spec_and_its_master_text(daemon):
    def generate(**fields):
        return Service(daemon.address).domains.Generate(domain_pb.GenerateRequest(**fields))

    first = generate(spec=spec_of(operators="AB"))
    second = generate(spec=spec_of(operators="BC"), master=first.master, stem="ops")
    assert second.master == generate(spec=spec_of(operators="ABC")).master
    assert [file.name for file in second.files] == ["ops.h", "ops.cc", "ops.md"]
    for fields in [
        {},
        {"spec": spec_of(number=64)},
        {"spec": spec_of(operators="BA"), "master": first.master},
        {"spec": spec_of(), "master": "nonsense"},
        {"spec": spec_of(), "stem": "../up"},
        {"domain": {"name": "D"}, "master": first.master},
    ]:
        assert failure(generate, **fields)[0] == "INVALID_ARGUMENT", fields


def test_infers_from_types_and_from_constants_by_handle(start):
    _, service = start()

    def infer(argument):
        op = {"domain": {"name": "test.calls"}, "name": "ONES"}
        return service.domains.Infer(domain_pb.InferRequest(op=op, arguments=[argument]))

    known = infer({"value": service.upload(np.array([2, 3]))})
    assert json_format.MessageToDict(known) == {
        "results": [{"dtype": "DTYPE_INT64", "shape": {"dims": [{"size": "5"}]}}]
    }
    vague = infer({"type": {"shape": {"dims": [{"name": "n"}]}}})
    assert "min(" in vague.pending[0].text
    for argument in ({}, {"type": {"shape": {"dims": [{"size": -2}]}}}, {"type": {"dtype": 99}}):
        assert failure(infer, argument)[0] == "INVALID_ARGUMENT", argument


def test_results_share_the_inline_limit_and_are_charged_to_the_budget(start):
    _, service = start("--memory-budget", "4MB", "--max-handle-memory", "4MB")
    x = np.arange(CHUNK * 3 // 4 // 8)
    request = call_request("test.calls.SIGNS", service.upload(x))
    first = service.domains.Call(request).results
    assert [bool(result.handle) for result in first] == [False, True]
    assert_array_equal([service.fetch(result) for result in first], [x, -x])
    request.result_form = "RESULT_FORM_HANDLE"
    held = service.domains.Call(request).results
    assert failure(service.domains.Call, request)[0] == "RESOURCE_EXHAUSTED"
    assert service.release(*held) == 2
    typed = call_request("test.calls.SIGNS", {"shape": [1], "values": [4]}, result_form=2)
    assert [result.values for result in service.domains.Call(typed).results] == [[4], [-4]]


def test_the_manuals_call_works(start_daemon, embedded):
    embedded.run("domain", "register", NN)
    service = Service(start_daemon(store=embedded.options[-1]).address)
    manual = (PROTO.parent / "docs/reference/service.md").read_text()
    request = re.search(r"DomainService/Call.*?```json\n(.*?)```", manual, re.DOTALL)[1]
    (result,) = service.domains.Call(json_format.Parse(request, domain_pb.CallRequest())).results
    assert result.values == [1, -10]


def test_refuses_malformed_calls(start):
    _, service = start()
    x = np.ones(2)
    for code, words, tensor, fields in [
        ("NOT_FOUND", "argument 0", {"handle": "gone"}, {}),
        ("INVALID_ARGUMENT", "argument 0", {"shape": [2], "values": [1]}, {}),
        ("INVALID_ARGUMENT", "mode", x, {"mode": 9}),
        ("INVALID_ARGUMENT", "result_form", x, {"result_form": 9}),
        ("INVALID_ARGUMENT", "negative", x, {"repeat": -1}),
        ("INVALID_ARGUMENT", "negative", x, {"use": {"opset": -1}}),
        ("INVALID_ARGUMENT", "has 2 result", x, {"use": {"result_count": 1000}}),
        ("RESOURCE_EXHAUSTED", "--max-operands", x, {"use": {"result_count": 2**31 - 1}}),
        ("INVALID_ARGUMENT", "no value", x, {"use": {"attributes": {"a": {}}}}),
    ]:
        got = failure(service.domains.Call, call_request("test.calls.SIGNS", tensor, **fields))
        assert got[0] == code and words in got[1], (fields, got)


@pytest.mark.parametrize("mode", ["CALL_MODE_COMPUTE", "CALL_MODE_COMPILE"])
def test_a_call_with_no_deadline_gets_the_default(start, mode):
    daemon, service = start("--default-timeout", "0.2")
    endless = call_request("test.calls.SPIN", np.ones(1), mode=mode)
    code, message = failure(service.domains.Call, endless)
    assert (code, "default timeout of 0.2 s" in message) == ("DEADLINE_EXCEEDED", True)
    assert "default" not in failure(service.domains.Call, endless, timeout=0.5)[1]
    service.domains.Call(call_request("test.calls.SPIN", np.zeros(1), mode=mode), timeout=60)
    assert daemon.stop() == 0


def test_a_cancel_stops_a_body_and_others_run_meanwhile(start):
    daemon, service = start("--default-timeout", "3600")
    endless = service.domains.Call.future(call_request("test.calls.SPIN", np.ones(1)))
    while not any("SPIN" in entry.description for entry in service.list_cache()):
        assert not endless.done()
    service.domains.Call(call_request("test.calls.SIGNS", np.ones(1)))
    service.domains.RemoveDomain(domain_pb.RemoveDomainRequest(name="test.calls"))
    assert endless.cancel()
    for _ in range(6000):
        if "method=Call code=CANCELLED" in daemon.log():
            return
        time.sleep(0.01)
    pytest.fail("the body is still running")
