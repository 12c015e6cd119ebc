"""Exported plans, run by XLA on the CPU, give NumPy's result."""

import re
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest

DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"],
]
both_layouts = pytest.mark.parametrize("options", [[], ["--no-layout"]], ids=["after", "before"])


def run_exports(cli, cases, options=()):
    """A case is an expression and its operands."""
    jobs = [
        {"name": expr, "expr": expr, "shapes": [x.shape for x in xs], "dtype": xs[0].dtype.name}
        for expr, xs in cases
    ]
    plans = cli.json("plan", "--jobs", cli.save_jobs(*jobs), "--format", "stablehlo", *options)
    [device] = jax.devices("cpu")
    results = []
    with jax.enable_x64(True):
        for plan, (_, operands) in zip(plans, cases, strict=True):
            program = device.client.compile_and_load(plan["drawing"], [device])
            [result] = program.execute([jax.device_put(x, device) for x in operands])
            results.append(np.asarray(result))
    return results


def random_case(rng, dtype):
    """It may have diagonals, ellipses, scalars, axes that broadcast, and empty ones."""
    sizes = {x: rng.choice(5, p=[0.02, 0.08, 0.3, 0.3, 0.3]) for x in "abcdef"}
    batch = rng.integers(1, 4, rng.integers(3))
    terms, operands = [], []
    for _ in range(rng.integers(1, 6)):
        labels = list(rng.choice(list(sizes), rng.integers(5)))
        own = {x: 1 if rng.random() < 0.1 else size for x, size in sizes.items()}
        shape = [own[x] for x in labels]
        if rng.random() < 0.25:
            at = rng.integers(len(labels) + 1)
            labels.insert(at, "...")
            shape[at:at] = [rng.choice([1, n]) for n in batch[rng.integers(len(batch) + 1) :]]
        terms.append("".join(labels))
        operands.append(random_array(rng, shape, dtype))
    expr = ",".join(terms)
    kept = [x for x in sizes if x in expr and rng.random() < 0.5] + ["..."] * ("..." in expr)
    return f"{expr}->{''.join(rng.permutation(kept))}", operands


def random_array(rng, shape, dtype):
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":  # Over the whole range, so that nearly every product wraps.
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real, imag = rng.uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


@both_layouts
@pytest.mark.parametrize("name", DTYPES)
def test_random_expressions(embedded, name, options):
    rng, dtype = np.random.default_rng([DTYPES.index(name), len(options)]), np.dtype(name)
    cases = [random_case(rng, dtype) for _ in range(20)]
    for (expr, operands), got in zip(cases, run_exports(embedded, cases, options), strict=True):
        assert got.dtype == dtype
        if dtype.kind in "biu":
            wanted = np.einsum(expr, *operands)
            np.testing.assert_array_equal(got, wanted, err_msg=expr, strict=True)
            continue
        wide = [x.astype(np.complex128) for x in operands]
        wanted, scale = np.einsum(expr, *wide), np.einsum(expr, *map(np.abs, wide))
        working = np.finfo(np.float32 if dtype.itemsize == 2 else dtype)
        stored = ml_dtypes.finfo(dtype)
        allowed = 32 * working.eps * scale + float(stored.eps) * np.abs(wanted)
        error = np.abs(got.astype(np.complex128) - wanted)
        assert got.shape == wanted.shape, expr
        assert (error <= allowed + float(stored.smallest_normal)).all(), expr


def test_values_that_a_careless_lowering_gets_wrong(embedded):
    large, small = np.full((2, 2), 2**10, np.float16), np.full((2, 2), 2**-12, np.float16)
    cases = [
        ("ij,jk,kl->il", [large, large, small], np.full((2, 2), 2**10, np.float16)),
        ("ii->i", [np.array([[1, np.nan], [np.inf, 2]])], np.array([1.0, 2.0])),
        ("i,j->j", [np.ones(0), np.array([np.inf])], np.zeros(1)),
        ("ij,jk->ik", [np.ones((9, 256), bool), np.ones((256, 9), bool)], np.ones((9, 9), bool)),
        ("i,i->", [np.ones(256, bool)] * 2, np.array(True)),
        ("é\u2028,\u2028->é", [np.eye(2), np.array([3.0, 4.0])], np.array([3.0, 4.0])),
    ]
    results = run_exports(embedded, [case[:2] for case in cases])
    for (expr, _, wanted), got in zip(cases, results, strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=expr, strict=True)


@both_layouts
def test_a_ring_of_more_labels_than_letters(embedded, options):
    labels = [chr(0x4E00 + i) for i in range(80)]
    expr = ",".join(labels[i - 1] + labels[i] for i in range(80)) + "->"
    operands = list(np.random.default_rng(0).uniform(0, 1, (80, 3, 3)))
    [got] = run_exports(embedded, [(expr, operands)], options)
    np.testing.assert_allclose(got, np.trace(np.linalg.multi_dot(operands)))


def test_the_example_in_the_docs(embedded, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/reference/planning.md").read_text(encoding="utf-8")
    command, code = re.search(r"einloom (plan .*) > .*\n```\n```python\n([^`]*)", page).groups()
    module, _ = embedded.run(*command.replace("'", "").split())
    (embedded.folder / "plan.mlir").write_text(module)
    monkeypatch.chdir(embedded.folder)
    exec(code, names := {})
    assert np.array_equal(names["result"], np.full(64, 32 * 16))
