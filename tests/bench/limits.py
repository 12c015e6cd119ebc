"""Measures how each kind of work grows, and how soon a cancel stops it, in a daemon of its own.

    .venv/bin/python tests/bench/limits.py [--scale S] [--no-cancel] [PATTERN]

Each case runs at a size n and at 4n, and is then cancelled at several points. All times are the
daemon's CPU time, so they hold on a busy machine.
"""

import argparse
import contextlib
import itertools
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import grpc
import numpy as np
from google.protobuf import json_format
from onnx import helper

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/integration"))

from domain_support import spec_with_body  # noqa: E402
from onnx_support import Runner, make_graph, make_model, node  # noqa: E402
from service_api import (  # noqa: E402
    CHUNK,
    cache_pb,
    domain_pb,
    einsum_pb,
    inline,
    model_pb,
    ranges_pb,
    shapes,
    tensor_pb,
)

X = np.ones(4, np.float32)
# By name: n, and a function of the service and the size that gives a call and its request.
CASES = {}
serial = itertools.count(1)


def chain(n):
    return [[i, i + 1] for i in range(n)]


NETWORKS = {
    "chain": (5000, chain),
    "star": (5000, lambda n: [[0, i + 1] for i in range(n)]),
    "same label": (5000, lambda n: [[0]] * n),
    "scalars": (5000, lambda n: [[]] * n),
    "rank 200": (100, lambda n: [list(range(100 * i, 100 * i + 200)) for i in range(n)]),
}


def einsum_case(kind, network):
    def case(service, n):
        service.cache.ClearCache(cache_pb.ClearCacheRequest())
        terms = network(n)
        sizes = [[2 if len(term) < 9 or i % 100 == 0 else 1 for i in term] for term in terms]
        labels = {"inputs": [{"labels": term} for term in terms], "output": {}}
        if kind == "contract":
            operands = [{"tensor": inline(np.full(np.prod(s, dtype=int), 0.5, "f"))} for s in sizes]
            for operand, size in zip(operands, sizes, strict=True):
                operand["tensor"].shape[:] = size
            return service.einsum.Contract, einsum_pb.ContractRequest(
                labels=labels, operands=operands
            )
        fields = {"labels": labels, "shapes": shapes(*sizes)}
        if kind == "benchmark":
            return service.einsum.Benchmark, einsum_pb.BenchmarkRequest(min_seconds=0, **fields)
        form = f"PLAN_FORMAT_{kind.upper()}"
        return service.einsum.Plan, einsum_pb.PlanRequest(format=form, **fields)

    return case


for title, (size, network) in NETWORKS.items():
    CASES[f"contract: {title}"] = size, einsum_case("contract", network)
for kind in ("text", "dot", "stablehlo", "benchmark"):
    CASES[f"{kind}: chain"] = 5000, einsum_case(kind, chain)
CASES["benchmark: product"] = (
    500,
    lambda service, n: (
        service.einsum.Benchmark,
        einsum_pb.BenchmarkRequest(
            expr="ij,jk", shapes=shapes([n, 2000], [2000, 2000]), min_seconds=0
        ),
    ),
)


def names(stem, n):
    return [f"{stem}{i}" for i in range(n)]


def line(op, n, **attributes):
    return [node(op, f"t{i}", f"t{i + 1}", **attributes) for i in range(n)]


def chain_model(op):
    return lambda n: make_model(line(op, n), {"t0": X}, f"t{n}")


def fan(n):
    nodes = [node("Neg", "t0", name) for name in names("u", n)]
    return make_model([*nodes, node("Concat", names("u", n), "y", axis=0)], {"t0": X}, "y")


def many_inputs(n):
    return make_model([node("Sum", names("u", n), "y")], dict.fromkeys(names("u", n), X), "y")


def many_outputs(n):
    return make_model([node("Neg", "t0", u) for u in names("u", n)], {"t0": X}, names("u", n))


