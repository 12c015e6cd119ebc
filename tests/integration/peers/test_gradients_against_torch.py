"""Seeded random networks, whose gradients PyTorch's autograd finds too."""

import numpy as np
import pytest
import torch

import einloom
from gradient_support import assert_close, random_network

pytestmark = pytest.mark.usefixtures("package_environment")


def autograd(function, operands, cotangent):
    leaves = [torch.tensor(operand, requires_grad=True) for operand in operands]
    value = function(*leaves)
    gradients = torch.autograd.grad(value, leaves, torch.tensor(cotangent).to(value.dtype))
    return value.detach().numpy(), [it.resolve_conj().numpy() for it in gradients]


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("seed", range(100))
def test_gradients_are_those_of_autograd(seed, dtype):
    expr, operands, cotangent = random_network(seed, dtype)
    rng = np.random.default_rng(seed)
    operands = [np.where(rng.random(it.shape) < 0.2, 0, it) for it in operands]
    # Some operands of a complex network are real.
    operands[1:] = [it.real.copy() if rng.random() < 0.3 else it for it in operands[1:]]

    def contract(*leaves):
        return torch.einsum(expr, *(leaf.to(leaves[0].dtype) for leaf in leaves))

    got = einloom.value_and_grad(expr, *operands, cotangent=cotangent)
    assert_close(got, autograd(contract, operands, cotangent))


@pytest.mark.parametrize("seed", range(100))
def test_marginals_are_the_gradients_of_the_logarithm(seed):
    expr, operands, cotangent = random_network(seed)

    def contract(*leaves):
        return torch.einsum(expr, *map(torch.exp, leaves)).log()

    got = einloom.value_and_grad(expr, *operands, cotangent=cotangent, semiring="log")
    assert_close(got, autograd(contract, operands, cotangent))
