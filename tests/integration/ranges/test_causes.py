"""One fault doesn't hide another, and what is harmless isn't blamed."""

import numpy as np
import pytest
from ranges_support import ranges, save_model
from test_steering import parse
from test_verdicts import summary

F = np.float32
BRIEF = "--search-seconds=2"


def with_samples(cli, model, limits, samples, *flags):
    np.savez(cli.folder / "in.npz", **samples)
    return summary(ranges(cli, model, limits, "--samples=in.npz", BRIEF, *flags))


def test_an_overflow_is_listed_although_other_inputs_fail_before_it(embedded):
    model = parse("(float[1] x) => (float[1] y) { e = Exp(x) y = Mul(e, e) }")
    found = with_samples(embedded, model, {"x": (0, 100)}, {"x": F([[100], [60]])})
    assert found == [("e", "defect"), ("y", "defect")]


@pytest.mark.parametrize("last", ["Mul(s, s)", "MatMul(s, w)"])
def test_an_overflow_is_listed_beside_elements_that_are_nan(embedded, last):
    # The first row is NaN in every run.
    text = f"""(float[2,1] x) => (float[2,1] y)
        {{ t = Mul(x, signs) r = Sqrt(t) s = Mul(r, big) y = {last} }}"""
    model = parse(text, signs=F([[-1], [1]]), big=1e30, w=F([[1e30]]))
    found = summary(ranges(embedded, model, {"x": (1, 2)}, BRIEF))
    assert found == [("r", "defect"), ("y", "defect")]


MASKED = parse(
    """(float[2,3] pad, float[2,3] x) => (float[2,3] y)
    { bias = Mul(pad, lowest) w = Softmax(bias) s = Add(w, x) wide = MatMul(s, m)
      more = Add(wide, wide) y = Tanh(more) }""",
    lowest=np.finfo(F).min,
    m=np.full((3, 3), 100, F),
)


@pytest.mark.parametrize(
    ("value", "hidden"), [(10, []), (150, ["more"]), (300, ["wide"]), (2000, [])]
)
def test_a_sample_in_range_shows_the_first_overflow_behind_a_lost_mask(embedded, value, hidden):
    samples = {"pad": np.zeros((2, 3), F), "x": np.full((2, 3), value, F)}
    limits = {"pad": (0, 1), "x": (0, 1000)}
    found = with_samples(embedded, MASKED, limits, samples, "--as=float16")
    assert found == [(node, "defect") for node in ["bias", "w", *hidden]]


POSITIONS = "n = Size(x) r = Range(zero, n, one) f = Cast<to=1>(r) l = Log(f)"
BRANCH = """big = Greater(n, one) b = If(big) <then_branch = a () => (float[n] p) { p = Add(x, l) },
    else_branch = c () => (float[n] q) { q = Neg(x) }>"""


@pytest.mark.parametrize(
    ("rest", "blamed"),
    [
        ("first = Less(r, one) b = Where(first, f, l) y = Add(x, b)", None),
        ("i = Cast<to=7>(l) k = Max(i, zero) y = Gather(x, k)", None),
        ("m = Add(x, l) y = Softmax(m)", None),
        ("m = Add(x, mask) y = Softmax(m)", None),
        (BRANCH + " y = Exp(b)", None),
        (BRANCH + " y = Add(b, x)", "l"),
        ("y = Add(x, l)", "l"),
        ("y = Add(l, l)", "l"),
        ("d = Sub(x, x) m = Mul(d, l) no = IsNaN(m) y = Where(no, x, m)", "l"),
        ("y = Add(x, mask)", "y"),
        ("m = Add(x, l) e = Exp(m) y = Tanh(e)", "e"),
        ("b = Max(l, f) d = Sub(x, x) bad = Log(d) y = Max(bad, b)", "bad"),
    ],
)
def test_an_infinity_from_shapes_is_blamed_only_if_it_does_harm(embedded, rest, blamed):
    text = f"(float[n] x) => (float[n] y) {{ {POSITIONS} {rest} }}"
    model = parse(text, zero=0, one=1, mask=F([0, 0, -np.inf, 0]))
    np.save(embedded.folder / "x.npy", F([1, 2, 3, 100 if blamed == "e" else 4]))
    command = ("run", save_model(embedded, model), "--input=x=x.npy", "--find-non-finite")
    [reply] = embedded.json(*command, status=int(blamed is not None))
    assert (reply["first_non_finite"] or {}).get("node") == blamed
