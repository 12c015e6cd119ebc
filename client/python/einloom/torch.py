"""einsum for PyTorch, as the operators einloom::einsum and einloom::gradients.

docs/how-to/frameworks.md is the manual.
"""

import ctypes
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from einloom import _native
from einloom._equations import Equation, Shape, follow_path, gradient_by_einsum, read_equation
from einloom._labels import read_arguments
from einloom._local import IN_PROCESS

__all__ = ["einsum"]

_functorch = torch._C._functorch

_TYPE_NAMES = {
    getattr(torch, name): name
    for name in [
        "bool",
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    ]
}


def _find_openmp() -> int:
    """The address of the function that starts PyTorch's own threads, or 0 if it has no OpenMP."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(function or 0, ctypes.c_void_p).value or 0


_OPENMP = _find_openmp()


def _read(text: str, operands: Sequence[Tensor]) -> Equation:
    return read_equation(text, [operand.shape for operand in operands])


def _run(text: str, tensors: Sequence[Tensor], wrt: Sequence[int]) -> list[Tensor]:
    """The dispatcher has made them dense CPU tensors, with no conjugate or negative bit."""
    dtype = tensors[0].dtype
    if dtype not in _TYPE_NAMES:
        raise TypeError(f"einloom has no type {dtype}")
    if any(tensor.dtype != dtype for tensor in tensors):
        raise TypeError("the operator takes tensors of one type; einloom.torch.einsum promotes")
    places = tuple([(tensor.data_ptr(), tensor.shape, tensor.stride()) for tensor in tensors])
    threads = torch.get_num_threads()
    arrays = IN_PROCESS.attempt(
        _native.contract_at, threads, text, _TYPE_NAMES[dtype], places, tuple(wrt), _OPENMP
    )
    assert arrays is not None
    if dtype == torch.bfloat16:
        return [torch.from_numpy(array.view("int16")).view(dtype) for array in arrays]
    return [*map(torch.from_numpy, arrays)]


def _einsum_on_cpu(text: str, operands: list[Tensor]) -> Tensor:
    return _run(text, operands, ())[0]


def _gradients_on_cpu(
    text: str, operands: list[Tensor], cotangent: Tensor, wrt: list[int]
) -> list[Tensor]:
    return _run(text, [*operands, cotangent], wrt) if wrt else []


def _fake_einsum(text: str, operands: list[Tensor]) -> Tensor:
    shapes = [operand.shape for operand in operands]
    return operands[0].new_empty(read_equation(text, shapes).result_shape(shapes))


def _fake_gradients(
    text: str, operands: list[Tensor], cotangent: Tensor, wrt: list[int]
) -> list[Tensor]:
    return [cotangent.new_empty(operands[position].shape) for position in wrt]


def _map_einsum(_: Any, axes: Any, text: str, operands: list[Tensor]) -> tuple[Tensor, int]:
    pairs = [*zip(operands, axes[1], strict=True)]
    moved = [it if axis is None else it.movedim(axis, 0) for it, axis in pairs]
    is_mapped = [axis is not None for axis in axes[1]]
    shapes = [it.shape[mapped:] for it, mapped in zip(moved, is_mapped, strict=True)]
    return _contract(read_equation(text, shapes).batched(is_mapped).text, *moved), 0


def _spread(tensor: Tensor, shape: Shape, pairs: list[tuple[int, int]]) -> Tensor:
    def along(axis: int) -> Tensor:
        return torch.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))

    for first, second in pairs:
        tensor = torch.where(along(first) == along(second), tensor, 0)
    return tensor.expand(shape)


def _is_transformed() -> bool:
    """Whether this is inside torch.func's vmap, grad or jvp. PyTorch has no public way to ask."""
    return bool(torch._C._are_functorch_transforms_active())


