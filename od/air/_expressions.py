"""Translates expressions. One that is refused is reported, and replaced by None."""

from __future__ import annotations

import ast
from functools import reduce
from typing import TYPE_CHECKING

from air import _calls, _ir
from air._faults import Refusal
from air._ir import REFUSED, Json
from air._scope import COMPARISONS, Scope, embed

if TYPE_CHECKING:
    from air._functions import FunctionTable

_UNARY = {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"}
_BINARY = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
}
_OUTSIDE: dict[type[ast.expr], tuple[str, str]] = {
    ast.Dict: ("a dictionary", "use a list of pairs, or if and elif"),
    ast.DictComp: ("a dictionary", "use a list of pairs, or if and elif"),
    ast.Set: ("a set", "use a list"),
    ast.SetComp: ("a set", "use a list"),
    ast.Lambda: ("a lambda inside a function", "define a helper outside it"),
    ast.NamedExpr: ("':='", "assign in a statement of its own"),
    ast.Yield: ("'yield'", "return a list"),
    ast.YieldFrom: ("'yield'", "return a list"),
    ast.Starred: ("'*' in this place", "pass the list itself, or its items one by one"),
}


def outside(what: str, hint: str) -> Refusal:
    return Refusal(f"{what} is outside the subset of Python for rules and bodies", hint)


def operator_name(op: ast.operator) -> str:
    if type(op) not in _BINARY:
        raise outside("'@='", "write a = a @ b")
    return _BINARY[type(op)]


