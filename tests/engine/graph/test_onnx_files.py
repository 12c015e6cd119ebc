"""Reading, writing and inlining, judged by the onnx package and by ONNX Runtime."""

import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from node_test_data import all_node_tests

ROOT = Path(__file__).resolve().parents[3]
TOOL = Path(os.environ.get("EINLOOM_BUILD_DIR", ROOT / "build")).resolve() / "tests/bin/onnx_tool"
FUTURE = b"\xa2\x06\x06future"  # Field 100, which no message of ONNX has.
HEADER = '<ir_version: 10, opset_import: ["": 18, "f": 1]>\n'
IN_F = '<domain: "f", opset_import: ["": 18, "f": 1]>\n'


def tool(*words):
    done = subprocess.run([TOOL, *map(str, words)], capture_output=True, timeout=120, check=True)
    return done.stdout.decode(errors="replace").split("\n")[:-1]


def save(folder, model, name="in.onnx"):
    (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return folder / name


def describe(path, budget=1 << 28):
    return tool("describe", budget, path)[0]


def walk(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from walk(item)


def canonical(model):
    """Evens out the two things that may change: the order of attributes, and where elements lie."""
    for part in reversed(list(walk(model))):
        if isinstance(part, onnx.NodeProto):
            part.attribute.sort(key=lambda attribute: attribute.name)
        if isinstance(part, TensorProto) and part.data_type != TensorProto.STRING:
            raw = numpy_helper.from_array(numpy_helper.to_array(part)).raw_data
            for kind in ("float", "double", "int32", "int64", "uint64"):
                part.ClearField(f"{kind}_data")
            part.ClearField("data_location")
            part.raw_data = raw
    return model.SerializeToString()


def with_weights(*tensors):
    graph = helper.make_graph([], "g", [], [], tensors)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def external(location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4], data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return with_weights(tensor)


def everything():
    """A model with one of each thing, and a doc string and an unknown field wherever they fit."""
    model = onnx.parser.parse_model(f"""{HEADER}
        g (float[N, 3, ?] x, seq(float[2]) s, map(int64, float[1]) m, optional(float) o,
           string[2] words, bool c) => (float[N] y) <float[7] t> {{
          t = f.F <k = 2> (x)
          y = If (c) <then_branch = a () => (float[N] p) {{ p = Identity (t) }},
                      else_branch = b () => (float[N] q) <float[1] z = {{1}}> {{ q = Abs (z) }}>
        }}
        {IN_F} F <k, d: float = 0.5> (x) => (y) {{ y = LeakyRelu <alpha: float = @d> (x) }}""")
    graph = model.graph
    for code in sorted({*TensorProto.DataType.values()} - {0, 8} & {*range(24)}):
        array = np.arange(6).astype(helper.tensor_dtype_to_np_dtype(code)).reshape(2, 3)
        graph.initializer.append(numpy_helper.from_array(array, f"raw{code}"))
        graph.initializer.append(helper.make_tensor(f"list{code}", code, [2, 3], array.flatten()))
    large = numpy_helper.from_array(np.arange(500, dtype=np.float32), "large")
    nibbles = helper.make_tensor("nibbles", TensorProto.INT4, [4096], b"\x21" * 2048, raw=True)
    words = helper.make_tensor("text", TensorProto.STRING, [2], [b"a", b"\xff"])
    empty = helper.make_tensor("empty", TensorProto.FLOAT, [0, 3], [])
    graph.initializer.extend([large, nibbles, words, empty])
    indices = numpy_helper.from_array(np.arange(500))
    sparse = helper.make_sparse_tensor(large, indices, [1000])
    sparse.values.name = "sparse"
    graph.sparse_initializer.append(sparse)
    values = {"f": 0.1, "i": -1, "s": b"\0\xff", "t": large, "fs": [-0.0, np.inf], "ns": [1, 2]}
    values |= {"ss": ["a", ""], "ts": [large, empty], "words": words, "sparse": sparse}
    values |= {"type": graph.input[0].type, "gs": [graph.node[1].attribute[0].g] * 2}
    node = helper.make_node("Odd", ["", "x"], ["u", ""], "odd", domain="ai.onnx", **values)
    node.attribute.add(name="none", type=AttributeProto.INTS)
    node.attribute.add(name="nan", type=AttributeProto.FLOAT).MergeFromString(b"\x15\x01\0\xa0\xff")
    graph.node.append(node)
    graph.node[0].overload = model.functions[0].overload = "second"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.input[0].type.tensor_type.shape.dim[2].dim_value = -1
    model.training_info.add().algorithm.initializer.append(large)
    helper.set_model_props(model, {"z": "1", "a": "2"})
    for part in list(walk(model)):
        part.MergeFromString(FUTURE)
        if hasattr(part, "doc_string"):
            part.doc_string = "doc"
    return model


def test_our_fields_are_those_of_the_onnx_package(tmp_path):
    source = ROOT / "engine/graph"
    subprocess.run(["protoc", f"-I{source}", f"-o{tmp_path}/set", "onnx.proto"], check=True)
    ours = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    theirs = type(ours).FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    stand_ins = {Field.TYPE_ENUM: Field.TYPE_INT32, Field.TYPE_MESSAGE: Field.TYPE_BYTES}

    def compare(messages, references):
        for message in messages:
            reference = next(each for each in references if each.name == message.name)
            compare(message.nested_type, reference.nested_type)
            for field in message.field:
                wanted = next(each for each in reference.field if each.name == field.name)
                assert (field.number, field.label) == (wanted.number, wanted.label)
                assert field.type in (wanted.type, stand_ins.get(wanted.type))
                assert field.type_name.rsplit(".")[-1] in (wanted.type_name.rsplit(".")[-1], "")

    assert len(ours.message_type) > 10
    compare(ours.message_type, theirs.message_type)


def test_reading_and_writing_loses_nothing(tmp_path):
    sources = [save(tmp_path, everything())]
    for test in all_node_tests():
        sources.append(tmp_path / f"{test.name}.onnx")
        sources[-1].write_bytes(test.model.SerializeToString())
    copies = [tmp_path / f"{i}.onnx" for i in range(len(sources))]
    pairs = list(zip(sources, copies, strict=True))
    assert tool("copy", *(path for pair in pairs for path in pair)) == ["ok"] * len(sources)
    assert len(sources) > 2000
    for source, copy in pairs:
        assert canonical(onnx.load(copy)) == canonical(onnx.load(source)), source
    assert b"\x15\x01\0\xa0\xff" in copies[0].read_bytes()


def test_what_cannot_run_is_named(tmp_path):
    line = describe(save(tmp_path, everything()))
    for name, kind in {
        "input 's'": "sequence",
        "input 'm'": "map",
        "input 'o'": "optional",
        "input 'words'": "string",
        "initializer 'raw17'": "float8e4m3fn",
        "initializer 'nibbles'": "int4",
        "initializer 'sparse'": "sparse tensor",
        "attribute 'words' of node 'odd' (Odd)": "string",
        "attribute 'sparse' of node 'odd' (Odd)": "sparse tensor",
    }.items():
        assert f"the {name} has the type {kind}" in line
    assert "'large'" not in line


def test_external_data_is_written_and_replaced_in_place(tmp_path):
    path = save(tmp_path, everything())
    for _ in range(2):
        assert tool("external", path, path) == ["ok"]
        assert sorted(each.name for each in tmp_path.iterdir()) == ["in.onnx", "in.onnx.data"]
        assert canonical(onnx.load(path)) == canonical(everything())
    outside = onnx.load(path, load_external_data=False).graph.initializer
    assert [tensor.name for tensor in outside if tensor.external_data] == ["large", "nibbles"]


def test_external_data_is_found_in_every_kind_of_tensor(tmp_path):
    model = everything()
    (tmp_path / "sub").mkdir()
    for i, tensor in enumerate(each for each in walk(model) if isinstance(each, TensorProto)):
        if tensor.raw_data:
            (tmp_path / f"sub/{i}").write_bytes(b"!" * i + tensor.raw_data)
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=f"./sub/{i}")
            tensor.external_data.add(key="offset", value=str(i))
    path = save(tmp_path, model)
    assert describe(path).count("./sub/") == len(list((tmp_path / "sub").iterdir()))
    assert tool("copy", path, path) == ["ok"]
    shutil.rmtree(tmp_path / "sub")
    assert canonical(onnx.load(path)) == canonical(everything())


def test_only_misaligned_weights_are_copied_and_charged(tmp_path):
    (tmp_path / "w").write_bytes(bytes(1 << 21))
    model = external("w", offset=4)
    model.graph.initializer[0].dims[0] = 1 << 18
    assert describe(save(tmp_path, model), budget=1 << 19).startswith("copied=0 external=w ")
    model.graph.initializer[0].external_data[1].value = "5"
    assert describe(save(tmp_path, model)).startswith(f"copied={1 << 20} ")
    assert "memory" in describe(save(tmp_path, model), budget=1 << 19)


def test_a_model_over_two_gigabytes_is_read_and_then_needs_external_data(tmp_path):
    model = external("w")
    model.graph.initializer[0].dims[0] = 1 << 30
    with (tmp_path / "w").open("wb") as file:
        file.truncate(1 << 32)
    path = save(tmp_path, model)
    # A pipe can't take two files, which shows the writer's choice without writing 4 GiB.
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert "with external data needs a regular file" in tool("copy", path, tmp_path / "pipe")[0]
    os.close(reader)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("../secret", {}, "'../secret' has '..' in its path"),
        ("{}/secret", {}, "has an absolute path"),
        ("link", {}, "'link' leads outside the model's folder"),
        ("up/secret", {}, "leads outside the model's folder"),
        ("gone", {}, "can't read the external data 'gone': No such file"),
        ("pipe", {}, "'pipe' is not a regular file"),
        ("", {}, "has external data with no location"),
        ("w", {"offset": 8}, "needs 16 bytes at offset 8 of the external data 'w', which is too"),
        ("w", {"offset": 2**63 - 1}, "too short"),
        ("w", {"offset": -1}, "gives '-1' as the offset"),
        ("w", {"length": 12}, "'w' has 12 bytes, but float32 of shape 4 needs 16"),
        ("inner", {}, "external=inner"),
    ],
)
def test_external_data_stays_in_the_folder(tmp_path, location, entries, message):
    folder = tmp_path / "model"
    folder.mkdir()
    for file in (tmp_path / "secret", folder / "w"):
        file.write_bytes(bytes(16))
    for name, target in {"link": "../secret", "up": "..", "inner": "w"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    assert message in describe(save(folder, external(location.format(tmp_path), **entries)))


def field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def around(graph):
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x12")


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(1, b"g") + field(6, graph)))
    return around(graph)


