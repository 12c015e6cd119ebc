"""Bounds and proofs hold in ONNX Runtime with its defaults, where it differs from einloom."""

from typing import NamedTuple

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import soundness
from boxes import Box
from ranges_support import ranges, save_model

from onnx_support import info, make_model

F, H = np.float32, np.float16
INF = np.inf
LINE = np.linspace(-20, 20, 40001, dtype=F)
FLAT = F(np.arange(1, 256, 4).reshape(-1, 1, 1, 1) * np.ones((1, 4, 15, 15)))


class Case(NamedTuple):
    model: onnx.ModelProto
    feed: dict

    def limits(self):
        return {name: (float(it.min()), float(it.max())) for name, it in self.feed.items()}

    def report(self, runner):
        boxes = {name: Box(it.shape, [], it.min(), it.max()) for name, it in self.feed.items()}
        return soundness.analyse(runner, self.model, boxes)


def case(text, x, opset=21, z=None, **weights):
    """Nodes in ONNX's notation, from the inputs x and z to y. Their ranges just hold them."""
    nodes = onnx.parser.parse_graph("g () => () {" + text.replace(";", "\n") + "}").node
    feed = {"x": x} if z is None else {"x": x, "z": z}
    weights = {name: np.asarray(it) for name, it in weights.items()}
    return Case(make_model(nodes, feed, "y", weights, opset), feed)


def pixel(value, dtype=F):
    return np.full((1, 1, 1, 1), value, dtype)


def square(value, dtype=F):
    return np.full((2, 2), value, dtype)


def with_default(made, name):
    [weight] = [it for it in made.model.graph.initializer if it.name == name]
    made.model.graph.input.append(info(name, onnx.numpy_helper.to_array(weight)))
    return made


def layer_norm(power="two"):
    return (
        f"m = ReduceMean<axes=[-1]>(x); d = Sub(x, m); q = Pow(d, {power});"
        "v = ReduceMean<axes=[-1]>(q); g = Add(v, eps); s = Sqrt(g); n = Div(d, s);"
        "k = Mul(n, gamma); y = Add(k, beta)"
    )


NORM = {"two": F(2), "eps": F(1e-5), "gamma": np.ones(4, F), "beta": np.zeros(4, F)}
# The second mean rounds to the second element, and the first is left out of the variance.
NEIGHBOURS = F([[2**40 + 2**17, 2**40, 2**40, 2**40]])
BATCH_NORM = "y = BatchNormalization{}(a, scale, zero, zero, variance)"

