"""Times a training step in PyTorch, forward and backward, with einloom and with opt_einsum."""

import importlib
import math
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmark.operands import Array
from benchmark.ours import import_einloom
from benchmark.race import SEARCH_PATIENCE_SECONDS, working_for
from benchmark.results import ratio
from benchmark.rounds import SETTLING_RUNS, SETTLING_SECONDS, order_of_turns, time_runs
from benchmark.table import format_number, format_table, format_time, heading, write_reports
from benchmark.worker import Worker

PREFIX = "training/"
PACKAGES = {"torch": "PyTorch", "opt_einsum": "opt_einsum"}
# The first gives the expected results. The last tells what is owed to the path alone.
NAMES = {"opt_einsum": "opt_einsum", "einloom": "einloom", "our_path": "PyTorch on our path"}
ROUNDS = 8
TURN_SECONDS = 0.1
TURN_STEPS = 3
TOLERANCES = {"float32": 1e-3, "float64": 1e-9}  # Of an array's largest element.


@dataclass(frozen=True)
class Case:
    name: str
    expr: str
    shapes: tuple[tuple[int, ...], ...]  # Of the tensors, which all get gradients.
    dtype: str
    is_norm: bool = False  # Each tensor is then two operands, and the loss is a logarithm.


def _case(
    name: str, terms: list[list[Any]], sizes: dict[Any, int], dtype: str, is_norm: bool = False
) -> Case:
    """The last term is the result's."""
    letters = {label: chr(0x100 + number) for number, label in enumerate(sizes)}
    *inputs, output = ("".join(letters[label] for label in term) for term in terms)
    shapes = tuple(tuple(sizes[label] for label in term) for term in terms[:-1])
    distinct = shapes[: len(shapes) // 2] if is_norm else shapes
    return Case(name, f"{','.join(inputs)}->{output}", distinct, dtype, is_norm)


def tensor_train(modes: tuple[int, ...], rank: int, batch: int) -> Case:
    """A square layer inside a network, so that its input needs a gradient too."""
    ins, outs = ([f"{side}{i}" for i in range(len(modes))] for side in ("in", "out"))
    bonds = [f"bond{i}" for i in range(len(modes) - 1)]
    cores = [[*bonds[:i][-1:], ins[i], outs[i], *bonds[i:][:1]] for i in range(len(modes))]
    sizes = dict(zip(ins + outs, modes * 2, strict=True)) | dict.fromkeys(bonds, rank)
    terms = [["batch", *ins], *cores, ["batch", *outs]]
    return _case(f"tt_{math.prod(modes)}", terms, sizes | {"batch": batch}, "float32")


def peps(side: int, bond: int) -> Case:
    """The exact norm of a state of spins on a square lattice."""
    sites = [*product(range(side), repeat=2)]
    sizes: dict[Any, int] = dict.fromkeys(sites, 2)
    terms: list[list[Any]] = []
    for layer, site in product(("ket", "bra"), sites):
        near = [other for other in sites if math.dist(site, other) == 1]
        bonds = [(layer, *sorted([site, other])) for other in near]
        sizes |= dict.fromkeys(bonds, bond)
        terms.append([site, *bonds])
    return _case(f"peps_{side}x{side}_bond{bond}", [*terms, []], sizes, "float64", is_norm=True)


CASES = [
    tensor_train((4, 8, 8, 4), rank=8, batch=64),
    tensor_train((8, 8, 8, 8), rank=16, batch=128),
    peps(4, bond=3),
    peps(4, bond=4),
]


def find_cases(only: re.Pattern[str]) -> list[Case]:
    return [case for case in CASES if only.search(PREFIX + case.name)]


@dataclass
class Timing:
    case: str
    contender: str
    fault: str = ""  # "failed" or "wrong", and then there are no times.
    seconds: list[float] = field(default_factory=list)  # The median step of each turn.

    @property
    def median(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None


def _contraction(name: str, case: Case, build: Path, folder: Path) -> Callable[..., Any]:
    import opt_einsum

    shapes = case.shapes * (1 + case.is_norm)
    path = "auto-hq"
    if name != "opt_einsum":
        einloom = import_einloom(build, folder)
        if name == "einloom":
            return partial(importlib.import_module("einloom.torch").einsum, case.expr)
        path = einloom.plan(case.expr, *shapes, dtype=case.dtype).path
    expression = opt_einsum.contract_expression(case.expr, *shapes, optimize=path)
    return partial(expression, backend="torch")


@cache
def _prepare(name: str, case: Case, build: Path, folder: Path) -> Callable[[], list[Any]]:
    """Return the step, which gives the loss and the gradients."""
    import torch

    contract, rng = _contraction(name, case, build, folder), np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(case.dtype) for shape in case.shapes]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    target = torch.tensor(rng.standard_normal(case.shapes[0]).astype(case.dtype))

    def step() -> list[Any]:
        if case.is_norm:
            loss = contract(*tensors, *tensors).log()
        else:
            loss = torch.nn.functional.mse_loss(contract(*tensors).reshape(target.shape), target)
        return [loss, *torch.autograd.grad(loss, tensors)]

    return step


def _settle(name: str, case: Case, build: Path, folder: Path) -> Iterator[list[Array]]:
    step = _prepare(name, case, build, folder)
    time_runs(step, SETTLING_SECONDS, SETTLING_RUNS)
    yield [tensor.detach().numpy() for tensor in step()]


def _turn(name: str, case: Case, build: Path, folder: Path) -> Iterator[list[float]]:
    yield time_runs(_prepare(name, case, build, folder), TURN_SECONDS, TURN_STEPS)


def agree(found: list[Array], expected: list[Array]) -> bool:
    return all(
        a.shape == b.shape and np.abs(a - b).max() <= TOLERANCES[b.dtype.name] * np.abs(b).max()
        for a, b in zip(found, expected, strict=True)
    )


def race(case: Case, workers: dict[str, Worker], build: Path, threads: int) -> list[Timing]:
    timings = {name: Timing(case.name, name) for name in workers}
    label, expected = PREFIX + case.name, None
    with TemporaryDirectory() as folder:
        for name, worker in workers.items():
            found = None
            with working_for(name, label, threads):
                [found] = worker.stream(_settle, name, case, build, Path(folder))
            expected = expected or found
            if not (found and expected and agree(found, expected)):
                timings[name].fault = "wrong" if found else "failed"
        for name in order_of_turns(list(workers), ROUNDS):
            if timings[name].fault:
                continue
            times = None
            with working_for(name, label, threads):
                [times] = workers[name].stream(_turn, name, case, build, Path(folder))
            if times:
                timings[name].seconds.append(statistics.median(times))
            else:
                timings[name] = Timing(case.name, name, "failed")
    return list(timings.values())


def _row(timings: list[Timing]) -> list[str]:
    by_name = {it.contender: it for it in timings}
    ours = by_name["einloom"]
    cells = [ours.case, ours.fault or format_time(ours.median)]
    for peer in by_name["opt_einsum"], by_name["our_path"]:
        speedup = format_number(ratio(peer.median, ours.median))
        cells += [peer.fault or format_time(peer.median), speedup]
    return cells


def markdown(races: list[list[Timing]], threads: int, versions: dict[str, str]) -> str:
    heads = ["Case", "einloom", NAMES["opt_einsum"], "÷ ours", NAMES["our_path"], "÷ ours"]
    packages = ", ".join(f"{PACKAGES[name]} {version}" for name, version in versions.items())
    return (
        f"{heading('A training step', threads)}- Packages: {packages}\n\n"
        f"The median step, forward and backward.\n\n{format_table(heads, [*map(_row, races)])}\n"
    )


def compare(
    cases: list[Case], versions: dict[str, str], build: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether all contenders ran every case, and agree."""
    if versions.keys() != PACKAGES.keys():
        return True
    races = []
    for case in cases:
        with ExitStack() as stack:
            workers = {
                x: stack.enter_context(closing(Worker(SEARCH_PATIENCE_SECONDS))) for x in NAMES
            }
            races.append(race(case, workers, build, threads))
    timings = [timing for it in races for timing in it]
    text = markdown(races, threads, versions)
    write_reports(out, "training", text, threads=threads, versions=versions, results=timings)
    return not any(timing.fault for timing in timings)
