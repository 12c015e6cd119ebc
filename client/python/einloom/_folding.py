"""What a plan makes of its constants once, so that each call has less to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from einloom import _native
from einloom._arrays import DType, working_type
from einloom._backend import Backend, Message, Operand, Recipe
from einloom._contraction import cast
from einloom._messages import message_type


class Part(NamedTuple):
    inputs: Sequence[int]  # One past the plan's last operand is the first part's result, and so on.
    recipe: Recipe


class Form(NamedTuple):
    """What was folded in one form may have been rounded or have overflowed, so each has its own."""

    dtype: DType
    separate_exponent: bool = False
    is_range: bool = False


class Remainder(NamedTuple):
    """What is left for each call."""

    part: Part
    held: Mapping[int, Operand]  # Those of its inputs that no call brings.
    exponent: int  # What was taken out of them.

    def operands(self, given: Mapping[int, Operand]) -> list[Operand]:
        return [given[i] if i in given else self.held[i] for i in self.part.inputs]


class Folder:
    def __init__(
        self, backend: Backend, request: Message, constants: Mapping[int, Operand]
    ) -> None:
        """The request has the plan's path, its sliced labels and the positions of its constants."""
        message = request.SerializeToString()
        self._backend = backend
        self._constants = constants
        self._whole = Part(range(len(request.shapes)), Recipe(message))
        self._parts = [Part(inputs, Recipe(recipe)) for inputs, recipe in _native.split(message)]
        last = message_type("PlanRequest").FromString(self._parts[-1].recipe.message)
        # The last part has them in the same order, but for those that folding sums over.
        self.keeps_slices = len(last.options.sliced) == len(request.options.sliced)
        self._has_limit = 0 < request.options.memory_limit_bytes < 2**63 - 1
        self._made: dict[Form, Remainder] = {}

    def remainder(self, form: Form) -> Remainder:
        if form.is_range and self.keeps_slices:
            form = form._replace(is_range=False)
        found = self._made.get(form)
        if found is None:
            if self._has_limit:
                self._made.clear()  # The limit has room for one.
            found = self._made[form] = self._fold(form)
        return found

    def forget(self) -> None:
        self._made.clear()

    def _fold(self, form: Form) -> Remainder:
        *once, last = [self._whole] if form.is_range else self._parts
        arrays = cast([*self._constants.values()], form.dtype, "same_kind")
        constants = dict(zip(self._constants, arrays, strict=True))
        held = {i: self._backend.hold(constants[i]) for i in last.inputs if i in constants}
        exponent = 0
        for position, (inputs, recipe) in enumerate(once, len(self._whole.inputs)):
            held[position], own = self._backend.contract(
                recipe,
                [constants[i] for i in inputs],
                working_type(form.dtype),
                keep=True,
                separate_exponent=form.separate_exponent,
            )
            exponent += own
        return Remainder(last, held, exponent)
