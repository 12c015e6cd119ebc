"""Spin-orbital CCSD with Stanton and Gauss's intermediates, written as it is for NumPy.

The labels i, j, m and n are of occupied orbitals, and a, b, e and f of virtual ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmark.operands import Array

Einsum = Callable[..., Array]


@dataclass(frozen=True)
class System:
    occupied: int
    fock: Array
    integrals: Array  # <pq||rs>

    def block(self, spaces: str) -> Array:
        """A view of the Fock matrix or of the integrals, such as "ov" or "ovvo"."""
        ranges = {"o": slice(self.occupied), "v": slice(self.occupied, None)}
        whole = self.fock if len(spaces) == 2 else self.integrals
        return whole[tuple(ranges[space] for space in spaces)]

    def gaps(self) -> tuple[Array, Array]:
        """The denominators of the singles and of the doubles."""
        single = self.block("oo").diagonal().real[:, None] - self.block("vv").diagonal().real
        return single, single[:, None, :, None] + single[None, :, None, :]


class Amplitudes(NamedTuple):
    t1: Array  # By i, a.
    t2: Array  # By i, j, a, b.


def random_system(occupied: int, virtual: int, dtype: str) -> System:
    """Has the symmetries of a molecule, and a gap wide enough for the iteration to converge."""
    rng, count = np.random.default_rng(0), occupied + virtual

    def hermitian(*batch: int) -> Array:
        real, imaginary = rng.standard_normal((2, *batch, count, count))
        drawn: Array = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
        return np.asarray((drawn + drawn.conj().swapaxes(-1, -2)) / count)

    levels = np.concatenate([np.linspace(-2, -1, occupied), np.linspace(1, 3, virtual)])
    factors = 0.1 * hermitian(16).reshape(16, -1)
    stored = (factors.T @ factors).reshape((count,) * 4)
    for part in stored:  # In parts, so that the array is never there twice.
        part -= part.transpose(2, 1, 0).copy()
    # Integral programs write (pr|qs), and the equations read <pq|rs>.
    return System(occupied, np.diag(levels) + 0.1 * hermitian(), stored.transpose(0, 2, 1, 3))


def first_guess(system: System) -> Amplitudes:
    d1, d2 = system.gaps()
    t2 = system.block("vvoo").transpose(2, 3, 0, 1) / d2
    return Amplitudes(np.ascontiguousarray(system.block("vo").T / d1), np.ascontiguousarray(t2))


def _permute_front(x: Array) -> Array:
    return np.asarray(x - x.swapaxes(0, 1))


def _permute_back(x: Array) -> Array:
    return np.asarray(x - x.swapaxes(2, 3))


def _residuals(einsum: Einsum, system: System, t1: Array, t2: Array) -> Amplitudes:
    g = system.block
    pairs = _permute_back(einsum("ia,jb->ijab", t1, t1))
    tau, tau_tilde = t2 + pairs, t2 + 0.5 * pairs

    f_vv = g("vv") - 0.5 * t1.T @ g("ov")
    f_vv += einsum("mf,mafe->ae", t1, g("ovvv"))
    f_vv -= 0.5 * einsum("mnaf,mnef->ae", tau_tilde, g("oovv"))
    f_oo = g("oo") + 0.5 * g("ov") @ t1.T
    f_oo += einsum("ne,mnie->mi", t1, g("ooov"))
    f_oo += 0.5 * einsum("inef,mnef->mi", tau_tilde, g("oovv"))
    f_ov = g("ov") + einsum("nf,mnef->me", t1, g("oovv"))

    w_oooo = g("oooo") + _permute_back(einsum("je,mnie->mnij", t1, g("ooov")))
    w_oooo += 0.25 * einsum("ijef,mnef->mnij", tau, g("oovv"))
    w_vvvv = g("vvvv") - _permute_front(einsum("mb,amef->abef", t1, g("vovv")))
    w_vvvv += einsum("mnab,mnef->abef", 0.25 * tau, g("oovv"))
    w_ovvo = g("ovvo") + einsum("jf,mbef->mbej", t1, g("ovvv"))
    w_ovvo -= einsum("nb,mnej->mbej", t1, g("oovo"))
    w_ovvo -= einsum("jnfb,mnef->mbej", 0.5 * t2 + einsum("jf,nb->jnfb", t1, t1), g("oovv"))

    r1 = g("vo").T + t1 @ f_vv.T - f_oo.T @ t1
    r1 += einsum("imae,me->ia", t2, f_ov)
    r1 -= einsum("nf,naif->ia", t1, g("ovov"))
    r1 -= 0.5 * einsum("imef,maef->ia", t2, g("ovvv"))
    r1 -= 0.5 * einsum("mnae,nmei->ia", t2, g("oovo"))

    r2 = g("vvoo").transpose(2, 3, 0, 1).copy()
    r2 += _permute_back(einsum("ijae,be->ijab", t2, f_vv - 0.5 * t1.T @ f_ov))
    r2 -= _permute_front(einsum("imab,mj->ijab", t2, f_oo + 0.5 * f_ov @ t1.T))
    r2 += 0.5 * einsum("mnab,mnij->ijab", tau, w_oooo)
    r2 += 0.5 * einsum("ijef,abef->ijab", tau, w_vvvv)
    rings = einsum("imae,mbej->ijab", t2, w_ovvo) - einsum("ie,ma,mbej->ijab", t1, t1, g("ovvo"))
    r2 += _permute_front(_permute_back(rings))
    r2 += _permute_front(einsum("ie,abej->ijab", t1, g("vvvo")))
    r2 -= _permute_back(einsum("ma,mbij->ijab", t1, g("ovoo")))
    return Amplitudes(r1, r2)


def iterate(einsum: Einsum, system: System, old: Amplitudes) -> tuple[Amplitudes, Array, Array]:
    """Returns the new amplitudes, their correlation energy, and overlaps such as DIIS needs."""
    # The intermediates keep the Fock matrix's diagonal, so a residual is zero at the solution.
    (r1, r2), (d1, d2) = _residuals(einsum, system, *old), system.gaps()
    t1, t2 = old.t1 + r1 / d1, old.t2 + r2 / d2
    vectors = np.stack([it.ravel() for it in (r2, old.t2, t2)])
    overlaps = vectors.conj() @ vectors.T
    energy = system.block("ov").ravel() @ t1.ravel()
    energy += 0.25 * einsum("ijab,ijab->", system.block("oovv"), t2)
    energy += 0.5 * einsum("ijab,ia,jb->", system.block("oovv"), t1, t1)
    return Amplitudes(t1, t2), np.asarray(energy), overlaps
