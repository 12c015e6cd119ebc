"""A verdict and its bounds hold for every size in a range.

EINLOOM_TEST_SEEDS sets how many graphs are drawn.
"""

import itertools
import os
import zlib

import grpc
import numpy as np
import onnx.parser
import pytest
import sized_graphs
import soundness
from test_operator_bounds import OPERATORS, draw_example

from onnx_support import make_model, reference
from service_api import dtype_of, ranges_pb

SEEDS = range(int(os.environ.get("EINLOOM_TEST_SEEDS", "3")))


def analyse(runner, model, inputs, sizes, **options):
    """`inputs` maps names to (lo, hi), and `sizes` to a size or to (lo, hi)."""
    ranged = {name: it for name, it in sizes.items() if isinstance(it, tuple)}
    options = {"search_seconds": 0} | options
    options["inputs"] = [{"name": k, "lo": lo, "hi": hi} for k, (lo, hi) in inputs.items()]
    options["dims"] = {name: it for name, it in sizes.items() if name not in ranged}
    options["dim_ranges"] = {name: {"lo": lo, "hi": hi} for name, (lo, hi) in ranged.items()}
    data = model.SerializeToString()
    messages = [
        ranges_pb.AnalyseRequest(options=options, piece={"file": {"bytes": len(data)}}),
        ranges_pb.AnalyseRequest(piece={"data": data}),
    ]
    [response] = runner.ranges.Analyse(iter(messages))
    return response.result.report


