"""A contraction that is planned once and run many times."""

import subprocess
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from operator import index
from sys import modules
from typing import Any, Unpack

import numpy as np

from einloom._arrays import as_dtype, overrides_numpy
from einloom._backend import (
    PLAIN,
    PLUS_TIMES,
    Backend,
    Contraction,
    Exchange,
    GradientRequest,
    Message,
    Operand,
    Options,
    any_remote,
    as_operand,
    options_for,
)
from einloom._compiling import CompiledCode, Settings, compile_ahead, encode_argument
from einloom._contraction import as_target, cast, common_type, contract
from einloom._dynamo import DYNAMO, is_traced, untraced
from einloom._folding import Folder
from einloom._gradients import differentiate, read_request
from einloom._labels import Names
from einloom._messages import decode_dtype, encode_choice, encode_dtype, message_type
from einloom._named_sizes import Shape, check_shapes, has_names, likely
from einloom._native import try_gradients, try_plan

Constants = Mapping[int, Any] | Iterable[int]

_GRAPHVIZ_SECONDS = 10


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(
        isinstance(size, str) or hasattr(size, "__index__") for size in value
    )


def _shape_of(value: Any) -> Shape:
    if not _is_shape(value) and not hasattr(value, "shape"):
        raise TypeError(f"{value!r} is neither a shape nor an array")
    sizes = value if _is_shape(value) else value.shape
    return tuple(size if isinstance(size, str) else index(size) for size in sizes)


def _plain(value: Any) -> Any:
    if overrides_numpy(value):
        raise TypeError(
            f"a plan would drop what a {type(value).__name__} has beside its numbers; "
            "pass numpy.asarray() of it, or call einsum, which hands it the call"
        )
    return value


def _read_constants(shapes: Sequence[Any], constants: Constants) -> dict[int, Operand]:
    found = {}
    for position in map(index, constants):
        if not 0 <= position < len(shapes):
            raise ValueError(f"there is no operand {position}; they are 0 to {len(shapes) - 1}")
        if isinstance(constants, Mapping):
            found[position] = as_operand(_plain(constants[position]))
        elif _is_shape(shapes[position]):
            raise TypeError(f"operand {position} is constant, so give its array for its shape")
        else:
            found[position] = as_operand(_plain(shapes[position]))
    return found


def read_operands(
    given: Sequence[Any], constants: Constants
) -> tuple[list[Shape], dict[int, Operand]]:
    """The shapes of all, and the constants by position."""
    arrays = _read_constants(given, constants)
    in_place = {} if isinstance(constants, Mapping) else arrays
    return [_shape_of(in_place.get(i, shape)) for i, shape in enumerate(given)], arrays


