"""`einloom ranges` tells what it measured apart from what it proved, and explains its status."""

import numpy as np
import pytest
from ranges_support import bounds, ranges, save_model

from onnx_support import make_model, node

RNG = np.random.default_rng(0)
# The angles are too large for float16, and the product beside them is harmless.
ROTARY = make_model(
    [
        node("Mul", "place rates", "a", name="rotary/angle"),
        node("Cos", "a", "c", name="rotary/cos"),
        node("MatMul", "x w", "p", name="project"),
        node("Mul", "p c", "y", name="turn"),
    ],
    {"x": ("float32", ["seq", 32]), "place": ("float32", ["seq", 1])},
    {"y": ("float32", ["seq", 32])},
    {"w": RNG.standard_normal((32, 32), "f") / 6, "rates": RNG.uniform(0.5, 1, 32).astype("f")},
)
LIMITS = {"x": (-1, 1), "place": (0, 8191)}
HALF = ["--dim=seq=8", "--as=float16", "-o", "half.onnx"]
SUM = make_model(
    [node("Concat", ["past.key", "past.value", "x"], "c", axis=0), node("ReduceSum", "c", "y")],
    {
        "past.key": ("float32", ["past"]),
        "past.value": ("float32", ["past"]),
        "x": ("float32", ["seq"]),
    },
    "y",
)


def text_of(cli, *flags, status):
    limits = [f"--input={name}={lo}:{hi}" for name, (lo, hi) in LIMITS.items()]
    return cli.run("ranges", save_model(cli, ROTARY), *limits, *flags, status=status)[0]


def kept(result):
    return {it["node"] for it in result["accuracy"]["nodes"] if it["kept"]}


def test_the_json_has_what_was_measured(cli):
    x = RNG.uniform(-1, 1, (3, 8, 32)).astype("f")
    np.savez(cli.folder / "in.npz", x=x, place=np.full((8, 1), 5001, "f"))
    result = ranges(cli, ROTARY, LIMITS, *HALF, "--samples=in.npz")
    accuracy = result["accuracy"]
    assert (result["passes"], accuracy["met"], accuracy["tolerance"]) == (True, True, 0.01)
    assert (accuracy["samples"], accuracy["trials"] > 0) == (3, True)
    for [error] in (result["errors"], accuracy["trial_errors"]):
        assert error["name"] == "y"
        assert 0 < error["relative"] <= 0.01
    nodes = {it["node"]: it for it in accuracy["nodes"]}
    assert list(nodes) == ["rotary/angle", "rotary/cos", "project", "turn"]
    project = nodes["project"]
    assert (project["op_type"], project["kept"]) == ("MatMul", False)
    assert project["multiply_adds"] == 8 * 32 * 32
    assert 0 < project["added"] <= project["error"] < 0.01
    assert nodes["rotary/angle"]["kept"]
    assert 0.9 < accuracy["converted_share"] <= 1


def test_without_as_nothing_is_measured(embedded):
    result = ranges(embedded, ROTARY, LIMITS, "--dim=seq=8")
    assert (result["passes"], result["accuracy"], result["dim_ranges"]) == (True, None, {})


@pytest.mark.parametrize(("text", "share"), [("0.002", 0.002), ("2%", 0.02), ("1e-4%", 1e-6)])
def test_a_tolerance_is_a_share_or_a_percentage(embedded, text, share):
    accuracy = ranges(embedded, ROTARY, LIMITS, *HALF, "--tolerance", text)["accuracy"]
    assert accuracy["tolerance"] == pytest.approx(share)
    assert accuracy["trial_errors"][0]["relative"] <= share


def test_patterns_choose_nodes_by_name_and_by_operator(cli):
    assert kept(ranges(cli, ROTARY, LIMITS, *HALF, "--keep=MatMul", "--keep=t*n")) >= {
        "project",
        "turn",
    }
    result = ranges(cli, ROTARY, LIMITS, *HALF, "--convert=*", "--keep=Cos")
    assert kept(result) == {"rotary/cos"}
    assert (result["mixed"]["verdict"], result["passes"]) == ("safe", False)


