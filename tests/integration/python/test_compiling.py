"""Compiles plans, operators and models from Python, and calls the libraries through ctypes."""

import ctypes
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose

NN = Path(__file__).parents[1] / "domains/nn.py"
X = np.random.default_rng(0).standard_normal((5, 3), "f4")


def run(code, folder, sizes, inputs, output):
    library = ctypes.CDLL(code.save(folder))
    sizes, needed = [*map(ctypes.c_int64, sizes)], ctypes.c_size_t()
    assert library[f"{code.name}_workspace_size"](*sizes, None, ctypes.byref(needed)) == 0
    arguments = [*sizes, *(array.ctypes for array in [*inputs, output])]
    buffers = [] if code.weights is None else [(folder / f"{code.name}.weights").read_bytes()]
    spaces = []
    for data in [*buffers, bytes(needed.value)]:
        space = np.zeros(len(data) + 64, "u1")
        spaces.append(space[-space.ctypes.data % 64 :][: len(data)])
        spaces[-1][:] = np.frombuffer(data, "u1")
        arguments += [spaces[-1].ctypes, ctypes.c_size_t(len(data))]
    assert library[f"{code.name}_run"](*arguments, None) == 0
    return output


@pytest.mark.parametrize("separate", [False, True])
def test_a_plan_takes_its_constants_along(api, tmp_path, separate):
    large = np.random.default_rng(1).random((3, 200_000), "f4")
    plan = api.plan("bi,ij", ("batch", 3), large, constants=[1])
    code = plan.compile(name="layer", shared=True, separate_weights=separate)
    assert (code.weights is not None) == separate
    got = run(code, tmp_path, [5], [X], np.empty((5, 200_000), "f4"))
    assert_allclose(got, X @ large, atol=1e-5)
    assert (tmp_path / "layer.h").read_text() == code.header


def test_a_plan_with_lists_of_labels_takes_a_type(api, tmp_path):
    code = api.plan((5, 3), [0, 1], [1]).compile("int32", shared=True)
    x = np.arange(15, dtype="i4").reshape(5, 3)
    assert (run(code, tmp_path, [], [x], np.empty(3, "i4")) == x.sum(0)).all()


def test_an_operator(api, tmp_path):
    nn, x, gain = api.register_domain(NN), X.astype("f8"), np.arange(3.0)
    rows = ("float64", ("n", 3))
    code = nn.compile("RMS_NORM", rows, gain, attributes={"epsilon": 0.5}, shared=True)
    got = run(code, tmp_path, [5], [x], np.empty_like(x))
    assert_allclose(got, x * gain / np.sqrt((x * x).mean(1, keepdims=True) + 0.5))


def test_a_model_with_a_fixed_size(api, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n,m] x) => (float[n,m] y) {y = Neg(x)}'
    code = api.compile_model(onnx.parser.parse_model(text), dims={"m": 3}, shared=True)
    assert_allclose(run(code, tmp_path, [5], [X], np.empty_like(X)), -X)


def test_wrong_settings_are_named(api):
    with pytest.raises(TypeError, match="no setting 'target'"):
        api.plan("i->", (3,)).compile(target="x86-64")
    with pytest.raises(ValueError, match="z80"):
        api.plan("i->", (3,)).compile(cpu="z80")
    with pytest.raises(ValueError, match="semiring log"):
        api.plan("i->", (3,), semiring="log").compile()
