"""The jobs in narrow or mixed types, and those that use one array twice.

They are not in tests/bench, since the files of `einloom bench` give a job one type, and each
operand an array of its own.
"""

import re
from dataclasses import replace

from benchmark.jobs import Job

# Each is an expression and its shapes. Plain loops must finish those for integers in a second.
FORMS = {
    "256": ("ik,kj->ij", [[256, 256], [256, 256]]),
    "512": ("ik,kj->ij", [[512, 512], [512, 512]]),
    "1024": ("ik,kj->ij", [[1024, 1024], [1024, 1024]]),
    "2048": ("ik,kj->ij", [[2048, 2048], [2048, 2048]]),
    "odd": ("ki,kj->ij", [[379, 421], [379, 337]]),
    "linear": ("bi,oi->bo", [[384, 768], [1000, 768]]),
    "attention": ("bqhd,bkhd->bhqk", [[2, 256, 12, 64], [2, 256, 12, 64]]),
    "ring": ("aebf,fdec->abcd", [[18, 20, 17, 19], [19, 21, 20, 16]]),
    "hadamard": ("ij,ij->ij", [[3000, 4000], [3000, 4000]]),
}
NARROW_FORMS = {
    "bfloat16": ["256", "1024", "attention", "ring", "hadamard"],
    "float16": ["256", "512", "ring"],
    "int32": ["odd", "ring"],
    "int64": ["odd", "ring"],
    "bool": ["512", "ring"],
    "int8": ["256", "512", "1024", "2048", "linear"],
}


def _narrow(dtype: str, form: str) -> Job:
    job = Job(f"narrow_{dtype}_{form}", dtype, *FORMS[form], dtype)
    return replace(job, dtype="int32", operand_dtypes=[dtype] * 2) if dtype == "int8" else job


def _gram(name: str, expr: str, shape: list[int], dtype: str) -> Job:
    return Job(f"structure_gram_{name}", "gram", expr, [shape, shape], dtype, arrays=[0, 0])


def _mixed(form: str, dtypes: list[str]) -> Job:
    [dtype] = [it for it in dtypes if it.startswith("complex")]
    return Job(f"structure_mixed_{form}", "mixed", *FORMS[form], dtype, operand_dtypes=dtypes)


JOBS = [
    *(_narrow(dtype, form) for dtype, forms in NARROW_FORMS.items() for form in forms),
    _gram("rows", "ik,jk->ij", [1000, 1200], "float64"),
    _gram("columns", "ki,kj->ij", [8000, 500], "float32"),
    _mixed("512", ["float64", "complex128"]),
    _mixed("linear", ["complex64", "float32"]),
    _mixed("ring", ["complex128", "float64"]),
]


def find_jobs(only: re.Pattern[str]) -> list[Job]:
    return [job for job in JOBS if only.search(job.name)]
