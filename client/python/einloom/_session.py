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
        """Contracts tensors, as `numpy.einsum` does.

        einloom searches for a cheap order of the products, and remembers it for later calls.

        Args:
            *operands: An expression such as `"ij,jk->ik"`, and then the arrays. Or each array
                followed by a list of its labels, and optionally a last list for the result. Labels
                in lists may be any hashable values.
            out: An array to write the result into. It may overlap an operand.
            dtype: The type to compute in. By default it is NumPy's promotion of the operands and
                `out`.
            order: The layout of a new result. `"C"` and `"K"` are row-major, and `"F"` is
                column-major. `"A"` is column-major if all the operands are. `"C"` and `"F"` never
                give a view.
            casting: NumPy's rule for converting the operands to `dtype`, and the result to the type
                of `out`: `"no"`, `"equiv"`, `"safe"`, `"same_kind"` or `"unsafe"`.
            optimize: The order to follow: a path as NumPy or opt_einsum writes it, the result of
                `Plan.export`, or a `ContractionTree` of cotengra. With `None`, a bool or a name
                such as `"greedy"`, einloom uses its own search.
            alpha: A factor for the contraction. The result is `alpha * einsum(...) + beta * out`.
            beta: A factor for what `out` held before. If it is 0, `out` is not read.
            memory_limit: The most memory for the operands, the intermediates and the result
                together, in bytes or as text such as `"2GiB"`. The contraction is sliced until it
                fits. The default is the memory budget.
            separate_exponent: Whether to return a power of two apart from the result, so that the
                value may be far outside its type's range. It needs floats or complex numbers, and
                `beta` must be 0.
            semiring: What a sum and a product mean: `"plus-times"`, the default, or `"max-plus"`,
                `"min-plus"` or `"log"`. The last three need real floats, and can't be combined with
                `alpha`, `beta` or `separate_exponent`.

        Returns:
            `out` if you gave it, and otherwise a new array, or a NumPy scalar if the result has no
                axes. One operand with no sum gives a view of that operand. With `separate_exponent`
                it is a pair `(mantissa, exponent)`, which stands for `mantissa * 2**exponent`.

        Raises:
            ValueError: The expression is malformed, the shapes or the path don't match it, or an
                option has a wrong value.
            TypeError: `casting` forbids a conversion, or an operand can't be read. A tensor that
                requires gradients needs `einloom.torch.einsum`.
            MemoryError: No slicing fits `memory_limit`. The message gives a limit that works.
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
        """Computes a contraction and its gradients in one call.

        The gradients are those of `sum(cotangent * value)`. For complex numbers each is the
        conjugate of the derivative, as in PyTorch.

        Args:
            *operands: An expression and arrays, or arrays and lists of labels, as for `einsum`.
            wrt: The positions of the operands whose gradients you want, counted from 0. The default
                is all of them.
            cotangent: A weight for each element of the result, in the result's shape. The default
                is all ones.
            semiring: What a sum and a product mean, as for `einsum`. With `"log"` the gradients are
                marginal probabilities. With `"max-plus"` or `"min-plus"` they mark a best
                assignment.
            dtype: The type to compute in. By default it is NumPy's promotion of the operands.
            casting: NumPy's rule for converting the operands to `dtype`.
            optimize: The order to follow, as for `einsum`.
            memory_limit: The most memory to use, as for `einsum`. It also counts the gradients and
                the intermediates that are kept for them.

        Returns:
            The value, and a tuple with a gradient for each position in `wrt`, in that order. A
                gradient is a new row-major array of its operand's shape. It has the operand's type
                if that is a float or complex type, and otherwise the value's.

        Raises:
            ValueError: `wrt` repeats a position or has one that doesn't exist, the cotangent has a
                wrong shape, or `einsum` would refuse the arguments.
            TypeError: `casting` forbids a conversion, or an operand holds objects or long doubles,
                or has its own `__array_function__`.
            MemoryError: No slicing fits `memory_limit`.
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
        """Finds the order that `einsum` follows if memory allows, as `numpy.einsum_path` does.

        Args:
            *operands: An expression and arrays, or arrays and lists of labels, as for `einsum`.
            optimize: A path of your own to describe, in any form that `einsum` takes. By default
                einloom searches for one.

        Returns:
            The path and a drawing of its tree. The path is a list that starts with `"einsum_path"`,
                which both `einsum` and `numpy.einsum` take as `optimize`.

        Raises:
            ValueError: The expression is malformed, or the shapes or the path don't match it.
        """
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
        """Sums the products of two tensors over some of their axes, as `numpy.tensordot` does.

        Args:
            a: The first tensor.
            b: The second tensor.
            axes: A number `n`, to pair the last `n` axes of `a` with the first `n` of `b`. Or two
                lists of equal length: the axes of `a`, and the axes of `b` that go with them.

        Returns:
            A new array with the remaining axes of `a`, and then those of `b`.

        Raises:
            ValueError: An axis doesn't exist or is named twice, or paired axes differ in size.
        """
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
        """Permutes the axes of a tensor, as `numpy.transpose` does.

        Args:
            a: The tensor.
            axes: For each axis of the result, the axis of `a` that it comes from. The default
                reverses the axes.

        Returns:
            A view of `a`. For a `RemoteTensor` it is a new tensor in the daemon.

        Raises:
            ValueError: `axes` is not a permutation of the axes of `a`.
        """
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
        """Prepares a contraction that you will run many times.

        Args:
            *shapes: What `einsum` takes, with a shape in place of each array. An array stands for
                its shape. A size may be a name such as `"batch"`, which lets it change from call to
                call.
            constants: The operands that are the same in every call. Either list their positions and
                give their arrays in `shapes`, or map each position to its array. The plan copies
                them, and computes once what depends on them alone.
            dtype: The type of the result. By default each call promotes its operands, and the
                search assumes the type of the constants, or float64 if there are none.
            optimize: The order to follow, as for `einsum`. Its sliced labels are kept, and more are
                added if `memory_limit` demands. With `search_seconds` or `search_trials`, the
                search starts from this order.
            sliced: The labels to slice, in place of those that `optimize` brings. It needs a path
                in `optimize`. Give a list to take one value of each label at a time, or map each
                label to the number of its values in a slice.
            minimize: What the search makes small: the estimated `"time"`, the multiply-adds
                (`"flops"`), or the peak memory (`"size"`).
            search_seconds: How long to search. With 0 the effort suits the cost of the contraction,
                and the plan is the same every time.
            search_trials: How many trials the search makes, in place of `search_seconds`. The same
                number and `seed` always give the same plan.
            seed: The seed of the search's random choices, from 0 to `2**64 - 1`.
            memory_limit: The most memory for one call, as for `einsum`. `"none"` asks for the best
                order whatever its peak.
            semiring: What a sum and a product mean in every call, as for `einsum`.

        Returns:
            The plan. Call it with the operands that are not constant.

        Raises:
            ValueError: The expression is malformed, the shapes, the path or the constants don't
                match it, named sizes are combined with `sliced` or `memory_limit`, or both
                `search_seconds` and `search_trials` are given.
            TypeError: An operand is neither a shape nor an array, or a constant has no array.
            MemoryError: No slicing fits `memory_limit`.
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
        """Makes einloom's search for a path available to opt_einsum and cotengra.

        Args:
            minimize: What the search makes small: `"flops"`, `"time"` or `"size"`, as for `plan`.
            search_seconds: How long each search takes. With 0 the effort suits the contraction.

        Returns:
            An object to pass to those libraries as `optimize`. It raises `ValueError` if they give
                it a memory limit, since a path alone can't slice.
        """
        from einloom._optimizer import Optimizer

        return Optimizer(self._backend, minimize=minimize, search_seconds=search_seconds)

    def load_model(self, model: ModelLike) -> Model:
        """Reads an ONNX model, and makes it ready to run.

        Args:
            model: The path of an ONNX file, its bytes, an `onnx.ModelProto` or a `WrittenModel`.
                Give a path if the model has external data.

        Returns:
            The loaded model.

        Raises:
            ValueError: The model is malformed, or uses something that einloom doesn't support.
            TypeError: `model` has none of these forms.
            FileNotFoundError: There is no such file.
        """
        return Model(self._backend, model)

    def optimize_model(
        self, model: ModelLike, *, stage: str = "matmul", dims: Mapping[str, int] | None = None
    ) -> WrittenModel:
        """Rewrites the Einsum nodes of an ONNX model into a cheap sequence of products.

        Args:
            model: The model, in any form that `load_model` takes.
            stage: How far to go. `"tree"` gives Einsum nodes of two operands, and `"layout"` also
                reorders their axes. `"matmul"` replaces them by MatMul, Transpose, Reshape and the
                like.
            dims: Likely sizes for the model's named dimensions. They only guide the choice of an
                order, and the dimensions keep their names.

        Returns:
            The new model, with a report on each Einsum node.

        Raises:
            ValueError: The model is malformed, or `stage` or `dims` is wrong.
        """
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
        """Finds whether an ONNX model can give NaN or Inf, and can convert it to 16 bits.

        Args:
            model: The model, in any form that `load_model` takes.
            inputs: The least and the greatest value `(lo, hi)` of each input, by name. A `*` in a
                name matches any text, and the last name that matches counts.
            dims: The size of each named dimension, or a range of sizes `(lo, hi)`.
            shapes: The shapes of inputs whose dimensions have neither sizes nor names.
            weights: Ranges `(lo, hi)` to assume for weights in place of their values, by name as in
                `inputs`.
            as_dtype: `"float16"` or `"bfloat16"`, to analyse the model as if it were converted to
                that type.
            convert: Whether to return the converted model, in which the nodes that need float32
                keep it. It needs `as_dtype`.
            tolerance: With `as_dtype`, the greatest error allowed in an output, relative to the
                output's greatest magnitude. The default is 0.01 for float16 and 0.05 for bfloat16.
            keep_nodes: With `as_dtype`, the nodes that must stay in float32. It is one pattern or a
                list of them, which match the names or the operators of nodes.
            convert_nodes: Patterns of the nodes that must be converted, unless `keep_nodes` matches
                them too.
            samples: Real data for each input, by name: one sample, or several along an extra first
                axis.
            search_seconds: The longest time to search for inputs that show a defect. The default is
                10, and 0 turns the search off.

        Returns:
            The verdict and the findings behind it.

        Raises:
            ValueError: The model is malformed, an input lacks a range or a size, or an option is
                wrong.
        """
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
        """Compiles an ONNX model into machine code that runs without einloom.

        Args:
            model: The model, in any form that `load_model` takes.
            **settings: The keywords below, all optional.

        Keyword Args:
            name (str): The prefix of the C names, and the name of the files. The default is
                `"compiled"`.
            cpu (str): LLVM's name of the target CPU, such as `"x86-64-v3"` or `"neoverse-n1"`. The
                default is the CPU of the machine that compiles.
            shared (bool): Whether to make a shared library in place of an object file.
            separate_weights (bool): Whether to put the weights in a file of their own.
            dims (Mapping[str, int]): Named sizes to fix. The others become arguments of the code.

        Returns:
            The code and its C header.

        Raises:
            ValueError: The model is malformed, a node can't be compiled ahead of time, or the CPU
                is unknown.
            TypeError: A keyword is not one of these.
        """
        return compile_ahead(self._backend, settings, lambda _: {}, source_of(model))

    def register_domain(self, path: str | os.PathLike[str]) -> Domain:
        """Registers a domain, which is a named set of operators, from its description.

        Registering the same description again changes nothing. A changed one becomes a new version.

        Args:
            path: A description in Python (`.py`) or in JSON (`.json`). A Python file is run, in a
                new process.

        Returns:
            The registered version of the domain.

        Raises:
            ValueError: The description has faults, which the message lists.
            FileNotFoundError: There is no such file.
        """
        return register(self._backend, path)

    def domain(self, name: str, version: int | None = None) -> Domain:
        """Looks up a registered domain.

        Args:
            name: The domain's name.
            version: The version to use. The default is the latest.

        Returns:
            That version of the domain.

        Raises:
            LookupError: No such domain or version is registered.
        """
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
        """Describes the set of all tensors whose elements lie between two bounds.

        The tensor is cut into a grid of blocks, and the elements of a block share one range.

        Args:
            lo: The least value: a number, or an array with one for each block.
            hi: The greatest value, in the same form.
            shape: The shape of the tensors. The default is that of `lo` and `hi`.
            splits: For each axis, the indices at which its blocks start, beginning with 0. It needs
                `shape`. By default there is a block for each element of `lo` and `hi`.
            dtype: The type of the elements. It can't be complex.

        Returns:
            The set, to which you can apply operators.

        Raises:
            ValueError: `splits` comes without `shape`, or `lo` and `hi` don't match the blocks.
        """
        return describe(self._backend, lo, hi, shape, splits, dtype)
