"""Verdicts, findings and witnesses of `einloom ranges`, and what it refuses."""

import numpy as np
import pytest
from ranges_support import bounds, input_flags, ranges, save_model

from onnx_support import endless_loop, info, make_graph, make_model, node, reference

F = np.float32
MIX = np.random.default_rng(3).normal(size=(96, 1)).astype(F)
SCALAR, FLAG = ("float32", []), ("bool", [])


def steps(text):
    """Nodes from "y = Op a b; ...". They have no names, and so go by their outputs."""
    parts = [step.split() for step in text.split(";")]
    return [node(op, inputs, output) for output, _, op, *inputs in parts]


def program(text, shapes, dtype="float32", **weights):
    """A model whose last node gives its output."""
    nodes = steps(text)
    weights = {k: np.asarray(v, dtype) if isinstance(v, float) else v for k, v in weights.items()}
    inputs = {k: v if isinstance(v, tuple) else (dtype, v) for k, v in shapes.items()}
    return make_model(nodes, inputs, nodes[-1].output, weights)


def summary(result):
    return [(it["node"], it["status"]) for it in result["findings"]]


def replay(cli, model, limits, tensor):
    """The tensor in ONNX Runtime on the witness, which must lie in range."""
    witness = dict(cli.load("witness.npz"))
    for name, (lo, hi) in limits.items():
        low, high = np.array([lo, hi]).astype(witness[name].dtype)
        assert low <= witness[name].min() and witness[name].max() <= high
    shown = type(model).FromString(model.SerializeToString())
    if tensor not in [it.name for it in model.graph.output]:
        shown.graph.output.append(info(tensor))
    return reference(shown, witness)[tensor]


def one_pass_deviation(shape):
    return program(
        "s = Mul x x; ms = ReduceMean s last; m = ReduceMean x last; sm = Mul m m; v = Sub ms sm;"
        "bad = Sqrt v",
        {"x": shape},
        last=np.array([-1]),
    )


# In each model the node "bad" fails.
DEFECTS = {
    "saturated tanh": (
        program("t = Tanh x; c = Sub one t; bad = Log c; y = Mul bad t", {"x": [3]}, one=1.0),
        {"x": (-2, 25)},
        "log_of_zero",
    ),
    "pole inside the range": (
        program("s = Mul x a; d = Sub s b; bad = Reciprocal d", {"x": [2]}, a=0.37, b=1.234),
        {"x": (1, 9)},
        "division_by_zero",
    ),
    "pole in float64": (
        program("d = Sub x c; bad = Div x d", {"x": [5]}, "float64", c=0.123456789),
        {"x": (-4, 9)},
        "division_by_zero",
    ),
    "two inputs meet": (
        program("d = Sub a b; bad = Div a d", {"a": [3], "b": [3]}),
        {"a": (1, 5), "b": (4.5, 11)},
        "division_by_zero",
    ),
    "opposite corners": (
        program("p = Mul a b; d = Sub c p; bad = Sqrt d", {"a": [1], "b": [1], "c": [1]}),
        {"a": (1, 2), "b": (1, 2), "c": (3.99, 50)},
        "outside_domain",
    ),
    "one corner of many": (
        program("z = MatMul x w; bad = Exp z", {"x": [1, 96]}, w=MIX * F(95 / abs(MIX).sum())),
        {"x": (-1, 1)},
        "overflow",
    ),
    "a narrow dip": (
        program(
            "d = Sub x c; s = Mul d d; r = ReduceSum s; m = Sub r e; bad = Sqrt m",
            {"x": [3]},
            c=F([0.3, -1.7, 2.2]),
            e=1e-3,
        ),
        {"x": (-5, 5)},
        "outside_domain",
    ),
    "cancellation": (one_pass_deviation([1, 5]), {"x": (-300, 300)}, "outside_domain"),
    "cancellation in rows": (one_pass_deviation([64, 48]), {"x": (0, 255)}, "outside_domain"),
    "squares underflow": (
        program("s = Mul x x; bad = Log s", {"x": [2]}),
        {"x": (1e-30, 1)},
        "log_of_zero",
    ),
    "a row is masked": (
        program(
            "m = Where keep x low; bad = Softmax m",
            {"keep": ("bool", [2, 40]), "x": [2, 40]},
            low=-np.inf,
        ),
        {"x": (-3, 3)},
        "indeterminate",
    ),
    "overflow beside a mask": (
        program("m = Add x mask; bad = Exp m", {"x": [2]}, mask=F([0, -np.inf])),
        {"x": (0, 100)},
        "overflow",
    ),
    "one token": (
        program(
            "row = Gather table id; bad = Log row",
            {"id": ("int64", [2])},
            table=F(np.arange(50) != 31),
        ),
        {"id": (0, 60)},  # Some are out of range, and those runs fail.
        "log_of_zero",
    ),
    "a large model": (
        program(
            "c = Conv x w; r = Relu c; n = ReduceL2 r; bad = Div r n; y = Mul bad r",
            {"x": [1, 2, 64, 64]},
            w=np.ones((4, 2, 3, 3), F),
        ),
        {"x": (-1, 1)},
        "division_by_zero",
    ),
}


