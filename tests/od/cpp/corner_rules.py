"""Small rules, each with what it must give, under names and descriptions that are awkward in C++.

Each gets one argument, float32[n, ?, 4], and one whose type and shape are unknown.
"""

# ruff: noqa: B011, B015, RUF034

from math import inf, isinf, nan, prod, sqrt

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    REGISTER_TY,
    UNKNOWN,
    OprCat,
    OprProp,
    PrimeType,
    TypeTrait,
    is_known,
)

AWKWARD = '*/ "quoted" \\\n#error text became code\n)" )text" ??/ ??= \0 7 é \u202e {0} %s \\'

CREATE_DOMAIN("corner.cases", 47).description(AWKWARD)
tensor = REGISTER_TY("class", TypeTrait.ARRAY).description(AWKWARD)

# For each operator: its results, or else a part of its failure; and how many checks are pending.
EXPECTED = {}
UNCHANGED = "float32[n,?,4]"
TOO_LONG = "the rule takes more than 1000000 steps"


def declare(name, rule, description="A case", results=1):
    entry = REGISTER_OP(name).description(description).add_prop(OprProp.EXPR).set_arg_num(2)
    entry.add_arg("int", tensor, description).add_arg("NULL", tensor, description)
    return entry.set_res_num(results).type_and_shape_inference(rule)


def gives(*results, pending=0):
    def register(rule):
        declare(rule.__name__, rule, results=len(results))
        EXPECTED[rule.__name__] = list(results), pending

    return register


def fails(message):
    def register(rule):
        declare(rule.__name__, rule)
        EXPECTED[rule.__name__] = message, 0

    return register


def shows(text):
    return fails(f": {text} (")


def nothing(ctx, args, attrs):
    pass


for number, name in enumerate(["EOF", "NULL", "linux", "errno", "assert", "class", "Opcode", "_X"]):
    declare(name, nothing, ["??/", "\\", "a \\ ", "\r#error", AWKWARD][number % 5])
(
    declare("described", nothing, AWKWARD)
    .add_prop(OprProp.ATTR)
    .add_prop(OprProp.LIB_CALL)
    .set_category(OprCat.EXPR)
    .set_fld_num(3)
    .add_attr("text", AWKWARD, AWKWARD)
    .add_attr("texts", ["a", "b"], "Two, which C++ could take for a range")
    .add_attr("lowest", -(2**63), "It has no literal")
    .add_attr("limits", [inf, -inf, nan, -0.0, 5e-324], "Nor have most of these")
)


def show(*, value):
    assert False, f"{value}"


def frame(errno, linux, NULL, int, EOF, frame_, _frame, arguments, é):
    return errno + linux + NULL + int + EOF + frame_ + _frame + arguments + é


@shows("45")
def names_are_not_cpp(ctx, args, attrs):
    show(value=frame(1, 2, 3, 4, 5, 6, 7, 8, 9))


@fails('*/ "quoted" \\ #error text became code )" )text" ??/ ??= \\x00 7 é')
def a_message_stays_text(ctx, args, attrs):
    assert len(args) == 0, AWKWARD


def note(log, value):
    log.append(value)
    return value


@shows("[1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 10, 11, 12]")
def operands_are_evaluated_in_order(ctx, args, attrs):
    log, items = [], [0, 0]
    note(log, 1) - (note(log, 2) - note(log, 3))
    max([note(log, 4), note(log, 5)])
    note(log, 6) < note(log, 7) > note(log, 8) < note(log, 99)
    items[note(log, 0)] = note(log, 9)
    items[note(log, 1)] += note(log, 10)
    note(log, 11) if note(log, 0) * log.pop() == 0 else note(log, 99)
    note(log, 12) or note(log, 99)
    show(value=log)


@shows("[[[1, 2, 1, 2], [1, 2, 1, 2]], [1], [1, 2, 1, 2, 3], 4]")
def lists_are_shared(ctx, args, attrs):
    a = [1]
    twice, copy = [a] * 2, a[:]
    a += [2]
    a.extend(a)
    args[0].get_shape().pop()
    show(value=[twice, copy, [*a, 3], args[0].get_shape()[-1]])


@shows("[[3, 2, 1, 0], 7, 2, [[0, 1], [1, 0]], 5]")
def loops_are_pythons(ctx, args, attrs):
    items, x, total = [3], 7, 0
    for item in items:
        if item > 0:
            items.append(item - 1)
    while True:
        total += 1
        if total == 1:
            continue
        break
    for i in range(10**15):
        if i == 5:
            break
    show(value=[items, x, total, [[y, x] for x, (y, _) in [(1, (0, 0)), (0, (1, 1))]], i])


@shows("['é', 'ba', 3, True, 'abab', 12, True, 1e+16, 0.0001, PrimeType.BOOL, None]")
def strings_and_floats(ctx, args, attrs):
    text = "abé"
    numbers = [int("12"), isinf(float("-inf")), sqrt(1e32), 1e-4, PrimeType.BOOL, None]
    show(value=[text[-1], text[1::-1], len(text), "bé" in text, text[:2] * 2, *numbers])


@shows("[?, True, ?, ?, False, ?, False, True, False, ?]")
def names_and_unknowns_compare(ctx, args, attrs):
    n, u, _ = args[0].get_shape()
    lists = [[n, 1] == [u, 2], [n, 1] == [u, 1]]
    show(value=[n + 0, n == n, n == 1, u == u, *lists, n is None, 1 in [u, 1], n < n, 2 in [u, 1]])