def many_weights(n):
    nodes = [node("Add", f"t{i} w{i}", f"t{i + 1}") for i in range(n)]
    return make_model(nodes, {"t0": X}, f"t{n}", dict.fromkeys(names("w", n), X))


def many_functions(n):
    opsets = [helper.make_opsetid("", 18)]
    body = [node("Neg", "a", "b")]
    functions = [helper.make_function("f", f, ["a"], ["b"], body, opsets) for f in names("F", n)]
    nodes = [node(f"F{i}", f"t{i}", f"t{i + 1}", domain="f") for i in range(n)]
    return make_model(nodes, {"t0": X}, f"t{n}", domains=["f"], functions=functions)


def many_attributes(n):
    keys = names("a", 10 * n)
    opsets = [helper.make_opsetid("", 18)]
    function = helper.make_function("f", "F", ["a"], ["b"], [node("Neg", "a", "b")], opsets, keys)
    call = node("F", "t0", "y", domain="f", **dict.fromkeys(keys, 1))
    return make_model([call], {"t0": X}, "y", domains=["f"], functions=[function])


def many_branches(n):
    def branch(i):
        return make_graph([node("Neg", f"t{i}", "b")], "", "b")

    nodes = [node("ReduceMax", "t0", "m", keepdims=0), node("Cast", "m", "c", to=9)]
    for i in range(n):
        nodes.append(node("If", "c", f"t{i + 1}", then_branch=branch(i), else_branch=branch(i)))
    return make_model(nodes, {"t0": X}, f"t{n}", dict.fromkeys(names("w", n), X))


def many_einsums(n):
    nodes = [node("Einsum", f"t{i} t0 t0", f"t{i + 1}", equation="i,i,j->j") for i in range(n)]
    return make_model(nodes, {"t0": X}, f"t{n}")


def selection(op):
    def model(n):
        nodes = [node("Range", "zero n one", "r"), node("Mod", "r m", "s"), node(op, "s", "u")]
        nodes += [node("Size", "u", "y")]
        weights = {"zero": 0, "n": 100 * n, "one": 1, "m": 100_003}
        return make_model(nodes, {"t0": X}, "y", weights)

    return model


