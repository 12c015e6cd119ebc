"""Sets of tensors, and what operators make of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from einloom._arrays import Array, DType, as_dtype
from einloom._backend import Backend, Message
from einloom._float_mode import in_standard_mode
from einloom._messages import decode_dtype, encode_attributes, encode_dtype, make


@dataclass(frozen=True, eq=False)
class AbstractTensor:
    """A set of tensors, given by bounds on their elements, which `abstract` makes.

    The tensor is cut into a grid of blocks, and the elements of a block share one range. The
    operators `+`, `-`, `*` and `@` combine it with other abstract tensors, numbers and arrays.

    Attributes:
        shape: The shape of every tensor in the set.
        dtype: The type of the elements.
        splits: For each axis, the indices at which its blocks start.
        lo: The least value of each block.
        hi: The greatest value of each block.
        may_be_nan: Whether each block may hold NaN.
    """

    shape: tuple[int, ...]
    dtype: DType
    splits: list[list[int]]
    lo: Array
    hi: Array
    may_be_nan: Array
    _backend: Backend = field(repr=False)

    __array_ufunc__ = None  # So that `array + tensor` comes here too.

    def apply(self, op_type: str, /, *others: Any, **attributes: Any) -> "AbstractTensor":
        """Bounds what an ONNX operator gives when its first input is any tensor of this set.

        Args:
            op_type: The operator's name, such as `"Log"`.
            *others: Its other inputs. Each is an abstract tensor, or a number or an array, which
                stands for exactly that value.
            **attributes: Its attributes, by their names in ONNX.

        Returns:
            The bounds of the operator's first output.

        Raises:
            ValueError: The operator is unknown, or the inputs or the attributes don't suit it.
        """
        return self._apply(op_type, [self, *others], attributes)

    def __add__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Add", self, other)

    def __radd__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Add", other, self)

    def __sub__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Sub", self, other)

    def __rsub__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Sub", other, self)

    def __mul__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Mul", self, other)

    def __rmul__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("Mul", other, self)

    def __matmul__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("MatMul", self, other)

    def __rmatmul__(self, other: Any) -> "AbstractTensor":
        return self._arithmetic("MatMul", other, self)

    def __neg__(self) -> "AbstractTensor":
        return self.apply("Neg")

    def _exactly(self, value: Any, dtype: DType | None) -> "AbstractTensor":
        if isinstance(value, AbstractTensor):
            return value
        if dtype is None:
            dtype = self.dtype if isinstance(value, float) else np.asarray(value).dtype
        return describe(self._backend, value, value, None, None, dtype)

    def _arithmetic(self, op_type: str, *operands: Any) -> "AbstractTensor":
        return self._apply(op_type, [self._exactly(it, self.dtype) for it in operands], {})

    @in_standard_mode
    def _apply(self, op_type: str, operands: list[Any], attributes: Any) -> "AbstractTensor":
        inputs = [self._exactly(it, None)._encode(f"x{i}") for i, it in enumerate(operands)]
        with self._backend.exchange() as exchange:
            node = {
                "op_type": op_type,
                "inputs": [it.name for it in inputs],
                "outputs": ["y"],
                "attributes": encode_attributes(attributes, exchange),
            }
            request = make("AbstractRequest", inputs=inputs, nodes=[node])
            [y] = exchange.ask("RangesService/Abstract", request).outputs
        splits = [list(axis.starts) for axis in y.splits]
        grid = [*map(len, splits)]
        lo, hi = np.array(y.lo).reshape(grid), np.array(y.hi).reshape(grid)
        nan = np.array(y.may_be_nan, bool).reshape(grid)
        dtype = decode_dtype(y.dtype)
        return AbstractTensor(tuple(y.shape), dtype, splits, lo, hi, nan, self._backend)

    def _encode(self, name: str) -> Message:
        return make(
            "AbstractTensor",
            name=name,
            dtype=encode_dtype(self.dtype),
            shape=self.shape,
            splits=[{"starts": starts} for starts in self.splits],
            lo=self.lo.ravel().tolist(),
            hi=self.hi.ravel().tolist(),
            may_be_nan=self.may_be_nan.ravel().tolist(),
        )


@in_standard_mode
def describe(
    backend: Backend,
    lo: ArrayLike,
    hi: ArrayLike,
    shape: Sequence[int] | None,
    splits: Sequence[Sequence[int]] | None,
    dtype: Any,
) -> AbstractTensor:
    least, most = np.broadcast_arrays(np.asarray(lo, float), np.asarray(hi, float))
    if shape is None and splits is not None:
        raise ValueError("splits need a shape")
    shape = least.shape if shape is None else tuple(shape)
    if splits is None:
        varying = (1,) * (len(shape) - least.ndim) + least.shape
        splits = [
            range(size if count > 1 else 1) for size, count in zip(shape, varying, strict=False)
        ]
    grid = [*map(len, splits)]
    try:
        least, most = np.broadcast_to(least, grid).copy(), np.broadcast_to(most, grid).copy()
    except ValueError:
        raise ValueError(f"lo and hi have shape {least.shape}, but the blocks {grid}") from None
    starts = [[*map(int, axis)] for axis in splits]
    return AbstractTensor(
        shape, as_dtype(dtype), starts, least, most, np.zeros(grid, bool), backend
    )
