"""Trains a linear layer whose matrix of 512 by 512 is a tensor train of 5,120 numbers."""

import math

import torch

import einloom.torch

MODE, RANK = 8, 8
WIDTH = MODE**3


class TensorTrain(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        shapes = [(MODE, MODE, RANK), (RANK, MODE, MODE, RANK), (RANK, MODE, MODE)]
        scale = (WIDTH * RANK**2) ** (-1 / 6)  # So that outputs are as large as inputs.
        self.cores = torch.nn.ParameterList(scale * torch.randn(shape) for shape in shapes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.reshape(-1, MODE, MODE, MODE)
        return einloom.torch.einsum("nijk,iar,rjbs,skc->nabc", x, *self.cores).flatten(1)


torch.manual_seed(0)
teacher, student = TensorTrain().requires_grad_(False), TensorTrain()
optimizer = torch.optim.Adam(student.parameters(), lr=0.01)
losses = [math.inf]
while losses[-1] > 1e-4 and len(losses) < 2000:
    x = torch.randn(64, WIDTH)
    loss = torch.nn.functional.mse_loss(student(x), teacher(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

assert losses[-1] <= 1e-4
print(f"The loss fell from {losses[1]:.2f} to {losses[-1]:.5f} in {len(losses) - 1} steps")
