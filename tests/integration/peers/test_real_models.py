"""Models that others made or exported agree with ONNX Runtime, embedded and through a daemon."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import torch_models
from benchmark.model_files import download_minilm

both_modes = pytest.mark.parametrize("mode", ["compute", "compile"])


def check_agreement(cli, path, feed, mode):
    np.savez(cli.folder / "in.npz", **feed)
    cli.run("run", path, "--inputs", "in.npz", "-o", "out.npz", "--mode", mode, "--timeout", 110)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    got = cli.load("out.npz")
    assert list(got) == [output.name for output in session.get_outputs()]
    for name, wanted in zip(got, session.run(None, feed), strict=True):
        np.testing.assert_allclose(got[name], wanted, rtol=0, atol=1e-4, strict=True)


@both_modes
@pytest.mark.parametrize("lengths", [[128], [9, 23, 1]])
def test_minilm_gives_the_same_embeddings(cli, mode, lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    words = np.random.default_rng(0).integers(1000, 30000, mask.shape)
    feed = {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
    check_agreement(cli, download_minilm(), feed, mode)


@pytest.fixture(
    scope="module",
    params=[(name, how) for name in ("decoder", "unet") for how in ("dynamo", "torchscript")],
    ids="-".join,
)
def exported(request, tmp_path_factory):
    name, exporter = request.param
    path = tmp_path_factory.mktemp("exported") / f"{name}.onnx"
    torch_models.export(name, exporter, path)
    return path


@both_modes
def test_an_exported_model_gives_the_same_results(cli, exported, mode):
    for feed in torch_models.feeds(exported.stem):
        check_agreement(cli, exported, feed, mode)


@both_modes
def test_a_model_may_be_over_2_gb(cli, mode):
    rows, width = 540_000, 1024
    # The file is sparse, so only the rows that are written take room. The last is past 2^31 bytes.
    table = np.memmap(cli.folder / "table.bin", np.float32, "w+", shape=(rows, width))
    chosen = np.array([0, rows // 2, rows - 1])
    table[chosen] = wanted = np.random.default_rng(0).standard_normal((3, width), np.float32)
    table.flush()
    weight = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, width])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="table.bin")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "rows"], ["y"])],
        "large",
        [helper.make_tensor_value_info("rows", TensorProto.INT64, [3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [3, width])],
        [weight],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, cli.folder / "large.onnx")
    cli.save(rows=chosen)
    cli.run("run", "large.onnx", "--input", "rows=rows.npy", "-o", "out.npz", "--mode", mode)
    np.testing.assert_array_equal(cli.load("out.npz")["y"], wanted)