@pytest.mark.parametrize("case", DEFECTS)
def test_a_defect_has_a_witness_that_breaks_onnx_runtime(embedded, case):
    model, limits, cause = DEFECTS[case]
    result = ranges(embedded, model, limits, "--witness", "witness.npz")
    assert result["verdict"] == "defect"
    assert summary(result) == [("bad", "defect")]
    assert (result["findings"][0]["cause"], result["findings"][0]["reach"]) == (cause, "reaches")
    assert not np.isfinite(replay(embedded, model, limits, "bad")).all()


def test_the_search_repeats_itself(embedded):
    model, limits, _ = DEFECTS["cancellation"]
    for name in ("a.npz", "b.npz"):
        ranges(embedded, model, limits, "--witness", name)
    assert np.array_equal(embedded.load("a.npz")["x"], embedded.load("b.npz")["x"])


def test_a_finding_gives_the_range_at_fault(embedded):
    model = program("size = Abs x; unit = Div x size", {"x": [4]})
    (finding,) = ranges(embedded, model, {"x": (-4, 2)})["findings"]
    assert "its divisor 'size' lies in [0, 4], which holds 0" in finding["reason"]
    assert [step["tensor"] for step in finding["chain"]] == ["x", "size"]


def test_without_a_search_a_defect_is_only_suspected(embedded):
    model = program("y = Log x", {"x": [4]})
    result = ranges(embedded, model, {"x": (0, 1)}, "--search-seconds", 0)
    assert (result["verdict"], summary(result)) == ("unknown", [("y", "suspect")])


def test_a_false_suspect_is_no_defect(embedded):
    model = program("c = Cos x; s = Sin x; t = Add c s; u = Add t k; y = Log u", {"x": [4]}, k=1.5)
    result = ranges(embedded, model, {"x": (-9, 9)})
    assert (result["verdict"], summary(result)) == ("unknown", [("y", "suspect")])


def test_what_follows_from_a_defect_is_left_out(embedded):
    model = program("e = Exp x; s = Mul e e; d = Sub s e; y = Mul d s", {"x": [4]})
    assert summary(ranges(embedded, model, {"x": (0, 100)})) == [("e", "defect")]


def test_separate_defects_are_all_listed_and_the_witness_is_for_the_first(embedded):
    model = program("first = Log x; d = Sub one x; second = Log d", {"x": [1]}, one=1.0)
    result = ranges(embedded, model, {"x": (0, 1)}, "--witness", "witness.npz")
    assert summary(result) == [("first", "defect"), ("second", "defect")]
    assert replay(embedded, model, {"x": (0, 1)}, "first") == -np.inf


def test_a_defect_that_a_where_hides_does_not_reach(embedded):
    model = program("l = Log x; ok = Greater x z; y = Where ok l z", {"x": [4]}, z=0.0)
    (finding,) = ranges(embedded, model, {"x": (0, 1)})["findings"]
    assert (finding["node"], finding["status"]) == ("l", "defect")
    assert finding["reach"] != "reaches"


def test_growing_bounds_are_reported_once(embedded):
    # A rotation keeps lengths, but widens a box by half each time. Linear bounds would see
    # through that, but end at a Gather.
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(16, 16)))[0].astype(F)
    layer = "g{0} = Gather x{0} order; x{1} = MatMul g{0} w; side{0} = Mul x{1} x{0}"
    text = ";".join(layer.format(i, i + 1) for i in range(50))
    order = np.random.default_rng(2).permutation(16)
    result = ranges(embedded, program(text, {"x0": [16]}, w=turn, order=order), {"x0": (-1, 1)})
    (finding,) = result["findings"]
    assert (result["verdict"], finding["status"]) == ("unknown", "too_loose")
    assert finding["reason"].startswith("bounds too loose from this node on")


def test_the_part_before_an_unknown_operator_is_searched(embedded):
    nodes = [node("Log", "x", "l"), node("Guess", "x", "y", domain="elsewhere")]
    model = make_model(nodes, {"x": ("float32", [2])}, "l y", domains=["elsewhere"])
    result = ranges(embedded, model, {"x": (0, 1)})
    assert summary(result) == [("l", "defect"), ("y", "suspect")]
    assert result["findings"][1]["cause"] == "nothing_known"


def test_a_defect_in_a_branch_is_confirmed(embedded):
    choice = node(
        "If",
        "flag",
        "y",
        then_branch=make_graph(steps("l = Log x; t = Tanh l"), {}, {"t": SCALAR}),
        else_branch=make_graph(steps("n = Neg x"), {}, {"n": SCALAR}),
    )
    model = make_model([choice], {"flag": FLAG, "x": SCALAR}, {"y": SCALAR})
    result = ranges(embedded, model, {"x": (0, 1)}, "--witness", "witness.npz")
    assert summary(result) == [("l", "defect")]
    assert dict(embedded.load("witness.npz")) == {"flag": True, "x": 0}


