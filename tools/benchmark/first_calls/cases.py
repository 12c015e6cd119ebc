"""Seeded jobs of which no two have the same expression and shapes."""

import math
import random
import re
from collections.abc import Iterator
from itertools import cycle

from benchmark.jobs import Job

PREFIX = "first-calls/"
# The powers of ten between which the multiply-adds of a job's largest step lie, roughly.
FAMILIES = {"small": (3, 6), "mid": (6, 8)}
# Each with the number of labels in its largest step. The count is odd, so each meets both types.
FORMS = [
    ("ik,kj->ij", 3),
    ("abk,kc->abc", 4),
    ("abkl,klc->abc", 5),
    ("zik,zkj->zij", 4),
    ("abkl,klcd->abcd", 6),
    ("pqr,pa,qb,rc->abc", 4),
    ("lm,lsa,msb->ab", 4),
]
DTYPES = ["float64", "complex128"]
# Each size is within this factor of an even share of the work.
SPREAD = 1.6


def find_families(only: re.Pattern[str]) -> list[str]:
    return [family for family in FAMILIES if only.search(PREFIX + family)]


def _vary(expr: str, side: float, rng: random.Random) -> tuple[str, list[list[int]]]:
    """Give each label a size near `side`, and put the axes of each tensor in a random order."""
    terms = ["".join(rng.sample(term, len(term))) for term in re.split(",|->", expr)]
    labels = sorted(set("".join(terms)))
    factors = [SPREAD ** rng.uniform(-1, 1) for _ in labels]
    scale = side / math.prod(factors) ** (1 / len(labels))
    sizes = {x: max(2, round(scale * it)) for x, it in zip(labels, factors, strict=True)}
    *inputs, output = terms
    return f"{','.join(inputs)}->{output}", [[sizes[x] for x in term] for term in inputs]


def unseen_jobs(family: str) -> Iterator[Job]:
    """Yield the same jobs each time, without end."""
    rng = random.Random(family)
    seen: set[str] = set()
    for (form, labels), dtype in zip(cycle(FORMS), cycle(DTYPES)):
        expr, shapes = _vary(form, 10 ** (rng.uniform(*FAMILIES[family]) / labels), rng)
        if (key := f"{expr} {shapes}") not in seen:
            seen.add(key)
            yield Job(f"{PREFIX}{family}/{len(seen)}", family, expr, shapes, dtype)
