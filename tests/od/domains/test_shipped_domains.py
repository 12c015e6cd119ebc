"""Each operator of the domains that ship against NumPy: as Python, interpreted and compiled."""

import json
import math
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from air import _record
from cli_support import Cli

FOLDER = Path(__file__).resolve().parents[3] / "od" / "domains"
DOMAINS = ("nn", "vector", "user")


def windows(x, window, strides, padding, fill):
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    return sliding_window_view(padded, window, (2, 3))[:, :, :: strides[0], :: strides[1]]


def conv(x, w, b, strides=(1, 1), padding=(0, 0), groups=1):
    seen = np.split(windows(x, w.shape[2:], strides, padding, 0), groups, 1)
    parts = zip(seen, np.split(w, groups), strict=True)
    y = np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)
    return y if b is None else y + b[:, None, None]


def pool(reduce):
    return lambda x, window, strides=(1, 1), padding=(0, 0): reduce(
        windows(x, window, strides, padding, np.nan), (4, 5)
    )


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def rms_norm(x, gain, bias, epsilon=1e-5):
    y = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain
    return y if bias is None else y + bias


def layer_norm(x, *rest, **attributes):
    return rms_norm(x - x.mean(-1, keepdims=True), *rest, **attributes)


def moments(x, weights):
    mean = np.average(x, weights=weights)
    return mean, np.average((x - mean) ** 2, weights=weights)


def plain(function):
    """For an oracle that has the attributes' values written in."""
    return lambda *arrays, **attributes: function(*arrays)


EXTREMES = np.array([-1000.0, -1.0, 0.0, 2.0, 1000.0])
INTEGERS = np.array([3, -7, 2, 9, -1], np.int32)
SLIDE = {"strides": [2, 3], "padding": [1, 2]}
# The operator; each argument as the shape of random floats, an array or None; attributes; oracle.
CASES = [
    ("nn.RELU", [[2, 3, 4]], {}, lambda x: np.maximum(x, 0)),
    ("nn.RELU", [np.array(np.nan)], {}, lambda x: x),
    ("nn.SIGMOID", [EXTREMES], {}, lambda x: (1 + np.tanh(x / 2)) / 2),
    ("nn.GELU", [[9]], {}, np.vectorize(lambda v: v * math.erfc(-v / math.sqrt(2)) / 2)),
    ("nn.SOFTMAX", [[2, 5, 3]], {"axis": 1}, softmax),
    ("nn.SOFTMAX", [EXTREMES], {}, softmax),
    ("nn.CONV", [[2, 4, 7, 8], [6, 2, 3, 2], [6]], SLIDE | {"groups": 2}, conv),
    ("nn.CONV", [[1, 2, 4, 4], [3, 2, 2, 2], None], {}, conv),
    ("nn.MAX_POOL", [[2, 2, 6, 7]], SLIDE | {"window": [2, 3]}, pool(np.nanmax)),
    ("nn.AVERAGE_POOL", [[2, 2, 6, 7]], SLIDE | {"window": [2, 3]}, pool(np.nanmean)),
    ("nn.GEMM", [[3, 4], [5, 4], [5]], {"transpose_b": True}, plain(lambda a, b, c: a @ b.T + c)),
    (
        "nn.GEMM",
        [[4, 3], [4, 5], None],
        {"alpha": 0.5, "transpose_a": True},
        plain(lambda a, b, c: a.T @ b / 2),
    ),
    ("nn.MATMUL", [[2, 3, 4], [4, 5]], {}, np.matmul),
    ("nn.LAYER_NORM", [[2, 3, 7], [7], [7]], {"epsilon": 0.25}, layer_norm),
    ("nn.RMS_NORM", [[3, 37], [37], None], {}, rms_norm),
    ("nn.FLATTEN", [[2, 3, 4]], {"axis": -1}, plain(lambda x: x.reshape(6, 4))),
    ("nn.RESHAPE", [[2, 3, 4], np.array([4, -1, 2])], {}, np.reshape),
    ("nn.RESHAPE", [[0, 3], np.array([3, 0])], {}, np.reshape),
    ("nn.CONCAT", [[2, 1, 3], [2, 0, 3], [2, 4, 3]], {"axis": -2}, plain(lambda *x: np.hstack(x))),
    ("nn.CONCAT", [INTEGERS], {}, lambda x: x),
    ("vector.ADD", [[19], [19]], {}, np.add),
    ("vector.SUB", [INTEGERS, INTEGERS[::-1]], {}, np.subtract),
    ("vector.MUL", [[19], [19]], {}, np.multiply),
    ("vector.MIN", [[19], [19]], {}, np.minimum),
    ("vector.MAX", [INTEGERS, INTEGERS[::-1]], {}, np.maximum),
    ("vector.DOT", [[19], [19]], {}, np.dot),
    ("vector.REDUCE", [[0]], {}, np.sum),
    ("vector.REDUCE", [INTEGERS], {"kind": "product"}, plain(np.prod)),
    ("vector.REDUCE", [[9]], {"kind": "min"}, plain(np.min)),
    ("vector.REDUCE", [INTEGERS], {"kind": "max"}, plain(np.max)),
    ("vector.SCAN", [[9]], {}, np.cumsum),
    ("vector.ROLL", [[7]], {"shift": -9}, np.roll),
    ("vector.ROLL", [[0]], {"shift": 2}, np.roll),
    ("vector.SLICE", [[10]], {"start": 1, "step": 4}, plain(lambda x: x[1::4])),
    ("vector.SLICE", [[10]], {"start": 2, "stop": 5}, plain(lambda x: x[2:5])),
    ("vector.TILE", [INTEGERS], {"copies": 3}, lambda x, copies: np.tile(x, copies)),
    ("vector.TILE", [[0]], {"copies": 3}, lambda x, copies: np.tile(x, copies)),
    ("vector.PAD", [[3]], {"before": 2, "after": 1}, plain(lambda x: np.pad(x, (2, 1)))),
    ("vector.GATHER", [[5], np.array([4, 0, 0, 2])], {}, np.take),
    ("user.MOMENTS", [[9], None], {}, moments),
    ("user.MOMENTS", [[3], np.array([1.0, 2.0, 0.5])], {}, moments),
    ("user.CLAMP", [[3, 4]], {"limit": 0.5}, lambda x, limit: np.clip(x, -limit, limit)),
    ("user.SCATTER_MATRIX", [[5, 3], [5], [5, 3]], {}, lambda a, w, b: a.T * w @ b),
]


