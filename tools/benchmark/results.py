"""What was measured, and the figures derived from it. None stands for a missing figure."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmark.jobs import Job
from benchmark.machine import Machine

MAIN_PEERS = {"numpy": "NumPy", "torch": "PyTorch", "jax": "JAX", "onnxruntime": "ONNX Runtime"}
EXTRA_PEERS = {"pytblis": "TBLIS", "etops": "etops", "aoclda": "AOCL"}
PEERS = MAIN_PEERS | EXTRA_PEERS


@dataclass(frozen=True)
class Timing:
    """Our runs of a job."""

    seconds: float
    cold_seconds: float  # The first call of a new process, with an empty store.
    multiply_adds: float


@dataclass(frozen=True)
class Result:
    job: Job
    ours: Timing | None
    peer_seconds: dict[str, float | None]
    peer_multiply_adds: float | None

    @property
    def seconds(self) -> float | None:
        return self.ours.seconds if self.ours else None

    @property
    def best_peer(self) -> str | None:
        times = {peer: time for peer in MAIN_PEERS if (time := self.peer_seconds.get(peer))}
        return min(times, key=times.__getitem__, default=None)

    @property
    def best_peer_seconds(self) -> float | None:
        return self.peer_seconds[self.best_peer] if self.best_peer else None

    def roofline_seconds(self, machine: Machine) -> float | None:
        """Count the flops of the cheaper path, so that a wasteful one earns no higher share."""
        if not self.job.has_roofline:
            return None
        counts = (self.ours.multiply_adds if self.ours else None, self.peer_multiply_adds)
        flops = min(filter(None, counts), default=0) * (8 if self.job.is_complex else 2)
        return max(flops / machine.peak(self.job.dtype), self.job.least_bytes() / machine.bandwidth)

    def share(self, machine: Machine) -> float | None:
        return ratio(self.roofline_seconds(machine), self.seconds)

    def best_peer_share(self, machine: Machine) -> float | None:
        return ratio(self.roofline_seconds(machine), self.best_peer_seconds)

    def speedup(self, peer: str | None = None) -> float | None:
        """Return a peer's time over ours; by default the best main peer's."""
        return ratio(self.peer_seconds.get(peer) if peer else self.best_peer_seconds, self.seconds)


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


@dataclass
class ModelTiming:
    name: str
    fault: str = ""  # "failed" or "wrong", and then there are no times.
    seconds: float | None = None
    peer_seconds: float | None = None
    first_seconds: float | None = None  # With an empty store.
    restart_seconds: float | None = None  # All of a second process, which runs the model once.
    restart_kernels: int | None = None  # How many that process compiled.

    def speedup(self) -> float | None:
        return ratio(self.peer_seconds, self.seconds)


# The time of a form, or why it has none.
Cell = float | str


@dataclass
class Row:
    """A job that is timed in several forms."""

    name: str
    family: str
    cells: dict[str, Cell] = field(default_factory=dict)
    nodes: int = 1  # How many Einsum nodes its model needs.

    def ratio(self, over: str, under: str) -> float | None:
        a, b = self.cells.get(over), self.cells.get(under)
        return a / b if isinstance(a, float) and isinstance(b, float) else None


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = list(filter(None, values))
    return statistics.geometric_mean(known) if known else None


def by_family(results: Iterable[Result]) -> dict[str, list[Result]]:
    families: dict[str, list[Result]] = {}
    for result in results:
        families.setdefault(result.job.family, []).append(result)
    return families
