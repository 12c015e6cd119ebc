"""Local arrays, NumPy's functions, the rest of `math`, reordered sums, and the passes that schedule
a body's loops. Compute mode has none of those passes, so its bits are what they must give."""

import hashlib
import math
import random

import numpy as np
import pytest

from body_support import OF_ONE_FLOAT, Domain, in_rows
from compiled_support import Compiled, CompiledError


def floats(*shape):
    # Not from NumPy's generators, whose streams may change.
    steps = np.arange(math.prod(shape)).reshape(shape)
    return ((steps * 7919 % 1009 - 504) / 307).astype("f4")


X, N = floats(21, 70), np.arange(70) * 37 % 70

AS_IN_PYTHON = {
    "a local array in each round": """
        for i in range(x.shape[0]):
            row = np.empty(x.shape[1], x.dtype)
            for j in range(len(row)):
                row[n[j] % len(row)] = x[i, j] * 2
            for j in range(len(row)):
                y[i, j] = row[-1 - j]
    """,
    "a local array that rounds share": """
        seen = np.full((2, x.shape[1]), 0.5, dtype=np.float32)
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                seen[i % 2][j] += x[i, j]
                y[i, j] = seen[0, j] - seen[1, j]
    """,
    "a size that elements give": """
        for i in range(x.shape[0]):
            counts = np.zeros((n[i] + 1, 2), int)
            for j in range(x.shape[1]):
                counts[j % counts.shape[0], 1] += x[i, j] > 0
            y[i, 0] = counts[-1, 1] + counts.size + np.ones_like(x[i])[3]
    """,
    "a histogram in a long list": """
        counts = [0] * 3000
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if x[i, j] > -1:
                    counts[n[j] * i] += 1
        counts[1] = 0.5
        for j in range(x.shape[1]):
            y[0, j] = counts[j]
    """,
    "a list that is only read": """
        for i in range(x.shape[0]):
            row = [x[i, j] + 1 for j in range(70)]
            for j in range(x.shape[1]):
                y[i, j] = row[n[j]]
    """,
    "casts and comparisons": """
        for j in range(x.shape[1]):
            v = x[0, j]
            y[0, j] = np.float32(0.1) * np.float32(math.sqrt(j)) + np.int8(v * 50) + np.float16(v)
            y[1, j] = np.maximum(v, 0) + np.minimum(v, n[j]) + np.clip(v, -0.5, 1) + np.sign(v)
            y[2, j] = np.where(v > 0, v, 0.1) + np.floor(v) + np.trunc(v) + np.rint(v) + np.abs(v)
            y[3, j] = np.square(v) + np.fmod(v, 0.3) + np.copysign(2, v) + v.astype(np.int32)
    """,
    "functions of integers": """
        for j in range(x.shape[1]):
            k = int(n[j])
            y[0, j] = math.gcd(k, -12, 30) + math.lcm(k, j) + math.isqrt(k**10 - (k > 0)) % 1000
            y[1, j] = math.factorial(k % 21) % 1009 + math.perm(k, j % 9) % 1009
            y[2, j] = math.comb(k % 67, j) % 1009
    """,
}


@pytest.mark.parametrize("name", AS_IN_PYTHON)
def test_a_body_agrees_with_python(embedded, name):
    domain = Domain(embedded, AS_IN_PYTHON[name])
    domain.check(X, N)
    np.testing.assert_array_equal(domain.run_open(X, N), domain.in_python(X, N))


REFUSED = {
    "t = np.zeros(3)\nt[n[1]] = 1": "index 37 is out of bounds for axis 0 of 't'",
    "t = np.zeros(n[1] - 40)": "a size of an array is negative",
    "t = np.zeros((n[1] << 30, 1 << 30))": "too large",
    "t = np.zeros(n[1] << 40)\ny[0, 0] = t[5]": "budget",
    "t = np.zeros(3, 4)": "an element type such as np.float32",
    "y[0, 0] = math.factorial(n[1])": "over 63 bits",
    "y[0, 0] = math.isqrt(-n[1])": "negative",
    "y[0, 0] = np.int8(int(n[1]) * 9)": "out of bounds for int8",
    "y[0, 0] = np.exp(x)": "one element at a time",
}


