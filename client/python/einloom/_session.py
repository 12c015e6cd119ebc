"""The functions that the package and a connection both have."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import index
from sys import modules
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from einloom._abstract import AbstractTensor, describe
from einloom._analysis import (
    Analysis,
    Limits,
    analyse,
    encode_limits,
    encode_patterns,
    encode_sizes,
)
from einloom._arrays import name_of, overrides_numpy
from einloom._backend import (
    PLAIN,
    PLUS_TIMES,
    Backend,
    Contraction,
    Operand,
    RemoteTensor,
    any_remote,
    as_operand,
    options_for,
)
from einloom._compiling import CompiledCode, Settings, compile_ahead
from einloom._contraction import (
    Casting,
    as_target,
    cast,
    check_casting,
    common_type,
    contract,
    is_foreign,
)
from einloom._domains import Domain, register
from einloom._dynamo import DYNAMO, is_traced, untraced
from einloom._gradients import value_and_grad
from einloom._in_numpy import (
    contract_in_numpy,
    hand_over,
    numpy_einsum,
    numpy_einsum_path,
    numpy_tensordot,
    numpy_transpose,
    scale_into,
    view_of,
)
from einloom._labels import Names, Subscripts, read_arguments
from einloom._messages import encode_dtype
from einloom._models import Model, ModelLike, WrittenModel, optimize, source_of
from einloom._named_sizes import has_names, result_shape
from einloom._native import try_einsum, try_in_semiring, try_tensordot
from einloom._orders import SEARCHES, Sliced, read_order, read_sliced
from einloom._plan import Constants, Plan, read_operands
from einloom._recipes import Path, plan_request, recipe_for


def _axes(axes: Any, rank: int) -> list[int]:
    listed = [index(axes)] if hasattr(axes, "__index__") and not np.ndim(axes) else [*axes]
    if not all(-rank <= axis < rank for axis in listed):
        raise ValueError(f"the axes {axes} don't suit a tensor that has {rank}")
    found = [index(axis) % rank for axis in listed]
    if len(set(found)) < len(found):
        raise ValueError(f"the axes {axes} name one twice")
    return found


def _term(labels: Sequence[int]) -> str:
    """Text takes the quickest way into the engine, and any character past ASCII is a label."""
    return "".join(chr(0x100 + label) for label in labels)


def _pair_of_axes(axes: Any, left: int, right: int) -> tuple[list[int], list[int]]:
    if hasattr(axes, "__index__") and not np.ndim(axes):
        if index(axes) > min(left, right):
            raise ValueError(f"can't sum over {axes} axes: a has {left}, and b has {right}")
        axes = range(-index(axes), 0), range(index(axes))
    if not hasattr(axes, "__len__") or len(axes) != 2:
        raise ValueError(f"axes is {axes!r}; give a count, or the axes of a and those of b")
    return _axes(axes[0], left), _axes(axes[1], right)


class Session:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def einsum(
        self,
        *operands: Any,
        out: Any = None,
        dtype: DTypeLike | None = None,
        order: str | None = "K",
        casting: Casting = "safe",
        optimize: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        memory_limit: int | str | None = None,
        separate_exponent: bool = False,
        semiring: str = PLUS_TIMES,
    ) -> Any:
        """numpy.einsum, which returns alpha * einsum(...) + beta * out.

        `optimize` may be a path, an exported plan or a tree of cotengra. Otherwise einloom searches
        for a path, and remembers it. With `separate_exponent` the result is (mantissa, exponent),
        which stands for mantissa * 2**exponent. For one operand and no sum it is a view, unless
        `order` is "C" or "F". `semiring` may also be "max-plus", "min-plus" or "log".
        """
        if DYNAMO in modules and is_traced():
            return untraced(self.einsum, operands, locals())
        # Making the Options would add a good part to the smallest call, so this tests each itself.
        is_plain = dtype is memory_limit is None and type(optimize) in SEARCHES and order == "K"
        if is_plain and alpha == 1 and beta == 0 and casting == "safe" and not separate_exponent:
            if semiring == PLUS_TIMES:
                result = self._backend.attempt(try_einsum, operands, out)
            else:
                name = options_for(semiring).semiring
                result = self._backend.attempt(try_in_semiring, operands, out, name)
            if result is not None:
                return result

        layout = "K" if order is None else str(order).upper()
        if layout not in ("C", "F", "A", "K"):
            raise ValueError(f"order is {order!r}; choose from C, F, A and K")
        check_casting(casting)
        subscripts, given, names = read_arguments(operands)
        options = options_for(semiring, separate_exponent)
        is_unscaled = alpha == 1 and beta == 0 and options == PLAIN
        if any(map(overrides_numpy, [*given, out])):
            if not is_unscaled or memory_limit is not None:
                raise TypeError(
                    "an array with __array_function__ gets NumPy's call, so pass numpy.asarray() "
                    "of it to use alpha, beta, memory_limit, separate_exponent or semiring"
                )
            keywords = {"out": out, "dtype": dtype, "order": order, "casting": casting}
            return hand_over(numpy_einsum, operands, optimize, keywords)
        arrays, target = [*map(as_operand, given)], as_target(out)
        shapes = (array.shape for array in arrays)
        path, sliced = read_order(optimize, subscripts, names, shapes, semiring)
        keep = any_remote(arrays)
        with names:
            if len(arrays) == 1 and out is None and is_unscaled and layout in ("K", "A"):
                view = view_of(subscripts, arrays[0], dtype) if path in (None, ((0,),)) else None
                if view is not None:
                    return view if view.ndim else view[()]
            common = common_type([array.dtype for array in arrays], target, dtype)
            converted = cast(arrays, common, casting)
            if is_foreign(common, [*arrays, target]):
                if separate_exponent:
                    raise TypeError(f"einloom has no type {common}, so it can't keep its exponent")
                if semiring != PLUS_TIMES:
                    raise TypeError(
                        f"einloom has no type {common}, so no semiring {semiring} in it"
                    )
                # False keeps NumPy's one loop, in which objects that don't commute stay in order.
                steps = None if optimize is False else self._steps(subscripts, arrays, path)
                product = contract_in_numpy(subscripts, converted, steps, common)
                result, exponent = scale_into(product, target, alpha, beta, casting), 0
                if out is None and not product.ndim:
                    return result
            else:
                recipe = recipe_for(subscripts, path, sliced, memory_limit, options)
                call = Contraction(recipe, converted, common, target, alpha, beta, keep)
                result, exponent = contract(self._backend, call, casting)
        if layout == "A" and all(
            isinstance(it, np.ndarray) and it.flags.f_contiguous for it in arrays
        ):
            layout = "F"
        if out is not None:
            result = out
        elif layout == "F" and not keep and result.ndim:
            result = np.asfortranarray(result)
        return (result, exponent) if separate_exponent else result

    def value_and_grad(
        self,
        *operands: Any,
        wrt: Iterable[int] | None = None,
        cotangent: Any = None,
        semiring: str = PLUS_TIMES,
        dtype: DTypeLike | None = None,
        casting: Casting = "safe",
        optimize: Any = None,
        memory_limit: int | str | None = None,
    ) -> tuple[Any, tuple[Any, ...]]:
        """einsum's value, and a gradient for each position in `wrt`, or else for each operand.

        They are the gradients of sum(cotangent * value), where the default cotangent is all ones.
        For complex numbers each is the conjugate of the derivative, as in PyTorch.
        """
        if DYNAMO in modules and is_traced():
            found: tuple[Any, tuple[Any, ...]] = untraced(self.value_and_grad, operands, locals())
            return found
        return value_and_grad(
            self._backend,
            operands,
            wrt,
            cotangent,
            semiring,
            optimize,
            memory_limit,
            dtype,
            casting,
        )

    def _steps(
        self, subscripts: Subscripts, operands: Sequence[Operand], path: Path | None
    ) -> Path | None:
        """The pairs in which NumPy is to multiply. One product has no order to choose."""
        if path is None and len(operands) <= 2:
            return None
        request = plan_request(subscripts, path, minimize="flops", memory_limit="none")
        shapes = [operand.shape for operand in operands]
        return tuple(Plan(self._backend, request, shapes, {}, None, Names()).path)

    def einsum_path(self, *operands: Any, optimize: Any = None) -> tuple[list[Any], str]:
        """numpy.einsum_path: the path that einsum takes if memory allows, and a drawing of it."""
        subscripts, given, names = read_arguments(operands)
        if any(map(overrides_numpy, given)):
            found: tuple[list[Any], str] = hand_over(numpy_einsum_path, operands, optimize, {})
            return found
        arrays = [*map(as_operand, given)]
        shapes = [array.shape for array in arrays]
        common = common_type([array.dtype for array in arrays], None, None)
        path = read_order(optimize, subscripts, names, shapes).path
        request = plan_request(subscripts, path, memory_limit="none")
        with names:
            plan = Plan(self._backend, request, shapes, {}, name_of(common), names)
        return ["einsum_path", *plan.path], str(plan)

    def tensordot(self, a: Any, b: Any, axes: Any = 2) -> Any:
        """numpy.tensordot."""
        if DYNAMO in modules and is_traced():
            return untraced(self.tensordot, (a, b, axes), {})
        if (result := self._backend.attempt(try_tensordot, a, b, axes)) is not None:
            return result
        if overrides_numpy(a) or overrides_numpy(b):
            return numpy_tensordot(a, b, axes=axes)  # Pint takes options only by name.
        left, right = as_operand(a), as_operand(b)
        of_left, of_right = _pair_of_axes(axes, left.ndim, right.ndim)
        sizes = [left.shape[axis] for axis in of_left], [right.shape[axis] for axis in of_right]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the summed axes have sizes {sizes[0]} in a, but {sizes[1]} in b")
        if is_foreign(common_type([left.dtype, right.dtype], None, None), [left, right]):
            return numpy_tensordot(left, right, (of_left, of_right))
        shared = dict(zip(of_right, of_left, strict=True))
        first = range(left.ndim)
        second = [shared.get(axis, left.ndim + axis) for axis in range(right.ndim)]
        kept = [label for label in [*first, *second] if label not in of_left]
        result = self.einsum(f"{_term(first)},{_term(second)}->{_term(kept)}", left, right)
        return as_operand(result)

    def transpose(self, a: Any, axes: Sequence[int] | None = None) -> Any:
        """numpy.transpose: a view, unless the tensor is in a daemon."""
        if overrides_numpy(a):
            return numpy_transpose(a, axes=axes)
        tensor = a if isinstance(a, np.ndarray) else as_operand(a)  # A mask must go with it.
        if not isinstance(tensor, RemoteTensor):
            return tensor.transpose(axes)
        order = range(tensor.ndim)[::-1] if axes is None else _axes(axes, tensor.ndim)
        if len(order) != tensor.ndim:
            raise ValueError(f"the axes {axes} don't suit a tensor that has {tensor.ndim}")
        return self.einsum(tensor, range(tensor.ndim), order)

    def plan(
        self,
        *shapes: Any,
        constants: Constants = (),
        dtype: DTypeLike | None = None,
        optimize: Any = True,
        sliced: Sliced | None = None,
        minimize: str = "time",
        search_seconds: float = 0,
        search_trials: int = 0,
        seed: int = 0,
        memory_limit: int | str | None = None,
        semiring: str = PLUS_TIMES,
    ) -> Plan:
        """Takes what einsum does, with shapes in place of operands.

        A size may be a name, which stands for any one size in each call.
        `constants` lists the positions at which arrays stand, or maps positions to arrays. The plan
        copies them, and contracts once what depends on them alone. `sliced` goes with a path in
        `optimize`: it lists labels, or maps each to how many of its values a slice has.
        """
        subscripts, given, names = read_arguments(shapes)
        sizes, arrays = read_operands(given, constants)
        options = options_for(semiring)
        order = read_order(optimize, subscripts, names, sizes, semiring)
        request = plan_request(
            subscripts,
            order.path,
            order.sliced if sliced is None else read_sliced(sliced, names),
            minimize=minimize,
            search_seconds=search_seconds,
            search_trials=search_trials,
            seed=seed,
            memory_limit=memory_limit,
        )
        with names:
            if not has_names(sizes):
                return Plan(self._backend, request, sizes, arrays, dtype, names, options)
            if memory_limit is not None or request.options.sliced:
                option = "sliced" if memory_limit is None else "memory_limit"
                raise ValueError(f"{option} needs a number for every size, but some are names")
            result = result_shape(subscripts, sizes)
            return Plan(self._backend, request, sizes, arrays, dtype, names, options, result)

    def path_optimizer(
        self, *, minimize: str = "flops", search_seconds: float = 0
    ) -> Callable[..., list[tuple[int, ...]]]:
        """einloom's search, as an `optimize=` for opt_einsum and cotengra."""
        from einloom._optimizer import Optimizer

        return Optimizer(self._backend, minimize=minimize, search_seconds=search_seconds)

    def load_model(self, model: ModelLike) -> Model:
        """Takes an ONNX model: its path, its bytes or its ModelProto."""
        return Model(self._backend, model)

    def optimize_model(
        self, model: ModelLike, *, stage: str = "matmul", dims: Mapping[str, int] | None = None
    ) -> WrittenModel:
        """Rewrites a model's Einsum nodes. `dims` has likely sizes for its named dimensions."""
        return optimize(self._backend, model, stage, dims)

    def analyse_model(
        self,
        model: ModelLike,
        inputs: Limits,
        *,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        weights: Limits | None = None,
        as_dtype: DTypeLike | None = None,
        convert: bool = False,
        tolerance: float | None = None,
        keep_nodes: str | Sequence[str] = (),
        convert_nodes: str | Sequence[str] = (),
        samples: Mapping[str, Any] | None = None,
        search_seconds: float | None = None,
    ) -> Analysis:
        """Finds whether a model can give NaN or Inf, if each input is within its (lo, hi)."""
        return analyse(
            self._backend,
            model,
            samples or {},
            inputs=encode_limits(inputs),
            weights=encode_limits(weights),
            **encode_sizes(dims or {}),
            shapes={name: {"sizes": sizes} for name, sizes in (shapes or {}).items()},
            as_dtype=None if as_dtype is None else encode_dtype(as_dtype),
            convert=convert,
            tolerance=tolerance,
            keep_nodes=encode_patterns(keep_nodes),
            convert_nodes=encode_patterns(convert_nodes),
            search_seconds=search_seconds,
        )

    def compile_model(self, model: ModelLike, **settings: Unpack[Settings]) -> CompiledCode:
        """Compiles a model into code that runs without einloom."""
        return compile_ahead(self._backend, settings, lambda _: {}, source_of(model))

    def register_domain(self, path: str | os.PathLike[str]) -> Domain:
        """Registers a description, in Python or JSON. Doing so again changes nothing."""
        return register(self._backend, path)

    def domain(self, name: str, version: int | None = None) -> Domain:
        """A registered domain, by default at its latest version."""
        return Domain(self._backend, name, version or 0)

    def abstract(
        self,
        lo: ArrayLike,
        hi: ArrayLike,
        shape: Sequence[int] | None = None,
        *,
        splits: Sequence[Sequence[int]] | None = None,
        dtype: DTypeLike = "float32",
    ) -> AbstractTensor:
        """All tensors whose elements are from `lo` to `hi`. With `splits`, those go by block."""
        return describe(self._backend, lo, hi, shape, splits, dtype)
