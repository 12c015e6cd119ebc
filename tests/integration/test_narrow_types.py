"""Floats of 8 bits or fewer and integers of 4 or 2 as stored types, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_support import MODES, Refused, make_graph, make_model, node

EIGHT_BITS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
FLOATS = [*EIGHT_BITS, "FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"]
INTEGERS = ["INT4", "UINT4", "INT2", "UINT2"]
FLOAT = TensorProto.FLOAT


def code_of(name):
    return getattr(TensorProto, name)


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(code_of(name))


def limits_of(name):
    return (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype_of(name))


def every_value(name):
    return np.arange(1 << limits_of(name).bits, dtype=np.uint8).view(dtype_of(name))


def hard_inputs(name):
    """Each value, each tie between two, their neighbours, and what lies outside."""
    values = every_value(name).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, values * 1.05, values * 3])
    near = [np.nextafter(points, np.float32(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([points, *near, np.float32([-0.0, 1e30, np.inf, -np.inf])])


def assert_same(found, wanted):
    wanted = wanted.astype(np.float32)
    np.testing.assert_array_equal(found, wanted, strict=True)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


def through(runner, x, mode, name, **attributes):
    nodes = [
        node("Cast", "x", "n", to=code_of(name), **attributes),
        node("Cast", "n", "y", to=FLOAT),
    ]
    return runner.run(make_model(nodes, {"x": x}, "y", opset=23), {"x": x}, mode)["y"]


@pytest.mark.parametrize("form", ["initializer", "constant", "list"])
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, "FLOAT8E8M0"])
def test_every_stored_value_is_read_exactly(runner, name, form):
    values = np.concatenate([every_value(name), every_value(name)[-3:]])
    tensor = numpy_helper.from_array(values, "w")
    if form == "list":
        is_packed = limits_of(name).bits != 6
        tensor.int32_data.extend(tensor.raw_data if is_packed else values.tobytes())
        tensor.ClearField("raw_data")
    nodes = [node("Identity", "w", "same"), node("Cast", "same", "y", to=FLOAT)]
    if form == "constant":
        nodes.append(node("Constant", "", "w", value=tensor))
    model = make_model(nodes, "", "y", opset=23)
    if form != "constant":
        model.graph.initializer.append(tensor)
    assert_same(runner.run(model, {})["y"], values)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FLOATS)
def test_a_cast_rounds_to_even_and_saturates(runner, name, mode):
    x, most = hard_inputs(name), float(limits_of(name).max)
    assert_same(through(runner, x, mode, name), x.clip(-most, most).astype(dtype_of(name)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", EIGHT_BITS)
def test_without_saturation_a_cast_overflows(runner, name, mode):
    x = np.append(hard_inputs(name), np.float32("nan"))
    assert_same(through(runner, x, mode, name, saturate=0), x.astype(dtype_of(name)))


@pytest.mark.parametrize("mode", MODES)
def test_a_cast_to_an_exponent_rounds_up(runner, mode):
    x = np.float32([0, 2**-127, 0.3, 1, 1.1, 2**100, 3e38, np.inf, np.nan])
    wanted = np.float32([2**-127, 2**-127, 0.5, 1, 2, 2**100, 2**127, 2**127, np.nan])
    assert_same(through(runner, x, mode, "FLOAT8E8M0"), wanted)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", INTEGERS)
def test_a_cast_to_an_integer_wraps(runner, name, mode):
    x = np.arange(-20, 20, dtype=np.float32)
    assert_same(through(runner, x, mode, name), x.astype(np.int8).astype(dtype_of(name)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*FLOATS[:5], *INTEGERS])
def test_the_zero_point_gives_the_type_to_quantise_to(runner, name, mode):
    x, limits = hard_inputs(name), limits_of(name)
    zero = 1 if name in INTEGERS else 0
    weights = {"scale": np.float32(0.5), "zero": np.array(zero, dtype_of(name))}
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("DequantizeLinear", "q scale zero", "y"),
    ]
    codes = np.rint(2 * x) + zero if name in INTEGERS else 2 * x
    codes = codes.clip(float(limits.min), float(limits.max)).astype(dtype_of(name))
    found = runner.run(make_model(nodes, {"x": x}, "y", weights, opset=19), {"x": x}, mode)["y"]
    np.testing.assert_array_equal(found, (codes.astype(np.float32) - zero) / 2)


def blocked_product():
    """A model, its input and its result."""
    random = np.random.default_rng(0)
    codes, zeros = random.integers(-8, 8, (7, 3)), random.integers(-8, 8, (2, 3))
    scales, x = random.random((2, 3), np.float32), random.random((2, 7), np.float32)
    weights = {"w": codes.astype(ml_dtypes.int4), "s": scales, "z": zeros.astype(ml_dtypes.int4)}
    nodes = [
        node("DequantizeLinear", "w s z", "real", axis=0, block_size=4),
        node("Einsum", "x real", "y", equation="ij,jk->ik"),
    ]
    block = np.arange(7) // 4
    model = make_model(nodes, {"x": x}, "y", weights, opset=21)
    return model, x, x @ ((codes - zeros[block]) * scales[block])


@pytest.mark.parametrize("mode", MODES)
def test_weights_of_four_bits_are_dequantised_by_blocks(runner, mode):
    model, x, wanted = blocked_product()
    np.testing.assert_allclose(runner.run(model, {"x": x}, mode)["y"], wanted, atol=1e-5)


def test_such_a_model_has_bounds_and_is_rewritten_with_its_own_bytes(embedded):
    model, _, wanted = blocked_product()
    onnx.save(model, embedded.folder / "m.onnx")
    [report] = embedded.json("ranges", "m.onnx", "--input", "x=0:1")
    y = report["tensors"]["y"]
    assert -200 < y["lo"] <= wanted.min() <= wanted.max() <= y["hi"] < 200
    halving = ["--input", "x=0:1", "--as", "float16", "-o", "half.onnx"]
    assert "not converted" in embedded.refusal("ranges", "m.onnx", *halving)
    embedded.run("onnx", "optimize", "m.onnx", "-o", "fast.onnx")
    written = onnx.load(embedded.folder / "fast.onnx").graph.initializer
    assert all(tensor in written for tensor in model.graph.initializer)


def test_a_branch_casts_like_a_tensor_of_the_graph_around_it(runner):
    nodes = [node("CastLike", "x w", "n"), node("Cast", "n", "r", to=FLOAT)]
    branch = make_graph(nodes, "", "r")
    feed = {"x": np.float32([1.3, 1000]), "c": np.array(True)}
    choice = node("If", "c", "y", then_branch=branch, else_branch=branch)
    model = make_model([choice], feed, "y", {"w": np.zeros(1, ml_dtypes.float8_e4m3fn)}, opset=21)
    assert runner.run(model, feed)["y"].tolist() == [1.25, 448]


def test_what_would_show_the_carrier_is_refused(runner):
    weights = {"w": np.zeros(3, ml_dtypes.int4)}
    with pytest.raises(Refused, match="the output 'y' has the type int4"):
        runner.run(make_model([node("Identity", "w", "y")], "", "y", weights), {})
    with pytest.raises(Refused, match="the input 'w' has the type int4"):
        runner.run(make_model([node("Cast", "w", "y", to=FLOAT)], weights, "y"), {})
    with pytest.raises(Refused, match="can't compute with 'w', which has the type int4"):
        runner.run(make_model([node("Neg", "w", "y")], "", "y", weights), {})


def test_a_tensor_that_is_too_short_is_refused(runner):
    model, x, _ = blocked_product()
    model.graph.initializer[0].raw_data = b"\0" * 10
    with pytest.raises(Refused, match=r"'w' has 10 bytes, but int4 of shape .* needs 11"):
        runner.run(model, {"x": x})
