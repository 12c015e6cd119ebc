"""Translates calls of helpers and methods, with every argument passed by position."""

from __future__ import annotations

import ast
import inspect
import typing
from typing import TYPE_CHECKING, Any

from air import _builtins, _ir, _numpy, _onnx
from air._faults import Refusal, is_ours
from air._ir import REFUSED, Json
from air._rules import Attributes, Context, TypeRule
from air._scope import Fixed, embed
from air._source import Function, unwrap
from air._types import TypeDescEntry

if TYPE_CHECKING:
    from air._expressions import Expressions

# The protocols are the one place that gives these methods' parameters and defaults.
_SIGNATURES = {
    name: inspect.signature(method)
    for protocol in (Context, Attributes)
    for name, method in vars(protocol).items()
    if not name.startswith("_")
}
_CHANGES_A_LIST = ("append", "extend", "insert", "pop")
_INSTEAD_OF_METHOD = {
    "sort": "use sorted()",
    "reverse": "use reversed()",
    "remove": "use pop() and index()",
    "clear": "assign an empty list",
    "format": "use an f-string",
    "join": "use an f-string",
}


def translate(expressions: Expressions, call: ast.Call) -> Json:
    scope = expressions.scope
    if any(keyword.arg is None for keyword in call.keywords):
        raise Refusal("'**' cannot pass arguments", "name each of them")
    name = scope.source.text(call.func)
    if isinstance(call.func, ast.Attribute):
        owner = scope.fixed(call.func.value)
        if owner is None or type(owner.value) in (list, tuple, str):
            return _method(expressions, call, call.func)
        if isinstance(owner.value, TypeDescEntry | TypeRule) and call.func.attr == "get_name":
            return embed(owner.value.get_name())
    if callee := scope.fixed(call.func):
        if callee.value is typing.cast and len(call.args) == 2:
            return expressions(call.args[1])
        if builtin := _builtins.name_of(callee.value):
            return _builtins.translate(expressions, call, builtin)
        if isinstance(callee.value, _onnx.Operator):
            return _onnx.translate(expressions, call, callee.value)
        if callee.value is slice and not call.keywords and 1 <= len(call.args) <= 3:
            bounds = [None, *call.args] if len(call.args) == 1 else call.args
            return expressions.slice(*bounds)
        if of_numpy := _numpy.translate(expressions, call, callee.value):
            return of_numpy
        function = unwrap(callee.value)
        if function and function.code is TypeRule.rule:  # Through super(). It does nothing.
            return _ir.literal(None)
        if function and not is_ours(function.place.path):
            return _helper(expressions, call, function)
        raise Refusal(f"{name} cannot be called in a rule or a body", _builtins.hint(callee.value))
    if isinstance(call.func, ast.Name) and name not in scope.variables:
        # The validator reports the name. A CALL might match another module's function.
        return _ir.node("LIST", expressions(call.func), expressions.display(call.args))
    if expressions(call.func) is REFUSED:
        return REFUSED
    raise Refusal(
        f"which function {name} is depends on the call",
        "call a function of the module, of the closure or of self; choose among them with if",
    )


def _bind(signature: inspect.Signature, name: str, /, *args: Any, **keywords: Any) -> Json:
    try:
        return dict(signature.bind(*args, **keywords).arguments)
    except TypeError as error:
        parameters = ", ".join(each for each in signature.parameters if each != "self")
        raise Refusal(f"in the call of {name}: {error}", f"it takes ({parameters})") from None


def _keywords(call: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def _method(expressions: Expressions, call: ast.Call, method: ast.Attribute) -> Json:
    if of_arrays := _numpy.translate_method(expressions, call, method):
        return of_arrays
    name, owner = method.attr, expressions(method.value)
    if name in _INSTEAD_OF_METHOD:
        raise Refusal(f"there is no method {name} in a rule or a body", _INSTEAD_OF_METHOD[name])
    if name in _CHANGES_A_LIST:
        expressions.require_changeable(method.value)
    arguments = call.args
    if name in _SIGNATURES:
        given = _bind(_SIGNATURES[name], name, None, *call.args, **_keywords(call))
        arguments = list(given.values())[1:]
    elif call.keywords and owner is not REFUSED:
        raise Refusal(f"the method {name} takes no keywords", "pass its arguments by position")
    if name == "reshape" and (len(arguments) > 1 or any(map(_is_starred, arguments))):
        operands = [expressions.display(arguments)]
    elif name == "astype":
        operands = [_numpy.dtype(expressions, argument) for argument in arguments]
    else:
        operands = [expressions(argument) for argument in arguments]
    if name in _SIGNATURES and "result" in _SIGNATURES[name].parameters.keys() - given:
        operands.append(_ir.literal(0))
    if any(operand is REFUSED for operand in (owner, *operands)):
        return REFUSED
    return _ir.node("METHOD", owner, *operands, name=name)


def _is_starred(node: object) -> bool:
    return isinstance(node, ast.Starred)


def _helper(expressions: Expressions, call: ast.Call, function: Function) -> Json:
    """What cannot be passed at run time, such as `self` or a function, specialises the helper."""
    signature = inspect.signature(function.code, follow_wrapped=False)
    keywords = {key: Fixed(value) for key, value in function.keywords.items()} | _keywords(call)
    arguments = [*map(Fixed, function.args), *call.args]
    plain = function.code.__code__.co_argcount
    if any(map(_is_starred, arguments[:plain])):
        raise Refusal("'*' cannot fill named parameters", "pass the items one by one")
    given = _bind(signature, function.name, *arguments, **keywords)
    attribute_names = expressions.table.attribute_name_parameters(function)
    fixed: dict[str, object] = {}
    operands = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            raise Refusal(f"{function.name} takes **{name}", "give it named parameters")
        if parameter.kind is parameter.VAR_POSITIONAL:
            if any(isinstance(item, Fixed) for item in given.get(name, ())):
                raise Refusal(f"*{name} of {function.name} is partly bound", "bind named ones only")
            operands.append(expressions.display(list(given.get(name, ()))))
            continue
        argument: Any = given.get(name, Fixed(parameter.default))
        found = argument if isinstance(argument, Fixed) else expressions.scope.fixed(argument)
        if found is None:
            operands.append(expressions(argument))
        elif _specialises(found.value, name in attribute_names):
            fixed[name] = found.value
        else:
            operands.append(embed(found.value))
    return expressions.table.call(function, fixed, operands)


def _specialises(value: object, names_an_attribute: bool) -> bool:
    if _numpy.type_of(value):  # The helper may call it.
        return True
    try:
        embed(value)
    except Refusal:
        return True
    return names_an_attribute
