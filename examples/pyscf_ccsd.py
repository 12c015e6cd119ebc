"""PySCF's CCSD of a water molecule, with one line that gives its contractions to einloom."""

import numpy as np
from pyscf import cc, gto

import einloom

water = gto.M(atom="O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587", basis="cc-pvdz", verbose=0)
hartree_fock = water.RHF().run()
expected = cc.CCSD(hartree_fock).run().e_corr

einloom.patch_pyscf()

energy = cc.CCSD(hartree_fock).run().e_corr
np.testing.assert_allclose(energy, expected, atol=1e-9)
print(f"The correlation energy is {energy:.5f} hartree, as it is with PySCF's own einsum")
