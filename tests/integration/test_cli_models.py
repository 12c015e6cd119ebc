"""`einloom run`: its files, flags and reports, and what it says of a bad model or input."""

import os
import platform
import re
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from domain_support import CALLS, NN
from onnx_support import MODES, endless_loop, make_model, node

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
W = np.linspace(-1, 1, 3 * 400, dtype=np.float32).reshape(3, 400)
B = np.linspace(0, 1, 400, dtype=np.float32)
Y = np.maximum(X @ W + B, 0)


def layer(*more, outputs="y"):
    nodes = [
        node("MatMul", "x w", "product", name="multiply"),
        node("Add", "product b", "sum", name="shift"),
        node("Relu", "sum", "y"),
    ]
    return make_model([*nodes, *more], {"x": ("float32", ["N", 3])}, outputs, {"w": W, "b": B})


def save(cli, model, **feed):
    """Returns the arguments that run the model on the feed."""
    (cli.folder / "m.onnx").write_bytes(model.SerializeToString())
    np.savez(cli.folder / "in.npz", **feed)
    return ["run", "m.onnx", "--inputs", "in.npz", "-o", "out.npz"]


def save_external(cli, location):
    """Saves the layer in a folder of its own, with `w` said to be at `location`."""
    model = layer()
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    (cli.folder / "model").mkdir()
    (cli.folder / "model/m.onnx").write_bytes(model.SerializeToString())
    cli.save(x=X)
    return ["run", "model/m.onnx", "--input", "x=x.npy", "-o", "out.npz"]


@pytest.mark.parametrize("mode", MODES)
def test_writes_the_outputs_by_name(cli, mode):
    [reply] = cli.json(*save(cli, layer(outputs="y sum"), x=np.asfortranarray(X)), "--mode", mode)
    assert reply["outputs"] == [
        {"name": name, "shape": [2, 400], "dtype": "float32"} for name in ("y", "sum")
    ]
    assert reply["seconds"] == reply["first_seconds"] > 0
    assert_allclose(cli.load("out.npz")["y"], Y, atol=1e-6)
    assert_allclose(cli.load("out.npz")["sum"], X @ W + B, atol=1e-6)


def test_names_may_hold_any_character(cli):
    names = ["gpu_0/data:0", "a", "a=b", "größe.npy"]
    outputs = ["/out/../y:1", "x=y z"]
    nodes = [node("Sum", names, outputs[:1]), node("Neg", outputs[:1], outputs[1:])]
    model = make_model(nodes, dict.fromkeys(names, X), [*outputs, outputs[0]])
    command = save(cli, model, **{names[0]: X, "a": 1000 * X, names[3]: 2 * X})
    cli.save(**{"b=c": 4 * X, "other": 8 * X})
    cli.run(*command, "--input", "a=b=b=c.npy", "--input=a=other.npy")
    written = cli.load("out.npz")
    assert list(written) == outputs
    assert_array_equal(written[outputs[0]], 15 * X)
    assert_array_equal(written[outputs[1]], -15 * X)


def test_an_initializer_is_its_inputs_default(cli):
    model = make_model([node("Add", "x k=1", "y")], {"x": X, "k=1": X}, "y", {"k=1": X})
    command = save(cli, model, x=X)
    cli.run(*command)
    assert_array_equal(cli.load("out.npz")["y"], 2 * X)
    cli.run(*command, "--input", "k=1=" + cli.save(k=3 * X)[0])
    assert_array_equal(cli.load("out.npz")["y"], 4 * X)


def test_shows_the_outputs_if_there_is_no_file_for_them(embedded):
    model = make_model([node("Neg", "k", ["a\x1b"])], {}, ["a\x1b"], {"k": np.int32([7, -8])})
    shown, _ = embedded.run(*save(embedded, model)[:2])
    assert shown.startswith("a\\x1b:\n")
    assert shown.split()[-2:] == ["-7", "8"]


