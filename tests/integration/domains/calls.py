"""An operator for each way in which a call can be shaped, or can go wrong."""

from air import CREATE_DOMAIN, REGISTER_OP, REGISTER_TY, UNKNOWN, AttrType, OprProp, TypeTrait

CREATE_DOMAIN("test.calls", 7).description("Odd calls")

tensor = REGISTER_TY("tensor", TypeTrait.ARRAY)


def same(ctx, args, attrs):
    pass


def describe(name, rule=same, arguments=1):
    op = REGISTER_OP(name).description(name.lower()).set_arg_num(arguments).add_prop(OprProp.EXPR)
    return op.add_arg("X", tensor, "a vector").type_and_shape_inference(rule)


def shift(x, low, high, y):
    for i in range(x.shape[0]):
        y[i] = x[i]
        if low is not None:
            y[i] += low[i]
        if high is not None:
            y[i] += 100 * high[i]


(
    describe("SHIFT", arguments=3)
    .add_arg("LOW", tensor, "added", optional=True)
    .add_arg("HIGH", tensor, "added a hundred times", optional=True)
    .body(shift)
)


def signs(x, plus, minus):
    for i in range(x.shape[0]):
        plus[i] = x[i]
        minus[i] = -x[i]


describe("SIGNS").set_res_num(2).body(signs)


def sized_by_sum(ctx, args, attrs):
    assert min(args[0].get_value()) >= 0, "no count may be negative"
    ctx.set_out_shape([sum(args[0].get_value())])


def ones(x, y):
    for i in range(y.shape[0]):
        y[i] = 1


describe("ONES", sized_by_sum).body(ones)


def sized_if_seen(ctx, args, attrs):
    ctx.set_out_shape([args[0].get_value()[0] if args[0].has_value() else 1])


describe("SEEN", sized_if_seen).body(ones)


def sized_by_nothing(ctx, args, attrs):
    ctx.set_out_shape([UNKNOWN])


describe("VAGUE", sized_by_nothing).body(ones)
describe("BODILESS")


def spin(x, y):
    while x[0] > 0:
        y[0] += 1


describe("SPIN").body(spin)


def twos(x, y):
    for i in range(y.shape[0]):
        y[i] = 2


describe("FILL").since_version(3).body(ones)
describe("FILL").since_version(8).body(twos)


def sized_by_attributes(ctx, args, attrs):
    assert attrs.get("words") == ["a", "b"]
    assert attrs.get("limit") > 1e300
    sizes = [int(2 * size) for size in attrs.get("halves")] + attrs.get("table").get_shape()
    ctx.set_out_shape([attrs.get("axis"), int(attrs.get("flag")), *sizes])


(
    describe("SETTINGS", sized_by_attributes)
    .add_prop(OprProp.ATTR)
    .add_attr("axis", "", "the name of the first axis")
    .add_attr("flag", False, "the size of the second")
    .add_attr("halves", [1.0], "half of the next sizes")
    .add_attr("table", AttrType.TENSOR, "its shape gives the last sizes")
    .add_attr("words", [""], "must be a and b")
    .add_attr("limit", 0.0, "must be huge")
)
