"""Each fault that the validator knows, by a spec that has that fault and no other."""

import copy
import json
import random
import subprocess

import pytest
from od_support import BUILD, domain, function, od, operator, rule, save


def node(kind, *operands, **fields):
    return {"kind": kind, "operands": operands} | fields


def name(text):
    return node("NAME", name=text)


def string(text):
    return node("CONSTANT", constant={"string_value": text})


def method(target, called, *operands):
    return node("METHOD", name(target), *operands, name=called)


def evaluate(expression):
    return node("EVALUATE", expression)


def with_op(**fields):
    return domain(operator(**fields))


def with_types(*types):
    return domain(types=types)


def with_attribute(**fields):
    return with_op(attributes=[{"name": "a", "type": "INT"} | fields])


def with_arguments(*arguments):
    filled = [{"name": f"x{i}", "type": "tensor"} | each for i, each in enumerate(arguments)]
    return with_op(arg_num=len(filled), arguments=filled)


def with_einsum(text, **fields):
    return with_op(rule="", arg_num=2, einsum=text, **fields)


def in_rule(*statements, helpers=()):
    return domain(functions=[rule(*statements), *helpers])


def in_body(*statements, parameters="x y", **fields):
    body = function("body", parameters, *statements, **fields)
    return domain(operator(body="body"), functions=[rule(), body])


def record(type_name, member_type):
    return {"name": type_name, "trait": "RECORD", "members": [{"name": "m", "type": member_type}]}


def pointer(type_name, target):
    return {"name": type_name, "trait": "POINTER", "target": target}


def elifs(count):
    statement = node("RETURN")
    for _ in range(count):
        statement = node("IF", name("args"), else_body=[statement])
    return statement


ONE = node("CONSTANT", constant={"int_value": 1})
SQUARES = node("COMPREHENSION", name("i"), name("i"), name("args"))
READS_AXIS = function("helper", "given", evaluate(method("given", "get", string("axis"))))
CALLS_HELPER = evaluate(node("CALL", name("attrs"), name="helper"))
AXIS = [{"name": "axis", "type": "INT"}]

