"""Translates statements. One that is refused is reported, and left out."""

import ast

from air import _ir
from air._expressions import Expressions, operator_name, outside
from air._faults import Refusal
from air._ir import REFUSED, Json
from air._scope import bound_names

_OUTSIDE: dict[type[ast.stmt], tuple[str, str]] = {
    ast.FunctionDef: ("a function inside a function", "define the helper outside it"),
    ast.ClassDef: ("a class inside a function", "use lists"),
    ast.Import: ("'import' inside a function", "import at the top of the file"),
    ast.ImportFrom: ("'import' inside a function", "import at the top of the file"),
    ast.Raise: ("'raise'", "use assert, with a message"),
    ast.Try: ("'try'", "test for the case with if"),
    ast.With: ("'with'", "rules and bodies have no resources"),
    ast.Match: ("'match'", "use if and elif"),
    ast.Delete: ("'del'", "use pop() to remove an item"),
    ast.Global: ("'global'", "return the value"),
    ast.Nonlocal: ("'nonlocal'", "return the value"),
}


class Statements:
    def __init__(self, expressions: Expressions) -> None:
        self._expression, self._scope = expressions, expressions.scope

    def block(self, nodes: list[ast.stmt]) -> list[Json]:
        result: list[Json] = []
        for node in nodes:
            try:
                result += self._translate(node)
            except Refusal as refusal:
                self._scope.refuse(node, refusal)
                # What it holds may have faults too.
                for field in ("body", "orelse", "finalbody"):
                    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                        result += self._inside_refused(node, getattr(node, field, []))
            # What follows `if CONSTANT: return` is a branch that is not taken, like any other.
            if isinstance(node, ast.If) and result and result[-1]["kind"] in _LEAVING:
                break
        return result

    def _inside_refused(self, node: ast.stmt, nodes: list[ast.stmt]) -> list[Json]:
        if not nodes:
            return []
        kind = "WHILE" if isinstance(node, ast.For | ast.While | ast.AsyncFor) else "IF"
        return [self._make(node, kind, REFUSED, text="") | {"body": self.block(nodes)}]

    def _make(
        self, node: ast.stmt, kind: str, *operands: Json, name: str = "", text: str | None = None
    ) -> Json:
        text = self._scope.source.text(node) if text is None else text
        return _ir.node(kind, *operands, name=name) | {"line": node.lineno, "text": text}

    def _translate(self, node: ast.stmt) -> list[Json]:
        expression, text = self._expression, self._scope.source.text
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
                return []
            case ast.Expr():
                return [self._make(node, "EVALUATE", expression(node.value))]
            case ast.Assign():
                return self._assign(node, node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                return self._assign(node, [node.target], value)
            case ast.AugAssign(target=ast.Name() as target, op=ast.Add(), value=ast.Tuple()):
                # A tuple never changes in place, as the list that stands for it would.
                read = ast.copy_location(ast.Name(target.id, ast.Load()), target)
                longer = ast.copy_location(ast.BinOp(read, node.op, node.value), node)
                return self._assign(node, [target], longer)
            case ast.AugAssign():
                amount, name = expression(node.value), operator_name(node.op)
                return [
                    self._make(node, "UPDATE", expression.target(node.target), amount, name=name)
                ]
            case ast.If():
                if (truth := self._scope.truth(node.test)) is not None:
                    return self.block(node.body if truth else node.orelse)
                result = self._make(
                    node, "IF", expression(node.test), text=f"if {text(node.test)}:"
                )
                result["body"] = self.block(node.body)
                if otherwise := self.block(node.orelse):
                    result["else_body"] = otherwise
                return [result]
            case ast.For() | ast.While() if node.orelse:
                raise outside("'else' after a loop", "set a flag before the break")
            case ast.For():
                operands = expression.target(node.target), expression(node.iter)
                head = f"for {text(node.target)} in {text(node.iter)}:"
                loop = self._make(node, "FOR", *operands, text=head)
                return [loop | {"body": self.block(node.body)}]
            case ast.While():
                head = f"while {text(node.test)}:"
                loop = self._make(node, "WHILE", expression(node.test), text=head)
                return [loop | {"body": self.block(node.body)}]
            case ast.Break():
                return [self._make(node, "BREAK")]
            case ast.Continue():
                return [self._make(node, "CONTINUE")]
            case ast.Return():
                return [
                    self._make(node, "RETURN", *([expression(node.value)] if node.value else []))
                ]
            case ast.Assert(test=ast.Tuple(elts=[_, *_])):
                raise Refusal("an assert of a tuple always holds", "remove the parentheses")
            case ast.Assert():
                condition = expression(node.test)
                message = expression(node.msg) if node.msg else REFUSED
                messages = [] if message is REFUSED else [message]
                return [self._make(node, "ASSERT", condition, *messages)]
        raise outside(*_OUTSIDE.get(type(node), ("this statement", "use a simpler one")))

    def _assign(self, node: ast.stmt, targets: list[ast.expr], source: ast.expr) -> list[Json]:
        value = self._expression(source)
        if value is REFUSED:
            self._scope.spoiled.update(bound_names(node))
        result = []
        if len(targets) > 1 or _star_in(targets[0]) is not None:
            # The value is evaluated once, however many targets take from it.
            held = _ir.variable(self._new_variable())
            result.append(self._make(node, "ASSIGN", held, value))
            value = held
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List) and (star := _star_in(target)) is not None:
                result += self._unpack(node, target.elts, star, value)
            else:
                result.append(self._make(node, "ASSIGN", self._expression.target(target), value))
        return result

    def _unpack(
        self, node: ast.stmt, targets: list[ast.expr], star: int, items: Json
    ) -> list[Json]:
        """`first, *middle, last = items`"""
        needed = len(targets) - 1
        enough = _ir.compare([_ir.builtin("len", items), _ir.literal(needed)], [">="])
        result = [self._make(node, "ASSERT", enough, _ir.literal("too few values to unpack"))]
        for i, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                bounds = map(_ir.literal, (star, star - needed or None, None))
                target, part = target.value, _ir.node("SLICE", items, *bounds)
            else:
                part = _ir.node("INDEX", items, _ir.literal(i if i < star else i - len(targets)))
            result.append(self._make(node, "ASSIGN", self._expression.target(target), part))
        return result

    def _new_variable(self) -> str:
        name = "assigned"
        while name in self._scope.variables or name in self._scope.outer:
            name += "0"
        self._scope.variables.add(name)
        return name


_LEAVING = ("RETURN", "BREAK", "CONTINUE")


def _star_in(target: ast.expr) -> int | None:
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return next((i for i, item in enumerate(items) if isinstance(item, ast.Starred)), None)
