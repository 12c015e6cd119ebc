"""What NumPy does for us: views, the types that the engine lacks, and other libraries' arrays."""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from einloom._arrays import Array, DType, as_dtype
from einloom._backend import PLUS_TIMES, Operand
from einloom._contraction import Casting, check_out
from einloom._labels import ELLIPSIS, Labels, Subscripts, read_arguments, resolve
from einloom._orders import SEARCHES, read_order
from einloom._recipes import Path

# A program may put ours in their places.
numpy_einsum, numpy_einsum_path = np.einsum, np.einsum_path
numpy_tensordot, numpy_transpose = np.tensordot, np.transpose

_LETTERS = ascii_uppercase + ascii_lowercase  # All that NumPy has, in its order.
_DEFAULTS = {"order": "K", "casting": "safe"}


def view_of(subscripts: Subscripts, array: Operand, dtype: Any) -> Array | None:
    """The einsum of one operand as a view, unless it sums or converts."""
    if not isinstance(array, np.ndarray) or (dtype is not None and as_dtype(dtype) != array.dtype):
        return None
    [labels], output = resolve(subscripts, (array.shape,))
    if len(output) == len(labels):
        return array.transpose(output)
    if len(output) < len({*labels}) or len(output) > len(_LETTERS):
        return None
    diagonal: Array = numpy_einsum(array, labels, output)
    return diagonal


def _spell_for_numpy(subscripts: Subscripts, operands: Sequence[Any]) -> list[Any]:
    """The arguments of numpy.einsum, with labels that it takes, in the same order."""
    if isinstance(subscripts, str):
        labels = sorted({it for it in subscripts if it.isalnum() or not it.isascii()})
        if len(labels) <= len(_LETTERS) and not {*labels} <= {*_LETTERS}:
            subscripts = subscripts.translate(dict(zip(map(ord, labels), _LETTERS, strict=False)))
        return [subscripts, *operands]
    inputs, output = subscripts
    terms = [*inputs] if output is None else [*inputs, output]
    numbers = sorted({it for term in terms for it in term} - {ELLIPSIS})
    is_past = bool(numbers) and numbers[-1] >= len(_LETTERS)
    spelt: dict[int, Any] = {it: rank if is_past else it for rank, it in enumerate(numbers)}
    lists = [[spelt.get(it, ...) for it in term] for term in terms]
    pairs = [it for pair in zip(operands, lists, strict=False) for it in pair]
    return pairs + lists[len(operands) :]


def hand_over(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    optimize: Any,
    options: Mapping[str, Any],
) -> Any:
    """Calls NumPy, which finds the array that overrides it. That may know only some options."""
    subscripts, operands, names = read_arguments(arguments)
    if not isinstance(optimize, SEARCHES):
        path = read_order(optimize, subscripts, names, map(np.shape, operands), PLUS_TIMES).path
        optimize = optimize if path is None else ["einsum_path", *path]
    given = {
        name: value
        for name, value in {**options, "optimize": optimize}.items()
        if value is not None and (name not in _DEFAULTS or value != _DEFAULTS[name])
    }
    return function(*_spell_for_numpy(subscripts, operands), **given)


def _step(factors: Sequence[tuple[Array, Labels]], kept: Labels, dtype: DType) -> Array:
    """Numbers the labels afresh, since NumPy has so few."""
    labels = dict.fromkeys(label for _, term in factors for label in term)
    numbers = {label: number for number, label in enumerate(labels)}
    arguments = [it for array, term in factors for it in (array, [numbers[x] for x in term])]
    result = numpy_einsum(*arguments, [numbers[label] for label in kept])
    if kept:
        return np.asarray(result)
    # A bare object would be converted at the next step, an int to 64 bits.
    scalar = np.empty((), dtype)
    scalar[()] = result
    return scalar


def contract_in_numpy(
    subscripts: Subscripts, operands: Sequence[Operand], path: Path | None, dtype: DType
) -> Array:
    """A new row-major array, with every step in `dtype`. With no path there is one step."""
    inputs, output = resolve(subscripts, tuple(operand.shape for operand in operands))
    path = path or (tuple(range(len(operands))),)
    # Objects need not commute, so a step takes its factors in the order of the operands.
    left = [(i, np.asarray(operand, dtype), inputs[i]) for i, operand in enumerate(operands)]
    for number, positions in enumerate(path, 1):
        taken = [left.pop(position) for position in sorted(positions, reverse=True)]
        taken.sort(key=lambda factor: factor[0])
        needed = {*output, *(label for _, _, term in left for label in term)}
        kept = tuple(dict.fromkeys(x for _, _, term in taken for x in term if x in needed))
        kept = output if number == len(path) else kept
        product = _step([(array, term) for _, array, term in taken], kept, dtype)
        left.append((taken[0][0], product, kept))
    return left[0][1].copy()


def scale_into(
    result: Array, out: Operand | None, alpha: complex, beta: complex, casting: Casting
) -> Any:
    """Returns alpha * result, or else writes that plus beta * out."""
    # With one more axis, arithmetic gives arrays and never bare objects.
    total = result[np.newaxis] if alpha == 1 else alpha * result[np.newaxis]
    if out is None:
        if beta:
            raise ValueError("beta is not 0, so there must be an `out` to add to")
        return total[0]
    check_out(out, total.dtype, casting)
    if out.shape != result.shape:
        raise ValueError(f"the result has shape {result.shape}, but `out` has shape {out.shape}")
    target = np.asarray(out)[np.newaxis]
    np.copyto(target, total + beta * target if beta else total, casting=casting)
    return None