def test_a_wrong_body_costs_a_clear_error(embedded):
    Domain(embedded, *REFUSED)
    files = embedded.save(x=X, n=N)
    for which, words in enumerate(REFUSED.values()):
        for mode in ("compute", "compile"):
            assert words in embedded.refusal("call", f"T.F{which}", *files, "--mode", mode)


def test_an_index_that_open_sizes_put_out_of_bounds_is_reported(embedded):
    body = """
        for i in range(x.shape[0]):
            for j in range(1, x.shape[1]):
                y[i, j] = x[i, j - 2] + n[i + j]
    """
    domain = Domain(embedded, body)
    np.testing.assert_array_equal(domain.run_open(X[:9, :62], N), domain.in_python(X[:9, :62], N))
    with pytest.raises(AssertionError, match="index 70 is out of bounds for axis 0 of 'n'"):
        domain.run_open(X[:9, :63], N)


def samples(dtype):
    sizes = np.geomspace(1e-30, 1e30, 150), np.linspace(0, 4, 161), np.linspace(4, 90, 87)
    edges = 1 + np.geomspace(1e-7, 0.1, 20), 1 - np.geomspace(1e-7, 0.1, 20)
    every = np.concatenate([*sizes, *edges, [np.inf, np.nan, np.finfo(dtype).smallest_subnormal]])
    return np.concatenate([every, -every]).astype(dtype)


def pairs(rows, dtype):
    v = samples(dtype)
    return np.resize(np.stack([v, np.roll(v, 173)]), (rows, len(v)))


OF_MATH = [
    *(
        f"math.{name}(v)"
        for name in [
            "log1p",
            "expm1",
            "exp2",
            "cbrt",
            "asin",
            "acos",
            "atan",
            "sinh",
            "cosh",
            "asinh",
            "acosh",
            "atanh",
            "erfc",
            "gamma",
            "lgamma",
            "degrees",
            "radians",
            "ulp",
        ]
    ),
    *(f"math.{name}(v, w)" for name in ("atan2", "fmod", "remainder", "nextafter")),
    *(f"math.{name}(v)[{part}]" for name in ("modf", "frexp") for part in (0, 1)),
    "math.remainder(v, 0.05)",
    "math.ldexp(v, j * 3 - 1300)",
    "math.dist([v, 1], (w, 3))",
    "math.isclose(v, 1, rel_tol=1e-4)",
]


def test_the_functions_of_math_agree_with_python(embedded):
    x = pairs(len(OF_MATH), "f8")
    for row, expression in zip(Domain(embedded, in_rows(OF_MATH)).call(x, N), OF_MATH, strict=True):
        for j, (ours, v, w) in enumerate(zip(row, *x[:2].tolist(), strict=True)):
            try:
                wanted = float(eval(expression, {"math": math, "v": v, "w": w, "j": j}))
            except (ValueError, OverflowError):
                assert not math.isfinite(ours), (expression, v, w)
            else:
                # Python has gammas of its own, and only the C library's is exact near its zeros.
                near = pytest.approx(wanted, 1e-13, 1e-14 * ("lgamma" in expression), nan_ok=True)
                assert ours == near, (expression, v, w)


def test_the_functions_of_numpy_are_accurate_in_float32(embedded):
    expressions = [f"np.{name}(v)" for name in OF_ONE_FLOAT]
    expressions += [f"np.{name}(v, w)" for name in ("arctan2", "hypot", "logaddexp")]
    domain, x = Domain(embedded, in_rows(expressions)), pairs(len(expressions), "f4")
    with np.errstate(over="ignore"):
        exact = domain.in_python(x.astype("f8"), N).astype("f4")
    for ours, wanted, name in zip(domain.call(x, N), exact, expressions, strict=True):
        slack = 1e-7 if "logaddexp" in name else 1e-44
        np.testing.assert_allclose(ours, wanted, rtol=6e-7, atol=slack, err_msg=name)


