"""Each fault is reported once, at its line, and leaves a DomainSpec that is otherwise whole."""

import textwrap

import pytest
from ir_as_python import source

pytest_plugins = ["air_support"]

RULE = """\
SIZES, TABLE = [1, 2], {{"a": 1}}
def helper(a, b=1): return a
def loose(**options): return 1
def rule(ctx, args, attrs):
{}
op = REGISTER_OP("A").description("a").set_arg_num(1).add_prop(OprProp.EXPR)
op.type_and_shape_inference(rule)
"""
IN_A_RULE = [
    ("x = float(open('f').read())", "open cannot be called"),
    ("print(args)", "an assert's message"),
    ("x = math.fsum([2])", "math.fsum cannot be called"),
    ("x = REGISTER_OP('B')", "REGISTER_OP cannot be called"),
    ("x = {1: 2}", "a dictionary"),
    ("x = {a for a in args}", "a set"),
    ("x = TABLE[args[0]]", "TABLE: a value of type dict cannot be a constant"),
    ("x = b'a'", "bytes cannot be a constant"),
    ("x = 9223372036854775808", "does not fit in 64 bits"),
    ("x = '\\ud800'", "not valid Unicode"),
    ("x = PrimeType.FLOAT32", "PrimeType.FLOAT32 cannot be read"),
    ("x = helper; x(1)", "a function or a class is not a value"),
    ("x = lambda: 1; x()", "a lambda"),
    ("args[0](1)", "depends on the call"),
    ("x = (y := 1) + y", "':='"),
    ("args @= args", "'@='"),
    ("x = f'{args:>3}'", "f-string"),
    ("assert args, '%d' % 1", "'%'"),
    ("yield 1", "'yield'"),
    ("ctx.shape = 1", "assigning to an attribute"),
    ("SIZES[0] = 1", "SIZES is a constant"),
    ("SIZES.append(1)", "SIZES is a constant"),
    ("args.sort()", "use sorted()"),
    ("args.pop(index=1)", "takes no keywords"),
    ("ctx.set_out_shape([], output=1)", "unexpected keyword argument 'output'"),
    ("attrs.get(str(1))", "use an f-string"),
    ("helper()", "missing a required argument: 'a'"),
    ("helper(*args)", "'*' cannot fill"),
    ("helper(**args)", "'**'"),
    ("loose()", "takes **options"),
    ("x = zip(*args)", "'*' in this place"),
    ("x = max(args, key=len)", "takes no key="),
    ("x = max(1, 2, default=3)", "takes one list"),
    ("for a, *b in args: x = a", "'*' in this target"),
    ("for a in args: break\nelse: x = a", "'else' after a loop"),
    ("def inner(): return 1\nx = inner()", "a function inside a function"),
    ("import os\nx = os.getpid()", "'import'"),
    ("raise ValueError", "use assert"),
    ("try: x = 1\nexcept Exception as e: y = 2", "'try'"),
    ("with args as x: y = x", "'with'"),
    ("match args:\n case [x]: pass", "'match'"),
    ("del args[0]", "'del'"),
    ("global SIZES", "'global'"),
    pytest.param(
        "assert (args, 'why')",
        "always holds",
        marks=pytest.mark.filterwarnings("ignore::SyntaxWarning"),
    ),
]