# Each is finite in einloom, and not in ONNX Runtime.
BREAKS = {
    "tanh passes 1": case("t = Tanh(x); y = Acos(t)", LINE),
    "sigmoid passes 1": case("s = Sigmoid(x); r = Sub(one, s); y = Sqrt(r)", LINE, one=F(1)),
    "a gate passes 1": case(
        "h = GRU<hidden_size=1>(x, w, w); y = Asin(h)",
        LINE.reshape(1, -1, 1),
        w=np.ones((1, 3, 1), F),
    ),
    "an rnn cancels": case(
        "h = RNN<hidden_size=1>(x, w, w); y = Reciprocal(h)",
        F([1e-9, 1]).reshape(1, -1, 1),
        w=np.ones((1, 1, 1), F),
    ),
    "elu cancels": case("e = Elu(x); y = Reciprocal(e)", F([-1e-9, -1])),
    "selu cancels": case("e = Selu(x); y = Reciprocal(e)", F([-1e-9, -1])),
    "celu cancels": case("e = Celu(x); y = Reciprocal(e)", F([-1e-9, -1])),
    "gelu changes sign": case(
        'g = Gelu<approximate="tanh">(x); n = Neg(g); y = Sqrt(n)', LINE[13000:19000]
    ),
    "variance in one pass": case(
        "y = GroupNormalization<num_groups=2>(x, gamma, beta)", FLAT, **NORM
    ),
    "no epsilon": case("y = MeanVarianceNormalization<axes=[2, 3]>(x)", FLAT),
    "running variance": case(
        "n = LayerNormalization(x, gamma); a = Abs(n); y = Exp(a)", NEIGHBOURS, **NORM
    ),
    "running sum of squares": case(
        "y = LRN<size=3, alpha=3.0>(x)", F([10000, 1.9, 1.9, 0, 0, 0]).reshape(1, 6, 1, 1)
    ),
    "a cast wraps": case("u = Cast<to=2>(x); f = Cast<to=1>(u); y = Log(f)", F([1, 256])),
    "a cast overflows": case("u = Cast<to=6>(x); f = Cast<to=1>(u); y = Log(f)", F([1, 3e9])),
    "a constant's cast wraps": case(
        "u = Cast<to=2>(c); f = Cast<to=1>(u); y = Div(x, f)", F([1]), c=F(256)
    ),
    "a scale moves past a product": case(
        "a = Mul(x, c); y = MatMul(a, z)", square(1e25), z=square(1e25), c=F(1e-20)
    ),
    "a product underflows before its scale": case(
        "a = Mul(x, c); p = MatMul(a, z); y = Log(p)", square(1e-25), z=square(1e-25), c=F(1e25)
    ),
    "two scales meet": case(
        "a = Mul(x, c); p = MatMul(a, z); y = Mul(p, c)", square(1e-25), z=square(1e-25), c=F(1e25)
    ),
    "a divisor is inverted": case("p = MatMul(x, x); y = Div(p, c)", square(1e-20), c=F(1e-40)),
    "a scale moves into weights": case(
        "a = Conv(x, w); y = Mul(a, w0)", pixel(1e-25), w=pixel(1e25), w0=F(1e25)
    ),
    "a scale moves into float16 weights": case(
        "a = Conv(x, w); y = Mul(a, c)", pixel(1e-3, H), w=pixel(300, H), c=H(300)
    ),
    "an epsilon vanishes in float16": case(
        "a = Conv(x, w);" + BATCH_NORM.format("<epsilon=1e-9>"),
        pixel(1e-3, H),
        w=pixel(1, H),
        scale=H([1]),
        zero=H([0]),
        variance=H([0]),
    ),
    "biases are added first": case(
        "a = Conv(x, w, b); s = Add(a, c); y = Log(s)",
        pixel(-1e8),
        w=pixel(1),
        b=F([1e8]),
        c=np.ones((1, 1, 1), F),
    ),
    "float16 is not rounded": case(
        "a = Mul(x, c); r = Sub(one, a); y = Sqrt(r)", H([0, 0.1428]), c=H(7.004), one=H(1)
    ),
    "float16 is rounded for one reader": case(
        "a = Mul(x, c); m = ReduceMax<keepdims=0>(a); u = Unsqueeze(m, first); e = Expand(u, size);"
        "d = Sub(e, a); y = Sqrt(d)",
        H([1.001, 1]),
        c=H(1.3),
        first=[0],
        size=[2],
    ),
    "float16 constants are not rounded": case(
        "a = Mul(b, c); r = Sub(x, a); y = Sqrt(r)", H([1, 2]), b=H(0.1428), c=H(7.004)
    ),
    "a default is not rounded": with_default(
        case("a = Cast<to=10>(c); r = Sub(x, a); y = Sqrt(r)", H([1, 2]), c=F(1.0001)), "c"
    ),
    "scores in float16": case("y = Attention(x, x, x)", np.full((1, 1, 2, 2), 3000, H), 23),
    "an epsilon is dropped": case(
        "a = Abs(x); g = Add(a, eps); y = Log(g)", np.array([0.0, 1]), eps=1e-60
    ),
}


