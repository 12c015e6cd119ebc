"""What air makes of rules, bodies and helpers."""

import functools
import math
import random
import textwrap
import typing

import pytest
from ir_as_python import compiled, source

import air

pytest_plugins = ["air_support"]

HELPERS = """
LIMITS = (3, -2, 7)
TABLE = {"low": 1, "high": [4, 5]}
ODD = {1, 3, 5}
def scale(x, by=2, *, plus=LIMITS[0]): return x * by + plus
def total(first, *others): return first - sum(others)
def apply(function, x): return function(x)
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
def bump(x, step):
    step += 1
    return x + step
double, negate = (lambda x: 2 * x), (lambda x: -x)
adder = lambda a: lambda b: a + b
add_three = adder(3)
triple = functools.partial(scale, by=3)
stepped = functools.partial(bump, step=4)
class Base:
    k = 5
    def f(self, x): return x + self.k
class Derived(Base):
    def f(self, x): return super().f(x) * self.g(x) + Base.f(self, 1)
    @staticmethod
    def g(x): return x - 1
    def __call__(self, x): return self.f(x=x)
thing = Derived()
"""

# Each is the body of a function of two lists, xs and ys, and an integer, n.
PROGRAMS = [
    "return n - (n - 1) // -2 % 3, -n ** 2, ~n & 6 | 1 ^ n << 2 >> 1, +n / 4, -1.5, -2 ** 2",
    "return 0 <= n < len(xs) != 2, n in xs, n not in ODD, n in {1, 2}, xs is not None",
    "return n and xs or ys, not n, xs if n else ys, 1 and n, 0 and n, n or 0 or xs",
    "return xs[n], xs[1:], xs[::-1], xs[:n:2], LIMITS[n], LIMITS[1:], LIMITS.index(7)",
    "return [n, *xs, 1, 2, *range(n), *ys], [*xs], (), (n,)",
    "return [x * y for x in xs if x for y in ys if y > 0 if y != x for _ in range(2)]",
    "return [LIMITS for LIMITS in LIMITS], LIMITS, [n for n in xs], n",
    "return list(enumerate(xs, n)), list(enumerate(xs, start=1)), list(enumerate(xs))",
    "return sorted(xs, reverse=True), sorted(xs, reverse=n > 0), sorted(xs, reverse=False)",
    "return list(zip(xs, ys, strict=True))",
    "return list(zip(xs, ys, xs, strict=n > 0)), list(zip(xs, ys, strict=False))",
    "return sum(xs, n), sum((x for x in xs), start=2), sum([xs, ys], []), math.prod(xs, start=n)",
    "return min(xs, default=n), max((y for y in ys), default=None), max(n, *xs, 0)",
    "return math.inf, -math.inf, math.pi, math.log(8, 2), math.floor(n / 2), divmod(n, 3)",
    "return f'{n} of {len(xs)!s}', typing.cast(int, n), TABLE['high'], TABLE['low']",
    "return air.is_known([n, air.UNKNOWN]), air.is_known(xs)",
    "return scale(n), scale(n, 5), scale(plus=n, x=1), total(n), total(n, 1, *xs)",
    "return apply(double, n), apply(negate, n), apply(abs, n), apply(thing.f, n), add_three(n)",
    "return even(abs(n)), triple(n), stepped(n), thing(n)",
    "a = b = xs + ys\na.append(n)\nreturn b",
    "first, *middle, before, last = xs\nreturn first, middle, before, last",
    "*most, last = xs\nhead, *tail = ys\nreturn most, last, head, tail",
    "(a, b), c = (n, 1), 2\na, b = b, a\nreturn a, b, c",
    "'''A docstring.'''\nk: int\nk: int = n\nk //= 2\nxs[0] -= k\npass\nreturn xs",
    "while n < 9:\n n += 1\n if n % 2: continue\n elif n in xs: break\n else: ys += [n]\nreturn ys",
    "for i, (x, y) in enumerate(zip(xs, ys)):\n assert x != y, f'at {i}'\nreturn",
]


