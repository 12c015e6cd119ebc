"""The clients of the load test. Each job checks its answers, releases its handles, and lets any
status escape that it doesn't expect. Operands are small integers, so most results are exact."""

import contextlib
import threading
import time

import grpc
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from domain_support import spec_of
from onnx_support import MODES, Runner, endless_loop, make_model, node
from service_api import (
    cache_pb,
    domain_pb,
    einsum_pb,
    failure,
    inline,
    model_pb,
    ranges_pb,
    server_pb,
    shapes,
    tensor_pb,
)

EXPRESSIONS = [
    "ij,jk->ik",
    "bij,bjk->bik",
    "ij,jk,kl->il",
    "ii,ij->j",
    "abc,cb->a",
    "ij,kj,lj->ikl",
]
DTYPES = ["float32", "float64", "int32", "int64", "complex64"]
WEIGHT = (np.arange(64 * 32).reshape(64, 32) % 7 - 3).astype("float32")
ROWS = {"x": ("float32", ["n", 64])}
LAYER = make_model(
    [node("MatMul", "x w", "h"), node("Relu", "h", "r"), node("Tanh", "r", "y")],
    ROWS,
    "y",
    {"w": WEIGHT},
)
CHAIN = make_model(
    [node("Einsum", "x w w", "y", equation="ni,ij,kj->nk")], ROWS, "y", {"w": WEIGHT}
).SerializeToString()
LOG = make_model([node("Log", "x", "y")], {"x": ("float32", [4])}, "y").SerializeToString()
ENDLESS = endless_loop()


def pieces(data):
    return [{"file": {"bytes": len(data)}}, {"data": data}]


