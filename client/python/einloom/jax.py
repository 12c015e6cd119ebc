"""einsum for JAX, as three primitives: the value, its tangent, and the transpose of that.

An einsum is linear in each operand, so the first alone could express every derivative. With the
others, the gradients of all operands come from one reverse pass of the engine.
docs/how-to/frameworks.md is the manual.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from einloom import _native
from einloom._arrays import name_of
from einloom._equations import Equation, Shape, follow_path, gradient_by_einsum, read_equation
from einloom._labels import read_arguments
from einloom._local import IN_PROCESS

__all__ = ["einsum"]

Positions = tuple[int, ...]

# All arrays of a call have one type. Each takes the operands first.
_value_p = Primitive("einloom_einsum")
_tangent_p = Primitive("einloom_tangent")  # Then a tangent for each of `wrt`.
_gradients_p = Primitive("einloom_gradients")  # Then the cotangent.
_gradients_p.multiple_results = True


def _value(text: str, *operands: Any) -> Any:
    return _value_p.bind(*operands, equation=read_equation(text, [it.shape for it in operands]))


def _spread(array: Any, shape: Shape, pairs: list[tuple[int, int]]) -> Any:
    along = partial(jax.lax.broadcasted_iota, np.int32, shape)
    for first, second in pairs:
        array = jnp.where(along(first) == along(second), array, jnp.zeros((), array.dtype))
    return jnp.broadcast_to(array, shape)


def _tangent_by_einsums(*arrays: Any, equation: Equation, wrt: Positions) -> Any:
    operands, tangents = arrays[: -len(wrt)], arrays[-len(wrt) :]
    terms = (
        _value_p.bind(*operands[:i], tangent, *operands[i + 1 :], equation=equation)
        for i, tangent in zip(wrt, tangents, strict=True)
    )
    return reduce(jnp.add, terms)


def _gradient(equation: Equation, i: int, shape: Shape, arrays: Sequence[Any]) -> Any:
    return gradient_by_einsum(_value, _spread, equation, i, shape, [*arrays[:i], *arrays[i + 1 :]])


def _gradients_by_einsums(*arrays: Any, equation: Equation, wrt: Positions) -> list[Any]:
    return [_gradient(equation, i, arrays[i].shape, arrays) for i in wrt]


def _value_on_path(*operands: Any, equation: Equation) -> Any:
    return follow_path(jnp.einsum, equation, operands).astype(operands[0].dtype)


def _of_some(function: Callable[..., Any], arrays: Sequence[Any], free: Sequence[int]) -> Any:
    """The function of the arrays at these positions, with the others fixed."""

    def restricted(*given: Any) -> Any:
        replaced = dict(zip(free, given, strict=True))
        return function(*(replaced.get(i, array) for i, array in enumerate(arrays)))

    return restricted


def _gradients_on_path(*arrays: Any, equation: Equation, wrt: Positions) -> list[Any]:
    value = _of_some(partial(_value_on_path, equation=equation), arrays[:-1], wrt)
    return [*jax.vjp(value, *(arrays[i] for i in wrt))[1](arrays[-1])]


@cache
def _target() -> str:
    """Registers the handler at the first lowering, since an import must not start the engine."""
    jax.ffi.register_ffi_target("einloom", _native.xla_handler(IN_PROCESS.engine()), platform="cpu")
    return "einloom"


def _call(shapes: list[Shape], arrays: Sequence[Any], equation: Equation, wrt: Positions) -> Any:
    results = [jax.ShapeDtypeStruct(shape, arrays[0].dtype) for shape in shapes]
    call = jax.ffi.ffi_call(_target(), results)
    return call(*arrays, equation=equation.text, wrt=np.array(wrt, np.int32))


def _value_on_cpu(*operands: Any, equation: Equation) -> Any:
    return _call([equation.result_shape([it.shape for it in operands])], operands, equation, ())[0]


def _gradients_on_cpu(*arrays: Any, equation: Equation, wrt: Positions) -> list[Any]:
    # The engine conjugates the derivative, as PyTorch does. JAX doesn't.
    inputs = [*arrays[:-1], jnp.conj(arrays[-1])]
    return [*map(jnp.conj, _call([arrays[i].shape for i in wrt], inputs, equation, wrt))]


def _like(array: Any, shape: Shape) -> Any:
    """It is whole on each device. Inside shard_map it varies over the same axes as `array`."""
    whole = array.sharding.update(spec=jax.sharding.PartitionSpec())
    return array.update(shape=shape, weak_type=False, sharding=whole)


def _abstract_value(*arrays: Any, equation: Equation, wrt: Positions = ()) -> Any:
    shape = equation.result_shape([it.shape for it in arrays[: len(equation.inputs)]])
    return _like(arrays[0], shape)


def _abstract_gradients(*arrays: Any, equation: Equation, wrt: Positions) -> list[Any]:
    return [_like(arrays[i], arrays[i].shape) for i in wrt]


def _moving(tangents: Sequence[Any]) -> Positions:
    return tuple(i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero)


def _jvp_of_value(operands: Sequence[Any], tangents: Sequence[Any], *, equation: Equation) -> Any:
    wrt = _moving(tangents)
    # One term needs no reverse pass, and then its own operand need not be kept for one.
    tangent = _tangent_p.bind if len(wrt) > 1 else _tangent_by_einsums
    return (
        _value_p.bind(*operands, equation=equation),
        tangent(*operands, *(tangents[i] for i in wrt), equation=equation, wrt=wrt),
    )


def _jvp_through(
    function: Callable[..., Any], arrays: Sequence[Any], tangents: Sequence[Any], **parameters: Any
) -> Any:
    free = _moving(tangents)
    restricted = _of_some(partial(function, **parameters), arrays, free)
    return jax.jvp(restricted, [arrays[i] for i in free], [tangents[i] for i in free])


def _transpose_through(
    function: Callable[..., Any], cotangent: Any, *arrays: Any, **parameters: Any
) -> list[Any]:
    free = [i for i, array in enumerate(arrays) if ad.is_undefined_primal(array)]
    restricted = _of_some(partial(function, **parameters), arrays, free)
    transposed = jax.linear_transpose(restricted, *(arrays[i].aval for i in free))
    is_zero = lambda it: type(it) is ad.Zero  # noqa: E731
    found = transposed(jax.tree.map(ad.instantiate_zeros, cotangent, is_leaf=is_zero))
    return [dict(zip(free, found, strict=True)).get(i) for i in range(len(arrays))]


def _transpose_value(cotangent: Any, *operands: Any, equation: Equation) -> list[Any]:
    if type(cotangent) is ad.Zero:
        return [None] * len(operands)
    return [
        _gradient(equation, i, operand.aval.shape, [*operands, cotangent])
        if ad.is_undefined_primal(operand)
        else None
        for i, operand in enumerate(operands)
    ]


def _transpose_tangent(
    cotangent: Any, *arrays: Any, equation: Equation, wrt: Positions
) -> list[Any]:
    operands, tangents = arrays[: -len(wrt)], arrays[-len(wrt) :]
    if type(cotangent) is ad.Zero:
        return [None] * len(arrays)
    if any(map(ad.is_undefined_primal, operands)) or not all(map(ad.is_undefined_primal, tangents)):
        return _transpose_through(
            _tangent_by_einsums, cotangent, *arrays, equation=equation, wrt=wrt
        )
    gradients = _gradients_p.bind(*operands, cotangent, equation=equation, wrt=wrt)
    return [*(None for _ in operands), *gradients]


def _in_front(arrays: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
    pairs = zip(arrays, axes, strict=True)
    return [array if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in pairs]


def _map_value(operands: Sequence[Any], axes: Sequence[int | None], *, equation: Equation) -> Any:
    batched = equation.batched([axis is not None for axis in axes])
    return _value_p.bind(*_in_front(operands, axes), equation=batched), 0


def _map_tangent(arrays: Sequence[Any], axes: Sequence[int | None], **parameters: Any) -> Any:
    return jax.vmap(partial(_tangent_by_einsums, **parameters), tuple(axes))(*arrays), 0


def _map_gradients(
    arrays: Sequence[Any], axes: Sequence[int | None], *, equation: Equation, wrt: Positions
) -> Any:
    moved, is_mapped = _in_front(arrays, axes), [axis is not None for axis in axes]
    size = moved[is_mapped.index(True)].shape[0]
    # Each member of the batch has its own gradient, also of an operand that they share.
    for i in (*wrt, -1):
        if not is_mapped[i]:
            moved[i], is_mapped[i] = jnp.broadcast_to(moved[i], (size, *moved[i].shape)), True
    batched = equation.batched(is_mapped[:-1])
    return _gradients_p.bind(*moved, equation=batched, wrt=wrt), [0] * len(wrt)


def _define(
    primitive: Primitive, abstract: Callable[..., Any], on_cpu: Any, elsewhere: Any
) -> None:
    def compiled(*arrays: Any, **parameters: Any) -> Any:
        with jax.disable_jit(False):  # Only XLA can make the call.
            return jitted(*arrays, **parameters)

    jitted = jax.jit(primitive.bind, static_argnames=("equation", "wrt"))
    primitive.def_impl(compiled)
    primitive.def_abstract_eval(abstract)
    mlir.register_lowering(primitive, mlir.lower_fun(elsewhere, primitive.multiple_results))
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu, primitive.multiple_results), "cpu")


_define(_value_p, _abstract_value, _value_on_cpu, _value_on_path)
_define(_tangent_p, _abstract_value, _tangent_by_einsums, _tangent_by_einsums)
_define(_gradients_p, _abstract_gradients, _gradients_on_cpu, _gradients_on_path)
ad.primitive_jvps[_value_p] = _jvp_of_value
ad.primitive_jvps[_tangent_p] = partial(_jvp_through, _tangent_by_einsums)
ad.primitive_jvps[_gradients_p] = partial(_jvp_through, _gradients_by_einsums)
ad.primitive_transposes[_value_p] = _transpose_value
ad.primitive_transposes[_tangent_p] = _transpose_tangent
ad.primitive_transposes[_gradients_p] = partial(_transpose_through, _gradients_by_einsums)
batching.primitive_batchers[_value_p] = _map_value
batching.primitive_batchers[_tangent_p] = _map_tangent
batching.primitive_batchers[_gradients_p] = _map_gradients


def _gathered(array: Any) -> Any:
    """A sharding that is part of the type must change by a step that JAX can transpose."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec.partitions):
        return array
    return jax.reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))


