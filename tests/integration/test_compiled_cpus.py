"""`einloom compile --cpu`: code for other CPUs gives the engine's answers under qemu-user."""

import ctypes
import json
import platform
import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

from compiled_support import Compiled, CompiledError
from domain_support import NN
from onnx_support import make_model, node

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64"
    or not all(map(shutil.which, ["aarch64-linux-gnu-gcc", "qemu-aarch64"])),
    reason="it needs Debian's cross compiler for x86-64 machines, and qemu-user",
)

# QEMU's name for the least CPU that will do. It has none with AVX-512.
X86 = {"x86-64": "qemu64,-pni", "x86-64-v2": "Nehalem", "x86-64-v3": "Haswell", "x86-64-v4": "max"}
ARM = {"aarch64": "cortex-a53", "neoverse-n1": "neoverse-n1", "neoverse-v2": "max,sve=off"}
RANDOM = np.random.default_rng(23)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def qemu(cpu, model):
    program = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] if cpu in ARM else ["qemu-x86_64"]
    return [*program, "-cpu", model]


def compiled(cli, cpu, *args, output="code.o"):
    """Linked with libc and libm alone."""
    gcc = "aarch64-linux-gnu-gcc" if cpu in ARM else "gcc"
    cc = [gcc, "-nodefaultlibs", "-Wl,--no-as-needed,--fatal-warnings", "-lc"]
    under = qemu(cpu, (X86 | ARM)[cpu])
    return Compiled(cli, *args, "--cpu", cpu, output=output, cc=cc, under=under)


@pytest.mark.no_sanitizer("QEMU can't map a sanitizer's shadow memory")
@pytest.mark.parametrize(
    ("model", "isa"),
    [
        ("Nehalem", "scalar"),
        ("SandyBridge", "baseline"),
        ("Haswell,-xsave", "baseline"),
        ("Haswell", "avx2"),
        ("Dhyana,+aes,+pclmulqdq", "avx2"),
    ],
)
def test_the_engine_picks_the_widest_set_of_any_makers_cpu(embedded, model, isa):
    command = [*qemu("x86-64", model), embedded.program, "--json", "status"]
    command += ["--store", embedded.folder / "store.db"]
    assert json.loads(subprocess.check_output(command))["isa"] == isa


def engine_answers(cli, feed):
    np.savez(cli.folder / "in.npz", **feed)
    cli.run("run", "m.onnx", "--inputs", "in.npz", "-o", "out.npz")
    return cli.load("out.npz")


def save_model_of_every_type(cli):
    """The weights of its first product are folded from a transposed constant."""
    nodes = [
        node("Transpose", "stored", "turned"),
        node("Mul", "turned quarter", "w"),
        node("MatMul", "x w", "product"),
        node("Softmax", "product", "soft"),
        node("Sin", "x", "sine"),
        node("Round", "x", "rounded"),
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Mul", "half half", "halves"),
        node("Cast", "x", "brain", to=TensorProto.BFLOAT16),
        node("Cast", "brain", "brains", to=TensorProto.FLOAT),
        node("MatMulInteger", "q large", "of_large"),
        node("MatMulInteger", "q small", "of_small"),
        node("Cast", "q", "wide", to=TensorProto.INT64),
        node("Div", "huge wide", "quotient"),
    ]
    weights = {
        "stored": normal(70, 40),
        "quarter": np.float32(0.25),
        "large": RANDOM.integers(-128, 128, (32, 24), np.int8),
        "small": RANDOM.integers(-64, 65, (32, 24), np.int8),
        "huge": np.int64(2**62 + 5),
    }
    inputs = {"x": ("float32", ["N", 40]), "q": ("int8", ["N", 32])}
    outputs = "soft sine rounded halves brains of_large of_small quotient"
    (cli.folder / "m.onnx").write_bytes(
        make_model(nodes, inputs, outputs, weights).SerializeToString()
    )


@pytest.mark.parametrize(
    ("cpu", "output"),
    [
        ("x86-64", "code.o"),
        ("x86-64-v2", "libcode.so"),
        ("x86-64-v3", "code.o"),
        ("aarch64", "code.o"),
        ("neoverse-n1", "libcode.so"),
        ("neoverse-v2", "code.o"),
    ],
)
def test_a_model_with_a_symbolic_size(embedded, cpu, output):
    save_model_of_every_type(embedded)
    code = compiled(embedded, cpu, "model", "m.onnx", output=output)
    for rows, threads in [(1, 0), (37, 2)]:
        feed = {
            "x": 3 * normal(rows, 40),
            "q": RANDOM.integers(-64, 64, (rows, 32), np.int8) * 2 + 1,
        }
        wanted, got = engine_answers(embedded, feed), code.run_feed(feed, threads=threads)
        assert_allclose(got.pop("soft"), wanted["soft"], rtol=1e-4)
        assert_allclose(got.pop("sine"), wanted["sine"], atol=1e-6)
        for name, array in got.items():
            assert_array_equal(array, wanted[name], name)


