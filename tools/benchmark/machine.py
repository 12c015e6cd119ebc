"""The hardware, and the ceilings that tests/bench/machine_limits.cc measures on it."""

import json
import os
import platform
import re
import subprocess
from dataclasses import astuple, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    processor: str
    threads: int
    vector_bits: int
    float32_flops: float
    float64_flops: float
    read_bytes_per_second: float
    copy_bytes_per_second: float

    @property
    def bandwidth(self) -> float:
        return max(self.read_bytes_per_second, self.copy_bytes_per_second)

    def peak(self, dtype: str) -> float:
        return self.float32_flops if dtype in ("float32", "complex64") else self.float64_flops

    def best_with(self, other: "Machine") -> "Machine":
        """Keep the higher of two measurements of each ceiling, since noise only lowers one."""
        return Machine(*map(max, astuple(self), astuple(other)))


def processor_name() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def measure_machine(program: Path) -> Machine:
    return Machine(
        processor=processor_name(),
        threads=len(os.sched_getaffinity(0)),
        **json.loads(subprocess.check_output([program])),
    )
