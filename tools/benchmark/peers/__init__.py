"""One module for each peer, named after its package with `with_` before it.

Each has `ways(task)`, which yields the ways to run the job in that library, the safest first, and
none if it lacks the job. A way returns a row-major result. Only calls of a way are timed.
"""

from collections.abc import Callable
from dataclasses import dataclass

from benchmark.jobs import Job
from benchmark.route import Route

Way = Callable[[], object]


@dataclass(frozen=True)
class Task:
    job: Job
    route: Route
    threads: int
