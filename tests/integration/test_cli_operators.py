"""einloom infer and einloom call, embedded and through a daemon."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli_support import Cli
from domain_support import CALLS, NN

CONV = ["--attr", "kernel_shape=[4,3,3,2]", "--attr=padding=[1, 2]", "--attr", "strides=[2,3]"]
MODES = pytest.mark.parametrize("mode", ["compute", "compile"])


@pytest.fixture(scope="module")
def store(bin_dir, tmp_path_factory):
    """Has both domains, since running their Python for each test would be slow."""
    folder = tmp_path_factory.mktemp("domains")
    for description in (NN, CALLS):
        Cli(bin_dir / "einloom", folder, "--store", "s.db").run("domain", "register", description)
    return folder / "s.db"


@pytest.fixture
def embedded(bin_dir, tmp_path, store):
    return Cli(bin_dir / "einloom", tmp_path, "--store", store)


@pytest.fixture
def daemon(start_daemon, store):
    return start_daemon(store=store)


def random(*shapes, dtype="f8"):
    rng = np.random.default_rng(5)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def call(cli, op, *args):
    cli.run("call", op, *args, "-o", "out.npy")
    return cli.load("out.npy")


@MODES
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_runs_bodies_and_einsums(cli, mode, dtype):
    x, w, b = random((2, 3, 7, 8), (4, 3, 3, 2), 4, dtype=dtype)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2, ::3]
    expected = np.einsum("ncyxij,kcij->nkyx", patches, w) + b.reshape(4, 1, 1)
    files = cli.save(x=np.asfortranarray(x), w=w, b=b)
    result = call(cli, "NN.CONV", *CONV, *files, "--mode", mode)
    assert_allclose(result, expected, atol=1e-4, strict=True)

    a, w, b = random((6, 5), (4, 5, 7), (6, 7), dtype=dtype)
    result = call(cli, "NN.BILINEAR", *cli.save(a=a, w=w, b=b), "--mode", mode)
    assert_allclose(result, np.einsum("bi,oij,bj->bo", a, w, b), atol=1e-4, strict=True)


def test_streams_large_tensors_times_repeats_and_caches_code(cli):
    x, gain = random((700, 512), 512, dtype="f4")
    files = cli.save(x=x, gain=gain)
    (reply,) = cli.json("call", "NN.RMS_NORM", *files, "-o", "y.npy", "--repeat", 2)
    assert (reply["shape"], reply["dtype"]) == ([700, 512], "float32")
    assert reply["seconds"] > 0
    scale = (np.square(x).mean(axis=1, keepdims=True) + 1e-6) ** -0.5
    assert_allclose(cli.load("y.npy"), x * scale * gain, rtol=1e-4)
    assert any("RMS_NORM" in entry["description"] for entry in cli.json("cache", "list"))


def test_optional_arguments_may_be_left_out(cli):
    x, y = cli.save(x=[1.0], y=[2.0])
    for rest, expected in [([], 1), ([y], 3), (["none", y], 201), ([y, y], 203), (["none"], 1)]:
        assert call(cli, "test.calls.SHIFT", x, *rest) == [expected]
    assert "X" in cli.refusal("call", "test.calls.SHIFT", "none", y)


@pytest.mark.parametrize("size", [0, 3, 100_000])
def test_writes_several_results(cli, size):
    x = np.arange(size)
    command = ["call", "test.calls.SIGNS", *cli.save(x=x)]
    (reply,) = cli.json(*command, "-o", "plus.npy", "-o", "minus.npy")
    assert reply["results"] == [{"shape": [size], "dtype": "int64"}] * 2
    assert_array_equal([cli.load("plus.npy"), cli.load("minus.npy")], [x, -x])
    cli.run(*command, "-o", "both.npz")
    with cli.load("both.npz") as archive:
        assert_array_equal([archive["arr_0"], archive["arr_1"]], [x, -x], strict=True)
    assert cli.run(*command)[0].count("int64") == 2


@pytest.mark.parametrize("count", [3, 5000])
def test_a_rule_sees_the_values_that_it_needs(cli, count):
    counts = np.full(count, 2)
    assert call(cli, "test.calls.ONES", *cli.save(x=counts)).shape == (2 * count,)
    counts[-1] = -1
    assert "no count may be negative" in cli.refusal("call", "test.calls.ONES", *cli.save(x=counts))


@MODES
def test_a_rule_sees_small_arguments_even_if_it_could_do_without(cli, mode):
    assert_array_equal(call(cli, "test.calls.SEEN", *cli.save(x=[3]), "--mode", mode), [1, 1, 1])


def test_a_body_is_compiled_even_if_its_rule_reads_all_its_arguments(cli):
    [line] = cli.json("call", "test.calls.ONES", *cli.save(x=[2, 3]), "--dump", "program")
    assert "compiled body" in line["dump"]


def test_the_opset_picks_a_description(cli):
    (x,) = cli.save(x=[0])
    for opset, expected in [(0, 2), (3, 1), (7, 1), (8, 2), (99, 2)]:
        assert call(cli, "test.calls.FILL", x, "--opset", opset) == [expected]
    assert "since 3" in cli.refusal("call", "test.calls.FILL", x, "--opset", 2)


def test_refuses_bad_calls(cli):
    cli.save(x=np.ones((2, 3)), v=np.ones(4), huge=[2**50])
    for command, words in [
        ("NN.RMS_NORM x.npy v.npy -o y.npy", "one gain for each column"),
        ("NN.RMS_NORM x.npy", "argument"),
        ("NN.RMS_NORM x.npy v.npy --attr eps=1", "eps"),
        ("NN.RMS_NORM x.npy v.npy --attr epsilon=small", "epsilon"),
        ("NN.RMS_NORM x.npy v.npy --attr epsilon", "strides=[2,2]"),
        ("NN.RMS_NORM x.npy v.npy --attr epsilon=[1,", "--attr epsilon"),
        ("NN.RMS_NORM x.npy v.npy --attr epsilon=1 --attr epsilon=2", "twice"),
        ("NN.RMS_NORM x.npy v.npy --mode fast", "compile or compute"),
        ("NN.BILINEAR x.npy x.npy x.npy", "BILINEAR"),
        ("NN.SOFTMAX x.npy", "it has BILINEAR, CONV, RMS_NORM"),
        ("nn.CONV x.npy", "the store has NN, test.calls"),
        ("CONV x.npy", "such as nn.CONV"),
        ("test.calls.VAGUE v.npy", "leaves the shape of result 0 unknown"),
        ("test.calls.BODILESS v.npy", "no body"),
        ("test.calls.ONES huge.npy", "memory"),
        ("test.calls.SIGNS v.npy -o a.npy", "has 2 results"),
        ("test.calls.SIGNS v.npy -o a.npy -o ./a.npy", "two results"),
        ("test.calls.SIGNS v.npy -o a.npy -o b.npz", "name it alone"),
    ]:
        assert words in cli.refusal("call", *command.split()), command


@MODES
def test_a_body_that_never_ends_costs_one_request(cli, mode):
    forever, brief = cli.save(forever=[1.0], brief=[0.0])
    command = ["call", "test.calls.SPIN", "--mode", mode, "-o", "out.npy"]
    assert "--timeout of 0.2 s" in cli.run(*command, forever, "--timeout", 0.2, status=3)[1]
    assert not (cli.folder / "out.npy").exists()
    cli.run(*command, brief, "--timeout", "1e300")


@pytest.mark.parametrize(
    ("arguments", "expected", "waits"),
    [
        ("2x3x7x8 4x3x3x2 4", "float32:2x4x4x4", False),
        ("Nx3x?x8 4x3x3x2 4 --dtype float16", "float16:Nx4x?x4", False),
        ("int8:max_n,C,7,8 int8:4x3x3x2 ?:...", "int8:max_n,4,4,4", True),
    ],
)
def test_infers_from_what_is_known(cli, arguments, expected, waits):
    first, *rest = cli.run("infer", "NN.CONV", *CONV, *arguments.split())[0].splitlines()
    assert first == expected
    assert any(line.startswith("pending: nn.py:38:") for line in rest) == waits


def test_infers_from_constants_and_attributes_of_every_kind(cli):
    cli.save(table=np.ones((5, 6), "i4"))
    assert cli.run("infer", "test.calls.ONES", "=[2,3]")[0] == "int64:5\n"
    assert cli.run("infer", "test.calls.ONES", "@table.npy")[0] == "int32:30\n"
    (vague,) = cli.json("infer", "test.calls.ONES", "int64:2")
    assert (vague["shape"], vague["pending"][0]["file"]) == ([None], "calls.py")
    given = 'axis=batch flag=true halves=[1.5,2] table=@table.npy words=["a","b"] limit=Infinity'
    flags = [f"--attr={attribute}" for attribute in given.split()]
    (reply,) = cli.json("infer", "test.calls.SETTINGS", "scalar", *flags)
    assert reply["results"] == [{"shape": ["batch", 1, 3, 4, 5, 6], "dtype": "float32"}]
    assert "Nx3x?" in cli.refusal("infer", "NN.RMS_NORM", "2x-3", "3")
    assert "X must be a matrix" in cli.refusal("infer", "NN.RMS_NORM", "N", "N")


@MODES
def test_calls_onnx_s_operators(cli, mode):
    x = np.float32([[3, -1, 0, 2], [-5, 0, 7, 1]])
    cli.save(x=np.asfortranarray(x), top=np.float32(2), k=np.int64([2]), sizes=np.int64([4, 2]))

    def call(line):
        cli.run("call", *f"ai.onnx.{line} -o out.npz --mode {mode}".split())
        return [it.tolist() for it in cli.load("out.npz").values()]

    assert call("Relu x.npy") == [np.maximum(x, 0).tolist()]
    assert call("Clip x.npy none top.npy") == [np.minimum(x, 2).tolist()]
    assert call("Reshape x.npy sizes.npy") == [x.reshape(4, 2).tolist()]
    assert call("NonZero x.npy") == [np.array(np.nonzero(x)).tolist()]
    assert call("TopK x.npy k.npy") == [[[3, 2], [7, 1]], [[0, 3], [2, 3]]]
    assert call("Split x.npy --attr num_outputs=2 --results 2") == [x[:1].tolist(), x[1:].tolist()]
    assert call("ReduceSum x.npy --opset 11 --attr axes=[1]") == [[[4], [3]]]
    assert "axis" in cli.refusal("call", "ai.onnx.Softmax", "x.npy", "--attr", "axis=5")