def _svg_of_text(text: str) -> str:
    lines = text.splitlines()
    rows = (f'<text y="{18 * row}">{escape(line)}</text>' for row, line in enumerate(lines, 1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{8 * max(map(len, lines))}" '
        f'height="{18 * len(lines) + 6}" font-family="monospace" font-size="13" '
        f'fill="currentColor" xml:space="preserve">{"".join(rows)}</svg>'
    )


class Plan:
    """A contraction that is planned once and run many times, which `plan` makes.

    Call it with the operands that are not constant. Any number of threads may share one, and it can
    be pickled. It prints as a tree of its steps, and a notebook shows that tree as SVG.

    Attributes:
        path: The order of the steps, as in opt_einsum. Each step takes the tensors at its positions
            out of a list that starts as the operands, and appends their product.
        sliced: For each sliced label, the number of its values in one slice.
        slices: The number of slices, which is 1 if no label is sliced.
        shape: The shape of the result. A named size appears as its name.
        multiply_adds: The arithmetic of the whole contraction.
        extra_multiply_adds: The part of that which slicing adds.
        peak_bytes: The most memory that the operands, the intermediates and the result take at
            once, without gradients.
        semiring: The semiring of every call.
    """

    semiring: str = PLUS_TIMES  # Also that of a plan which was pickled before there were others.

    def __init__(
        self,
        backend: Backend,
        request: Message,
        shapes: Sequence[Shape],
        constants: Mapping[int, Operand],
        dtype: Any,
        names: Names,
        options: Options = PLAIN,
        named_result: Shape | None = None,
    ) -> None:
        """`named_result` is the result's shape, if some sizes are names."""
        self._backend = backend
        self.semiring = options.semiring
        self._shapes = shapes
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._variables = [i for i in range(len(shapes)) if i not in constants]
        self._constant_types = [*{constant.dtype for constant in constants.values()}]
        self._check_shapes(constants, constants.values())
        for position in constants:
            if has_names([shapes[position]]):
                raise ValueError(f"operand {position} is constant, so its sizes can't be names")
        likely_type = common_type(self._constant_types or [np.dtype(float)], None, self._dtype)
        if self.semiring != PLUS_TIMES and likely_type.kind in "biuc":
            if self._dtype is not None or likely_type.kind == "c":
                raise ValueError(
                    f"the semiring {self.semiring} is for real floats, not for {likely_type}"
                )
            likely_type = np.dtype(float)  # The other operands must bring the floats.

        request.dtype = encode_dtype(likely_type)
        request.options.constants.extend(sorted(constants))
        for shape in shapes:
            request.shapes.add(sizes=likely(shape))
        with backend.exchange() as exchange:
            found = exchange.ask("EinsumService/Plan", request)
        self.path: list[tuple[int, ...]] = [tuple(step.positions) for step in found.path.steps]
        self.sliced: dict[str, int] = {
            names.for_caller(cut.label): cut.block for cut in found.sliced
        }
        self.slices: int = found.slices
        self.shape: Shape = tuple(found.shape) if named_result is None else named_result
        self.multiply_adds: float = found.multiply_adds
        self.extra_multiply_adds: float = found.extra_multiply_adds
        self.peak_bytes: float = found.peak_bytes

        planning = request.options
        planning.path.CopyFrom(found.path)
        del planning.sliced[:]
        planning.sliced.extend(found.sliced)
        planning.search_seconds = planning.search_trials = 0
        self._request: bytes = request.SerializeToString()
        self._folder = Folder(backend, request, constants)
        # Otherwise folding does the work of all slices, which a caller of ranges has no use for.
        if self._folder.keeps_slices:
            self._folder.remainder(likely_type, options)

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        slices: range | None = None,
        separate_exponent: bool = False,
    ) -> Any:
        """Runs the contraction.

        Args:
            *operands: The operands that are not constant, in order, with the planned shapes.
            out: An array to write the result into.
            alpha: A factor for the contraction. The result is `alpha * einsum(...) + beta * out`.
            beta: A factor for what `out` held before. If it is 0, `out` is not read.
            slices: Consecutive slices to sum, as a part of `range(plan.slices)`. The default is all
                of them.
            separate_exponent: Whether to return a power of two apart from the result, as for
                `einsum`.

        Returns:
            `out` if you gave it, and otherwise a new array, or a NumPy scalar if the result has no
                axes. With `separate_exponent` it is a pair `(mantissa, exponent)`.

        Raises:
            ValueError: An operand doesn't have the planned shape, or `slices` is empty, has a step
                or is out of range.
            TypeError: The number of operands is wrong, or NumPy's rule `"same_kind"` forbids a
                conversion.
        """
        if DYNAMO in modules and is_traced():
            return untraced(self.__call__, operands, locals())
        is_plain = slices is None and alpha == 1 and beta == 0 and not separate_exponent
        if is_plain and (planned := self._folder.planned) is not None:
            result = self._backend.attempt(try_plan, planned, operands, out)
            if result is not None:
                return result
        if slices is not None:
            self._check_range(slices)
        target = None if out is None else as_target(_plain(out))
        options = options_for(self.semiring, separate_exponent)
        call, folded = self._prepare(operands, target, options, slices, alpha, beta)
        result, exponent = contract(self._backend, call, "same_kind")
        if is_plain:
            self._expect_more(call, operands)
        result = result if out is None else out
        return (result, exponent + folded) if separate_exponent else result

    def value_and_grad(
        self,
        *operands: Any,
        wrt: Iterable[int] | None = None,
        cotangent: Any = None,
        slices: range | None = None,
    ) -> tuple[Any, tuple[Any, ...]]:
        """Runs the contraction and computes its gradients, as `einloom.value_and_grad` does.

        Args:
            *operands: The operands that are not constant, in order, with the planned shapes.
            wrt: The positions among `operands` whose gradients you want. The default is all of
                them. Constants have no position and no gradient.
            cotangent: A weight for each element of the result. The default is all ones.
            slices: Consecutive slices, as a part of `range(plan.slices)`. The value and the
                gradients are then those of their sum.

        Returns:
            The value, and a tuple with a gradient for each position in `wrt`.

        Raises:
            ValueError: An operand or the cotangent has a wrong shape, or `wrt` or `slices` is out
                of range.
            TypeError: The number of operands is wrong, or one can't be converted.
        """
        if DYNAMO in modules and is_traced():
            found: tuple[Any, tuple[Any, ...]] = untraced(self.value_and_grad, operands, locals())
            return found
        if slices is None and (planned := self._folder.planned) is not None:
            result: tuple[Any, tuple[Any, ...]] | None = self._backend.attempt(
                try_gradients, planned, operands, wrt, cotangent, True
            )
            if result is not None:
                return result
        if slices is not None:
            self._check_range(slices)
        call, request, given = self._prepare_gradients(operands, wrt, cotangent, slices)
        result = differentiate(self._backend, call, request, given)
        if slices is None:
            self._expect_more(call, operands)
        return result

    def export(self) -> dict[str, Any]:
        """Describes the plan, so that another process can follow it with no search.

        Returns:
            A dictionary that `json.dump` can write, and that `einsum` and `plan` take as
                `optimize`. It has the path, the sliced labels, the shapes and the costs, but no
                constants.
        """
        request = message_type("PlanRequest").FromString(self._request)
        return {
            **({"expr": request.expr} if request.HasField("expr") else {}),
            "shapes": [list(shape) for shape in self._shapes],
            "dtype": decode_dtype(request.dtype).name,
            **({} if self.semiring == PLUS_TIMES else {"semiring": self.semiring}),
            "path": [list(step) for step in self.path],
            "sliced": [{"label": label, "block": block} for label, block in self.sliced.items()],
            "slices": self.slices,
            "multiply_adds": self.multiply_adds,
            "extra_multiply_adds": self.extra_multiply_adds,
            "peak_bytes": self.peak_bytes,
        }

    def compile(self, dtype: Any = None, **settings: Unpack[Settings]) -> CompiledCode:
        """Compiles the plan into machine code that runs without einloom.

        Args:
            dtype: The type of the operands. The default is the type that was planned for.
            **settings: `name`, `cpu`, `shared`, `separate_weights` and `dims`, as for
                `compile_model`.

        Returns:
            The code and its C header. The plan's constants become its weights.

        Raises:
            ValueError: The plan is sliced, or its semiring is not `"plus-times"`.
            TypeError: A keyword is unknown, or a constant can't be converted to `dtype`.
        """
        if self.semiring != PLUS_TIMES:
            raise ValueError(f"the semiring {self.semiring} can't be compiled ahead of time")
        request = message_type("PlanRequest").FromString(self._request)
        dtype = decode_dtype(request.dtype) if dtype is None else as_dtype(dtype)
        known = self._folder.constants
        constants = dict(zip(known, cast([*known.values()], dtype, "same_kind"), strict=True))

        def subject(exchange: Exchange) -> dict[str, Any]:
            given = (constants.get(i, tuple(shape)) for i, shape in enumerate(self._shapes))
            operands = [encode_argument(it, dtype, exchange) for it in given]
            key = request.WhichOneof("subscripts")
            return {
                "einsum": {
                    key: getattr(request, key),
                    "operands": operands,
                    "options": request.options,
                }
            }

        return compile_ahead(self._backend, settings, subject)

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
        shapes = (operand.shape for operand in operands)
        check_shapes(self._shapes, zip(positions, shapes, strict=True))

    def _check_range(self, slices: range) -> None:
        if not isinstance(slices, range):
            raise TypeError(f"slices must be a range, not {slices!r}")
        if slices.step != 1 or not 0 <= slices.start < slices.stop <= self.slices:
            raise ValueError(
                f"can't run {slices}; give one or more slices in a row, within range({self.slices})"
            )

    def _expect_more(self, call: Contraction, operands: Sequence[Any]) -> None:
        if {getattr(it, "dtype", None) for it in operands} == {call.dtype}:
            shapes = tuple(np.shape(operand) for operand in operands)
            self._folder.plan_for(call.dtype, call.recipe.options, self._variables, shapes)

    def _prepare_gradients(
        self,
        operands: Sequence[Any],
        wrt: Iterable[int] | None,
        cotangent: Any,
        slices: range | None,
    ) -> tuple[Contraction, GradientRequest, list[Operand]]:
        """What is left to contract, what to ask of it, and the operand of each gradient."""
        given = [as_operand(_plain(operand)) for operand in operands]
        options = options_for(self.semiring)
        call, _ = self._prepare(given, None, options, slices)
        request = read_request(wrt, cotangent, len(given))
        inputs = self._folder.remainder(call.dtype, options, slices is not None).inputs
        places = {position: place for place, position in enumerate(inputs)}
        moved = tuple(places[self._variables[i]] for i in request.wrt)
        return call, request._replace(wrt=moved), [given[i] for i in request.wrt]

    def _prepare(
        self,
        operands: Sequence[Any],
        out: Operand | None,
        options: Options,
        slices: range | None,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> tuple[Contraction, int]:
        """What is left to contract, and the exponent that was taken out of the constants."""
        if len(operands) != len(self._variables):
            raise TypeError(f"the plan takes {len(self._variables)} operands, not {len(operands)}")
        given = [as_operand(_plain(operand)) for operand in operands]
        self._check_shapes(self._variables, given)
        dtypes = [*self._constant_types, *(operand.dtype for operand in given)]
        dtype = common_type(dtypes, out, self._dtype)
        known = dict(zip(self._variables, cast(given, dtype, "same_kind"), strict=True))
        inputs, recipe, held, folded = self._folder.remainder(dtype, options, slices is not None)
        factors = [known[i] if i in known else held[i] for i in inputs]
        keep = any_remote(operands)
        return Contraction(recipe, factors, dtype, out, alpha, beta, keep, slices), folded

    def _draw(self, form: str) -> str:
        request = message_type("PlanRequest").FromString(self._request)
        request.format = encode_choice("PlanFormat", form, "format")
        with self._backend.exchange() as exchange:
            return str(exchange.ask("EinsumService/Plan", request).drawing)