@cache
def operators():
    """The latest version of each, by its full name."""
    found = {}
    for domain in DOMAINS:
        with _record.fresh() as record:
            runpy.run_path(str(FOLDER / f"{domain}.py"))
        found |= {f"{domain}.{entry._spec['name']}": entry for entry in record.operators}
    return found


def arrays_of(arguments, dtype):
    rng = np.random.default_rng(3)
    made = [rng.normal(size=each) if isinstance(each, list) else each for each in arguments]
    return [a.astype(dtype) if a is not None and a.dtype.kind == "f" else a for a in made]


def expected_of(oracle, arrays, attributes):
    results = oracle(*arrays, **attributes)
    results = results if isinstance(results, tuple) else [results]
    return [np.asarray(result, arrays[0].dtype) for result in results]


def assert_close(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        tolerance = 1e-5 if wanted.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def registered(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("domains")
    cli = Cli(bin_dir / "einloom", folder, "--store", folder / "store.db")
    for domain in DOMAINS:
        cli.run("domain", "register", FOLDER / f"{domain}.py")
    return cli


def call(cli, name, arrays, attributes, *options):
    files = ["none" if a is None else cli.save(**{f"x{i}": a})[0] for i, a in enumerate(arrays)]
    flags = [f"--attr={key}={json.dumps(value)}" for key, value in attributes.items()]
    cli.run("call", name, *files, *flags, *options, "-o", "out.npz")
    with cli.load("out.npz") as results:
        return list(results.values())


def test_every_operator_that_runs_has_a_case():
    assert operators().keys() - {case[0] for case in CASES} == {"user.APPLY"}


@pytest.mark.parametrize(
    ("name", "arguments", "attributes", "oracle"),
    [pytest.param(*case, id=case[0]) for case in CASES if operators()[case[0]]._body],
)
def test_a_body_runs_as_python(name, arguments, attributes, oracle):
    spec, body = operators()[name]._spec, operators()[name]._body.function.code
    arrays = arrays_of(arguments, np.float64)
    expected = expected_of(oracle, arrays, attributes)
    results = [np.zeros_like(each, order="C") for each in expected]
    values = {a["name"]: decode(a.get("default_value", {})) for a in spec.get("attributes", [])}
    code = body.__code__
    read = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    operands = [arrays] if spec["arguments"][-1].get("variadic") else arrays
    keywords = {key: (values | attributes)[key] for key in read}
    if code.co_argcount == len(operands):
        results = [body(*operands, **keywords)]
    else:
        body(*operands, *results, **keywords)
    assert_close(results, expected)


def decode(constant):
    for kind, value in constant.items():
        if kind == "list_value":
            return [decode(item) for item in value["items"]]
        return int(value) if kind == "int_value" else value
    return None


@pytest.mark.parametrize(("mode", "dtype"), [("compute", "float64"), ("compile", "float32")])
@pytest.mark.parametrize(
    ("name", "arguments", "attributes", "oracle"), CASES, ids=[case[0] for case in CASES]
)
def test_a_call_agrees_with_numpy(registered, name, arguments, attributes, oracle, mode, dtype):
    arrays = arrays_of(arguments, dtype)
    results = call(registered, name, arrays, attributes, "--mode", mode)
    assert_close(results, expected_of(oracle, arrays, attributes))


def test_the_first_version_of_clamp_has_a_fixed_limit(registered):
    results = call(registered, "user.CLAMP", [EXTREMES], {}, "--opset", 1)
    assert_close(results, [EXTREMES.clip(-1, 1)])


def test_gather_refuses_a_negative_index(registered):
    files = registered.save(x=EXTREMES, indices=np.array([0, -1]))
    assert "an index lies outside X" in registered.refusal("call", "vector.GATHER", *files)


@pytest.mark.parametrize(
    ("command", "shape"),
    [
        ("nn.CONV Nx4x?x8 6x4x3x3", ["N", 6, None, 6]),
        ("nn.GEMM 4xN 4x5 --attr transpose_a=true", ["N", 5]),
        ("nn.FLATTEN Nx3x4", ["N", 12]),
        ("nn.RESHAPE Nx6 =[-1,3]", [None, 3]),
        ("nn.RESHAPE 2x6 int64:3", [None, None, None]),
        ("nn.CONCAT Nx2 Nx3 --attr axis=1", ["N", 5]),
        ("user.APPLY type:measure type:cloud_pointer", []),
    ],
)
def test_inference_keeps_what_it_can(registered, command, shape):
    assert registered.json("infer", *command.split())[0]["shape"] == shape


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("nn.CONV 1x4x8x8 6x3x3x3", "channels of one group"),
        ("nn.CONV 1x3x2x8 6x3x3x3", "larger than the padded image"),
        ("nn.CONV 1x3x8x8 float64:6x3x3x3", "element types differ"),
        ("nn.MAX_POOL 1x1x4x4 --attr window=[2,2] --attr padding=[2,0]", "only padding"),
        ("nn.GEMM 2x3 4x5", "inner sizes"),
        ("nn.SOFTMAX 2x3 --attr axis=2", "no axis 2 among 2"),
        ("nn.LAYER_NORM 2x3 3 2", "BIAS needs"),
        ("nn.RESHAPE 2x3 =[4,-1]", "does not fit"),
        ("nn.CONCAT 2x3 2x4", "differ on axis 1"),
        ("vector.ADD 2 3", "differ in length"),
        ("vector.REDUCE 0 --attr kind=max", "an empty vector has no max"),
        ("vector.SLICE 4 --attr stop=5", "within X"),
        ("user.MOMENTS 3 2", "one weight"),
    ],
)
def test_a_rule_says_what_is_wrong(registered, command, words):
    assert words in registered.refusal("infer", *command.split())
