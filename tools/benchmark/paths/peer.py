"""cotengra's searches, each set up to use a given time on one core. They run in a worker."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from benchmark.paths.cost import Plan, cost_of
from benchmark.paths.networks import Network, regular

PACKAGES = ("cotengra", "cotengrust", "kahypar", "optuna")

Tree = Any  # A cotengra.ContractionTree.

# Tuned on this benchmark's networks, as are the shares of time below. With its default subtrees of
# 8, one trial of slicing can take half a minute.
QUICK_RECONFIGURATION = {"subtree_size": 6, "maxiter": 100}
HOTTEST, COLDEST = 1.0, 0.05


def _hyper(
    network: Network,
    seconds: float,
    tuner: str = "sbplx",
    methods: tuple[str, ...] = ("greedy", "kahypar"),
    **refinement: object,
) -> Tree:
    import cotengra

    optimizer = cotengra.HyperOptimizer(
        methods=methods,
        minimize="flops",
        max_time=seconds,
        max_repeats=10**9,
        parallel=False,
        optlib=tuner,
        reconf_opts={},
        **refinement,
    )
    return optimizer.search(network.inputs, (), network.sizes)


def _cool(tree: Tree, seconds: float, target_size: int | None = None) -> Tree:
    """Follows cotengra's schedules by the clock, since its own 2,500 sweeps take many seconds."""
    tree, start, width = tree.copy(), time.perf_counter(), tree.max_size()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        heat = HOTTEST * (COLDEST / HOTTEST) ** done
        options = {"numiter": 1}
        if target_size:
            size = int(width * (target_size / width) ** min(1, done / 0.8))
            options = {"numiter": 10, "target_size": size, "target_size_initial": size}
        tree.simulated_anneal_(tstart=heat, tfinal=heat, tsteps=1, minimize="flops", **options)
    return tree


def _anneal(network: Network, seconds: float) -> Tree:
    found = _hyper(network, 0.4 * seconds)
    cooled = _cool(found, 0.6 * seconds).subtree_reconfigure_(minimize="flops")
    return min(found, cooled, key=lambda tree: tree.contraction_cost())


def _random_greedy(network: Network, seconds: float) -> Tree:
    import cotengra

    end = time.perf_counter() + seconds
    optimizer = cotengra.RandomGreedyOptimizer(max_repeats=16, accel=True, parallel=False, seed=0)
    optimizer.ssa_path(network.inputs, (), network.sizes)
    while time.perf_counter() < end:
        optimizer.ssa_path(network.inputs, (), network.sizes)
    return cotengra.ContractionTree.from_path(
        network.inputs, (), network.sizes, ssa_path=optimizer.best_ssa_path
    )


def _slice_each_trial(network: Network, seconds: float, target_size: int) -> Tree:
    options = {"target_size": target_size, "reconf_opts": QUICK_RECONFIGURATION}
    return _hyper(network, seconds, slicing_reconf_opts=options)


def _slice_while_annealing(network: Network, seconds: float, target_size: int) -> Tree:
    tree = _cool(_hyper(network, 0.3 * seconds), 0.7 * seconds, target_size)
    return tree.slice_and_reconfigure_(target_size).subtree_reconfigure_()


def _slice_after_annealing(network: Network, seconds: float, target_size: int) -> Tree:
    return _anneal(network, seconds).slice_and_reconfigure_(target_size)


SEARCHES: dict[str, Callable[..., Tree]] = {
    "Optuna": partial(_hyper, tuner="optuna"),
    "Subplex": _hyper,
    "Annealing": _anneal,
    "Random greedy": _random_greedy,
}
LONG_SEARCH = "Annealing"
SLICERS: dict[str, Callable[..., Tree]] = {
    "Each trial": _slice_each_trial,
    "While annealing": _slice_while_annealing,
    "After annealing": _slice_after_annealing,
}


def native_calls(action: Callable[[], object]) -> set[str]:
    """The packages whose compiled functions `action` calls."""
    packages = set()

    def note(_frame: object, event: str, function: Any) -> None:
        if event == "c_call":
            packages.add(str(function.__module__).partition(".")[0])

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return packages


@cache
def _warm_up() -> None:
    """Loads all that a search would, and makes sure that cotengra doesn't fall back on Python."""
    network = regular(3, 60, [2])
    for search in SEARCHES.values():
        search(network, 0.05)
    for slicer in SLICERS.values():
        slicer(network, 0.05, 2**8)
    tree = _random_greedy(network, 0)
    uses: list[tuple[str, str, Callable[[], object]]] = [
        ("random greedy", "cotengrust", partial(_random_greedy, network, 0)),
        ("reconfiguration", "cotengrust", tree.subtree_reconfigure),
        ("partitioning", "kahypar", partial(_hyper, network, 0, methods=("kahypar",))),
    ]
    for name, accelerator, action in uses:
        if accelerator not in native_calls(action):
            raise RuntimeError(f"cotengra's {name} doesn't use {accelerator}")


def search(
    name: str, network: Network, seconds: float, target_size: int | None = None
) -> Iterator[tuple[Plan, float]]:
    """Yields the plan, in the order of steps that has the lower peak, and the time that it took."""
    _warm_up()
    start = time.perf_counter()
    if target_size:
        tree = SLICERS[name](network, seconds, target_size)
    else:
        tree = SEARCHES[name](network, seconds)
    taken = time.perf_counter() - start
    blocks = dict.fromkeys(tree.sliced_inds, 1)
    plans = [Plan(tree.get_path(), blocks)]
    tree.reorder_for_peak_size()
    plans.append(Plan(tree.get_path(), blocks))
    yield min(plans, key=lambda plan: cost_of(network, plan).peak_elements), taken
