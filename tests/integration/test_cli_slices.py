"""Searches, memory limits, exported plans, ranges of slices and separate exponents in the CLI."""

import json
import re
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

# Every order of this has an intermediate 24 times the size of an operand.
EXPR = "abc,ade,bdf,cef->"
OPERANDS = list(np.random.default_rng(0).random((4, 24, 24, 24)))
VALUE = np.einsum(EXPR, *OPERANDS, optimize=("greedy", 1 << 20))
SHAPES = ("--shapes", ",".join(["24x24x24"] * 4), "--dtype", "float64")
PATH = [[0, 1], [0, 2], [0, 1]]


@pytest.fixture
def files(cli):
    return cli.save(**dict(zip("wxyz", OPERANDS, strict=True)))


def save_plan(cli, plan):
    (cli.folder / "plan.json").write_text(plan if isinstance(plan, str) else json.dumps(plan))
    return "--plan", "plan.json"


def regular_network(count, seed):
    """The arguments for a random network in which each operand has three bonds."""
    ends = np.random.default_rng(seed).permutation(3 * count) // 2
    terms = ["".join(chr(0x4E00 + end) for end in term) for term in ends.reshape(count, 3)]
    return ",".join(terms) + "->", "--shapes", ",".join(["2x2x2"] * count)