def test_exp_is_float32_only_if_it_is_numpy_s(embedded):
    domain = Domain(embedded, in_rows(["np.exp(v)"]), in_rows(["math.exp(v)"]))
    assert "float32 = exp" in domain.ir(X, N, 0)
    assert "float64 = exp" in domain.ir(X, N, 1)


def in_sixteen_parts(terms):
    parts = np.zeros(16, "f4")
    for i, term in enumerate(terms):
        parts[i % 16] += term
    for half in (8, 4, 2, 1):
        parts[:half] += parts[half : 2 * half]
    return parts[0]


@pytest.mark.parametrize("columns", [5, 64, 70])
def test_a_reordered_sum_has_one_order(embedded, columns):
    body = """
        for i in range(x.shape[0]):
            total, seen = 0.25, 0.0
            for j in reorder_sums(range(x.shape[1])):
                total -= x[i, j]
                seen += x[i, j]
                y[i, j] = seen
            y[i, 0] = total
            y[i, 1] = sum(v * v for v in reorder_sums(x[i]))
    """
    domain, x = Domain(embedded, body), X[:, :columns].copy()
    wanted = np.cumsum(x, axis=1)  # The loop reads `seen`, so that is no sum.
    wanted[:, 0] = [np.float32(0.25) + in_sixteen_parts(-row) for row in x]
    wanted[:, 1] = [in_sixteen_parts(row * row) for row in x]
    np.testing.assert_array_equal(domain.call(x, N), wanted)
    np.testing.assert_array_equal(domain.run_open(x, N), wanted)
    np.testing.assert_allclose(domain.in_python(x, N), wanted, rtol=1e-5, atol=1e-5)


RECURRENCE = """
    for d in range(x.shape[1]):
        state = [{start}] * {length}
        for t in range(x.shape[0]):
            out = {start}
            for k in range({length}):
                state[k] = state[k] * 0.7 + math.exp(x[t, d] * x[k % 21, 0]) * x[t, d]
                out = out * 0.3 + state[k]
            y[t, d] = out
"""
ATTENTION = """
    for i in range(x.shape[0]):
        top, total = -math.inf, 0.0
        for j in range(i + 1):
            s = 0.0
            for d in range(x.shape[1]):
                s += x[i, d] * x[j, d]
            new_top = max(top, s / 64)
            shrink, p = math.exp(top - new_top), math.exp(s / 64 - new_top)
            total = total * shrink + p
            for d in range(x.shape[1]):
                y[i, d] = y[i, d] * shrink + p * x[j, d]
            top = new_top
        for d in range(x.shape[1]):
            y[i, d] /= total
"""
MIXED_LIST = """
    c = [0, 0.1, x[0, 0], 3]
    for j in range(70):
        c[n[j] % 4] += 1
        c[1] = 0.3
        y[0, j] = c[1] * 3 + c[j % 4] + math.log2(j + 1)
        c[n[j] % 3] = j
"""
# The results' digests, from a build that had neither local arrays nor the passes.
RECORDED = {
    RECURRENCE.format(start=0.0, length=16): "a01b3a0b00d011b7",
    RECURRENCE.format(start=0.1, length=64): "542157a319ab6a71",
    RECURRENCE.format(start=0.1, length=65): "60f32a4def5569a8",
    RECURRENCE.format(start=0.0, length=65): "dedea6e1de6458a8",
    ATTENTION: "9bdea5bee2548856",
    MIXED_LIST: "e8e1c86576b8701a",
}


def test_bodies_keep_the_bits_that_they_had(embedded):
    domain = Domain(embedded, *RECORDED)
    results = [domain.call(X[:, :20].copy() if i < 4 else X, N, i) for i in range(len(RECORDED))]
    assert [hashlib.sha256(y).hexdigest()[:16] for y in results] == list(RECORDED.values())


def test_outer_loops_become_lanes_and_long_lists_stay_loops(embedded):
    long = RECURRENCE.format(start="np.float32(0)", length=500)
    domain = Domain(embedded, ATTENTION, RECURRENCE.format(start=0.0, length=64), long)
    for which in range(3):
        ir = domain.ir(floats(70, 70), N, which)
        assert "float32x" in ir
        assert len(ir.splitlines()) < 500


