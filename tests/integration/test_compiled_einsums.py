"""Einsums that are compiled ahead of time give NumPy's answers, whichever kernels they take."""

import math
import os

import ml_dtypes  # noqa: F401 (it gives NumPy the name bfloat16)
import numpy as np
import pytest

from compiled_support import Compiled
from onnx_support import make_model, node

# More find rarer faults: EINLOOM_TEST_COMPILED_SEEDS=500.
SEEDS = int(os.environ.get("EINLOOM_TEST_COMPILED_SEEDS", "16"))
TYPES = ["float32"] * 5 + ["float64", "complex64", "complex128"] * 2
TYPES += ["bool", "int8", "uint16", "int32", "int64", "float16", "bfloat16"]
TOLERANCES = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 5e-6, "complex64": 5e-6}


@pytest.fixture(autouse=True)
def check_accesses(monkeypatch):
    monkeypatch.setenv("EINLOOM_TEST_CHECK_ACCESSES", "1")


def random_array(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.1)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    real, imag = rng.standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def assert_is_einsum(got, expr, operands):
    dtype = np.result_type(*operands)
    assert got.dtype == dtype
    if dtype.kind in "biu":
        wide = [it.astype("f8" if dtype.kind == "b" else "u8") for it in operands]
        wanted = np.einsum(expr, *wide, optimize=True).astype(dtype)
        return np.testing.assert_array_equal(got, wanted, strict=True)
    wide = np.dtype("c16" if dtype.kind == "c" else "f8")
    wanted = np.einsum(expr, *(it.astype(wide) for it in operands), optimize=True)
    # The root of the sum of the terms' squares, since the terms may cancel.
    squares = np.einsum(expr, *(abs(it.astype(wide)) ** 2 for it in operands), optimize=True)
    allowed = 10 * TOLERANCES.get(dtype.name, 1e-14) * np.sqrt(squares.max(initial=0))
    assert got.shape == wanted.shape
    return np.testing.assert_allclose(got.astype(wide), wanted, rtol=0, atol=allowed)


def operand(dtype, shape):
    return f"{dtype}:{'x'.join(map(str, shape)) or 'scalar'}"


def random_expression(rng):
    labels = list("abcdefg"[: rng.integers(2, 8)])
    terms = [
        "".join(rng.choice(labels, rng.integers(1, min(len(labels), 4) + 1), rng.random() < 0.1))
        for _ in range(rng.choice([1, 2, 2, 2, 2, 3, 4]))
    ]
    used = "".join(terms)
    kept = [x for x in sorted(set(used)) if rng.random() < (0.9 if used.count(x) == 1 else 0.3)]
    return terms, "".join(rng.permutation(kept))


def random_sizes(rng, labels, points):
    """Lopsided, and with a product of about so many points."""
    shares = rng.dirichlet(np.full(len(labels), 2.0)) if labels else []
    return {x: max(1, round(points**share)) for x, share in zip(labels, shares, strict=True)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_einsums_agree_with_numpy(embedded, seed):
    rng = np.random.default_rng(seed)
    terms, output = random_expression(rng)
    expr, dtype, labels = f"{','.join(terms)}->{output}", rng.choice(TYPES), {*"".join(terms)}
    points = 10 ** rng.uniform(4, 6.5)
    sizes = random_sizes(rng, sorted(labels), points)
    for term in terms:
        while math.prod(sizes[x] for x in term) > points:
            sizes[max(term, key=sizes.get)] //= 2
    named = [x for x in sorted(labels) if rng.random() < 0.4][: seed % 3]
    arguments, constants = [], {}
    for i, term in enumerate(terms):
        if i > 0 and not {*term} & {*named} and rng.random() < 0.2:
            constants[i] = random_array(rng, [sizes[x] for x in term], dtype)
        if i in constants and dtype != "bfloat16":
            np.save(embedded.folder / f"{i}.npy", constants[i])
            arguments.append(f"@{i}.npy")
        else:
            constants.pop(i, None)
            arguments.append(operand(dtype, [x if x in named else sizes[x] for x in term]))
    cpu = ["--cpu", "x86-64"] if seed % 4 == 3 else []
    print(expr, *arguments, *cpu)
    code = Compiled(embedded, "einsum", expr, *arguments, *cpu)
    for threads, other in enumerate([{}, {x: rng.integers(0, 12) for x in named}]):
        print(actual := sizes | other)
        operands = [
            constants[i] if i in constants else random_array(rng, [actual[x] for x in term], dtype)
            for i, term in enumerate(terms)
        ]
        inputs = [it for i, it in enumerate(operands) if i not in constants]
        assert_is_einsum(code.run(*inputs, threads=3 * threads)[0], expr, operands)


# Each takes another way through the kernel that packs blocks. Capitals are open sizes.
BLOCKED = [
    ("ik,kj->ij", "float32", {"i": 203, "k": 801, "j": 333}),
    ("iK,jK->ij", "complex64", {"i": 77, "K": 531, "j": 91}),
    ("ki,kJ->iJ", "float64", {"i": 150, "k": 450, "J": 170}),
    ("efad,cf->acde", "float32", {"e": 21, "f": 33, "a": 19, "d": 27, "c": 35}),
    ("iKl,lKj->ij", "int8", {"i": 37, "K": 45, "l": 29, "j": 43}),
    ("ikB,kjB->ijB", "complex128", {"i": 30, "k": 140, "j": 25, "B": 7}),
    ("ki,kj->ij", "bool", {"i": 50, "k": 60, "j": 70}),
    ("abC->Cba", "float16", {"a": 67, "b": 9, "C": 131}),
    ("ab->ba", "complex64", {"a": 301, "b": 203}),
    ("abcd->bd", "float32", {"a": 50, "b": 9, "c": 21, "d": 45}),
]


@pytest.mark.parametrize(("expr", "dtype", "sizes"), BLOCKED)
def test_blocks_may_be_ragged_or_shorter_than_a_vector(embedded, expr, dtype, sizes):
    rng, terms = np.random.default_rng(0), expr.split("->")[0].split(",")
    shapes = [[x if x.isupper() else sizes[x] for x in term] for term in terms]
    code = Compiled(embedded, "einsum", expr, *(operand(dtype, it) for it in shapes))
    for other in [{}, *({x: 3} for x in sizes if x.isupper())]:
        operands = [random_array(rng, [(sizes | other)[x] for x in it], dtype) for it in terms]
        (alone,), (shared,) = code.run(*operands), code.run(*operands, threads=3)
        assert_is_einsum(alone, expr, operands)
        assert alone.tobytes() == shared.tobytes()


def test_a_long_sum_does_not_drift(embedded):
    code = Compiled(embedded, "einsum", "ki,kj->ij", "Kx6", "Kx8")
    (got,) = code.run(np.full((1_000_000, 6), 0.1, "f4"), np.ones((1_000_000, 8), "f4"))
    np.testing.assert_allclose(got, 1e5, rtol=1e-5)


@pytest.mark.parametrize(
    ("expr", "plain", "operands"),
    [
        ("...ij,...jk", None, [("int8", 3, 1, 4, 5), ("uint8", 2, 5, 6)]),
        ("αβ,βγ", "ab,bc", [("float32", 3, 4), ("complex128", 4, 5)]),
        (",ii,ij->j", None, [("float64",), ("int16", 4, 4), ("float16", 1, 3)]),
        ("ij,jk->ik", None, [("float32", 2, 0), ("float32", 0, 3)]),
        ("ij", None, [("int32", 2, 3)]),
    ],
)
def test_the_whole_grammar_and_mixed_types_compile(embedded, expr, plain, operands):
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, shape, dtype) for dtype, *shape in operands]
    code = Compiled(embedded, "einsum", expr, *(operand(it.dtype, it.shape) for it in arrays))
    assert_is_einsum(code.run(*arrays)[0], plain or expr, arrays)


