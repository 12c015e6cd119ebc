"""A model is compiled once for all sizes, and is right at each."""

import numpy as np
import pytest
from google.protobuf import json_format

import random_models
import random_open_models
from domain_calls import call_request
from domain_support import spec_with_body
from onnx_support import Runner, make_graph, make_model, node, reference
from service_api import domain_pb, server_pb

GRAPHS, SHARDS = 96, 4
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, "f4")


@pytest.fixture
def checked(start_daemon, monkeypatch):
    """Runs models with every access of their kernels checked."""
    monkeypatch.setenv("EINLOOM_TEST_CHECK_ACCESSES", "1")
    return Runner(start_daemon().address)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs_agree_with_onnx_runtime_at_several_sizes(request, shard):
    runner = request.getfixturevalue("checked" if shard % 2 else "runner")
    for seed in range(shard * GRAPHS // SHARDS, (shard + 1) * GRAPHS // SHARDS):
        model, feeds = random_open_models.draw(seed)
        loaded = runner.load(model)
        for run, feed in enumerate(feeds):
            fault = random_models.fault_of(model, feed, runner.outputs(loaded, feed))
            assert fault is None, f"seed {seed}, run {run}"
        runner.unload(loaded)


def kernels_made(runner, loaded, feed):
    response = runner.respond(loaded, feed)
    return response.kernels_compiled + response.kernels_loaded


def serves_all(runner, model, feeds, tolerance=1e-4):
    """Each feed is right, and the first one's program is the only one."""
    loaded = runner.load(model)
    program = runner.respond(loaded, feeds[0], dump="DUMP_STAGE_PROGRAM").dump
    conditions = [line for line in program.splitlines() if line.startswith("if ")]
    assert not [it for it in conditions if any(side.isdigit() for side in sides_of_equality(it))]
    for feed in feeds:
        assert kernels_made(runner, loaded, feed) == 0
        got = runner.outputs(loaded, feed)
        for name, wanted in reference(model, feed).items():
            np.testing.assert_allclose(
                got[name], wanted, atol=tolerance, rtol=tolerance, strict=True
            )


def sides_of_equality(condition):
    return condition[3:].split(", for ")[0].split(" == ") if " == " in condition else []


def attention():
    nodes = [
        node("MatMul", "x w", "projected"),
        node("Concat", "past projected", "keys", axis=1),
        node("Transpose", "keys", "turned", perm=[0, 2, 1]),
        node("MatMul", "x turned", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares keys", "y"),
    ]
    inputs = {"x": ("f4", ["batch", "new", 16]), "past": ("f4", ["batch", "past", 16])}
    return make_model(nodes, inputs, "y keys", {"w": floats(16, 16) / 4})


def cache(batch, new, past):
    return {"x": floats(batch, new, 16), "past": floats(batch, past, 16)}


@pytest.mark.parametrize(("batch", "new"), [(1, 1), (2, 5)])
def test_a_cache_grows_without_compiling(runner, batch, new):
    serves_all(runner, attention(), [cache(batch, new, past) for past in (3, 2, 8, 33, 700)])


def test_empty_caches_and_sizes_of_one_are_right(checked):
    model = attention()
    loaded = checked.load(model)
    for sizes in [(2, 3, 4), (2, 3, 0), (1, 1, 0), (1, 1, 1), (0, 3, 2), (3, 0, 2), (2, 2, 2)]:
        feed = cache(*sizes)
        got = checked.outputs(loaded, feed)
        for name, wanted in checked.outputs(loaded, feed, "compute").items():
            np.testing.assert_allclose(got[name], wanted, atol=1e-5, strict=True)
        assert got["keys"].shape == (sizes[0], sizes[1] + sizes[2], 16)


@pytest.mark.parametrize("op", ["Div", "Mod", "Pow"])
def test_lanes_past_the_end_of_a_row_fail_no_check(runner, op):
    """They read as 0, which would be a divisor of 0 or a negative power."""
    nodes = [node(op, "x less" if op == "Pow" else "less x", "y"), node("ReduceSum", "y", "sum")]
    nodes.insert(0, node("Sub", "x one", "less"))
    model = make_model(nodes, {"x": ("i8", ["n"])}, "y sum", {"one": np.int64(1)})
    serves_all(runner, model, [{"x": RNG.integers(1, 6, n)} for n in (3, 8, 17, 2)])


def test_the_bits_do_not_depend_on_earlier_requests(runner):
    model, feed = attention(), cache(3, 9, 600)
    fresh, used = runner.load(model), runner.load(model)
    for sizes in [(2, 2, 2), (1, 1, 5), (7, 40, 3)]:
        runner.outputs(used, cache(*sizes))
    assert runner.outputs(used, feed)["y"].tobytes() == runner.outputs(fresh, feed)["y"].tobytes()


def test_a_size_that_breaks_a_rule_names_the_node_and_leaves_the_model_usable(runner):
    loaded = runner.load(attention())
    runner.outputs(loaded, cache(2, 3, 4))
    with pytest.raises(Exception, match=r"Concat node that writes 'keys'.*are 5 and 2"):
        runner.outputs(loaded, cache(2, 3, 4) | {"past": floats(5, 4, 16)})
    assert runner.outputs(loaded, cache(4, 2, 9))["y"].shape == (4, 2, 16)


def test_a_slice_that_stops_short_of_a_table_is_noticed_when_it_no_longer_does(runner):
    nodes = [node("Shape", "x", "n"), node("Slice", "table zero n", "y")]
    table = floats(10)
    loaded = runner.load(
        make_model(nodes, {"x": ("f4", ["n"])}, "y", {"table": table, "zero": [0]})
    )
    for size in (4, 10, 11, 3, 50, 0):
        np.testing.assert_array_equal(
            runner.outputs(loaded, {"x": floats(size)})["y"], table[:size]
        )


def test_a_length_that_arises_inside_the_graph_is_open(runner):
    nodes = [
        node("ReduceSum", "durations", "total", keepdims=0),
        node("Range", "zero total one", "places"),
        node("Cast", "places", "times", to=1),
        node("Sin", "times", "wave"),
        node("Greater", "wave level", "loud"),
        node("NonZero", "loud", "where"),
        node("Gather", "wave where", "picked"),
        node("Exp", "picked", "y"),
    ]
    weights = {"zero": 0, "one": 1, "level": np.float32(0.1)}
    model = make_model(nodes, {"durations": ("i8", ["n"])}, "y", weights)
    serves_all(runner, model, [{"durations": RNG.integers(3, 9, n)} for n in (4, 2, 19, 60)])


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_recurrent_operator_is_a_loop(runner, op, gates, direction):
    ways = 1 if direction == "forward" else 2
    weights = {"w": floats(ways, gates * 8, 5) / 3, "r": floats(ways, gates * 8, 8) / 4}
    weights["b"] = floats(ways, 2 * gates * 8)
    outputs = "y h c" if op == "LSTM" else "y h"
    recurrent = node(op, "x w r b lengths", outputs, hidden_size=8, direction=direction)
    inputs = {"x": ("f4", ["time", "batch", 5]), "lengths": ("i4", ["batch"])}
    feeds = [
        {"x": floats(time, batch, 5), "lengths": RNG.integers(1, time + 1, batch, "i4")}
        for time, batch in [(3, 2), (2, 7), (4, 3), (300, 4)]
    ]
    serves_all(runner, make_model([recurrent], inputs, outputs, weights), feeds)


def test_a_loops_variable_may_grow(runner):
    body = make_graph(
        [node("Concat", "state x", "longer", axis=0), node("Tanh", "longer", "next")],
        {"turn": ("i8", []), "going": ("bool", []), "state": ("f4", None)},
        {"going": ("bool", []), "next": ("f4", None)},
    )
    loop = node("Loop", ["rounds", "", "x"], "y", body=body)
    model = make_model([loop], {"x": ("f4", [2, 9]), "rounds": ("i8", [])}, "y")
    loaded, x = runner.load(model), floats(2, 9)
    runner.outputs(loaded, {"x": x, "rounds": np.array(3)})
    feed = {"x": x, "rounds": np.array(40)}
    assert kernels_made(runner, loaded, feed) == 0
    np.testing.assert_allclose(
        runner.outputs(loaded, feed)["y"], reference(model, feed)["y"], atol=1e-5
    )


def bytes_of(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.choice([limits.min, limits.max, 0, 3, 100], shape).astype(dtype)


@pytest.mark.parametrize("types", [("u1", "i1"), ("i1", "i1"), ("u1", "u1")])
@pytest.mark.parametrize("depth", [2, 7, 1032])
@pytest.mark.parametrize("kind", ["any", "small", "nearly small", "given"])
def test_products_of_bytes_are_exact(checked, types, depth, kind):
    weights = {"b": bytes_of(types[1], depth, 37), "zero_b": bytes_of(types[1], 37)}
    constant = kind != "given"
    if "small" in kind:
        most, zero = (
            64 if kind == "small" else 65,
            RNG.integers(-9, 9, 37) + 128 * (types[1] == "u1"),
        )
        weights = {"b": zero + RNG.choice([-most, most, 5], (depth, 37)), "zero_b": zero}
        weights = {name: it.astype(types[1]) for name, it in weights.items()}
    inputs = {"a": (types[0], ["rows", depth]), "zero_a": (types[0], [])}
    product = node("MatMulInteger", "a b zero_a zero_b", "y")
    model = make_model([product], inputs | ({} if constant else weights), "y", constant and weights)
    loaded = checked.load(model)
    for rows in (5, 1, 20):
        feed = {"a": bytes_of(types[0], rows, depth), "zero_a": bytes_of(types[0])}
        wanted = (feed["a"].astype("i4") - feed["zero_a"]) @ (
            weights["b"].astype("i4") - weights["zero_b"]
        )
        got = checked.outputs(loaded, feed if constant else feed | weights)["y"]
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("op", ["Conv", "MatMul", "Gemm"])
@pytest.mark.parametrize("shift", [0, 1])
def test_dequantised_operands_are_multiplied_as_integers(checked, op, shift):
    shape, axis = {"Conv": ([12, 8, 3, 3], 0), "MatMul": ([8, 12], 1), "Gemm": ([12, 8], 0)}[op]
    how = {"Conv": {"pads": [1] * 4}, "MatMul": {}, "Gemm": {"transB": 1}}[op]
    weights = {
        "w": bytes_of("i1", *shape) >> shift,
        "scales": RNG.uniform(0.001, 0.01, 12).astype("f4"),
    }
    weights |= {"step": np.float32(0.02), "zero": np.uint8(120)}
    nodes = [
        node("QuantizeLinear", "x step zero", "q"),
        node("DequantizeLinear", "q step zero", "a"),
        node("DequantizeLinear", "w scales", "b", axis=axis),
        node(op, "a b", "y", **how),
    ]
    rest = ["h", "w"] if op == "Conv" else []
    model = make_model(nodes, {"x": ("f4", ["n", 8, *rest])}, "y", weights)
    feeds = [{"x": floats(n, 8, *[n + 3] * len(rest))} for n in (2, 9)]
    serves_all(checked, model, feeds)
    dump = checked.respond(checked.load(model), feeds[0], dump="DUMP_STAGE_PRIMITIVES").dump
    assert [it for it in dump.splitlines() if "= contract" in it and ": int32" in it]


AVERAGE = [
    "n = x.shape[0]",
    "for j in range(x.shape[1]):",
    "    total = 0.0",
    "    for i in range(n):",
    "        total += x[i, j]",
    "    for i in range(n):",
    "        y[i, j] = x[i, j] - total / n",
]


@pytest.mark.parametrize("how", ["call", "model"])
def test_a_body_serves_a_growing_cache(start_daemon, tmp_path, how):
    runner = Runner(start_daemon().address)
    request = domain_pb.RegisterDomainRequest()
    json_format.Parse(spec_with_body(tmp_path, AVERAGE), request.spec)
    runner.domains.RegisterDomain(request)
    model = make_model([node("F", "x", "y", domain="K")], {"x": ("f4", ["n", 5])}, "y")
    model.opset_import.add(domain="K", version=1)
    loaded, compiled = runner.load(model), []
    for length in range(2, 40, 3):
        x = floats(length, 5)
        if how == "call":
            y = runner.fetch(runner.domains.Call(call_request("K.F", x)).results[0])
        else:
            y = runner.outputs(loaded, {"x": x})["y"]
        np.testing.assert_allclose(y, x - x.mean(0), atol=1e-6)
        compiled.append(runner.server.Status(server_pb.StatusRequest()).kernels_compiled)
    assert 0 < compiled[1] == compiled[-1]