@pytest.mark.parametrize("name", BREAKS)
def test_what_breaks_only_in_onnx_runtime_is_not_safe(runner, name):
    model, feed = made = BREAKS[name]
    assert not soundness.spoilt(soundness.runs(runner, model, [feed]), "y")
    theirs = soundness.default_runs(model, [feed])
    report = made.report(runner)
    assert not soundness.is_safe(report)
    assert not soundness.escape(soundness.hulls(report), theirs)
    if not soundness.spoilt(theirs, "y"):
        pytest.skip("ONNX Runtime's kernel for this CPU gets through this input")


CANCELLING = F([1e8, *[1] * 30, -1e8])
QUANTISED = {"step": F(1), "low": np.uint8(0), "middle": np.int8(0)}

# Each is proved safe, and its values in ONNX Runtime differ from einloom's.
DIFFERS = {
    "constants in another order": case("s = ReduceSum(c); y = Add(x, s)", F([0]), c=CANCELLING),
    "constant product": case(
        "s = MatMul(c, ones); y = Add(x, s)", F([0]), c=CANCELLING, ones=np.ones(32, F)
    ),
    "long running sum": case("y = CumSum(x, axis)", np.full(99_999, 200.1, F), axis=np.int64(0)),
    "long scatter": case(
        'y = ScatterElements<reduction="add">(start, places, x)',
        np.full(99_999, 200.1, F),
        start=F([0]),
        places=np.zeros(99_999, np.int64),
    ),
    "constant sigmoid": case("s = Sigmoid(c); y = Add(x, s)", F([0]), c=F(-17.96)),
    "constant quotients": case("q = Div(c, d); y = Add(x, q)", F([0]), c=np.full(64, 5, F), d=F(3)),
    "range": case(
        "r = Range(a, b, c); m = ReduceMax(r); y = Add(x, m)", F([0]), a=F(0), b=F(1e4), c=F(0.1)
    ),
    "window": case("w = BlackmanWindow(n); m = ReduceMin(w); y = Add(x, m)", F([0]), n=4),
    "a loss in float16": case(
        'y = SoftmaxCrossEntropyLoss<reduction="sum">(x, labels, w)',
        H([[0.3] * 3] * 3),
        labels=[0, 1, 2],
        w=H([1.7, -1.3, -0.4]),
    ),
    "shrink": case("y = Shrink(x)", np.array([1.1])),
    "softsign": case("y = Softsign(x)", np.linspace(1e38, 3e38, 1000, dtype=F)),
    "fused layer norm": case(layer_norm(), NEIGHBOURS, 17, **NORM),
    "fused layer norm of fourth powers": case(
        layer_norm("four"), F([[100, 101, 102, 140]]), 17, four=F(4), **NORM
    ),
    "fused gelu": case(
        "a = Div(x, root); e = Erf(a); s = Add(e, one); m = Mul(x, s); y = Mul(m, half)",
        F([-1]),
        root=F(1.41421),
        one=F(1),
        half=F(0.5),
    ),
    "instance norm": case(
        "y = InstanceNormalization(x, gamma, beta)",
        F(1e12 + 2**16 * np.random.default_rng(0).integers(-1, 2, (200, 4, 2))),
        **NORM,
    ),
    "a masked window": case(
        "m = Add(x, mask); y = MaxPool<kernel_shape=[1, 1]>(m)", pixel(1), mask=F(-INF)
    ),
    "integer products saturate": case(
        "y = MatMulInteger(x, w)", np.full((1, 4), 255, "u1"), w=np.full((4, 2), 127, "i1")
    ),
    "quantised products saturate": case(
        "q = QuantizeLinear(x, step, low); a = DequantizeLinear(q, step, low);"
        "b = DequantizeLinear(w, step, middle); y = MatMul(a, b)",
        np.full((1, 64), 255, F),
        w=np.full((64, 4), 127, "i1"),
        **QUANTISED,
    ),
    "an operand is quantised": case(
        "b = DequantizeLinear(w, step); a = Concat<axis=1>(x, z); y = MatMul(a, b)",
        F([[1]]),
        z=np.full((1, 63), 1e-3, F),
        w=np.int8(np.arange(64)[:, None] > np.zeros(4)),
        **QUANTISED,
    ),
}


