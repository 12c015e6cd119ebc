"""One contraction, under NumPy's rules for types, casting and `out`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np

from einloom._arrays import DType, as_dtype, as_out, is_usable, name_of
from einloom._backend import (
    COPY,
    PLUS_TIMES,
    Backend,
    Contraction,
    Operand,
    RemoteTensor,
    any_remote,
)

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = get_args(Casting)


def check_casting(casting: Casting) -> None:
    if casting not in _CASTINGS:
        raise ValueError(f"casting is {casting!r}; choose from {', '.join(_CASTINGS)}")


def as_target(out: Any) -> Operand | None:
    return out if out is None or isinstance(out, RemoteTensor) else as_out(out)


@lru_cache(maxsize=256)
def _promote(dtypes: frozenset[DType]) -> DType:
    return np.result_type(*dtypes)


def common_type(dtypes: Sequence[DType], out: Operand | None, dtype: Any) -> DType:
    """The type that is computed in."""
    if dtype is None:
        return _promote(frozenset(dtypes if out is None else [*dtypes, out.dtype]))
    return as_dtype(dtype).newbyteorder("=")


def cast(operands: Sequence[Operand], dtype: DType, casting: Casting) -> list[Operand]:
    """The engine widens as it reads, so only a conversion that loses something makes a copy."""
    result = list(operands)
    for position, operand in enumerate(operands):
        if operand.dtype == dtype:
            continue
        if not np.can_cast(operand.dtype, dtype, casting):
            raise TypeError(
                f"operand {position} is {operand.dtype}, which can't be cast to {dtype} "
                f"under the rule {casting!r}"
            )
        if isinstance(operand, np.ndarray) and not np.can_cast(operand.dtype, dtype):
            result[position] = operand.astype(dtype)
    return result


def check_out(out: Operand, dtype: DType, casting: Casting) -> None:
    if out.dtype != dtype and not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(
            f"the result is {dtype}, which can't be cast to out's {out.dtype} "
            f"under the rule {casting!r}"
        )


def contract(backend: Backend, call: Contraction, casting: Casting) -> tuple[Any, int]:
    """Returns a new tensor or a number, unless there is an `out`, and then the exponent."""
    out = call.out
    if out is None:
        result, exponent = backend.contract(call)
        return result[()] if not call.keep and result.ndim == 0 else result, exponent
    dtype, beta = call.dtype, call.beta
    if beta and call.recipe.options.separate_exponent:
        raise ValueError("with a separate exponent, beta must be 0")
    # The engine would refuse these too, but below they may be applied in a call of their own.
    if (beta or call.alpha != 1) and (semiring := call.recipe.options.semiring) != PLUS_TIMES:
        factor = "beta" if call.alpha == 1 else "alpha"
        raise ValueError(f"einsum: {factor} can't be used with the semiring {semiring}")
    check_out(out, dtype, casting)
    is_remote = isinstance(out, RemoteTensor)
    if out.dtype != dtype and (is_remote or (beta and not np.can_cast(out.dtype, dtype))):
        # The products are in `dtype`, but what `out` holds must not be narrowed to that.
        unscaled = call._replace(out=None, alpha=1, beta=0, keep=call.keep or is_remote)
        product, exponent = backend.contract(unscaled)
        wider = out.dtype if is_remote else np.promote_types(dtype, out.dtype)
        contract(backend, Contraction(COPY, [product], wider, out, call.alpha, beta), "unsafe")
        return None, exponent
    if isinstance(out, RemoteTensor) or (out.dtype == dtype and is_usable(out)):
        return backend.contract(call)
    scratch = out.astype(dtype, order="C") if beta else np.empty(out.shape, dtype)
    _, exponent = backend.contract(call._replace(out=scratch))
    np.copyto(out, scratch, casting="unsafe")
    return None, exponent


def is_foreign(dtype: DType, operands: Sequence[object]) -> bool:
    """Whether it is for NumPy to compute: objects and long doubles."""
    return name_of(dtype) is None and not any_remote(operands)
