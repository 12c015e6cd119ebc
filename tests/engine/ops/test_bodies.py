"""Bodies, computed and compiled, do what the same functions do as Python on NumPy's arrays."""

import random
import textwrap

import numpy as np
import pytest

MODES = ["compute", "compile"]
FRAME = """\
def body(x, n, y, *, steps, name):
{body}


from math import *
from builtins import pow


def rule(ctx, args, attrs):
    pass


if __name__ != "plain":
    from air import CREATE_DOMAIN, REGISTER_OP, OprProp

    CREATE_DOMAIN("T", 5).description("tests")
    op = REGISTER_OP("F").description("a test").set_arg_num(2).add_prop(OprProp.EXPR)
    op.add_attr("steps", [3, 1, 2], "a list").add_attr("name", "mean", "a string")
    op.add_prop(OprProp.ATTR).type_and_shape_inference(rule).body(body)


def find(row, wanted):
    for i in range(len(row)):
        if row[i] == wanted:
            return i
    return -1


def order(a, b):
    if a < b:
        return a, b
    return b, a


def factorial_of(k):
    return 1 if k < 2 else k * factorial_of(k - 1)
"""
X = (np.arange(24, dtype="f4").reshape(4, 6) * 7 % 11 - 4) / 4
N = np.array([3, -2, 0, 5, 1, 4])

BODIES = {
    "a sum takes the type of its terms": """
        for i in range(4):
            total = 0
            for j in range(6):
                total += x[i, j] * 0.1
            y[i, 0] = total
    """,
    "break and continue": """
        for i in range(4):
            for j in range(6):
                if x[i, j] < -0.5:
                    continue
                if x[i, j] > 1.3:
                    break
                y[i, j] = x[i, j] + j
    """,
    "a return from a helper's loop": """
        for j in range(6):
            y[0, j] = find(n, j)
    """,
    "a return from the body": """
        for j in range(6):
            if n[j] == 5:
                return
            y[1, j] = 1
        y[0, 0] = 9
    """,
    "a pair from either branch": """
        for j in range(6):
            y[0, j], y[1, j] = order(x[0, j], x[1, j])
    """,
    "variables that exchange values": """
        a, b = 0, 1
        while a < n[3] * 10:
            a, b = b, a + b
        y[0, 0], y[0, 1] = a, b
    """,
    "negative indices, and division that rounds down": """
        for j in range(6):
            y[-1, j] = x[0, n[j]] + n[j] // 4 + n[j] % -4 + (j - 3) // 2
    """,
    "ranges of every kind": """
        for j in range(5, -1, -2):
            y[0, j] = j
        for j in range(n[1], n[3], n[0]):
            y[1, j] = 1
        for j, (a, b) in enumerate(zip(reversed(range(6)), x[2]), 1):
            y[2, j - 1] = a * b
    """,
    "reductions of generators": """
        y[0, 0] = sum(x[0, j] * x[1, j] for j in range(6))
        y[0, 1] = max(v for row in x for v in row if v < 1)
        y[0, 2] = any(k > 4 for k in n) + 2 * all(k > 0 for k in n)
        y[0, 3] = min(n) + prod(steps) + (4 in n) + (7 not in n)
    """,
    "lists that follow from shapes": """
        strides = [1]
        for axis in range(x.ndim - 1, 0, -1):
            strides.insert(0, strides[0] * x.shape[axis])
        flat, out = x.reshape(-1), y.reshape([prod(y.shape[d] for d in range(2))])
        for k in range(x.size):
            index = [k // s % d for s, d in zip(strides, x.shape)]
            out[k] = x[tuple(index)] + flat[-1 - k] + sorted(steps)[k % 3] + steps[::-1][0]
    """,
    "a tuple grows into a new one": """
        base = (1,)
        index = base
        index += (2,)
        y[index] = len(base)
    """,
    "a list of counters": """
        counts = [0] * 3
        for k in n:
            counts[k % 3] += 1
        for j in range(3):
            y[0, j] = counts[j]
    """,
    "a loop that has to be unrolled": """
        rows = []
        for i in range(4):
            rows.append(x[i])
        for i in range(4):
            y[i, 0] = rows[3 - i][1] + sorted([x[i, 0], x[i, 1], x[i, 2]])[1]
    """,
    "only what is chosen is evaluated": """
        for j in range(8):
            if j < 6 and n[j] > 0 or j == 7:
                y[0, j % 6] += 12 // n[j] if j < 6 else 100
            y[1, j % 6] += 0 <= j - 1 < 6 > n[j - 1]
    """,
    "strings and known recursion": """
        if name in ("sum", "mean") and name != "sum":
            y[0, 0] = factorial_of(x.shape[1])
    """,
    "mathematics": """
        for j in range(6):
            v = x[0, j]
            y[0, j] = exp(v) + tanh(v) + erf(v) + sin(v) * cos(v) + tan(v) + abs(v) ** 1.5
            y[1, j] = floor(v) + ceil(v) + round(v * 2) + int(v) + copysign(2, v) + hypot(v, 1)
            y[2, j] = log2(2**j) + log10(1000) + log(j + 1, 3) + isnan(v) + isfinite(v) + 2**-1
    """,
    "a variable of the paths that go on": """
        for j in range(6):
            if n[j] > 2:
                v = 1.5
            elif n[j] < 0:
                v = x[0, j]
            else:
                continue
            y[0, j] = v
    """,
    "iterators used once, and a list changed as its loop ends": """
        pairs = zip(reversed(steps), n)
        for j, (a, b) in enumerate(pairs):
            for k, step in enumerate(steps):
                y[k, j] = a * b + step
        sizes = list(x.shape)
        for size in sizes:
            sizes.append(size)
            break
        y[3, 0] = sum(sizes)
    """,
}

