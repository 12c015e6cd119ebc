"""Translates NumPy's functions and element types, for bodies.

The function `np.exp` is the built-in "np.exp", with all its arguments by position. An element type
is a PrimeType, and `np.float32(x)` is "np.astype" of x and that type. NumPy is never imported here:
a description that uses it has imported it already, or has `air.numpy` in its place.
"""

from __future__ import annotations

import ast
import sys
from typing import TYPE_CHECKING

from air import _ir
from air._enums import PrimeType
from air._faults import Refusal
from air._ir import Json
from air._stand_in import NumpyName

if TYPE_CHECKING:
    from air._expressions import Expressions

# Each group of functions with its parameters. One that ends in "?" may be left out, and is None.
# One with "=" has that default. One that starts with "*" is a list of the remaining arguments, and
# one that starts with "." can only be given by keyword.
_FUNCTIONS = {
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh": "x",
    "arcsin arccos arctan arcsinh arccosh arctanh": "x",
    "abs floor ceil trunc rint sign square isnan isinf isfinite": "x",
    "maximum minimum power arctan2 hypot copysign fmod logaddexp": "x1 x2",
    "where": "condition x y",
    "clip": "a a_min? a_max?",
    "zeros ones empty": "shape dtype?",
    "zeros_like ones_like empty_like": "a dtype?",
    "full": "shape fill_value dtype?",
    "full_like": "a fill_value dtype?",
    # The rest are for bodies on whole arrays.
    "erf fabs round logical_not": "x",
    "logical_and logical_or logical_xor matmul dot outer": "a b",
    "einsum": "subscripts *operands",
    "sum prod mean": "a axis? dtype? .keepdims=False",
    "max min any all argmax argmin": "a axis? .keepdims=False",
    "var std": "a axis? dtype? .ddof=0 .keepdims=False",
    "cumsum": "a axis? dtype?",
    "reshape broadcast_to": "a shape",
    "ravel flatten": "a",
    "transpose": "a axes?",
    "swapaxes": "a axis1 axis2",
    "moveaxis": "a source destination",
    "expand_dims": "a axis",
    "squeeze flip": "a axis?",
    "concatenate stack": "arrays axis=0",
    "split": "ary indices_or_sections axis=0",
    "tile": "A reps",
    "repeat": "a repeats axis?",
    "roll": "a shift axis?",
    "pad": "array pad_width mode='constant' .constant_values=0",
    "take": "a indices axis?",
    "take_along_axis": "arr indices axis=-1",
    "array asarray": "object dtype?",
    "arange": "start stop? step? dtype?",
    "eye tri": "N M? k=0 dtype?",
    "tril triu": "m k=0",
}
_ALIASES = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "concat": "concatenate",
    "bool": "bool_",
}
# An array's methods that are these functions of it.
_METHODS = (
    "sum prod mean max min any all argmax argmin var std cumsum ravel flatten transpose swapaxes "
    "squeeze repeat take clip round dot"
)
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
    if isinstance(value, NumpyName):
        return _ALIASES.get(value.name, value.name) == name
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
        name = next((name for alias, name in _ALIASES.items() if _is(function, alias)), None)
    if name is None:
        return None
    return _ir.builtin(f"np.{name}", *_bind(expressions, call, _PARAMETERS[name]))


def translate_method(
    expressions: Expressions, call: ast.Call, method: ast.Attribute
) -> Json | None:
    """Returns None unless it is one that only arrays have."""
    if method.attr not in _METHODS.split():
        return None
    arguments = call.args
    if method.attr == "transpose" and (len(arguments) > 1 or any(map(_is_starred, arguments))):
        arguments = [ast.copy_location(ast.Tuple(arguments, ast.Load()), call)]
    as_function = ast.Call(call.func, [method.value, *arguments], call.keywords)
    operands = _bind(expressions, as_function, _PARAMETERS[method.attr])
    return _ir.builtin(f"np.{method.attr}", *operands)


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def _bind(expressions: Expressions, call: ast.Call, parameters: list[str]) -> list[Json]:
    names = [each.partition("=")[0].strip("?.*") for each in parameters]
    callee, hint = expressions.scope.source.text(call.func), f"it takes ({', '.join(names)})"
    arguments = call.args
    if parameters[-1].startswith("*"):
        rest = ast.Tuple(arguments[len(names) - 1 :], ast.Load())
        arguments = [*arguments[: len(names) - 1], ast.copy_location(rest, call.func)]
    if len(arguments) > sum(not each.startswith(".") for each in parameters):
        raise Refusal(f"{callee} is given too many arguments by position", hint)
    given = dict(zip(names, arguments, strict=False))
    for keyword in call.keywords:
        name = f"a_{keyword.arg}" if f"a_{keyword.arg}" in names else keyword.arg  # As in clip.
        if name == "optimize" and "subscripts" in names:
            continue  # The planner always does.
        if name is None or name not in names or name in given:
            raise Refusal(f"{callee} can't be given {keyword.arg}= here", hint)
        given[name] = keyword.value
    operands = []
    for name, parameter in zip(names, parameters, strict=True):
        if name in given:
            operands.append((dtype if name == "dtype" else _plain)(expressions, given[name]))
        elif parameter.endswith("?") or "=" in parameter:
            operands.append(_ir.literal(ast.literal_eval(parameter.partition("=")[2] or "None")))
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
