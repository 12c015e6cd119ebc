"""Random networks, and their values and gradients from the full table of their terms."""

import numpy as np

SUMS = {"max-plus": np.maximum, "min-plus": np.minimum, "log": np.logaddexp}
SEMIRINGS = ["plus-times", *SUMS]


def numbers(rng, shape, dtype="f8"):
    real, imag = rng.standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def random_network(seed, dtype="f8"):
    """An expression, operands and a cotangent. It may have diagonals, broadcasts and scalars."""
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdef", rng.integers(1, 6, 6), strict=True))
    terms = ["".join(rng.choice([*sizes], rng.integers(0, 4))) for _ in range(rng.integers(1, 6))]
    used = sorted({*"".join(terms)})
    output = "".join(used[i] for i in rng.permutation(len(used))[: rng.integers(0, 3)])
    operands, seen = [], set()
    for term in terms:
        ones = {label for label in sorted(seen) if rng.random() < 0.15}
        operand = numbers(rng, [1 if it in ones else sizes[it] for it in term], dtype)
        operands.append(operand.copy("F") if rng.random() < 0.3 else operand)
        seen |= {*term}
    cotangent = numbers(rng, [sizes[it] for it in output], dtype)
    return f"{','.join(terms)}->{output}", operands, cotangent


def reference(expr, operands, cotangent=None, semiring="plus-times"):
    """The value and all gradients, in double precision. There must be no ties."""
    inputs, output = expr.split("->")
    terms = inputs.split(",")
    labels = [*output, *sorted({*inputs} - {*output, ","})]
    sizes = dict.fromkeys(labels, 1)
    for term, operand in zip(terms, operands, strict=True):
        sizes |= {it: size for it, size in zip(term, operand.shape, strict=True) if size != 1}
    grid = dict(zip(labels, np.indices([*sizes.values()]), strict=True))
    wide = np.result_type("f8", *operands)
    places, factors = [], []
    for term, operand in zip(terms, operands, strict=True):
        place = np.zeros([*sizes.values()], int)
        for label, size in zip(term, operand.shape, strict=True):
            place = place * size + grid[label] % size
        places.append(place)
        factors.append(operand.astype(wide).ravel()[place])

    summed = tuple(range(len(output), len(labels)))
    weights = np.ones(()) if cotangent is None else np.expand_dims(cotangent, summed)
    if semiring == "plus-times":
        value = np.prod(factors, 0).sum(summed)
        others = (np.prod(factors[:i] + factors[i + 1 :], 0) for i in range(len(factors)))
        shares = [weights * np.conj(it) for it in others]
    else:
        table = np.sum(factors, 0)
        value = table
        for axis in reversed(summed):
            value = SUMS[semiring].reduce(value, axis)
        whole = np.expand_dims(value, summed)
        own = np.exp(table - whole) if semiring == "log" else table == whole
        shares = [weights * own] * len(factors)
    gradients = []
    for operand, place, share in zip(operands, places, shares, strict=True):
        total = np.zeros(operand.size, wide)
        np.add.at(total, np.ravel(place), np.broadcast_to(share, np.shape(place)).ravel())
        gradients.append(
            (total if operand.dtype.kind == "c" else total.real).reshape(operand.shape)
        )
    return value, gradients


def assert_close(got, want, tolerance=1e-10):
    """Both are a value and its gradients."""
    for ours, theirs in zip([got[0], *got[1]], [want[0], *want[1]], strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape
        scale = np.abs(theirs).max(initial=1, where=np.isfinite(theirs))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


def cycle(dtype="f8", seed=0):
    """An expression, operands and a cotangent, with a path that may be sliced at any label."""
    rng = np.random.default_rng(seed)
    shapes = [(3, 5), (5, 7), (7, 4), (4, 3, 2), (3, 2)]
    *operands, cotangent = (numbers(rng, shape, dtype) for shape in shapes)
    return "ab,bc,cd,dae->ae", operands, cotangent, [(0, 1), (0, 2), (0, 1)]
