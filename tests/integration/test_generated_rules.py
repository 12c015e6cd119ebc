"""Builds two domains into a project of a user's own, against an installed einloom, and checks that
their generated rules, the daemon's interpreter and Python itself all agree."""

import copy
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter

import grpc
import numpy as np
import pytest
from google.protobuf import json_format

import air
import corner_rules
import shape_rules
from conftest import ROOT, Daemon
from install_support import build, run
from random_calls import HIGHEST, LOWEST, SHAPE_CALLS, Call, Type, blurred, lists, numbers
from service_api import Service, domain_pb, inline, tensor_pb

SOURCES = ROOT / "tests/od/cpp"
PRIME_TYPES = list(air.PrimeType)
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user CXX)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Werror)
find_package(einloom REQUIRED)
einloom_add_domain(shapes shape_rules.py MASTER shapes.master NAMESPACE acme::ops)
einloom_add_domain(corners corner_rules.py MASTER corners.master NAMESPACE acme::ops)
add_executable(driver driver.cc)
target_link_libraries(driver PRIVATE shapes corners)
"""


@pytest.fixture(scope="module")
def driver(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    for name in ("shape_rules.py", "corner_rules.py", "driver.cc.in"):
        shutil.copy(SOURCES / name, folder / name.removesuffix(".in"))
    build(folder, folder / "build", prefix)
    return folder / "build/driver"


@pytest.fixture(scope="module")
def domains(bin_dir, tmp_path_factory):
    daemon = Daemon(bin_dir / "einloomd", tmp_path_factory.mktemp("daemon"))
    try:
        stub = Service(daemon.address).domains
        for module in (shape_rules, corner_rules):
            command = [sys.executable, "-m", "air", module.__file__]
            text = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": ROOT / "od"})
            request = domain_pb.RegisterDomainRequest()
            json_format.Parse(text, request.spec)
            stub.RegisterDomain(request)
        yield stub
    finally:
        assert daemon.stop() == 0, daemon.log()


def form_of(value):
    """The field of AttributeValue that takes it."""
    if isinstance(value, list):
        return "floats" if value and isinstance(value[0], float) else "ints"
    return {int: "int_value", float: "float_value", str: "string_value"}[type(value)]


def line_for(call):
    def counted(items):
        return [len(items), *("?" if item is None else item for item in items)]

    words = [call.op, call.version, call.results, len(call.arguments)]
    for each in call.arguments:
        if each is None:
            words += ["none"]
        elif each.name:
            words += ["named", each.name]
        elif each.dims is None:
            words += ["unranked", each.dtype]
        elif each.value is None:
            words += ["ranked", each.dtype, *counted(each.dims)]
        else:
            words += ["constant", each.dtype, *counted(each.dims), *counted(each.value)]
    for name, value in call.attributes.items():
        words += [name, form_of(value), *(counted(value) if isinstance(value, list) else [value])]
    return " ".join(map(str, words)) + "\n"


def ask_driver(*command, lines=""):
    def decode(value):
        if isinstance(value, dict):
            return {key: decode(item) for key, item in value.items()}
        if isinstance(value, list):
            return [decode(item) for item in value]
        return bytes.fromhex(value).decode() if isinstance(value, str) else value

    printed = subprocess.check_output(command, input=lines, text=True, timeout=300)
    return [decode(json.loads(line)) for line in printed.splitlines()]


def ask_daemon(domains, domain, call):
    def argument(each):
        if each is None:
            return {}
        if each.value is not None:
            return {"value": inline(np.array(each.value, np.int64))}
        known = {"dtype": each.dtype, "type_name": each.name}
        if each.dims is not None:
            keys = {int: "size", str: "name"}
            known["shape"] = {"dims": [{} if d is None else {keys[type(d)]: d} for d in each.dims]}
        return {"type": known}

    def result(each):
        dims = [getattr(dim, dim.WhichOneof("value") or "", None) for dim in each.shape.dims]
        return [each.dtype, each.type_name, dims if each.HasField("shape") else None]

    attributes = {
        name: {form_of(value): {"values": value} if isinstance(value, list) else value}
        for name, value in call.attributes.items()
    }
    use = {"domain": {"name": domain}, "name": call.op, "attributes": attributes}
    use |= {"opset": call.version, "result_count": call.results}
    request = domain_pb.InferRequest(op=use, arguments=map(argument, call.arguments))
    try:
        reply = domains.Infer(request, timeout=60)
    except grpc.RpcError as error:
        assert error.code().name == "INVALID_ARGUMENT", (call, error)
        return error.details()
    pending = [[check.file, check.line, check.text] for check in reply.pending]
    return {"results": [result(each) for each in reply.results], "pending": pending}


@pytest.fixture(scope="module")
def infer(driver, domains):
    """Gives each call's outcome, which is a text if it failed, once both ways agree on it."""

    def infer_all(calls, domain="shapes"):
        outcomes = ask_driver(driver, lines="".join(map(line_for, calls)))
        for call, outcome in zip(calls, outcomes, strict=True):
            assert outcome == ask_daemon(domains, domain, call), call
        return outcomes

    return infer_all