@pytest.mark.parametrize("mode", MODES)
def test_returns_any_tensor(cli, mode):
    cli.run(*save(cli, layer(), x=X), "--mode", mode, "--output", "product", "--output", "b")
    written = cli.load("out.npz")
    assert list(written) == ["product", "b"]
    assert_allclose(written["product"], X @ W, atol=1e-6)
    assert_array_equal(written["b"], B)


def test_finds_the_first_node_that_is_not_finite(cli):
    logs = [node("Sqrt", "log", "root"), node("Log", "x", "log", name="culprit")]
    model = layer(*logs, outputs="y root")
    [reply] = cli.json(*save(cli, model, x=X), "--find-non-finite", status=1)
    assert reply["first_non_finite"] == {"node": "culprit", "operator": "Log", "tensor": "log"}
    assert np.isnan(cli.load("out.npz")["root"]).any()
    assert "'culprit' (Log)" in cli.run(*save(cli, model, x=X), "--find-non-finite", status=1)[0]
    [reply] = cli.json(*save(cli, model, x=X + 3), "--find-non-finite")
    assert reply["first_non_finite"] is None


@pytest.mark.parametrize("mode", MODES)
def test_profiles_every_node_once(cli, mode):
    command = [*save(cli, layer(), x=X), "--profile", "--repeat", 3, "--mode", mode]
    [reply] = cli.json(*command)
    groups = [entry["nodes"] for entry in reply["profile"]]
    assert sorted(name for group in groups for name in group) == ["multiply", "shift", "y"]
    assert any({"shift", "y"} <= set(group) for group in groups) == (mode == "compile")
    assert 0 < sum(entry["seconds"] for entry in reply["profile"]) <= reply["seconds"]

    heading, *rows, total, best = cli.run(*command)[0].splitlines()
    assert heading.split() == ["ms", "share", "operators", "nodes"]
    times = [float(row.split()[0]) for row in rows]
    assert len(times) == len(groups)
    assert times == sorted(times, reverse=True)
    assert total.endswith("in all")
    assert best.startswith("Best of 3: ")


def test_a_second_start_compiles_nothing(embedded):
    command = save(embedded, layer(node("Softmax", "y", "z"), outputs="z"), x=X)
    [first], [second] = embedded.json(*command), embedded.json(*command)
    assert (first["kernels_loaded"], second["kernels_compiled"]) == (0, 0)
    assert first["kernels_compiled"] == second["kernels_loaded"] > 0


