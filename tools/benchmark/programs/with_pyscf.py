"""PySCF, each time from the molecule through Hartree-Fock to a correlated method."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmark.programs import Run

CONTENDERS = ("default", "numpy", "pytblis", "einloom")
WATER_PAIR = (
    "O -1.551 -0.115 0; H -1.934 0.763 0; H -0.600 0.041 0;"
    "O 1.351 0.111 0; H 1.680 -0.374 -0.759; H 1.680 -0.374 0.759"
)


def _import_method(name: str, contender: str) -> Any:
    """Replace `lib.einsum` first, since some modules bind it when they are imported."""
    if contender == "pytblis":
        import_module("pytblis")
    else:  # PySCF takes TBLIS whenever it can import it.
        sys.modules["pytblis"] = None  # type: ignore[assignment]
    lib: Any = import_module("pyscf.lib")
    if contender == "einloom":
        import_module("einloom").patch_pyscf()
    elif contender == "numpy":
        lib.einsum = partial(np.einsum, optimize=True)
    return import_module(f"pyscf.{name}")


def _hartree_fock(atoms: str, basis: str) -> Any:
    return import_module("pyscf").M(atom=atoms, basis=basis, verbose=0).RHF().run(conv_tol=1e-10)


def ccsd(contender: str) -> Run:
    cc = _import_method("cc", contender)

    def run() -> list[float]:
        solver = cc.CCSD(_hartree_fock(WATER_PAIR, "6-311+g*")).run()
        return [solver.e_corr]

    return run


def adc3(contender: str) -> Run:
    adc = _import_method("adc", contender)

    def run() -> list[float]:
        solver = adc.ADC(_hartree_fock(WATER_PAIR, "cc-pvdz"))
        solver.method, solver.method_type = "adc(3)", "ip"
        ionisation_energies = solver.kernel(nroots=3)[0]
        return [solver.e_corr, *ionisation_energies]

    return run
