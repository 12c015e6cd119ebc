"""Finds the syntax tree behind a Python callable, and the outer variables that it reads."""

import ast
import builtins
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType

from air._faults import Place, Refusal

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Function:
    """A plain function, with the arguments that a method or a `partial` has bound."""

    def __init__(self, code: FunctionType, args: tuple[object, ...], keywords: dict[str, object]):
        self.code, self.args, self.keywords = code, args, keywords

    @property
    def name(self) -> str:
        return self.code.__qualname__.replace("<locals>.", "").replace("<lambda>", "anonymous")

    @property
    def place(self) -> Place:
        return Place(self.code.__code__.co_filename, self.code.__code__.co_firstlineno)


def unwrap(value: object) -> Function | None:
    """Returns None unless calling the value runs a function that is written in Python."""
    if isinstance(value, FunctionType):
        return Function(value, (), {})
    if isinstance(value, MethodType) and (inner := unwrap(value.__func__)):
        return Function(inner.code, (*inner.args, value.__self__), inner.keywords)
    if isinstance(value, partial) and (inner := unwrap(value.func)):
        return Function(inner.code, inner.args + value.args, inner.keywords | value.keywords)
    if callable(value) and not isinstance(value, type):
        method = type(value).__call__
        if isinstance(method, FunctionType):
            return Function(method, (value,), {})
    return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def captures(function: FunctionType) -> dict[str, object]:
    """The present values of the built-ins, globals and closure variables that it may read."""
    found: dict[str, object] = {}
    for space in (vars(builtins), function.__globals__):
        found |= {name: space[name] for name in _names(function.__code__) if name in space}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The enclosing function never assigned it.
            found[name] = cell.cell_contents
    return found


class SourceFile:
    """A parsed file."""

    def __init__(self, path: str) -> None:
        try:
            with tokenize.open(path) as file:
                source = file.read()
            # Python gave its warnings when it ran the file.
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source)
        except (OSError, SyntaxError, ValueError):
            source, tree = "", ast.Module([], [])
        # Columns count the bytes of UTF-8.
        self._lines = source.encode().split(b"\n")
        self._definitions: dict[tuple[str, int], list[Definition]] = defaultdict(list)
        for node in ast.walk(tree):
            if isinstance(node, ast.Lambda):
                self._definitions["<lambda>", node.lineno].append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (node, *node.decorator_list))
                self._definitions[node.name, first].append(node)

    def definition(self, code: CodeType) -> Definition:
        found = self._definitions[code.co_name, code.co_firstlineno]
        if len(found) > 1:
            # Several lambdas share the line. Inner ones come later, and the innermost is wanted.
            found = [each for each in found if _spans(each, code)]
        if not found:
            raise Refusal(
                f"the source of {code.co_name} cannot be found", "define it with def, in a file"
            )
        return found[-1]

    def text(self, node: ast.expr | ast.stmt) -> str:
        """The node as it was written, or on one line and without comments if it took several."""
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        return self._lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()


def _spans(definition: Definition, code: CodeType) -> bool:
    """Whether the definition is a lambda whose expression holds all of the code's instructions."""
    if not isinstance(definition, ast.Lambda):
        return False
    body = definition.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line or 0, column or 0), (end_line or 0, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)
