"""A small domain to copy and change. To try it:

einloom domain register user.py
einloom call user.CLAMP x.npy --attr limit=0.5 -o y.npy
"""

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    Argument,
    Array,
    Attributes,
    AttrType,
    Context,
    OprCat,
    OprProp,
    PrimeType,
    TypeRule,
    TypeTrait,
)

# No two registered domains have the same name or id.
CREATE_DOMAIN("user", 3).description("An example of each feature of a description")

# An array type may fix the element types, the rank and any of the sizes.
REALS = [PrimeType.FLOAT_32, PrimeType.FLOAT_64]
reals = REGISTER_TY("reals", TypeTrait.ARRAY).set_elem_type(REALS)
series = REGISTER_TY("series", TypeTrait.ARRAY).set_elem_type(REALS).set_dim([None])
points = REGISTER_TY("points", TypeTrait.ARRAY).set_elem_type(REALS).set_dim([None, 3])


# An operator with two results and an optional argument.
class MomentsRule(TypeRule):
    def rule(self, ctx: Context, args: list[Argument], attrs: Attributes) -> None:
        samples, weights = args
        assert samples.get_shape()[0] > 0, "there are no samples"
        if weights is not None:
            assert weights.get_shape() == samples.get_shape(), "each sample needs one weight"
            assert weights.get_elem_type() == samples.get_elem_type(), "the element types differ"
        # Each result starts out like the first argument, so only the shapes need setting.
        ctx.set_out_shape([], result=0)
        ctx.set_out_shape([], result=1)


# A body takes the arguments and then the results, which are full of zeros.
def moments(x: Array, weights: Array | None, mean: Array, variance: Array) -> None:
    total = 0.0
    for i in range(x.size):
        weight = 1.0 if weights is None else weights[i]
        total += weight
        mean[()] += weight * x[i]
    mean[()] /= total
    for i in range(x.size):
        weight = 1.0 if weights is None else weights[i]
        variance[()] += weight * (x[i] - mean[()]) ** 2 / total


(
    REGISTER_OP("MOMENTS", "mean and variance")
    .description("The mean and the variance of some samples")
    .set_arg_num(2)
    .add_arg("X", series, "the samples")
    .add_arg("WEIGHTS", series, "how much each counts; by default, all the same", optional=True)
    .set_res_num(2)
    .add_prop(OprProp.EXPR)
    .type_and_shape_inference(MomentsRule)
    .body(moments)
)


# An operator that changed in version 2 of the domain. Both versions have the same opcode.
def clamp_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    assert attrs.get("limit") >= 0, "limit cannot be negative"


def clamp(x: Array, y: Array, *, limit: float = 1.0) -> None:
    source, result = x.reshape(-1), y.reshape(-1)  # Views, so that any rank will do.
    for i in range(x.size):
        result[i] = min(max(source[i], -limit), limit)


(
    REGISTER_OP("CLAMP")
    .description("Brings each element within [-1, 1]")
    .set_arg_num(1)
    .add_arg("X", reals, "the input")
    .add_prop(OprProp.EXPR)
    .type_and_shape_inference(TypeRule("LikeInput"))  # The base class checks nothing.
    .body(clamp)  # With no attribute called limit, the body's own default holds.
)

(
    REGISTER_OP("CLAMP")
    .since_version(2)
    .description("Brings each element within [-limit, limit]")
    .set_arg_num(1)
    .add_arg("X", reals, "the input")
    .add_attr("limit", AttrType.FLOAT, "the largest magnitude", required=True)
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(clamp_rule)
    .body(clamp)
)

# An einsum expression is both the rule and the body.
(
    REGISTER_OP("SCATTER_MATRIX")
    .description("The weighted sum of the outer products of points with themselves")
    .set_arg_num(3)
    .add_arg("LEFT", points, "the points")
    .add_arg("WEIGHTS", series, "one for each point")
    .add_arg("RIGHT", points, "the same points, or their partners for a cross-covariance")
    .add_prop(OprProp.EXPR)
    .einsum("ni,n,nj->ij")
)

# Records, pointers and signatures describe the nodes of your own compiler. einloom infers and
# generates C++ for operators on them, but runs only those on arrays and primitives.
scalar = REGISTER_TY("scalar", TypeTrait.PRIMITIVE).set_elem_type(PrimeType.FLOAT_64)
cloud = REGISTER_TY("cloud", TypeTrait.RECORD).add_field("at", points).add_field("mass", series)
cloud_pointer = REGISTER_TY("cloud_pointer", TypeTrait.POINTER).set_target(cloud)
measure = REGISTER_TY("measure", TypeTrait.SIGNATURE).add_param("of", cloud).set_result(scalar)


def apply_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_type(scalar)


(
    REGISTER_OP("APPLY")
    .description("Calls a function on the cloud that a pointer leads to")
    .set_arg_num(2)
    .add_arg("FUNCTION", measure, "what to call")
    .add_arg("CLOUD", cloud_pointer, "where its argument is")
    .set_category(OprCat.CALL)
    .set_fld_num(1)
    .add_prop(OprProp.CALL)
    .type_and_shape_inference(apply_rule)
)
