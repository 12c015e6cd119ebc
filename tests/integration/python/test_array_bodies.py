"""Bodies on whole arrays do what the same functions do on NumPy's, in einloom and written out."""

import random
import re
import runpy
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_tensor_value_info, np_dtype_to_tensor_dtype

import einloom
from air import _record

pytestmark = pytest.mark.usefixtures("package_environment")
ROOT = Path(__file__).parents[3]
HEAD = """\
import math
import numpy as np
from air import CREATE_DOMAIN, REGISTER_OP, OprProp, Opset
CREATE_DOMAIN("arrays", 22)
op = Opset(18)
def rule(ctx, args, attrs): ctx.set_out_type(args[2])
def declare(name, body):
    entry = REGISTER_OP(name).description(name).set_arg_num(3).add_prop(OprProp.EXPR)
    entry.type_and_shape_inference(rule).body(body)
"""

# x is float32 [n, 4, 6], and k is int32 [4, 6]. The last line is the result.
BODIES = """\
(x + k) * 2 - x / 3 + (-x) ** 2 + abs(x) ** 0.5 + 2.0**x
x // 0.75 + x % -0.75 + np.fmod(x, 0.75)
k // 3 + k % -4 + k // -2 + (k >> 1) + (k << 2) + k**3
k.astype(np.int8) * 100 + k.astype(np.uint8).sum(0).astype(np.int8)
k / 4 + (k.astype(np.uint8) < 300) + (k.astype(np.uint8) > -1)
((x > 0) & (k != 1) | ~(x <= -1)) ^ (k == 2)
np.where(x > 0, x, 0.5) + np.clip(x, -0.5, None) + np.minimum(x, x[0]) + x.clip(max=1)
np.exp(x) + np.tanh(x) + np.log1p(abs(x)) + np.expm1(x) + np.log2(x * x + 1) + np.cbrt(x)
np.arctan2(x, x[::-1]) + np.hypot(x, 2) + np.logaddexp(x, 1) + np.copysign(2, x)
np.floor(x) + np.trunc(x) + x.round() + np.sign(x) + np.isfinite(1 / x) + np.isinf(1 / x)
x.sum(1) + x.mean((0, -2)) + x.max(1) - x.min() + x.prod(axis=1) + x.sum(())[:, 0]
x.var(0, keepdims=True) + x.std(-1, ddof=1, keepdims=True) + np.cumsum(x, 0)
x.argmax(1) + k.argmin() + (x > 1).any(1) + (x > -1).all(1) + (k > 0).sum(0)
x @ x.mT + np.dot(x[0], x[-1].T) + np.outer(x[0, :, 0], x[0, :, 1])
np.einsum("nij,ij,nik->njk", x, k.astype(x.dtype), x) + x[0, 0] @ x[0, 1]
x[1:, ::-2, None, -4:5] + x[:-1, 0, None, None, None, 2:5]
x[-9::-1].sum(0) + x[5:0:-2].sum(0) + x[x.shape[0] - 1] + x[: len(x) // 2].sum(0)
x[:, [2, 0], 1:] + x[0, :, k[0, :2] % 6].sum() + x[:, k[:2, :5] % 4, np.arange(5)]
x[0, None, [1, 2]] + x[tuple([0, slice(2)])]
x.reshape(-1, 6).T.reshape(3, 2, len(x), 4).transpose(2, 0, 3, 1).swapaxes(0, 1).ravel()
np.moveaxis(np.expand_dims(x, (0, 3)), [1, 2], [-1, 0]).squeeze(1)
np.concatenate([x, x[:1] + k], 0)[1:] + np.stack(np.split(x, 2, -1), 2).reshape(x.shape)
np.tile(np.repeat(np.roll(x, -2, 0), 2, 0), (2, 1))[:, 1:] + np.flip(x).sum()
np.pad(x, [(1, 0), (0, 2), (1, 1)], constant_values=3)[1:] + np.pad(x, 1, "edge")[1:-1]
np.take_along_axis(x, x.argmax(2)[..., None], 2) + np.take(x, [5], 2) + np.split(x, [1, 2], 2)[1]
np.tril(x, 1) + np.triu(np.ones((4, 6), x.dtype)) + np.eye(4, 6, -1) + np.tri(len(x))[:, :1, None]
np.full(x.shape, len(x) / 2) + np.zeros_like(k) + np.arange(1, 4, 0.5) + [1, 2, 3, 4, 5, 6]
x / math.sqrt(x.size) * min(len(x), 2) + math.prod(x.shape[:2]) + sum([x, x]) + float(len(x))
y = np.zeros_like(x); z = y; y[..., ::2] = x[..., 3:]; y[-1, 1:3] += 2; y[x > 1] = 7; y *= k; z
y = x.copy(); y[1:, 2] = x[:-1, 0]; y[3:1] = 9; y[None, 0, :, -1] = k[:, 0]; y
y = x + np.zeros((), x.dtype); y[-1, 2, 3] = 5; y[0, 0, 0] -= y.max()[()]; y
assert x.shape[0] > 0; a, b, c, d = x.transpose(1, 0, 2); a * b - c / (d * d + 1)
op.Softmax(op.Clip(x, -1, 1), axis=-1) + op.LeakyRelu(x, alpha=2) + op.Cast(k, to=np.float32)
values, places = op.TopK(x + np.arange(6) / 64, [2], axis=2); values + places
op.ReduceL2(x, [1], keepdims=0) + Opset11.ReduceSum(x, axes=[1], keepdims=0)
a, b = op.Split(x, [2, 4], axis=2); op.Concat(b, a, axis=-1)
""".splitlines()

