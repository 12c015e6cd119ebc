"""The jobs to time, and what their shapes alone say about their cost."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ELEMENT_BYTES = {"float32": 4, "float64": 8, "complex64": 8, "complex128": 16}


@dataclass(frozen=True)
class Job:
    name: str
    family: str
    expr: str  # With an explicit result, and no ellipsis.
    shapes: list[list[int]]
    dtype: str = "float32"
    strides: list[list[int]] | None = None

    @property
    def terms(self) -> list[str]:
        return self.expr.partition("->")[0].split(",")

    @property
    def output(self) -> str:
        return self.expr.partition("->")[2]

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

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
