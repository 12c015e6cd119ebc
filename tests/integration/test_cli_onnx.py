"""`einloom onnx optimize` and `compare`: their files, flags and reports, and what they refuse."""

import os
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from onnx_support import endless_loop, make_model, node, reference
from service_api import failure, model_pb

RUNTIMES = ["onnxruntime", "einloom"]
RNG = np.random.default_rng(0)
W = RNG.standard_normal((40, 50), np.float32)
FEED = {"x": RNG.standard_normal((3, 40), np.float32), "v": RNG.standard_normal(50, np.float32)}
ROWS = ("float32", ["N", 3])


@pytest.fixture(autouse=True)
def python_with_onnx_runtime(monkeypatch):
    monkeypatch.setenv("EINLOOM_PYTHON", sys.executable)


def chain(equation="ni,ij,j->n", name="chain"):
    nodes = [node("Einsum", "x w v", "y", name=name, equation=equation)]
    inputs = {"x": ("float32", ["N", 40]), "v": ("float32", [50])}
    return make_model(nodes, inputs, {"y": ("float32", ["N"])}, {"w": W})


def unary(op_type, like=ROWS, names="x y"):
    x, y = names.split()
    return make_model([node(op_type, x, y)], {x: like}, {y: (like[0], None)})


def shifted(amount, dtype):
    like = (dtype, ["N", 3])
    weights = {"c": np.array(amount, dtype)}
    return make_model([node("Add", "x c", "y")], {"x": like}, {"y": like}, weights)


def save(cli, model, name="m.onnx", location=None):
    onnx.save(model, cli.folder / name, save_as_external_data=bool(location), location=location)
    return name


def contents(cli):
    return {path.name: path.read_bytes() for path in cli.folder.iterdir()}


def check_chain(model):
    assert_allclose(reference(model, FEED)["y"], FEED["x"] @ W @ FEED["v"], atol=1e-3)


def compare(cli, first, second, *flags):
    files = save(cli, first, "a.onnx"), save(cli, second, "b.onnx")
    return ["onnx", "compare", *files, "--min-seconds", 0, *flags]


@pytest.mark.parametrize(("stage", "left"), [("tree", 2), ("layout", 2), ("matmul", 0)])
def test_optimize_writes_each_stage_and_reports_its_costs(cli, stage, left):
    flags = "-o", "out.onnx", "--stage", stage, "--dim", "N=100"
    [reply] = cli.json("onnx", "optimize", save(cli, chain()), *flags)
    [report] = reply["nodes"]
    assert (reply["rewritten"], reply["skipped"]) == (1, 0)
    assert (report["node"], report["equation"], report["skipped"]) == ("chain", "ni,ij,j->n", None)
    assert report["before"]["multiply_adds"] == 100 * 40 * 50 + 100 * 50
    assert report["after"]["multiply_adds"] == 40 * 50 + 100 * 40
    result = onnx.load(cli.folder / "out.onnx")
    assert sum(it.op_type == "Einsum" and len(it.input) > 1 for it in result.graph.node) == left
    assert set(contents(cli)) == {"m.onnx", "out.onnx"}
    check_chain(result)


def test_the_report_shows_merged_and_skipped_nodes_and_escapes_their_names(cli):
    nodes = [
        node("Einsum", "x w", "h", name="first\x1b[2J", equation="ni,ij->nj"),
        node("Einsum", "h v", "y", name="second", equation="nj,j->n"),
        node("Mystery", "x", "m", domain="acme"),
        node("Einsum", "m m", "z", name="third", equation="...i,...i->..."),
    ]
    inputs = {"x": ("float32", ["N", 40]), "v": ("float32", [50])}
    model = make_model(nodes, inputs, "y z", {"w": W}, domains=["acme"])
    args = "onnx", "optimize", save(cli, model), "-o", "out.onnx"
    *rows, total = cli.run(*args)[0].splitlines()
    rows = {row.split()[0]: row for row in rows}
    assert rows["first\\x1b[2J"].endswith("merged into second")
    assert "left alone: " in rows["third"]
    assert total == "Einsum nodes rewritten: 2, left alone: 1"
    [reply] = cli.json(*args)
    assert [it["after"] for it in reply["nodes"] if it["skipped"]] == [None]


def test_float16_is_widened_unless_the_user_opts_out(cli):
    shapes = {"x": [30, 40], "w": [40, 50], "v": [50]}
    nodes = [node("Einsum", "x w v", "y", equation="ni,ij,j->n")]
    save(cli, make_model(nodes, {k: ("float16", shape) for k, shape in shapes.items()}, "y"))
    for flags in [], ["--float16-intermediates"]:
        cli.run("onnx", "optimize", "m.onnx", "-o", "out.onnx", *flags)
        operators = {it.op_type for it in onnx.load(cli.folder / "out.onnx").graph.node}
        assert ("Cast" in operators) == (not flags)


