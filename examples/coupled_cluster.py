"""A ring term of coupled-cluster theory, read from a view of the integrals and added in place."""

import numpy as np

import einloom

OCCUPIED, VIRTUAL = 6, 20
o, v = slice(OCCUPIED), slice(OCCUPIED, None)

rng = np.random.default_rng(0)
integrals = rng.standard_normal((OCCUPIED + VIRTUAL,) * 4).transpose(0, 2, 1, 3)
t2 = 0.1 * rng.standard_normal((OCCUPIED, OCCUPIED, VIRTUAL, VIRTUAL))
block = integrals[o, o, v, v]

# residual += term / 2. einloom chooses which two of the three tensors to multiply first.
residual = block.copy()
einloom.einsum("imae,mnef,jnbf->ijab", t2, block, t2, out=residual, alpha=0.5, beta=1)

expected = block + 0.5 * np.einsum("imae,mnef,jnbf->ijab", t2, block, t2, optimize=True)
np.testing.assert_allclose(residual, expected, atol=1e-10)
print(f"The residual's norm is {np.linalg.norm(residual):.6f}, as it is with NumPy")
