"""Times repeated runs. Several ways to do one job take turns, so that drift hits them all alike."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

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
Turn = Callable[[], list[float]]  # Gives the time of each of its runs, or none if it failed.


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


def order_of_turns(names: Sequence[str], rounds: int) -> Iterator[str]:
    """Reverse each other round, so that nobody always comes first or after the same rival."""
    for number in range(rounds):
        yield from reversed(names) if number % 2 else names


def play_rounds(turns: Mapping[str, Turn], rounds: int) -> dict[str, list[list[float]]]:
    """Return the times of the runs of each turn. Whoever fails loses the earlier turns too."""
    played: dict[str, list[list[float]]] = {name: [] for name in turns}
    best = dict.fromkeys(turns, math.inf)
    for name in order_of_turns(list(turns), rounds):
        if name not in played:
            continue
        if sum(map(sum, played[name])) > ENOUGH_SECONDS and best[name] > HOPELESS * min(
            best.values()
        ):
            continue
        if times := turns[name]():
            played[name].append(times)
            best[name] = min(best[name], *times)
        else:
            del played[name], best[name]
    return played


def best_median(turns: list[list[float]]) -> float:
    """A median ignores one lucky run, and the best turn ignores a slow spell of the machine."""
    return min(map(statistics.median, turns))


def take_turns(ways: Mapping[str, Way], clock: Clock = time.perf_counter) -> dict[str, list[float]]:
    """Return the times of all runs of each way, for ways that share this process."""
    turns = {name: partial(time_runs, way, TURN_SECONDS, clock=clock) for name, way in ways.items()}
    played = play_rounds(turns, ROUNDS)
    return {name: [run for turn in played[name] for run in turn] for name in played}