@pytest.mark.parametrize("output", ["out.onnx", "m.onnx"])
def test_external_data_stays_external_even_in_place(cli, output):
    cli.run("onnx", "optimize", save(cli, chain(), location="m.onnx.data"), "-o", output)
    assert set(contents(cli)) == {"m.onnx", "m.onnx.data", output, f"{output}.data"}
    assert (cli.folder / output).stat().st_size < W.nbytes
    for name in "m.onnx", output:
        check_chain(onnx.load(cli.folder / name))


@pytest.mark.parametrize(
    ("equation", "flags", "message"),
    [
        ("ni,ijk,j->n", ["-o", "m.onnx"], "m.onnx: node 'chain'"),
        ("ni,ij,j->n", ["-o", "m.onnx", "--dim", "M=4"], "'M'"),
        ("ni,ij,j->n", ["-o", "m.onnx", "--dim", "N"], "--dim: 'N' is not a name and a size"),
        ("ni,ij,j->n", ["-o", "m.onnx", "--dim", "N=1", "--dim", "N=2"], "'N' is given twice"),
        ("ni,ij,j->n", ["-o", "m.onnx", "--stage", "all"], "not tree, layout or matmul"),
        ("ni,ij,j->n", ["-o", "absent/out.onnx"], "can't write absent/out.onnx"),
        ("ni,ij,j->n", ["-o", "w.data"], "w.data, which is a part of m.onnx"),
        ("ni,ij,j->n", ["-o", "w"], "w.data, which is a part of m.onnx"),
    ],
)
def test_a_refused_run_overwrites_nothing(cli, equation, flags, message):
    save(cli, chain(equation), location="w.data")
    before = contents(cli)
    assert message in cli.refusal("onnx", "optimize", "m.onnx", *flags)
    assert contents(cli) == before


@pytest.mark.parametrize("name", ["absent", "empty", "text", "cut", "dataless"])
def test_a_bad_file_gets_the_message_of_run(cli, name):
    (cli.folder / "empty").touch()
    (cli.folder / "text").write_text("version https://git-lfs.github.com/spec/v1\n")
    (cli.folder / "cut").write_bytes(chain().SerializeToString()[:4000])
    save(cli, chain(), "dataless", location="gone")
    (cli.folder / "gone").unlink()
    wanted = cli.refusal("run", name)
    assert cli.refusal("onnx", "optimize", name, "-o", "out.onnx") == wanted
    assert cli.refusal("onnx", "compare", name, name) == wanted


def optimize_requests(data, **options):
    yield model_pb.OptimizeRequest(options=options, piece={"file": {"bytes": len(data)}})
    yield model_pb.OptimizeRequest(piece={"data": data})


def test_the_pieces_that_optimize_answers_with_can_be_loaded(runner):
    report, *rest = runner.models.Optimize(optimize_requests(chain().SerializeToString()))
    assert report.node.node == "chain"
    loaded = runner.models.Load(it.piece for it in rest)
    assert_allclose(runner.outputs(loaded, FEED)["y"], FEED["x"] @ W @ FEED["v"], atol=1e-3)
    runner.unload(loaded)


def test_the_service_refuses_wrong_streams(runner):
    data = chain().SerializeToString()
    for message, requests in {
        "ended before the ONNX file": [],
        "lacks": list(optimize_requests(data))[:1],
        "only the first message": [*optimize_requests(data), model_pb.OptimizeRequest(options={})],
        "unknown value 9 of stage": optimize_requests(data, stage=9),
        "must be 1 or more": optimize_requests(data, dims={"N": -1}),
        "data_location": optimize_requests(data, data_location="x" * 5000),
    }.items():
        code, details = failure(list, runner.models.Optimize(iter(requests)))
        assert code == "INVALID_ARGUMENT"
        assert message in details


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_compare_matches_a_model_with_its_rewriting(cli, runtime):
    cli.run("onnx", "optimize", save(cli, chain(), location="w.data"), "-o", "out.onnx")
    flags = "--runtime", runtime, "--dim", "N=5", "--min-seconds", 0, "--threads", 1
    [reply] = cli.json("onnx", "compare", "m.onnx", "out.onnx", *flags)
    assert reply["match"]
    assert reply["speedup"] == pytest.approx(reply["seconds"][0] / reply["seconds"][1])
    assert reply["inputs"] == [{"name": "x", "shape": [5, 40]}, {"name": "v", "shape": [50]}]
    checked = ["m.onnx", "out.onnx"] if runtime == "onnxruntime" else []
    assert [it["name"] for it in reply["numpy"]] == checked


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        (shifted(0, "float32"), shifted(0.25, "float32"), pytest.approx(0.25)),
        (shifted(2**60, "int64"), shifted(2**60 + 1, "int64"), 1),
        (unary("Not", ("bool", [9])), unary("Identity", ("bool", [9])), 1),
        (unary("Abs"), unary("Sqrt"), "Infinity"),
        (unary("Identity"), unary("Transpose"), "Infinity"),
    ],
    ids=["float", "integer", "bool", "nan", "shape"],
)
def test_a_mismatch_has_status_1(embedded, runtime, first, second, difference):
    [reply] = embedded.json(*compare(embedded, first, second, "--runtime", runtime), status=1)
    assert not reply["match"]
    assert reply["outputs"][0]["difference"] == difference