class Client(Runner):
    def __init__(self, address, number):
        # Otherwise all the clients would share one connection.
        super().__init__(address, ("grpc.use_local_subchannel_pool", 1))
        self.number = number
        self.random = np.random.default_rng(number)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def array(self, *shape, dtype="float32"):
        return self.random.integers(-3, 4, shape, "int8").astype(dtype)

    @contextlib.contextmanager
    def held(self, tensor):
        yield tensor
        if tensor.handle:
            assert self.release(tensor) == 1

    @contextlib.contextmanager
    def loaded(self, model):
        loaded = self.load(model)
        yield loaded
        assert self.unload(loaded) == 1

    def give_up(self, method, request):
        """Cancels a call or gives it a short deadline. Returns its answer if that came first."""
        seconds = self.random.uniform(0, 0.05)
        if self.random.random() < 0.5:
            call = method.future(request)
            time.sleep(seconds)
            return None if call.cancel() else call.result()
        try:
            return method(request, timeout=seconds)
        except grpc.RpcError as error:
            # The daemon's timer may reset the stream before the client's own fires.
            if error.code().name not in {"DEADLINE_EXCEEDED", "CANCELLED"}:
                raise
            return None

    def check_contraction(self, expr, size_of, dtype):
        terms = expr.split("->")[0].split(",")
        arrays = [self.array(*map(size_of, term), dtype=dtype) for term in terms]
        assert_array_equal(self.fetch(self.contract(expr, *arrays)), np.einsum(expr, *arrays))

    def cached_contraction(self):
        self.check_contraction(self.pick(EXPRESSIONS), lambda _: 8, "float32")

    def new_contraction(self):
        sizes = dict(zip("abcijkl", self.random.integers(1, 24, 7), strict=True))
        self.check_contraction(self.pick(EXPRESSIONS), sizes.get, self.pick(DTYPES))

    def large_contraction(self):
        a, b = self.array(560, 520), self.array(520, 500)
        with self.held(self.upload(a)) as left, self.held(self.contract("ij,jk", left, b)) as out:
            assert_array_equal(self.fetch(out), a @ b)

    def hungry_request(self):
        """Its path has an intermediate of 24 MB, so that a few of them fill the budget."""
        a, b = self.array(1500, 8), self.array(8, 4000)
        c = self.array(4000, 2)
        request = einsum_pb.ContractRequest(
            expr="ij,jk,kl->il",
            operands=[{"tensor": inline(it)} for it in (a, b, c)],
            options={"path": {"steps": [{"positions": [0, 1]}] * 2}},
        )
        return request, a @ (b @ c)

    def hungry_contraction(self):
        request, expected = self.hungry_request()
        assert_array_equal(self.fetch(self.einsum.Contract(request).result), expected)

    def impatient_contraction(self):
        request, expected = self.hungry_request()
        if response := self.give_up(self.einsum.Contract, request):
            assert_array_equal(self.fetch(response.result), expected)

    def plan_of_a_product(self):
        m, k, n = map(int, self.random.integers(2, 200, 3))
        plan = self.plan("ij,jk->ik", (m, k), (k, n))
        assert (plan.shape, plan.multiply_adds) == ([m, n], m * k * n)

    def endless_benchmark(self):
        sizes = shapes((200, 200), (200, 200))
        request = einsum_pb.BenchmarkRequest(expr="ij,jk", shapes=sizes, min_seconds=3600)
        assert self.give_up(self.einsum.Benchmark, request) is None

    def round_trip(self):
        array = self.array(self.random.integers(1, 2_000_000), dtype="int8")
        with self.held(self.upload(array, chunk=300_000)) as stored:
            assert np.array_equal(self.fetch(stored), array)
        assert failure(self.fetch, stored)[0] == "NOT_FOUND"

    def abandoned_stream(self):
        header = {"dtype": "DTYPE_UINT8", "shape": [1_000_000]}
        method, first = self.pick(
            [
                (self.tensors.Upload, tensor_pb.UploadRequest(header=header, data=bytes(9999))),
                (self.models.Load, model_pb.LoadRequest(file={"bytes": 1_000_000})),
            ]
        )
        over = threading.Event()

        def messages():
            yield first
            over.wait()

        try:
            assert self.give_up(method, messages()) is None
        finally:
            over.set()

    def abandoned_download(self):
        with self.held(self.upload(self.array(2_200_000, dtype="int8"))) as stored:
            parts = self.tensors.Download(tensor_pb.DownloadRequest(handle=stored.handle))
            assert next(parts).header.shape == [2_200_000]
            parts.cancel()

    def operator(self):
        x, weight = self.array(self.random.integers(1, 5), 16), self.array(16)
        request = domain_pb.CallRequest(
            op={
                "domain": {"name": "NN"},
                "name": "RMS_NORM",
                "attributes": {"epsilon": {"float_value": 0.5}},
            },
            arguments=[{"tensor": inline(x)}, {"tensor": inline(weight)}],
            mode=f"CALL_MODE_{self.pick(MODES).upper()}",
        )
        expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.5) * weight
        assert_allclose(self.fetch(self.domains.Call(request).results[0]), expected, rtol=1e-5)

    def own_domain(self):
        name, x = f"D{self.number}", self.array(3, 5)
        spec = spec_of(name, 10 + self.number)
        self.domains.RegisterDomain(domain_pb.RegisterDomainRequest(spec=spec))
        use = {"domain": {"name": name}, "name": "A"}
        called = self.domains.Call(domain_pb.CallRequest(op=use, arguments=[{"tensor": inline(x)}]))
        assert_array_equal(self.fetch(called.results[0]), x.T)
        assert self.domains.RemoveDomain(domain_pb.RemoveDomainRequest(name=name)).removed == 1

    def model(self):
        with self.loaded(LAYER) as loaded:
            for mode in MODES:
                x = self.array(self.random.integers(1, 9), 64) / 64
                expected = np.tanh(np.maximum(x @ WEIGHT, 0))
                assert_allclose(self.outputs(loaded, {"x": x}, mode)["y"], expected, atol=1e-5)

    def endless_model(self):
        with self.loaded(ENDLESS) as loaded:
            request = model_pb.RunRequest(
                handle=loaded.handle,
                inputs=[{"name": "x", "tensor": inline(self.array(4))}],
                mode=f"CALL_MODE_{self.pick(MODES).upper()}",
            )
            assert self.give_up(self.models.Run, request) is None

    def rewritten_model(self):
        first, second = pieces(CHAIN)
        messages = [{"options": {"dims": {"n": 3}}, "piece": first}, {"piece": second}]
        parts = list(self.models.Optimize(model_pb.OptimizeRequest(**it) for it in messages))
        assert not parts[0].node.skipped
        x = self.array(3, 64)
        outputs = self.run(b"".join(part.piece.data for part in parts), {"x": x}, "compute")
        assert_array_equal(outputs["y"], x @ WEIGHT @ WEIGHT.T)

    def abstract_query(self):
        lo, hi = -int(self.random.integers(1, 99)), int(self.random.integers(1, 99))
        request = ranges_pb.AbstractRequest(
            inputs=[
                {"name": "x", "shape": [6], "splits": [{"starts": [0]}], "lo": [lo], "hi": [hi]}
            ],
            nodes=[{"op_type": "Relu", "inputs": ["x"], "outputs": ["y"]}],
        )
        [y] = self.ranges.Abstract(request).outputs
        assert (y.lo, y.hi) == ([0], [hi])

    def analysis(self):
        lo, verdict = self.pick([(1, "VERDICT_SAFE"), (-1, "VERDICT_DEFECT")])
        options = {"inputs": [{"name": "x", "lo": lo, "hi": 2}], "search_seconds": 60}
        first, second = pieces(LOG)
        messages = [{"options": options, "piece": first}, {"piece": second}]
        [response] = self.ranges.Analyse(ranges_pb.AnalyseRequest(**it) for it in messages)
        assert ranges_pb.RangesReport.Verdict.Name(response.result.report.verdict) == verdict

    def cache_listing(self):
        assert all(entry.kind and entry.key for entry in self.list_cache())

    def clear_cache(self):
        self.cache.ClearCache(cache_pb.ClearCacheRequest())

    def status(self):
        status = self.server.Status(server_pb.StatusRequest())
        assert 0 <= status.memory_used_bytes <= status.memory_budget_bytes

    def bad_request(self):
        x = self.array(3)
        huge = einsum_pb.BenchmarkRequest(expr="ij,jk", shapes=shapes(*[(10**6, 10**6)] * 2))
        unknown = domain_pb.CallRequest(op={"domain": {"name": "absent"}, "name": "A"})
        code, *call = self.pick(
            [
                ("INVALID_ARGUMENT", self.contract, "i,i->?", x, x),
                ("INVALID_ARGUMENT", self.contract, "i,i", x, self.array(4)),
                ("INVALID_ARGUMENT", self.contract, "i", {"shape": [9], "values": [1]}),
                ("INVALID_ARGUMENT", self.load, CHAIN[: len(CHAIN) // 2]),
                ("NOT_FOUND", self.contract, "i", {"handle": "0" * 32}),
                ("NOT_FOUND", self.domains.Call, unknown),
                ("RESOURCE_EXHAUSTED", self.einsum.Benchmark, huge),
                ("INTERNAL", self.channel.unary_unary("/einloom.v1.EinsumService/Plan"), b"\xff"),
            ]
        )
        found = failure(*call)
        assert found[0] == code, found


# How often each is drawn.
WEIGHTS = {
    Client.cached_contraction: 30,
    Client.new_contraction: 12,
    Client.large_contraction: 2,
    Client.hungry_contraction: 3,
    Client.impatient_contraction: 3,
    Client.plan_of_a_product: 3,
    Client.endless_benchmark: 1,
    Client.round_trip: 3,
    Client.abandoned_stream: 3,
    Client.abandoned_download: 1,
    Client.operator: 8,
    Client.own_domain: 1,
    Client.model: 5,
    Client.endless_model: 1,
    Client.rewritten_model: 1,
    Client.abstract_query: 5,
    Client.analysis: 2,
    Client.cache_listing: 0.1,
    Client.status: 1,
    Client.bad_request: 10,
}