def test_a_defect_in_a_later_turn_of_a_loop_is_confirmed(embedded):
    body = make_graph(
        steps("again = Identity going; next = Log state"),
        {"turn": ("int64", []), "going": FLAG, "state": SCALAR},
        {"again": FLAG, "next": SCALAR},
    )
    loop = node("Loop", ["turns", "", "x"], "y", body=body)
    model = make_model([loop], {"x": SCALAR}, {"y": SCALAR}, {"turns": np.array(4)})
    result = ranges(embedded, model, {"x": (5, 100)}, "--witness", "witness.npz")
    assert summary(result) == [("next", "defect")]
    assert np.isnan(replay(embedded, model, {"x": (5, 100)}, "y"))


def test_the_search_gives_up_on_a_model_that_never_ends(embedded):
    model = endless_loop()
    model.graph.node.append(node("Log", "y", "z"))
    flags = ("--shape=x=2", "--search-seconds=0.2")
    assert ranges(embedded, model, {"x": (-1, 1)}, *flags)["verdict"] == "unknown"


def test_patterns_leave_single_numbers_alone_and_the_last_one_counts(embedded):
    weights = {"w.a": F([1, 2]), "w.b": F([3, 4]), "w.eps": 0.5}
    text = "p = Mul x w.a; q = Mul p w.b; r = Add q w.eps; y = Log r"
    model, limits = program(text, {"x": [2]}, **weights), {"x": (1, 1)}
    result = ranges(embedded, model, limits, "--weight=w.*=0:1", "--weight=*b=0:8")
    assert result["verdict"] == "safe"
    assert bounds(result, "r") == pytest.approx((0.5, 8.5), abs=1e-4)
    flags = ("--weight=*=0:1", "--weight=w.eps=0:1", "--witness=witness.npz")
    assert ranges(embedded, model, limits, *flags)["verdict"] == "defect"
    assert set(embedded.load("witness.npz")) == {"x", *weights}


def test_an_input_keeps_its_default_unless_it_is_given_a_range(embedded):
    model = program("y = Div x d", {"x": [2], "d": [2]}, d=F([1, 2]))
    assert ranges(embedded, model, {"x": (0, 1)})["verdict"] == "safe"
    assert ranges(embedded, model, {"x": (0, 1), "d": (0, 1)})["verdict"] == "defect"


def test_ends_become_values_of_the_type(embedded):
    inputs = {"h": ("float16", [1]), "f": SCALAR, "i": ("uint8", [1]), "b": FLAG}
    model = make_model([node("Identity", it, f"{it}2") for it in inputs], inputs, "h2 f2 i2 b2")
    result = ranges(embedded, model, {"h": (0.1, 1e9), "f": ("-inf", 0.1), "i": (2.5, 999)})
    assert result["verdict"] == "safe"
    assert bounds(result, "h") == (float(np.float16(0.1)), 65504)
    assert bounds(result, "f") == (float(np.finfo(F).min), float(F(0.1)))
    assert (bounds(result, "i"), bounds(result, "b")) == ((3, 255), (0, 1))


OPEN = make_model(
    steps("y = Mul x w; j = Neg k"),
    {"x": ("float32", ["N", 3]), "k": ("int32", [None, 2])},
    "y j",
    {"w": F([1, 2, 3])},
)
GOOD = {"x": (0, 1), "k": (0, 5)}


def test_all_that_is_missing_is_named_at_once(embedded):
    message = embedded.refusal("ranges", save_model(embedded, OPEN))
    for flag in ("--input x=LO:HI", "--input k=LO:HI", "--dim N=SIZE", "--shape k=SIZEx2"):
        assert flag in message


@pytest.mark.parametrize(
    ("limits", "flag", "words"),
    [
        ({"x": (2, 1)}, None, "x=2:1"),
        ({"x": ("nan", 1)}, None, "nan"),
        ({"k": (0.2, 0.8)}, None, "'k' is int32, and no such integer"),
        ({"z": (0, 1)}, None, "no input 'z'; it has x, k"),
        ({"w": (0, 1)}, None, "give it a range with --weight"),
        ({}, "--weight=v*=0:1", "'v*' matches no weight"),
        ({}, "--weight=x=0:1", "give it a range with --input"),
        ({}, "--dim=M=2", "no input has a size named 'M'"),
        ({}, "--shape=x=2x4", "fixes axis 1 at 3"),
        ({}, "--shape=x=2", "has 2 axes, not 1"),
        ({}, "--shape=z=2", "no input 'z'"),
    ],
)
def test_a_wrong_flag_is_refused(embedded, limits, flag, words):
    flags = [*input_flags(GOOD | limits), "--dim=N=2", "--shape=k=1x2", *filter(None, [flag])]
    assert words in embedded.refusal("ranges", save_model(embedded, OPEN), *flags)
