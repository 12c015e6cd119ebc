"""Adds the results of two ranges of slices, which may each have an exponent of their own."""

from typing import NamedTuple

import numpy as np

from einloom._arrays import Array

_PAST_ANY_FLOAT = 4096  # As a shift. NumPy takes no exponent beyond 32 bits.


class PartialSum(NamedTuple):
    tensor: Array
    exponent: int | None  # None unless it is kept separate.


def _parts(tensor: Array) -> Array:
    """Real and imaginary alike."""
    return tensor.reshape(-1).view(tensor.real.dtype)


def _largest(tensor: Array) -> float:
    sizes = np.abs(_parts(tensor))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _shifted(tensor: Array, shift: int) -> Array:
    parts: Array = np.ldexp(_parts(tensor), max(-_PAST_ANY_FLOAT, min(shift, _PAST_ANY_FLOAT)))
    return parts.view(tensor.dtype).reshape(tensor.shape)


def add(left: PartialSum, right: PartialSum) -> PartialSum:
    """Changes neither, since a task may be run again."""
    with np.errstate(all="ignore"):
        if left.exponent is None or right.exponent is None:
            return PartialSum(np.asarray(np.add(left.tensor, right.tensor)), None)
        terms = [(left.tensor, left.exponent), (right.tensor, right.exponent)]
        # The exponent of zeros means nothing, and must not push a tiny term out of range.
        common = max((exponent for tensor, exponent in terms if _largest(tensor)), default=0)
        total = np.asarray(np.add(*(_shifted(tensor, own - common) for tensor, own in terms)))
        gained = int(np.frexp(_largest(total))[1])
        return PartialSum(_shifted(total, -gained), common + gained)