# Only einloom can serve these, since it compiles again for another size.
BY_SIZE = [
    "x if len(x) > 2 else -x",
    "sum(row * i for i, row in enumerate(x))",
    "x[: int(math.sqrt(len(x)))]",
]

# These are only run in einloom.
EDGES = [
    "np.hypot(x / 0, x[::-1] / 0)",
    "s = k.astype(np.int64) << 58; u = (s + k % 3 - 1).astype(np.uint64); "
    "np.stack([s == u, s != u, s < u, s <= u, s > u, s >= u, u < s, u <= s, u > s, u >= s])",
    "u = k.astype(np.uint64); np.stack([u > len(x) - 4, u == len(x) - 4, len(x) - 4 >= u])",
]

REFUSED = {
    "x + x[:, :3]": "don't broadcast",
    "x if x.sum() > 0 else -x": "np.where",
    "x[x > 0]": "a mask",
    "x[0, 4]": "4",
    "x[0, 0, 0, 0]": "can't take 4 indices",
    "i = [0, 1]; x[i]": "tuple(index)",
    "x += 1; x": "read-only",
    "y = x + 1; z = y[1:]; y += 1; z": "shares its memory",
    "y = k + 1; y += x[0]; x": "can't be changed in place",
    "y = x + 1; y[0] = x; y": "Squeeze",
    "x.sum(3)": "no axis 3",
    "x[1:]": "but its rule gives",
    "x, x": "returns 2 result(s)",
    "op.Nothing(x)": "no operator",
    "op.Relu(x, alpha=1)": "no attribute",
    "op.NonZero(x)": "depends on elements",
    "op.RandomNormalLike(x)": "random",
    "assert len(x) == 1, 'one row'; x": "one row",
    "y = x + 1\nfor i in range(2000): y += x\ny": "too many rounds",
}


def random_index(rng):
    def bound():
        return rng.choice(["", "", *map(str, range(-7, 8))])

    def part():
        step = rng.choice(["", "", "2", "-1", "-3"])
        return rng.choice([f"{bound()}:{bound()}:{step}"] * 3 + ["0", "-1"])

    parts = [part() for _ in range(rng.randint(1, 3))]
    for extra in rng.sample(["None", "..."], rng.randint(0, 2)):
        parts.insert(rng.randint(0, len(parts)), extra)
    return ", ".join(parts)


