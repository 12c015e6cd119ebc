"""Trained models to convert to 16 bits, each with its ranges and with inputs like real ones.

Each function downloads a model, and exports it into a folder if it isn't published as ONNX.
"""

import re
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark import natural_inputs
from benchmark.model_files import download_minilm
from benchmark.operands import Array

Feed = dict[str, Array]
SAMPLES, UNSEEN = 2, 3
BASIC_PITCH_PACKAGE = "basic-pitch==0.4.0"


@dataclass(frozen=True)
class TrainedModel:
    path: Path
    ranges: dict[str, tuple[float, float]]
    dims: dict[str, int]
    feeds: list[Feed]

    @property
    def samples(self) -> Feed:
        """What the converter is shown, stacked along a first axis."""
        return {name: np.stack([it[name] for it in self.feeds[:SAMPLES]]) for name in self.ranges}

    @property
    def unseen(self) -> list[Feed]:
        return self.feeds[SAMPLES:]


def _export(module: Any, feed: Feed, output: str, path: Path, axes: dict[int, str]) -> Path:
    """Write one output of a model of transformers. `axes` are the open sizes of every input."""
    import torch

    class OneOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: Any) -> Any:
            return self.model(**dict(zip(feed, inputs, strict=True)))[output]

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            OneOutput().eval(),
            tuple(map(torch.from_numpy, feed.values())),
            path,
            input_names=list(feed),
            output_names=[output],
            dynamic_axes=dict.fromkeys([*feed, output], axes),
            opset_version=17,
            dynamo=False,
        )
    return path


def _tokens(repository: str, length: int, padded: bool) -> list[Feed]:
    """If `padded`, the last sample and the last unseen text are shorter than `length`."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(repository)
    texts = [*map(natural_inputs.manual, range(3)), natural_inputs.prose()]
    texts.append(natural_inputs.manual(3))
    if padded:
        texts[SAMPLES - 1], texts[-1] = texts[SAMPLES - 1][: 2 * length], texts[-1][:length]
    how = {"max_length": length, "truncation": True, "padding": "max_length"}
    return [dict(tokenizer(text, return_tensors="np", **how)) for text in texts]


def _short(feed: Feed) -> Feed:
    return {name: tokens[:, :16] for name, tokens in feed.items()}


def minilm(_: Path) -> TrainedModel:
    feeds = _tokens("Xenova/all-MiniLM-L6-v2", 128, padded=True)
    return TrainedModel(
        download_minilm(),
        {"input_ids": (0, 30521), "attention_mask": (0, 1), "token_type_ids": (0, 1)},
        {"batch_size": 1, "sequence_length": 128},
        feeds,
    )


def t5(folder: Path) -> TrainedModel:
    from transformers import T5EncoderModel

    repository = "google/flan-t5-small"
    module, feeds = T5EncoderModel.from_pretrained(repository), _tokens(repository, 128, True)
    path = _export(module, _short(feeds[0]), "last_hidden_state", folder / "t5.onnx", {1: "seq"})
    ranges = {"input_ids": (0, module.config.vocab_size - 1.0), "attention_mask": (0, 1.0)}
    return TrainedModel(path, dict(ranges), {"seq": 128}, feeds)


def smollm2(folder: Path) -> TrainedModel:
    """Its first four layers and its last norm."""
    from transformers import AutoModel

    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    module = AutoModel.from_pretrained(
        repository, num_hidden_layers=4, use_cache=False, dtype="float32"
    )
    feeds = _tokens(repository, 2048, padded=False)
    path = folder / "smollm2.onnx"
    _export(module, _short(feeds[0]), "last_hidden_state", path, {1: "seq"})
    ranges = {"input_ids": (0, module.config.vocab_size - 1.0), "attention_mask": (0, 1.0)}
    return TrainedModel(path, dict(ranges), {"seq": 2048}, feeds)


def whisper(folder: Path) -> TrainedModel:
    from transformers import WhisperFeatureExtractor, WhisperModel

    repository, rate = "openai/whisper-tiny", 16000
    extract = WhisperFeatureExtractor.from_pretrained(repository)
    # It pads each to 30 seconds with silence.
    sounds = [natural_inputs.speech(i, it * rate, rate) for i, it in enumerate([30, 8, 30, 4])]
    sounds.append(natural_inputs.music(0, 10 * rate, rate))
    feeds = [dict(extract(it, sampling_rate=rate, return_tensors="np")) for it in sounds]
    module = WhisperModel.from_pretrained(repository).encoder
    path = _export(module, feeds[0], "last_hidden_state", folder / "whisper.onnx", {})
    # A feature is (log10(power) + 4) / 4, and the power is at least 1e-10.
    return TrainedModel(path, {"input_features": (-1.5, 2)}, {}, feeds)


# From the names of timm's weights to those of the same network in transformers, in this order.
_RESNET_NAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^layer(\d)", lambda it: f"resnet.encoder.stages.{int(it[1]) - 1}.layers"),
    (r"conv(\d)", lambda it: f"layer.{int(it[1]) - 1}.convolution"),
    (r"bn(\d)", lambda it: f"layer.{int(it[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^fc", "classifier.1"),
]


def resnet18(folder: Path) -> TrainedModel:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    for old, new in _RESNET_NAMES:
        weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    module = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))
    module.load_state_dict(weights)
    # ImageNet's, for red, green and blue.
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 1, 3, 1, 1))
    pictures = [natural_inputs.picture(seed, 224) for seed in range(SAMPLES + UNSEEN)]
    feeds = [{"pixel_values": ((it - mean) / deviation).astype(np.float32)} for it in pictures]
    path = _export(module, feeds[0], "logits", folder / "resnet18.onnx", {})
    return TrainedModel(path, {"pixel_values": (-2.12, 2.65)}, {}, feeds)


def basic_pitch(folder: Path) -> TrainedModel:
    """From the wheel of its makers, which isn't installed since it needs TensorFlow."""
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    subprocess.run([sys.executable, "-m", "pip", *download, BASIC_PITCH_PACKAGE], check=True)
    path, name = folder / "basic_pitch.onnx", "serving_default_input_2:0"
    with zipfile.ZipFile(next(folder.glob("basic_pitch-*.whl"))) as wheel:
        path.write_bytes(wheel.read("basic_pitch/saved_models/icassp_2022/nmp.onnx"))
    kinds = [natural_inputs.music, natural_inputs.speech]
    sounds = [kinds[seed % 2](seed, 43844, 22050) for seed in range(SAMPLES + UNSEEN)]
    feeds = [{name: sound.reshape(1, -1, 1)} for sound in sounds]
    return TrainedModel(path, {name: (-1, 1)}, {"unk__749": 1}, feeds)


TRAINED_MODELS = {it.__name__: it for it in (minilm, t5, whisper, resnet18, smollm2, basic_pitch)}
