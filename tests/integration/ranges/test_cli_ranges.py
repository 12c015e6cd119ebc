"""`einloom ranges` as a command: its flags, its files, its text and its exit status."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from ranges_support import bounds, ranges, save_model

from cli_support import Cli
from onnx_support import make_model, node, reference

ROW = ("float32", [1, 3])
LOG = make_model([node("Relu", "x", "r"), node("Log", "r", "y", name="log")], {"x": ROW}, "y")
W = np.full((3, 600), 0.5, np.float32)
# The square overflows in float16, although its root fits again.
NORM = make_model(
    [
        node("MatMul", "x w", "p"),
        node("Mul", "p p", "s", name="square"),
        node("Sqrt", "s", "y", name="root"),
    ],
    {"x": ROW},
    {"y": ("float32", [1, 600])},
    {"w": W},
)
LOUD = {"x": (-1000, 1000)}


def save_with_data(cli):
    model = onnx.ModelProto.FromString(NORM.SerializeToString())
    onnx.save(model, cli.folder / "model.onnx", save_as_external_data=True, location="weights")
    return "model.onnx"


def test_a_safe_model_has_its_assumptions_and_every_tensor(cli):
    result = ranges(cli, LOG, {"x": (1, 8)}, "--witness", "w.npz")
    assert (result["verdict"], result["findings"], result["mixed"]) == ("safe", [], None)
    x = {"name": "x", "lo": 1, "hi": 8, "dtype": "float32", "shape": [1, 3], "weight": False}
    assert result["assumptions"] == [x | {"dims": [None, None]}]
    assert list(result["tensors"]) == ["x", "r", "y"]
    assert_allclose(bounds(result, "y"), (0, np.log(8)), atol=1e-4)
    assert [path.name for path in cli.folder.iterdir()] == ["model.onnx"]


def test_a_defect_comes_with_a_witness_and_a_page(cli):
    result = ranges(cli, LOG, {"x": (-1, 1)}, "--witness", "w.npz", "--report", "page.html")
    [found] = result["findings"]
    wanted = {"node": "log", "status": "defect", "cause": "log_of_zero", "reach": "reaches"}
    assert {key: found[key] for key in wanted} == wanted
    assert found["chain"][-1]["range"] == {"lo": 0, "hi": 1, "may_be_nan": False}
    assert np.isinf(reference(LOG, dict(cli.load("w.npz")))["y"]).any()
    assert "<svg" in (cli.folder / "page.html").read_text()


def test_without_a_search_a_defect_is_only_suspected(cli):
    result = ranges(cli, LOG, {"x": (-1, 1)}, "--search-seconds", 0)
    assert (result["verdict"], result["findings"][0]["status"]) == ("unknown", "suspect")


def test_names_may_hold_the_characters_of_the_flags(cli):
    odd, dashed = "a/b:0=1", "-b"
    inputs = {odd: ("float32", [None, None]), dashed: ("float32", ["n=1"])}
    model = make_model([node("Min", [odd, dashed], "y")], inputs, "y")
    flags = ["--input", f"{odd}=-1e3:-.5", "--shape", f"{odd}=2x4", "--dim", "n=1=4"]
    result = ranges(cli, model, {dashed: ("-inf", "+inf")}, *flags)
    most = float(np.finfo(np.float32).max)
    assert [(it["name"], it["shape"], it["lo"], it["hi"]) for it in result["assumptions"]] == [
        (odd, [2, 4], -1000, -0.5),
        (dashed, [4], -most, most),
    ]


def test_a_weight_may_have_a_range(cli):
    result = ranges(cli, NORM, {"x": (0, 1)}, "--weight", "*=-2:2", "--max-blocks", 1)
    assert [it["name"] for it in result["assumptions"] if it["weight"]] == ["w"]
    assert_allclose(bounds(result, "p"), (-6, 6), rtol=1e-5)


@pytest.mark.parametrize("output", ["half.onnx", "model.onnx"])
def test_the_written_model_sets_the_exit_status(cli, output):
    name = save_with_data(cli)
    result = ranges(cli, name, LOUD, "--as", "float16", "-o", output)
    assert (result["verdict"], result["mixed"]["verdict"]) == ("defect", "safe")
    assert "square" in [kept["node"] for kept in result["keep_float32"]]
    assert (cli.folder / f"{output}.data").exists()
    feed = {"x": np.full((1, 3), 1000, np.float32)}
    assert_allclose(reference(onnx.load(cli.folder / output), feed)["y"], 1500, rtol=1e-2)


def test_a_daemon_gives_the_same_answer_and_files(embedded, daemon):
    samples = np.random.default_rng(0).uniform(-9, 9, (4, 1, 3)).astype(np.float32)
    np.savez(embedded.folder / "data.npz", x=samples)
    flags = ["--as", "float16", "--samples", "data.npz", "-o", "half.onnx", "--witness", "w.npz"]
    answers = []
    for cli in (embedded, Cli(embedded.program, embedded.folder, "--server", daemon.address)):
        result = ranges(cli, NORM, LOUD, *flags)
        for report in (result, result["mixed"]):
            del report["bounds_seconds"], report["search_seconds"]
        written = onnx.load(cli.folder / "half.onnx")
        answers.append((result, written, cli.load("w.npz")["x"].tolist()))
    assert answers[0] == answers[1]
    assert result["tensors"]["x"]["seen"]["hi"] == samples.max()
    assert [error["name"] for error in result["errors"]] == ["y"]


def test_large_samples_and_witnesses_travel_whole(cli):
    x = np.linspace(1, 2, 300_000, dtype=np.float32)
    np.savez(cli.folder / "data.npz", x=x)
    model = make_model([node("Log", "x", "y")], {"x": x}, "y")
    result = ranges(cli, model, {"x": (0, 2)}, "--samples", "data.npz", "--witness", "w.npz")
    assert result["tensors"]["x"]["seen"] == {"lo": 1, "hi": 2, "may_be_nan": False}
    witness = cli.load("w.npz")["x"]
    assert (witness.shape, witness.min()) == (x.shape, 0)


def test_the_text_states_what_the_verdict_holds_for(embedded):
    name = save_model(embedded, LOG)
    text, _ = embedded.run("ranges", name, "--input", "x=0.5:8", "--witness", "w.npz")
    assert text.splitlines() == [
        "model.onnx: safe. It is proved that no node can give NaN or Inf, in einloom or in ONNX "
        "Runtime 1.32 on an x86-64 CPU.",
        "  for  type     shape  range",
        "  x    float32  1x3    0.5 to 8",
        "",
        "There is no witness, so w.npz was not written",
    ]


def test_the_text_has_the_findings_the_kept_nodes_and_the_second_verdict(embedded):
    np.savez(embedded.folder / "data.npz", x=np.ones((1, 3), np.float32))
    flags = ["--input=x=-1000:1000", "--as=float16", "--samples=data.npz", "-o", "half.onnx"]
    text, _ = embedded.run("ranges", save_model(embedded, NORM), *flags)
    for words in [
        "all in float16: defect",
        "1. Defect at 'square' (Mul)",
        "It reaches an output",
        "at fault",
        "Nodes to keep in float32",
        "Measured, not proved",
        "half.onnx, the written model: safe",
    ]:
        assert words in text


def test_names_reach_the_terminal_as_text(cli):
    odd = "{}\x1b[2J\r\n\u202e"
    model = make_model([node("Log", [odd], "y", name=odd)], {odd: ROW}, "y")
    text, _ = cli.run("ranges", save_model(cli, model), "--input", f"{odd}=0:1", status=1)
    assert r"Defect at '{}\x1b[2J\x0d\x0a" in text
    assert not set(text) & set("\x1b\r\u202e")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--input x", "x=-1:1"),
        ("--input x=1", "x=-1:1"),
        ("--input x=0:1:2", "x=-1:1"),
        ("--input x=nan:1", "x=-1:1"),
        ("--input =0:1", "x=-1:1"),
        ("--input x=2:1", "--input: 'x=2:1' is not a range, since LO is more than HI"),
        ("--weight w=2:1", "--weight"),
        ("--shape x=1,3", "--shape"),
        ("--shape x=1x3 --shape x=1x3", "twice"),
        ("--dim n=-1", "--dim"),
        ("--as float32", "float16 or bfloat16"),
        ("-o half.onnx", "--as"),
        ("--max-blocks 0", "--max-blocks"),
        ("--search-seconds -1", "--search-seconds"),
        ("--samples none.npz", "none.npz"),
        # With no --input the work would fail, so these show that paths are checked before it.
        ("--witness none/w.npz", "none/w.npz"),
        ("--witness w.npz --report .", "can't write"),
        ("--as float16 -o none/half.onnx", "none/half.onnx"),
        ("--witness w.npy", ".npz"),
        ("--report ./model.onnx", "it is the model"),
        ("--witness weights", "a part of the model"),
        ("--as float16 -o weights", "a part of model.onnx"),
        ("--witness same --report same", "it is the witness"),
        ("--samples data.npz --witness data.npz", "it is the samples"),
    ],
)
def test_wrong_flags_are_refused_and_leave_no_file(embedded, flags, words):
    assert words in embedded.refusal("ranges", save_with_data(embedded), *flags.split())


def test_a_missing_range_or_size_names_the_flag_to_add(cli):
    name = save_model(cli, make_model([node("Neg", "x", "y")], {"x": ("float32", ["N"])}, "y"))
    assert "--input x=" in cli.refusal("ranges", name, "--dim=N=2", "--report=page.html")
    assert "--dim N=" in cli.refusal("ranges", name, "--input=x=0:1")


def test_a_timeout_leaves_old_files_as_they_were(cli):
    (cli.folder / "page.html").write_text("old")
    flags = ["--input=x=0:1", "--report=page.html", "--timeout=0"]
    assert "--timeout of 0 s" in cli.run("ranges", save_model(cli, LOG), *flags, status=3)[1]
    assert (cli.folder / "page.html").read_text() == "old"
