"""Pretrained PyTorch models, written as ONNX files in the way that their users would."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime import quantization

from benchmark.operands import Array


class _WithCache(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.model(input_ids=tokens, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(part for it in layers for part in (it.keys, it.values))


def _export(module: Any, inputs: dict[str, Any], path: Path, **options: object) -> None:
    with warnings.catch_warnings(action="ignore"):
        examples = tuple(inputs.values())
        torch.onnx.export(module.eval(), examples, path, input_names=[*inputs], **options)


def distilgpt2(folder: Path) -> Path:
    """It takes `tokens` and `past0` to `past11`, and gives the logits and the longer caches."""
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    config, path = model.config, folder / "distilgpt2.onnx"
    shape = 1, config.n_head, 3, config.n_embd // config.n_head
    past = {f"past{i}": torch.zeros(shape) for i in range(2 * config.n_layer)}
    axes = {"tokens": {1: "new"}} | {name: {2: "past"} for name in past}
    inputs = {"tokens": torch.ones(1, 2, dtype=torch.int64), **past}
    _export(_WithCache(model), inputs, path, dynamic_axes=axes, dynamo=False)
    return path


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[dict[str, Array]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def resnet50_int8(folder: Path) -> Path:
    """It takes `images`, and is quantised statically with ONNX Runtime's defaults."""
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    floats, path = folder / "resnet50.onnx", folder / "resnet50-int8.onnx"
    inputs, axes = {"images": torch.zeros(2, 3, 224, 224)}, {"images": {0: "batch"}}
    _export(model, inputs, floats, dynamic_axes=axes, dynamo=False)
    images = np.random.default_rng(0).standard_normal((4, 1, 3, 224, 224), np.float32)
    quantization.quantize_static(floats, path, _Calibration({"images": it} for it in images))
    return path