def outcome(function, *arguments):
    def plain(value):
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    try:
        return plain(function(*plain(arguments)))
    except (AssertionError, IndexError, ValueError):
        return "fails"


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_translation_computes_what_python_does(spec_of, program):
    text = f"{HELPERS}def rule(xs, ys, n):\n{textwrap.indent(program, '  ')}\n"
    original = {"air": air, "functools": functools, "math": math, "typing": typing}
    exec(text, original)
    translated = compiled(spec_of(text + "REGISTER_OP('A').type_and_shape_inference(rule)"))
    rng, outcomes = random.Random(5), []
    for _ in range(60):
        xs, ys = ([rng.randint(-3, 5) for _ in range(rng.randint(0, 4))] for _ in range(2))
        n = rng.randint(-3, 4)
        outcomes.append(outcome(original["rule"], xs, ys, n))
        assert outcome(translated["rule"], xs, ys, n) == outcomes[-1], (xs, ys, n)
    assert outcomes.count("fails") < len(outcomes)


@pytest.mark.parametrize(
    ("written", "emitted"),
    [
        ("ctx.set_out_shape([])", "ctx.set_out_shape([], 0)"),
        ("ctx.set_out_dim(result=2, size=3, axis=1)", "ctx.set_out_dim(1, 3, 2)"),
        ("ctx.set_out_type(pair)", "ctx.set_out_type('pair', 0)"),
        ("ctx.set_out_type(pair.get_name(), 1)", "ctx.set_out_type('pair', 1)"),
        ("ctx.set_res_num(n=2)", "ctx.set_res_num(2)"),
        ("attrs.get('a')", "attrs.get('a')"),
        ("attrs.get(fallback=1, name='a')", "attrs.get('a', 1)"),
        ("x = PrimeType.BFLOAT_16", "x = PRIME_TYPE_BFLOAT_16"),
        ("x = [UNKNOWN, -9223372036854775808]", "x = [unknown(), (-9223372036854775808)]"),
        ("x = math.nan", "x = float('NaN')"),
        (
            "args[1, 2] = args[()].reshape(2, 3).shape",
            "args[1, 2] = args[()].reshape([2, 3]).shape",
        ),
        ("x = undefined + 1", "x = (undefined + 1)"),
        ("x = undefined(args)", "x = [undefined, [args]]"),
    ],
)
def test_the_form_of_a_statement(spec_of, written, emitted):
    spec = spec_of(f"""
        pair = REGISTER_TY("pair", TypeTrait.RECORD)
        def rule(ctx, args, attrs):
            {written}
        REGISTER_OP("A").type_and_shape_inference(rule)
    """)
    assert source(spec["functions"][0]).splitlines()[1:] == [f"    {emitted}"]


def test_statements_carry_their_line_and_text(spec_of):
    (rule,) = spec_of("""
        def rule(ctx, args, attrs):
            x = "é"; assert x  ==  "é"  # Why.
            for a in args:
                assert (a,  # Why not.
                        x) != 1
        REGISTER_OP("A").type_and_shape_inference(rule)
    """)["functions"]
    statements = [*rule["statements"], *rule["statements"][-1]["body"]]
    assert rule["place"] == {"file": "d.py", "line": 2}
    assert [(each["line"], each["text"]) for each in statements] == [
        (3, 'x = "é"'),
        (3, 'assert x  ==  "é"'),
        (4, "for a in args:"),
        (5, "assert (a, x) != 1"),
    ]