def refusal(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        analyse(*arguments, **options)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return caught.value.details()


def model_of(text, inputs=None, **weights):
    """Nodes in ONNX's own notation. `len` is the length of x, and `size` is that as a float."""
    text = f"dims = Shape(x); len = Gather(dims, last); size = Cast<to = 1>(len); {text}"
    nodes = onnx.parser.parse_graph("g () => () {" + text.replace(";", "\n") + "}").node
    weights = {k: np.float32(v) if isinstance(v, float) else v for k, v in weights.items()}
    weights |= {"last": np.int64(-1), "i0": np.int64(0), "i1": np.int64(1), "one": np.float32(1)}
    inputs = {name: ("float32", shape) for name, shape in (inputs or {"x": ["n"]}).items()}
    return make_model(nodes, inputs, "y", weights, opset=20)


def hull(report, name="y"):
    return soundness.hulls(report)[name][:2]


def fault_in(runner, model, report, feeds):
    done = soundness.runs(runner, model, feeds)
    if soundness.is_safe(report):
        masks = any(it.op_type == "ConstantOfShape" for it in model.graph.node)
        if fault := soundness.spoilt(done, done[0][1], masks):
            return f"it is called safe, but {fault}"
    return soundness.escape(soundness.hulls(report), done)


@pytest.mark.parametrize("step", sized_graphs.STEPS)
def test_no_size_has_a_value_outside_the_bounds_of_a_graph(runner, step):
    for seed in SEEDS:
        rng = np.random.default_rng([zlib.crc32(step.encode()), seed])
        model, shape, sizes = sized_graphs.draw(rng, step)
        lo, hi = [(0.5, 0.51), (-1, 1), (2, 2)][seed % 3]
        report = analyse(runner, model, {"x": (lo, hi)}, sizes, max_blocks=rng.choice([0, 0, 16]))
        points = [*itertools.product(*(range(a, b + 1) for a, b in sizes.values()))]
        feeds = []
        for point in [points[0], points[-1], *rng.permutation(points)[:6]]:
            given = dict(zip(sizes, point, strict=True))
            x = rng.choice(np.float32([lo, hi]), [given.get(it, it) for it in shape])
            feeds.append({"x": x})
        fault = fault_in(runner, model, report, feeds)
        if soundness.is_safe(report):
            fault = fault or soundness.escape(
                soundness.hulls(report), soundness.peer_runs(model, feeds)
            )
        assert not fault, f"seed {seed}: {fault[:500]}\n{soundness.describe(model, sizes)[:5000]}"


def test_any_operator_has_bounds_for_a_range_or_refuses_one_of_its_sizes(runner):
    bounded = set()
    for op, seed in itertools.product(OPERATORS, SEEDS[::3]):
        rng = np.random.default_rng([zlib.crc32(op.encode()), seed])
        example = draw_example(runner, rng, op)
        arrays = {k: it for k, it in example.arrays.items() if not example.is_setting(k)}
        arrays = {k: it for k, it in arrays.items() if it.dtype == "f4" and np.isfinite(it).all()}
        shape = next(iter(arrays.values())).shape if arrays else ()
        if not shape:
            continue
        size = shape[rng.integers(len(shape))]
        model = example.model(arrays)
        for declared in model.graph.input:
            for dim in declared.type.tensor_type.shape.dim:
                if dim.dim_value == size:
                    dim.dim_param = "n"
        ends = {name: (it.min(), it.max()) for name, it in arrays.items()}
        try:
            report = analyse(runner, model, ends, {"n": (size, size + 4)})
        except grpc.RpcError as error:
            assert "with n=" in error.details(), f"{op}: {error.details()}"
            continue
        feeds = [
            {
                name: rng.choice(ends[name], [n if it == size else it for it in like.shape])
                for name, like in arrays.items()
            }
            for n in range(size, size + 5)
        ]
        fault = soundness.escape(soundness.hulls(report), soundness.runs(runner, model, feeds))
        assert not fault, f"{op}, seed {seed}: {fault}"
        bounded.add(op)
    assert len(bounded) > 90


@pytest.mark.parametrize(
    "text",
    [
        "d = Sub(size, bad); y = Div(x, d)",
        "b = Cast<to = 7>(bad); d = Sub(len, b); f = Cast<to = 1>(d); y = Div(x, f)",
        "o = ConstantOfShape<value = float[1] {1}>(dims); s = ReduceSum(o); d = Sub(s, bad);"
        "y = Div(x, d)",
        "r = Range(one, size, one); t = Concat<axis = 0>(x, r); e = Gather(t, last);"
        "f = Add(e, one); d = Sub(f, bad); a = Abs(d); y = Log(a)",
        "z = ConstantOfShape(dims); b = Cast<to = 7>(bad); c = Equal(len, b); y = If(c) <"
        "then_branch = t () => (float[?] a) {a = Div(one, z)},"
        "else_branch = e () => (float[?] i) {i = Identity(x)}>",
    ],
)
@pytest.mark.parametrize("bad", [2, 37, 511])
def test_a_defect_at_one_size_gets_a_witness_of_that_size(runner, text, bad):
    model = model_of(text, bad=float(bad))
    report = analyse(runner, model, {"x": (1, 1.5)}, {"n": (2, 512)}, search_seconds=30)
    assert report.verdict == report.VERDICT_DEFECT
    assert list(report.witness[0].tensor.shape) == [bad]
    assert report.findings[0].reason.endswith(f"with n={bad}")
    assert not np.isfinite(reference(model, {"x": np.ones(bad, "f")})["y"]).all()
    assert soundness.is_safe(analyse(runner, model, {"x": (1, 1.5)}, {"n": (bad + 1, 600)}))


def test_a_defect_is_found_among_two_ranges(runner):
    text = "c = Size(z); m = Cast<to = 1>(c); d = Sub(size, a); e = Sub(m, b); p = Mul(d, d);"
    text += "q = Mul(e, e); s = Add(p, q); y = Div(x, s)"
    model = model_of(text, {"x": ["n"], "z": ["m"]}, a=37.0, b=90.0)
    sizes = {"n": (0, 300), "m": (0, 200)}
    report = analyse(runner, model, {"*": (1, 2)}, sizes, search_seconds=30)
    assert [list(it.tensor.shape) for it in report.witness] == [[37], [90]]
    assert {k: (it.lo, it.hi) for k, it in report.dim_ranges.items()} == sizes
    assert [list(it.dims) for it in report.assumptions] == [["n"], ["m"]]


def test_halving_clears_a_divisor_that_passes_zero_between_two_sizes(runner):
    model = model_of("d = Sub(size, bad); y = Div(x, d)", bad=37.5)
    report = analyse(runner, model, {"x": (1, 1)}, {"n": (1, 10**6)})
    assert soundness.is_safe(report)
    assert hull(report) == (-2, 2)


def test_a_size_of_zero_counts(runner):
    model = model_of("s = ReduceSum(x); y = Div(one, s)")
    assert soundness.is_safe(analyse(runner, model, {"x": (1, 2)}, {"n": (1, 9)}))
    for size in (0, (0, 9)):
        report = analyse(runner, model, {"x": (1, 2)}, {"n": size}, search_seconds=30)
        assert report.verdict == report.VERDICT_DEFECT
        assert list(report.witness[0].tensor.shape) == [0]


CAUSAL = """
    keys = Concat<axis = 0>(cache, x); kt = Transpose(keys); scores = MatMul(x, kt);
    both = Shape(scores); new = Gather(both, i0); all = Gather(both, i1); past = Sub(all, new);
    {}; masked = Add(scores, mask); shares = Softmax(masked); y = MatMul(shares, keys)"""
MASKS = [
    "full = Expand(never, both); k = {}(past, i1); mask = Trilu(full, k)",
    "r = Range(past, all, i1); rows = Unsqueeze(r, axis); columns = Range(i0, all, i1);"
    "ahead = {}(columns, rows); mask = Where(ahead, never, zero)",
]


@pytest.mark.parametrize(
    ("mask", "right", "wrong"), [(0, "Add", "Mul"), (1, "Greater", "GreaterOrEqual")]
)
def test_causal_attention_with_a_cache_is_safe_unless_it_hides_a_row(runner, mask, right, wrong):
    def report(op, past):
        inputs = {"x": ["new", 4], "cache": ["past", 4]}
        text = CAUSAL.format(MASKS[mask].format(op))
        model = model_of(text, inputs, never=-np.inf, zero=0.0, axis=[1])
        sizes = {"new": (1, 600), "past": past}
        return analyse(runner, model, {"*": (-2, 3)}, sizes, search_seconds=30)

    for past in (0, (0, 5000)):
        assert soundness.is_safe(good := report(right, past))
        assert hull(good) == pytest.approx((-2, 3), rel=1e-2)
        bad = report(wrong, past)
        assert bad.findings[0].reason.endswith("past=0" if past else "new=1")


def test_a_long_causal_mask_is_seen_through_the_maps_after_it(runner):
    text = (
        MASKS[1].format("Greater").replace("mask =", "m =") + "; k = Add(m, z); mask = Mul(k, one)"
    )
    inputs = {"x": ["new", 4], "cache": [0, 4], "z": []}
    model = model_of(CAUSAL.format(text), inputs, never=-np.inf, zero=0.0, axis=[1])
    for size in (2048, (1, 2048)):
        assert soundness.is_safe(analyse(runner, model, {"*": (-2, 3)}, {"new": size}))


# Halving could not clear so many sizes one by one.
MANY = (1, 50_000)


@pytest.mark.parametrize(
    ("text", "lo", "hi"),
    [
        ("y = ReduceMean(x)", 1, 2),
        ("s = ReduceSum(x); y = Div(s, size)", 1, 2),
        ("y = ReduceSum(x)", 1, 2 * MANY[1]),
        ("r = Range(i0, len, i1); d = Sub(len, r); y = Cast<to = 1>(d)", None, MANY[1]),
        ("c = CumSum(x, last); y = Div(one, c)", None, 1),
        ("p = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x); y = Log(p)", 0, 0.693),
        ('c = Conv<strides = [3], auto_pad = "SAME_UPPER">(x, taps); y = Sqrt(c)', None, 8**0.5),
        ("y = InstanceNormalization(x, unit, unit)", None, None),
        ("s = Slice(x, back, end, back); y = Log(s)", 0, 0.693),
    ],
)
def test_the_usual_layers_are_proved_for_many_sizes_at_once(runner, text, lo, hi):
    weights = {"taps": np.ones((1, 1, 4), "f"), "unit": np.ones(1, "f"), "back": [-1]}
    model = model_of(text, {"x": [1, 1, "n"]}, end=[10**9], **weights)
    report = analyse(runner, model, {"x": (1, 2)}, {"n": MANY})
    assert soundness.is_safe(report), report.findings
    for expected, found in zip((lo, hi), hull(report), strict=True):
        assert expected is None or found == pytest.approx(expected, rel=1e-2, abs=1e-4)


@pytest.mark.parametrize(
    ("moved", "place", "ends"),
    [
        ("Concat<axis = 0>(r, x)", 2, (2, 2)),
        ("Concat<axis = 0>(r, x)", 5, (-1, 5)),
        ("Pad(r, pads, one)", 4, (1, 4)),
        ("Slice(r, back, end)", 0, (3, 9)),
    ],
)
def test_a_place_has_what_any_size_puts_there_and_no_more(runner, moved, place, ends):
    text = f"i = Range(i0, len, i1); r = Cast<to = 1>(i); m = {moved}; y = Gather(m, place)"
    model = model_of(text, place=np.int64(place), pads=[0, 3], back=[-1], end=[99])
    assert hull(analyse(runner, model, {"x": (-1, -1)}, {"n": (4, 10)})) == ends


@pytest.mark.parametrize(
    ("use", "safe"), [("Max(l, x)", True), ("Add(l, x)", False), ("Mul(l, r)", False)]
)
def test_minus_infinity_from_sizes_alone_is_a_mask_as_at_one_size(runner, use, safe):
    model = model_of(f"i = Range(i0, len, i1); r = Cast<to = 1>(i); l = Log(r); y = {use}")
    for sizes in (9, (2, MANY[1])):
        assert soundness.is_safe(analyse(runner, model, {"x": (1, 2)}, {"n": sizes})) == safe


def test_float16_overflows_at_two_sizes(runner):
    model = model_of("d = Sub(size, bad); q = Div(x, d); y = Mul(q, q)", bad=37.5)
    options = {"as_dtype": dtype_of(np.dtype("f2")), "search_seconds": 30}
    report = analyse(runner, model, {"x": (0, 200)}, {"n": (1, 512)}, **options)
    assert report.verdict == report.VERDICT_DEFECT
    assert list(report.witness[0].tensor.shape) in ([37], [38])


def test_a_position_is_below_the_length(runner):
    model = model_of("r = Range(i0, len, i1); d = Sub(len, r); y = Cast<to = 1>(d)")
    assert hull(analyse(runner, model, {"x": (0, 1)}, {"n": (1, 512)})) == (1, 512)


def test_a_shape_with_no_formula_is_bounded_size_by_size(runner):
    text = "r = Sqrt(size); k = Cast<to = 7>(r); u = Unsqueeze(k, first); s = Slice(x, first, u);"
    model = model_of(text + "y = ReduceSum(s)", first=[0])
    assert hull(analyse(runner, model, {"x": (1, 1)}, {"n": (4, 99)})) == (2, 9)
    report = analyse(runner, model, {"x": (1, 1)}, {"n": (4, 10**6)})
    assert report.verdict == report.VERDICT_UNKNOWN
    [finding] = report.findings
    assert finding.op_type == "Slice"
    assert "give --dim narrower ranges" in finding.reason
    assert hull(report) == (-np.inf, np.inf)


def test_a_size_that_the_model_refuses_is_named(runner):
    model = model_of("y = Reshape(x, pairs)", pairs=[-1, 2])
    assert "with n=99: " in refusal(runner, model, {"x": (0, 1)}, {"n": (2, 100)})


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ({"n": (5, 2)}, {}, "--dim n=5:2: the low end is above the high end"),
        ({"n": (-1, 2)}, {}, "--dim n=-1:2: a size can't be negative"),
        ({"n": 1, "k": (1, 2)}, {}, "no input has a size named 'k'"),
        ({"n": (1, 2)}, {"shapes": {"x": {"sizes": [3]}}}, "has its shape from --shape"),
    ],
)
def test_a_wrong_range_of_sizes_is_refused(runner, sizes, options, message):
    assert message in refusal(runner, model_of("y = Neg(x)"), {"x": (0, 1)}, sizes, **options)


def test_inputs_take_patterns(runner):
    inputs = dict.fromkeys(["x", "past_key", "past_value", "past_default"], ())
    model = model_of("y = Neg(past_default)", inputs | {"x": [1]}, past_default=7.0)
    report = analyse(runner, model, {"past_key": (3, 4), "*": (0, 1), "past*": (1, 2)}, {})
    ends = [hull(report, name) for name in ("x", "past_key", "past_value", "y")]
    assert ends == [(0, 1), (3, 4), (1, 2), (-7, -7)]
    for pattern in ("future*", "*default"):
        message = refusal(runner, model, {"*": (0, 1), pattern: (0, 1)}, {})
        assert f"'{pattern}' matches no input" in message
