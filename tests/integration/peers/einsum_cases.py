"""Expressions for the tests of einloom.torch and einloom.jax."""

import numpy as np

CASES = [
    ("ij,jk,kl->il", [(2, 3), (3, 4), (4, 2)]),
    ("iji,jk->k", [(3, 2, 3), (2, 4)]),
    ("iii,i->i", [(2, 2, 2), (2,)]),
    ("ab,c->a", [(2, 3), (4,)]),
    ("...ij,...jk", [(1, 2, 3), (2, 3, 2)]),
    ("ij,ij->j", [(1, 3), (2, 3)]),
    ("...i,i->i", [(2, 2, 3), (3,)]),
    ("i,i,i,->", [(3,), (3,), (3,), ()]),
    ("ii", [(3, 3)]),
    ("ij,jk", [(2, 0), (0, 3)]),
]


def random_case(seed):
    """It has diagonals, labels of one operand and scalars, as they come."""
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdef", map(int, rng.integers(1, 5, 6)), strict=True))
    terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 6))]
    output = "".join(x for x in rng.permutation(sorted({*"".join(terms)})) if rng.random() < 0.4)
    return f"{','.join(terms)}->{output}", [tuple(sizes[x] for x in term) for term in terms]
