"""Runs one of ONNX's operators on NumPy's arrays, so that a body can be tried as plain Python.

It reads a call as engine/ops/arrays/onnx_call.cc does. No other module of air needs a package.
"""

import importlib
from collections.abc import Sequence
from typing import Any

np: Any = importlib.import_module("numpy")
onnx: Any = importlib.import_module("onnx")
reference: Any = importlib.import_module("onnx.reference")


def compute(
    name: str, opset: int, inputs: Sequence[Any], outputs: int | None, attributes: dict[str, Any]
) -> Any:
    schema = onnx.defs.get_schema(name, opset)
    arrays = {f"x{i}": _array(schema, inputs, i) for i, x in enumerate(inputs) if x is not None}
    given = {
        key: _attribute(schema, key, value)
        for key, value in attributes.items()
        if value is not None
    }
    count = outputs or schema.min_output
    if name == "Split" and not outputs:
        count = given.get("num_outputs") or len(given.get("split", arrays.get("x1", [0])))
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(count)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, names, results, **given)],
        name,
        [onnx.helper.make_empty_tensor_value_info(each) for each in arrays],
        [onnx.helper.make_empty_tensor_value_info(each) for each in results],
    )
    with np.errstate(all="ignore"):  # It computes both sides of each choice.
        made = reference.ReferenceEvaluator(graph, opsets={"": opset}).run(None, arrays)
    copies = [np.array(each) for each in made]
    return copies[0] if count == 1 and name != "Split" else copies


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _array(schema: Any, inputs: Sequence[Any], position: int) -> Any:
    """Python's numbers take the type of an array that is declared like them."""
    own = np.asarray(inputs[position])
    if _is_array(inputs[position]):
        return own
    declared = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in range(len(inputs))]
    is_float = own.dtype.kind == "f" and own.size > 0
    for other, kind in zip(inputs, declared, strict=True):
        is_alike = _is_array(other) and kind == declared[position]
        if is_alike and (other.dtype.kind == "f" or not is_float):
            return own.astype(other.dtype)
    floats = [other.dtype for other in inputs if _is_array(other) and other.dtype.kind == "f"]
    if is_float:
        return own.astype(floats[0] if floats else np.float32)
    return own if own.size > 0 else own.astype(np.int64)


def _attribute(schema: Any, name: str, value: Any) -> Any:
    kind = schema.attributes[name].type.name
    if kind == "TENSOR":
        return onnx.numpy_helper.from_array(np.asarray(value))
    if kind == "INT":
        is_number = isinstance(value, int | np.integer)
        return int(value) if is_number else onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value))
    if kind == "FLOAT":
        return float(value)
    return [float(each) for each in value] if kind == "FLOATS" else value
