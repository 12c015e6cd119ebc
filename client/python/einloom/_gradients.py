"""A contraction's value and gradients, from one call of the engine."""

from collections.abc import Iterable, Sequence
from operator import index
from typing import Any

import numpy as np

from einloom._arrays import Array, overrides_numpy
from einloom._backend import (
    PLUS_TIMES,
    Backend,
    Contraction,
    GradientRequest,
    Operand,
    any_remote,
    as_operand,
    options_for,
)
from einloom._contraction import Casting, cast, check_casting, common_type, is_foreign
from einloom._labels import Names, read_arguments
from einloom._local import IN_PROCESS
from einloom._native import try_gradients
from einloom._orders import SEARCHES, read_order
from einloom._recipes import recipe_for

ValueAndGradients = tuple[Any, tuple[Any, ...]]


def _as_plain_operand(value: Any) -> Operand:
    if overrides_numpy(value):
        raise TypeError(
            f"gradients would drop what a {type(value).__name__} has beside its numbers; "
            "pass numpy.asarray() of it"
        )
    return as_operand(value)


def read_request(
    wrt: Iterable[int] | None, cotangent: Any, count: int, needs_value: bool = True
) -> GradientRequest:
    """`count` is the number of operands."""
    try:
        positions = tuple(range(count) if wrt is None else map(index, wrt))
    except TypeError:
        raise TypeError(f"wrt must list positions of operands, such as [0], not {wrt!r}") from None
    seen = set()
    for position in positions:
        if not 0 <= position < count:
            raise ValueError(f"wrt has operand {position}, but there are {count} operands")
        if position in seen:
            raise ValueError(f"wrt has operand {position} twice")
        seen.add(position)
    weights = None if cotangent is None else _as_plain_operand(cotangent)
    return GradientRequest(positions, weights, needs_value)


def in_type_of(gradient: Any, operand: Operand) -> Any:
    """The engine saw a copy of an operand that was cast with a loss, and answered in its type."""
    if operand.dtype.kind in "biu" or not isinstance(gradient, np.ndarray):
        return gradient
    return gradient.astype(operand.dtype.newbyteorder("="), copy=False)


def differentiate(
    backend: Backend, call: Contraction, request: GradientRequest, given: Iterable[Operand]
) -> ValueAndGradients:
    """`given` has the operand of each gradient, as it was before any cast."""
    keep = call.keep or any_remote([request.cotangent])
    value, found = backend.differentiate(call._replace(keep=keep), request)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    return value, tuple(map(in_type_of, found, given))


_NO_NAMES = Names()


def value_and_grad(
    backend: Backend,
    arguments: Sequence[Any],
    wrt: Iterable[int] | None,
    cotangent: Any,
    semiring: str,
    optimize: Any,
    memory_limit: int | str | None,
    dtype: Any = None,
    casting: Casting = "safe",
    needs_value: bool = True,
) -> ValueAndGradients:
    """`arguments` are einsum's. The value is None unless it is needed."""
    options = options_for(semiring)
    if dtype is None and casting == "safe" and arguments and type(arguments[0]) is str:
        expr, operands = arguments[0], arguments[1:]
        if type(optimize) in SEARCHES:
            recipe = recipe_for(expr, None, (), memory_limit, options)
        else:
            shapes = (as_operand(operand).shape for operand in operands)
            order = read_order(optimize, expr, _NO_NAMES, shapes, semiring)
            recipe = recipe_for(expr, *order, memory_limit, options)
        result: ValueAndGradients | None = backend.attempt(
            try_gradients, recipe.parsed, operands, wrt, cotangent, needs_value
        )
        if result is not None:
            return result

    check_casting(casting)
    subscripts, given, names = read_arguments(arguments)
    arrays = [*map(_as_plain_operand, given)]
    request = read_request(wrt, cotangent, len(arrays), needs_value)
    order = read_order(optimize, subscripts, names, (it.shape for it in arrays), semiring)
    with names:
        common = common_type([array.dtype for array in arrays], None, dtype)
        if is_foreign(common, arrays):
            raise TypeError(f"einloom has no type {common}, so it has no gradients in it")
        recipe = recipe_for(subscripts, *order, memory_limit, options)
        call = Contraction(recipe, cast(arrays, common, casting), common, keep=any_remote(arrays))
        return differentiate(backend, call, request, (arrays[i] for i in request.wrt))


def gradients(
    expr: str,
    operands: Sequence[Any],
    wrt: Sequence[int] | None,
    cotangent: Any,
    optimize: Any = None,
    *,
    semiring: str = PLUS_TIMES,
    memory_limit: int | str | None = None,
) -> tuple[Array, ...]:
    """Those of value_and_grad, in this process, without the steps that only the value needs."""
    arguments = (expr, *operands)
    return value_and_grad(
        IN_PROCESS, arguments, wrt, cotangent, semiring, optimize, memory_limit, needs_value=False
    )[1]