FAULTY = [
    (domain(name=""), "name: domain: it has no name"),
    (domain(name="a b"), "a name is a letter"),
    (domain(name="ai.onnx.ml"), "reserved"),
    (domain(id=None), "id: domain D: it has no id"),
    (domain(id=48), "reserved"),
    (domain(id=64), "6 bits"),
    (domain(*(operator(f"O{i}") for i in range(1025))), "operator O1024: a domain has opcodes"),
    (domain(description="x" * (17 << 20)), "the most is 16777216"),
    (with_types({"name": "t"}), "types[0]: type t: it needs a trait"),
    (with_types(*[{"name": "t", "trait": "ARRAY"}] * 2), "already taken, at types[0]"),
    (with_types({"name": "t", "trait": "PRIMITIVE"}), "exactly one prime type"),
    (with_types({"name": "t", "trait": "ARRAY", "dims": {"sizes": [-2]}}), "-2 is negative"),
    (with_types({"name": "t", "trait": "ARRAY", "prime_types": [64]}), "can't be VOID"),
    (with_types({"name": "t", "trait": "RECORD", "dims": {}}), "only an array has"),
    (with_types(pointer("p", "")), "needs a target"),
    (with_types(record("r", "gone")), "member m: its type 'gone' is not declared"),
    (with_types(record("a", "b"), record("b", "a")), "contains itself"),
    (with_types(pointer("p", "p")), "contains itself"),
    (with_op(name="a\nb"), "operator a\\x0ab: the name is not an identifier"),
    (with_op(description=" \n"), "operators[0]: operator OP: it has no description"),
    (with_op(arg_num=None), "(arg_num)"),
    (with_op(properties=[]), "(prop)"),
    (with_op(rule="", place={"file": "d.py", "line": 7}), "d.py:7: operator OP: it has no type"),
    (with_op(rule="gone"), "its rule 'gone' is not among the functions"),
    (with_op(res_num=4000000000), "the most is 1024"),
    (domain(operator(), operator(since_version=1)), "already taken, at operators[0]"),
    (with_op(arg_num=2, arguments=[{"name": "x", "type": "tensor"}]), "arg_num is 2, but 1"),
    (with_arguments({"name": "x"}, {"name": "x"}), "arguments[1]: operator OP: argument x: the"),
    (with_arguments({"type": "gone"}), "its type 'gone' is not declared"),
    (with_arguments({"optional": True}, {}), "must be optional too"),
    (with_arguments({"variadic": True}, {}), "must come last"),
    (with_op(attributes=AXIS * 2), "attribute axis: the name is already taken"),
    (with_attribute(type=None), "it needs a type"),
    (with_attribute(default_value={"float_value": 1.5}), "not of its type, INT"),
    (with_attribute(type="INTS", default_value={"list_value": {"items": [{}]}}), "type, INTS"),
    (with_attribute(type="TENSOR", default_value={"int_value": 1}), "can't have a default"),
    (with_attribute(required=True, default_value={"int_value": 1}), "it is required"),
    (with_op(properties=["FAST"]), "'FAST' is not a property"),
    (with_op(category="MATH"), "'MATH' is not a category"),
    (with_op(properties=["EXPR", "STMT"]), "EXPR and STMT contradict"),
    (with_op(properties=["LOAD", "STORE"]), "LOAD and STORE contradict"),
    (with_op(category="STMT"), "EXPR contradicts the category STMT"),
    (with_op(properties=["LEAF"]), "LEAF contradicts"),
    (with_op(properties=["COMPARE"]), "two arguments"),
    (with_op(res_num=0), "EXPR needs a result"),
    (with_einsum("i,i", properties=["NOT_EXEC"]), "NOT_EXEC contradicts"),
    (with_einsum("i,i,i"), "terms for 3 operand(s)"),
    (with_einsum("i,i->j"), "'j' is in no operand"),
    (with_einsum("i,i->ii"), "more than once"),
    (with_einsum("i,*"), "'*' is not a label"),
    (with_einsum("i,i->i,i"), "only one term"),
    (with_einsum("...i...,i"), "more than one ellipsis"),
    (with_einsum("i,i", res_num=2), "exactly one result"),
    (with_op(einsum="i"), "stands for both"),
    (domain(functions=[rule(), rule()]), "functions[1]: function rule: the name is already"),
    (domain(functions=[function("rule", "ctx")]), "just ctx, args and attrs"),
    (domain(functions=[function("rule", "a a b")]), "'a' is repeated"),
    (in_body(parameters="x"), "no parameters for the results, and doesn't return them"),
    (in_body(parameters="x y z"), "takes 3 parameter(s)"),
    (in_body(keywords=["alpha"]), "its body reads the attribute 'alpha'"),
    (in_body(evaluate(method("x", "get_shape"))), "which only a rule can"),
    (in_body(evaluate(node("BUILTIN", name="unknown"))), "which only a rule can"),
    (in_body(node("RETURN", name("x"))), "returns a value"),
    (in_rule(evaluate(node("BUILTIN", ONE, name="exp"))), "which only a body can"),
    (in_rule(evaluate(node("FIELD", ONE, name="shape"))), "which only a body can"),
    (in_rule(evaluate(node("INDEX", ONE, ONE, ONE))), "which only a body can"),
    (in_rule(CALLS_HELPER, helpers=[READS_AXIS]), "its rule reads the attribute 'axis'"),
    (
        domain(
            operator(attributes=AXIS), operator("OTHER"), functions=[rule(CALLS_HELPER), READS_AXIS]
        ),
        "operator OTHER: its rule reads the attribute 'axis'",
    ),
    (in_rule(evaluate(method("attrs", "has", name("args")))), "a constant string"),
    (in_rule(evaluate(method("ctx", "set_out_type", string("gone")))), "'gone' is not declared"),
    (in_rule(evaluate(method("ctx", "get_shape"))), "'ctx' has no method 'get_shape'"),
    (in_rule(evaluate(method("ctx", "explode"))), "no method 'explode'"),
    (in_rule(evaluate(method("ctx", "set_out_dim", ONE))), "2 to 3 operand(s), not 1"),
    (in_rule(evaluate(node("BUILTIN", name="open"))), "no built-in 'open'"),
    (in_rule(evaluate(node("BUILTIN", ONE, ONE, name="round"))), "1 operand(s), not 2"),
    (in_rule(evaluate(node("FIELD", ONE, name="U"))), "'U' is not a field"),
    (in_rule(evaluate(node("FIELD", ONE, name="T"))), "only a body that returns whole arrays"),
    (in_rule(CALLS_HELPER), "the function 'helper' is not defined"),
    (in_rule(evaluate(node("CALL", name="rule"))), "3 operand(s), not 0"),
    (in_rule(evaluate(name("n"))), "statements[0].operands[0]: function rule: the name 'n' is not"),
    (in_rule(node("ASSIGN", name("n"), name("n"))), "read before it is assigned"),
    (in_rule(evaluate(SQUARES), evaluate(name("i"))), "'i' is not defined"),
    (in_rule(node("ASSIGN", ONE, ONE)), "a target must be"),
    (in_rule(node("ASSIGN", name("a;"), ONE)), "'a;' is not an identifier"),
    (in_rule(node("UPDATE", name("args"), ONE, name="and")), "not 'and'"),
    (in_rule(node("IF", ONE, body=[node("BREAK")])), "'break' is outside a loop"),
    (in_rule(node("WHILE", ONE, else_body=[node("RETURN")])), "takes no 'else_body'"),
    (in_rule({}), "needs a 'kind'"),
    (in_rule(node("ASSERT")), "ASSERT takes 1 to 2"),
    (in_rule(evaluate(node("SLICE", ONE))), "SLICE takes 4"),
    (in_rule(evaluate(node("BINARY", ONE, ONE, name="@"))), "not a binary operator"),
    (in_rule(evaluate(node("COMPARE", ONE, ONE))), "needs 1 comparison(s)"),
    (in_rule(evaluate(node("COMPARE", ONE, ONE, comparisons=["<>"]))), "not a comparison"),
    (in_rule(elifs(90)), "each 'elif'"),
    (domain(colour=1), "spec.json: DomainSpec has no field 'colour'"),
    (with_op(arg_num=-1), "spec.json: operators[0].arg_num: expected an integer from 0"),
    (with_op(properties="EXPR"), "operators[0].properties: expected a list"),
    (with_op(properties=["EXPR", ["ATTR"]]), "properties[1]: expected a string, not a list"),
    (with_attribute(type="LONG"), "expected one of BOOL INT"),
    (with_attribute(default_value={"int_value": 1, "bool_value": True}), "is a second"),
    (with_op(argNum=1), "'argNum' is given twice"),
    ([], "is a JSON object"),
]

