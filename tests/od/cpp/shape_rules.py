"""Rules as demanding as ONNX's, and two that apply Python's operators to their attributes."""

from math import ceil, floor, prod

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    UNKNOWN,
    AttrType,
    OprProp,
    PrimeType,
    TypeTrait,
    is_known,
)

CREATE_DOMAIN("shapes", 20).description("Operators that test the rules")

tensor = REGISTER_TY("tensor", TypeTrait.ARRAY)
indices = REGISTER_TY("indices", TypeTrait.ARRAY).set_elem_type(PrimeType.INT_S64).set_dim([None])
pair = REGISTER_TY("pair", TypeTrait.RECORD).add_field("first", tensor).add_field("second", tensor)
pixels = (
    REGISTER_TY("pixels", TypeTrait.ARRAY)
    .set_elem_type([PrimeType.INT_U8, PrimeType.FLOAT_32])
    .set_dim([None, 3])
)

RULES = {}


def operator(name, rule, *arguments, version=1, **attributes):
    """An argument is its type, or that and "optional" or "variadic"."""
    entry = REGISTER_OP(name).description(name).add_prop(OprProp.EXPR).since_version(version)
    entry.set_arg_num(len(arguments))
    for i, argument in enumerate(arguments):
        kind, *flags = argument if isinstance(argument, tuple) else [argument]
        entry.add_arg(f"x{i}", kind, "an argument", **dict.fromkeys(flags, True))
    for key, value in attributes.items():
        entry.add_attr(key, value, "an attribute")
    if attributes:
        entry.add_prop(OprProp.ATTR)
    if isinstance(rule, str):
        return entry.einsum(rule)
    RULES[name, version] = rule, {k: v for k, v in attributes.items() if type(v) is not AttrType}
    return entry.type_and_shape_inference(rule)


def axis_of(axis, rank):
    assert -rank <= axis < rank, f"axis {axis} is not one of {rank}"
    return axis % rank


def reshaped(shape, target, allow_zero):
    assert all(size >= -1 for size in target), "a size is below -1"
    assert target.count(-1) <= 1, "only one size may be -1"
    sizes = [shape[i] if size == 0 and not allow_zero else size for i, size in enumerate(target)]
    if -1 not in target:
        assert prod(sizes) == prod(shape), f"{shape} can't become {sizes}"
        return sizes
    free = target.index(-1)
    rest = prod(sizes[:free] + sizes[free + 1 :])
    assert rest != 0 and prod(shape) % rest == 0, f"{shape} can't become {target}"
    sizes[free] = prod(shape) // rest
    return sizes


def reshape_1(ctx, args, attrs):
    ctx.set_out_shape(reshaped(args[0].get_shape(), attrs.get("shape"), False))


def reshape_5(ctx, args, attrs):
    data, target = args
    if target.has_value():
        ctx.set_out_shape(reshaped(data.get_shape(), target.get_value(), attrs.get("allowzero")))
    else:
        ctx.set_out_shape([UNKNOWN] * target.get_shape()[0])


operator("Reshape", reshape_1, tensor, shape=[-1])
operator("Reshape", reshape_5, tensor, indices, version=5, allowzero=False)


def slice_rule(ctx, args, attrs):
    shape = args[0].get_shape()
    starts, ends = args[1].get_value(), args[2].get_value()
    axes = range(len(starts)) if args[3] is None else args[3].get_value()
    steps = [1] * len(starts) if args[4] is None else args[4].get_value()
    assert len(starts) == len(ends) == len(axes) == len(steps), "the lists differ in length"
    axes = [axis_of(axis, len(shape)) for axis in axes]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        assert axes.count(axis) == 1, f"axis {axis} is repeated"
        assert step != 0, "a step is 0"
        shape[axis] = len(range(shape[axis])[start:end:step])
    ctx.set_out_shape(shape)


optional_indices = (indices, "optional")
operator("Slice", slice_rule, tensor, indices, indices, optional_indices, optional_indices)


