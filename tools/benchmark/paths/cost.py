"""What a plan costs, worked out from its path and its slices, whichever tool found them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmark.paths.networks import Network


@dataclass(frozen=True)
class Plan:
    path: Sequence[Sequence[int]]  # Pairs, numbered as opt_einsum does.
    blocks: dict[str, int] = field(default_factory=dict)  # By sliced label.


@dataclass(frozen=True)
class Cost:
    multiply_adds: int
    peak_elements: int
    slices: int


@dataclass(frozen=True, eq=False)
class _Tensor:
    uses: dict[str, int]  # By label, how many of the operands below have it.
    varies: bool  # From slice to slice.
    elements: int = 0  # In one slice. The operands and the result are counted apart.


def cost_of(network: Network, plan: Plan) -> Cost:
    """Raises ValueError unless the path contracts the whole network in pairs.

    A step that no slice changes is done once, before the slices, and what they need of such steps
    is held throughout. The peak adds that, the operands, the result and the most other
    intermediates that live at once.
    """
    sizes = network.sizes
    if len(plan.path) != len(network.inputs) - 1:
        raise ValueError(f"{len(plan.path)} steps can't contract {len(network.inputs)} operands")
    if not all(1 <= block <= sizes.get(label, 0) for label, block in plan.blocks.items()):
        raise ValueError(f"the network can't be sliced in the blocks {plan.blocks}")
    counts = {label: -(-sizes[label] // block) for label, block in plan.blocks.items()}
    all_uses = Counter("".join(network.inputs))
    tensors = [_Tensor(Counter(it), any(label in counts for label in it)) for it in network.inputs]
    multiply_adds = 0
    steps: list[tuple[_Tensor, list[_Tensor]]] = []
    for step in plan.path:
        if len(step) != 2 or not 0 <= min(step) < max(step) < len(tensors):
            raise ValueError(f"{list(step)} is not a pair of the {len(tensors)} tensors left")
        pair = [tensors.pop(max(step)), tensors.pop(min(step))]
        uses = Counter(pair[0].uses) + Counter(pair[1].uses)
        varies = pair[0].varies or pair[1].varies
        # The blocks of a label that the step has add up to its size. Other labels repeat the step.
        repeats = math.prod(counts[it] for it in counts if it not in uses) if varies else 1
        multiply_adds += repeats * math.prod(sizes[label] for label in uses)
        kept = {label: count for label, count in uses.items() if count < all_uses[label]}
        elements = math.prod(plan.blocks.get(label, sizes[label]) for label in kept)
        tensors.append(_Tensor(kept, varies, elements if tensors else 0))
        steps.append((tensors[-1], pair))

    operands = sum(math.prod(sizes[label] for label in labels) for labels in network.inputs)
    return Cost(multiply_adds, operands + 1 + _most_live(steps), math.prod(counts.values()))


def _most_live(steps: list[tuple[_Tensor, list[_Tensor]]]) -> int:
    held = {it for result, pair in steps for it in pair if result.varies and not it.varies}
    live, most = {False: 0, True: 0}, 0  # Before the slices, and in them.
    for result, pair in steps:
        live[result.varies] += 0 if result in held else result.elements
        most = max(most, live[result.varies])
        live[result.varies] -= sum(it.elements for it in pair if it not in held)
    return most + sum(it.elements for it in held)
