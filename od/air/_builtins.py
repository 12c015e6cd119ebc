"""Translates calls of Python's and `math`'s functions.

The IR has each in its plainest form only. An option such as `strict=` is spelled out here, in a
small function of its own where an operand would otherwise be evaluated twice.
"""

from __future__ import annotations

import ast
import builtins
import math
from typing import TYPE_CHECKING

from air import _ir
from air._faults import Refusal
from air._ir import Json, binary, builtin, literal, node, variable
from air._loops import reorder_sums
from air._rules import is_known

if TYPE_CHECKING:
    from air._expressions import Expressions

_OF_PYTHON = (
    "len range min max abs sum all any int float bool list tuple zip enumerate reversed sorted "
    "round divmod"
)
_OF_MATH = (
    "prod floor ceil sqrt isnan isinf isfinite exp log log2 log10 tanh erf sin cos tan pow fabs "
    "trunc hypot copysign log1p expm1 exp2 cbrt asin acos atan atan2 sinh cosh asinh acosh atanh "
    "erfc gamma lgamma degrees radians fmod remainder modf frexp ldexp nextafter ulp isclose dist "
    "gcd lcm isqrt factorial comb perm"
)
_NAMES = {
    id(getattr(module, name)): name
    for module, names in ((builtins, _OF_PYTHON), (math, _OF_MATH))
    for name in names.split()
} | {id(is_known): "is_known", id(reorder_sums): "reorder_sums"}
_OPTIONS = {
    "enumerate": "start",
    "sum": "start",
    "prod": "start",
    "sorted": "reverse",
    "zip": "strict",
    "min": "default",
    "max": "default",
}
_INSTEAD = {
    id(print): "an assert's message can show values",
    id(str): "use an f-string",
    id(pow): "use **",
    id(map): "use a comprehension",
    id(filter): "use a comprehension",
    id(math.fsum): "use sum() of float() of each item",
    id(set): "use a list",
    id(dict): "use a list of pairs",
    id(isinstance): "compare with None, or use air.is_known",
}


def name_of(function: object) -> str | None:
    return _NAMES.get(id(function))


def hint(function: object) -> str:
    """What to write in place of a call that is refused."""
    general = "call helpers written in Python, or a built-in of docs/reference/rules-and-bodies.md"
    return _INSTEAD.get(id(function), general)


def translate(expressions: Expressions, call: ast.Call, name: str) -> Json:
    if name == "isclose":
        return _isclose(expressions, call)
    arguments, option = list(call.args), None
    for keyword in call.keywords:
        if keyword.arg != _OPTIONS.get(name):
            instead = "use a loop" if keyword.arg == "key" else "pass it by position"
            raise Refusal(f"{name} takes no {keyword.arg}= in a rule or a body", instead)
        option = keyword.value
    if name in ("enumerate", "sum") and len(arguments) == 2 and option is None:
        option = arguments.pop()
    if name in ("min", "max") and any(isinstance(each, ast.Starred) for each in arguments):
        operands = [expressions.display(arguments)]
    else:
        operands = [expressions(argument) for argument in arguments]
    if name == "log" and len(operands) == 2:
        return binary(builtin("log", operands[0]), "/", builtin("log", operands[1]))
    if option is None:
        return builtin(name, *operands)
    if name in ("zip", "sorted"):
        return _with_flag(expressions, call, name, operands, option)
    if len(operands) != 1:
        raise Refusal(f"{name} with {_OPTIONS[name]}= takes one list", "put the items in a list")
    return _with_value(expressions, call, name, operands[0], option)


def _isclose(expressions: Expressions, call: ast.Call) -> Json:
    tolerances = {"rel_tol": literal(1e-9), "abs_tol": literal(0.0)}
    if len(call.args) != 2 or any(each.arg not in tolerances for each in call.keywords):
        raise Refusal("isclose is given the wrong arguments", "it takes (a, b, rel_tol=, abs_tol=)")
    tolerances |= {each.arg: expressions(each.value) for each in call.keywords if each.arg}
    return builtin("isclose", *map(expressions, call.args), *tolerances.values())


def _with_flag(
    expressions: Expressions, call: ast.Call, name: str, operands: list[Json], flag: ast.expr
) -> Json:
    plain = builtin(name, *operands)
    truth = expressions.scope.truth(flag)
    if truth is False or (name == "zip" and len(operands) < 2):
        return plain
    if name == "sorted":
        flagged = builtin("list", builtin("reversed", plain))
    else:
        lists = [f"list_{i + 1}" for i in range(len(operands))]
        lengths = [builtin("len", variable(each)) for each in lists]
        equal = _ir.compare(lengths, ["=="] * (len(lists) - 1))
        statements = [
            node("ASSERT", equal, literal("the lists of a strict zip differ in length")),
            node("RETURN", builtin("zip", *map(variable, lists))),
        ]
        arguments = dict(zip(lists, operands, strict=True))
        flagged = _spell_out(expressions, call, "strict_zip", arguments, statements)
    return flagged if truth else node("CONDITIONAL", expressions(flag), flagged, plain)


def _with_value(
    expressions: Expressions, call: ast.Call, name: str, operand: Json, option: ast.expr
) -> Json:
    value, item = expressions(option), variable("item")
    if name == "sum" and isinstance(option, ast.List | ast.Tuple):
        return binary(value, "+", node("COMPREHENSION", item, item, operand, name="flatten"))
    if name in ("sum", "prod"):
        # In front, rather than added afterwards, so that floats round as in Python.
        return builtin(name, binary(node("LIST", value), "+", builtin("list", operand)))
    items, extra = variable("items"), variable("extra")
    length = builtin("len", items)
    if name == "enumerate":
        result = builtin("zip", builtin("range", extra, binary(extra, "+", length)), items)
    else:
        filled = _ir.compare([length, literal(0)], [">"])
        result = node("CONDITIONAL", filled, builtin(name, items), extra)
    arguments = {"items": operand, "extra": value}
    label = f"{name}_with_{_OPTIONS[name]}"
    return _spell_out(expressions, call, label, arguments, [node("RETURN", result)])


def _spell_out(
    expressions: Expressions,
    call: ast.Call,
    name: str,
    arguments: dict[str, Json],
    statements: list[Json],
) -> Json:
    """Calls a function that is made for this place, so that a failure shows the user's line."""
    scope = expressions.scope
    source = {"line": call.lineno, "text": scope.source.text(call)}
    spec = {
        "parameters": list(arguments),
        "statements": [statement | source for statement in statements],
        "place": scope.place(call).json(),
    }
    return expressions.table.call_new(name, spec, list(arguments.values()))