def _gradients_on_path(
    text: str, operands: Sequence[Tensor], cotangent: Tensor, wrt: Sequence[int]
) -> list[Tensor]:
    """For the batches of is_grads_batched=True, which take no rule from a custom operator."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        aliases = [operand.view_as(operand) for operand in operands]  # One may be given twice.
        value = follow_path(torch.einsum, _read(text, operands), aliases)
    inputs = [aliases[position] for position in wrt]
    return [*torch.autograd.grad(value, inputs, cotangent, create_graph=create_graph)]


def _backward(
    text: str, operands: Sequence[Tensor], cotangent: Tensor, needed: Sequence[bool]
) -> list[Tensor | None]:
    wrt = [position for position, is_needed in enumerate(needed) if is_needed]
    has_tangents = torch.autograd.forward_ad._current_level >= 0
    if _functorch.is_legacy_batchedtensor(cotangent):
        found = _gradients_on_path(text, operands, cotangent, wrt)
    elif torch.is_grad_enabled() or has_tangents or _is_transformed():
        # The engine's reverse pass has no derivative of its own, but an einsum has.
        equation, conjugates = _read(text, operands), [operand.conj() for operand in operands]
        found = []
        for i in wrt:
            factors = [*conjugates[:i], *conjugates[i + 1 :], cotangent]
            shape = operands[i].shape
            found.append(gradient_by_einsum(_contract, _spread, equation, i, shape, factors))
    else:
        found = _gradients_op(text, operands, cotangent, wrt)
    gradients = dict(zip(wrt, found, strict=True))
    return [gradients.get(position) for position in range(len(operands))]


def _save_for_operator(ctx: Any, inputs: tuple[str, list[Tensor]], output: Tensor) -> None:
    ctx.text = inputs[0]
    ctx.save_for_backward(*inputs[1])


def _backward_of_operator(ctx: Any, cotangent: Tensor) -> tuple[None, list[Tensor | None]]:
    return None, _backward(ctx.text, ctx.saved_tensors, cotangent, ctx.needs_input_grad[1])


# torch.library.custom_op would do the same, with several times the cost for each call.
_library = torch.library.Library("einloom", "DEF")
_library.define("einsum(str equation, Tensor[] operands) -> Tensor")
_library.define(
    "gradients(str equation, Tensor[] operands, Tensor cotangent, int[] wrt) -> Tensor[]"
)
_library.impl("einsum", _einsum_on_cpu, "CPU")
_library.impl("gradients", _gradients_on_cpu, "CPU")
_einsum_op, _gradients_op = torch.ops.einloom.einsum.default, torch.ops.einloom.gradients.default
torch.library.register_fake(_einsum_op, _fake_einsum)
torch.library.register_fake(_gradients_op, _fake_gradients)
torch.library.register_vmap(_einsum_op, _map_einsum)
torch.library.register_autograd(_einsum_op, _backward_of_operator, setup_context=_save_for_operator)


def _save(ctx: Any, text: str, operands: Sequence[Tensor]) -> None:
    ctx.text = text
    ctx.save_for_backward(*operands)
    ctx.save_for_forward(*operands)
    ctx.set_materialize_grads(False)  # A tangent of zeros would cost an einsum.


class _Derivatives(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """What is registered for an operator serves neither forward mode nor torch.func.grad."""

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return (None,) * len(ctx.needs_input_grad)
        return None, *_backward(ctx.text, ctx.saved_tensors, cotangent, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        operands = ctx.saved_tensors
        terms = (
            _contract(ctx.text, *operands[:i], tangent, *operands[i + 1 :])
            for i, tangent in enumerate(tangents)
            if tangent is not None
        )
        return reduce(torch.add, terms)


class _Einsum(_Derivatives):
    @staticmethod
    def forward(ctx: Any, text: str, *operands: Tensor) -> Tensor:
        _save(ctx, text, operands)
        with torch._C._AutoDispatchBelowAutograd():  # The operator's own would double the cost.
            return _einsum_op(text, operands)


class _TransformedEinsum(_Derivatives):
    """The form that torch.func needs. Each call of it inspects a signature, which is slow."""

    @staticmethod
    def forward(text: str, *operands: Tensor) -> Tensor:
        return _einsum_op(text, operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _save(ctx, inputs[0], inputs[1:])

    @staticmethod
    def vmap(info: Any, axes: Any, text: str, *operands: Tensor) -> tuple[Tensor, int]:
        return _map_einsum(info, (None, axes[1:]), text, [*operands])


def _transforms_need_own_kernels() -> bool:
    """Inside another jvp, PyTorch takes what a custom one computes for a constant, and the outer
    tangent is wrong. torch.func.functionalize refuses a custom function."""
    kinds = [level.key() for level in _functorch.get_interpreter_stack()]
    kind = _functorch.TransformType
    return kinds.count(kind.Jvp) > 1 or kind.Functionalize in kinds


def _contract(text: str, *operands: Tensor) -> Tensor:
    is_transformed = _is_transformed()
    if is_transformed and _transforms_need_own_kernels():
        return follow_path(torch.einsum, _read(text, operands), operands)
    return (_TransformedEinsum if is_transformed else _Einsum).apply(text, *operands)


def _summed(equation: Equation) -> list[str]:
    """Each summed label, once for each operand that has it."""
    return [label for term in equation.inputs for label in {*term} - {*equation.output}]


def _autocast(equation: Equation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """On the CPU, torch.einsum is narrowed only where it comes to a product of matrices."""
    summed = _summed(equation)
    if len(summed) == len({*summed}):
        return operands
    narrow = torch.get_autocast_dtype("cpu")
    return [
        it.to(narrow) if it.is_floating_point() and it.dtype != torch.float64 else it
        for it in operands
    ]


def _promote(operands: Sequence[Tensor]) -> Sequence[Tensor]:
    dtypes = {operand.dtype for operand in operands}
    if len(dtypes) == 1:
        return operands
    common = reduce(torch.promote_types, dtypes)
    return [operand.to(common) for operand in operands]


def _widen(equation: Equation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """torch.einsum sums a label of one operand by torch.sum, which counts integers in int64."""
    if any(it.is_floating_point() or it.is_complex() for it in operands):
        return operands
    counts = Counter(_summed(equation))
    has_own_sum = any(
        counts[label] == 1 and (len(operands) == 1 or size != 1)  # Else it may be a broadcast.
        for term, operand in zip(equation.inputs, operands, strict=True)
        for label, size in zip(term, operand.shape, strict=True)
    )
    return [it.long() for it in operands] if has_own_sum else operands


def _einsum(*arguments: Any) -> Tensor:
    subscripts, operands, names = read_arguments(arguments)
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = operands[0]
    for position, operand in enumerate(operands):
        if not isinstance(operand, Tensor):
            raise TypeError(f"operand {position} must be a tensor, not {type(operand).__name__}")
    with names:
        equation = read_equation(subscripts, [operand.shape for operand in operands])
    operands = _widen(equation, operands)
    is_view = len(operands) == 1 and {*equation.inputs[0]} == {*equation.output}
    if is_view or not all(operand.is_cpu for operand in operands):
        return follow_path(torch.einsum, equation, _promote(operands))
    if torch.is_autocast_enabled("cpu"):
        operands = _autocast(equation, operands)
    return _contract(equation.text, *_promote(operands))


# Dynamo can't read through the engine's parser. The stage after it runs this on fake tensors.
torch.compiler.allow_in_graph(_einsum)


def einsum(*arguments: Any) -> Tensor:
    """Contracts tensors as `torch.einsum` does, under autograd, `torch.func` and `torch.compile`.

    Args:
        *arguments: An expression, and then the tensors or one list of them. Or each tensor followed
            by a list of its labels, and optionally a last list for the result.

    Returns:
        A new tensor. One operand with no sum gives a view of that operand.

    Raises:
        ValueError: The expression is malformed, or the shapes don't match it.
        TypeError: An operand is not a tensor, or einloom doesn't have its element type.
    """
    return _einsum(*arguments)
