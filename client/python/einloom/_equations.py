"""What einloom.torch and einloom.jax share: equations, their gradients and batches, and our path.

A framework's sizes may be symbols. Nothing here asks for the value of one, so that a trace serves
every size.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from string import ascii_letters
from typing import Any, NamedTuple

from einloom._labels import ELLIPSIS, Subscripts, resolve
from einloom._local import IN_PROCESS
from einloom._session import Session

Shape = tuple[Any, ...]
Einsum = Callable[..., Any]  # Takes text and then operands.

_PAST_SURROGATES = 0x10000  # From here on, every code point is a label.
_USUAL_SIZE = 50  # What the search takes a symbol for, as it does a plan's named sizes.


def _letter(number: int) -> str:
    return ascii_letters[number] if number < len(ascii_letters) else chr(_PAST_SURROGATES + number)


class Equation(NamedTuple):
    """It has a result and no ellipsis, and all the axes of a label have one size.

    Its labels are the first so many of `_letter`, so it has only letters if those are enough.
    """

    inputs: tuple[str, ...]
    output: str

    @property
    def text(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"

    def sizes(self, shapes: Sequence[Shape]) -> dict[str, Any]:
        pairs = zip(self.inputs, shapes, strict=True)
        return {it: size for term, shape in pairs for it, size in zip(term, shape, strict=True)}

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        sizes = self.sizes(shapes)
        return tuple(sizes[label] for label in self.output)

    def batched(self, is_mapped: Sequence[bool]) -> "Equation":
        """With a new first axis in the result, and in the operands that are mapped."""
        new = _letter(len({*"".join(self.inputs)}))
        pairs = zip(self.inputs, is_mapped, strict=True)
        return Equation(tuple(new * mapped + term for term, mapped in pairs), new + self.output)


def _spell(inputs: Sequence[Sequence[object]], output: Sequence[object]) -> Equation:
    labels = dict.fromkeys(label for term in inputs for label in term)
    letters = {label: _letter(number) for number, label in enumerate(labels)}
    *terms, result = ("".join(letters[label] for label in term) for term in [*inputs, output])
    return Equation(tuple(terms), result)


def _keeping_ellipsis(subscripts: Subscripts) -> tuple[Subscripts, int] | None:
    """If the result drops an ellipsis: the subscripts with it in front, and the result's rank."""
    if isinstance(subscripts, str):
        left, arrow, right = subscripts.partition("->")
        if arrow and "..." in left and "..." not in right:
            return f"{left}->...{right}", len(right.replace(" ", ""))
        return None
    inputs, output = subscripts
    if output is not None and ELLIPSIS not in output and any(ELLIPSIS in it for it in inputs):
        return (inputs, (ELLIPSIS, *output)), len(output)
    return None


@lru_cache(maxsize=1024)
def _read_numbers(subscripts: Subscripts, shapes: tuple[tuple[int, ...], ...]) -> Equation:
    # Both frameworks sum over an ellipsis that the result lacks, which NumPy refuses.
    if kept := _keeping_ellipsis(subscripts):
        inputs, output = resolve(kept[0], shapes)
        return _spell(inputs, output[len(output) - kept[1] :])
    return _spell(*resolve(subscripts, shapes))


def read_equation(subscripts: Subscripts, shapes: Sequence[Shape]) -> Equation:
    """Checks the subscripts against the shapes. An axis that broadcasts gets its own label."""
    if {*map(type, chain(*shapes))} <= {int}:
        return _read_numbers(subscripts, tuple(shapes))
    # Only whether a size is 1 decides the labels.
    ones = tuple(tuple(1 if type(it) is int and it == 1 else 2 for it in x) for x in shapes)
    equation = _read_numbers(subscripts, ones)
    sizes = equation.sizes(shapes)
    for position, (term, shape) in enumerate(zip(equation.inputs, shapes, strict=True)):
        for axis, (label, size) in enumerate(zip(term, shape, strict=True)):
            if size != sizes[label]:
                raise ValueError(
                    f"einsum: axis {axis} of operand {position} has size {size}, but its label has "
                    f"size {sizes[label]} elsewhere; they must be equal, or 1"
                )
    return equation


def gradient_by_einsum(
    einsum: Einsum,
    spread: Callable[[Any, Shape, list[tuple[int, int]]], Any],
    equation: Equation,
    position: int,
    shape: Shape,
    factors: Sequence[Any],
) -> Any:
    """An operand's gradient, with nothing conjugated, in steps that a framework can differentiate.

    `factors` are the other operands and then the cotangent. `spread(tensor, shape, pairs)`
    broadcasts a tensor, and zeroes it where the indices along a pair of axes differ.
    """
    term = equation.inputs[position]
    others = (*equation.inputs[:position], *equation.inputs[position + 1 :], equation.output)
    shared = {*"".join(others)}
    kept = "".join(label for label in dict.fromkeys(term) if label in shared)
    product = einsum(_spell(others, kept).text, *factors)
    if kept == term:
        return product
    firsts = [term.index(label) for label in term]
    thin = [shape[i] if firsts[i] == i and term[i] in shared else 1 for i in range(len(term))]
    pairs = [(first, axis) for axis, first in enumerate(firsts) if first != axis]
    return spread(product.reshape(thin), shape, pairs)


@lru_cache(maxsize=1024)
def _steps(equation: Equation, shapes: tuple[Shape, ...]) -> list[tuple[list[int], str]]:
    """For each step, the positions that it takes from the list of tensors, and its text."""
    plan = Session(IN_PROCESS).plan(equation.text, *shapes, dtype="float32", memory_limit="none")
    path = plan.path or [(0,)]
    left, steps = [*equation.inputs], []
    for number, step in enumerate(path, 1):
        positions = sorted(step, reverse=True)
        taken = [left.pop(position) for position in positions]
        needed = {*equation.output, *"".join(left)}
        kept = "".join(label for label in dict.fromkeys("".join(taken)) if label in needed)
        left.append(equation.output if number == len(path) else kept)
        steps.append((positions, _spell(taken, left[-1]).text))
    return steps


def follow_path(einsum: Einsum, equation: Equation, operands: Sequence[Any]) -> Any:
    """Contracts along our path, with a framework's einsum for each step."""
    sizes = equation.sizes([operand.shape for operand in operands])
    numbers = {label: size if type(size) is int else _USUAL_SIZE for label, size in sizes.items()}
    shapes = tuple(tuple(numbers[label] for label in term) for term in equation.inputs)
    left = [*operands]
    for positions, text in _steps(equation, shapes):
        left.append(einsum(text, *[left.pop(position) for position in positions]))
    return left[0]
