"""quimb, on a Heisenberg chain. The bonds grow and are truncated, so the shapes keep changing."""

from importlib import import_module
from typing import Any

import numpy as np

from benchmark.programs import Run

CONTENDERS = ("default", "pytblis", "einloom")


def _import_tensors(contender: str) -> Any:
    tensors = import_module("quimb.tensor")
    if contender == "pytblis":
        # It has no transpose. cotengra's own switch for TBLIS breaks quimb's linear operators.
        import_module("pytblis")
        import_module("autoray").register_function("pytblis", "transpose", np.transpose)
    if contender != "default":
        tensors.set_contract_backend(contender)
        tensors.set_tensor_linop_backend(contender)
    return tensors


def dmrg(contender: str) -> Run:
    tensors, sites, bonds = _import_tensors(contender), 36, [16, 32, 64, 96, 128]

    def run() -> list[float]:
        start = tensors.MPS_rand_state(sites, 8, seed=0)
        solver = tensors.DMRG2(
            tensors.MPO_ham_heis(sites), bond_dims=bonds, cutoffs=1e-14, p0=start
        )
        # With no tolerance, every contender makes the same number of sweeps.
        solver.solve(tol=0, max_sweeps=len(bonds))
        return [solver.energy]

    return run


def tebd(contender: str) -> Run:
    tensors, sites = _import_tensors(contender), 24

    def run() -> list[float]:
        solver = tensors.TEBD(
            tensors.MPS_neel_state(sites),
            tensors.ham_1d_heis(sites),
            dt=0.05,
            split_opts={"cutoff": 1e-12, "max_bond": 64},
            progbar=False,
        )
        solver.update_to(2.8, order=2)
        state = solver.pt
        # Time conserves the whole energy, so that of the Ising part alone is the better check.
        parts = tensors.MPO_ham_heis(sites), tensors.MPO_ham_ising(sites)
        return [(state.H @ part.apply(state)).real for part in parts]

    return run
