"""A contraction that is planned once and run many times."""

import subprocess
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from operator import index
from typing import Any

import numpy as np

from einloom import _native
from einloom._arrays import DType, as_dtype, dtype_named, name_of
from einloom._backend import Backend, Message, Operand, Recipe, any_remote, as_operand
from einloom._contraction import as_target, cast, common_type, contract
from einloom._messages import encode_choice, encode_dtype, message_type

Constants = Mapping[int, Any] | Iterable[int]

_GRAPHVIZ_SECONDS = 10


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(hasattr(size, "__index__") for size in value)


def _shape_of(value: Any) -> tuple[int, ...]:
    if not _is_shape(value) and not hasattr(value, "shape"):
        raise TypeError(f"{value!r} is neither a shape nor an array")
    return tuple(map(index, value if _is_shape(value) else value.shape))


def _read_constants(shapes: Sequence[Any], constants: Constants) -> dict[int, Operand]:
    found = {}
    for position in map(index, constants):
        if not 0 <= position < len(shapes):
            raise ValueError(f"there is no operand {position}; they are 0 to {len(shapes) - 1}")
        if isinstance(constants, Mapping):
            found[position] = as_operand(constants[position])
        elif _is_shape(shapes[position]):
            raise TypeError(f"operand {position} is constant, so give its array for its shape")
        else:
            found[position] = as_operand(shapes[position])
    return found


def _svg_of_text(text: str) -> str:
    lines = text.splitlines()
    rows = (f'<text y="{18 * row}">{escape(line)}</text>' for row, line in enumerate(lines, 1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{8 * max(map(len, lines))}" '
        f'height="{18 * len(lines) + 6}" font-family="monospace" font-size="13" '
        f'fill="currentColor" xml:space="preserve">{"".join(rows)}</svg>'
    )


class Plan:
    """Call it with the operands that are not constant. Any number of threads may share one."""

    def __init__(
        self,
        backend: Backend,
        request: Message,
        shapes: Sequence[Any],
        constants: Constants,
        dtype: Any,
    ) -> None:
        self._backend = backend
        self._constants = _read_constants(shapes, constants)
        in_place = {} if isinstance(constants, Mapping) else self._constants
        self._shapes = [_shape_of(in_place.get(i, shape)) for i, shape in enumerate(shapes)]
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._variables = [i for i in range(len(shapes)) if i not in self._constants]
        self._constant_types = [*{constant.dtype for constant in self._constants.values()}]
        self._check_shapes(self._constants, self._constants.values())
        likely = common_type(self._constant_types or [np.dtype(float)], None, self._dtype)

        request.dtype = encode_dtype(likely)
        for shape in self._shapes:
            request.shapes.add(sizes=shape)
        with backend.exchange() as exchange:
            found = exchange.ask("EinsumService/Plan", request)
        self.path: list[tuple[int, ...]] = [tuple(step.positions) for step in found.path.steps]
        self.shape: tuple[int, ...] = tuple(found.shape)
        self.multiply_adds: float = found.multiply_adds
        self.peak_bytes: float = found.peak_bytes

        request.options.path.CopyFrom(found.path)
        request.options.search_seconds = 0
        self._request: bytes = request.SerializeToString()
        parts = _native.split(self._request, tuple(self._constants))
        *self._once, self._each = [(inputs, Recipe(recipe)) for inputs, recipe in parts]
        self._folded: dict[DType, list[Operand]] = {}
        self._fold(likely)

    def __call__(
        self, *operands: Any, out: Any = None, alpha: complex = 1, beta: complex = 0
    ) -> Any:
        if len(operands) != len(self._variables):
            raise TypeError(f"the plan takes {len(self._variables)} operands, not {len(operands)}")
        given, target = [*map(as_operand, operands)], as_target(out)
        self._check_shapes(self._variables, given)
        dtypes = [*self._constant_types, *(operand.dtype for operand in given)]
        dtype = common_type(dtypes, target, self._dtype)
        known = dict(zip(self._variables, cast(given, dtype, "same_kind"), strict=True))
        inputs, recipe = self._each

        def run() -> Any:
            known.update(enumerate(self._fold(dtype), len(self._shapes)))
            chosen, keep = [known[position] for position in inputs], any_remote(given)
            return contract(
                self._backend, recipe, chosen, dtype, target, alpha, beta, "same_kind", keep
            )

        try:
            result = run()
        except LookupError:
            # A daemon forgets what is left unused, and all that it held when it restarts.
            self._folded.pop(dtype, None)
            result = run()
        return result if out is None else out

    def __str__(self) -> str:
        return self._draw("text").rstrip()

    __repr__ = __str__

    def _repr_svg_(self) -> str:
        dot = self._draw("dot").encode()
        try:
            svg = subprocess.check_output(["dot", "-Tsvg"], input=dot, timeout=_GRAPHVIZ_SECONDS)
        except (OSError, subprocess.SubprocessError):
            return _svg_of_text(str(self))
        return svg[svg.index(b"<svg") :].decode()

    def _check_shapes(self, positions: Iterable[int], operands: Iterable[Operand]) -> None:
        for position, operand in zip(positions, operands, strict=True):
            if operand.shape != self._shapes[position]:
                raise ValueError(
                    f"operand {position} has shape {operand.shape}, "
                    f"but the plan is for {self._shapes[position]}"
                )

    def _fold(self, dtype: DType) -> list[Operand]:
        """What was folded in a narrower type has been rounded, so each type has its own."""
        if dtype not in self._folded:
            working = dtype_named("float32") if str(name_of(dtype)).endswith("float16") else dtype
            arrays = cast([*self._constants.values()], dtype, "same_kind")
            constants = dict(zip(self._constants, arrays, strict=True))
            self._folded[dtype] = [
                self._backend.contract(recipe, [constants[i] for i in inputs], working, keep=True)
                for inputs, recipe in self._once
            ]
        return self._folded[dtype]

    def _draw(self, form: str) -> str:
        request = message_type("PlanRequest").FromString(self._request)
        request.format = encode_choice("PlanFormat", form, "format")
        with self._backend.exchange() as exchange:
            return str(exchange.ask("EinsumService/Plan", request).drawing)
