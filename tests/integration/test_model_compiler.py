"""Fusion, layouts and tiles, on random graphs and on those that models really have."""

from pathlib import Path

import numpy as np
import pytest

import random_models
from onnx_support import MODES, Runner, make_model, node, reference

GRAPHS, SHARDS = 320, 8


@pytest.fixture
def checked(start_daemon, monkeypatch):
    """Runs models with every access of their kernels checked."""
    monkeypatch.setenv("EINLOOM_TEST_CHECK_ACCESSES", "1")
    return Runner(start_daemon().address)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs_agree_with_onnx_runtime(request, shard):
    runner = request.getfixturevalue("checked" if shard % 2 else "runner")
    for seed in range(shard * GRAPHS // SHARDS, (shard + 1) * GRAPHS // SHARDS):
        model, feed = random_models.draw(seed)
        for mode in MODES if shard < 2 else ["compile"]:
            fault = random_models.fault_of(model, feed, runner.run(model, feed, mode))
            assert fault is None, f"seed {seed}, in {mode} mode"


def test_a_wrong_output_of_a_random_graph_is_noticed(runner):
    model, feed = random_models.draw(0)
    got = {name: it + np.float32(0.01) for name, it in runner.run(model, feed).items()}
    assert "is off by" in random_models.fault_of(model, feed, got)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def repeated(way, times):
    """Nodes and weights that make `e` of `x`, whose first axis has size 1."""
    numbers = [0] * times if way == "Gather" else [times, 1, 1]
    return [node(way, "x n", "e")], {"n": numbers}


@pytest.mark.parametrize("way", ["Expand", "Tile", "Gather"])
@pytest.mark.parametrize(("beams", "queries", "keys"), [(4, 3, 32), (8, 4, 128), (5, 2, 17)])
def test_beams_may_share_their_keys(checked, way, beams, queries, keys):
    nodes, weights = repeated(way, beams)
    nodes += [node("Transpose", "e", "t", perm=[0, 2, 1]), node("MatMul", "q t", "y")]
    feed = {"q": floats(beams, queries, 64), "x": floats(1, keys, 64)}
    got = checked.run(make_model(nodes, feed, "y", weights), feed)["y"]
    np.testing.assert_allclose(got, feed["q"] @ feed["x"][0].T, atol=1e-4)


@pytest.mark.parametrize("sizes", [(3, 16, 16, 5), (8, 64, 128, 7), (5, 60, 12, 3)])
def test_a_repeated_batch_may_meet_weights(checked, sizes):
    batch, rows, depth, columns = sizes
    nodes, weights = repeated("Expand", batch)
    feed, w = {"x": floats(1, rows, depth)}, floats(depth, columns)
    model = make_model([*nodes, node("MatMul", "e w", "y")], feed, "y", weights | {"w": w})
    wanted = np.repeat(feed["x"] @ w, batch, 0)
    np.testing.assert_allclose(checked.run(model, feed)["y"], wanted, atol=1e-4)


LONG = 1_000_003
LONG_SUMS = {
    "pixels": (node("ReduceMean", "x", "y", axes=[0, 1]), (1000, 1000, 3), 1),
    "row": (node("ReduceMean", "x", "y"), (4 * LONG,), 1),
    "short rows": (node("ReduceMean", "x", "y", axes=[0, 2]), (100_003, 2, 19), 1),
    "columns": (node("ReduceSum", "x first", "y"), (LONG, 4), LONG),
    "pool": (node("GlobalAveragePool", "x", "y"), (1, 2, 1200, 1001), 1),
    "product": (node("Einsum", "x ones", "y", equation="ki,kj->ij"), (LONG // 4, 16), LONG // 4),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_float32_sum_does_not_drift(runner, name, mode):
    """Equal terms are the worst case, since every step rounds the same way."""
    reduction, shape, terms = LONG_SUMS[name]
    feed = {"x": runner.upload(np.full(shape, 200.1, "f4"))}
    weights = {"first": [0], "ones": np.ones((LONG // 4 if name == "product" else 1, 8), "f4")}
    model = make_model([reduction], {"x": ("f4", shape)}, "y", weights, opset=17)
    got = runner.run(model, feed, mode)["y"]
    runner.release(feed["x"])
    # Compute mode has the einsum engine's products, whose blocks are added in float32.
    tolerance = 1e-4 if (name, mode) == ("product", "compute") else 1e-5
    np.testing.assert_allclose(got, 200.1 * terms, rtol=tolerance)


def test_nor_does_the_product_of_two_inputs(runner):
    feed = {"x": np.full((100_000, 4), 200.1, "f4"), "ones": np.ones((100_000, 8), "f4")}
    model = make_model([node("Einsum", "x ones", "y", equation="ki,kj->ij")], feed, "y")
    got = runner.run(model, {name: runner.upload(it) for name, it in feed.items()})["y"]
    np.testing.assert_allclose(got, 200.1 * 100_000, rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_nor_does_a_running_sum_a_scatter_or_a_product(runner, mode):
    count, term, factor = 200_000, np.float32(200.1), np.float32(1 + 2**-22)
    nodes = [
        node("CumSum", "x first", "sums"),
        node("ScatterElements", "start places x", "scattered", reduction="add"),
        node("Tile", "factors times", "many"),
        node("ReduceProd", "many", "product", keepdims=0),
    ]
    feed = {"x": np.full(count, term), "factors": np.full(1, factor)}
    weights = {"first": 0, "start": np.zeros(1, "f4"), "places": np.zeros(count, "i8")}
    model = make_model(nodes, feed, "sums scattered product", weights | {"times": [3_000_000]})
    got = runner.run(model, feed, mode)
    np.testing.assert_allclose(got["sums"], np.cumsum(feed["x"], dtype="f8"), rtol=1e-7)
    np.testing.assert_allclose(got["scattered"], float(term) * count, rtol=1e-7)
    np.testing.assert_allclose(got["product"], float(factor) ** 3_000_000, rtol=1e-4)


def test_a_long_chain_of_views_does_not_overflow_the_stack(runner):
    turns, x = 20_001, np.arange(6, dtype="f4").reshape(2, 3)
    nodes, wanted = [], x
    for i in range(turns):
        nodes += [node("Transpose", f"t{i}", f"u{i}"), node("Reshape", f"u{i} shape", f"t{i + 1}")]
        wanted = wanted.T.reshape(2, 3)
    model = make_model(nodes, {"t0": x}, f"t{turns}", {"shape": [2, 3]})
    np.testing.assert_array_equal(runner.run(model, {"t0": x})[f"t{turns}"], wanted)


def test_a_long_sequence_needs_little_memory(start_daemon):
    runner = Runner(start_daemon("--memory-budget", "16MB").address)
    feed, gates = {"x": np.ones((1, 1, 2), "f4")}, np.ones((1, 8, 2), "f4")
    nodes = [node("Expand", "x shape", "long"), node("LSTM", "long w w", ["", "y"], hidden_size=2)]
    model = make_model(nodes, feed, "y", {"shape": [50_000, 1, 2], "w": gates})
    np.testing.assert_allclose(runner.run(model, feed)["y"], reference(model, feed)["y"], rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_contraction_that_would_not_fit_is_sliced(start_daemon, mode):
    """Every order of these six matrices makes a tensor of 4 MB or more."""
    runner = Runner(start_daemon("--memory-budget", "3MB").address)
    equation = "ab,ac,ad,bc,bd,cd->"
    feed = {f"x{i}": floats(100, 100 + i)[:, :100].copy() for i in range(6)}
    model = make_model([node("Einsum", list(feed), "y", equation=equation)], feed, "y")
    wide = [it.astype("f8") for it in feed.values()]
    wanted = np.einsum(equation, *wide, optimize=("greedy", 10**7))
    np.testing.assert_allclose(runner.run(model, feed, mode)["y"], wanted, atol=0.1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i8", "c16"])
def test_a_transpose_may_be_joined_and_read_twice(checked, dtype):
    feed = {"x": (floats(3, 70, 90) * 9).astype(dtype), "z": np.ones((3, 5, 70), dtype)}
    nodes = [
        node("Transpose", "x", "t", perm=[0, 2, 1]),
        node("Concat", "z t z t", "joined", axis=1),
        node("Transpose", "joined", "back", perm=[2, 0, 1]),
    ]
    got = checked.run(make_model(nodes, feed, "t joined back"), feed)
    t = feed["x"].transpose(0, 2, 1)
    joined = np.concatenate([feed["z"], t, feed["z"], t], 1)
    for name, wanted in {"t": t, "joined": joined, "back": joined.transpose(2, 0, 1)}.items():
        np.testing.assert_array_equal(got[name], wanted)


def test_small_products_that_share_results_may_run_side_by_side(runner):
    """Each product is too small for two threads, and some have two readers."""
    rng = np.random.default_rng(3)
    values = {f"t{i}": np.eye(40, dtype="f4")[rng.permutation(40)] for i in range(8)}
    feed, nodes = dict(values), []
    for i in range(8, 120):
        a, b = (f"t{it}" for it in rng.integers(0, 8 if i < 40 else i, 2))
        nodes.append(node("MatMul", [a, b], f"t{i}"))
        values[f"t{i}"] = values[a] @ values[b]
    outputs = [f"t{i}" for i in range(90, 120)]
    got = runner.run(make_model(nodes, feed, outputs), feed)
    for name in outputs:
        np.testing.assert_array_equal(got[name], values[name])


def kernels_of(runner, nodes, feed, weights):
    loaded = runner.load(make_model(nodes, feed, "y", weights))
    profile = runner.respond(loaded, feed, profile=True).profile
    runner.unload(loaded)
    return [" ".join(entry.operators) for entry in profile]


def test_a_decomposed_normalisation_is_one_kernel(runner):
    nodes = [
        node("ReduceMean", "x last", "mean"),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares last", "variance"),
        node("Sqrt", "variance", "spread"),
        node("Div", "centred spread", "y"),
    ]
    kernels = kernels_of(runner, nodes, {"x": np.ones((5, 40), "f4")}, {"last": [-1]})
    assert kernels == ["ReduceMean Sub Mul ReduceMean Sqrt Div"]


def test_views_and_the_parts_of_a_join_cost_no_kernel(runner):
    nodes = [
        node("Transpose", "x", "across"),
        node("Transpose", "across", "back"),
        node("Reshape", "back flat", "row"),
        node("Relu", "row", "first"),
        node("Neg", "first", "second"),
        node("Concat", "first second", "y", axis=0),
    ]
    assert kernels_of(runner, nodes, {"x": np.ones((5, 40), "f4")}, {"flat": [-1]}) == ["Relu Neg"]


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="tiles need AVX2")
def test_the_maps_after_a_convolution_are_in_its_kernel(runner):
    nodes = [node("Conv", "x w", "z", group=2), node("Add", "z r", "s"), node("Relu", "s", "y")]
    feed = {"x": np.ones((1, 32, 12, 12), "f4"), "r": np.ones((1, 48, 10, 10), "f4")}
    kernels = kernels_of(runner, nodes, feed, {"w": np.ones((48, 16, 3, 3), "f4")})
    assert kernels[0] == "Conv Add Relu"  # Another makes the output row-major.
