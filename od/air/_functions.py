"""The table of a domain's functions: its rules and bodies, and every helper that they reach.

A Python function is translated once for each set of values that specialise it. Translations that
come out the same are merged, and only then named, so that neither the number of operators that use
a function nor the number of times that a factory made it shows in the DomainSpec.
"""

import ast
import inspect
import json
import re
from collections import deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from functools import cache
from types import MethodType

from air import _ir
from air._expressions import Expressions
from air._faults import Fault, Place, Refusal
from air._ir import Json
from air._operators import Attached
from air._rules import TypeRule
from air._scope import Scope, bound_names, embed
from air._source import Definition, Function, SourceFile, captures
from air._statements import Statements

_RULE_PARAMETERS = ("ctx", "args", "attrs")


@dataclass(eq=False)
class Translation:
    name: str  # A suggestion, until the table is finished.
    spec: Json = field(default_factory=dict)  # A FunctionSpec without its name.
    calls: list[tuple[Json, "Translation"]] = field(default_factory=list)


@dataclass
class _Request:
    function: Function
    fixed: dict[str, object]  # Parameters that have become constants.
    parameters: list[str]
    keywords: list[str] = field(default_factory=list)
    captured: dict[str, object] = field(default_factory=dict)  # As in Attached.


class FunctionTable:
    def __init__(self, faults: list[Fault], complete: bool) -> None:
        self.complete = complete  # As in Record.
        self._faults = faults
        self._source: Callable[[str], SourceFile] = cache(SourceFile)
        self._all: list[Translation] = []
        # The request is kept since the key holds the addresses of its values.
        self._requested: dict[Hashable, tuple[Translation, _Request]] = {}
        self._waiting: deque[tuple[Translation, _Request]] = deque()
        self._current = Translation("")

    def rule(self, rule: Attached) -> Translation:
        if rule.function and rule.function.code is not TypeRule.rule:
            try:
                return self._root(rule, self._rule_request(rule.function))
            except Refusal as refusal:
                self._faults.append(refusal.at(rule.place))
        spec = {"parameters": list(_RULE_PARAMETERS), "place": rule.place.json()}
        return self._add(Translation(rule.name, spec))

    def body(self, body: Attached, attributes: Collection[str]) -> Translation | None:
        if body.function is None:
            return None
        try:
            return self._root(body, _body_request(body.function, attributes))
        except Refusal as refusal:
            self._faults.append(refusal.at(body.place))
            return None

    def call(self, function: Function, fixed: dict[str, object], operands: list[Json]) -> Json:
        """A CALL of a helper from the function that is being translated."""
        parameters = [name for name in _parameters(function) if name not in fixed]
        callee = self._request(function.name, _Request(function, fixed, parameters))
        return self._link(callee, operands)

    def call_new(self, name: str, spec: Json, operands: list[Json]) -> Json:
        """A CALL of a function that has no Python behind it."""
        return self._link(self._add(Translation(name, spec)), operands)

    def attribute_name_parameters(self, function: Function) -> set[str]:
        """Those that it gives to `attrs.get` or `attrs.has`, which take only constants."""
        found = set()
        for node in ast.walk(self._definition(function)):
            match node:
                case ast.Call(func=ast.Attribute(attr="get" | "has"), args=[ast.Name(id=name), *_]):
                    found.add(name)
        return found

    def finish(self) -> list[Json]:
        """Names every translation, and returns a FunctionSpec for each that differs."""
        groups = _group_equal(self._all)
        first: dict[int, Translation] = {}
        taken: set[str] = set()
        for translation in self._all:
            if first.setdefault(groups[translation], translation) is translation:
                translation.name = _new_name(translation.name, taken)
            else:
                translation.name = first[groups[translation]].name
        for translation in first.values():
            for node, callee in translation.calls:
                node["name"] = callee.name
        return [{"name": each.name} | each.spec for each in first.values()]

    def _add(self, translation: Translation) -> Translation:
        self._all.append(translation)
        return translation

    def _link(self, callee: Translation, operands: list[Json]) -> Json:
        node = _ir.node("CALL", *operands, name="?")
        self._current.calls.append((node, callee))
        return node

    def _definition(self, function: Function) -> Definition:
        definition = self._source(function.place.path).definition(function.code.__code__)
        if isinstance(definition, ast.AsyncFunctionDef):
            raise Refusal(f"{function.name} is a coroutine", "remove async")
        return definition

    def _request(self, name: str, request: _Request) -> Translation:
        self._definition(request.function)  # Refuses while the place of the use is at hand.
        key = (
            request.function.code,
            tuple((name, _identity(value)) for name, value in request.fixed.items()),
            tuple(request.parameters),
            tuple(request.keywords),
        )
        if key not in self._requested:
            self._requested[key] = self._add(Translation(name)), request
            self._waiting.append(self._requested[key])
        return self._requested[key][0]

    def _root(self, attached: Attached, request: _Request) -> Translation:
        request.captured = attached.captured
        result = self._request(attached.name, request)
        while self._waiting:
            self._current, waiting = self._waiting.popleft()
            self._current.spec = self._translate(waiting)
        return result

    def _rule_request(self, function: Function) -> _Request:
        fixed, free = _bound(function)
        named = [p.name for p in free if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        parameters = named[: len(_RULE_PARAMETERS)]
        nodes = ast.walk(self._definition(function))
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        for each in free:
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                if each.name in used:
                    raise Refusal(f"the rule reads *{each.name}", "take (ctx, args, attrs)")
                if each.kind is each.VAR_POSITIONAL:
                    parameters += [f"unused_{n}" for n in _RULE_PARAMETERS[len(parameters) :]]
            elif each.name not in parameters:
                if each.default is each.empty:
                    raise Refusal(
                        f"nothing gives the rule its parameter {each.name}",
                        "take (ctx, args, attrs), and give any others defaults",
                    )
                fixed[each.name] = each.default
        return _Request(function, fixed, parameters)

    def _translate(self, request: _Request) -> Json:
        function = request.function
        definition = self._definition(function)
        if isinstance(definition.body, ast.expr):
            body: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition.body)]
        else:
            body = definition.body
        assigned = {name for statement in body for name in bound_names(statement)}
        variables = assigned | {*request.parameters, *request.keywords}
        scope = Scope(function, self._source(function.place.path), self._faults, variables)
        now = captures(function.code)
        scope.rebound = {n for n, old in request.captured.items() if now.get(n, old) is not old}
        scope.rebound -= request.fixed.keys()
        scope.outer |= request.fixed
        place = Place(function.place.path, definition.lineno)
        # A parameter that is assigned to is a variable, which starts with its fixed value.
        start = {}
        for name in sorted(assigned & request.fixed.keys()):
            try:
                start[name] = embed(request.fixed[name])
            except Refusal as refusal:
                self._faults.append(
                    Fault(place, f"{name} is assigned to, but {refusal}", "rename it")
                )
                scope.spoiled.add(name)
        try:
            statements = Statements(Expressions(scope, self)).block(body)
        except RecursionError:
            self._faults.append(Fault(place, f"{function.name} nests too deeply", "split it up"))
            statements = []
        start |= dict.fromkeys(sorted(scope.spoiled - {*request.parameters}), _ir.REFUSED)
        prologue = [
            _ir.node("ASSIGN", _ir.variable(name), value) | {"line": place.line}
            for name, value in start.items()
        ]
        spec: Json = {"parameters": request.parameters}
        if request.keywords:
            spec["keywords"] = request.keywords
        return spec | {"statements": prologue + statements, "place": place.json()}


