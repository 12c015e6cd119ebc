"""Seeded tensor networks, each of which contracts to a scalar. They have shapes but no values."""

import itertools
import random
import string
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Network:
    inputs: list[str]  # Each operand's labels, one character each.
    sizes: dict[str, int]

    def job(self) -> dict[str, object]:
        """A line for `einloom plan --jobs`, but for its name and type."""
        shapes = [[self.sizes[label] for label in labels] for labels in self.inputs]
        return {"expr": ",".join(self.inputs) + "->", "shapes": shapes}


def _label(number: int) -> str:
    letters = string.ascii_letters
    return letters[number] if number < len(letters) else chr(0x4E00 + number - len(letters))


def _network(operands: Iterable[Iterable[Hashable]], sizes: Sequence[int]) -> Network:
    """Gives each distinct key a label, with a size drawn from `sizes`."""
    labels: dict[Hashable, str] = {}
    inputs = [
        "".join(labels.setdefault(key, _label(len(labels))) for key in keys) for keys in operands
    ]
    rng = random.Random(0)
    return Network(inputs, {label: rng.choice(sizes) for label in labels.values()})


def regular(degree: int, count: int, sizes: Sequence[int]) -> Network:
    """Pairs the ends of the edges at random, until there is no loop and no double edge."""
    rng, ends = random.Random(count), list(range(count)) * degree
    while True:
        rng.shuffle(ends)
        edges = {(min(pair), max(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)}
        if 2 * len(edges) == len(ends) and all(a != b for a, b in edges):
            break
    operands: list[list[Hashable]] = [[] for _ in range(count)]
    for edge in sorted(edges):
        for end in edge:
            operands[end].append(edge)
    return _network(operands, sizes)


def lattice(sides: Sequence[int], size: int) -> Network:
    """Has open boundaries. With one side, it is a chain."""

    def bonds(site: tuple[int, ...]) -> Iterable[Hashable]:
        for axis, side in enumerate(sides):
            for lower in (site[axis] - 1, site[axis]):
                if 0 <= lower < side - 1:
                    yield axis, *site[:axis], lower, *site[axis + 1 :]

    return _network(map(bonds, itertools.product(*map(range, sides))), [size])


def star(count: int, size: int) -> Network:
    """A ring of operands that all share one more label."""
    return _network((["hub", at, (at + 1) % count] for at in range(count)), [size])


def circuit(cycles: int) -> Network:
    """One amplitude of 53 qubits on Sycamore's staggered grid, coupled in the order ABCDCDAB.

    The operands are the two-qubit gates, which have absorbed the other gates and the end states.
    """
    qubits = [(row, 2 * place + row % 2) for row in range(9) for place in range(6)]
    qubits.remove((0, 0))
    layers = {"A": (0, 1), "B": (1, 1), "C": (0, -1), "D": (1, -1)}
    gates: list[list[Hashable]] = []
    last_gate: dict[tuple[int, int], int] = {}
    for layer in itertools.islice(itertools.cycle("ABCDCDAB"), cycles):
        parity, slant = layers[layer]
        for row, column in qubits:
            partner = (row + 1, column + slant)
            if row % 2 != parity or partner not in qubits:
                continue
            gates.append([])
            for qubit in ((row, column), partner):
                if qubit in last_gate:
                    wire = (qubit, last_gate[qubit])
                    gates[last_gate[qubit]].append(wire)
                    gates[-1].append(wire)
                last_gate[qubit] = len(gates) - 1
    return _network(gates, [2])


def model_count(variables: int, clauses: int, window: int) -> Network:
    """A 3-CNF with weighted variables. Each is one label, of all the clauses that use it."""
    rng = random.Random(variables)
    starts = [rng.randrange(variables - window + 1) for _ in range(clauses)]
    drawn = [rng.sample(range(start, start + window), 3) for start in starts]
    return _network(drawn + [[variable] for variable in range(variables)], [2])


SEARCHED: dict[str, Callable[[], Network]] = {
    "regular3_100": partial(regular, 3, 100, [2]),
    "regular3_240": partial(regular, 3, 240, [2]),
    "regular4_110_mixed": partial(regular, 4, 110, range(2, 5)),
    "regular5_36_mixed": partial(regular, 5, 36, range(2, 7)),
    "square_16x16_d4": partial(lattice, [16, 16], 4),
    "square_30x30": partial(lattice, [30, 30], 2),
    "cubic_6x6x6": partial(lattice, [6, 6, 6], 2),
    "circuit_12_cycles": partial(circuit, 12),
    "circuit_20_cycles": partial(circuit, 20),
    "model_count_160": partial(model_count, 160, 320, 45),
}

# The most elements that cotengra may give an intermediate.
SLICED: dict[str, int] = {
    "regular3_240": 2**26,
    "regular5_36_mixed": 2**26,
    "square_16x16_d4": 2**26,
    "circuit_12_cycles": 2**26,
}

HUGE: dict[str, Callable[[], Network]] = {
    "huge_square": partial(lattice, [100, 100], 2),
    "huge_regular3": partial(regular, 3, 10_000, [2]),
    "huge_chain": partial(lattice, [10_000], 8),
    "huge_shared_label": partial(star, 10_000, 4),
}