REFUSED = {
    "a = [0]\nfor k in a:\n    if k < 3:\n        a.append(k + 1)": "t.py:3: this loop changes",
    "for i, k in enumerate(steps):\n    steps.pop()": "changes the length of its list",
    "z = zip(n, n)\ny[0, 0] = len(list(z)) + len(list(z))": "only once",
    "z = reversed(n)\nfor i in range(n[0]):\n    y[i, 0] = sum(z)": "only once",
    "y[0, 0] = x[0, n[3] + 1]": "t.py:2: index 6 is out of bounds for axis 1 of 'x'",
    "y[n[1] * 3, 0] = 1": "t.py:2: index -6 is out of bounds for axis 0 of 'y'",
    "y[0, 0] = 1 // n[2]": "t.py:2: integer division by zero",
    "y[0, 0] = steps[n[0]]": "out of range for a list of 3",
    "x[0, 0] = 1": "'x' is read-only",
    "y[0] = 1": "needs 2 indices",
    "y[0, 0] = x + 1": "one element at a time",
    "y[0, x[0, 0]] = 1": "an integer is needed",
    "assert n[0] < 3, 'too many'": "too many",
    "y[0, 0] = int(x[0, 0] / n[2])": "can't become an integer",
    "y[0, 0] = len([0] * n[0])": "must follow from shapes and attributes",
    "y[0, 0] = len([0] * 10**15)": "steps",
    "y[0, 0] = factorial_of(n[0])": "nest more than",
    "if n[0] > 5:\n    v = 1\ny[0, 0] = v": "t.py:4: 'v' gets a value only in a loop or a branch",
    "for k in [0]:\n    if n[k] > 0:\n        continue\n    v = 1\ny[0, 0] = v": "'v' gets a value",
    "z = x if n[0] else y\ny[0, 0] = z[0, 0]": "as only numbers can",
}


def register(cli, body):
    source = FRAME.format(body=textwrap.indent(textwrap.dedent(body).strip("\n"), "    "))
    (cli.folder / "t.py").write_text(source)
    cli.run("domain", "register", "t.py")
    return source