def test_constants_fold_however_many_labels_they_have(embedded):
    rotation = np.array([[0.8, -0.6], [0.6, 0.8]])
    np.save(embedded.folder / "r.npy", rotation)
    labels = [chr(0x4E00 + i) for i in range(62)]
    expr = ",".join(labels[i] + labels[i + 1] for i in range(61))
    code = Compiled(embedded, "einsum", expr, "float64:Nx2", *["@r.npy"] * 60)
    x = np.arange(10.0).reshape(5, 2)
    np.testing.assert_allclose(code.run(x)[0], x @ np.linalg.matrix_power(rotation, 60))


def test_the_callers_path_is_followed_and_halves_are_rounded_once(embedded):
    def run(dtype, path, *numbers):
        code = Compiled(embedded, "einsum", "i,i,i->i", *[f"{dtype}:2"] * 3, "--path", path)
        return code.run(*(np.full(2, it, dtype) for it in numbers))[0][0]

    assert run("float32", "[[0,1],[0,1]]", 2.0**100, 2.0**100, 2.0**-100) == np.inf
    assert run("float32", "[[1,2],[0,1]]", 2.0**100, 2.0**100, 2.0**-100) == 2.0**100
    assert run("float16", "[[0,1],[0,1]]", 1024, 1024, 1 / 1024) == 1024


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["NxK", "LxM"], "label 'j' has size 'K' in operand 0 but size 'L' in operand 1"),
        (["NxK", "4xM"], "label 'j' has size 'K' in operand 0 but size 4 in operand 1"),
        (["Nx3", "4xM"], "label 'j' has size 3 in operand 0 but size 4 in operand 1"),
        (["NxK", "4xM", "--dim", "K=5"], "has size 5 in operand 0 but size 4"),
        (["Nx4", "4x4", "--memory-limit", "1GiB"], "can't hold for every value of the size 'N'"),
        (["200x200", "200x200", "--memory-limit", "480100"], "its workspace need"),
        (["8x8", "8x8", "--path", "[[0,1]]", "--sliced", "j:2"], "a sliced plan can't be compiled"),
    ],
)
def test_what_cannot_be_kept_is_refused(embedded, arguments, message):
    assert message in embedded.refusal("compile", "einsum", "ij,jk->ik", *arguments, "-o", "c.o")


def test_a_memory_limit_that_suffices_is_accepted(embedded):
    code = Compiled(embedded, "einsum", "ij,jk->ik", "20x20", "20x20", "--memory-limit", "1MiB")
    x = np.eye(20, dtype="f4")
    np.testing.assert_array_equal(code.run(x, x)[0], x)


@pytest.mark.parametrize("is_constant", [False, True])
def test_bytes_are_summed_exactly_without_dot_instructions(embedded, is_constant):
    rng = np.random.default_rng(0)
    a, b = random_array(rng, (37, 520), "uint8"), random_array(rng, (520, 45), "int8")
    feed, weights = ({"a": a}, {"b": b}) if is_constant else ({"a": a, "b": b}, {})
    model = make_model([node("MatMulInteger", "a b", "y")], feed, "y", weights)
    (embedded.folder / "m.onnx").write_bytes(model.SerializeToString())
    got = Compiled(embedded, "model", "m.onnx", "--cpu", "x86-64").run_feed(feed)["y"]
    np.testing.assert_array_equal(got, a.astype("i4") @ b.astype("i4"))
