"""A path and its sliced labels, from a list of steps, an exported plan or a tree of cotengra."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from operator import index
from typing import Any, NamedTuple

from einloom._labels import ELLIPSIS, Names, Subscripts
from einloom._named_sizes import Shape
from einloom._recipes import Path, Slicing

Shapes = Sequence[Shape]
Sliced = Mapping[Any, int] | Iterable[Hashable | Mapping[str, Any]]

SEARCHES = (type(None), bool, str)  # The types of `optimize` that bring no path.


class Order(NamedTuple):
    path: Path | None = None  # None asks for a search.
    sliced: Slicing = ()


def _is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def _read_cut(label: Any, block: Any, names: Names) -> tuple[str, int]:
    name = names.for_engine(label)
    if not isinstance(name, str) and not _is_integer(name):
        raise TypeError(f"a sliced label must be a string or an integer, not {label!r}")
    if not _is_integer(block):
        raise TypeError(f"the block of sliced label {label!r} must be an integer, not {block!r}")
    if not 1 <= block < 2**63:
        raise ValueError(f"the block of sliced label {label!r} is {block}; give 1 to 2^63 - 1")
    return str(name) if isinstance(name, str) else str(index(name)), index(block)


def read_sliced(sliced: Any, names: Names) -> Slicing:
    if isinstance(sliced, Mapping):
        return tuple(_read_cut(label, block, names) for label, block in sliced.items())
    # The order numbers the slices, and a set's changes from one process to the next.
    if isinstance(sliced, str | bytes | Set) or not isinstance(sliced, Iterable):
        raise TypeError(f"sliced must list labels, or map them to blocks, unlike {sliced!r}")
    items = (it if isinstance(it, Mapping) else {"label": it} for it in sliced)
    return tuple(_read_cut(item.get("label"), item.get("block", 1), names) for item in items)


def _read_steps(steps: Any) -> Path:
    return tuple(tuple(map(index, step)) for step in steps)


def _check_shapes(planned: Any, shapes: Shapes) -> None:
    try:
        listed = [tuple(it if isinstance(it, str) else index(it) for it in s) for s in planned]
    except TypeError:
        raise TypeError("the plan's 'shapes' must be lists of integers") from None
    if len(listed) != len(shapes):
        raise ValueError(f"the plan is for {len(listed)} operands, but there are {len(shapes)}")
    for position, (shape, wanted) in enumerate(zip(shapes, listed, strict=True)):
        if shape != wanted:
            raise ValueError(f"operand {position} has shape {shape}, but the plan is for {wanted}")


def _read_exported(
    plan: Mapping[str, Any], shapes: Shapes, names: Names, semiring: str | None
) -> Order:
    if "path" not in plan:
        raise ValueError("an exported plan must have a 'path'")
    if semiring is not None and (own := plan.get("semiring")) not in (None, semiring):
        raise ValueError(f"the plan is for the semiring {own}, so give semiring={own!r}")
    if plan.get("shapes") is not None:
        _check_shapes(plan["shapes"], shapes)
    try:
        path = _read_steps(plan["path"])
    except TypeError:
        raise TypeError("the plan's 'path' must be a list of steps, such as [[0, 1]]") from None
    return Order(path, () if plan.get("sliced") is None else read_sliced(plan["sliced"], names))


def _names_of_axes(subscripts: Subscripts, shapes: Shapes) -> list[list[str]]:
    """What the engine calls each operand's axes. It is left to say what is wrong with them."""
    if isinstance(subscripts, str):
        inputs = subscripts.partition("->")[0].replace(" ", "").replace("...", ".")
        terms = [list(term) for term in inputs.split(",")]
    else:
        terms = [["." if it == ELLIPSIS else str(it) for it in term] for term in subscripts[0]]
    spares = [
        len(shape) - len(term) + 1 if "." in term else 0
        for term, shape in zip(terms, shapes, strict=False)
    ]
    rank = max(spares)
    for term, spare in zip(terms, spares, strict=False):
        if "." in term:
            at = term.index(".")
            term[at : at + 1] = [f"...{axis}" for axis in range(rank - spare, rank)]
    return terms


def _read_tree(tree: Any, subscripts: Subscripts, shapes: Shapes) -> Order:
    terms = _names_of_axes(subscripts, shapes)
    if len(tree.inputs) != len(terms):
        raise ValueError(f"the tree is for {len(tree.inputs)} operands, but there are {len(terms)}")
    labels: dict[Any, str] = {}
    for position, (theirs, ours) in enumerate(zip(tree.inputs, terms, strict=True)):
        if len(theirs) != len(ours):
            raise ValueError(
                f"operand {position} has {len(ours)} axes, but {len(theirs)} in the tree"
            )
        for name, label in zip(theirs, ours, strict=True):
            if labels.setdefault(name, label) != label:
                raise ValueError(
                    f"the tree is for another network: its index {name!r} is label "
                    f"{label!r} in operand {position}, but {labels[name]!r} before that"
                )
    for name, info in tree.sliced_inds.items():
        if info.project is not None:
            raise ValueError(
                f"the tree projects index {name!r} onto one value, which a plan can't do; "
                "restore that index, and take the value from the operands"
            )
    # The tree of a single operand has no steps.
    path = _read_steps(tree.get_path()) or ((0,),)
    return Order(path, tuple((labels[name], 1) for name in tree.sliced_inds))


def read_order(
    optimize: Any,
    subscripts: Subscripts,
    names: Names,
    shapes: Iterable[Shape],
    semiring: str | None = None,
) -> Order:
    """There is no path for all that names a way to search, since einloom has its own.

    `semiring` is that of the call, if it computes anything.
    """
    if isinstance(optimize, SEARCHES):
        return Order()
    if isinstance(optimize, Mapping):
        return _read_exported(optimize, [*shapes], names, semiring)
    if hasattr(optimize, "get_path") and hasattr(optimize, "sliced_inds"):
        return _read_tree(optimize, subscripts, [*shapes])
    try:
        steps = list(optimize)
        if steps and isinstance(steps[0], str) and steps.pop(0) != "einsum_path":
            return Order()  # A name and a limit on size.
        return Order(_read_steps(steps))
    except TypeError:
        raise TypeError(
            "optimize must be a path, an exported plan, a tree of cotengra, a name or a bool, "
            f"not {optimize!r}"
        ) from None