def test_onnx_operators_need_no_store(embedded):
    (embedded.folder / "junk.db").write_text("not a database" * 100)
    embedded.options = ("--store", "junk.db")
    _, warnings = embedded.run(*save(embedded, layer(), x=X))
    assert "warning" in warnings
    assert_allclose(embedded.load("out.npz")["y"], Y, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_runs_the_operators_of_a_registered_domain(embedded, mode):
    embedded.run("domain", "register", NN)
    nodes = [
        node("Neg", "x", "minus"),
        node("RMS_NORM", "minus gain", "normal", domain="NN", epsilon=0.5),
        node("BILINEAR", "normal table x", "mixed", domain="NN"),
        node("Abs", "mixed", "y"),
    ]
    gain, table = np.float32([1, 2, 3]), W[:, :12].reshape(4, 3, 3)
    model = make_model(nodes, {"x": X}, "y", {"gain": gain, "table": table}, domains=["NN"])
    embedded.run(*save(embedded, model, x=X), "--mode", mode)
    normal = -X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5) * gain
    wanted = np.abs(np.einsum("bi,oij,bj->bo", normal, table, X))
    assert_allclose(embedded.load("out.npz")["y"], wanted, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_timeout_stops_an_endless_loop_and_keeps_the_old_output(cli, mode):
    (cli.folder / "out.npz").write_text("old")
    command = [*save(cli, endless_loop(), x=X), "--mode", mode, "--timeout", 0.2]
    assert "--timeout of 0.2 s" in cli.run(*command, status=3)[1]
    assert (cli.folder / "out.npz").read_text() == "old"


def test_a_timeout_stops_an_endless_body(embedded):
    embedded.run("domain", "register", CALLS)
    spin = node("SPIN", "x", "y", domain="test.calls")
    command = save(embedded, make_model([spin], {"x": B}, "y", domains=["test.calls"]), x=B + 1)
    assert "--timeout" in embedded.run(*command, "--timeout", 0.2, status=3)[1]


@pytest.mark.parametrize("one_file", [True, False])
def test_reads_external_data(cli, one_file):
    (cli.folder / "model").mkdir()
    how = {"all_tensors_to_one_file": one_file, "location": "weights.bin", "size_threshold": 0}
    onnx.save(layer(), cli.folder / "model/m.onnx", save_as_external_data=True, **how)
    assert len(list((cli.folder / "model").iterdir())) == (2 if one_file else 3)
    cli.run("run", "model/m.onnx", "--input", "x=" + cli.save(x=X)[0], "-o", "out.npz")
    assert_allclose(cli.load("out.npz")["y"], Y, atol=1e-6)


@pytest.mark.parametrize("location", ["../w.bin", "{folder}/w.bin", "link.bin"])
def test_external_data_must_lie_in_the_models_folder(cli, location):
    W.tofile(cli.folder / "w.bin")
    location = location.format(folder=cli.folder)
    command = save_external(cli, location)
    (cli.folder / "model/link.bin").symlink_to("../w.bin")
    message = cli.refusal(*command)
    assert location in message
    assert "folder" in message


@pytest.mark.parametrize(
    ("blob", "is_read"), [("blobs/2", True), ("blobs/below/2", False), ("other/2", False)]
)
def test_a_model_and_its_data_may_be_links_into_one_folder(cli, blob, is_read):
    command = save_external(cli, "w.bin")
    for folder in ("blobs/below", "other"):
        (cli.folder / folder).mkdir(parents=True)
    W.tofile(cli.folder / blob)
    (cli.folder / "model/w.bin").symlink_to(f"../{blob}")
    (cli.folder / "model/m.onnx").rename(cli.folder / "blobs/1")
    (cli.folder / "model/m.onnx").symlink_to("../blobs/1")
    if is_read:
        cli.run(*command)
        assert_allclose(cli.load("out.npz")["y"], Y, atol=1e-6)
    else:
        assert "symbolic link" in cli.refusal(*command)


def test_refuses_a_data_file_that_is_missing_short_or_a_pipe(cli):
    command, data = save_external(cli, "w.bin"), cli.folder / "model/w.bin"
    assert "w.bin" in cli.refusal(*command)
    data.write_bytes(W.tobytes()[:-4])
    assert "4796" in cli.refusal(*command)
    data.unlink()
    os.mkfifo(data)
    assert "w.bin" in cli.refusal(*command)


@pytest.mark.parametrize(
    "content", [b"", b"hello, world\n", layer().SerializeToString()[:999]], ids=len
)
def test_refuses_a_file_that_is_not_onnx(cli, content):
    command = save(cli, layer(), x=X)
    (cli.folder / "m.onnx").write_bytes(content)
    message = cli.refusal(*command)
    assert "m.onnx" in message
    assert "ONNX" in message


def short_weight():
    model = layer()
    model.graph.initializer[0].raw_data = W.tobytes()[:-4]
    return model


def unsupported():
    odd = [node("Frobnicate", "y", "a"), node("Twirl", "a", "z", domain="acme")]
    model = layer(*odd, node("StringNormalizer", "z", "text"), outputs="text")
    model.opset_import.add(domain="acme", version=1)
    return model


BAD_MODELS = {
    "unsupported": (unsupported(), ["Frobnicate", "Twirl", "StringNormalizer"]),
    "cycle": (layer(node("Add", "y q", "p"), node("Neg", "p", "q"), outputs="q"), ["cycle"]),
    "unwritten": (layer(node("Neg", "nowhere", "z"), outputs="z"), ["nowhere"]),
    "short weight": (short_weight(), ["'w'", "3x400", "4796"]),
    "misfit": (layer(node("Add", "y x", "z", name="misfit"), outputs="z"), ["misfit"]),
}


@pytest.mark.parametrize("case", BAD_MODELS)
def test_says_what_is_wrong_with_a_model(cli, case):
    model, words = BAD_MODELS[case]
    message = cli.refusal(*save(cli, model, x=X))
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        ({"x": X.T}, ["'x'", "[N, 3]", "float32", "[3, 2]"]),
        ({"x": X[0]}, ["'x'", "[N, 3]", "float32"]),
        ({"x": X.astype(np.float64)}, ["'x'", "[N, 3]", "float32", "float64"]),
        ({}, ["'x'", "[N, 3]", "float32"]),
        ({"x": X, "extra": X}, ["'extra'"]),
    ],
)
def test_a_wrong_input_is_named_with_what_is_expected(cli, feed, words):
    message = cli.refusal(*save(cli, layer(), **feed))
    assert all(word in message for word in words), message


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("index", [2, -3, 2**40])
def test_an_index_out_of_range_in_gather_is_an_error(cli, mode, index):
    at = np.array([0, index])
    model = make_model([node("Gather", "k at", "y", name="pick")], {"at": at}, "y", {"k": X})
    message = cli.refusal(*save(cli, model, at=at), "--mode", mode)
    assert "pick" in message
    assert "range" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input", "x.npy"], "NAME=FILE"),
        (["--input", "x=x.npy", "--input", "x=x.npy"], "twice"),
        (["--input", "x=absent.npy"], "absent.npy"),
        (["--inputs", "x.npy"], "not an .npz"),
        (["--inputs", "in.npz", "--output", "absent"], "absent"),
        (["--inputs", "in.npz", "-o", "y.npy"], "name an .npz"),
        (["--inputs", "in.npz", "-o", "./m.onnx"], "it is the model"),
        (["--inputs", "in.npz", "--find-non-finite", "--mode", "compile"], "compute mode"),
    ],
)
def test_refuses_wrong_flags(embedded, flags, words):
    save(embedded, layer(), x=X)
    embedded.save(x=X)
    assert words in embedded.refusal("run", "m.onnx", *flags)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has sets to leave out")
