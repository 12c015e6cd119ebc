"""Quantised weights beside floats stay in their few bits, and give the floats' product."""

import ml_dtypes
import numpy as np
import pytest

from onnx_support import Runner, make_model, node, reference
from service_api import server_pb

RNG = np.random.default_rng(0)
ROWS = [(1, 1), (1, 3), (2, 2), (3, 7)]


def n_bits(bits, zeros, depth, columns, block=32):
    blocks = -(-depth // block)
    weights = {
        "w": RNG.integers(0, 256, (columns, blocks, block * bits // 8), "u1"),
        "s": RNG.uniform(-0.01, 0.01, (columns, blocks)).astype("f4"),
    }
    if zeros:
        weights["z"] = RNG.integers(0, 256, (columns, -(-blocks * bits // 8)), "u1")
    how = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    product = node("MatMulNBits", ["x", *weights], "y", domain="com.microsoft", **how)
    model = make_model([product], {"x": ("f4", ["a", "b", depth])}, "y", weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def floats(*shape):
    return RNG.standard_normal(shape, "f4")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("depth", "columns"), [(32, 1), (96, 37), (40, 16), (1088, 48)])
def test_mat_mul_n_bits_agrees_with_onnx_runtime(runner, bits, zeros, depth, columns):
    model = n_bits(bits, zeros, depth, columns)
    loaded = runner.load(model)
    for rows in ROWS:
        feed = {"x": floats(*rows, depth)}
        got, wanted = runner.outputs(loaded, feed)["y"], reference(model, feed)["y"]
        np.testing.assert_allclose(got, wanted, atol=1e-4, rtol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("shape", "how"),
    [
        ((), {}),
        ((21,), {"axis": 1}),
        ((48,), {"axis": 0}),
        ((3, 21), {"axis": 0, "block_size": 16}),
        ((4, 21), {"axis": 0, "block_size": 12}),
        ((2, 21), {"axis": 0, "block_size": 32}),
        ((48, 3), {"axis": 1, "block_size": 7}),
    ],
)
def test_each_weight_is_the_float_that_dequantising_gives(runner, dtype, shape, how):
    limits = ml_dtypes.iinfo(dtype)
    codes, zeros = (RNG.integers(limits.min, limits.max + 1, it) for it in [(48, 21), shape])
    weights = {"w": codes.astype(dtype), "s": floats(*shape), "z": np.asarray(zeros).astype(dtype)}
    nodes = [node("DequantizeLinear", "w s z", "b", **how), node("MatMul", "x b", "y")]
    inputs = {"x": ("f4", ["n", 48])}
    wanted = runner.run(make_model(nodes[:1], {}, "b", weights, opset=21), {}, "compute")["b"]
    loaded = runner.load(make_model(nodes, inputs, "y", weights, opset=21))
    for rows in ([47], [0, 9, 30], range(48)):
        got = runner.outputs(loaded, {"x": np.eye(48, dtype="f4")[rows]})["y"]
        np.testing.assert_array_equal(got, wanted[rows], strict=True)


def test_the_weights_are_not_kept_as_floats(start_daemon):
    runner = Runner(start_daemon().address)
    loaded = runner.load(n_bits(4, False, 1024, 2048))
    for rows in ROWS:
        runner.outputs(loaded, {"x": floats(*rows, 1024)})
    assert runner.server.Status(server_pb.StatusRequest()).memory_used_bytes < 2 * 1024 * 2048
