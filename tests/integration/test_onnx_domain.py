"""The built-in domain ai.onnx: its descriptions, its rules and its page of the docs."""

import random
from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest
from google.protobuf import json_format
from onnx import defs, helper, numpy_helper

import onnx_operators
from node_test_data import node_tests
from service_api import Service, domain_pb, dtype_of, failure, inline

ROOT = Path(__file__).parents[2]
ONNX = {"name": "ai.onnx"}
OPSETS = range(7, 30)
Option = defs.OpSchema.FormalParameterOption


@pytest.fixture(scope="module")
def domains(daemon):
    return Service(daemon.address).domains


@pytest.fixture(scope="module")
def domain(domains):
    return domains.GetDomain(domain_pb.GetDomainRequest(domain=ONNX))


def default_of(attribute):
    """As onnx.helper would give it."""

    def plain(constant):
        value = getattr(constant, kind := constant.WhichOneof(constant.DESCRIPTOR.oneofs[0].name))
        if kind == "list_value":
            return [plain(item) for item in value.items]
        return value.encode() if kind == "string_value" else value

    return plain(attribute.default_value) if attribute.HasField("default_value") else None


def our_signature(op):
    attributes = {
        each.name: (each.Type.Name(each.type), each.required, default_of(each))
        for each in op.attributes
    }
    inputs = ["*" if each.variadic else "?" if each.optional else "" for each in op.arguments]
    return attributes, inputs, None if op.variadic_results else op.res_num


def their_signature(schema):
    attributes = {
        name: (each.type.name, each.required, helper.get_attribute_value(each.default_value))
        for name, each in schema.attributes.items()
        if name != "sparse_value"
    }
    if schema.name == "Constant":  # Its rule asks for one value, in all versions.
        attributes["value"] = ("TENSOR", False, None)
    marks = {Option.Single: "", Option.Optional: "?", Option.Variadic: "*"}
    inputs = [marks[each.option] for each in schema.inputs]
    # If any version has optional outputs, the rule counts them in all.
    newest = defs.get_schema(schema.name, OPSETS[-1])
    fixed = all(each.min_output == each.max_output for each in (schema, newest))
    return attributes, inputs, schema.min_output if fixed else None


