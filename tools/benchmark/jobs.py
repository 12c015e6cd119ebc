"""The jobs to time, and what their shapes alone say about their cost."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The types that a BLAS has, and whose peak is measured.
ELEMENT_BYTES = {"float32": 4, "float64": 8, "complex64": 8, "complex128": 16}


@dataclass(frozen=True)
class Job:
    name: str
    family: str
    expr: str  # With an explicit result, and no ellipsis.
    shapes: list[list[int]]
    dtype: str = "float32"  # Of the result, and by default of the operands.
    strides: list[list[int]] | None = None
    operand_dtypes: list[str] | None = None
    arrays: list[int] | None = None  # For each operand, the first position that has its array.

    @property
    def terms(self) -> list[str]:
        return self.expr.partition("->")[0].split(",")

    @property
    def output(self) -> str:
        return self.expr.partition("->")[2]

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def has_blas_type(self) -> bool:
        return self.dtype in ELEMENT_BYTES and not self.operand_dtypes

    @property
    def has_roofline(self) -> bool:
        """Other types have no measured peak, and a repeated array needs fewer flops."""
        return self.has_blas_type and not self.arrays

    @property
    def is_matrix_product(self) -> bool:
        """Tell whether it is one product of two dense matrices, with any transposes."""
        if self.strides or [*map(len, self.terms), len(self.output)] != [2, 2, 2]:
            return False
        first, second = self.operand_extents()
        shared = first.keys() & second.keys()
        return (
            len(first) == len(second) == 2
            and set(self.output) == first.keys() ^ second.keys()
            and all(first[x] == second[x] for x in shared)
        )

    def as_matrices(self, operands: Sequence[Any]) -> tuple[Any, Any]:
        """Order and transpose the operands of a matrix product, so that it is `left @ right`."""
        row, column = self.output[0], self.output[1]
        pairs = [*zip(self.terms, operands, strict=True)]
        [left] = [x if term[0] == row else x.T for term, x in pairs if row in term]
        [right] = [x if term[1] == column else x.T for term, x in pairs if column in term]
        return left, right

    def operand_extents(self) -> list[dict[str, int]]:
        pairs = zip(self.terms, self.shapes, strict=True)
        return [dict(zip(term, shape, strict=True)) for term, shape in pairs]

    def extents(self) -> dict[str, int]:
        """Return each label's size; an axis of size 1 is broadcast to it."""
        operands = self.operand_extents()
        return {x: max(sizes.get(x, 0) for sizes in operands) for x in "".join(self.terms)}

    def result_shape(self) -> list[int]:
        return [*map(self.extents().__getitem__, self.output)]

    def least_bytes(self) -> int:
        """Count operands and result, without a view's gaps or what lies off a diagonal."""
        read = sum(math.prod(sizes.values()) for sizes in self.operand_extents())
        return ELEMENT_BYTES[self.dtype] * (read + math.prod(self.result_shape()))


def read_jobs(files: Iterable[Path], only: re.Pattern[str], prefix: str = "") -> list[Job]:
    lines = [line for file in files for line in file.read_bytes().splitlines() if line.strip()]
    return [
        Job(**{key: value for key, value in fields.items() if key in Job.__annotations__})
        for fields in map(json.loads, lines)
        if only.search(prefix + fields["name"])
    ]
