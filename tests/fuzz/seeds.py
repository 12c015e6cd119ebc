"""Writes the first inputs of a fuzz target to FOLDER/seeds, and its words to FOLDER/dictionary.

Usage: seeds.py TARGET FOLDER
"""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/integration"))
MOST_BYTES = 16384
EDGES = ["-1", "0", "2147483648", "4294967296", "4611686018427387904", "9223372036854775807"]


def expressions():
    texts = [
        "ij,jk->ik\n2 3,3 4\n11 0 1",
        "ii\n3 3\n0 1 2",
        "...ij,...jk->...ik\n5 1 2 3,4 3 2\n13 2 3",
        "ab,bc,cd,de->ae\n9 8,8 70,70 6,6 5\n12 0 1 6000",
        "ab,bc,cd->\n2 3,3 0,0 5\n9 0 3\n1 2,0 1",
        "αβ, βγ -> γα\n17 33,33 18\n14 0 2",
        "abc,bcd,dea,efg,gfh,hij,jik,kl,lm,mn,no,op,pa->b\n\n7 1 1",
        "i,,i->i\n40, ,1\n10",
        "#0 1,1 2,-1 2>-1 0\n2 3,3 4,5 4\n5 0 3\n0 1 2",
    ]
    return [text.encode() for text in texts], ["->", "...", ",", "\n", "é", "\ufeff", *EDGES]


def arrays():
    def saved(save, *args, **more):
        file = io.BytesIO()
        save(file, *args, **more)
        return file.getvalue()

    codes = ["|b1", "|i1", "<u2", ">i4", "<i8", "<f2", "|V2", ">f4", "<f8", ">c8", "<c16", "<U1"]
    shapes = [(), (3,), (2, 0), (2, 3, 2)]
    each = [np.zeros(shapes[i % 4], code, "CCF"[i % 3]) for i, code in enumerate(codes)]
    seeds = [
        saved(np.lib.format.write_array, array, version=(1 + i % 3, 0))
        for i, array in enumerate(each)
    ]
    for save in (np.savez, np.savez_compressed):
        seeds += [saved(save, each[7]), saved(save, a=each[1], b=each[11], c=each[3])]
    words = ["'descr'", "'fortran_order'", "'shape'", "True", "False", "L,", "()", ".npy"]
    return seeds, [*words, *codes, *EDGES]


def names_in(tree):
    if isinstance(tree, dict):
        yield from (name for name in map(tree.get, ("name", "rule", "body")) if type(name) is str)
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else []:
        yield from names_in(branch)


def without_prose(tree):
    """Mutations of what is only shown to people would be wasted."""
    if isinstance(tree, list):
        return [without_prose(branch) for branch in tree]
    if not isinstance(tree, dict):
        return tree
    kept = {k: without_prose(v) for k, v in tree.items() if k not in ("place", "line", "text")}
    return kept | ({"description": "d"} if "description" in kept else {})


def only(spec, operator):
    """A domain with one operator, and the functions that it reaches."""
    unused, used = {function["name"]: function for function in spec["functions"]}, []
    pending = [operator]
    while pending:
        reached = [unused.pop(name) for name in names_in(pending.pop()) if name in unused]
        pending += reached
        used += reached
    return spec | {"name": "seed", "id": 1, "operators": [operator], "functions": used}


def domains():
    from google.protobuf import json_format

    from service_api import domain_pb

    message = sys.modules[domain_pb.__name__.replace("domain_", "domain_spec_")].DomainSpec
    files = [*ROOT.glob("od/domains/*.py"), *ROOT.glob("tests/integration/domains/*.py")]
    seeds, words = [], {*EDGES, "null", "true", "1e999", "\\u0000"}
    for file in [*sorted(files), ROOT / "od/domains/onnx/ai_onnx.py"]:
        text = subprocess.check_output([sys.executable, "-m", "air", file], cwd=ROOT / "od")
        spec = json.loads(text)
        words |= set(re.findall(r'"\w+":|"[A-Z_0-9]+"', text.decode())) | set(names_in(spec))
        for i, operator in enumerate(spec["operators"]):
            small = only(spec, operator)
            seeds.append(json_format.ParseDict(without_prose(small), message()).SerializeToString())
            if i % 4 == 0:
                seeds.append(json.dumps(small, separators=",:").encode())
    return seeds, sorted(words)


def models():
    from onnx import helper, numpy_helper

    from node_test_data import node_tests
    from onnx_support import endless_loop, make_model, node

    made, words = [endless_loop()], {"location", "offset", "length", *EDGES}
    for test in node_tests():
        graph = test.model.graph
        # The target makes up the inputs, so shapes, axes and the like have to be in the model.
        for value in list(graph.input)[1:]:
            if value.name in test.inputs and test.inputs[value.name].size <= 16:
                graph.initializer.append(
                    numpy_helper.from_array(test.inputs[value.name], value.name)
                )
                graph.input.remove(value)
        for output in graph.output if len(made) % 2 else []:
            output.ClearField("type")  # So that it is inferred.
        made.append(test.model)
        for each in graph.node:
            words |= {each.op_type, *(attribute.name for attribute in each.attribute)}

    x = {"x": ("float32", ["n", 2])}
    scale = node("LeakyRelu", "a", "b")
    scale.attribute.append(helper.make_attribute_ref("alpha", 1))
    opsets = [helper.make_opsetid("", 18)]
    function = helper.make_function("local", "F", ["a"], ["b"], [scale], opsets, ["alpha"])
    calls = [node("F", "x", "t", domain="local", alpha=0.5), node("F", "t", "y", domain="local")]
    made.append(make_model(calls, x, "y", domains=["local"], functions=[function]))
    chain = [node("Einsum", "x w w", "y", equation="ij,jk,kl->li")]
    made.append(make_model(chain, x, "y", {"w": np.eye(2, dtype="float32")}))
    outside = make_model(chain, x, "y", {"w": np.eye(2, dtype="float32")})
    weight = outside.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = weight.EXTERNAL
    for key, value in {"location": "data", "offset": "8", "length": "16"}.items():
        weight.external_data.add(key=key, value=value)
    return [model.SerializeToString() for model in [*made, outside]], sorted(words)


def main(target, folder):
    seeds, words = {it.__name__: it for it in (arrays, domains, expressions, models)}[target]()
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(seed for seed in seeds if len(seed) <= MOST_BYTES):
        (folder / "seeds" / str(i)).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words if word)
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
