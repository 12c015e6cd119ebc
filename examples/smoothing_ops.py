"""The description of a domain with one operator, which custom_operator.py registers."""

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    Argument,
    Array,
    Attributes,
    Context,
    OprProp,
    PrimeType,
    TypeTrait,
)

CREATE_DOMAIN("smoothing", 23)
samples = REGISTER_TY("samples", TypeTrait.ARRAY).set_elem_type(PrimeType.FLOAT_64).set_dim([None])


def moving_mean_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    count = args[0].get_shape()[0]
    assert 1 <= attrs.get("window") <= count, "the window must fit in X"
    ctx.set_out_shape([count - attrs.get("window") + 1])


def moving_mean(x: Array, y: Array, *, window: int) -> None:
    for start in range(y.size):
        total = 0.0
        for offset in range(window):
            total += x[start + offset]
        y[start] = total / window


(
    REGISTER_OP("MOVING_MEAN")
    .description("The mean of each run of neighbouring samples")
    .set_arg_num(1)
    .add_arg("X", samples, "what to smooth")
    .add_attr("window", 3, "the length of a run")
    .add_prop(OprProp.EXPR)
    .add_prop(OprProp.ATTR)
    .type_and_shape_inference(moving_mean_rule)
    .body(moving_mean)
)
