"""A small decoder and a small U-Net, as PyTorch's two exporters write them."""

import warnings

import numpy as np
import torch
from torch import nn
from torch.nn import functional

WORDS, WIDTH, HEADS = 200, 64, 4


class Block(nn.Module):
    """Causal attention with rotary positions, and a gated feed-forward layer."""

    def __init__(self):
        super().__init__()
        self.before_attention, self.before_mixing = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, angles):
        def rotate(heads):
            low, high = heads.chunk(2, -1)
            return heads * angles.cos() + torch.cat([-high, low], -1) * angles.sin()

        batch, length, _ = x.shape
        parts = self.project(self.before_attention(x)).split(WIDTH, -1)
        q, k, v = (it.view(batch, length, HEADS, WIDTH // HEADS).transpose(1, 2) for it in parts)
        attended = functional.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).reshape(batch, length, WIDTH))
        gate, value = self.widen(self.before_mixing(x)).chunk(2, -1)
        return x + self.narrow(functional.gelu(gate) * value)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.blocks = nn.Embedding(WORDS, WIDTH), nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(WIDTH, WORDS, bias=False)
        self.register_buffer("rates", 100.0 ** -torch.linspace(0, 1, WIDTH // HEADS // 2))

    def forward(self, tokens):
        angles = torch.arange(tokens.shape[1]).float()[:, None] * self.rates
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x, torch.cat([angles, angles], -1))
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        return self.head(x).log_softmax(-1)


def _stage(before, after):
    norm = nn.BatchNorm2d(after)
    nn.init.normal_(norm.running_mean, std=0.1)
    nn.init.uniform_(norm.running_var, 0.5, 1.5)
    first = [nn.Conv2d(before, after, 3, padding=1), norm, nn.ReLU()]
    second = [nn.Conv2d(after, after, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(4, after)]
    return nn.Sequential(*first, *second, nn.SiLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([_stage(3, 8), _stage(8, 16), _stage(16, 32)])
        self.up = nn.ModuleList([_stage(32, 16), _stage(24, 8)])
        self.enlarge, self.head = nn.ConvTranspose2d(32, 16, 2, stride=2), nn.Conv2d(8, 2, 1)

    def forward(self, image):
        fine = self.down[0](image)
        middle = self.down[1](functional.max_pool2d(fine, 2))
        coarse = self.down[2](functional.avg_pool2d(middle, 2))
        x = self.up[0](torch.cat([self.enlarge(coarse), middle], 1))
        x = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([x, fine], 1))).sigmoid()


def feeds(name):
    """The inputs that a model is exported with, and then some of other sizes."""
    rng = np.random.default_rng(0)
    if name == "decoder":
        return [{"tokens": rng.integers(WORDS, size=shape)} for shape in [(2, 12), (3, 7)]]
    return [{"image": rng.standard_normal((batch, 3, 32, 48), np.float32)} for batch in (2, 1)]


def export(name, exporter, path):
    """`name` is "decoder" or "unet", and `exporter` is "dynamo" or "torchscript"."""
    torch.manual_seed(0)
    module = {"decoder": Decoder, "unet": UNet}[name]().eval()
    [(input_name, example)] = feeds(name)[0].items()
    axes = {0: "batch", 1: "length"} if name == "decoder" else {0: "batch"}
    if exporter == "dynamo":
        how = {"dynamo": True, "dynamic_shapes": (axes,), "verbose": False}
    else:
        how = {"dynamo": False, "dynamic_axes": {input_name: axes}}
    with warnings.catch_warnings(action="ignore"):
        arguments = (torch.from_numpy(example),)
        torch.onnx.export(module, arguments, path, input_names=[input_name], **how)