MODELS = {
    "chain": chain_model("Neg"),
    "views": chain_model("Flatten"),
    "fan": fan,
    "inputs": many_inputs,
    "outputs": many_outputs,
    "weights": many_weights,
    "functions": many_functions,
    "attributes": many_attributes,
    "branches": lambda n: many_branches(n // 4),
    "einsums": lambda n: many_einsums(n // 4),
}


def pieces(model):
    data = model.SerializeToString()
    parts = [{"data": data[at : at + CHUNK]} for at in range(0, len(data), CHUNK)]
    return [{"file": {"bytes": len(data)}}, *parts]


def model_case(kind, make):
    def case(service, n):
        model = make(n)
        inputs = [each.name for each in model.graph.input]
        if kind == "load":
            return service.models.Load, iter([model_pb.LoadRequest(**p) for p in pieces(model)])
        if kind == "optimize":
            parts = [{"options": {}}, *({"piece": piece} for piece in pieces(model))]
            return service.models.Optimize, iter([model_pb.OptimizeRequest(**p) for p in parts])
        if kind == "analyse":
            given = [{"name": name, "lo": 0, "hi": 1} for name in inputs]
            parts = [
                {"options": {"inputs": given, "search_seconds": 0}},
                *({"piece": p} for p in pieces(model)),
            ]
            return service.ranges.Analyse, iter([ranges_pb.AnalyseRequest(**p) for p in parts])
        return service.models.Run, model_pb.RunRequest(
            handle=service.load(model).handle,
            inputs=[{"name": name, "tensor": inline(X)} for name in inputs],
            mode=f"CALL_MODE_{kind.upper()}",
        )

    return case


for kind in ("load", "compute", "compile", "optimize", "analyse"):
    for title, make in MODELS.items():
        CASES[f"{kind}: {title}"] = 2000, model_case(kind, make)
for op in ("Unique", "NonZero"):
    CASES[f"compile: {op}"] = 1000, model_case("compile", selection(op))


def abstract_chain(service, n):
    given = {"name": "t0", "lo": [0], "hi": [1]}
    nodes = [{"op_type": "Neg", "inputs": [f"t{i}"], "outputs": [f"t{i + 1}"]} for i in range(n)]
    return service.ranges.Abstract, ranges_pb.AbstractRequest(inputs=[given], nodes=nodes)


def abstract_blocks(service, n):
    """At 4n, a tensor of 2^20 blocks is moved about and reduced."""

    def vector(name, shape):
        ends = np.random.default_rng(0).random(max(shape))
        splits = [{"starts": range(size)} for size in shape]
        return {"name": name, "shape": shape, "splits": splits, "lo": ends, "hi": ends + 1}

    def step(op, inputs, output, **attributes):
        return {"op_type": op, "inputs": inputs, "outputs": [output], "attributes": attributes}

    nodes = [
        step("Add", "ab", "c"),
        step("Transpose", "c", "d"),
        step("Concat", "dd", "e", axis={"int_value": 0}),
        step("Flatten", "e", "f", start_dim={"int_value": 0}),
        step("ReduceSum", "f", "g"),
    ]
    inputs = [vector("a", [n, 1]), vector("b", [1, 1024])]
    request = ranges_pb.AbstractRequest(inputs=inputs, nodes=nodes, max_blocks=1024 * n)
    return service.ranges.Abstract, request


CASES["abstract: chain"] = 2000, abstract_chain
CASES["abstract: blocks"] = 256, abstract_blocks


def spec(n):
    common = {"description": "turns", "arg_num": 1, "properties": ["EXPR"], "einsum": "ij->ji"}
    operators = [{"name": name, **common} for name in names("op", n)]
    return {"name": "D", "id": 1, "description": f"try {next(serial)}", "operators": operators}


def concat(service, n, request, argument):
    op = {"domain": {"name": "ai.onnx"}, "name": "Concat", "attributes": {"axis": {"int_value": 0}}}
    return request(op=op, arguments=[argument] * n)


def handles(service, n):
    request = einsum_pb.ContractRequest(
        expr="i", operands=[{"tensor": inline(X)}], result_form="RESULT_FORM_HANDLE"
    )
    held = [service.einsum.Contract(request).result.handle for _ in range(n)]
    return service.tensors.Release, tensor_pb.ReleaseRequest(handles=held)


# Each with as many copies as stay within the limit on a kernel's size at 4n.
STATEMENTS = {
    "arithmetic": (100, "y[{i} % 99] = x[{i} % 97] * y[{i} % 89] + {i}"),
    "checks": (100, "y[int(x[{i} % 97]) + {i} % 5] += 1"),
    "branches": (100, "if y[{i} % 97] > {i}:\n    y[{i} % 89] += x[{i} % 83]"),
    "functions": (100, "y[{i} % 99] = exp(y[{i} % 97]) + sin(x[{i} % 89] + {i})"),
    "loops": (25, "for j in range(len(x)):\n    y[j] = y[j] * {i} + x[j]"),
    "loops of functions": (16, "for j in range(len(x)):\n    y[j] = exp(y[j]) + sin(x[j] + {i})"),
}


def long_spec(statement, n):
    first = next(serial) * n  # So that no kernel is found in the cache.
    with tempfile.TemporaryDirectory() as folder:
        text = spec_with_body(Path(folder), [statement.format(i=first + i) for i in range(n)])
    return json_format.Parse(text, domain_pb.RegisterDomainRequest().spec)


def body_case(kind, statement):
    def case(service, n):
        request = domain_pb.RegisterDomainRequest(spec=long_spec(statement, n))
        if kind == "register":
            return service.domains.RegisterDomain, request
        if kind == "generate":
            return service.domains.Generate, domain_pb.GenerateRequest(spec=request.spec)
        service.domains.RegisterDomain(request)
        return service.domains.Call, domain_pb.CallRequest(
            op={"domain": {"name": "K"}, "name": "F"},
            arguments=[{"tensor": inline(np.ones(10_001, np.float32))}],
            mode=f"CALL_MODE_{kind.upper()}",
        )

    return case


for title, (size, statement) in STATEMENTS.items():
    CASES[f"kernel: {title}"] = size, body_case("compile", statement)
for kind in ("register", "generate", "compute"):
    CASES[f"{kind}: body"] = 1000, body_case(kind, STATEMENTS["arithmetic"][1])
CASES["register: operators"] = (
    256,
    lambda service, n: (
        service.domains.RegisterDomain,
        domain_pb.RegisterDomainRequest(spec=spec(n)),
    ),
)
CASES["generate: operators"] = (
    256,
    lambda service, n: (service.domains.Generate, domain_pb.GenerateRequest(spec=spec(n))),
)
CASES["infer: operands"] = (
    5000,
    lambda service, n: (
        service.domains.Infer,
        concat(service, n, domain_pb.InferRequest, {"value": inline(X)}),
    ),
)
CASES["release: handles"] = 500, handles


class Meter:
    def __init__(self, pid):
        self._clock = (~pid << 3) | 2  # Linux's clock of another process's CPU time.

    def now(self):
        return time.clock_gettime(self._clock)

    def settle(self):
        """The time at which the daemon has stopped working."""
        while True:
            before = self.now()
            time.sleep(0.15)
            if self.now() - before < 0.002:
                return self.now()

    def run(self, call, request, most):
        """Cancels after `most` seconds. Returns the seconds before and after, and the status."""
        start = self.now()
        running = call.future(request) if hasattr(call, "future") else call(request)
        if not hasattr(call, "future"):
            threading.Thread(target=drain, args=[running]).start()
        while not running.done() and self.now() - start < most:
            time.sleep(0.005)
        running.cancel()
        end = self.now()
        status = running.code().name
        if status not in ("OK", "CANCELLED"):
            status += ": " + running.details()[:150]
        return end - start, self.settle() - end, status


def drain(stream):
    with contextlib.suppress(grpc.RpcError):
        for _ in stream:
            pass


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--daemon", default=ROOT / "build/bin/einloomd")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each n")
    parser.add_argument("--most-seconds", type=float, default=5, help="for one call")
    parser.add_argument("--no-cancel", action="store_true")
    options = parser.parse_args()
    print(f"{'case':24}{'n':>8}{'at n':>8}{'at 4n':>8}{'ratio':>7}{'MiB':>6}  after a cancel")
    for name, (size, case) in CASES.items():
        if re.search(options.pattern, name):
            measure(name, int(size * options.scale), case, options)


def measure(name, n, case, options):
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix:{folder}/socket"
        command = [options.daemon, "--listen", address, "--store", f"{folder}/store.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as daemon:
            try:
                daemon.stdout.readline()
                service, meter = Runner(address), Meter(daemon.pid)
                service.run(chain_model("Neg")(1), {"t0": X})  # It reads ONNX's descriptions.
                small, *_ = meter.run(*case(service, n), options.most_seconds)
                large, late, status = meter.run(*case(service, 4 * n), options.most_seconds)
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
                for part in [] if options.no_cancel else [0.1, 0.4, 0.7]:
                    late = max(late, meter.run(*case(service, 4 * n), part * large)[1])
            finally:
                daemon.kill()
    figures = f"{n:8}{small:8.2f}{large:8.2f}{large / small:7.1f}{int(peak[1]) >> 10:6}{late:7.2f}"
    print(f"{name:24}{figures}  {status}", flush=True)


if __name__ == "__main__":
    main()
