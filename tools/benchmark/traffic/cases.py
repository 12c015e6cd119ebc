"""The models, and the requests that each gets."""

import importlib
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmark.operands import Array

FAMILY = "traffic/"
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# It yields a request's inputs, and is sent that request's outputs in the graph's order.
Requests = Generator[dict[str, Array], list[Array], None]


@dataclass(frozen=True)
class Case:
    name: str
    fetch: Callable[[Path], Path]  # It is given a folder that it may write to.
    requests: Callable[[np.random.Generator], Requests]
    tolerance: float  # As a share of the norm of the first output.


def _download(repository: str, name: str, folder: Path) -> Path:
    return Path(importlib.import_module("huggingface_hub").hf_hub_download(repository, name))


def _export(name: str, folder: Path) -> Path:
    return Path(getattr(importlib.import_module("benchmark.traffic.exports"), name)(folder))


def sentences(rng: np.random.Generator) -> Requests:
    for batch in [1, 3, *rng.choice([1, 1, 2, 4], 103)]:
        words = rng.integers(1000, 30000, (batch, int(rng.triangular(4, 20, 160))))
        yield {"input_ids": words, "attention_mask": words * 0 + 1, "token_type_ids": words * 0}


def phonemes(rng: np.random.Generator) -> Requests:
    """With no noise, so that the two runtimes give the same sound."""
    for length in rng.integers(16, 140, 25):
        yield {
            "input": rng.integers(14, 60, (1, length)),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),
        }


def continuation(rng: np.random.Generator) -> Requests:
    """A prompt with empty caches, and then each likeliest token, for 270 in all."""
    tokens = rng.integers(256, 10000, (1, 12))
    past: list[Array] = [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(270):
        logits, *past = yield {"tokens": tokens} | {f"past{i}": it for i, it in enumerate(past)}
        tokens = logits[:, -1:].argmax(-1)


def images(rng: np.random.Generator) -> Requests:
    for batch in [1, 2, *rng.integers(1, 5, 33)]:
        yield {"images": rng.standard_normal((batch, 3, 224, 224), np.float32)}


# In a quantised model, a sum that differs in its last bit may round the other way, and the layers
# that follow then differ by as much as quantising costs.
CASES = [
    Case("minilm", partial(_download, MINILM, "onnx/model.onnx"), sentences, 1e-4),
    Case("minilm-int8", partial(_download, MINILM, "onnx/model_quantized.onnx"), sentences, 0.25),
    Case("distilgpt2", partial(_export, "distilgpt2"), continuation, 1e-4),
    Case("piper", partial(_download, "rhasspy/piper-voices", VOICE), phonemes, 1e-2),
    Case("resnet50-int8", partial(_export, "resnet50_int8"), images, 0.1),
]


def find_cases(only: re.Pattern[str]) -> list[Case]:
    return [case for case in CASES if only.search(FAMILY + case.name)]