def check(cli, body, x=X, n=N, exact=False):
    names = {"__name__": "plain"}
    exec(register(cli, body), names)
    wanted = np.zeros_like(x)
    with np.errstate(all="ignore"):
        names["body"](x, n, wanted, steps=[3, 1, 2], name="mean")
    files = cli.save(x=x, n=n)
    for mode in MODES:
        cli.run("call", "T.F", *files, "-o", f"{mode}.npy", "--mode", mode)
    computed, compiled = (cli.load(f"{mode}.npy") for mode in MODES)
    np.testing.assert_array_equal(compiled, computed, strict=True)
    np.testing.assert_allclose(computed, wanted, rtol=0 if exact else 1e-6, err_msg=body)


@pytest.mark.parametrize("name", BODIES)
def test_a_body_agrees_with_python(embedded, name):
    check(embedded, BODIES[name])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64", "float16", "complex64", "bool"])
def test_elements_keep_their_type_beside_python_numbers(embedded, dtype):
    body = """
        for j in range(6):
            y[0, j] = x[0, j] * 100 + x[1, j]
            y[1, j] = x[2, j] / 3 == x[3, j].real / 3
            y[2, j] = (x[0, j] != -1) + abs(x[1, j])
    """
    check(embedded, body, x=np.abs(X * 4).astype(dtype), exact=True)


@pytest.mark.parametrize(
    "store", ["y[i, j] = x[i, j] + y[i, j - 1]", "y[i, j] = x[i, j] + y[i - 1, j]", "y[0, j] += i"]
)
def test_only_independent_rounds_share_threads(embedded, store):
    body = f"for i in range(300):\n    for j in range(200):\n        {store}"
    check(embedded, body, x=np.arange(60000).reshape(300, 200), exact=True)


@pytest.mark.parametrize("body", REFUSED)
def test_a_wrong_body_costs_a_clear_error(embedded, body):
    register(embedded, body)
    files = embedded.save(x=X, n=N)
    for mode in MODES:
        message = embedded.refusal("call", "T.F", *files, "-o", "y.npy", "--mode", mode)
        assert REFUSED[body] in message


def random_number(rng, depth=0):
    if depth > 1 or rng.random() < 0.3:
        return rng.choice(["a", "b", "c[0]", "c[a % 3]", "2", "-3", "n[b % 6]", "x[a % 4, 1]"])
    a, b = random_number(rng, depth + 1), random_number(rng, depth + 1)
    forms = ["({} + {})", "({} - {})", "({} * {} % 17)", "min({}, {})", "({} // 3 if {} else b)"]
    return rng.choice([*forms, "({} or {})", "find(n, {} + {})"]).format(a, b)


def random_block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        test = f"{random_number(rng)} {rng.choice(['<', '>=', '!='])} {random_number(rng)}"
        if depth < 3 and kind < 0.25:
            lines += [f"if {test}:", *random_block(rng, depth + 1, in_loop)]
            lines += ["else:", *random_block(rng, depth + 1, in_loop)]
        elif depth < 3 and kind < 0.5:
            over = rng.choice(["range(3)", "range(b % 4)", "steps", "range(4, n[4], -1)"])
            lines += [f"for i{depth} in {over}:", f"    a += i{depth}"]
            lines += random_block(rng, depth + 1, True)
        elif in_loop and kind < 0.7:
            lines += [
                f"if {test}:",
                "    " + rng.choices(["break", "continue", "return"], [4, 4, 1])[0],
            ]
        else:
            target = rng.choice(["a =", "b =", "c[1] =", "c[b % 3] +=", "y[a % 4, b % 6] +="])
            lines.append(f"{target} {random_number(rng)}")
    return [f"    {line}" for line in lines]


@pytest.mark.parametrize("seed", range(25))
def test_random_control_flow_agrees_with_python(embedded, seed):
    rng = random.Random(seed)
    lines = ["    a, b, c = 1, 2, [0, 1, 2]", *random_block(rng, 0, False)]
    lines += [*random_block(rng, 0, False), "    y[0, 0] += a + 100 * b + 10000 * sum(c)"]
    check(embedded, "\n".join(lines), x=(X * 4).astype("i8"), exact=True)