@pytest.mark.parametrize(("text", "words"), IN_A_RULE)
def test_outside_the_subset(describe, require_valid, text, words):
    loaded = describe(RULE.format(textwrap.indent(text, "  ")))
    (fault,) = map(str, loaded.faults)
    assert fault.startswith("d.py:6: ") and words in fault and fault.endswith(")")
    require_valid(loaded.spec)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CREATE_DOMAIN('E', 2)", "already created at d.py:1"),
        ("REGISTER_OP(3)", "an operator's name must be a string, not 3"),
        ("REGISTER_OP('A').set_arg_num(-1)", "cannot be -1"),
        ("REGISTER_OP('A').since_version('2')", "a version cannot be '2'"),
        ("REGISTER_OP('A').add_arg('X', 'tensor', '')", "what REGISTER_TY returns"),
        ("REGISTER_OP('A').add_prop('EXPR')", "such as OprProp.EXPR"),
        ("REGISTER_OP('A').set_category(OprProp.EXPR)", "such as OprCat.EXPR"),
        ("REGISTER_OP('A').add_attr('a', [], '')", "attribute a: its type does not follow"),
        ("REGISTER_OP('A').add_attr('a', 2**70, '')", "64 bits"),
        ("REGISTER_OP('A').add_attr('a', 1, '', type=int)", "such as AttrType.INT"),
        ("REGISTER_OP('A').type_and_shape_inference(len)", "cannot be a rule"),
        ("REGISTER_OP('A').type_and_shape_inference(lambda a, b, c, d: 1)", "its parameter d"),
        ("REGISTER_OP('A').type_and_shape_inference(lambda *a: a)", "reads *a"),
        ("REGISTER_OP('A').body(None)", "None cannot be a body"),
        ("REGISTER_OP('A').body(lambda *xs: 1)", "a variadic argument is one list"),
        ("REGISTER_OP('A').body(eval('lambda x: 1'))", "cannot be found"),
        ("REGISTER_TY('t', 'ARRAY')", "such as TypeTrait.ARRAY"),
        ("REGISTER_TY('t', TypeTrait.ARRAY).set_dim(3)", "a list of sizes"),
        ("REGISTER_TY('t', TypeTrait.ARRAY).set_elem_type(float)", "such as PrimeType.FLOAT_32"),
        ("REGISTER_TY('t', TypeTrait.ARRAY).set_elem_type([])", "no element type"),
        ("REGISTER_OP('A').add_args()", "did you mean add_arg?"),
        ("REGISTER_OP('A').add_arg('X')", "TypeError"),
        ("import json; json.loads('{')", "JSONDecodeError"),
        ("raise ValueError('two\\nlines')", "two lines"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def f(:", "SyntaxError"),
    ],
)
def test_a_wrong_declaration(describe, text, words):
    (fault,) = map(str, describe(text).faults)
    assert fault.startswith("d.py:2: ") and words in fault


def test_all_faults_are_reported_and_the_rest_is_translated(describe):
    loaded = describe(
        """
        from shared import check
        def rule(ctx, args, attrs):
            check(args)
            with args as held:
                x = {}
            assert held == undefined
        REGISTER_OP("A").add_prop(1).type_and_shape_inference(rule)
        REGISTER_OP("B").type_and_shape_inference(lambda ctx, args, attrs: check(ctx))
        """,
        shared="def check(args):\n  raise ValueError",
    )
    places = [str(fault.place) for fault in loaded.faults]
    assert places == ["d.py:5", "d.py:6", "d.py:8", "shared.py:2"]
    rule = source(loaded.spec["functions"][0])
    assert "assert (None == undefined)" in rule


def test_an_exception_leaves_nothing_half_declared(describe):
    loaded = describe(
        """
        REGISTER_OP("A").type_and_shape_inference(lambda ctx, args, attrs: later(args))
        import broken
        def later(args): pass
        """,
        broken="import air\nair.REGISTER_OP('B').description(1 / 0)",
    )
    assert [str(fault.place) for fault in loaded.faults] == ["broken.py:2"]
    assert [operator["name"] for operator in loaded.spec["operators"]] == ["A"]
    assert "later" not in source(loaded.spec["functions"][0])


def test_a_rule_that_reads_a_loop_variable_is_refused(describe):
    (fault,) = describe("""
        for rank in (1, 2):
            def rule(ctx, args, attrs):
                assert args[0].get_rank() == rank
            REGISTER_OP(f"A{rank}").type_and_shape_inference(rule)
    """).faults
    assert str(fault).startswith("d.py:4: rank is assigned again") and "rank=rank" in fault.hint


def test_an_expression_too_deep_to_translate_is_refused(describe):
    (fault,) = describe(RULE.format("  x = " + " + ".join(["args"] * 700))).faults
    assert "nests too deeply" in fault.message


def test_what_replaces_a_wrong_declaration_is_no_fault_for_the_validator(describe, require_valid):
    loaded = describe("""
        t = REGISTER_TY(1, "ARRAY").set_dim(3).set_elem_type(float)
        (
            REGISTER_OP(None).description(None).set_arg_num("2").set_res_num(-1)
            .add_arg(1, t, "").add_arg(2, "t", "").add_attr("a", {}, "").add_prop("EXPR")
            .type_and_shape_inference(None).body(None)
        )
    """)
    assert len(loaded.faults) == 15
    require_valid(loaded.spec)