def test_a_factory_gives_one_function_for_each_distinct_constant(spec_of):
    spec = spec_of(
        """
        from rules import of_rank
        for i, rank in enumerate([2, 3, 2, 3]):
            REGISTER_OP(f"A{i}").type_and_shape_inference(of_rank(rank))
        """,
        rules="""
        def check(arg, rank): assert arg.get_rank() == rank
        def of_rank(rank):
            def rule(ctx, args, attrs): check(args[0], rank)
            return rule
        """,
    )
    assert [op["rule"] for op in spec["operators"]] == ["of_rank_rule", "of_rank_rule_2"] * 2
    assert [f["name"] for f in spec["functions"]] == ["of_rank_rule", "check", "of_rank_rule_2"]
    assert "check(args[0], 3)" in source(spec["functions"][2])
    assert {f["place"]["file"] for f in spec["functions"]} == {"rules.py"}


def test_functions_that_differ_only_in_a_distant_callee_stay_apart(spec_of):
    spec = spec_of("""
        def make(k):
            def last(n): return k if n == 0 else middle(n - 1)
            def middle(n): return last(n)
            return lambda ctx, args, attrs: middle(3)
        for k in (1, 2, 1):
            REGISTER_OP("A").type_and_shape_inference(make(k))
    """)
    functions = compiled(spec)
    assert [functions[op["rule"]](0, 0, 0) for op in spec["operators"]] == [1, 2, 1]
    assert len(spec["functions"]) == 6


def test_a_branch_that_constants_rule_out_is_left_out(spec_of):
    spec = spec_of("""
        class Rule(TypeRule):
            def __init__(self, version, check=None):
                super().__init__(f"Rule {version}")
                self.version, self.check = version, check
            def rule(self, ctx, args, attrs):
                super().rule(ctx, args, attrs)
                if self.check is not None:
                    self.check(args)
                if self.version in (1, 2) and attrs.has("old"):
                    return attrs.get("old")
                if not self.version < 13:
                    return args[1]
                return attrs.get("axes")
        def check(args): assert args
        for rule in (Rule(1), Rule(13, check)):
            REGISTER_OP("A").type_and_shape_inference(rule)
    """)
    old, new, _ = (source(function).split() for function in spec["functions"])
    assert " ".join(old) == (
        "def Rule_1(ctx, args, attrs): None "
        "if attrs.has('old'): return attrs.get('old') return attrs.get('axes')"
    )
    assert " ".join(new) == "def Rule_13(ctx, args, attrs): None check(args) return args[1]"


def test_a_helper_can_be_given_the_name_of_an_attribute(spec_of):
    spec = spec_of("""
        def pair(attrs, name, fill): return attrs.get(name, [fill, fill])
        def rule(ctx, args, attrs): return pair(attrs, "pads", 0), pair(attrs, "strides", 1)
        REGISTER_OP("A").type_and_shape_inference(rule)
    """)
    assert [source(function) for function in spec["functions"][1:]] == [
        "def pair(attrs, fill):\n    return attrs.get('pads', [fill, fill])",
        "def pair_2(attrs, fill):\n    return attrs.get('strides', [fill, fill])",
    ]


def test_every_form_of_rule_has_three_parameters(spec_of):
    spec = spec_of("""
        class Loose(TypeRule):
            def rule(self, *args, **kwargs): assert True
        def general(k, ctx, args, attrs): return k
        rules = [Loose, TypeRule, functools.partial(general, 7)]
        for k in (8, 9):
            rules.append(lambda ctx, args, attrs, k=k: k)
        for rule in rules:
            REGISTER_OP("A").type_and_shape_inference(rule)
    """)
    functions = compiled(spec)
    assert [functions[op["rule"]](0, 0, 0) for op in spec["operators"]] == [None, None, 7, 8, 9]


def test_a_keyword_of_a_body_is_an_attribute_or_else_its_default(spec_of):
    spec = spec_of("""
        def body(x, y, *, gain=2, typo): y[0] = x[0] * gain
        REGISTER_OP("A").add_attr("gain", 1, "").body(body)
        REGISTER_OP("B").body(body)
    """)
    assert [source(function) for function in spec["functions"]] == [
        "def body(x, y, *, gain, typo):\n    y[0] = (x[0] * gain)",
        "def body_2(x, y, *, typo):\n    y[0] = (x[0] * 2)",
    ]