def random_body(seed):
    index = random_index(random.Random(seed))
    return f"y = x * 2; y[{index}] = x[{index}] + 1; y + x[{index}].sum()"


BODIES += map(random_body, range(20))


def source_of(text):
    *lines, last = text.replace("; ", "\n").splitlines()
    if text not in REFUSED:
        lines += [f"result = {last}", "assert like is None or result.dtype == like.dtype"]
        last = "result"
    return textwrap.indent("\n".join([*lines, f"return {last}"]), "    ")


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """The file, and each body's name and function."""
    path = tmp_path_factory.mktemp("arrays") / "bodies.py"
    names = {text: f"F{i}" for i, text in enumerate([*BODIES, *BY_SIZE, *EDGES, *REFUSED])}
    functions = [
        f"def {name}(x, k, like):\n{source_of(text)}\ndeclare('{name}', {name})\n"
        for text, name in names.items()
    ]
    path.write_text(HEAD + "Opset11 = Opset(11)\n" + "".join(functions))
    with _record.fresh():
        made = runpy.run_path(str(path))
    return path, {text: (name, made[name]) for text, name in names.items()}


_registered = set()


def register(path):
    if path not in _registered:
        einloom.register_domain(path)
        _registered.add(path)


@pytest.fixture
def bodies(described):
    register(described[0])
    return described[1]


@pytest.fixture
def with_nn(tmp_path):
    """The shipped nn, but for its id, which other tests in this process give to their own."""
    text = (ROOT / "od/domains/nn.py").read_text()
    (tmp_path / "nn.py").write_text(text.replace('DOMAIN("nn", 1)', 'DOMAIN("nn", 24)'))
    register(tmp_path / "nn.py")


def inputs(rows):
    rng = np.random.default_rng(rows)
    x = rng.integers(-16, 17, (rows, 4, 6)).astype(np.float32) / 8
    return {"x": x, "k": rng.integers(-9, 10, (4, 6), np.int32)}


def with_result(function, rows):
    feed = inputs(rows)
    with np.errstate(all="ignore"):
        return feed | {"like": np.asarray(function(**feed, like=None))}


def model_of(name, like, opset=18):
    element, unknown = np_dtype_to_tensor_dtype(like.dtype), [None] * like.ndim
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, ["x", "k", "like"], ["y"], domain="arrays")],
        "g",
        [
            make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 4, 6]),
            make_tensor_value_info("k", onnx.TensorProto.INT32, [4, 6]),
            make_tensor_value_info("like", element, unknown),
        ],
        [make_tensor_value_info("y", element, unknown)],
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("arrays", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def assert_close(result, wanted):
    np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5, strict=True)


