"""Times repeated runs. Several ways to do one job take turns, so that drift hits them all alike."""

import math
import time
from collections.abc import Callable, Mapping

from benchmark.peers import Way

# A contraction spends its first twenty runs, or about 0.1 s, on trials of other kernels.
SETTLING_RUNS = 25
SETTLING_SECONDS = 0.2

ROUNDS = 12
TURN_SECONDS = 0.04
# A way that has had this long, and is this many times slower than another, takes no more turns.
ENOUGH_SECONDS = 1.0
HOPELESS = 4

Clock = Callable[[], float]


def time_runs(
    way: Way, seconds: float = 0, runs: int = 1, clock: Clock = time.perf_counter
) -> list[float]:
    """Repeat a way for at least so many seconds and runs, and return the time of each run."""
    times: list[float] = []
    end = clock() + seconds
    while (start := clock()) < end or len(times) < runs:
        way()
        times.append(clock() - start)
    return times


def take_turns(ways: Mapping[str, Way], clock: Clock = time.perf_counter) -> dict[str, list[float]]:
    """Return the times of each way's runs."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for turn in range(ROUNDS):
        for name in reversed(times) if turn % 2 else times:
            best = {other: min(runs, default=math.inf) for other, runs in times.items()}
            if sum(times[name]) <= ENOUGH_SECONDS or best[name] <= HOPELESS * min(best.values()):
                times[name] += time_runs(ways[name], TURN_SECONDS, clock=clock)
    return times