class PythonArgument:
    def __init__(self, known):
        self.get_elem_type = lambda: PRIME_TYPES[known.dtype - 1]
        self.get_shape = lambda: list(known.dims)
        self.get_rank = lambda: len(known.dims)
        self.has_value = lambda: known.value is not None
        self.get_value = lambda: list(known.value)


class PythonAttributes(dict):
    has = dict.__contains__


class PythonContext:
    def __init__(self, first, count):
        self.first = first
        self.results = []
        self.set_res_num(count)

    def get_res_num(self):
        return len(self.results)

    def set_res_num(self, count):
        self.results = [[self.first.dtype, "", list(self.first.dims)] for _ in range(count)]

    def set_out_elem_type(self, type):
        self.results[0][0] = PRIME_TYPES.index(type) + 1

    def set_out_shape(self, shape):
        self.results[0][2] = shape

    def set_out_dim(self, axis, size, result):
        self.results[result][2][axis] = size


def run_as_python(call):
    versions = [v for name, v in shape_rules.RULES if name == call.op and v <= (call.version or v)]
    rule, defaults = shape_rules.RULES[call.op, max(versions)]
    first = call.arguments[0] if call.arguments else Type([], 0)
    ctx = PythonContext(first, call.results or (2 if call.op == "Split" else 1))
    attrs = PythonAttributes(defaults | copy.deepcopy(call.attributes))
    rule(ctx, [each and PythonArgument(each) for each in call.arguments], attrs)
    return ctx.results


def require_as_in_python(call, outcome):
    try:
        results = run_as_python(call)
    except (ArithmeticError, AssertionError, IndexError, TypeError, ValueError) as error:
        assert isinstance(outcome, str), call
        if isinstance(error, AssertionError):
            assert f": {error} (shape_rules.py:" in outcome, call
        return
    dims = [dim for result in results for dim in result[2]]
    if not isinstance(outcome, str):
        assert outcome == {"results": results, "pending": []}, call
    elif "negative size" in outcome:
        assert min(dims) < 0, call
    elif "fractional power" in outcome:
        assert "j" in dims[0], call
    elif "were asked for" in outcome:
        assert len(results) != call.results, call
    else:
        assert "overflows 64 bits" in outcome, call
        integers = [int(digits) for digits in re.findall(r"-?\d+", dims[0])]
        assert (
            not all(LOWEST <= n <= HIGHEST for n in integers) or LOWEST in call.attributes["ints"]
        )


@pytest.mark.parametrize("make", SHAPE_CALLS, ids=lambda make: make.__name__.strip("_"))
def test_random_shapes(infer, make):
    rng = random.Random(5)
    calls = [make(rng) for _ in range(150)]
    outcomes = infer(calls)
    failures = sum(isinstance(outcome, str) for outcome in outcomes)
    assert 10 < failures < 120
    for call, outcome in zip(calls, outcomes, strict=True):
        # Python has no einsum, and neither checks nor converts what is declared.
        is_plain = call.op not in ("Pack", "Batched", "Implicit") and "to" not in call.attributes
        if is_plain and not re.search("attribute|it takes", str(outcome)):
            require_as_in_python(call, outcome)

    # With less known a rule may say less, but nothing else; and it can't pass what would fail.
    seen = Counter()
    vague_calls = [blurred(rng, call) for call in calls]
    for call, exact, vague in zip(vague_calls, outcomes, infer(vague_calls), strict=True):
        if isinstance(vague, str):
            assert isinstance(exact, str), call
            continue
        seen["pending" if vague["pending"] else "settled"] += 1
        if isinstance(exact, str):
            continue
        for (dtype, _, dims), (true_dtype, _, sizes) in zip(
            vague["results"], exact["results"], strict=False
        ):
            assert dtype in (0, true_dtype), call
            for dim, size in zip(dims or [], [] if dims is None else sizes, strict=True):
                assert dim in (None, size, f"n{size}"), call
    assert seen["pending"] > 5 and seen["settled"] > 0