@pytest.mark.parametrize(
    ("cpu", "dtype"),
    [
        ("aarch64", "float32"),
        ("aarch64", "complex128"),
        ("aarch64", "int8"),
        ("x86-64", "complex64"),
        ("x86-64-v2", "float16"),
        ("x86-64-v3", "complex64"),
    ],
)
def test_a_plan(embedded, cpu, dtype):
    shapes = [(19, 33), (33, 21), (21, 10)]
    # Small whole numbers, whose sums are exact in any order.
    arrays = [RANDOM.integers(-1, 2, (2, *shape)) for shape in shapes]
    arrays = [(a + 1j * b if "complex" in dtype else a).astype(dtype) for a, b in arrays]
    types = [f"{dtype}:{shape}" for shape in ("Nx33", "33x21", "21x10")]
    (got,) = compiled(embedded, cpu, "einsum", "ij,jk,kl->li", *types).run(*arrays)
    embedded.save(**dict(zip("abc", arrays, strict=True)))
    embedded.run("einsum", "ij,jk,kl->li", "a.npy", "b.npy", "c.npy", "-o", "out.npy")
    assert_array_equal(got, embedded.load("out.npy"))


def test_an_operator_on_aarch64(embedded):
    embedded.run("domain", "register", NN)
    x, gain = normal(5, 37), normal(37)
    attribute = ["--attr", "epsilon=0.5"]
    code = compiled(embedded, "aarch64", "operator", "NN.RMS_NORM", "Nx37", "37", *attribute)
    embedded.save(x=x, gain=gain)
    embedded.run("call", "NN.RMS_NORM", "x.npy", "gain.npy", *attribute, "-o", "y.npy")
    assert_allclose(code.run(x, gain)[0], embedded.load("y.npy"), rtol=1e-6)


@pytest.mark.parametrize(
    ("cpu", "lesser"), [("x86-64-v4", ["Nehalem", "Haswell"]), ("neoverse-n1", ["cortex-a53"])]
)
def test_a_lesser_cpu_gets_an_error(embedded, cpu, lesser):
    # Its constants are folded here, whether or not this machine has that CPU's instructions.
    save_model_of_every_type(embedded)
    code = compiled(embedded, cpu, "model", "m.onnx")
    for model in lesser:
        with pytest.raises(CompiledError, match="CPU"):
            code.run(normal(2, 40), np.ones((2, 32), np.int8), under=qemu(cpu, model))


def test_a_product_on_neon_keeps_more_sums_than_sixteen_registers_hold(embedded):
    embedded.save(w=normal(256, 256))
    embedded.run(
        "compile", "einsum", "ij,jk->ik", "240x256", "@w.npy", "--cpu=aarch64", "-o", "a.o"
    )
    dump = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", embedded.folder / "a.o"]
    blocks = re.split(r"\t(?:b|b\.\w+|cbn?z)\t", subprocess.check_output(dump, text=True))
    loop = max(blocks, key=lambda block: block.count("fmla"))
    loop = loop[loop.index("fmla") : loop.rindex("fmla")]
    assert len(set(re.findall(r"fmla\t(v\d+)", loop))) >= 20
    assert not re.search(r"\bq\d+, \[(sp|x29)", loop)


def test_a_library_loads_at_run_time_and_shows_only_its_own_names(embedded):
    embedded.run("compile", "einsum", "ij,j->i", "Nx3", "3", "-o", "librows.so")
    path = embedded.folder / "librows.so"
    shown = subprocess.check_output(["nm", "-Dj", "--defined-only", path], text=True).split()
    assert "rows_run" in shown
    assert all(name in (embedded.folder / "librows.h").read_text() for name in shown)

    library = ctypes.CDLL(path)
    a, b, c = normal(4, 3), normal(3), np.zeros(4, np.float32)
    rows, size = ctypes.c_int64(4), ctypes.c_size_t()
    assert library.rows_workspace_size(rows, None, ctypes.byref(size)) == 0
    workspace = ctypes.create_string_buffer(size.value)
    assert library.rows_run(rows, a.ctypes, b.ctypes, c.ctypes, workspace, size, None) == 0
    assert_allclose(c, a @ b, atol=1e-5)


def test_a_wrong_name_is_refused_with_examples(embedded):
    words = embedded.refusal("compile", "einsum", "i->", "3", "--cpu", "i686", "-o", "a.o")
    assert "'i686'" in words
    assert "neoverse-v2" in words