def _varying_alike(arrays: Sequence[Any]) -> list[Any]:
    """Inside shard_map, this makes JAX sum the devices' gradients of an operand that they share."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*axes)
    return [
        array if own == every else jax.lax.pcast(array, tuple(every - own), to="varying")
        for array, own in zip(arrays, axes, strict=True)
    ]


def einsum(*arguments: Any) -> jax.Array:
    """Contracts arrays as `jax.numpy.einsum` does, under `jit`, `grad`, `jvp` and `vmap`.

    Args:
        *arguments: An expression and then the arrays. Or each array followed by a list of its
            labels, and optionally a last list for the result.

    Returns:
        A new array, whose type is `jax.numpy.result_type` of the operands.

    Raises:
        ValueError: The expression is malformed, or the shapes don't match it.
        TypeError: einloom doesn't have the result's element type.
    """
    subscripts, operands, names = read_arguments(arguments)
    dtype = jnp.result_type(*operands)
    if name_of(dtype) is None:
        raise TypeError(f"einloom has no type {dtype}")
    arrays = [_gathered(jnp.asarray(operand, dtype)) for operand in operands]
    with names:
        equation = read_equation(subscripts, [array.shape for array in arrays])
    return _value_p.bind(*_varying_alike(arrays), equation=equation)
