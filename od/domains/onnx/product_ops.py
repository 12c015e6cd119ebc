"""Products of matrices, Einsum and the determinant."""

from string import ascii_letters
from typing import Any

from checking import broadcast, broadcast_dim, broadcasts_to, same_dim, same_type, unknown_shape
from declaring import INDEX, NUMBER, REAL, Arg, Attr, operator
from layering import product_shape, ranked, require_shape

from air import Argument, Attributes, AttrType, Context


def matmul(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    ctx.set_out_shape(product_shape(args[0].get_shape(), args[1].get_shape()))


operator(
    "MatMul",
    1,
    "The product of matrices, or of stacks of them that broadcast",
    matmul,
    Arg("A", NUMBER, "the left matrices, or one row"),
    Arg("B", NUMBER, "the right matrices, or one column"),
)


def gemm(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    ctx.set_out_elem_type(same_type(args))
    a = ranked(args[0], 2, "A") if version < 29 else args[0].get_shape()
    if attrs.get("transA"):
        a = a[:-2] + a[-2:][::-1]
    b = ranked(args[1], 2, "B")[:: -1 if attrs.get("transB") else 1]
    shape = product_shape(a, b)
    ctx.set_out_shape(shape)
    if args[2] is not None:
        broadcasts_to(args[2].get_shape(), shape, "C")


operator(
    "Gemm",
    [7, 29],
    "alpha times the product of two matrices, plus beta times a third",
    gemm,
    Arg("A", NUMBER, "the left matrix, or from opset 29 on also a row or a stack"),
    Arg("B", NUMBER, "the right matrix"),
    Arg("C", NUMBER, "what is added", until=11),
    Arg("C", NUMBER, "what is added", optional=True, since=11),
    Attr("alpha", 1.0, "the factor of the product"),
    Attr("beta", 1.0, "the factor of C"),
    Attr("transA", 0, "whether A is transposed first"),
    Attr("transB", 0, "whether B is transposed first"),
)


def grouped_matmul(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[1], args[3]]))
    rows, depth = ranked(args[0], 2, "input")
    weights = ranked(args[1], 3, "weights")
    inner, columns = weights[1:][:: -1 if attrs.get("transB") else 1]
    same_dim(depth, inner, "the inner sizes")
    choices = ranked(args[2], 2, "group_indices")
    rows = same_dim(rows, choices[0], "the rows of input and group_indices")
    require_shape(args[3], [weights[0], columns], "bias")
    ctx.set_out_shape([rows, choices[1], columns])


operator(
    "GroupedMatMul",
    29,
    "Each row times each of the matrices that it chooses from a stack",
    grouped_matmul,
    Arg("input", REAL, "the rows"),
    Arg("weights", REAL, "the matrices"),
    Arg("group_indices", INDEX, "the choices, as [row, choice]"),
    Arg("bias", REAL, "a row to add for each matrix", optional=True),
    Attr("transB", 0, "whether each matrix is transposed first"),
)


def split_equation(equation: str) -> list[Any]:
    """The inputs' terms, and the result's or None. In each, a dot stands for an ellipsis."""
    terms: list[list[str]] = [[]]
    explicit = False
    rest = equation
    while rest:
        width = 1
        if rest[:3] == "..." and "." not in terms[-1]:
            terms[-1].append(".")
            width = 3
        elif not explicit and (rest[0] == "," or rest[:2] == "->"):
            terms.append([])
            explicit = rest[0] != ","
            width = 2 if explicit else 1
        elif rest[0] != " ":
            assert rest[0] in ascii_letters, f"the equation has a misplaced '{rest[0]}'"
            terms[-1].append(rest[0])
        rest = rest[width:]
    return [terms[:-1], terms[-1]] if explicit else [terms, None]


def label_sizes(term: list[str], arg: Argument) -> list[Any]:
    """The size of each letter of a term, and in the place of an ellipsis a list of sizes."""
    if "." not in term:
        return list(ranked(arg, len(term), "an input without an ellipsis"))
    assert arg.get_rank() >= len(term) - 1, "an input has more labels than axes"
    shape = arg.get_shape()
    start = term.index(".")
    after = len(term) - 1 - start
    return (
        [shape[i] for i in range(start)]
        + [shape[start : len(shape) - after]]
        + [shape[i - after] for i in range(after)]
    )


def einsum(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type(args))
    terms, result = split_equation(attrs.get("equation"))
    assert len(terms) == len(args), f"the equation has {len(terms)} terms for {len(args)} inputs"
    labels: list[str] = []
    sizes: list[int] = []
    batch = unknown_shape(0)
    for term, arg in zip(terms, args, strict=True):
        own = label_sizes(term, arg)
        for label, size in zip(term, own, strict=True):
            if label == ".":
                batch = broadcast(batch, size)
                continue
            same_dim(size, own[term.index(label)], "the sizes along a diagonal")
            if label in labels:
                sizes[labels.index(label)] = broadcast_dim(sizes[labels.index(label)], size)
            labels.append(label)
            sizes.append(size)
    if result is None:
        result = [".", *sorted(label for label in labels if labels.count(label) == 1)]
    assert "." in result or len(batch) == 0, "the result needs an ellipsis too"
    shape = unknown_shape(0)
    for label in result:
        assert result.count(label) == 1, f"the result has '{label}' twice"
        assert label == "." or label in labels, f"the result's '{label}' is in no input"
        shape = shape + (batch if label == "." else [sizes[labels.index(label)]])
    ctx.set_out_shape(shape)


operator(
    "Einsum",
    12,
    "A sum of products, over axes that an equation labels",
    einsum,
    Arg("Inputs", NUMBER, "the operands", variadic=True),
    Attr("equation", AttrType.STRING, "as for numpy.einsum", required=True),
)


def det(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    shape = args[0].get_shape()
    assert len(shape) >= 2 and shape[-1] == shape[-2], "X must hold square matrices"
    ctx.set_out_shape(shape[:-2])


operator("Det", 11, "The determinant of each matrix", det, Arg("X", REAL, "the matrices"))