def weight(**fields):
    return with_weights(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields))


BAD_FILES = {
    "the file is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\nsize 1\r\n",
    "it is text": b"\xef\xbb\xbf<!DOCTYPE html>\n<title>Not found</title>",
    "it is a zip archive": b"PK\x03\x04" + bytes(30),
    "not an ONNX model, or it is damaged": bytes(100),
    "it has no graph": numpy_helper.from_array(np.ones(3)),
    "truncated: it ends after 30 bytes": weight(raw_data=bytes(99)).SerializeToString()[:30],
    "imports no opset": b"\x08\x0a" + field(7, b""),
    "'w' has 7 bytes, but float32 of shape 2 needs 8": weight(dims=[2], raw_data=bytes(7)),
    "'w' has 1 numbers, but float32 of shape 1099511627776": weight(dims=[2**40], float_data=[1]),
    "the shape -2x3 has a negative size": weight(dims=[-2, 3]),
    "overflows 64 bits": weight(dims=[2**62, 4]),
    "'w' has no element type": weight(data_type=0),
    "'a' of an unnamed  node is given twice": around(field(1, field(5, field(1, b"a")) * 2)),
    "subgraphs nest at least 65 deep, but the limit is 64": nested(5000),
    "parsing the model": around(field(1, b"") * 1_000_000),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_called_what_it_is(tmp_path, message):
    path = save(tmp_path, BAD_FILES[message])
    assert re.match(f"error: {path}: .*{re.escape(message)}", describe(path))


def test_subgraphs_may_nest_as_deep_as_the_limit(tmp_path):
    assert describe(save(tmp_path, nested(64))).startswith("copied=")


def test_damage_never_crashes(tmp_path):
    whole = everything().SerializeToString()
    rng = random.Random(6)
    paths = []
    for i in range(1500):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 1, 3])):
            at = rng.randrange(len(data) - 4)
            data[at : at + 1] = struct.pack("B", rng.choice([rng.randrange(256), data[at] ^ 8]))
        paths.append(save(tmp_path, bytes(data if i % 10 else data[:at]), f"{i}"))
    outcomes = [line[:6] for line in tool("describe", 1 << 28, *paths)]
    assert len(outcomes) == len(paths)
    assert set(outcomes) == {"error:", "copied"}