@shows("[False, True, ?, ?, ?, False, True, ?, ?, ?]")
def logic_has_three_values(ctx, args, attrs):
    u = args[0].get_shape()[1] > 0
    no, yes = len(args) == 0, len(args) > 0
    lists = [all([u, no]), any([u, yes]), all([u, yes]), [x for x in [1] if u], 1 if u else 1]
    show(value=[u and no, u or yes, u and yes, not u, u or 1, *lists])


@shows("[?, ?, ?, ?, ?, False, False, False, False, True]")
def an_unknown_argument(ctx, args, attrs):
    x = args[1]
    known = [is_known(args[0].get_shape()), is_known([[UNKNOWN]]), is_known([[4], "text"])]
    unknown = [
        x.get_shape()[0],
        x.get_rank(),
        x.get_elem_type(),
        x.get_value(),
        prod(x.get_shape()),
    ]
    show(value=[*unknown, x.has_shape(), x.has_value(), *known])


@gives("float32[n,m,?,?]", pending=1)
def an_assertion_waits_once(ctx, args, attrs):
    for size in args[0].get_shape():
        assert size > 0
    n = args[0].get_shape()[0]
    ctx.set_out_shape([n, "m", UNKNOWN, f"{n}2"])


@gives(UNCHANGED, pending=1)
def a_guarded_failure_waits(ctx, args, attrs):
    shape = args[0].get_shape()
    assert shape[1] < 9 or shape[9] == 1


def checked(size):
    sizes = []
    sizes.append(size)
    assert size > 0
    return sizes


@gives(UNCHANGED, pending=1)
def a_skipped_assertion_waits(ctx, args, attrs):
    checked(0) if args[1].get_rank() else None


@gives("float32[...]", pending=1)
def a_skipped_change_stops(ctx, args, attrs):
    shape = [1]
    note(shape, 2) if args[1].get_rank() else None
    ctx.set_out_shape(shape)


@gives("float32[...]", pending=1)
def a_change_at_an_unknown_place_stops(ctx, args, attrs):
    shape = [1, 2]
    shape[args[1].get_rank()] = 3
    ctx.set_out_shape(shape)


def set_and_stop(ctx, args):
    ctx.set_out_elem_type(PrimeType.BOOL)
    if args[1].get_rank() > 1:
        ctx.set_out_elem_type(PrimeType.BOOL, 1)


@gives("bool[...]", "?[...]", "?[...]", "float32[...]", pending=1)
def a_stop_keeps_the_types_that_are_settled(ctx, args, attrs):
    set_and_stop(ctx, args)
    ctx.set_out_elem_type(PrimeType.INT_S8, 2)


@gives("?[...]", pending=1)
def a_stop_looks_round_the_loop(ctx, args, attrs):
    for each in args:
        ctx.set_out_elem_type(PrimeType.BOOL)
        for _ in each.get_shape():
            pass


@gives("float32[?,?,?]", "?[...]", "float32[n,?,n]")
def results_are_set_apart(ctx, args, attrs):
    ctx.set_out_dim(args[1].get_rank(), 1)
    ctx.set_out_type(args[1], 1)
    ctx.set_out_height(5, 1)
    ctx.set_out_dim(-1, ctx.get_out_shape(2)[0], 2)


@fails("'late' is read before it is assigned")
def an_unassigned_variable(ctx, args, attrs):
    if len(args) == 0:
        late = 1
    ctx.set_out_shape([late])


@fails(
    "an assertion failed (corner_rules.py:LINE: assert size > 0; -3 > 0 is false; size = -3; "
    "called from corner_rules.py:LINE)"
)
def a_failure_in_a_helper(ctx, args, attrs):
    checked(-3)


@fails(
    "index 3 is out of range for a length of 3 (corner_rules.py:LINE: shape[x.get_rank()]; "
    "shape = ['n', ?, 4], x = float32[n, ?, 4])"
)
def an_index_out_of_range(ctx, args, attrs):
    x, shape = args[0], args[0].get_shape()
    shape[x.get_rank()]


@fails("can't have the negative size -1")
def a_negative_size(ctx, args, attrs):
    ctx.set_out_dim(0, 1 - len(args))


@fails("expected a list of four, as NCHW")
def nchw_needs_four(ctx, args, attrs):
    args[0].get_shape().get_height()


@fails("it has 1 result(s), not 2")
def fixed_results(ctx, args, attrs):
    ctx.set_res_num(len(args))


@fails("a list holds itself")
def a_cycle(ctx, args, attrs):
    a = [1]
    a.append(a)
    assert a == a[:]


@fails("[1, [1, [1, [1, [1, [1, [1, [1, [...]]]]]]]]]")
def a_cycle_is_shown(ctx, args, attrs):
    a = [1]
    a.append(a)
    assert len(a) == 0, a


def forever(n):
    return forever(n + 1)


@fails("calls nest more than 64 deep")
def endless_recursion(ctx, args, attrs):
    forever(0)


@fails("an integer overflows 64 bits")
def a_huge_power(ctx, args, attrs):
    len(args) ** 10**15


@fails(TOO_LONG)
def an_endless_loop(ctx, args, attrs):
    while args:
        pass


@fails(TOO_LONG)
def a_huge_repeat(ctx, args, attrs):
    args * 2**62


@fails(TOO_LONG)
def a_huge_range(ctx, args, attrs):
    sum(range(10**15))


@fails(TOO_LONG)
def a_huge_string(ctx, args, attrs):
    text = "ab"
    for _ in range(60):
        text += text


@fails(TOO_LONG)
def a_huge_tree_of_few_lists(ctx, args, attrs):
    a = [1]
    for _ in range(60):
        a = [a, a]
    is_known(a)


def fork(n):
    return n <= 0 or fork(n - 1) or fork(n - 1)


@fails(TOO_LONG)
def a_recursion_that_only_an_unknown_guards(ctx, args, attrs):
    fork(args[1].get_rank())
