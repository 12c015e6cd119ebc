"""Seeded calls of the operators in shape_rules.py: mostly plausible, and often slightly wrong."""

from dataclasses import dataclass, field, replace
from math import inf, nan

FLOAT32, INT64 = 12, 8
LOWEST, HIGHEST = -(2**63), 2**63 - 1
INTEGERS = [*range(-4, 8), 62, 63, 64, 2**31, 2**53 + 1, -(2**62), LOWEST, HIGHEST]
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, -1.5, 2.5, 3.0, 1e-7, 2.0**53, 2.0**63, 1e300, inf, -inf, nan]


@dataclass
class Type:
    """A dimension is a size, a name or None. `dtype` is 0 if it is unknown."""

    dims: list | None
    dtype: int = FLOAT32
    value: list | None = None
    name: str = ""


@dataclass
class Call:
    op: str
    arguments: list
    attributes: dict = field(default_factory=dict)
    version: int = 0
    results: int = 0


def constant(items):
    return Type([len(items)], INT64, items)


def _shape(rng, rank=None):
    rank = rng.randint(0, 4) if rank is None else rank
    return [rng.choice([0, 1, 1, 2, 2, 3, 4, 4, 6, 9]) for _ in range(rank)]


def _nearly(rng, items):
    """The same, or now and then with an item changed or dropped."""
    items = list(items)
    if items and rng.random() < 0.15:
        items[rng.randrange(len(items))] = rng.randint(0, 3)
    return items[:-1] if rng.random() < 0.05 else items


def _reshape(rng):
    shape = _shape(rng)
    target = [rng.choice([size, size, size, 0, -1]) for size in _nearly(rng, shape)]
    if rng.random() < 0.3:
        return Call("Reshape", [Type(shape)], {"shape": target}, version=rng.randint(1, 4))
    attributes = {"allowzero": rng.choice([0, 0, 0, 1, 2])}
    return Call("Reshape", [Type(shape), constant(target)], attributes, rng.choice([0, 5, 9]))


def _slice(rng):
    shape = [rng.choice([size, size, 10**12]) for size in _shape(rng)]
    axes = rng.sample(range(-len(shape), 1), rng.randint(0, len(shape)))
    starts, ends, steps = ([rng.choice(INTEGERS) for _ in axes] for _ in range(3))
    optional = [rng.choice([None, constant(_nearly(rng, items))]) for items in (axes, steps)]
    return Call("Slice", [Type(shape), constant(starts), constant(ends), *optional])


def _conv(rng):
    count, group = rng.randint(1, 3), rng.randint(1, 2)
    image = [2, 3 * group, *(rng.randint(1, 20) for _ in range(count))]
    kernel = [4, 3, *(rng.randint(1, 4) for _ in range(count))]
    attributes = {
        "group": group,
        "auto_pad": rng.choice(["NOTSET", "VALID", "SAME_UPPER"] * 4 + ["x"]),
    }
    for name, length in (("strides", count), ("dilations", count), ("pads", 2 * count)):
        if rng.random() < 0.6:
            attributes[name] = _nearly(rng, [rng.randint(1, 3) for _ in range(length)])
    bias = rng.choice([None, Type(_nearly(rng, [4]))])
    return Call("Conv", [Type(image), Type(_nearly(rng, kernel)), bias], attributes)


def _compare(rng):
    shape = _shape(rng)
    parts = [[rng.choice([size, 1]) for size in shape[rng.randint(0, 2) :]] for _ in range(3)]
    attributes = rng.choice([{}, {}, {"to": "int8"}, {"to": "BFLOAT_16"}, {"to": 1.5}, {"too": 1}])
    return Call(
        "Compare", [Type(_nearly(rng, part)) for part in parts[: rng.randint(0, 5)]], attributes
    )


def _split(rng):
    shape, axis = _shape(rng, 3), rng.randint(-3, 3)
    sizes = {"sizes": _nearly(rng, [1, 0, shape[axis % 3] - 1])} if rng.random() < 0.5 else {}
    return Call("Split", [Type(shape)], {"axis": axis, **sizes}, results=rng.choice([0, 0, 3, 4]))


def _pack(rng):
    first = Type(_nearly(rng, [5, 3]), rng.choice([3, FLOAT32, FLOAT32, INT64]))
    named = [Type(None, 0, name=name) for name in ("pair", "pair", "other")]
    return Call("Pack", [first, rng.choice([None, None, Type([1]), *named])])


def _einsum(rng):
    i, j, k = _shape(rng, 3)
    batch = _shape(rng, rng.randint(0, 2))
    op, shapes = rng.choice(
        [
            ("Batched", [[*batch, i, j], [*batch[1:], j, k]]),
            ("Implicit", [[i, i, j], [k, *batch, j]]),
        ]
    )
    return Call(op, [Type(_nearly(rng, shape), rng.randint(1, 15)) for shape in shapes])


def numbers(rng):
    which, count = rng.randrange(12), rng.choice([2, 2, 1, 0])
    ints = [rng.choice(INTEGERS) for _ in range(count)]
    if which in (5, 10) and count == 2:
        ints[1] %= 70  # Python would try to hold the result.
    floats = [rng.choice(FLOATS) for _ in range(2 - count)]
    swap = rng.randrange(2) if count == 1 else 0
    return Call("Numbers", [], {"which": which, "ints": ints, "floats": floats, "swap": swap})


def lists(rng):
    items = [rng.randint(-2, 3) for _ in range(rng.randint(0, 9))]
    operands = [rng.choice([*range(-4, 5)] * 4 + [2**62, -(2**61)]) for _ in range(3)]
    return Call("Lists", [], {"which": rng.randrange(7), "items": items, "operands": operands})


SHAPE_CALLS = [_reshape, _slice, _conv, _compare, _split, _pack, _einsum]


def blurred(rng, call):
    """The same call with less known. The name "n7" stands for 7."""

    def blur(type):
        if type is None or (type.value is not None and rng.random() < 0.8):
            return type
        dims = [rng.choice([size, size, size, f"n{size}", None]) for size in type.dims or []]
        is_ranked = type.dims is not None and rng.random() < 0.9
        dtype = type.dtype if rng.random() < 0.9 else 0
        return Type(dims if is_ranked else None, dtype, name=type.name)

    return replace(call, arguments=[blur(type) for type in call.arguments])
