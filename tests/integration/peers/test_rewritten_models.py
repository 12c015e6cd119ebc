"""Models that PyTorch exports with Einsum, and one over 2 GB, mean the same once rewritten."""

import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

WIDTH, HEADS, REACH = 24, 4, 5


class RelativeAttention(nn.Module):
    """Attention whose scores and values both depend on the clipped distance between positions."""

    def __init__(self):
        super().__init__()
        depth = WIDTH // HEADS
        self.project = nn.Parameter(torch.randn(3, WIDTH, HEADS, depth) / WIDTH**0.5)
        self.merge = nn.Parameter(torch.randn(HEADS, depth, WIDTH) / WIDTH**0.5)
        self.distances = nn.Embedding(2 * REACH + 1, depth)

    def forward(self, x):
        q, k, v = (torch.einsum("blw,whd->blhd", x, self.project[i]) for i in range(3))
        places = torch.arange(x.shape[1])
        relative = self.distances((places[:, None] - places).clamp(-REACH, REACH) + REACH)
        scores = torch.einsum("bihd,bjhd->bhij", q, k) + torch.einsum("bihd,ijd->bhij", q, relative)
        weights = (scores / q.shape[-1] ** 0.5).softmax(-1)
        mixed = torch.einsum("bhij,bjhd,hdw->biw", weights, v, self.merge)
        return mixed + torch.einsum("...hij,ijd,hdw->...iw", weights, relative, self.merge)


class TensorTrain(nn.Module):
    """A linear layer from 2x3x4 features to 3x4x5, whose weight is a train of three cores."""

    def __init__(self):
        super().__init__()
        shapes = [(2, 3, 6), (6, 3, 4, 7), (7, 4, 5)]
        self.cores = nn.ParameterList(torch.randn(shape) / 2 for shape in shapes)

    def forward(self, x):
        split = x.reshape(x.shape[0], x.shape[1], 2, 3, 4)
        return torch.einsum("blijk,ipr,rjqs,skt->blpqt", split, *self.cores).flatten(2)


@pytest.fixture(
    scope="module",
    params=[
        (kind, dynamo) for kind in (RelativeAttention, TensorTrain) for dynamo in (True, False)
    ],
    ids=lambda it: f"{it[0].__name__}-{'dynamo' if it[1] else 'torchscript'}",
)
def exported(request, tmp_path_factory):
    kind, dynamo = request.param
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    torch.manual_seed(0)
    axes = {0: "batch", 1: "length"}
    how = {"dynamic_shapes": (axes,), "verbose": False} if dynamo else {"dynamic_axes": {"x": axes}}
    # Choosing a path with opt_einsum would fix the dynamic sizes at the example's.
    with warnings.catch_warnings(action="ignore"), torch.backends.opt_einsum.flags(enabled=False):
        example = (torch.randn(2, 9, WIDTH),)
        torch.onnx.export(kind().eval(), example, path, input_names=["x"], dynamo=dynamo, **how)
    return path


def einsum_arities(path):
    model = onnx.load(path, load_external_data=False)
    return [len(it.input) for it in model.graph.node if it.op_type == "Einsum"]


def open_session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("stage", ["tree", "layout", "matmul"])
def test_an_exported_model_is_right_at_every_size(cli, exported, stage):
    flags = "--stage", stage, "--dim", "batch=4", "--dim", "length=32"
    [reply] = cli.json("onnx", "optimize", exported, "-o", "out.onnx", *flags)
    assert max(einsum_arities(exported)) > 2
    assert (reply["rewritten"], reply["skipped"]) == (len(einsum_arities(exported)), 0)
    output = cli.folder / "out.onnx"
    assert max(einsum_arities(output), default=0) == (0 if stage == "matmul" else 2)
    onnx.checker.check_model(output, full_check=True)
    before, after = open_session(exported), open_session(output)
    for sizes in [(4, 32), (1, 1), (1, 7), (3, 1)]:
        feed = {"x": np.random.default_rng(0).standard_normal((*sizes, WIDTH), np.float32)}
        [got], [wanted] = after.run(None, feed), before.run(None, feed)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, strict=True)


def test_compare_accepts_the_rewriting_of_an_exported_model(embedded, exported, monkeypatch):
    monkeypatch.setenv("EINLOOM_PYTHON", sys.executable)
    embedded.run("onnx", "optimize", exported, "-o", "out.onnx")
    for runtime in "onnxruntime", "einloom":
        flags = "--runtime", runtime, "--min-seconds", 0
        assert embedded.json("onnx", "compare", exported, "out.onnx", *flags)[0]["match"]


def test_a_model_over_2_gb_is_rewritten(cli):
    shape = (540_000, 1024)
    rng = np.random.default_rng(0)
    rows = np.array([1, shape[0] - 1])  # The second lies past 2^31 bytes.
    picked, w, v = (rng.standard_normal(it, np.float32) for it in [(2, 1024), (1024, 8), 8])
    with (cli.folder / "table.bin").open("wb") as sparse:
        for row, values in zip(rows, picked, strict=True):
            sparse.seek(row * values.nbytes)
            sparse.write(values.tobytes())
    nodes = [
        helper.make_node("Gather", ["table", "rows"], ["x"]),
        helper.make_node("Einsum", ["x", "w", "v"], ["y"], equation="ni,ij,j->n"),
    ]
    inputs = [
        helper.make_tensor_value_info("rows", TensorProto.INT64, rows.shape),
        helper.make_tensor_value_info("v", TensorProto.FLOAT, v.shape),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, rows.shape)
    graph = helper.make_graph(nodes, "large", inputs, [output], [numpy_helper.from_array(w, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    table = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=shape)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, cli.folder / "large.onnx")

    cli.run("onnx", "optimize", "large.onnx", "-o", "out.onnx")
    try:
        assert not einsum_arities(cli.folder / "out.onnx")
        [got] = open_session(cli.folder / "out.onnx").run(None, {"rows": rows, "v": v})
        np.testing.assert_allclose(got, picked @ w @ v, rtol=1e-4)
    finally:
        (cli.folder / "out.onnx.data").unlink()  # pytest keeps its latest folders.