@pytest.mark.parametrize(("cap", "wider"), [("avx2", r"%zmm|%k[0-7]"), ("baseline", r"\tv[a-z]+ ")])
def test_the_cap_on_instruction_sets_holds_for_compiled_code(embedded, monkeypatch, cap, wider):
    monkeypatch.setenv("EINLOOM_MAX_ISA", cap)
    embedded.run("domain", "register", NN)
    model = layer(node("RMS_NORM", "y b", "z", domain="NN", epsilon=1.0), outputs="z")
    model.opset_import.add(domain="NN", version=1)
    embedded.run(*save(embedded, model, x=X))
    wanted = Y / np.sqrt((Y * Y).mean(1, keepdims=True) + 1) * B
    assert_allclose(embedded.load("out.npz")["z"], wanted, atol=1e-5)
    with closing(sqlite3.connect(embedded.command()[2])) as store:
        stored = store.execute("SELECT value FROM entries WHERE kind = 'code'").fetchall()
    assert len(stored) >= 2
    for (code,) in stored:
        (embedded.folder / "kernel.o").write_bytes(code[code.index(b"\x7fELF") :])
        listing = subprocess.check_output(
            ["objdump", "-d", embedded.folder / "kernel.o"], text=True
        )
        assert "ret" in listing
        assert not re.search(wider, listing)


# Each look at the clock finds it a hundred seconds later.
FAST_CLOCK = """
#include <atomic>
#include <ctime>
extern "C" int clock_gettime(clockid_t, timespec* now) noexcept {
  static std::atomic<long> seconds;
  *now = {seconds += 100, 0};
  return 0;
}
"""


def test_a_model_in_the_cli_s_own_process_has_no_default_timeout(embedded):
    compiler = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", embedded.folder / "clock.so"]
    subprocess.run(compiler, input=FAST_CLOCK, text=True, check=True)
    slow = os.environ | {"LD_PRELOAD": str(embedded.folder / "clock.so")}
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    )
    command = [*save(embedded, model, x=np.ones(2, "f4")), "--mode", "compute"]
    assert "--timeout" in embedded.run(*command, "--timeout", 60, status=3, env=slow)[1]
    embedded.run(*command, env=slow)
