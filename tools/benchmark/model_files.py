"""The models that `./dev bench` times, their seeded inputs and weights, and their check."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from benchmark.operands import Array

FAMILY = "models/"
TOKENS = 128
# As a share of an output's largest value.
TOLERANCE = 2e-3


@dataclass(frozen=True)
class Input:
    shape: list[int]
    dtype: str
    range: list[float]


@dataclass(frozen=True)
class ModelFile:
    name: str
    path: Path | None  # None for MiniLM, which is downloaded only if it is chosen.
    inputs: dict[str, Input]

    def fetch(self) -> Path:
        return (self.path or download_minilm()).absolute()


MINILM = ModelFile(
    f"minilm_{TOKENS}",
    None,
    {
        "input_ids": Input([1, TOKENS], "int64", [1000, 30000]),
        "attention_mask": Input([1, TOKENS], "int64", [1, 1]),
        "token_type_ids": Input([1, TOKENS], "int64", [0, 0]),
    },
)


def download_minilm() -> Path:
    from huggingface_hub import hf_hub_download  # The usual tests import this file without it.

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def _listed(folder: Path, entry: dict[str, Any]) -> ModelFile:
    inputs = {k: Input(v["shape"], v["dtype"], v["range"]) for k, v in entry["inputs"].items()}
    return ModelFile(Path(entry["file"]).stem, folder / entry["file"], inputs)


def find_models(
    folder: Path | None, only: re.Pattern[str], family: str = FAMILY
) -> list[ModelFile]:
    """Raise ValueError if the folder's index can't be read."""
    models = []
    if folder:
        index = folder / "index.json"
        try:
            models = [_listed(folder, entry) for entry in json.loads(index.read_bytes())]
        except KeyError as error:
            raise ValueError(f"{index}: an entry lacks {error}") from None
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{index}: {error}") from None
    return [model for model in (*models, MINILM) if only.search(family + model.name)]


def random_inputs(model: ModelFile) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {
        name: np.asarray(rng.uniform(it.range[0], it.range[1], it.shape), it.dtype)
        for name, it in model.inputs.items()
    }


def _random_weight(rng: np.random.Generator, shape: list[int]) -> Array:
    sizes = [size for size in shape if size != 1]
    if len(sizes) <= 1:
        # It may be a variance, which must be positive. Below 1, a deep network stays in range.
        return rng.uniform(0.25, 0.5, shape)
    return rng.standard_normal(shape) / math.sqrt(max(1, math.prod(sizes[1:])))


def with_weights(path: Path, scratch: Path) -> Path:
    """Replace the ConstantOfShape nodes that stand in for weights, if the model has no others.

    Equal weights would hide a wrong result, and would be read from one cache line.
    """
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    holes = [n for n in graph.node if n.op_type == "ConstantOfShape" and n.input[0] in stored]
    shapes = [numpy_helper.to_array(stored[n.input[0]], str(path.parent)).tolist() for n in holes]
    if sum(map(math.prod, shapes)) <= sum(math.prod(it.dims) for it in stored.values()):
        return path
    onnx.load_external_data_for_model(model, str(path.parent))
    rng = np.random.default_rng(0)
    for hole, shape in zip(holes, shapes, strict=True):
        dtype = (
            numpy_helper.to_array(hole.attribute[0].t).dtype if hole.attribute else np.dtype("f4")
        )
        if dtype.kind == "f":
            weight = _random_weight(rng, shape).astype(dtype)
            graph.initializer.append(numpy_helper.from_array(weight, hole.output[0]))
            graph.node.remove(hole)
    # An initializer that is also an input may be overridden, so no runtime could treat it as a
    # constant. Before version 4, all had to be inputs.
    inputs = [value for value in graph.input if value.name not in stored]
    graph.ClearField("input")
    graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, scratch / path.name)
    return scratch / path.name


def disagreement(ours: dict[str, Array], theirs: dict[str, Array]) -> str:
    """Say which output differs and how, or return nothing."""
    for name, wanted in theirs.items():
        got = ours.get(name)
        if got is None or (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return f"{name!r} is missing, or has another shape or type"
        if wanted.dtype.kind == "f":
            allowed = TOLERANCE * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            if not np.allclose(got, wanted, rtol=0, atol=allowed, equal_nan=True):
                return f"{name!r} differs by more than {allowed:.3g}"
        elif not np.array_equal(got, wanted):
            return f"{name!r} differs"
    return ""
