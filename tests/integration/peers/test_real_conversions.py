"""Trained models keep their answers in float16, and MiniLM is safe at every length."""

import numpy as np
import onnx
import pytest

from benchmark import halves
from benchmark.model_files import download_minilm
from benchmark.ours import Einloom
from benchmark.trained_models import TRAINED_MODELS


@pytest.fixture
def program(bin_dir, tmp_path):
    return Einloom(bin_dir / "einloom", 0, tmp_path)


@pytest.mark.parametrize("name", TRAINED_MODELS)
def test_a_model_is_converted_within_1_percent_on_unseen_inputs(program, tmp_path, name):
    model, written = TRAINED_MODELS[name](tmp_path), tmp_path / "half.onnx"
    answer = halves.convert(program, model, written)
    assert answer["passes"]
    judged = halves.judge(program, model, written)
    assert judged.error <= 0.01
    assert answer["accuracy"]["converted_share"] == pytest.approx(judged.converted_share, abs=0.02)
    # Nearly any one product of whisper's first two layers passes 1% by itself.
    assert judged.converted_share >= (0.4 if name == "whisper" else 0.9)


def test_minilm_is_proved_safe_for_every_length(program):
    answer = halves.prove_minilm(program)
    assert answer["verdict"] == "safe"
    assert answer["dim_ranges"] == {"sequence_length": {"lo": 1, "hi": 512}}

    model = onnx.load(download_minilm())
    made = {name for node in model.graph.node for name in node.output}
    hidden = made - {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(hidden))
    rng = np.random.default_rng(0)
    for length in [1, 2, 512, *rng.integers(3, 512, 3)]:
        ends = {"input_ids": 30522, "attention_mask": 2, "token_type_ids": 2}
        feed = {name: rng.integers(end, size=(1, length)) for name, end in ends.items()}
        [values] = halves.run_in_onnx_runtime(model, [feed])
        for name, value in values.items():
            lo, hi = (float(answer["tensors"][name][end]) for end in ("lo", "hi"))
            assert lo <= float(value.min()) <= float(value.max()) <= hi, (name, length)
