"""Measures what einloom.dask costs on local workers, and projects that to a large cluster.

Run it with the package and tools/ on PYTHONPATH: python -m benchmark.cluster
"""

import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from distributed import Client, LocalCluster

import einloom
import einloom.dask
from benchmark.machine import processor_name
from benchmark.rounds import time_runs
from benchmark.table import format_table, format_time

SIDE, BOND = 8, 6
MEMORY_LIMIT = "4MiB"
RANGES = 16
ROUNDS = 3
EMPTY_RANGES = 256
TRANSFER_BYTES = 64 << 20
MANY_WORKERS = 100
LONGER = (1, 100, 10_000)  # Times as many slices.


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    per_slice: float
    per_range: float
    per_task: float
    round_trip: float
    per_byte: float

    def terms(self, slices: int, ranges: int, workers: int, sent: int) -> list[float]:
        """Slices, repeated work, scheduling, transfer and the sum, none overlapping another."""
        waves = math.ceil(ranges / workers)
        return [
            waves * math.ceil(slices / ranges) * self.per_slice,
            waves * self.per_range,
            2 * ranges * self.per_task,
            workers * sent * self.per_byte,  # As if each waited for the one before.
            (1 + math.ceil(math.log2(ranges))) * self.round_trip,
        ]


def _best_seconds(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    return min(time_runs(work, runs=rounds))


def _lattice() -> tuple[einloom.Plan, list[Any]]:
    sites = SIDE * SIDE
    bonds = [(i, i + 1) for i in range(sites) if (i + 1) % SIDE]
    bonds += [(i, i + SIDE) for i in range(sites - SIDE)]
    terms = [[n for n, ends in enumerate(bonds) if site in ends] for site in range(sites)]
    rng = np.random.default_rng(0)
    operands = [rng.random([BOND] * len(term)) for term in terms]
    arguments = [it for pair in zip(operands, terms, strict=True) for it in pair]
    return einloom.plan(*arguments, [], memory_limit=MEMORY_LIMIT, search_trials=32), operands


@contextmanager
def _workers(count: int) -> Iterator[Client]:
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS in this process too.
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,  # type: ignore[no-untyped-call]
    ):
        yield client


def _time_sum(client: Client, elements: int, ranges: int) -> float:
    """Of a contraction with next to no work, which leaves only the cluster's costs."""
    x = np.ones((ranges, elements // ranges))
    plan = einloom.plan("ij->", x.shape, optimize=[(0,)], sliced=["i"])
    return _best_seconds(partial(einloom.dask.contract, client, plan, x, ranges=ranges), 5)


def _measure_costs(client: Client, plan: einloom.Plan, operands: list[Any]) -> Costs:
    many = max(2, plan.slices // 4)
    one, more = (
        _best_seconds(partial(plan, *operands, slices=range(count)), rounds)
        for count, rounds in ((1, 20), (many, ROUNDS))
    )
    per_slice = (more - one) / (many - 1)
    round_trip = _time_sum(client, 1, 1)
    return Costs(
        per_slice=per_slice,
        per_range=max(one - per_slice, 0),
        per_task=(_time_sum(client, EMPTY_RANGES, EMPTY_RANGES) - round_trip) / (2 * EMPTY_RANGES),
        round_trip=round_trip,
        per_byte=(_time_sum(client, TRANSFER_BYTES // 8, 1) - round_trip) / TRANSFER_BYTES,
    )


def _time_cluster(client: Client, plan: einloom.Plan, operands: list[Any], value: float) -> float:
    def run() -> None:
        found = einloom.dask.contract(client, plan, *operands, ranges=RANGES)
        np.testing.assert_allclose(found, value, rtol=1e-10)

    return _best_seconds(run)


def _table_of_costs(costs: Costs) -> str:
    rows = [
        ["A slice, `s`", format_time(costs.per_slice)],
        ["What each range repeats, `r`", format_time(costs.per_range)],
        ["A task with no work, `t`", format_time(costs.per_task)],
        ["A round trip from the client to a worker, `l`", format_time(costs.round_trip)],
        ["A megabyte of operands to one worker, `b`", format_time(costs.per_byte * 1e6)],
    ]
    return format_table(["Cost", "Measured"], rows)


def _table_of_scaling(costs: Costs, slices: int, sent: int, measured: dict[int, float]) -> str:
    def row(count: int, ranges: int, workers: int) -> list[str]:
        terms = costs.terms(count, ranges, workers, sent)
        seconds = measured.get(workers, sum(terms))
        error = f"{format_time(seconds)} (model {sum(terms) / seconds - 1:+.0%})"
        return [
            *(f"{number:,}" for number in (workers, count, ranges)),
            *(f"{term:,.3f}" for term in [*terms, sum(terms)]),
            error if workers in measured else "projection",
            f"{(count * costs.per_slice + costs.per_range) / seconds:.1f}",
        ]

    rows = [row(slices, RANGES, workers) for workers in measured]
    for count in (slices * factor for factor in LONGER):
        # Several to a worker even out their speeds, if the job is long enough to pay for them.
        ranges = min(count, MANY_WORKERS * (1 if count == slices else 4))
        rows.append(row(count, ranges, MANY_WORKERS))
    terms = ["Work", "Repeated", "Tasks", "Transfer", "Sum", "Model, s"]
    return format_table(["Workers", "Slices", "Ranges", *terms, "Measured", "Speed-up"], rows)


def report() -> str:
    """The network, the costs and the scaling, as Markdown."""
    einloom.set_num_threads(1)
    try:
        plan, operands = _lattice()
        value = plan(*operands)
        with _workers(1) as client:
            costs = _measure_costs(client, plan, operands)
            measured = {1: _time_cluster(client, plan, operands, value)}
        with _workers(2) as client:
            measured[2] = _time_cluster(client, plan, operands, value)
    finally:
        einloom.set_num_threads(None)
    sent = sum(operand.nbytes for operand in operands)
    heading = (
        f"A lattice of {SIDE}×{SIDE} tensors with bonds of {BOND}, in float64 within "
        f"{MEMORY_LIMIT}: {plan.slices:,} slices,\n{plan.multiply_adds:.2g} multiply-adds and "
        f"{sent / 1e6:.2g} MB of operands. Each worker has one thread. They share\n"
        f"{len(os.sched_getaffinity(0))} cores with the scheduler, on {processor_name()}."
    )
    tables = _table_of_costs(costs), _table_of_scaling(costs, plan.slices, sent, measured)
    return "\n\n".join([heading, *tables])


if __name__ == "__main__":
    print(report())
