"""A conversion is right on inputs that trials seldom draw, and beside masks and chance."""

import numpy as np
import pytest
from ranges_support import save_model
from test_half_accuracy import convert, error_on, f32, kept, parse

from cli_support import Cli

BRANCHES = """(float[2] x, int64 b) => (float[2] y) { q = Equal(b, j) y = If(q) <
    then_branch = t () => (float[2] o) { a = Mul(x, c) o = Sin(a) },
    else_branch = e () => (float[2] p) { p = Tanh(x) }> }"""

# The graph, its constants, the ranges, and an input that shows the harm.
CASES = {
    "equal_ids": (
        "(int64[2] i) => (float[2] y) { a = Cast<to=1>(i) m = Equal(a, c) y = Where(m, u, v) }",
        {"c": 30001.0, "u": 0.0, "v": 1.0},
        {"i": (0, 50000)},
        {"i": np.int64([30001, 30002])},
    ),
    "near_places": (
        "(int64[1] i, int64[1] j) => (float[1] y) { p = Cast<to=1>(i) q = Cast<to=1>(j)"
        " d = Sub(p, q) e = Abs(d) n = Neg(e) y = Exp(n) }",
        {},
        {"i": (0, 30000), "j": (0, 30000)},
        {"i": np.int64([20003]), "j": np.int64([20004])},
    ),
    "rare_branch": (
        BRANCHES,
        {"c": 300.0, "j": np.int64(777)},
        {"x": (0, 16), "b": (0, 100000)},
        {"x": f32([15.003, 11.31]), "b": np.int64(777)},
    ),
    "masked_output": (
        "(float[64] x, bool[64] m) => (float[64] y)"
        " { a = Add(x, c) s = Sub(a, c) y = Where(m, s, fill) }",
        {"c": 2000.0, "fill": -1e4},
        {"x": (-1, 1), "m": (0, 1)},
        {"x": f32(np.linspace(-1, 1, 64)), "m": np.ones(64, bool)},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_that_meets_the_tolerance_is_right_on_a_rare_input(cli, name):
    text, constants, inputs, feed = CASES[name]
    model = parse(text, **constants)
    assert convert(cli, model, inputs)["accuracy"]["met"]
    assert error_on(cli, model, feed) < 0.01


@pytest.mark.parametrize("seed", ["", "<seed=3.0>"])
def test_chance_is_no_error_and_hides_none(cli, seed):
    text = f"""(float[64] x) => (float[64] y)
        {{ r = RandomNormalLike{seed}(x) a = Add(x, c) s = Sub(a, c) y = Add(s, r) }}"""
    result = convert(cli, parse(text, c=2000.0), {"x": (-1, 1)})
    assert result["accuracy"]["met"]
    assert kept(result) == "a s"
    assert ((cli.folder / "mixed.onnx").read_bytes().count(b"seed") > 0) == bool(seed)


def test_the_shortest_input_alone_passes_no_model(embedded, start_daemon):
    model = parse("(float[n,1] x) => (float[n,n] y) { t = Transpose(x) y = Add(x, t) }")
    address = start_daemon("--memory-budget", "24MiB").address
    remote = Cli(embedded.program, embedded.folder, "--server", address)
    flags = ["--input=x=0:1", "--dim=n=1:4000", "--as=float16", "-o", "mixed.onnx"]
    message = remote.refusal("ranges", save_model(remote, model), *flags)
    assert "can't be measured at the greatest sizes" in message