def peer(written):
    onnx.checker.check_model(bytes(written), full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(bytes(written), options)


@pytest.mark.parametrize("text", BODIES + BY_SIZE + EDGES)
def test_a_body_agrees_with_numpy(bodies, text):
    name, function = bodies[text]
    feeds = [with_result(function, rows) for rows in (5, 2)]
    model = einloom.load_model(model_of(name, feeds[0]["like"]))
    for feed in feeds:
        for mode in ("compute", "compile"):
            assert_close(model.run(feed, mode=mode)["y"], feed["like"])


@pytest.mark.parametrize("text", BODIES)
def test_a_body_is_written_out_for_every_size(bodies, text):
    name, function = bodies[text]
    feeds = [with_result(function, rows) for rows in (1, 2, 7)]
    for opset in (12, 17, 21):
        written = einloom.optimize_model(model_of(name, feeds[0]["like"], opset))
        assert (written.einsums[0].equation, written.einsums[0].skipped) == (f"arrays.{name}", "")
        session = peer(written)
        for feed in feeds:
            assert_close(session.run(None, feed)[0], feed["like"])


@pytest.mark.parametrize("text", BY_SIZE[:2])
def test_a_body_that_decides_by_an_open_size_is_left_alone(bodies, text):
    written = einloom.optimize_model(model_of(bodies[text][0], inputs(3)["x"]))
    assert written.einsums[0].skipped.startswith("bodies.py:")
    assert "size that isn't fixed" in written.einsums[0].skipped
    assert [node.domain for node in onnx.load_from_string(bytes(written)).graph.node] == ["arrays"]


@pytest.mark.parametrize("text", REFUSED)
def test_a_wrong_body_is_refused_at_its_line(bodies, text):
    feed = inputs(3)
    with pytest.raises(ValueError, match=r"bodies\.py:\d+: ") as refusal:
        einloom.domain("arrays").call(bodies[text][0], feed["x"], feed["k"], feed["x"])
    assert REFUSED[text] in str(refusal.value)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def f(x, k, like, y): y[...] = x @ x", "only a body that returns whole arrays"),
        ("def f(x, k, like): x.sum()", "doesn't return them"),
        ("def f(x, k, like): return x.sum(0, None, x)", "too many arguments"),
        ("def f(x, k, like): return np.sort(x)", "np.sort cannot be called"),
    ],
)
def test_registration_refuses(tmp_path, body, words):
    (tmp_path / "wrong.py").write_text(f"{HEAD}{body}\ndeclare('F', f)")
    with pytest.raises(ValueError, match=r"wrong\.py:10") as refusal:
        einloom.register_domain(tmp_path / "wrong.py")
    assert words in str(refusal.value)


def parsed(signature, nodes, opsets='"": 17, '):
    head = f'<ir_version: 9, opset_import: [{opsets}"nn": 1, "whole": 1, "arrays": 1]>'
    return onnx.parser.parse_model(f"{head} g {signature} {{ {nodes} }}")


def test_several_results_with_optional_and_variadic_arguments(tmp_path):
    (tmp_path / "many.py").write_text(
        textwrap.dedent("""
        from air import *
        from air import numpy as np
        CREATE_DOMAIN("many", 25)
        t = REGISTER_TY("t", TypeTrait.ARRAY)
        def body(x, scale, rest, *, shift):
            total = sum(rest, x)
            return total + shift, (total if scale is None else total * scale).astype(np.float32)
        entry = REGISTER_OP("F").description("f").set_arg_num(3).set_res_num(2)
        entry.add_arg("X", t, "x").add_arg("S", t, "s", optional=True)
        entry.add_arg("R", t, "r", optional=True, variadic=True).add_attr("shift", 0.5, "s")
        entry.add_prop(OprProp.EXPR).type_and_shape_inference(TypeRule()).body(body)
        """)
    )
    many, x = einloom.register_domain(tmp_path / "many.py"), inputs(2)["x"]
    assert_close(many.F(x), np.stack([x + 0.5, x]))
    assert_close(many.F(x, x, x, x, shift=2), np.stack([3 * x + 2, 3 * x * x]))


@pytest.mark.parametrize("opsets", ["", '"": 11, ', '"": 20, '])
def test_a_network_of_nn_is_written_out(with_nn, opsets):
    model = parsed(
        "(float[n,2,h,6] x, float[3,2,3,3] w, float[3] g, float[3,3] m) => (float[?,3] y)",
        """s = Constant<value = int64[2] {-1, 3}>()""" * bool(opsets)
        + """ a = nn.CONV<padding = [1, 1]>(x, w, g) b = nn.GELU(a)
        c = nn.MAX_POOL<window = [2, 2]>(b)
        d = nn.AVERAGE_POOL<window = [2, 3], padding = [1, 0]>(c) e = nn.CONCAT<axis = 2>(d, d)
        f = nn.LAYER_NORM(e, g, g) i = nn.FLATTEN<axis = 3>(f) j = nn.GEMM<alpha = 0.5>(i, m, g)
        l = nn.RELU(j) o = nn.SIGMOID(l) p = nn.RMS_NORM(o, g) """
        + ("q = nn.RESHAPE(p, s) y = nn.SOFTMAX(q)" if opsets else "y = nn.SOFTMAX(p)"),
        opsets,
    )
    written = einloom.optimize_model(model)
    assert {report.skipped for report in written.einsums} == {""}
    rng, session, own = np.random.default_rng(1), peer(written), einloom.load_model(model)
    for rows, height in [(1, 2), (3, 5)]:
        shapes = {"x": (rows, 2, height, 6), "w": (3, 2, 3, 3), "g": (3,), "m": (3, 3)}
        feed = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        assert_close(session.run(None, feed)[0], own.run(feed, mode="compute")["y"])


