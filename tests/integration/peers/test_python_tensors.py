"""The Python package beside PyTorch and JAX."""

import subprocess
import sys

import jax
import numpy as np
import pytest
import torch

import einloom

pytestmark = pytest.mark.usefixtures("package_environment")


@pytest.mark.parametrize("name", ["int32", "float16", "bfloat16", "float32", "complex64"])
def test_their_tensors_are_operands(name):
    a = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
    result = einloom.einsum("ij,j", a, jax.numpy.ones(2, name))
    assert (result.dtype.name, result.tolist()) == (name, [3, 5, 7])


def test_a_conjugated_view_is_conjugated_and_out_is_written_in_place():
    z, out = torch.tensor([1 + 2j]), torch.zeros(4, dtype=torch.complex64)
    einloom.einsum("i,i,j->j", z.conj(), z, torch.ones(2), out=out[::2])
    assert out.tolist() == [5, 0, 5, 0]
    with pytest.raises(ValueError, match="read-only"):
        einloom.einsum("i", np.ones(2, "f4"), out=jax.numpy.zeros(2))


def test_what_needs_gradients_is_refused():
    weight = torch.ones(3, requires_grad=True)
    with pytest.raises(TypeError, match="gradients"):
        einloom.einsum("i->", weight)
    with torch.no_grad():
        assert einloom.einsum("i->", weight) == 3
    with pytest.raises(TypeError, match=r"jax\.jit, grad"):
        jax.grad(lambda x: einloom.einsum("i->", x))(jax.numpy.ones(3))


@pytest.mark.parametrize("step", [1, -1])
def test_it_is_imported_first_or_last(step):
    names = ["einloom", "onnx", "onnxruntime", "grpc", "torch", "jax"][::step]
    code = f"""
import {", ".join(names)}
text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) {{ y = Neg(x) }}'
y = einloom.load_model(onnx.parser.parse_model(text)).run({{"x": torch.ones(1)}})["y"]
print(jax.jit(lambda x: 2 * x)(y))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[-2.]\n"


def test_a_tangent_is_not_dropped():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2))
        with pytest.raises(TypeError, match="tangent"):
            einloom.einsum("i->", dual)


def test_autograd_learns_that_out_was_written():
    weight, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * saved).sum()
    einloom.einsum("i", torch.zeros(2), out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