@pytest.mark.parametrize("name", DIFFERS)
def test_the_bounds_hold_the_values_of_both(runner, name):
    model, feed = made = DIFFERS[name]
    report = made.report(runner)
    assert soundness.is_safe(report), report.findings
    done = soundness.runs(runner, model, [feed]) + soundness.default_runs(model, [feed])
    assert not soundness.escape(soundness.hulls(report), done)


UNARY = [
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Celu", "Cos", "Cosh", "Elu", "Erf"),
    *("Exp", "Gelu", 'Gelu<approximate="tanh">', "HardSigmoid", "HardSwish", "Log", "Mish"),
    *(
        "Reciprocal",
        "Selu",
        "Sigmoid",
        "Sin",
        "Sinh",
        "Softplus",
        "Softsign",
        "Sqrt",
        "Tan",
        "Tanh",
    ),
]
POWERS = [f"Pow {exponent}" for exponent in (-8, -2, -1, -0.5, 0.5, 1.5, 2, 3, 4, 7)]


@pytest.mark.parametrize("op", UNARY + POWERS)
def test_a_function_is_within_its_bounds_at_single_points(runner, op):
    for dtype in (F, H, np.float64):
        check_points(runner, op, dtype)


def check_points(runner, op, dtype):
    rng = np.random.default_rng(0)
    limits = np.finfo(dtype)
    anywhere = 2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, 700)
    x = dtype([*rng.uniform(0, 20, 700), *rng.uniform(80, 110, 100), *anywhere])
    x = np.concatenate([x, -x])
    name, *exponent = op.split()
    operands = {"c": dtype(exponent[0])} if exponent else {}
    model, feed = case(f"y = {name}({', '.join(['x', *operands])})", x, **operands)
    bounds = soundness.query(runner, model, {"x": Box(x.shape, [list(range(x.size))], x, x)})
    # It has every function in float32.
    for _, outputs in (soundness.default_runs if dtype is F else soundness.peer_runs)(
        model, [feed]
    ):
        y, (lo, hi, nan) = outputs["y"].astype(float), bounds["y"]
        outside = (y < lo) | (y > hi) | (np.isnan(y) & (nan == 0))
        assert not outside.any(), (x[outside], y[outside], lo[outside], hi[outside])


POWER = np.abs(np.random.default_rng(1).normal(size=(16, 16))).astype(F)
UNIT = np.linspace(0, 1, 32, dtype=F).reshape(2, 16)

STAYS_SAFE = {
    "a scaled sum keeps its sign": case(
        "p = MatMul(x, w); s = Mul(p, c); y = Sqrt(s)", UNIT, w=POWER, c=F(0.3)
    ),
    "a tiny bias guards a sum": case(
        "p = MatMul(x, w); s = Add(p, c); y = Log(s)", UNIT * F(1e6), w=POWER, c=F(1e-10)
    ),
    "an interpolation keeps its sign": case(
        'r = Resize<mode="linear">(x, "", scales); y = Log(r)', UNIT + F(1e-9), scales=F([1, 2.5])
    ),
    "a scaled row of a table": case(
        "e = Equal(x, places); h = Cast<to=1>(e); p = MatMul(h, w); s = Mul(p, c); y = Acos(s)",
        np.arange(16).reshape(-1, 1),
        places=np.arange(16),
        w=POWER,
        c=F(0.99 / POWER.max()),
    ),
    "a cast in range": case("u = Cast<to=2>(x); f = Cast<to=1>(u); y = Log(f)", F([1, 255.9])),
    "small groups": case(
        "y = GroupNormalization<num_groups=2>(x, gamma, beta)", UNIT.reshape(2, 4, 4), **NORM
    ),
    "sizes from floats": case(
        "p = Pow(two, c); s = Cast<to=7>(p); y = Reshape(x, s)", UNIT, two=F(2), c=F([3, 2])
    ),
    "a float16 softmax through views": case(
        "a = Mul(x, c); m = ReduceMax<keepdims=0>(a, last); u = Unsqueeze(m, last); d = Sub(a, u);"
        "e = Exp(d); s = ReduceSum(e, last); y = Div(e, s)",
        H(UNIT),
        c=H(300),
        last=[-1],
    ),
    "a mask is added": case("m = Add(x, c); y = Softmax(m)", square(1), c=F([0, -INF])),
    "a mask is selected for the least": case(
        "m = Where(keep, x, c); y = ReduceMin(m)", square(1), keep=[True, False], c=F(INF)
    ),
    "an infinite limit": case("y = Clip(x, zero, c)", square(1), zero=F(0), c=F(INF)),
}