def test_a_limit_slices_the_plan_and_keeps_the_answer(cli, files):
    (whole,) = cli.json("plan", EXPR, *SHAPES, "--memory-limit", "none")
    assert (whole["sliced"], whole["slices"], whole["extra_multiply_adds"]) == ([], 1, 0)
    (plan,) = cli.json("plan", EXPR, *SHAPES, "--memory-limit", "1MiB")
    assert plan["peak_bytes"] <= 1 << 20 < whole["peak_bytes"]
    assert plan["slices"] == np.prod([-(-24 // item["block"]) for item in plan["sliced"]]) > 1
    assert plan["shapes"] == [[24, 24, 24]] * 4
    assert_allclose(cli.einsum(EXPR, *files, "--memory-limit", "1MiB"), VALUE, rtol=1e-12)


@pytest.mark.parametrize("own_path", [(), ("--path", PATH)])
def test_a_refusal_names_a_limit_that_works(cli, files, own_path):
    args = (EXPR, *files, *own_path, "--memory-limit")
    message = cli.refusal("einsum", *args, sum(array.nbytes for array in OPERANDS) + 8)
    least = re.search(r"\((\d+) bytes\)", message)[1]
    assert_allclose(cli.einsum(*args, least), VALUE, rtol=1e-10)


def test_the_ranges_of_an_exported_plan_add_up(cli, files):
    exported, _ = cli.run("--json", "plan", EXPR, *SHAPES, "--memory-limit", "600KiB")
    flags, plan = save_plan(cli, exported), json.loads(exported)
    assert cli.json("plan", EXPR, *SHAPES, *flags) == [plan | {"cached": False}]
    ranges = pairwise([0, 1, plan["slices"] // 2, plan["slices"]])
    parts = [cli.einsum(EXPR, *files, *flags, "--slices", f"{a}:{b}") for a, b in ranges]
    assert_allclose(sum(parts), VALUE, rtol=1e-12)


@pytest.mark.parametrize("limit", ["none", "460KiB"])
def test_a_range_counts_in_the_given_labels_whatever_the_limit_adds(cli, files, limit):
    args = ("語bc,語d×,bdf,c×f->", *files, "--path", PATH, "--sliced", "語:10,×:12")
    w, x, y, z = OPERANDS
    want = np.einsum(EXPR, w[20:], x[20:, :, :12], y, z[:, :12], optimize=("greedy", 1 << 20))
    assert_allclose(cli.einsum(*args, "--slices", "4:5", "--memory-limit", limit), want, rtol=1e-12)


def test_a_range_of_an_output_label_leaves_the_rest_zero(cli):
    a = np.arange(6.0).reshape(3, 2)
    flags = save_plan(cli, {"path": [[0, 1]], "sliced": ["i"], "note": None})
    result = cli.einsum("ij,kj->ik", *cli.save(a=a, b=a), *flags, "--slices", "1:2")
    assert_allclose(result, a @ a.T * [[0], [1], [0]])


def test_a_plan_from_windows_reads_the_same(embedded):
    plan = {"path": [[0.0, 1.0], *PATH[1:]], "sliced": ["b", {"label": "c", "block": 5.0}]}
    text = "\ufeff\r\n" + json.dumps(plan, indent=2).replace("\n", "\r\n") + "\r\n\r\n"
    (shown,) = embedded.json("plan", EXPR, *SHAPES, *save_plan(embedded, text))
    assert shown["sliced"] == [{"label": "b", "block": 1}, {"label": "c", "block": 5}]
    assert (shown["path"], shown["slices"]) == (PATH, 24 * 5)


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("", "plan.json: a plan must be one JSON object"),
        ('{"path": []}\n{"path": []}', "line 2"),
        (PATH, "plan.json: a plan must be one JSON object"),
        ({"sliced": []}, 'plan.json: the plan needs "path"'),
        ({"path": [[0, -1]]}, '"path"'),
        ({"path": [[0, 2**32 + 1], *PATH[1:]]}, '"path"'),
        ({"path": [[0, 7], *PATH[1:]]}, "path"),
        ({"path": PATH, "sliced": "a"}, '"sliced" must be a list'),
        ({"path": PATH, "sliced": ["a", {"block": 2}]}, 'item 1 of "sliced"'),
        ({"path": PATH, "sliced": [{"label": "a", "block": 0}]}, "block of label 'a'"),
        ({"path": PATH, "sliced": [7]}, "'7': the expression has no such label"),
        ({"path": PATH, "shapes": [24]}, '"shapes" must be'),
        ({"path": PATH, "shapes": [[24] * 3] * 3}, "for 3 operands, not 4"),
        ({"path": PATH, "shapes": [[24] * 3] * 3 + [[2]]}, "operand 3 of shape 2, not 24x24x24"),
    ],
)
def test_a_wrong_plan_file_is_refused(cli, plan, cause):
    flags = save_plan(cli, plan)
    assert cause in cli.refusal("einsum", EXPR, *SHAPES, *flags, "-o", "out.npy")
    assert cause in cli.refusal("plan", EXPR, *SHAPES, *flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--plan", "missing.json"), "missing.json"),
        (("--plan", "plan.json", "--path", PATH), "excludes"),
        (("--sliced", "a"), "--path"),
        (("--slices", "0:1"), "--plan"),
        (("--path", PATH, "--sliced", "a:0"), "--sliced: 'a:0'"),
        (("--path", PATH, "--sliced", "é"), "'é': the expression has no such label"),
        (("--path", PATH, "--sliced", "a,a"), "twice"),
        (("--path", PATH, "--sliced", "a", "--slices", "3"), "--slices: '3'"),
        (("--path", PATH, "--sliced", "a", "--slices", "3:3"), "within 0:24"),
        (("--path", PATH, "--sliced", "a", "--slices", "0:25"), "within 0:24"),
        (("--exponent", "--add-to", "a.npy"), "excludes"),
        (("--search-trials", "4", "--search-seconds", "1"), "excludes"),
    ],
)
def test_wrong_flags_are_refused(cli, flags, cause):
    assert cause in cli.refusal("einsum", EXPR, *SHAPES, *flags)


@pytest.mark.parametrize("power", [400, -400])
@pytest.mark.parametrize("limit", ["none", "1MiB"])
def test_an_exponent_keeps_a_value_past_float64(cli, power, limit):
    scaled = {name: np.ldexp(array, power) for name, array in zip("wxyz", OPERANDS, strict=True)}
    args = ("einsum", EXPR, *cli.save(**scaled), "--memory-limit", limit, "-o", "out.npy")
    assert "exponent" not in cli.json(*args)[0]
    assert cli.load("out.npy") == (np.inf if power > 0 else 0)
    exponent = cli.json(*args, "--exponent")[0]["exponent"]
    assert_allclose(np.ldexp(cli.load("out.npy"), exponent - 4 * power), VALUE, rtol=1e-12)
    assert cli.run(*args, "--exponent")[0] == f"the result is out.npy times 2^{exponent}\n"


def test_the_exponent_is_shown_with_the_values(cli):
    output, _ = cli.run("einsum", ",", *cli.save(a=2.0**1000, b=2.0**900), "--exponent")
    mantissa, exponent = re.fullmatch(r"scalar float64\n(.+)\ntimes 2\^(\d+)\n", output).groups()
    assert Fraction(mantissa) * 2 ** int(exponent) == 2**1900
    assert "float" in cli.refusal("einsum", "i", "--shapes", "2", "--dtype", "int32", "--exponent")


def test_a_seed_and_trials_repeat_a_search(cli):
    def search(seed):
        cli.run("cache", "clear")
        flags = ("--search-trials", "2", "--search-seed", seed, "--memory-limit", "none")
        return cli.json("plan", *regular_network(100, 0), *flags)[0]["path"]

    assert search(1) == search(1) != search(2)


def test_an_interrupted_search_leaves_its_plan(cli):
    cli.run("cache", "clear")
    args = ("plan", *regular_network(100, 1), "--search-seconds", "1000", "--memory-limit", "none")
    cli.interrupt(*args, once=rb"planning [3-9] s")
    assert [entry["kind"] for entry in cli.json("cache", "list")] == ["plan"]


def test_a_long_sliced_contraction_shows_progress_and_stops(cli):
    shapes = ",".join(["100x100x100"] * 4)
    args = ("einsum", EXPR, "--shapes", shapes, "--path", PATH, "--sliced", "a,b,c,d,e")
    gauge = rb"" if "--server" in cli.options else rb"\] +\d+% "
    cli.interrupt(*args, "-o", "out.npy", once=gauge + rb"contracting")
    assert not list(cli.folder.iterdir())
