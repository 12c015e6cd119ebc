"""What --dump shows of a contraction, a model and an operator, embedded and through a daemon."""

import numpy as np
import onnx
import pytest

from onnx_support import make_model, node

X = np.arange(64 * 96, dtype="f4").reshape(64, 96) % 7


def dump(cli, stage, *args):
    return cli.json(*args, "--dump", stage)[0]["dump"]


def compiles_products(cli):
    return cli.json("status")[0]["isa"] in ("avx2", "avx512")


@pytest.fixture
def model(cli):
    nodes = [
        node("Add", "x x", "twice", name="line\nbreak"),
        node("Relu", "twice", "y"),
        node("Transpose", "x", "t"),
    ]
    onnx.save(make_model(nodes, {"x": X}, "y t"), cli.folder / "m.onnx")
    return ["run", "m.onnx", "--input", "x=" + cli.save(x=X)[0], "-o", "out.npz"]


def test_the_stages_of_a_model(cli, model):
    primitives = dump(cli, "primitives", *model)
    assert '%1 = map %0 %0: float32 64x96 for Add "line\\nbreak"\n' in primitives
    assert "group" not in primitives
    assert dump(cli, "groups", *model).count("group") == 1

    program = dump(cli, "program", *model)
    assert 'Add "line\\nbreak", Relu "y": compiled loops' in program
    assert "\n  on input0 input0 output0" in program
    assert 'step 1 for Transpose "t"' in program
    assert "on input0 output1" in program
    assert "einloom_loops:" in dump(cli, "assembly", *model)
    assert "loops" in dump(cli, "ir", *model)
    np.testing.assert_array_equal(cli.load("out.npz")["t"], X.T)


def test_repeats_print_it_once(cli, model):
    assert dump(cli, "program", *model, "--repeat", 3) == dump(cli, "program", *model)


def test_compute_mode_has_no_stages(cli, model):
    assert "only compile mode" in cli.refusal(*model, "--mode", "compute", "--dump", "ir")


def test_the_stages_of_a_contraction(cli):
    files = cli.save(a=X[:, :4].copy(), b=X[:4, :8].copy(), c=X[:8, :8].astype("f2"))
    einsum = ["einsum", "ij,jk,kl->il", *files, "-o", "out.npy"]
    assert "multiply-adds" in dump(cli, "primitives", *einsum)
    groups = dump(cli, "groups", *einsum)
    assert (groups.count("a copy"), groups.count("a product")) == (0, 2)
    assert ": float16" in dump(cli, "program", *einsum)
    assert ("einloom_product:" in dump(cli, "assembly", *einsum)) == compiles_products(cli)
    np.testing.assert_array_equal(cli.load("out.npy"), X[:, :4] @ X[:4, :8] @ X[:8, :8])


def test_an_operator_is_a_model_of_one_node(cli):
    call = ["call", "ai.onnx.Softmax", *cli.save(x=X), "-o", "out.npy"]
    primitives = dump(cli, "primitives", *call)
    assert "reduce by max" in primitives
    assert "reduce by sum" in primitives
    assert dump(cli, "program", *call).count("step ") == 1
