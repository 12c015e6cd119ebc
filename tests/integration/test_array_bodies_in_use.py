"""Bodies on whole arrays in compiled code, and in a series of calls."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from body_support import Domain
from compiled_support import Compiled, CompiledError

ROOT = Path(__file__).parents[2]
ATTENTION = """
from air import CREATE_DOMAIN, REGISTER_OP, OprProp
CREATE_DOMAIN("T", 5)
def rule(ctx, args, attrs): pass
entry = REGISTER_OP("A").description("a").set_arg_num(3).add_attr("causal", True, "c")
entry.add_prop(OprProp.EXPR).add_prop(OprProp.ATTR).type_and_shape_inference(rule).body(attention)
"""


def floats(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype("f4")


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


@pytest.fixture
def with_nn(embedded):
    embedded.run("domain", "register", ROOT / "od/domains/nn.py")
    return embedded


def test_the_first_program_of_the_manual_runs(embedded):
    (embedded.folder / "main.c").write_text(first_block("how-to/compiling.md", "c"))
    compiling, running = first_block("how-to/compiling.md", "sh").splitlines()
    embedded.run(*compiling.split()[1:])
    printed = subprocess.check_output(["sh", "-c", running], cwd=embedded.folder, text=True)
    assert printed == "0.090 0.245 0.665\n"


def test_a_compiled_softmax_serves_every_size(with_nn):
    code = Compiled(with_nn, "operator", "nn.SOFTMAX", "NxM")
    for shape in [(0, 0), (0, 3), (3, 0), (1, 1), (1, 9), (5, 1), (7, 37)]:
        x = floats(*shape)
        np.testing.assert_allclose(code.run(x)[0], softmax(x), rtol=1e-5)


def test_a_compiled_convolution_keeps_its_rule(with_nn):
    types = "Nx2xHx5", "3x2x3x3", "3"
    code = Compiled(with_nn, "operator", "nn.CONV", *types, "--attr", "padding=[1,1]")
    w, b = floats(3, 2, 3, 3), floats(3)
    for count, height in [(0, 3), (1, 1), (2, 6)]:
        x = floats(count, 2, height, 5)
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        wanted = np.einsum("nchwij,ocij->nohw", windows, w) + b[:, None, None]
        np.testing.assert_allclose(code.run(x, w, b, threads=2)[0], wanted, atol=1e-4)
    with pytest.raises(CompiledError, match="WRONG_SIZE"):
        code.run(floats(2, 2, 0, 5), w, b)


def test_the_attention_of_the_manual_compiles(embedded):
    example = first_block("reference/array-bodies.md", "python")
    (embedded.folder / "t.py").write_text(example + ATTENTION)
    embedded.run("domain", "register", "t.py")
    code = Compiled(embedded, "operator", "T.A", "2xSx8", "2xTx8", "2xTx8")
    for s, t in [(0, 0), (1, 1), (0, 4), (4, 0), (1, 7), (7, 1), (19, 23)]:
        q, k, v = floats(2, s, 8), floats(2, t, 8) * 2, floats(2, t, 8) + 1
        scores = np.where(np.arange(t) <= np.arange(s)[:, None], q @ k.mT * 8**-0.5, -np.inf)
        np.testing.assert_allclose(code.run(q, k, v)[0], softmax(scores) @ v, atol=1e-4)


@pytest.mark.parametrize(("name", "count"), [("SOFTMAX", 1), ("MATMUL", 2)])
def test_a_call_does_not_depend_on_earlier_ones(with_nn, name, count):
    with_nn.save(a=floats(37, 37), b=floats(50, 50))
    call = {"command": "call", "operator": f"nn.{name}", "dump": "ir"}
    jobs = [
        call | {"arguments": [f"{array}.npy"] * count, "output": f"y{i}.npy"}
        for i, array in enumerate("aba")
    ]
    (with_nn.folder / "jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
    first, _, last = with_nn.json("batch", "jobs.jsonl")
    assert first["result"]["dump"] == last["result"]["dump"]
    np.testing.assert_array_equal(with_nn.load("y0.npy"), with_nn.load("y2.npy"))


@pytest.mark.parametrize(
    "widening",
    [
        "if x.shape[1] > 600:\n        s = np.float64(1)",
        "s = np.float64(1) if x.shape[1] > 600 else s",
        "for _ in range(x.shape[1] // 600):\n        s = np.float64(1)",
    ],
)
def test_a_size_that_chooses_a_type_gives_the_same_bits_when_it_has_changed(embedded, widening):
    body = f"""
for i in range(x.shape[0]):
    s = x[i, 0]
    {widening}
    y[i, 0] = s * 1.1 / 3 + 0.7"""
    Domain(embedded, body)
    embedded.save(a=floats(21, 37), b=floats(18, 70), n=np.int64(0))
    jobs = [
        {"command": "call", "operator": "T.F0", "arguments": [f"{it}.npy", "n.npy"]}
        | {"output": f"y{i}.npy"}
        for i, it in enumerate("aba")
    ]
    embedded.json("batch", embedded.save_jobs(*jobs))
    np.testing.assert_array_equal(embedded.load("y0.npy"), embedded.load("y2.npy"))
