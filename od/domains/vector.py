"""Operations on arrays with one axis, such as a compiler lowers tensors to."""

from collections.abc import Callable
from typing import Any

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    Argument,
    Array,
    Attributes,
    AttrType,
    Context,
    OpDescEntry,
    OprProp,
    PrimeType,
    TypeRule,
    TypeTrait,
)

CREATE_DOMAIN("vector", 2).description("Operations on arrays with one axis")

INTEGERS = [PrimeType.INT_S32, PrimeType.INT_S64]
NUMBERS = [*INTEGERS, PrimeType.FLOAT_32, PrimeType.FLOAT_64]
vector = REGISTER_TY("vector", TypeTrait.ARRAY).set_elem_type(NUMBERS).set_dim([None])
places = REGISTER_TY("places", TypeTrait.ARRAY).set_elem_type(INTEGERS).set_dim([None])

Combine = Callable[[Any, Any], Any]


def unary(name: str, description: str) -> OpDescEntry:
    entry = REGISTER_OP(name).description(description).add_prop(OprProp.EXPR)
    return entry.set_arg_num(1).add_arg("X", vector, "the input")


def binary(name: str, description: str) -> OpDescEntry:
    return unary(name, description).set_arg_num(2).add_arg("Y", vector, "the second input")


def length(arg: Argument) -> int:
    return arg.get_shape()[0]


def add(a: Any, b: Any) -> Any:
    return a + b


def subtract(a: Any, b: Any) -> Any:
    return a - b


def multiply(a: Any, b: Any) -> Any:
    return a * b


# Element by element


def pair_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    x, y = args
    assert x.get_elem_type() == y.get_elem_type(), "X and Y differ in element type"
    assert length(x) == length(y), "X and Y differ in length"


def pairwise(combine: Combine) -> Callable[..., None]:
    def body(x: Array, y: Array, result: Array) -> None:
        for i in range(x.size):
            result[i] = combine(x[i], y[i])

    return body


PAIRWISE: list[tuple[str, str, Combine]] = [
    ("ADD", "sum", add),
    ("SUB", "difference", subtract),
    ("MUL", "product", multiply),
    ("MIN", "smaller", min),
    ("MAX", "larger", max),
]
for name, noun, combine in PAIRWISE:
    (
        binary(name, f"The {noun} of each pair of elements")
        .type_and_shape_inference(pair_rule)
        .body(pairwise(combine))
    )


# Reductions


def dot_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    pair_rule(ctx, args, attrs)
    ctx.set_out_shape([])


def dot(x: Array, y: Array, result: Array) -> None:
    for i in range(x.size):
        result[()] += x[i] * y[i]


binary("DOT", "The sum of the elements' products").type_and_shape_inference(dot_rule).body(dot)


def reduce_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    kind = attrs.get("kind")
    assert kind in ("sum", "product", "min", "max"), f"there is no reduction called {kind}"
    assert kind in ("sum", "product") or length(args[0]) > 0, f"an empty vector has no {kind}"
    ctx.set_out_shape([])


def fold(combine: Combine, start: Any, x: Array, result: Array) -> None:
    result[()] = start
    for i in range(x.size):
        result[()] = combine(result[()], x[i])


def reduce(x: Array, result: Array, *, kind: str) -> None:
    if kind == "sum":
        fold(add, 0, x, result)
    elif kind == "product":
        fold(multiply, 1, x, result)
    elif kind == "min":
        fold(min, x[0], x, result)
    else:
        fold(max, x[0], x, result)


(
    unary("REDUCE", "Combines all the elements into one")
    .add_attr("kind", "sum", "how: sum, product, min or max")
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(reduce_rule)
    .body(reduce)
)


def scan(x: Array, result: Array) -> None:
    for i in range(x.size):
        result[i] = x[i] if i == 0 else result[i - 1] + x[i]


unary("SCAN", "The running sums").type_and_shape_inference(TypeRule("LikeInput")).body(scan)


# Moving elements


def roll(x: Array, result: Array, *, shift: int) -> None:
    for i in range(x.size):
        result[(i + shift % max(x.size, 1)) % x.size] = x[i]


(
    unary("ROLL", "Moves the elements towards the end, from which they come round to the start")
    .add_attr("shift", 1, "by how many places; if negative, the other way")
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(TypeRule("LikeInput"))
    .body(roll)
)


def slice_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    start, step = attrs.get("start"), attrs.get("step")
    stop = attrs.get("stop", length(args[0]))
    assert step > 0, "step must be positive"
    assert 0 <= start <= stop <= length(args[0]), "the slice must lie within X"
    ctx.set_out_shape([-((start - stop) // step)])


def take_slice(x: Array, result: Array, *, start: int, step: int) -> None:
    for i in range(result.size):
        result[i] = x[start + i * step]


(
    unary("SLICE", "Evenly spaced elements")
    .add_attr("start", 0, "the place of the first")
    .add_attr("stop", AttrType.INT, "they lie before this place; by default, the length of X")
    .add_attr("step", 1, "the distance between them")
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(slice_rule)
    .body(take_slice)
)


def tile_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("copies") >= 0, "copies cannot be negative"
    ctx.set_out_shape([length(args[0]) * attrs.get("copies")])


def tile(x: Array, result: Array) -> None:
    for i in range(result.size):
        result[i] = x[i % x.size]


(
    unary("TILE", "Copies of a vector, end to end")
    .add_attr("copies", AttrType.INT, "how many", required=True)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(tile_rule)
    .body(tile)
)


def pad_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    before, after = attrs.get("before"), attrs.get("after")
    assert before >= 0 and after >= 0, "padding cannot be negative"
    ctx.set_out_shape([before + length(args[0]) + after])


def pad(x: Array, result: Array, *, before: int) -> None:
    for i in range(x.size):
        result[before + i] = x[i]


(
    unary("PAD", "Adds zeros at the ends")
    .add_attr("before", 0, "how many at the start")
    .add_attr("after", 0, "how many at the end")
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(pad_rule)
    .body(pad)
)


def gather_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_shape(args[1].get_shape())


def gather(x: Array, indices: Array, result: Array) -> None:
    for i in range(indices.size):
        assert 0 <= indices[i] < x.size, "an index lies outside X"
        result[i] = x[indices[i]]


(
    unary("GATHER", "The elements at the given places")
    .set_arg_num(2)
    .add_arg("INDICES", places, "the places, counted from 0")
    .type_and_shape_inference(gather_rule)
    .body(gather)
)