class Expressions:
    def __init__(self, scope: Scope, table: FunctionTable) -> None:
        self.scope, self.table = scope, table

    def __call__(self, node: ast.expr) -> Json:
        try:
            if found := self.scope.fixed(node):
                return self._constant(node, found.value)
            return self._translate(node)
        except Refusal as refusal:
            self.scope.refuse(node, refusal)
            return REFUSED

    def display(self, items: list[ast.expr]) -> Json:
        """A list, in which each starred item is joined to the runs of plain ones around it."""
        parts: list[Json] = []
        for item in items:
            if isinstance(item, ast.Starred):
                parts.append(_ir.builtin("list", self(item.value)))
            elif parts and parts[-1]["kind"] == "LIST":
                parts[-1]["operands"].append(self(item))
            else:
                parts.append(_ir.node("LIST", self(item)))
        return reduce(lambda a, b: _ir.binary(a, "+", b), parts or [_ir.node("LIST")])

    def slice(self, *bounds: ast.expr | None) -> Json:
        """An index of an array, from the start, the stop and perhaps the step."""
        three = [*bounds, None][:3]
        return _ir.builtin("slice", *(self(each) if each else _ir.literal(None) for each in three))

    def target(self, node: ast.expr) -> Json:
        """What is assigned to. Raises Refusal."""
        match node:
            case ast.Name(id=name):
                return _ir.variable(name)
            case ast.Tuple() | ast.List():
                return _ir.node("LIST", *map(self.target, node.elts))
            case ast.Subscript(slice=ast.Slice()):
                self.require_changeable(node.value)
                return _ir.node("INDEX", self(node.value), self(node.slice))
            case ast.Subscript():
                self.require_changeable(node.value)
                return self._subscript(node)
            case ast.Starred():
                raise outside("'*' in this target", "unpack it in an assignment of its own")
        raise outside("assigning to an attribute", "use a variable, or a setter of ctx")

    def require_changeable(self, node: ast.expr) -> None:
        """Each use of a constant is a copy, so a change to it would silently be lost."""
        while isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
            node = node.value
        if self.scope.fixed(node):
            name = self.scope.source.text(node)
            raise Refusal(f"{name} is a constant and cannot be changed", f"change list({name})")

    def _constant(self, node: ast.expr, value: object) -> Json:
        try:
            return embed(value)
        except Refusal as refusal:
            message = f"{self.scope.source.text(node):.60}: {refusal.message}"
            raise Refusal(message, refusal.hint) from None

    def _translate(self, node: ast.expr) -> Json:
        match node:
            case ast.Name(id=name) if name in self.scope.spoiled:
                return REFUSED
            case ast.Name(id=name):
                # An undefined name is the validator's to report, unless the file ended early.
                defined = name in self.scope.variables
                return _ir.variable(name) if defined or self.table.complete else REFUSED
            case ast.List() | ast.Tuple():
                return self.display(node.elts)
            case ast.UnaryOp():
                return _ir.node("UNARY", self(node.operand), name=_UNARY[type(node.op)])
            case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod()):
                raise outside("formatting with '%'", "use an f-string")
            case ast.BinOp(op=ast.MatMult()):
                return _ir.builtin("np.matmul", self(node.left), self(node.right))
            case ast.Slice():
                return self.slice(node.lower, node.upper, node.step)
            case ast.BinOp():
                left, right = self(node.left), self(node.right)
                return _ir.binary(left, operator_name(node.op), right)
            case ast.BoolOp():
                return self._logic(node)
            case ast.Compare():
                pairs = zip(node.ops, node.comparators, strict=True)
                operands = [self(node.left), *(self._compared(op, each) for op, each in pairs)]
                return _ir.compare(operands, [COMPARISONS[type(op)][0] for op in node.ops])
            case ast.IfExp():
                if (truth := self.scope.truth(node.test)) is not None:
                    return self(node.body if truth else node.orelse)
                return _ir.node("CONDITIONAL", self(node.test), self(node.body), self(node.orelse))
            case ast.Subscript():
                item = self._subscript(node)
                return REFUSED if any(each is REFUSED for each in item["operands"]) else item
            case ast.Attribute():
                owner = self(node.value)
                return REFUSED if owner is REFUSED else _ir.node("FIELD", owner, name=node.attr)
            case ast.Call():
                return _calls.translate(self, node)
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node.elt, node.generators)
            case ast.JoinedStr():
                return _ir.node("FORMAT", *map(self, node.values))
            case ast.FormattedValue():
                if node.format_spec or node.conversion not in (-1, ord("s")):
                    raise outside("a format or a conversion in an f-string", "write just {value}")
                return self(node.value)
        raise outside(*_OUTSIDE.get(type(node), ("this expression", "use a simpler one")))

    def _logic(self, node: ast.BoolOp) -> Json:
        deciding = isinstance(node.op, ast.Or)
        operands = []
        for operand in node.values:
            truth = self.scope.truth(operand)
            if truth is None or truth == deciding or operand is node.values[-1]:
                operands.append(self(operand))
            if truth == deciding:
                break
        return reduce(lambda a, b: _ir.binary(a, "or" if deciding else "and", b), operands)

    def _compared(self, op: ast.cmpop, node: ast.expr) -> Json:
        """After `in`, order doesn't matter, so a set can be a list."""
        if isinstance(op, ast.In | ast.NotIn):
            if isinstance(node, ast.Set):
                return self.display(node.elts)
            if (found := self.scope.fixed(node)) and isinstance(found.value, set | frozenset):
                return self._constant(node, sorted(found.value, key=repr))
        return self(node)

    def _subscript(self, node: ast.Subscript) -> Json:
        items, index = self(node.value), node.slice
        if isinstance(index, ast.Slice):
            bounds = (index.lower, index.upper, index.step)
            return _ir.node("SLICE", items, *(self(b) if b else _ir.literal(None) for b in bounds))
        indices = index.elts if isinstance(index, ast.Tuple) else [index]
        return _ir.node("INDEX", items, *map(self, indices))

    def _comprehension(self, element: ast.expr, loops: list[ast.comprehension]) -> Json:
        loop, *inner = loops
        items = self(loop.iter)
        with self.scope.comprehension(loop.target):
            operands = [
                self._comprehension(element, inner) if inner else self(element),
                self.target(loop.target),
                items,
                *map(self, loop.ifs),
            ]
        return _ir.node("COMPREHENSION", *operands, name="flatten" if inner else "")
