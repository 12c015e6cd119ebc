"""ONNX's operators in a body on whole arrays."""

from __future__ import annotations

import ast
import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from air import _ir, _numpy
from air._faults import Refusal
from air._ir import Json

if TYPE_CHECKING:
    from air._expressions import Expressions

_OUTPUTS = "outputs"  # The one keyword that is no attribute.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


@dataclass(frozen=True)
class Opset:
    """ONNX's operators as one opset defines them, for a body on whole arrays.

    Each operator is a method with ONNX's name. Pass inputs by position, with `None` for an omitted
    one, and attributes by keyword. `outputs=N` asks for optional outputs. A call returns one array,
    or a list if there are several outputs. `Split` always returns a list.

    When you run the body as Python, the operators need the packages `numpy` and `onnx`. A name that
    doesn't start with a capital raises `AttributeError`.

    ```python
    onnx = Opset(21)
    weights = onnx.Softmax(scores, axis=-1)
    pooled, where = onnx.MaxPool(image, kernel_shape=[2, 2], outputs=2)
    ```

    Args:
        version: The number of the opset, such as 21.
    """

    version: int

    def __getattr__(self, name: str) -> Operator:
        if not name[:1].isupper():
            raise AttributeError(f"ONNX has no operator {name}; its names start with a capital")
        return Operator(name, self.version)


@dataclass(frozen=True)
class Operator:
    name: str
    opset: int

    def __call__(self, *inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
        """Computes it on NumPy's arrays, with the package onnx. einloom itself never calls this."""
        reference = importlib.import_module("air._onnx_reference")
        return reference.compute(self.name, self.opset, inputs, outputs, attributes)


def translate(expressions: Expressions, call: ast.Call, operator: Operator) -> Json:
    """The built-in "onnx" has a name, an opset, a count of outputs, inputs and attributes."""
    if type(operator.opset) is not int:
        raise Refusal(f"{operator.opset!r} is not an opset", "give Opset a number, such as 21")
    outputs, attributes = _ir.literal(None), []
    for keyword in call.keywords:
        is_type = keyword.arg in _TYPE_ATTRIBUTES
        value = _numpy.dtype(expressions, keyword.value) if is_type else expressions(keyword.value)
        if keyword.arg == _OUTPUTS:
            outputs = value
        else:
            attributes += [_ir.literal(keyword.arg), value]
    name, opset = _ir.literal(operator.name), _ir.literal(operator.opset)
    inputs = expressions.display(call.args)
    return _ir.builtin("onnx", name, opset, outputs, inputs, _ir.node("LIST", *attributes))