@pytest.mark.parametrize("make", [numbers, lists])
def test_operators_mean_what_they_do_in_python(infer, make):
    rng = random.Random(6)
    calls = [make(rng) for _ in range(1000)]
    for call, outcome in zip(calls, infer(calls), strict=True):
        require_as_in_python(call, outcome)


def result_text(dtype, _, dims):
    name = tensor_pb.DType.Name(dtype).removeprefix("DTYPE_").lower() if dtype else "?"
    sizes = ["..."] if dims is None else ["?" if dim is None else str(dim) for dim in dims]
    return f"{name}[{','.join(sizes)}]"


@pytest.mark.parametrize("name", corner_rules.EXPECTED)
def test_corner(infer, name):
    expected, pending = corner_rules.EXPECTED[name]
    [outcome] = infer([Call(name, [Type(["n", None, 4]), Type(None, 0)])], "corner.cases")
    if isinstance(expected, str):
        assert expected in re.sub(r"py:\d+", "py:LINE", str(outcome))
        assert outcome.startswith(f"corner.cases.{name}: ")
    else:
        assert [result_text(*result) for result in outcome["results"]] == expected
        assert len(outcome["pending"]) == pending


PAIR = Type(None, 0, name="pair")
REFUSED = {
    "it takes 3 to 5 argument(s), but got 2": Call("Slice", [Type([1]), Type([1], 8)]),
    "it takes 1 or more argument(s), but got 0": Call("Compare", []),
    "argument 1 (x0) can't be left out": Call("Compare", [Type([]), None, Type([])]),
    "argument 0 (x0) must be a tensor, but is pair": Call("Compare", [PAIR]),
    "must have elements of uint8 or float32, but is int64[1, 3]": Call("Pack", [Type([1, 3], 8)]),
    "must have the size 3 on axis 1, but is float32[n, 4]": Call("Pack", [Type(["n", 4])]),
    "must be of the type pair, but is float32[]": Call("Pack", [Type([1, 3]), Type([])]),
    "it has 2 result(s), not 3": Call("Pack", [Type([1, 3])], results=3),
    "it has no attribute 'axes'; it has axis, sizes": Call("Split", [Type([2])], {"axes": 0}),
    "'axis' must be an integer, but is [0]": Call("Split", [Type([2])], {"axis": [0]}),
    "; 3 == 2 is false; sizes = [1, 2], size = 2)": Call("Split", [Type([2])], {"sizes": [1, 2]}),
    "label 'j' has size 3 in argument 0 but size 4": Call("Batched", [Type([2, 3]), Type([4, 5])]),
    "; ints = [], floats = [inf])": Call("Numbers", [], {"ints": [], "floats": [math.inf]}),
}


def test_a_refusal_names_its_cause(infer):
    for words, outcome in zip(REFUSED, infer(list(REFUSED.values())), strict=True):
        assert words in outcome


def test_the_table_holds_each_version_and_every_byte_of_a_description(driver):
    rows = ask_driver(driver, "table")
    expr, attr, lib_call = 1 << 8, 1 << 25, 1 << 28
    assert rows[:2] == [
        ["Reshape", version, 20 << 10, 5, expr | attr, arg_num, 0, 1, "Reshape"]
        for version, arg_num in ((1, 1), (5, 2))
    ]
    awkward = corner_rules.AWKWARD
    described = ["described", 1, 47 << 10 | 8, 5, expr | attr | lib_call, 2, 3, 1, awkward, awkward]
    assert described in rows


def test_generated_files_are_ascii_and_the_same_each_time(driver, prefix, tmp_path):
    flags = ["-o", tmp_path, "--stem", "corner_rules", "--namespace", "acme::ops"]
    run(prefix / "bin/einloom-od", "gen", corner_rules.__file__, *flags)
    for name in ("corner_rules.h", "corner_rules.cc"):
        text = (tmp_path / name).read_text()
        assert text == (driver.parent / "corners_generated" / name).read_text()
        assert re.fullmatch("[\n -~]*", text)


@pytest.mark.parametrize("name", ["class", "a::std", "linux", "time", "a::", "a b", "1a", "a__b"])
def test_a_namespace_that_cpp_cannot_take_is_refused(bin_dir, tmp_path, name):
    command = [bin_dir / "einloom-od", "gen", shape_rules.__file__, "-o", tmp_path]
    done = subprocess.run([*command, "--namespace", name], capture_output=True, check=False)
    assert done.returncode == 2
    assert f"the namespace '{name}' can't be used".encode() in done.stderr