READS_LATER = node("IF", name("i"), body=[evaluate(name("last"))])
VALID = [
    domain(id=0),
    with_types(record("link", "next"), pointer("next", "link")),
    with_types(*(record(f"r{i + 1}", f"r{i}") for i in range(50000, -1, -1)), pointer("r0", "r1")),
    with_attribute(type="FLOATS", default_value={"listValue": {"items": [{"intValue": "1"}]}}),
    with_einsum("...α, α0 -> 0..."),
    in_rule(elifs(89)),
    in_rule(node("ASSIGN", name("größe"), SQUARES)),
    in_rule(node("FOR", name("i"), ONE, body=[READS_LATER, node("ASSIGN", name("last"), ONE)])),
    in_rule(evaluate(node("CALL", name("ctx"), name("args"), name("attrs"), name="rule"))),
    domain(
        operator(attributes=AXIS),
        operator(since_version=13),
        functions=[rule(CALLS_HELPER), READS_AXIS],
    ),
]


@pytest.mark.parametrize(("spec", "words"), FAULTY, ids=[words for _, words in FAULTY])
def test_a_fault_is_reported_once_with_its_place(tmp_path, spec, words):
    (line,) = od(tmp_path, "check", save(tmp_path, spec), status=2).splitlines()
    assert words in line


@pytest.mark.parametrize("spec", VALID)
def test_what_only_looks_wrong_is_accepted(tmp_path, spec):
    assert not od(tmp_path, "check", save(tmp_path, spec))


def test_built_in_domains_may_use_what_is_reserved(tmp_path):
    assert not od(tmp_path, "check", save(tmp_path, domain(name="ai.onnx", id=63)), "--built-in")


def test_all_faults_come_at_once_up_to_a_hundred(tmp_path):
    spec = domain(*({"name": f"O{i}"} for i in range(30)))
    lines = od(tmp_path, "check", save(tmp_path, spec), status=2).splitlines()
    assert len(lines) == 101
    assert lines[-1] == "and 20 more"


def test_rules_that_share_too_much_are_refused_rather_than_followed(tmp_path):
    calls = [evaluate(node("CALL", name=f"h{i}")) for i in range(5000)]
    helpers = [function(f"h{i}", "") for i in range(5000)]
    spec = domain(*(operator(f"O{i}") for i in range(1000)), functions=[rule(*calls), *helpers])
    assert "steps" in od(tmp_path, "check", save(tmp_path, spec), status=2)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{\r\n"name": "D",\r\n"id" 3}', "spec.json:3: not valid JSON"),
        (b"", "spec.json:1: not valid JSON"),
        (b'{"name": "\xff"}', "UTF-8"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'{"functions": [{"statements": [' + b'{"body": [' * 100000, "nests more than 90"),
    ],
    ids=["syntax", "empty", "bytes", "utf-16", "deep"],
)
def test_broken_json_is_refused(tmp_path, content, words):
    (tmp_path / "spec.json").write_bytes(content)
    assert words in od(tmp_path, "check", "spec.json", status=2)


def slots(tree):
    """Every container in the tree, with each of its keys."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from slots(value)


def test_a_scrambled_spec_is_generated_or_refused(tmp_path):
    rng = random.Random(5)
    texts = map(json.dumps, [*VALID, *(spec for spec, _ in FAULTY if spec)])
    specs = [json.loads(text) for text in texts if len(text) < 2000]
    parts = {}
    for spec in specs:
        for container, key in slots(spec):
            parts.setdefault(key, []).append(container[key])
    statuses = set()
    for _ in range(200):
        spec = copy.deepcopy(rng.choice(specs))
        container, key = rng.choice(list(slots(spec)))
        container[key] = rng.choice(parts[key])
        command = [BUILD / "bin/einloom-od", "gen", save(tmp_path, spec), "-o", "out"]
        statuses.add(subprocess.run(command, cwd=tmp_path, capture_output=True).returncode)
    assert statuses == {0, 2}
