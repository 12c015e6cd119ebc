"""Adds the results of two ranges of slices: in a semiring, or with an exponent for each."""

from typing import NamedTuple

import numpy as np

from einloom._arrays import Array
from einloom._backend import PLUS_TIMES

_PAST_ANY_FLOAT = 4096  # As a shift. NumPy takes no exponent beyond 32 bits.
_SUMS: dict[str, np.ufunc] = {
    PLUS_TIMES: np.add,
    "max-plus": np.maximum,
    "min-plus": np.minimum,
    "log": np.logaddexp,
}


class PartialSum(NamedTuple):
    tensor: Array
    exponent: int | None  # None unless it is kept separate.
    semiring: str = PLUS_TIMES
    gradients: tuple[Array, ...] = ()  # These are added in the usual way, whatever the semiring.


def _parts(tensor: Array) -> Array:
    """Real and imaginary alike."""
    return tensor.reshape(-1).view(tensor.real.dtype)


def _largest(tensor: Array) -> float:
    sizes = np.abs(_parts(tensor))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _shifted(tensor: Array, shift: int) -> Array:
    parts: Array = np.ldexp(_parts(tensor), max(-_PAST_ANY_FLOAT, min(shift, _PAST_ANY_FLOAT)))
    return parts.view(tensor.dtype).reshape(tensor.shape)


def add_gradients(left: tuple[Array, ...], right: tuple[Array, ...]) -> tuple[Array, ...]:
    """A range that has no share of the cotangent has no gradients."""
    if not left or not right:
        return left or right
    with np.errstate(all="ignore"):
        return tuple(np.asarray(a + b) for a, b in zip(left, right, strict=True))


def share(is_left: bool, cotangent: Array, left: PartialSum, right: PartialSum) -> Array:
    """The cotangent of one side of a sum, from that of the sum, in any but the usual semiring."""
    with np.errstate(all="ignore"):
        total = _SUMS[left.semiring](left.tensor, right.tensor)
        if left.semiring == "log":
            weights = np.exp((left if is_left else right).tensor - total)
            return np.where(total == -np.inf, 0, cotangent * weights)
        # A tie goes wholly to the left, so that the gradients mark one assignment.
        is_left_best = (left.tensor == total) | np.isnan(left.tensor)
        return np.where(is_left_best == is_left, cotangent, 0)


def add(left: PartialSum, right: PartialSum) -> PartialSum:
    """Changes neither, since a task may be run again."""
    with np.errstate(all="ignore"):
        if left.exponent is None or right.exponent is None:
            total = np.asarray(_SUMS[left.semiring](left.tensor, right.tensor))
            gradients = add_gradients(left.gradients, right.gradients)
            return PartialSum(total, None, left.semiring, gradients)
        terms = [(left.tensor, left.exponent), (right.tensor, right.exponent)]
        # The exponent of zeros means nothing, and must not push a tiny term out of range.
        common = max((exponent for tensor, exponent in terms if _largest(tensor)), default=0)
        total = np.asarray(np.add(*(_shifted(tensor, own - common) for tensor, own in terms)))
        gained = int(np.frexp(_largest(total))[1])
        return PartialSum(_shifted(total, -gained), common + gained)
