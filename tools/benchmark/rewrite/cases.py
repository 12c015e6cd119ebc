"""The jobs, and the Einsum nodes that hold them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.einsum_models import LETTERS, einsum_node, input_names
from benchmark.jobs import Job, read_jobs

# The last is small enough to be contracted from left to right, unlike its twin among the trees.
BASIC_JOBS = [
    Job("product", "basic", "ih,bi->bh", [[1024, 768], [256, 1024]]),
    Job("batched_product", "basic", "pqr,psq->psr", [[32, 128, 192], [32, 160, 128]]),
    Job(
        "five_operands",
        "basic",
        "pqr,psq,sq,abc,bcp->psr",
        [[32, 96, 64], [32, 80, 96], [80, 96], [16, 8, 12], [8, 12, 32]],
    ),
]


def find_jobs(folder: Path, only: re.Pattern[str]) -> list[Job]:
    listed = read_jobs([folder / "einsum-bench.jsonl"], re.compile(""))
    jobs = BASIC_JOBS + [job for job in listed if job.family == "trees"]
    return [job for job in jobs if only.search(f"rewrite/{job.name}")]


@dataclass(frozen=True)
class Node:
    inputs: list[str]
    output: str
    job: Job  # In ASCII letters.

    def to_onnx(self) -> Any:
        return einsum_node(self.job.expr, self.inputs, self.output)


def einsum_nodes(job: Job, path: Sequence[Sequence[int]]) -> list[Node]:
    """Return one node if the letters suffice, and otherwise cut the tree of `path` into several."""
    terms = dict(zip(input_names(job), job.terms, strict=True))
    shapes = dict(zip(terms, job.shapes, strict=True))
    extents, holders = job.extents(), Counter("".join(job.terms) + job.output)
    nodes: list[Node] = []

    def labels(group: list[str]) -> Counter[str]:
        return Counter("".join(terms[name] for name in group))

    def add_node(group: list[str], name: str, result: str) -> None:
        inputs = [known for known in terms if known in group]
        expr = f"{','.join(terms[x] for x in inputs)}->{result}"
        if not expr.isascii():
            expr = expr.translate(dict(zip(map(ord, labels(inputs)), LETTERS, strict=False)))
        part = Job(job.name, job.family, expr, [shapes[x] for x in inputs], job.dtype)
        nodes.append(Node(inputs, name, part))
        holders.subtract(labels(group))
        holders.update(result)
        terms[name], shapes[name] = result, [extents[x] for x in result]

    groups = [[name] for name in terms]
    for positions in path:
        taken = [groups.pop(position) for position in sorted(positions, reverse=True)]
        while len(labels(joined := [name for group in taken for name in group])) > len(LETTERS):
            widest = max(taken, key=lambda group: (len(group) > 1, len(labels(group))))
            if len(widest) == 1:
                raise ValueError(f"{job.name}: one step has over {len(LETTERS)} labels")
            shared = "".join(x for x, count in labels(widest).items() if count < holders[x])
            add_node(widest, f"part{len(nodes)}", shared)
            widest[:] = [nodes[-1].output]
        groups.append(joined)
    add_node(groups[0], "out", job.output)
    return nodes