def test_the_text_says_where_a_miss_arises_and_why_it_fails(embedded):
    text = text_of(embedded, *HALF, "--convert=rotary/*", status=1)
    assert "Measured, not proved: in true 16 bits, the mixed-precision model misses the" in text
    assert "tolerance of 1%, on 0 samples and" in text
    worst = text.split("The nodes that add the most error:\n")[1].splitlines()[1]
    assert worst.split()[2:] == ["converted", "Cos", "rotary/cos"]
    assert "half.onnx, the written model: safe. It is proved" in text
    assert text.endswith("The exit status is 1, since the written model misses the tolerance.\n")
    assert (embedded.folder / "half.onnx").exists()


def test_the_text_says_what_a_status_of_0_rests_on(embedded):
    assert "meets the tolerance, and is proved safe." in text_of(embedded, *HALF, status=0)
    assert "The error counts only with -o" in text_of(embedded, *HALF[:2], status=0)


def test_a_tolerance_lets_a_model_pass_with_no_proof(embedded):
    # The argument of Log is at least 1, which bounds don't show.
    nodes = [
        node("Sin", "x", "s"),
        node("Cos", "x", "c"),
        node("Pow", "s two", "ss"),
        node("Pow", "c two", "cc"),
        node("Concat", "ss cc", "both", axis=0),
        node("ReduceSum", "both", "sum"),
        node("Log", "sum", "y"),
    ]
    model = make_model(nodes, {"x": ("float32", [8])}, "y", {"two": np.float32(2)})
    command = ["ranges", save_model(embedded, model), "--input=x=-9:9", *HALF[1:]]
    command.append("--search-seconds=0.2")
    text, _ = embedded.run(*command, status=1)
    assert "meets the tolerance, but is not proved safe. With --tolerance" in text
    text, _ = embedded.run(*command, "--tolerance=1%")
    assert "the written model: unknown" in text
    assert "is 0, since the written model meets the tolerance, and nothing was found" in text


def test_the_text_says_that_a_masked_defect_passes_with_a_tolerance(embedded):
    nodes = [node("Log", "x", "l"), node("Greater", "x half", "g"), node("Where", "g l x", "y")]
    model = make_model(nodes, {"x": ("float32", [8])}, "y", {"half": np.float32(0.5)})
    command = ["ranges", save_model(embedded, model), "--input=x=-1:2", *HALF[1:]]
    assert "meets the tolerance, but has a defect" in embedded.run(*command, status=1)[0]
    assert "each defect that was found is masked" in embedded.run(*command, "--tolerance=1%")[0]


def test_a_size_may_be_0_or_have_a_range_and_inputs_may_match_a_pattern(cli):
    result = ranges(cli, SUM, {"*": (1, 2), "past.*": (5, 6)}, "--dim=past=0", "--dim=seq=1:512")
    assert result["dim_ranges"] == {"seq": {"lo": 1, "hi": 512}}
    assert [(it["name"], it["lo"], it["shape"], it["dims"]) for it in result["assumptions"]] == [
        ("past.key", 5, [0], [None]),
        ("past.value", 5, [0], [None]),
        ("x", 1, [512], ["seq"]),
    ]
    lo, hi = bounds(result, "y")
    assert lo <= 1 and 1024 <= hi < 1025


def test_the_text_names_a_range_of_sizes(embedded):
    rows = [line.split() for line in text_of(embedded, "--dim=seq=1:9", status=0).splitlines()]
    assert ["x", "float32", "seq", "x", "32", "-1", "to", "1"] in rows
    assert ["seq", "(size)", "1", "to", "9"] in rows


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--dim seq=1:", "seq=1:512"),
        ("--dim seq=:4", "seq=1:512"),
        ("--dim seq=-1:4", "seq=1:512"),
        ("--dim seq=1:2:3", "seq=1:512"),
        ("--dim seq=1:inf", "seq=1:512"),
        ("--dim seq=1.5", "seq=1:512"),
        ("--dim seq=4:1", "--dim: 'seq=4:1' is not a range, since LO is more than HI"),
        ("--dim seq=4 --dim seq=1:4", "'seq' is given twice"),
        ("--tolerance 1%", "--as"),
        ("--keep Cos", "--as"),
        ("--convert Cos", "--as"),
        ("--as float16 --tolerance %", "1e-3 or 1%"),
        ("--as float16 --tolerance 1%%", "1e-3 or 1%"),
        ("--as float16 --tolerance=-1", "1e-3 or 1%"),
        ("--as float16 --tolerance nan", "1e-3 or 1%"),
    ],
)
def test_wrong_flags_are_refused(embedded, flags, words):
    assert words in embedded.refusal("ranges", save_model(embedded, ROTARY), *flags.split())
