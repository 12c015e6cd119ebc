"""Tells a function's own variables from what it captures, and evaluates the latter.

What is captured is fixed by the time of translation. So conditions on it are decided here, and the
branch that is not taken may read attributes that the operator lacks, or call a helper that is None.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from air import _ir, _numpy
from air._faults import Fault, Place, Refusal
from air._ir import Json
from air._rules import UNKNOWN
from air._source import Function, SourceFile, captures
from air._types import TypeDescEntry

COMPARISONS: dict[type[ast.cmpop], tuple[str, Callable[[Any, Any], object]]] = {
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.In: ("in", lambda item, items: item in items),
    ast.NotIn: ("not in", lambda item, items: item not in items),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
}


class Fixed(NamedTuple):
    """The value of an expression that is the same in every call."""

    value: Any


def embed(value: object) -> Json:
    """Copies a captured value into an expression, or raises Refusal."""
    if value is UNKNOWN:
        return _ir.builtin("unknown")
    if value is Ellipsis:
        return _ir.builtin("ellipsis")
    if isinstance(value, TypeDescEntry):
        return _ir.literal(value.get_name())
    if isinstance(value, range):
        return _ir.builtin("range", *map(_ir.literal, (value.start, value.stop, value.step)))
    if isinstance(value, list | tuple) and any(item is UNKNOWN for item in value):
        return _ir.node("LIST", *map(embed, value))
    if prime := _numpy.type_of(value):
        return _ir.literal(prime)
    if callable(value):
        raise Refusal("a function or a class is not a value", "call it, or pass it to a helper")
    return _ir.literal(value)


def bound_names(node: ast.AST) -> Iterator[str]:
    """The variables that a piece of syntax binds in the function that holds it."""
    match node:
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
            return
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
            yield node.name
        case ast.Lambda():
            return
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield from bound_names(child)


class Scope:
    """The names of one function, and the faults found in it."""

    def __init__(
        self, function: Function, source: SourceFile, faults: list[Fault], variables: set[str]
    ) -> None:
        self.source = source
        self.variables = variables
        self.outer = captures(function.code)
        # Outer variables that were assigned again after the function was given to an operator.
        self.rebound: set[str] = set()
        # Variables whose assignment was refused. Their uses are not faults of their own.
        self.spoiled: set[str] = set()
        self.first_parameter = next(iter(function.code.__code__.co_varnames), "")
        self._path = function.place.path
        self._faults = faults

    def place(self, node: ast.expr | ast.stmt) -> Place:
        return Place(self._path, node.lineno)

    def refuse(self, node: ast.expr | ast.stmt, refusal: Refusal) -> None:
        self._faults.append(refusal.at(self.place(node)))
        self.spoiled.update(bound_names(node))

    @contextmanager
    def comprehension(self, target: ast.expr) -> Iterator[None]:
        outside = self.variables
        self.variables = outside | set(bound_names(target))
        try:
            yield
        finally:
            self.variables = outside

    def truth(self, node: ast.expr) -> bool | None:
        """Whether a condition holds, if that is fixed."""
        found = self.fixed(node)
        with suppress(ValueError):  # As from an array of NumPy's, which is refused later.
            return None if found is None or found.value is UNKNOWN else bool(found.value)
        return None

    def fixed(self, node: ast.expr) -> Fixed | None:
        """Evaluates an expression, unless it depends on a variable. Raises Refusal."""
        match node:
            case ast.Constant(value=value):
                return Fixed(value)
            case ast.Name(id=name) if name not in self.variables and name in self.outer:
                if name in self.rebound:
                    raise Refusal(
                        f"{name} is assigned again after this function is given to an operator",
                        f"make the function in a factory, or add the parameter {name}={name}",
                    )
                return Fixed(self.outer[name])
            case ast.Attribute() if owner := self.fixed(node.value):
                return self._attribute(owner.value, node)
            case ast.Subscript() if (items := self.fixed(node.value)) and (
                key := self.fixed(node.slice)
            ):
                with suppress(LookupError, TypeError):  # It fails only if it is reached.
                    return Fixed(items.value[key.value])
            case ast.UnaryOp(op=ast.USub()) if number := self.fixed(node.operand):
                if type(number.value) in (int, float):
                    return Fixed(-number.value)
            case ast.UnaryOp(op=ast.Not()) if (truth := self.truth(node.operand)) is not None:
                return Fixed(not truth)
            case ast.BoolOp():
                for operand in node.values[:-1]:
                    if (truth := self.truth(operand)) is None:
                        return None
                    if truth == isinstance(node.op, ast.Or):
                        return self.fixed(operand)
                return self.fixed(node.values[-1])
            case ast.IfExp() if (truth := self.truth(node.test)) is not None:
                return self.fixed(node.body if truth else node.orelse)
            case ast.Compare() if any(isinstance(each, ast.Name) for each in ast.walk(node)):
                return self._comparison(node)
            case ast.Call(func=ast.Name(id="super"), args=[]) if (
                "__class__" in self.outer and self.first_parameter in self.outer
            ):
                return Fixed(super(self.outer["__class__"], self.outer[self.first_parameter]))
        return None

    def _attribute(self, owner: object, node: ast.Attribute) -> Fixed | None:
        try:
            return Fixed(getattr(owner, node.attr))
        except Exception as error:  # A property is the user's code.
            raise Refusal(
                f"{self.source.text(node)} cannot be read: {error}", "check its spelling"
            ) from None

    def _comparison(self, node: ast.Compare) -> Fixed | None:
        values = []
        for operand in (node.left, *node.comparators):
            if (found := self._comparable(operand)) is None:
                return None
            values.append(found.value)
        with suppress(TypeError, ValueError):
            pairs = zip(node.ops, values, values[1:], strict=False)
            return Fixed(all(COMPARISONS[type(op)][1](left, right) for op, left, right in pairs))
        return None

    def _comparable(self, node: ast.expr) -> Fixed | None:
        """Like `fixed`, but it reads lists too, and gives up on UNKNOWN."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            items = [self._comparable(item) for item in node.elts]
            return Fixed([item.value for item in items if item]) if all(items) else None
        found = self.fixed(node)
        if found and isinstance(found.value, list | tuple):
            unknown = any(item is UNKNOWN for item in found.value)
            return None if unknown else Fixed(list(found.value))  # A tuple equals a list here.
        return None if found and found.value is UNKNOWN else found