def test_threads_share_nested_loops(embedded):
    body = """
        for a in range(2):
            for b in range(3):
                for j in range(x.shape[2]):
                    t = np.zeros(n[j % 70] + 1, np.float32)
                    t[-1] = x[a, b, j]
                    y[a, b, j] = math.sin(t[n[j % 70]]) + a * b
    """
    domain, x = Domain(embedded, body), floats(2, 3, 701)
    assert "parallel_for[1] int64(0) int64(252)" in domain.ir(x, N)
    np.testing.assert_array_equal(domain.call(x, N, modes=["compile"]), domain.in_python(x, N))


def test_code_compiled_ahead_has_local_arrays_and_the_library_s_functions(embedded):
    body = """
        for i in range(x.shape[0]):
            t = np.zeros(x.shape[1] << n[0], np.float32)
            for j in range(x.shape[1]):
                t[j] = math.erfc(x[i, j])
            y[i, 0] = sum(t[n[j]] for j in reorder_sums(range(len(n))))
    """
    domain, x = Domain(embedded, body), floats(300, 70)
    code = Compiled(embedded, "operator", "T.F0", "RxC", "int64:K")
    for threads in (0, 2):
        np.testing.assert_array_equal(code.run(x, N, threads=threads)[0], domain.call(x, N))
    with pytest.raises(CompiledError, match="malloc has no memory"):
        code.run(x, N + 45, threads=2)


def random_value(rng, indices, depth=0):
    j = rng.choice(indices)
    if depth > 1 or rng.random() < 0.3:
        own = ["a", "b", "c[1]", f"c[{j} % 5]", f"t[{j}]", f"y[i, {j}]", f"x[i, {j}]"]
        return rng.choice([*own, f"x[{j}, i]", f"x[3, {j}]", f"x[20 - i, {j}]", "np.float32(i)"])
    a, b = (random_value(rng, indices, depth + 1) for _ in "ab")
    forms = ["({} + {})", "({} - {})", "({} * {} / 64)", "max({}, {})", "({} if {} > 1 else b)"]
    return rng.choice(forms).format(a, b)


def random_block(rng, indices, depth=0):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind, j = rng.random(), rng.choice(indices)
        if depth < 2 and kind < 0.8:
            over = rng.choice(["8", "8", "3", "2, 7", "i % 4", "i // 3"][: 3 if depth else 6])
            index = f"j{depth}"
            inner = [index] if rng.random() < 0.9 else [index, *indices]
            lines += [f"for {index} in range({over}):", *random_block(rng, inner, depth + 1)]
        elif kind > 0.9:
            lines += [f"if {rng.choice(['a', 'b', f't[{j}]', f'x[3, {j}]'])} > 0:"]
            lines += [f"    {rng.choice(['a', 'c[1]', f't[{j}]'])} = b - x[2, {j}]"]
        else:
            targets = [
                "a =",
                "b +=",
                "b +=",
                "c[1] =",
                f"c[{j} % 5] =",
                f"t[{j}] +=",
                f"y[i, {j}] +=",
            ]
            lines.append(f"{rng.choice(targets)} {random_value(rng, indices)} / 4")
    return [f"    {line}" for line in lines]


def random_body(seed):
    start = ["    a, b, c, t = x[0, i], x[1, i], [x[2, i]] * 5, np.ones(8, np.float32)"]
    end = ["    y[i, 9] = a + b + sum(c) + sum(t)"]
    block = random_block(random.Random(seed), ["0"])
    return "\n".join(["for i in range(x.shape[0]):", *start, *block, *end])


def test_random_nests_agree_with_python(embedded):
    bodies = [random_body(seed) for seed in range(24)]
    domain, x = Domain(embedded, *bodies), floats(21, 21)
    for which, body in enumerate(bodies):
        ours = domain.call(x, N, which, modes=["compile"])
        np.testing.assert_array_equal(ours, domain.in_python(x, N, which), body)
