"""Times several ways to do one job in alternating turns, so that drift hits them all alike."""

import math
import time
from collections.abc import Callable

ROUNDS = 12
TURN_SECONDS = 0.04
# A way that has had this long, and is this many times slower than another, takes no more turns.
ENOUGH_SECONDS = 1.0
HOPELESS = 4

# The best time of a way, or why it has none.
Cell = float | str


def best_seconds(
    ways: dict[str, Callable[[], object]], clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    names = list(ways)
    best, spent = dict.fromkeys(names, math.inf), dict.fromkeys(names, 0.0)
    for turn in range(ROUNDS):
        for name in reversed(names) if turn % 2 else names:
            if spent[name] > ENOUGH_SECONDS and best[name] > HOPELESS * min(best.values()):
                continue
            until = spent[name] + TURN_SECONDS
            while spent[name] < until:
                start = clock()
                ways[name]()
                seconds = clock() - start
                best[name], spent[name] = min(best[name], seconds), spent[name] + seconds
    return best
