"""Shapes that have names in place of some sizes, which each call of a plan fills in."""

from collections.abc import Iterable, Sequence

from einloom._labels import Subscripts, resolve

Size = int | str
Shape = tuple[Size, ...]

# What the search for a path takes a name for. The compiler of models assumes the same.
_LIKELY_SIZE = 50


def has_names(shapes: Iterable[Shape]) -> bool:
    return any(isinstance(size, str) for shape in shapes for size in shape)


def likely(shape: Shape) -> tuple[int, ...]:
    return tuple(_LIKELY_SIZE if isinstance(size, str) else size for size in shape)


def result_shape(subscripts: Subscripts, shapes: Sequence[Shape]) -> Shape:
    """Also checks that the axes of a label agree, whatever the names come to."""
    # With one size for all that don't broadcast, the engine only matches axes to labels.
    terms, result = resolve(
        subscripts, tuple(tuple(1 if size == 1 else 2 for size in shape) for shape in shapes)
    )
    seen: dict[int, tuple[Size, str]] = {}
    for position, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        for axis, (label, size) in enumerate(zip(term, shape, strict=True)):
            place = f"axis {axis} of operand {position}"
            first, first_place = seen.setdefault(label, (size, place))
            if size != first:
                raise ValueError(
                    f"{place} has size {size!r}, but {first_place} has the same label "
                    f"and size {first!r}; give both one name or one number"
                )
    return tuple(seen[label][0] for label in result)


def check_shapes(planned: Sequence[Shape], given: Iterable[tuple[int, tuple[int, ...]]]) -> None:
    """`given` has the positions and shapes of some operands."""
    bound: dict[str, tuple[int, int]] = {}
    for position, shape in given:
        wanted = planned[position]
        if shape == wanted:
            continue
        if len(shape) != len(wanted) or any(
            size != it and not isinstance(it, str) for size, it in zip(shape, wanted, strict=True)
        ):
            raise ValueError(f"operand {position} has shape {shape}, but the plan is for {wanted}")
        for size, name in zip(shape, wanted, strict=True):
            if isinstance(name, str):
                first, where = bound.setdefault(name, (size, position))
                if size != first:
                    raise ValueError(
                        f"the size {name!r} is {first} in operand {where}, "
                        f"but {size} in operand {position}"
                    )