def inline(folder, text):
    model = onnx.parser.parse_model(HEADER + text) if isinstance(text, str) else text
    return tool("inline", save(folder, model), folder / "out.onnx")[0]


def results(folder, **inputs):
    onnx.checker.check_model(folder / "out.onnx")
    return [
        each.tolist()
        for each in onnxruntime.InferenceSession(folder / "out.onnx").run(None, inputs)
    ]


X = np.array([-4, 8], np.float32)


def test_calls_pass_attributes_defaults_and_missing_inputs(tmp_path):
    text = f"""g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d, float[2] e) {{
          a = f.Outer <slope = 0.25> (x)
          b = f.Outer (x)
          t = Constant <value_float = 1.0> ()
          c, d, e = f.Limit (x, "", t)
        }}
        {IN_F} Outer <slope> (x) => (y) {{ t = f.Inner <k: float = @slope> (x)  y = Add (t, t) }}
        {IN_F} Inner <k: float = 0.5> (t) => (x) {{ x = LeakyRelu <alpha: float = @k> (t) }}
        {IN_F} Limit (x, low, high, unused) => (y, y, x) {{ y = Clip (x, low, high) }}"""
    assert inline(tmp_path, text) == "ok"
    assert results(tmp_path, x=X) == [[-2, 16], [-4, 16], [-4, 1], [-4, 1], [-4, 8]]


