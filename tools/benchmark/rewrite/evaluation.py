"""Asks einloom for each form of a job, and has the runtimes time them, never two at once."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import onnx

from benchmark.einsum_models import make_model
from benchmark.jobs import Job
from benchmark.ours import Einloom, with_empty_store
from benchmark.peers import Task
from benchmark.race import working_for
from benchmark.results import Row
from benchmark.rewrite import runtimes
from benchmark.rewrite.cases import Node, einsum_nodes
from benchmark.rewrite.report import EXPORTS, OWN_EINSUM, STAGES
from benchmark.route import Route, left_to_right, route_by
from benchmark.worker import Worker

PATIENCE_SECONDS = 180
MOST_MULTIPLY_ADDS = 2e10
MOST_ELEMENTS = 2**28  # In one intermediate, of which a runtime may hold several copies.


def _excuse(routes: list[Route]) -> str:
    """Say why steps that someone else chose are not run, or return nothing."""
    if (elements := max(route.largest_elements for route in routes)) > MOST_ELEMENTS:
        return f"not run: {elements:.0e} elements"
    if (multiply_adds := sum(route.multiply_adds for route in routes)) > MOST_MULTIPLY_ADDS:
        return f"not run: {multiply_adds:.0e} multiply-adds"
    return ""


def _plan(job: Job, einloom: Einloom, *options: str) -> Any:
    return einloom.ask("plan", f"--jobs={einloom.write_job(job)}", *options)


def _write_models(job: Job, nodes: list[Node], einloom: Einloom, row: Row) -> dict[str, Path]:
    """Return the models that are to be timed, and say in `row` why the others are not."""
    models = {"original": einloom.folder / "original.onnx"}
    onnx.save(make_model(job, [node.to_onnx() for node in nodes]), models["original"])
    for stage in STAGES:
        try:
            einloom.run(
                "onnx", "optimize", "original.onnx", "-o", f"{stage}.onnx", "--stage", stage
            )
            models[stage] = einloom.folder / f"{stage}.onnx"
        except subprocess.CalledProcessError:
            row.cells[stage] = "failed"
    if excuse := _excuse([left_to_right(node.job) for node in nodes]):
        row.cells["original"] = excuse
        del models["original"]
    return models


def _export_modules(job: Job, einloom: Einloom, row: Row) -> dict[str, str | None]:
    modules: dict[str, str | None] = {}
    # This is the strategy that jnp.einsum asks opt_einsum for.
    if excuse := _excuse([route_by(job, "auto")]):
        row.cells[OWN_EINSUM] = excuse
    else:
        modules[OWN_EINSUM] = None
    for name, options in EXPORTS.items():
        modules[name] = _plan(job, einloom, "--format=stablehlo", *options)["drawing"]
    return modules


def evaluate(
    jobs: list[Job], program: Path, threads: int, with_onnx: bool, xla_platform: str | None
) -> Iterator[Row]:
    with (
        closing(Worker(PATIENCE_SECONDS)) as numpy_worker,
        closing(Worker(PATIENCE_SECONDS)) as onnx_worker,
        closing(Worker(PATIENCE_SECONDS)) as xla_worker,
        with_empty_store(program, threads) as einloom,
    ):

        def fill(row: Row, job: Job) -> None:
            path = [tuple(step) for step in _plan(job, einloom)["path"]]
            task = Task(job, route_by(job, path), threads)
            [expected] = numpy_worker.stream(runtimes.numpy_digest, task)
            turns: list[tuple[Worker, Any, dict[str, Any], object]] = []
            if with_onnx:
                row.nodes = len(nodes := einsum_nodes(job, path))
                models = _write_models(job, nodes, einloom, row)
                turns.append((onnx_worker, runtimes.time_models, models, threads))
            if xla_platform:
                modules = _export_modules(job, einloom, row)
                turns.append((xla_worker, runtimes.time_modules, modules, xla_platform))
            for worker, time_forms, forms, setting in turns:
                row.cells |= dict.fromkeys(forms, "failed")
                with working_for(", ".join(forms), job.name, threads):
                    [cells] = worker.stream(time_forms, job, forms, expected, setting)
                    row.cells |= cells

        for job in jobs:
            row = Row(job.name, job.family)
            with working_for("numpy", job.name, threads):
                try:
                    fill(row, job)
                except subprocess.CalledProcessError as error:
                    print(f"{job.name}: {error}", file=sys.stderr)
            yield row
