"""Times a job with `einloom bench`."""

import json
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmark.jobs import Job
from benchmark.results import Timing


def time_einloom(program: Path, job: Job, threads: int, min_seconds: float) -> Timing | None:
    """Use a new process and an empty store, so that the cold run inherits nothing."""
    line = json.dumps({key: value for key, value in asdict(job).items() if value is not None})
    with tempfile.TemporaryDirectory() as folder:
        options = ["--json", f"--store={folder}/store.db", f"--threads={threads}"]
        command = [str(program), *options, "bench", "/dev/stdin", f"--min-seconds={min_seconds}"]
        done = subprocess.run(command, input=line, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        return None
    reply = json.loads(done.stdout)
    return Timing(**{key: reply[key] for key in Timing.__annotations__})