def test_subgraphs_keep_the_meaning_of_their_names(tmp_path):
    text = f"""g (float[2] x) => (float[2] y, float[2] z) {{
          n = Constant <value_int = 3> ()
          y = f.Repeat (n, x)
          c = Constant <value = bool {{1}}> ()
          z = f.Choose <yes = p () => (float[2] r) {{ r = Neg (x) }}> (c, y)
        }}
        {IN_F} Repeat (n, x) => (y) {{
          step = Identity (x)
          y = Loop (n, "", x) <body = b (int64 i, bool c, float[2] x) => (bool d, float[2] y) {{
            d = Identity (c)
            y = f.Plus (x, step)
          }}>
        }}
        {IN_F} Plus (a, b) => (c) {{ c = Add (a, b) }}
        {IN_F} Choose <yes> (c, x) => (y) {{
          y = If (c) <then_branch: graph = @yes,
                      else_branch = q () => (float[2] r) {{ r = Abs (x) }}>
        }}"""
    assert inline(tmp_path, text) == "ok"
    assert results(tmp_path, x=X) == [[-16, 32], [4, -8]]


def test_overloads_and_opsets_belong_to_the_function(tmp_path):
    model = onnx.parser.parse_model(f"""{HEADER}
        g (float[2] x) => (float[2] y, float[2] z) {{ y = f.F (x)  z = f.F (x) }}
        {IN_F} F (x) => (y) {{ y = Neg (x) }}
        <domain: "f", opset_import: ["": 14, "ai.onnx.ml": 1]>
        F (x) => (y) {{ t = Abs (x)  y = ai.onnx.ml.Binarizer <threshold = 5.0> (t) }}""")
    model.graph.node[1].overload = model.functions[1].overload = "other"
    assert inline(tmp_path, model) == "ok Abs@14"
    assert results(tmp_path, x=X) == [[4, -8], [0, 1]]


def chain(length, body):
    calls = (f"F{i} (x) => (y) {{ {body.replace('NEXT', f'f.F{i + 1}')} }}" for i in range(length))
    return [*calls, f"F{length} (x) => (y) {{ y = Abs (x) }}"]


BAD_FUNCTIONS = {
    "'f.F0' is recursive: it calls itself through the function 'f.G'": [
        "F0 (x) => (y) { y = f.G (x) }",
        "G (x) => (y) { y = f.F0 (x) }",
    ],
    "'f.F0' is defined twice": chain(0, "") * 2,
    "has 1 inputs, but the function 'f.F0' has 0": ["F0 () => (y) { y = Abs (x) }"],
    "reads 'F0/z', which nothing defines": ["F0 (x) => (y) { y = Abs (z) }"],
    "(a daemon sets it with --max-nodes)": chain(60, "t = NEXT (x)  y = NEXT (t)"),
    "local functions nest at least 65 deep": chain(3000, "y = NEXT (x)"),
    "subgraphs nest at least 65 deep": chain(
        40, "y = If (x) <a = b () => (t) { t = If (x) <a = c () => (u) { u = NEXT (x) }> }>"
    ),
}


@pytest.mark.parametrize("message", BAD_FUNCTIONS)
def test_a_bad_function_is_refused(tmp_path, message):
    text = "g (float x, float z) => (float y) { y = f.F0 (x) }"
    assert message in inline(tmp_path, IN_F.join([text, *BAD_FUNCTIONS[message]]))
