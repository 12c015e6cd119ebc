"""Finds where a model overflows in float16, and converts all of it that keeps its answer."""

import numpy as np
from onnx import TensorProto, helper

import einloom

nodes = [
    helper.make_node("Relu", ["x"], ["positive"], "relu"),
    helper.make_node("Mul", ["positive", "positive"], ["squares"], "square"),
    helper.make_node("ReduceMean", ["squares"], ["power"], "mean"),
    helper.make_node("Sqrt", ["power"], ["y"], "root"),
]
graph = helper.make_graph(
    nodes,
    "loudness",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [64])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])

samples = {"x": np.random.default_rng(0).uniform(-1000, 1000, (4, 64)).astype(np.float32)}
analysis = einloom.analyse_model(
    model, {"x": (-1000, 1000)}, as_dtype="float16", convert=True, tolerance=0.005, samples=samples
)
print(f"All in float16: {analysis.verdict}")
for finding in analysis.findings:
    print(f"  {finding.node}: {finding.reason}")

# The witness is an input that shows the defect, and NumPy confirms it.
x = analysis.witness["x"]
with np.errstate(over="ignore"):
    assert np.isinf(np.maximum(x, 0).astype(np.float16) ** 2).any()

assert analysis.converted is not None
assert analysis.mixed is not None
print(f"With {', '.join(analysis.keep_float32)} in float32: {analysis.mixed.verdict}")

# That verdict is a proof. The errors are only measured, by runs in true 16 bits.
assert analysis.passes
assert analysis.accuracy is not None
print(f"Its error on the samples: {analysis.errors['y'].relative:.3%}")
print(f"On inputs that the range suggests: {analysis.accuracy.trial_errors['y'].relative:.3%}")
for node in analysis.accuracy.nodes:
    print(f"  {node.node} is {'kept' if node.kept else 'converted'}, and adds {node.added:.3%}")

y = einloom.load_model(analysis.converted).run({"x": x})["y"]
np.testing.assert_allclose(y, np.sqrt(np.mean(np.maximum(x, 0) ** 2)), rtol=0.005)
print(f"On the witness that model gives {y[0]:.1f}, as NumPy does in float32")
