"""What a plan makes of its constants once, so that each call has less to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from einloom import _native
from einloom._arrays import DType, name_of, own_copy, working_type
from einloom._backend import (
    COPY,
    PLAIN,
    Backend,
    Contraction,
    Message,
    Operand,
    Options,
    Recipe,
    RemoteTensor,
)
from einloom._contraction import cast
from einloom._float_mode import in_standard_mode
from einloom._messages import message_type
from einloom._recipes import recipe_of


class Part(NamedTuple):
    inputs: Sequence[int]  # One past the plan's last operand is the first part's result, and so on.
    plan: bytes  # A PlanRequest.


class Remainder(NamedTuple):
    """What is left for each call."""

    inputs: Sequence[int]
    recipe: Recipe
    held: Mapping[int, Operand]  # Those of its inputs that no call brings.
    exponent: int  # What was taken out of them.


class Folder:
    def __init__(
        self, backend: Backend, request: Message, constants: Mapping[int, Operand]
    ) -> None:
        """The request has the plan's path, its sliced labels and the positions of its constants."""
        message = request.SerializeToString()
        self._backend = backend
        # Each new form is made from these, however much later. One given twice is copied once.
        distinct = {id(constant): constant for constant in constants.values()}
        copies = {key: self._copy(constant) for key, constant in distinct.items()}
        self._constants = {i: copies[id(constant)] for i, constant in constants.items()}
        self._whole = Part(range(len(request.shapes)), message)
        self._parts = [*map(Part._make, _native.split(message))]
        last = message_type("PlanRequest").FromString(self._parts[-1].plan)
        # The last part has them in the same order, but for those that folding sums over.
        self.keeps_slices = len(last.options.sliced) == len(request.options.sliced)
        self._has_limit = 0 < request.options.memory_limit_bytes < 2**63 - 1
        self._made: dict[tuple[DType, Options, bool], Remainder] = {}
        self.planned: object | None = None  # For _native.try_plan.
        self._planned_for: tuple[DType, object] | None = None

    @property
    def constants(self) -> Mapping[int, Operand]:
        return self._constants

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "planned": None}

    def plan_for(
        self,
        dtype: DType,
        options: Options,
        variables: Sequence[int],
        shapes: tuple[tuple[int, ...], ...],
    ) -> None:
        """Lets later calls on operands of this type and these shapes go straight to the engine."""
        if self.planned is not None and (dtype, shapes) == self._planned_for:
            return
        self._planned_for = dtype, shapes
        inputs, recipe, held, _ = self.remainder(dtype, options)
        places = {position: place for place, position in enumerate([*variables, *held])}
        self.planned = _native.planned(
            recipe.parsed,
            name_of(dtype) or str(dtype),
            shapes,
            tuple(places[i] for i in inputs),
            tuple(held.values()),
        )

    def remainder(self, dtype: DType, options: Options, is_range: bool = False) -> Remainder:
        # What was folded in one form may have been rounded or have overflowed, so each has its own.
        form = dtype, options, is_range and not self.keeps_slices
        found = self._made.get(form)
        if found is None:
            if self._has_limit:
                self._made.clear()  # The limit has room for one.
                self.planned = None
            found = self._made[form] = self._fold(*form)
        return found

    def _copy(self, constant: Operand) -> Operand:
        if not isinstance(constant, RemoteTensor):
            return own_copy(constant)
        call = Contraction(COPY, [constant], constant.dtype, keep=True)
        copy: Operand = self._backend.contract(call)[0]
        return copy

    @in_standard_mode
    def _fold(self, dtype: DType, options: Options, is_range: bool) -> Remainder:
        arrays = cast([*self._constants.values()], dtype, "same_kind")
        constants = dict(zip(self._constants, arrays, strict=True))
        folded = None if is_range else self._contract_parts(constants, dtype, options)
        inputs, plan = self._parts[-1] if folded else self._whole
        held, exponent = folded or ({}, 0)
        held |= {i: self._backend.hold(constants[i]) for i in inputs if i in constants}
        return Remainder(inputs, recipe_of(plan, options), held, exponent)

    def _contract_parts(
        self, constants: Mapping[int, Operand], dtype: DType, options: Options
    ) -> tuple[dict[int, Operand], int] | None:
        """Nothing if a product's elements are too far apart to be kept under one exponent."""
        held, exponent = {}, 0
        for position, (inputs, plan) in enumerate(self._parts[:-1], len(self._whole.inputs)):
            operands = [constants[i] for i in inputs]
            call = Contraction(recipe_of(plan, options), operands, working_type(dtype))
            product, own = self._backend.contract(call)
            if options.separate_exponent and self._may_have_vanished(product, plan, operands):
                return None
            held[position] = self._backend.hold(product)
            exponent += own
        return held, exponent

    def _may_have_vanished(self, mantissa: Operand, plan: bytes, operands: list[Operand]) -> bool:
        """Whether an element is below the normal numbers, though not all its terms are 0."""
        is_tiny = np.abs(np.asarray(mantissa)) < np.finfo(mantissa.dtype).tiny
        if not is_tiny.any():
            return False
        patterns = [np.asarray(np.asarray(operand) != 0) for operand in operands]
        call = Contraction(recipe_of(plan, PLAIN), patterns, np.dtype(bool))
        return bool((is_tiny & self._backend.contract(call)[0]).any())
