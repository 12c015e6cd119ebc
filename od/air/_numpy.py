"""Translates NumPy's functions and element types, for bodies.

The function `np.exp` is the built-in "np.exp", with all its arguments by position. An element type
is a PrimeType, and `np.float32(x)` is "np.astype" of x and that type. NumPy is never imported here:
a description that uses it has imported it already.
"""

from __future__ import annotations

import ast
import sys
from typing import TYPE_CHECKING

from air import _ir
from air._enums import PrimeType
from air._faults import Refusal
from air._ir import Json

if TYPE_CHECKING:
    from air._expressions import Expressions

# Each group of functions with its parameters. One that ends in "?" may be left out, and is None.
_FUNCTIONS = {
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh": "x",
    "arcsin arccos arctan arcsinh arccosh arctanh": "x",
    "abs floor ceil trunc rint sign square isnan isinf isfinite": "x",
    "maximum minimum power arctan2 hypot copysign fmod logaddexp": "x1 x2",
    "where": "condition x y",
    "clip": "a a_min a_max",
    "zeros ones empty": "shape dtype?",
    "zeros_like ones_like empty_like": "a dtype?",
    "full": "shape fill_value dtype?",
    "full_like": "a fill_value dtype?",
}
_PARAMETERS = {name: each.split() for names, each in _FUNCTIONS.items() for name in names.split()}
_TYPES = {
    "bool_": PrimeType.BOOL,
    "int8": PrimeType.INT_S8,
    "uint8": PrimeType.INT_U8,
    "int16": PrimeType.INT_S16,
    "uint16": PrimeType.INT_U16,
    "int32": PrimeType.INT_S32,
    "uint32": PrimeType.INT_U32,
    "int64": PrimeType.INT_S64,
    "uint64": PrimeType.INT_U64,
    "float16": PrimeType.FLOAT_16,
    "float32": PrimeType.FLOAT_32,
    "float64": PrimeType.FLOAT_64,
    "complex64": PrimeType.COMPLEX_32,
    "complex128": PrimeType.COMPLEX_64,
}
_PYTHON_TYPES = {
    id(bool): PrimeType.BOOL,
    id(int): PrimeType.INT_S64,
    id(float): PrimeType.FLOAT_64,
    id(complex): PrimeType.COMPLEX_64,
}


def _is(value: object, name: str) -> bool:
    return value is not None and value is getattr(sys.modules.get("numpy"), name, None)


def type_of(value: object) -> PrimeType | None:
    """The element type that a scalar type of NumPy's, or a dtype, stands for."""
    if isinstance(value, getattr(sys.modules.get("numpy"), "dtype", ())):
        value = getattr(value, "type", None)
    return next((prime for name, prime in _TYPES.items() if _is(value, name)), None)


def translate(expressions: Expressions, call: ast.Call, function: object) -> Json | None:
    """Returns None unless the function is one of these."""
    if prime := type_of(function):
        operands = _bind(expressions, call, ["value"])
        return _ir.builtin("np.astype", *operands, _ir.literal(prime))
    name = next((name for name in _PARAMETERS if _is(function, name)), None)
    if name is None:
        return None
    return _ir.builtin(f"np.{name}", *_bind(expressions, call, _PARAMETERS[name]))


def _bind(expressions: Expressions, call: ast.Call, parameters: list[str]) -> list[Json]:
    names = [each.removesuffix("?") for each in parameters]
    callee, hint = expressions.scope.source.text(call.func), f"it takes ({', '.join(names)})"
    if len(call.args) > len(names):
        raise Refusal(f"{callee} is given {len(call.args)} arguments", hint)
    given = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in names or keyword.arg in given:
            raise Refusal(f"{callee} can't be given {keyword.arg}= here", hint)
        given[keyword.arg] = keyword.value
    operands = []
    for name, parameter in zip(names, parameters, strict=True):
        if name in given:
            operands.append((dtype if name == "dtype" else _plain)(expressions, given[name]))
        elif parameter.endswith("?"):
            operands.append(_ir.literal(None))
        else:
            raise Refusal(f"{callee} lacks its argument {name}", hint)
    return operands


def _plain(expressions: Expressions, node: ast.expr) -> Json:
    return expressions(node)


def dtype(expressions: Expressions, node: ast.expr) -> Json:
    """An argument that names an element type, as Python's own types and strings do too."""
    found = expressions.scope.fixed(node)
    if found and id(found.value) in _PYTHON_TYPES:
        return _ir.literal(_PYTHON_TYPES[id(found.value)])
    if found and isinstance(found.value, str) and found.value in _TYPES:
        return _ir.literal(_TYPES[found.value])
    return expressions(node)
