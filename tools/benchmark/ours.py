"""Reaches the einloom that was built, by its command line or its Python package."""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmark.jobs import Job
from benchmark.operands import Array

PACKAGES = "share/einloom/python"  # In a build.


@dataclass(frozen=True)
class Einloom:
    """Runs each command in a new process, in a folder that holds the store."""

    program: Path
    threads: int
    folder: Path

    def run(self, *args: str) -> bytes:
        options = ["--json", "--store=store.db", f"--threads={self.threads}"]
        return subprocess.check_output([self.program, *options, *args], cwd=self.folder)

    def ask(self, *args: str) -> Any:
        return json.loads(self.run(*args))

    def write_job(self, job: Job) -> str:
        """Return the name of a file that lists the job."""
        fields = {key: value for key, value in asdict(job).items() if value is not None}
        (self.folder / "job.jsonl").write_text(json.dumps(fields) + "\n")
        return "job.jsonl"


@contextmanager
def with_empty_store(program: Path, threads: int) -> Iterator[Einloom]:
    with TemporaryDirectory() as folder:
        yield Einloom(program.resolve(), threads, Path(folder))


def import_einloom(build: Path, folder: Path) -> Any:
    """Return a build's package, with its store in the folder. It is for a worker's process."""
    sys.path.insert(0, str(build.resolve() / PACKAGES))
    os.environ["EINLOOM_STORE"] = str(folder / "store.db")
    return importlib.import_module("einloom")


def einsum_call(einloom: Any, job: Job, operands: list[Array]) -> Callable[[], Array]:
    """Pass only the keywords that the job needs, since each makes the call slower."""
    options: dict[str, object] = {}
    if len(operands) == 1:
        options["order"] = "C"  # Or a transpose would be a view.
    if job.operand_dtypes and np.result_type(*operands) != job.dtype:
        options["dtype"] = np.dtype(job.dtype)
    return partial(einloom.einsum, job.expr, *operands, **options)