@pytest.mark.parametrize("name", STAYS_SAFE)
def test_the_room_for_onnx_runtime_costs_no_usual_proof(runner, name):
    model, feed = made = STAYS_SAFE[name]
    report = made.report(runner)
    assert soundness.is_safe(report), report.findings
    assert not soundness.escape(soundness.hulls(report), soundness.default_runs(model, [feed]))


INFINITE = {
    "multiplied": case("bad = MatMul(x, w); y = Abs(bad)", square(1), w=F([[INF, 1], [1, 1]])),
    "negative": case("bad = MatMul(x, w); y = Abs(bad)", square(1), w=F([[-INF, 1], [1, 1]])),
    "added": case("bad = Add(x, w); y = Tanh(bad)", square(1), w=F([INF, 1])),
    "a mask negated": case("m = Add(x, w); bad = Neg(m); y = Exp(bad)", square(1), w=F([-INF, 1])),
}


@pytest.mark.parametrize("name", INFINITE)
def test_an_infinite_weight_is_no_mask(embedded, name):
    made = INFINITE[name]
    [finding] = ranges(embedded, made.model, made.limits())["findings"]
    assert (finding["node"], finding["status"]) == ("bad", "defect")
    assert finding["cause"] == "infinity_given"


def test_a_selected_infinity_must_not_reach_an_output(embedded):
    made = case("y = Max(x, w)", square(1), w=F([INF, 1]))
    [finding] = ranges(embedded, made.model, made.limits())["findings"]
    assert (finding["node"], finding["cause"]) == ("y", "infinity_given")


def test_a_weight_with_a_range_may_be_folded(embedded):
    made = case("a = Conv(x, w); y = Mul(a, c)", pixel(1e-25), w=pixel(1e25), c=F(1))
    assert ranges(embedded, made.model, made.limits())["verdict"] == "safe"
    flags = ("--weight=c=1:1e25", "--search-seconds=0.5")
    assert ranges(embedded, made.model, made.limits(), *flags)["verdict"] == "unknown"


def test_a_conversion_is_judged_without_the_roundings_too(embedded):
    made = case("r = Sub(one, x); y = Sqrt(r)", F([0, 1.0001]), one=F(1))
    result = ranges(embedded, made.model, made.limits(), "--as=float16", "-o", "mixed.onnx")
    mixed = onnx.load(embedded.folder / "mixed.onnx")
    assert soundness.spoilt(soundness.default_runs(mixed, [made.feed]), "y")
    assert "safe" not in (result["verdict"], result["mixed"]["verdict"])


def test_a_finding_says_what_onnx_runtime_does(embedded):
    made = BREAKS["no epsilon"]
    [finding] = ranges(embedded, made.model, made.limits())["findings"]
    assert "ONNX Runtime adds no epsilon" in finding["reason"]


def test_a_proof_names_the_version_that_is_tested(embedded):
    name = save_model(embedded, case("y = Tanh(x)", LINE).model)
    version = onnxruntime.__version__.rpartition(".")[0]
    assert f"ONNX Runtime {version} " in embedded.run("ranges", name, "--input=x=0:1")[0]
