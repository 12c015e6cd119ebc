"""Operators that run subgraphs. A rule can't see into one, so the compiler infers the rest."""

from checking import one_element
from declaring import BOOL, INT64, TENSOR, Arg, Attr, operator

from air import UNKNOWN, Argument, Attributes, AttrType, Context


def forget_results(ctx: Context) -> None:
    for result in range(ctx.get_res_num()):
        ctx.set_out_elem_type(UNKNOWN, result)
        ctx.set_out_shape(UNKNOWN, result)


def if_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    forget_results(ctx)
    one_element(args[0], "cond")


def loop_rule(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    forget_results(ctx)
    one_element(args[0], "M")
    one_element(args[1], "cond")
    carried = args[2:]
    assert ctx.get_res_num() >= len(carried), "it needs an output for each carried value"
    for result, arg in enumerate(carried):
        assert arg is not None, "a carried value can't be left out"
        ctx.set_out_elem_type(arg.get_elem_type(), result)


operator(
    "If",
    1,
    "The outputs of one of two graphs",
    if_rule,
    Arg("cond", BOOL, "which to run"),
    Attr("then_branch", AttrType.GRAPH, "the graph for true", required=True),
    Attr("else_branch", AttrType.GRAPH, "the graph for false", required=True),
    variadic_results=True,
)
operator(
    "Loop",
    1,
    "Runs a graph again and again, carrying some of its outputs along and stacking the others",
    loop_rule,
    Arg("M", INT64, "the most rounds", optional=True),
    Arg("cond", BOOL, "whether to start", optional=True),
    Arg("v_initial", TENSOR, "the carried values", optional=True, variadic=True),
    Attr("body", AttrType.GRAPH, "one round", required=True),
    variadic_results=True,
)