def test_each_description_matches_onnx_in_each_opset(domain):
    ours, theirs = {}, {}
    for opset in OPSETS:
        for op in sorted(domain.spec.operators, key=lambda op: op.since_version):
            if op.since_version <= opset:
                ours[op.name, opset] = our_signature(op)
        for name in domain.opcodes:
            if defs.has(name, opset):
                theirs[name, opset] = their_signature(defs.get_schema(name, opset))
    differences = [
        f"{key}: {ours.get(key)} != {theirs.get(key)}"
        for key in sorted(ours.keys() | theirs.keys())
        if ours.get(key) != theirs.get(key)
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("name", onnx_operators.DOMAINS)
def test_the_master_file_and_the_table_in_the_docs_are_current(bin_dir, name):
    page, master = (path.read_text() for path in onnx_operators.DOMAINS[name])
    shown = onnx_operators.show_domain(bin_dir / "einloom", name)
    assert master == shown["master"], "run tools/onnx_operators.py"
    assert page == onnx_operators.with_table(page, shown), "run tools/onnx_operators.py"


def test_the_domain_can_be_used_but_not_removed(cli):
    assert "ScatterND" in cli.run("domain", "show", "ai.onnx")[0]
    assert "built in" in cli.refusal("domain", "remove", "ai.onnx")


def attribute_value(value):
    if isinstance(value, onnx.TensorProto):
        return {"tensor": inline(numpy_helper.to_array(value))}
    if isinstance(value, list):
        kind = {int: "ints", float: "floats"}.get(type(value[0]) if value else int, "strings")
        return {kind: {"values": value}}
    return {{int: "int_value", float: "float_value"}.get(type(value), "string_value"): value}


def typed(shape, dtype="float32"):
    """None is unknown, as a dimension, the shape or the type."""
    known = {} if dtype is None else {"dtype": dtype_of(dtype)}
    if shape is not None:
        keys = {int: "size", str: "name"}
        known["shape"] = {"dims": [{} if it is None else {keys[type(it)]: it} for it in shape]}
    return {"type": known}


def constant(values, dtype="int64"):
    return {"value": inline(np.array(values, dtype))}


def infer_request(name, arguments, attributes, opset=23, results=0):
    attributes = {key: attribute_value(value) for key, value in attributes.items()}
    use = {"name": name, "opset": opset, "attributes": attributes, "result_count": results}
    return domain_pb.InferRequest(op={"domain": ONNX, **use}, arguments=arguments)


def shape_of(result):
    if not result.HasField("shape"):
        return None
    return [getattr(dim, dim.WhichOneof("value") or "", None) for dim in result.shape.dims]


def blurred(array, rng, share):
    """Forgets each fact about an array with some chance. A size n may become the name "is_n"."""
    if rng.random() >= share and array.size < 1000:
        return {"value": inline(array)}
    dims = [n if rng.random() >= share else rng.choice([None, f"is_{n}"]) for n in array.shape]
    keep_rank, keep_type = rng.random() >= share / 2, rng.random() >= share / 2
    return typed(dims if keep_rank else None, array.dtype if keep_type else None)


def agrees(result, array):
    shape = shape_of(result)
    return result.dtype in (0, dtype_of(array.dtype)) and (
        shape is None
        or (
            len(shape) == array.ndim
            and all(dim in (None, n, f"is_{n}") for dim, n in zip(shape, array.shape, strict=True))
        )
    )


def test_a_rule_that_knows_less_neither_fails_nor_guesses(domains):
    rng, tried, faults = random.Random(6), 0, {}
    for test in node_tests():
        node, *others = test.model.graph.node
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        has_graph = any(each.HasField("g") for each in node.attribute)
        if others or has_graph or test.outputs is None or node.domain:
            continue
        for share in (0, 0.2, 0.5, 0.5, 0.8, 2):
            arguments = [blurred(test.inputs[it], rng, share) if it else {} for it in node.input]
            opset = test.model.opset_import[0].version
            request = infer_request(node.op_type, arguments, attributes, opset, len(node.output))
            try:
                results = domains.Infer(request).results
            except grpc.RpcError as error:
                if share > 0:
                    faults[test.name] = error.details()
                break  # The node tests judge what is refused with everything known.
            tried += 1
            for name, result in zip(node.output, results, strict=True):
                if name and not agrees(result, test.outputs[name]):
                    faults[test.name] = f"{json_format.MessageToDict(result)} from {arguments}"
    assert not faults, "\n".join(f"{name}: {fault[:400]}" for name, fault in faults.items())
    assert tried > 3000


X = typed(["n", 4, 6])
END = 2**63 - 1


@pytest.mark.parametrize(
    ("name", "arguments", "attributes", "shape"),
    [
        ("Add", [X, typed(["n", 1, None])], {}, ["n", 4, 6]),
        ("Add", [typed(["n", "m"]), typed(["k", 1])], {}, [None, "m"]),
        ("Concat", [typed([None, 2]), typed(["n", 3])], {"axis": 1}, ["n", 5]),
        ("Concat", [typed(None), typed(["n", 3])], {"axis": 1}, ["n", None]),
        ("Expand", [X, constant([2, 1, 1, 1])], {}, [2, "n", 4, 6]),
        ("Flatten", [X], {}, ["n", 24]),
        ("Flatten", [typed(None)], {}, [None, None]),
        ("Gather", [X, typed(["k"], "int64")], {"axis": -2}, ["n", "k", 6]),
        ("Pad", [X, constant([0, 1, -1, 0, 1, 0])], {}, ["n", 6, 5]),
        ("ReduceSum", [X, constant([-1])], {"keepdims": 0}, ["n", 4]),
        ("ReduceSum", [X, typed([1], "int64")], {}, [None] * 3),
        ("ReduceSum", [typed(None)], {"keepdims": 0}, []),
        ("Reshape", [X, constant([0, -1])], {}, ["n", 24]),
        ("Reshape", [X, constant([-1, 24])], {}, [None, 24]),
        ("Reshape", [typed(None), constant([2, -1])], {}, [2, None]),
        ("Reshape", [X, typed([2], "int64")], {}, [None, None]),
        ("Slice", [X, constant([0, 1]), constant([END, END])], {}, ["n", 3, 6]),
        ("Slice", [X, *[typed([1], "int64")] * 2, constant([1])], {}, ["n", None, 6]),
        ("Squeeze", [typed(["n", 1])], {}, None),
        ("Tile", [X, constant([1, 2, 1])], {}, ["n", 8, 6]),
        ("TopK", [X, typed([1], "int64")], {}, ["n", 4, None]),
        ("Transpose", [typed(None)], {"perm": [1, 0]}, [None, None]),
        ("Unsqueeze", [X, constant([-1, 0])], {}, [1, "n", 4, 6, 1]),
    ],
)
def test_a_rule_keeps_what_is_known(domains, name, arguments, attributes, shape):
    assert shape_of(domains.Infer(infer_request(name, arguments, attributes)).results[0]) == shape


M = typed([2, 3])
ONE = constant([1])


@pytest.mark.parametrize(
    ("name", "arguments", "attributes", "message"),
    [
        ("Add", [M, typed([2])], {}, "3 and 2 don't broadcast"),
        ("Add", [M, typed([3], "float64")], {}, "one element type"),
        ("ArgMax", [typed([0])], {}, "no elements"),
        ("Cast", [M], {"to": 8}, "type 8 is not supported"),
        ("Cast", [M], {"to": -1}, "type -1 is not supported"),
        ("CenterCropPad", [M, constant([2, -1])], {}, "negative"),
        ("Clip", [M, M], {}, "min must have one element"),
        ("Concat", [M, typed([3, 3])], {"axis": 1}, "other axes must be equal"),
        ("Concat", [M, typed([3])], {"axis": 0}, "one rank"),
        ("Constant", [], {}, "exactly one value"),
        ("Constant", [], {"value_string": "a"}, "strings are not supported"),
        ("ConstantOfShape", [constant([-2])], {}, "negative"),
        ("ConstantOfShape", [constant([1] * 65)], {}, "at most 64 axes"),
        ("CumSum", [M, constant(2)], {}, "no axis 2"),
        ("DepthToSpace", [typed([1, 6, 2, 2])], {"blocksize": 2}, "divide the channels"),
        ("Dropout", [M, {}, constant(True, "bool")], {}, "training"),
        ("Expand", [M, constant([-1, 3])], {}, "negative"),
        ("GatherElements", [M, typed([1, 4], "int64")], {}, "larger than data"),
        ("GatherND", [M, typed([1, 3], "int64")], {}, "lacks 3 axes"),
        ("Mod", [M, M], {}, "floats need fmod"),
        ("OneHot", [M, constant(0), typed([2])], {}, "depth must be positive"),
        ("PRelu", [typed([3]), M], {}, "too many axes"),
        ("Pad", [M, constant([1, 1])], {}, "two items for each axis"),
        ("Pad", [M, constant([-2, 0, -1, 0])], {}, "cut more than"),
        ("Pad", [typed([0]), constant([1, 1])], {"mode": "edge"}, "no elements to repeat"),
        ("Range", [constant(0), constant(5), constant(0)], {}, "delta must not be 0"),
        ("Range", [constant(x, "float32") for x in (0, np.inf, 1)], {}, "finite"),
        ("ReduceSum", [M, constant([2])], {}, "no axis 2 among 2"),
        ("Reshape", [M, constant([4, -1])], {}, "don't fill"),
        ("Reshape", [M, constant([-1, -1])], {}, "only one size"),
        ("Reshape", [M, constant([0, 0, 0])], {}, "axis that the input lacks"),
        ("ScatterND", [M, typed([1, 1], "int64"), M], {}, "updates must have the shape [1, 3]"),
        ("Slice", [M, ONE, ONE, ONE, constant([0])], {}, "step is 0"),
        ("Slice", [M, *[constant([1, -1])] * 3], {}, "listed twice"),
        ("Split", [M, constant([1, 2])], {}, "add up to 2"),
        ("Split", [typed([5])], {"num_outputs": 4}, "don't make 4 parts"),
        ("Squeeze", [M, ONE], {}, "size 1"),
        ("Tile", [M, ONE], {}, "an item for each axis"),
        ("TopK", [M, constant([4])], {}, "can't take 4 of 3"),
        ("Transpose", [M], {"perm": [0, 0]}, "each axis once"),
    ],
)
def test_a_rule_says_what_is_wrong(domains, name, arguments, attributes, message):
    code, details = failure(domains.Infer, infer_request(name, arguments, attributes))
    assert code == "INVALID_ARGUMENT"
    assert message in details