def conv(ctx, args, attrs):
    image, kernel, bias = args
    assert image.get_elem_type() == kernel.get_elem_type(), "the types differ"
    assert image.get_rank() == kernel.get_rank() >= 3, "the ranks differ, or are too low"
    x, w = image.get_shape(), kernel.get_shape()
    count, group, mode = len(x) - 2, attrs.get("group"), attrs.get("auto_pad")
    assert mode in ("NOTSET", "VALID", "SAME_UPPER"), f"auto_pad can't be {mode}"
    assert x[1] == w[1] * group and w[0] % group == 0, "the channels don't suit the groups"
    assert bias is None or bias.get_shape() == w[:1], "one bias for each filter"
    strides = attrs.get("strides", [1] * count)
    dilations = attrs.get("dilations", [1] * count)
    pads = attrs.get("pads", [0] * (2 * count)) if mode == "NOTSET" else [0, 0] * count
    out = [x[0], w[0]]
    for i in range(count):
        if mode == "SAME_UPPER":
            out.append(-(-x[i + 2] // strides[i]))
            continue
        reach = dilations[i] * (w[i + 2] - 1) + 1
        out += [(x[i + 2] - (reach - pads[i] - pads[i + count])) // strides[i] + 1]
    ctx.set_out_shape(out)


INTS = AttrType.INTS
WINDOW = {"group": 1, "auto_pad": "NOTSET", "strides": INTS, "dilations": INTS, "pads": INTS}
operator("Conv", conv, tensor, tensor, (tensor, "optional"), **WINDOW)


def broadcast(a, b):
    assert a == b or a == 1 or b == 1, f"{a} and {b} don't broadcast"
    if is_known(a):
        return b if a == 1 else a
    return b if is_known(b) and b != 1 else a if a == b or b == 1 else UNKNOWN


def compare(ctx, args, attrs):
    ctx.set_out_elem_type(attrs.get("to"))
    rank = max(each.get_rank() for each in args)
    shape = [1] * rank
    for each in args:
        padded = [1] * (rank - each.get_rank()) + each.get_shape()
        shape = [broadcast(a, b) for a, b in zip(shape, padded, strict=True)]
    ctx.set_out_shape(shape)


operator("Compare", compare, (tensor, "variadic"), to=PrimeType.BOOL)


def split(ctx, args, attrs):
    axis = axis_of(attrs.get("axis"), args[0].get_rank())
    size = args[0].get_shape()[axis]
    if attrs.has("sizes"):
        sizes = attrs.get("sizes")
        ctx.set_res_num(len(sizes))
        assert sum(sizes) == size, "the parts don't add up"
    else:
        each = ceil(size / ctx.get_res_num())
        sizes = [each] * (ctx.get_res_num() - 1)
        sizes.append(size - sum(sizes))
    for result, part in enumerate(sizes):
        ctx.set_out_dim(axis, part, result)


operator("Split", split, tensor, axis=0, sizes=INTS).set_res_num(2, variadic=True)


def pack(ctx, args, attrs):
    assert args[1] is None or args[1].get_type_name() == "pair"
    ctx.set_out_type(pair)
    ctx.set_out_type(pixels, 1)


operator("Pack", pack, pixels, (pair, "optional")).set_res_num(2)
operator("Batched", "...ij,...jk->...ik", tensor, tensor)
operator("Implicit", "bba,é...a", tensor, tensor)


def on_numbers(which, a, b):
    if which == 0:
        return [a + b]
    if which == 1:
        return [a - (b - 1)]
    if which == 2:
        return [a * b]
    if which == 3:
        return [a // b, a % b]
    if which == 4:
        return [a / b]
    if which == 5:
        return [a**b]
    if which == 6:
        return [a < b, a <= b, a == b, a != b, a >= b, a > b, min(a, b), max([a, b])]
    if which == 7:
        return [-a, +a, abs(a), bool(a), not b, a and b, a or b]
    if which == 8:
        return [int(a), floor(a), ceil(a), round(a), float(a)]
    if which == 9:
        return [a & b, a | b, a ^ b, ~a, (a > 0) & (b > 0)]
    if which == 10:
        return [a << b]
    return [a >> b]


def numbers(ctx, args, attrs):
    a, b = attrs.get("ints") + attrs.get("floats")
    if attrs.get("swap"):
        a, b = b, a
    ctx.set_out_shape([f"{on_numbers(attrs.get('which'), a, b)}"])


operator("Numbers", numbers, which=0, ints=INTS, floats=AttrType.FLOATS, swap=False)


def on_lists(which, items, a, b, c):
    if which == 0:
        return [items[a:b:c], items[a::c], items[:b:c], items[a:b]]
    if which == 1:
        return [list(range(a, b, c)[:9]), list(range(7)[a:b:c])]
    if which == 2:
        return [items[a], items.pop(b)]
    if which == 3:
        return [items.insert(a, 9), items.index(b), items.count(c)]
    if which == 4:
        return [sorted(items), list(reversed(items)), a in items, b not in items]
    if which == 5:
        return [items < [a, b], items >= items[:c], min(items), sum(items), any(items)]
    items[a] += items.pop()
    items *= b % 3
    return [x * y for x in items if x != c for y in items[:2]]


def lists(ctx, args, attrs):
    items = attrs.get("items")
    a, b, c = attrs.get("operands")
    ctx.set_out_shape([f"{on_lists(attrs.get('which'), items, a, b, c)} {items}"])


operator("Lists", lists, which=0, items=INTS, operands=INTS)