def test_operators_are_written_out_in_functions_and_branches(with_nn):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17, "nn": 1, "local": 1]>
        g (float[n,4,6] x, bool c) => (float[n,4,6] y) {
            a = local.F(x)
            y = If(c) <
                then_branch = t () => (float[n,4,6] u) { u = nn.GELU(a) },
                else_branch = e () => (float[n,4,6] w) {
                    b = Transpose<perm = [0, 2, 1]>(a) z = nn.MATMUL(a, b) w = nn.MATMUL(z, a)
                }>
        }
        <domain: "local", opset_import: ["nn": 1]> F (x) => (o) { o = nn.SOFTMAX<axis = 1>(x) }""")
    session, own = peer(einloom.optimize_model(model)), einloom.load_model(model)
    for rows in (1, 3):
        feed = {"x": inputs(rows)["x"], "c": np.array(rows > 1)}
        assert_close(session.run(None, feed)[0], own.run(feed)["y"])


def dump_of(embedded, model, domain, **arrays):
    onnx.save(model, embedded.folder / "m.onnx")
    np.savez(embedded.folder / "in.npz", **arrays)
    options = ["--store", "own.db"]
    cli = type(embedded)(embedded.program, embedded.folder, *options)
    cli.run("domain", "register", ROOT / domain)
    done = cli.run("run", "m.onnx", "--inputs", "in.npz", "--dump", "program")
    return cli, "".join(done)


def test_nn_fuses_with_its_neighbours(embedded):
    signature = "(float[n,64] a) => (float[n,64] y)"
    model = parsed(signature, "s = Add(a, a) r = nn.RELU(s) m = Mul(r, a) y = nn.SOFTMAX(m)")
    cli, _ = dump_of(embedded, model, "od/domains/nn.py", a=np.ones((8, 64), np.float32))
    (kernel,) = cli.json("run", "m.onnx", "--inputs", "in.npz", "--profile")[0]["profile"]
    assert len(kernel["nodes"]) == 4
    assert (
        "written out: 2, left alone: 0" in cli.run("onnx", "optimize", "m.onnx", "-o", "o.onnx")[0]
    )


ATTENTION = "tools/benchmark/arrays/attention.py"
CACHED = "(float[1,2,s,d] q, float[1,2,t,d] k, float[1,2,t,d] v) => (float[1,2,s,d] y)"


def test_attention_leaves_its_sizes_open(embedded):
    model = parsed(CACHED, "y = whole.ATTENTION<causal = 1>(q, k, v)")
    q, k = np.ones((1, 2, 5, 8), np.float32), np.ones((1, 2, 11, 8), np.float32)
    _, dump = dump_of(embedded, model, ATTENTION, q=q, k=k, v=k)
    conditions = [line for line in dump.splitlines() if line.startswith("if ")]
    assert conditions and not any(re.search(r"== \d", line) for line in conditions)


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_is_bounded_by_its_values(causal):
    register(ROOT / ATTENTION)
    model = parsed(CACHED, f"y = whole.ATTENTION<causal = {causal}>(q, k, v)")
    found = einloom.analyse_model(model, {"*": (-1, 1)}, dims={"s": 40, "t": 40, "d": 16})
    assert found.verdict == "safe"
    assert -1.01 < found.tensors["y"].lo <= -1 and 1 <= found.tensors["y"].hi < 1.01