def _parameters(function: Function) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function.code, follow_wrapped=False).parameters)


def _bound(function: Function) -> tuple[dict[str, object], list[inspect.Parameter]]:
    """The values of the parameters that a method or a `partial` binds, and the other ones."""
    signature = inspect.signature(function.code, follow_wrapped=False)
    try:
        fixed = dict(signature.bind_partial(*function.args, **function.keywords).arguments)
    except TypeError as error:
        raise Refusal(f"{function.name}: {error}", "bind only parameters that it has") from None
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    free = [p for p in signature.parameters.values() if p.name not in fixed or p.kind in variadic]
    return fixed, free


def _body_request(function: Function, attributes: Collection[str]) -> _Request:
    fixed, free = _bound(function)
    request = _Request(function, fixed, [])
    for each in free:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise Refusal(
                f"a body cannot take *{each.name}",
                "a variadic argument is one list, and each attribute is a keyword of its own",
            )
        if each.kind is not each.KEYWORD_ONLY:
            request.parameters.append(each.name)
        elif each.name in attributes or each.default is each.empty:
            request.keywords.append(each.name)
        else:
            fixed[each.name] = each.default
    return request


def _identity(value: object) -> Hashable:
    """Equal for the same value, though each reading of `self.method` makes a new object."""
    if isinstance(value, MethodType):
        return id(value.__self__), id(value.__func__)
    return value if isinstance(value, str) else id(value)


def _group_equal(translations: list[Translation]) -> dict[Translation, int]:
    """Numbers them alike if their code is alike and so are their callees, even in a cycle."""

    def number(key: Callable[[Translation], Hashable]) -> dict[Translation, int]:
        numbers: dict[Hashable, int] = {}
        return {each: numbers.setdefault(key(each), len(numbers)) for each in translations}

    def with_callees(each: Translation) -> Hashable:
        return groups[each], *(groups[callee] for _, callee in each.calls)

    groups = number(lambda each: json.dumps(each.spec))
    while (finer := number(with_callees)) != groups:
        groups = finer
    return groups


def _new_name(suggestion: str, taken: set[str]) -> str:
    stem = "_".join(re.findall("[A-Za-z0-9]+", suggestion))
    stem = stem if stem[:1].isalpha() else f"function{stem}"
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name