@pytest.mark.parametrize(
    ("dtype", "flags", "status"),
    [("float16", [], 0), ("float32", [], 1), ("float32", ["--tolerance", 0.01], 0)],
)
def test_the_tolerance_suits_the_type(embedded, dtype, flags, status):
    args = compare(embedded, shifted(0, dtype), shifted(0.002, dtype), "--runtime", "einloom")
    output, _ = embedded.run(*args, *flags, status=status)
    assert "Assuming the size 8 for N" in output
    assert f"y: {'MISMATCH' if status else 'match'}, largest difference" in output


def test_the_seed_decides_the_inputs(embedded):
    args = compare(embedded, unary("Neg"), unary("Identity"), "--runtime", "einloom", "--seed")
    first, again, other = (embedded.json(*args, it, status=1)[0]["outputs"] for it in (1, 1, 2))
    assert first == again != other


def test_given_inputs_decide_the_sizes_of_the_others(embedded):
    model = make_model([node("Add", "x z", "y")], {"x": ROWS, "z": ROWS}, "y")
    np.savez(embedded.folder / "in.npz", z=np.full((2, 3), np.nan, np.float32))
    args = compare(embedded, model, model, "--inputs", "in.npz", "--runtime", "einloom")
    assert [it["shape"] for it in embedded.json(*args)[0]["inputs"]] == [[2, 3], [2, 3]]
    assert "'y' has no finite values" in embedded.run(*args)[1]
    assert "'N' is 4, but the input 'z' needs it to be 2" in embedded.refusal(*args, "--dim", "N=4")


@pytest.mark.parametrize(("equation", "dtype"), [("...ii, i", "float16"), ("bij,j->b", "int64")])
def test_a_lone_einsum_is_checked_against_numpy(embedded, equation, dtype):
    inputs = {"x": (dtype, [2, 5, 5]), "v": (dtype, [5])}
    model = make_model([node("Einsum", "x v", "y", equation=equation)], inputs, "y")
    assert "b.onnx against NumPy: match" in embedded.run(*compare(embedded, model, model))[0]


@pytest.mark.parametrize(
    ("second", "flags", "message"),
    [
        (unary("Neg", names="q y"), [], "a.onnx has the input 'x', and b.onnx doesn't"),
        (unary("Neg", names="x q"), [], "a.onnx has the output 'y', and b.onnx doesn't"),
        (unary("Neg", ("float32", ["N", 4])), [], "'x' is float32 Nx3 in a.onnx, but float32 Nx4"),
        (unary("Neg", ("float64", ["N", 3])), [], "but float64 Nx3 in b.onnx"),
        (unary("Neg"), ["--dim", "M=1"], "no input has a dimension 'M'; there are N"),
        (unary("Neg"), ["--dim", f"N={2**50}"], "memory"),
        (unary("Neg"), ["--runtime", "other"], "not onnxruntime or einloom"),
        (unary("Mystery"), [], "b.onnx: ONNX Runtime can't run it"),
        (unary("Mystery"), ["--runtime", "einloom"], "b.onnx: "),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_compare_names_what_it_refuses(embedded, second, flags, message):
    assert message in embedded.refusal(*compare(embedded, unary("Neg"), second, *flags))


def test_says_how_to_install_onnx_runtime_and_can_do_without_python(embedded):
    args = compare(embedded, unary("Neg"), unary("Neg"))
    (embedded.folder / "onnxruntime.py").write_text("raise ImportError('not here')")
    hidden = os.environ | {"PYTHONPATH": str(embedded.folder)}
    assert "-m pip install onnxruntime" in embedded.run(*args, env=hidden, status=3)[1]
    without = os.environ | {"EINLOOM_PYTHON": str(embedded.folder / "absent")}
    assert "EINLOOM_PYTHON" in embedded.run(*args, env=without, status=3)[1]
    embedded.run(*args, "--runtime", "einloom", env=without)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_timeout_stops_a_model_that_never_ends(embedded, runtime):
    np.savez(embedded.folder / "in.npz", x=np.ones(2, np.float32))
    flags = "--inputs", "in.npz", "--runtime", runtime, "--timeout", 0.5
    _, message = embedded.run(*compare(embedded, endless_loop(), endless_loop(), *flags), status=3)
    assert "didn't finish within the --timeout" in message
